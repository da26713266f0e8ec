"""A model as a cost function network, which is what the solvers read.

A *cost* is how far a term falls short of its own maximum. Costs are never negative, so a large one cannot cancel and
take the digits of a small one with it. An infinite cost forbids.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from isaxc.analysis.native.tables import Points, joined, starts_of
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.families import score_of
from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.model import Term
from isaxc.model.algebra import op, with_slots
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import evaluate, site_numbers, tabulate_fully
from isaxc.model.expr import ONE, Const, Expr, Index, Op, Site, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Ints

MOST_CELLS, MOST_TERMS, MOST_ENTRIES = 2**27, 2**25, 2**25
BYTES_PER_CELL, BYTES_PER_TERM = 40, 400
MOST_SAMPLED = 4096  # costs of one family, to find a typical one


@dataclass(frozen=True)
class Group:
    """Terms of two or more distinct sites, whose tables have one shape. A term costs its weight times its table."""

    sites: Ints  # [terms, arity]
    weights: Floats  # above 0
    rows: Ints  # each term's table
    tables: Floats  # [rows, *sizes]
    line: int

    @property
    def arity(self) -> int:
        return int(self.sites.shape[1])

    def some(self, chosen: Any) -> Group:
        return replace(self, sites=self.sites[chosen], weights=self.weights[chosen], rows=self.rows[chosen])


class Network:
    """The score of an assignment is `most` less its cost. Sites are numbered across all variables."""

    def __init__(self, problem: Problem, terms: Sequence[Term]) -> None:
        variables = problem.model.variables
        self.site_count, self.widest = problem.model.site_count, max(v.domain.size for v in variables)
        _require_listable(problem, terms, self.site_count * self.widest)
        self.first_sites = dict(zip(variables, starts_of([v.size for v in variables]).tolist(), strict=False))
        self.unary = np.full((self.site_count, self.widest), np.inf)
        for v, first in self.first_sites.items():
            self.unary[first : first + v.size, : v.domain.size] = np.where(problem.support.values_of(v), 0, np.inf)
        self.groups: list[Group] = []
        self._maxima: list[float] = []
        self._typical: list[float] = []
        for term in terms:
            self._add(term)
        least = self.unary.min(axis=1, keepdims=True)
        if not (np.isfinite(least).all() and all(abs(each) < 1e300 for each in self._maxima)):
            raise Unsuitable("some term is never finite")
        self.unary -= least
        self.most = math.fsum(self._maxima) - float(least.sum())
        self.typical = min(self._typical, default=1.0)  # the median cost, in the family where that is least

    def sites(self, site: Site, points: Points) -> Ints:
        return np.asarray(self.first_sites[site.variable] + site_numbers(site, points.at, points.count))

    def items(self, rule: Term, terms: Points, item: Term) -> tuple[Ints, Ints | None, Floats]:
        """Each item's rule, its [items, values] cells if it reads a site, and what they add."""
        points, ((body,), slots) = Points.of(item), with_slots(item.body)
        rows = terms.owners(points, rule.axes)
        for site, slot in slots.items():
            cells = self.sites(site, points)[:, None] * self.widest + np.arange(slot.size)
            return rows, cells, points.by_value(body, slot)
        return rows, None, points.by_value(body, Index("no site", 1))

    @property
    def term_count(self) -> int:
        return sum(len(group.sites) for group in self.groups)

    def arrays(self) -> dict[str, Any]:
        """By the names of `kernels.optima.network.CostNetwork`."""
        groups, firsts = self.groups, starts_of([group.tables.size for group in self.groups])
        strides = (np.tile(g.tables[0].size // np.cumprod(g.tables.shape[1:]), len(g.sites)) for g in groups)
        return {
            "unary": self.unary,
            "scope_starts": starts_of(joined(np.full(len(g.sites), g.arity) for g in groups)).astype(np.int32),
            "scopes": joined(g.sites for g in groups).astype(np.int32),
            "strides": joined(strides).astype(np.int32),
            "weights": joined(g.weights for g in groups).astype(float),
            "table_starts": joined(firsts[k] + g.rows * g.tables[0].size for k, g in enumerate(groups)).astype(
                np.int32
            ),
            "entries": np.concatenate([np.zeros(0), *(g.tables for g in groups)], axis=None),
            "most": self.most,
            "typical": self.typical,
            "unit": divisor_of(self.unary, *((g.weights, g.tables) for g in groups)),
        }

    def _add(self, term: Term) -> None:
        points, ((body,), slots) = Points.of(term), with_slots(score_of(term))
        if not points.count:
            return
        sites = np.array([self.sites(site, points) for site in slots], np.int64).reshape(-1, points.count).T
        if len(slots) < 2:
            costs = self._costs(points.by_value(body, next(iter(slots.values()), Index("no site", 1))), 1.0)
            self.note_typical(costs)
            if slots:
                self._add_unary(sites[:, 0], costs)
            return
        scale, core = _weight_and_table(term)
        (entry, *_), by_site = with_slots(core, *slots)
        axes = [axis for axis in term.axes if axis in entry.free]
        tables = tabulate_fully(entry, (*axes, *(by_site[site] for site in slots)))
        tables, rows = tables.reshape(-1, *tables.shape[len(axes) :]), points.numbers(axes)
        weights = np.broadcast_to(evaluate(scale, points.at, 1), points.count)
        for sign in (1, -1):
            if (chosen := sign * weights > 0).any():
                uses = np.bincount(rows[chosen], abs(weights[chosen]), len(tables))
                costs, own = self._costs(sign * tables[uses > 0], uses[uses > 0]), np.cumsum(uses > 0) - 1
                group = Group(sites[chosen], abs(weights[chosen]), own[rows[chosen]], costs, term.span.line)
                self.note_typical(costs, _median(group.weights))
                self.groups += self._without_repeats(group)

    def _costs(self, scores: Floats, uses: Any) -> Floats:
        """Each row's shortfall from its maximum. `uses` is the total weight of the terms that read it."""
        tops = scores.max(axis=tuple(range(1, scores.ndim)), keepdims=True)
        if not np.isfinite(tops).all():
            raise Unsuitable("some term is never finite")
        self._maxima.append(float((tops.ravel() * uses).sum()))
        return np.asarray(tops - scores)

    def note_typical(self, costs: Floats, weight: float = 1.0) -> None:
        if typical := weight * _median(costs[(costs > 0) & (costs < np.inf)]):
            self._typical.append(typical)

    def _add_unary(self, sites: Ints, costs: Floats) -> None:
        if (np.diff(sites) > 0).all():
            self.unary[sites, : costs.shape[1]] += costs
        else:
            np.add.at(self.unary[:, : costs.shape[1]], sites, costs)

    def _without_repeats(self, group: Group) -> Iterator[Group]:
        """A term that reads one site twice takes the diagonal of its table."""
        if group.arity == 1:
            self._add_unary(group.sites[:, 0], group.weights[:, None] * group.tables[group.rows])
            return
        for a, b in combinations(range(group.arity), 2):
            if (same := group.sites[:, a] == group.sites[:, b]).any():
                order = [*(k for k in range(group.arity) if k not in (a, b)), a]
                diagonals = np.diagonal(group.tables, axis1=a + 1, axis2=b + 1)
                yield from self._without_repeats(
                    replace(group.some(same), sites=group.sites[same][:, order], tables=diagonals)
                )
                group = group.some(~same)
        if len(group.sites):
            yield group


def require_local(terms: Sequence[Term], most_sites: float = math.inf) -> None:
    for term in terms:
        if is_wide(term.body):
            raise Unsuitable(f"line {term.span.line} reads many sites at once")
        if len(sites_of(term.body)) > most_sites:
            raise Unsuitable(f"line {term.span.line} reads more than {most_sites} sites")


def _require_listable(problem: Problem, terms: Sequence[Term], cells: int) -> None:
    require_local(terms)
    several = [term for term in terms if len(sites_of(term.body)) > 1]
    single = (term for term in terms if len(sites_of(term.body)) == 1)
    shapes = ((with_slots(_weight_and_table(term)[1], *sites_of(term.body))) for term in several)
    entries = sum(volume({*entry.free, *slots.values()}) for (entry, *_), slots in shapes)
    sizes = (sites_of(term.body)[0].variable.domain.size * volume(term.axes) for term in single)
    cells, count = max(cells, *sizes, 0), sum(volume(term.axes) for term in several)
    is_small = cells <= MOST_CELLS and count <= MOST_TERMS and entries <= MOST_ENTRIES
    if not is_small or BYTES_PER_CELL * (cells + entries) + BYTES_PER_TERM * count > problem.options.memory:
        raise Unsuitable("its tables would take too much memory")


def _weight_and_table(term: Term) -> tuple[Expr, Expr]:
    """A factor that reads no site, so that terms can share a table, and the rest."""
    if term.hard or not bounds(term.body).finite:
        return ONE, score_of(term)
    scale, core = scale_and_rest(term.body, term.mask)
    match core:
        case Op("where", (condition, then, Const(0))) if not then.random:
            return op("*", scale, then), op("where", condition, 1, 0)
    return scale, core


def _median(values: Floats) -> float:
    return float(np.median(values[:: -(-len(values) // MOST_SAMPLED)])) if len(values) else 0.0


def divisor_of(costs: Floats, *products: tuple[Floats, Floats]) -> float:
    """A whole number that divides some costs, and all products of some weights and tables, or else 0."""
    units = [_divisor(costs), *(_divisor(weights) * _divisor(tables) for weights, tables in products)]
    return 0.0 if any(map(math.isnan, units)) else float(math.gcd(*map(int, units)))


def _divisor(costs: Floats) -> float:
    """The greatest common divisor of the finite ones, or NaN if one is not a whole number."""
    for some in (costs.ravel()[:MOST_SAMPLED], costs):
        finite = some[some < np.inf]
        if (finite != np.floor(finite)).any() or finite.max(initial=0) >= 2**53:
            return math.nan
    numbers = finite.astype(np.int64)
    return 1.0 if np.gcd.reduce(numbers[:MOST_SAMPLED]) == 1 else float(np.gcd.reduce(numbers))
