"""One coupling between all pairs of a variable's sites, as a function of their totals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isaxc.analysis.terms.families import is_binary
from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.model import Term
from isaxc.model.algebra import each_site, member_at, minus, op
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import site_numbers, tabulate
from isaxc.model.expr import ONE, Const, Index, Op, Reduce, Site

FEWEST_CONTRACTED, FEWEST_SWEPT = 16, 1024  # sites; with fewer, tables and a matrix do as well


def with_totals(terms: Sequence[Term], fewest_sites: int) -> list[Term]:
    return [part for term in terms for part in _as_totals(term, fewest_sites) or [term]]


def _as_totals(term: Term, fewest_sites: int) -> list[Term] | None:
    if term.hard or len(term.axes) != 2 or not term.body.random:
        return None
    scale, core = scale_and_rest(term.body, term.mask)
    match core:
        case Op("where", (condition, then, Const(0))) if not then.random and bounds(then).finite:
            scale, core = op("*", scale, then), condition
    match core:
        case Op("*" | "==" as name, (Site(variable) as first, Site() as second)) if second.variable is variable:
            if scale.free or variable.size < fewest_sites or not (times := _times_each_pair(term, first, second)):
                return None
        case _:
            return None
    (axes, site), half = each_site(variable), op("*", times / 2, scale)
    if name == "*":
        total, squares = (Reduce(axes, ONE, item, "sum") for item in (site, op("*", site, site)))
        own = variable.size if variable.domain.is_spin else total if is_binary(variable.domain) else squares
        return [Term((), ONE, op("*", half, minus(op("**", total, 2), own)), term.span)]
    value = Index("value", variable.domain.size)
    count = Reduce(axes, ONE, op("==", site, member_at(variable.domain, value)), "sum")
    return [replace(term, axes=(value,), mask=ONE, body=op("*", half, count, minus(count, 1)))]


def _times_each_pair(term: Term, first: Site, second: Site) -> int:
    """1 or 2 if the term joins every two sites that often, and else 0."""
    size, (down, across) = first.variable.size, term.axes
    first, second = (first, second) if first.free == {down} else (second, first)
    if first.free != {down} or second.free != {across} or min(down.size, across.size) < size - 1:
        return 0
    rows, columns = (site_numbers(s, {a: np.arange(a.size)}, a.size) for s, a in ((first, down), (second, across)))
    if (np.diff(rows) <= 0).any() or (np.diff(columns) <= 0).any():
        return 0
    chosen = np.broadcast_to(tabulate(term.mask, term.axes, bool), (down.size, across.size))
    times, rest = divmod(int(np.count_nonzero(chosen)), size * (size - 1) // 2)
    if rest:
        return 0
    pairs = (rows[:, None] < columns, rows[:, None] > columns) if times == 1 else (rows[:, None] != columns,)
    return times if any(np.array_equal(chosen, each) for each in pairs) else 0
