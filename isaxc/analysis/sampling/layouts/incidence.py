"""Which terms touch which sites, as index arrays."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isaxc import limits
from isaxc.analysis.rows import distinct
from isaxc.analysis.terms.families import Agreement, Family, General, Opaque, Product
from isaxc.diagnostics import Span
from isaxc.model.evaluate import list_points, site_numbers
from isaxc.model.expr import Expr, Index, Site, volume
from isaxc.model.objects import Ints, Variable
lazy from isaxc.analysis.terms.clauses import Clause, true_literals

DENSE_SHARE, FEWEST_DENSE_NEIGHBOURS = 0.25, 48
MOST_SELECTS = 32
MOST_TABLE_ENTRIES = 2**25


@dataclass(frozen=True)
class Listing:
    """The terms of a family that exist: each one's row-major number in the box, and its sites."""

    numbers: Ints
    sites: tuple[Ints, ...]
    variables: tuple[Variable, ...]


@dataclass(frozen=True)
class Incidence:
    """A row for each site of `variable` and each like term that touches it, sorted by site.

    Products and agreements list a term's other sites, and number it within all of `families`.
    A general term lists all of its sites.
    """

    variable: Variable
    families: tuple[Family, ...]
    own: Ints
    terms: Listing
    literals: tuple[Any, Ints] | None = None  # of clauses, as `true_literals` gives them


def is_dense(incidence: Incidence) -> bool:
    """Whether a sampler keeps these terms as a matrix."""
    if not (isinstance(incidence.families[0], Product) and len(others := incidence.terms.variables) == 1):
        return False
    return len(incidence.own) >= max(DENSE_SHARE * others[0].size, FEWEST_DENSE_NEIGHBOURS) * incidence.variable.size


def is_tabulated(incidence: Incidence) -> bool:
    """Whether a sampler keeps a table of each of these terms, for each of its sites."""
    family, size = incidence.families[0], incidence.variable.domain.size
    if not isinstance(family, General) or len(family.sites) < 2:
        return False
    entries = math.prod(site.variable.domain.size for site in family.sites)
    return entries <= MOST_SELECTS * size and entries * len(incidence.own) <= MOST_TABLE_ENTRIES


def listing(axes: Sequence[Index], mask: Expr, sites: Sequence[Site], span: Span) -> Listing:
    hint = "only a lattice, with the same offsets at every site, can be larger"
    limits.require_within(volume(axes), limits.LISTED_TERMS, "listed terms", span, hint)
    points, count = list_points(axes, mask)
    numbers = np.zeros(count, np.int32)
    for axis in axes:
        numbers = numbers * np.int32(axis.size) + points[axis].astype(np.int32)
    columns = tuple(site_numbers(site, points, count).astype(np.int32) for site in sites)
    return Listing(numbers, columns, tuple(site.variable for site in sites))


def incidences(families: Sequence[Family]) -> tuple[list[Incidence], list[Listing]]:
    """Also the sites that share a local term, which must differ in colour."""
    listed = {f: listing(f.axes, f.mask, f.sites, f.span) for f in families if not isinstance(f, Opaque | Clause)}
    alike: dict[object, list[tuple[Family, int, list[int]]]] = defaultdict(list)
    found: list[Incidence] = []
    for family, terms in listed.items():
        if isinstance(family, General):
            found += _general(family, terms)
        elif isinstance(family, Product | Agreement):
            for role, own in enumerate(terms.variables):
                others = [k for _, k in sorted((v.name, k) for k, v in enumerate(terms.variables) if k != role)]
                alike[type(family), own, *(terms.variables[k] for k in others)].append((family, role, others))
    found, neighbours = [_merged(roles, listed) for roles in alike.values()] + found, [*listed.values()]
    clauses = [family for family in families if isinstance(family, Clause)]
    for variable in dict.fromkeys(clause.sites[0].variable for clause in clauses):
        incidence, pairs = _of_clauses([clause for clause in clauses if clause.sites[0].variable is variable])
        found, neighbours = [*found, incidence], [*neighbours, pairs]
    return found, neighbours


def _of_clauses(clauses: Sequence[Clause]) -> tuple[Incidence, Listing]:
    """A row for each literal, numbered in that order, and the pairs of sites that share a clause."""
    variable, (slopes, bases) = clauses[0].sites[0].variable, true_literals(clauses)
    own, shared = np.repeat(np.arange(variable.size), np.diff(slopes.indptr)), (abs(slopes).T @ abs(slopes)).tocoo()
    pairs = Listing(shared.row, (shared.row, shared.col), (variable, variable))
    return Incidence(
        variable, tuple(clauses), own, Listing(np.arange(len(own)), (), ()), literals=(slopes, bases)
    ), pairs


def _merged(roles: list[tuple[Family, int, list[int]]], listed: dict[Family, Listing]) -> Incidence:
    members = tuple(dict.fromkeys(family for family, _, _ in roles))
    firsts = dict(zip(members, np.cumsum([0, *(volume(family.axes) for family in members)]).tolist(), strict=False))
    own = np.concatenate([listed[family].sites[role] for family, role, _ in roles])
    order = np.argsort(own, kind="stable")
    numbers = np.concatenate([listed[family].numbers + firsts[family] for family, _, _ in roles])[order]
    family, role, others = roles[0]
    sites = tuple(np.concatenate([listed[f].sites[ks[k]] for f, _, ks in roles])[order] for k in range(len(others)))
    variables = listed[family].variables
    return Incidence(variables[role], members, own[order], Listing(numbers, sites, tuple(variables[k] for k in others)))


def _touches(terms: Listing, variable: Variable) -> tuple[Ints, Ints]:
    """Each site and row of a listing that meet, once however often the term names the site."""
    columns = [sites for sites, own in zip(terms.sites, terms.variables, strict=True) if own is variable]
    count = len(terms.numbers)
    keys = [sites.astype(np.int64) * count + np.arange(count) for sites in columns]
    return np.divmod(distinct(*keys), max(count, 1))


def _rows(terms: Listing, rows: Ints) -> Listing:
    return Listing(terms.numbers[rows], tuple(sites[rows] for sites in terms.sites), terms.variables)


def _general(family: General, terms: Listing) -> list[Incidence]:
    touched = {variable: _touches(terms, variable) for variable in terms.variables}
    return [Incidence(variable, (family,), own, _rows(terms, rows)) for variable, (own, rows) in touched.items()]
