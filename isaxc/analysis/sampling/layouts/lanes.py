"""The layout of one variable whose sites go one at a time, with a chain in each lane of a vector.

It needs no colours and no padding, and its native loops serve every model with the same number of values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.sampling.layouts.incidence import MOST_TABLE_ENTRIES, listing
from isaxc.analysis.sampling.layouts.layout import Layout
from isaxc.analysis.terms.families import Agreement, Family, General, Product, is_binary
from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.model.algebra import op, with_slots
from isaxc.model.expr import Expr, Index, volume
from isaxc.model.objects import Bools, Ints, Variable

CHAIN_LANES = 8
DEFAULT_CHAINS = 2 * CHAIN_LANES
MOST_VALUES = MOST_TABLE_WIDTH = 64
MOST_TERM_SITES = 4
STRETCHES = 8  # visited in turn, since a site that followed its neighbour would have to wait for it
# Nanoseconds for one site of one chain.
BINARY_DRAW, BINARY_READ, VALUE_DRAW, VALUE_READ = 0.5, 0.05, 0.4, 0.07


@dataclass(frozen=True)
class Factor:
    """A family as a coefficient times a table or, for spins and bits, times the product of its sites."""

    family: Family
    coefficient: Expr
    table: Expr | None = None
    table_axes: tuple[Index, ...] = ()  # the family's own, if each term has its own table, and then one for each site

    @property
    def table_count(self) -> int:
        """For each of its sites."""
        return volume(self.table_axes[: -len(self.family.sites)])


@dataclass(frozen=True)
class LaneLayout(Layout):
    name, chain_axis, skips_observed = "chains in lanes", -1, True

    variable: Variable
    factors: tuple[Factor, ...]
    most_terms: tuple[int, ...]  # of each factor, at one site
    arrays: dict[str, Ints]  # those of `kernels.native.gibbs.LaneSweep`, and each term's number among the coefficients

    @property
    def other_sites(self) -> int:
        return max(len(factor.family.sites) for factor in self.factors) - 1

    @property
    def has_tables(self) -> bool:
        return "table_starts" in self.arrays

    @property
    def sweep_cost(self) -> float:
        visits, size = int(self.arrays["visit_count"]), self.variable.domain.size
        reads = int(self.arrays["term_starts"][visits]) * self.other_sites
        if is_binary(self.variable.domain):
            return BINARY_DRAW * visits + BINARY_READ * reads
        vectors = -(-(size**self.other_sites) // CHAIN_LANES) if self.has_tables else 1
        return size * (VALUE_DRAW * visits + VALUE_READ * reads * vectors)

    @property
    def memory(self) -> int:
        entries = _table_count(self.factors) * self.variable.domain.size ** (self.other_sites + 1) * self.has_tables
        return int(16 * entries + 3 * sum(array.nbytes for array in self.arrays.values()))

    def neighbourhood(self, variable: Variable) -> list[tuple[Sequence[Family], int]]:
        return [([factor.family], most) for factor, most in zip(self.factors, self.most_terms, strict=True)]

    def calls(self, variables: int) -> int:
        return 40

    def describe(self) -> Iterator[str]:
        yield f"one site at a time, in {CHAIN_LANES} or more chains at once"


def lane_layout(variable: Variable, free: Bools, interactions: Sequence[Family]) -> LaneLayout | None:
    """None unless every term is finite, and reads a few distinct sites."""
    factors = [found for family in interactions if (found := _factor(family, variable))]
    if not factors or len(factors) < len(interactions) or (size := variable.domain.size) > MOST_VALUES:
        return None
    width = max(len(family.sites) for family in interactions)
    has_tables, entries = any(isinstance(family, General) for family in interactions), size**width
    if has_tables and (entries > MOST_TABLE_WIDTH * size or entries * _table_count(factors) > MOST_TABLE_ENTRIES):
        return None
    parts, most_terms, first_number, first_table = [], [], 0, 0
    for factor in factors:
        family = factor.family
        terms = listing(family.axes, family.mask, family.sites, family.span)
        sites, count = np.stack(terms.sites), len(family.sites)
        if (np.diff(np.sort(sites, axis=0), axis=0) == 0).any():
            return None
        spare = np.full((width - count, sites.shape[1]), variable.size, sites.dtype)
        within = terms.numbers % factor.table_count
        for own in range(count):
            rest = np.delete(sites, own, axis=0)
            parts.append(np.vstack([sites[own], first_number + terms.numbers, first_table + within, spare, rest]))
            first_table += factor.table_count
        first_number += volume(family.axes)
        most_terms.append(int(np.bincount(sites.ravel()).max(initial=0)))
    listed = np.hstack(parts)
    degrees = np.bincount(listed[0], minlength=variable.size)
    visited = _visiting_order(degrees, free)
    _, numbers, tables, *others = listed[:, np.argsort(np.argsort(visited)[listed[0]], kind="stable")]
    arrays = {
        "visit_count": np.array(free.sum()),
        "visited": visited,
        "term_starts": np.cumulative_sum(degrees[visited], include_initial=True),
        "other_rows": np.transpose(others).ravel(),
        "term_numbers": numbers,
    } | (_in_order_of_use(tables, entries) if has_tables else {})
    return LaneLayout(variable, tuple(factors), tuple(most_terms), {k: a.astype(np.int32) for k, a in arrays.items()})


def _in_order_of_use(tables: Ints, entries: int) -> dict[str, Ints]:
    """The tables to store, so that a sweep reads on through memory, and where each term's then starts."""
    used, firsts, places = np.unique(tables, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return {"table_order": used[order], "table_starts": entries * np.argsort(order)[places]}


def _table_count(factors: Sequence[Factor]) -> int:
    return sum(factor.table_count * len(factor.family.sites) for factor in factors)


def _visiting_order(degrees: Ints, free: Bools) -> Ints:
    """Sites with equally many terms are together, so that each loop's length is foreseen. Observed ones are last."""
    return np.lexsort((np.arange(len(free)) % -(-len(free) // STRETCHES), degrees, ~free))


def _factor(family: Family, variable: Variable) -> Factor | None:
    if len(family.sites) > MOST_TERM_SITES or any(site.size for site in family.sites):
        return None
    if is_binary(variable.domain):
        return Factor(family, family.coefficient) if isinstance(family, Product) else None
    if isinstance(family, Agreement):
        coefficient, score = family.coefficient, op("==", *family.sites)
    elif isinstance(family, General) and family.gives == "score":
        coefficient, score = scale_and_rest(family.score, family.mask)
    else:
        return None
    (table, *_), slots = with_slots(score, *family.sites)
    values = tuple(slots[site] for site in family.sites)
    if table.free.isdisjoint(family.axes):
        return Factor(family, coefficient, table, values)
    return Factor(family, coefficient, op("where", family.mask, table, 0), (*family.axes, *values))
