"""A model as numbers, at the parameters' present values: a field for each site, and blocks of like factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from isaxc.analysis.exact.tables import MOST_LISTED, Numbering, Table
from isaxc.analysis.messages.counts import Counts, as_counts
from isaxc.analysis.messages.parities import Parities, by_parity, listed_parities
from isaxc.analysis.messages.tables import Factors, merged_factors
from isaxc.analysis.terms.families import score_of
from isaxc.analysis.terms.pairs import pair_by_pair
from isaxc.analysis.terms.simplify import met_undefined, unrolled_reduction
from isaxc.analysis.terms.support import Support
from isaxc.model import Term
from isaxc.model.algebra import op, rewrite, substitute
from isaxc.model.evaluate import evaluate, site_numbers
from isaxc.model.expr import Const, Expr, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Ints, Variable
lazy from isaxc.analysis.native.tables import Points

SMALL_TABLE = 2**8  # entries; a term with more is first read as a count or an agreement
MOST_ENTRIES = 2**26  # in the tables of one statement
MOST_UNROLLED = 16  # items of a reduction that is made a table


@dataclass(frozen=True)
class Agreements:
    """Potts terms, which see only whether two sites have the same value."""

    sites: Ints  # [2, terms]
    logs: Floats  # [terms, 2]: the score where they differ, and where they agree


@dataclass
class FactorGraph:
    numbering: Numbering
    fields: Floats  # [sites, values], with -inf wherever a value is barred or there is none
    constant: float = 0.0
    tables: list[Factors] = field(default_factory=list)
    agreements: list[Agreements] = field(default_factory=list)
    parities: list[Parities] = field(default_factory=list)
    counts: list[Counts] = field(default_factory=list)
    unread: list[Term] = field(default_factory=list)  # the terms that are none of these


def factor_graph(variables: Sequence[Variable], terms: Sequence[Term], support: Support) -> FactorGraph:
    numbering = Numbering(variables)
    graph = FactorGraph(numbering, np.full((numbering.count, numbering.widest), -np.inf))
    for variable in variables:
        graph.fields[numbering.rows(variable), : variable.domain.size] = np.where(
            support.values_of(variable), 0, -np.inf
        )
    for term in terms:
        block = _block(variables, pair_by_pair(term), numbering)
        if block is not None and not (block.logs < math.inf).all():
            raise met_undefined([term])
        match block:
            case Factors():
                graph.tables.append(block)
            case Agreements():
                graph.agreements.append(block)
            case Parities():
                graph.parities.append(block)
            case Counts():
                graph.counts.append(block)
            case None:
                graph.unread.append(term)
    blocks, graph.tables = merged_factors(graph.tables), []
    for block in blocks:
        if len(block.sizes) > 1:
            graph.tables.append(block)
        elif block.sizes:
            graph.fields[block.sites[0], : block.sizes[0]] += block.logs[block.rows]
        else:
            graph.constant += float(block.logs[block.rows].sum())
    return graph


def tabulated(term: Term, numbering: Numbering, most_choices: int) -> Factors | None:
    """In row-major order, unless it has more than so many entries for each term, or too many in all."""
    body = rewrite(term.body, partial(_unrolled, most_choices.bit_length() - 1)) if is_wide(term.body) else term.body
    sizes = [site.size or site.variable.domain.size for site in sites_of(body)]
    if is_wide(body) or len(sizes) > 24 or volume(term.axes) > MOST_LISTED:
        return None
    table = Table.of(replace(term, body=body), numbering)
    if (len(sizes) > 1 and table.choices > most_choices) or table.size > MOST_ENTRIES:
        return None
    rows, sites = table.uses
    return Factors(sites, rows, table.values().reshape(-1, *table.sizes)).take(np.arange(len(rows)))


def _unrolled(most: int, expr: Expr) -> Expr | None:
    return unrolled_reduction(expr, min(most, MOST_UNROLLED))


def _block(
    variables: Sequence[Variable], term: Term, numbering: Numbering
) -> Factors | Agreements | Parities | Counts | None:
    """Small tables come first, since those on the same sites can be merged."""
    is_long = is_wide(term.body) or len(sites_of(term.body)) > 4
    if is_long and (form := by_parity(score_of(term), term.axes)):
        return listed_parities(term, form, numbering)
    if found := tabulated(term, numbering, SMALL_TABLE) or _agreements(term, numbering):
        return found
    if (is_wide(term.body) or len(sites_of(term.body)) > 2) and (counts := as_counts(variables, term)):
        return counts.as_parities(numbering) or counts
    return tabulated(term, numbering, MOST_ENTRIES)


def _agreements(term: Term, numbering: Numbering) -> Agreements | None:
    sites = sites_of(term.body)
    if is_wide(term.body) or len(sites) != 2 or len({site.variable.domain.members for site in sites}) > 1:
        return None
    points, logs = Points.of(term), []
    for agree in (0.0, 1.0):
        tests = {op(name, *pair): Const(value) for pair in (sites, sites[::-1]) for name, value in _tests(agree)}
        if (score := substitute(score_of(term), tests)).random:
            return None
        logs.append(np.broadcast_to(evaluate(score, points.at, 1), points.count))
    numbers = [numbering.first[site.variable] + site_numbers(site, points.at, points.count) for site in sites]
    return Agreements(np.array(numbers), np.column_stack(logs))


def _tests(agree: float) -> list[tuple[str, float]]:
    return [("==", agree), ("!=", 1 - agree)]
