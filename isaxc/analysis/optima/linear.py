"""Models whose score is a sum over single sites, and whose rules are linear: integer programmes and assignments.

A *cell* is one value of one site, and a rule is a row of amounts that cells add, with two limits for their total.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array

from isaxc.analysis.native.tables import Points, joined
from isaxc.analysis.optima.network import Group, Network
from isaxc.analysis.optima.plan import Findings, Solver, planner
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.signed_graphs import side_labels
from isaxc.analysis.terms.families import as_sums
from isaxc.analysis.terms.simplify import split
from isaxc.diagnostics import plural
from isaxc.model import Term
from isaxc.model.algebra import is_truth, minus, op, renamed_apart
from isaxc.model.bounds import bounds, is_finite
from isaxc.model.expr import Expr, Op, Reduce, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Ints

ASSIGNMENT = Solver("assignment", "An optimal assignment", "assign_optimally")
MILP = Solver("milp", "An integer linear programme", "solve_programme", is_beside_search=True)
NO_MATCHING = "its rules do not match one set of things to another"
MOST_AMOUNTS = 2**25
MOST_SOLVED_AMOUNTS = 2**22  # under `auto`; HiGHS would not get through its presolve with more
WIDEST_COSTS = 1e7  # the ratio that HiGHS's tolerances still resolve


@dataclass(frozen=True)
class Programme:
    network: Network  # of the score
    matrix: Any  # [rules, cells]
    low: Floats
    high: Floats

    def arrays(self) -> dict[str, Any]:
        rules = {"starts": self.matrix.indptr, "cells": self.matrix.indices, "amounts": self.matrix.data}
        rules |= {"low": self.low, "high": self.high}
        return self.network.arrays() | {f"rule_{name}": array for name, array in rules.items()}


@planner(MILP)
def plan_milp(problem: Problem) -> Findings:
    found = linear_programme(problem)
    network, matrix = found.network, found.matrix
    largest = network.unary[network.unary < np.inf].max()
    if problem.options.method == "auto" and not largest:
        raise Unsuitable("it has no score, and a search is quicker to satisfy rules")
    is_scored = ((network.unary > 0) & (network.unary < np.inf)).any(axis=1)
    if problem.options.method == "auto" and is_scored.mean() < 0.5 and _has_only_clauses(found):
        raise Unsuitable("its clauses encode something, and the LP relaxation of such clauses says little")
    if problem.options.method == "auto" and matrix.nnz > MOST_SOLVED_AMOUNTS:
        raise Unsuitable("it is too large for HiGHS")
    if largest > WIDEST_COSTS * network.typical:
        raise Unsuitable("its scores differ in size by more than HiGHS can resolve")
    parts = [plural(network.site_count, "site"), plural(len(found.low), "linear rule")]
    return found.arrays(), "the score and every rule are linear", [*parts, plural(matrix.nnz, "coefficient")]


def _has_only_clauses(found: Programme) -> bool:
    """Whether its sites have two values, and each rule bars only one end of its total."""
    if found.network.widest != 2 or (abs(found.matrix.data) != 1).any():
        return False
    least, most = found.matrix.minimum(0).sum(axis=1), found.matrix.maximum(0).sum(axis=1)
    return bool((np.maximum(found.low - least, 0) + np.maximum(most - found.high, 0) <= 1).all())


@planner(ASSIGNMENT)
def plan_assignment(problem: Problem) -> Findings:
    found = linear_programme(problem)
    count, by_cell = len(found.low), found.matrix.tocsc()
    if not (count and (by_cell.data == 1).all() and (found.high == 1).all() and (found.low <= 1).all()):
        raise Unsuitable("its rules do not say that each thing is chosen at most once")
    network, is_needed = found.network, found.low > 0
    costs, uses = network.unary.ravel(), np.diff(by_cell.indptr)
    cells = np.flatnonzero(np.isfinite(costs))
    if (uses[cells] == 1).all():  # each site picks a value
        left, right = cells // network.widest, by_cell.indices[by_cell.indptr[cells]]
        prices, shape = costs[cells], (network.site_count, count)
    else:  # each bit joins two rules
        cells = cells[cells % 2 == 1]
        if network.widest != 2 or uses[::2].any() or np.isinf(costs[::2]).any() or (uses[cells] != 2).any():
            raise Unsuitable(NO_MATCHING)
        ends = by_cell.indices[by_cell.indptr[cells] + np.arange(2)[:, None]]
        is_left = _needed_side(ends, is_needed)
        places = np.where(is_left, np.cumsum(is_left), np.cumsum(~is_left)) - 1
        left, right = places[np.where(is_left[ends[0]], ends, ends[::-1])]
        prices, shape = costs[cells] - costs[cells - 1], (int(is_left.sum()), int((~is_left).sum()))
        is_needed = is_needed[~is_left]
    if shape[0] > shape[1] or (shape[0] < shape[1] and is_needed.any()) or math.prod(shape) > MOST_AMOUNTS:
        raise Unsuitable(NO_MATCHING)
    table, chosen = np.full(shape, np.inf), np.zeros(shape, np.int32)
    np.minimum.at(table, (left, right), prices)
    is_best = prices == table[left, right]
    chosen[left[is_best], right[is_best]] = cells[is_best]
    arrays = {"match_costs": table, "match_cells": chosen}
    why = "it matches each of one set of things to a different one of another, at a linear score"
    return found.arrays() | arrays, why, [plural(shape[0], "row"), plural(shape[1], "column")]


def _needed_side(ends: Ints, is_needed: Any) -> Any:
    """The rules on one side of a bipartite graph, each of which needs exactly one of its bits."""
    count = len(is_needed)
    own, opposite = side_labels(ends, True, count)
    wanting = np.bincount(own, ~is_needed, 2 * count)
    is_left = np.where(wanting[own] == wanting[opposite], own < opposite, wanting[own] < wanting[opposite])
    if (own == opposite).any() or not is_needed[is_left].all():
        raise Unsuitable(NO_MATCHING)
    return is_left


def linear_programme(problem: Problem) -> Programme:
    rules = dict.fromkeys(problem.support.rules)
    for term in (term for term in problem.terms if is_wide(term.body) or len(sites_of(term.body)) > 1):
        if not term.hard and (is_wide(term.body) or term not in rules):
            raise Unsuitable(f"the score on line {term.span.line} is not linear")
    if not rules:
        raise Unsuitable("it has no rules")
    sums = {rule: found for rule in rules if rule.hard and (found := _as_sum(rule))}
    if wide := [rule for rule in rules if rule not in sums and is_wide(rule.body)]:
        raise Unsuitable(f"the rule on line {wide[0].span.line} is not linear")
    items = (item for _, own in sums.values() for item in own)
    if sum(volume(i.axes) * site.variable.domain.size for i in items for site in sites_of(i.body)) > MOST_AMOUNTS:
        raise Unsuitable("its rules have too many coefficients")
    network = Network(problem, [t for t in problem.terms if t not in sums and not (t.hard and t not in rules)])
    rows = _Rows(network)
    for group in network.groups:
        rows.add_forbidden(group)
    for rule, (comparison, own) in sums.items():
        rows.add_distinct(rule, own[0]) if comparison is None else rows.add_sum(rule, comparison, own)
    network.groups = []
    return rows.programme()


def _as_sum(rule: Term) -> tuple[Op | None, list[Term]] | None:
    """A comparison, or None for `distinct`, and the items of single sites that its two sides differ by."""
    body = as_sums(rule.body, set())
    match body:
        case Reduce(name="distinct"):
            every = renamed_apart(body, frozenset(rule.axes))
            item = Term((*rule.axes, *every.axes), op("and", rule.mask, every.mask), every.body, rule.span)
            return (None, [item]) if _is_item(item) else None
        case Op("or", parts) if all(map(_is_literal, parts)):
            body = op(">=", op("+", *parts), 1)
    match body:
        case Op("<=" | "<" | ">=" | ">" | "==", (left, right, *slack)) if all(bounds(each).finite for each in slack):
            items = split(replace(rule, body=minus(left, right), hard=False), ())
            return (body, items) if all(map(_is_item, items)) else None
    return None


def _is_literal(part: Expr) -> bool:
    return is_truth(part) and not is_wide(part) and len(sites_of(part)) <= 1


def _is_item(item: Term) -> bool:
    is_single = not (item.hard or is_wide(item.body)) and len(sites_of(item.body)) <= 1
    return is_single and is_finite(item.body, item.mask)


class _Rows:
    def __init__(self, network: Network) -> None:
        self.network, self.count = network, 0
        self.entries: list[tuple[Any, Any, Any]] = []  # rows, cells and amounts
        self.limits: list[tuple[Any, Any]] = []

    def add_sum(self, rule: Term, comparison: Op, items: list[Term]) -> None:
        points = Points.of(rule)
        constant, is_whole = np.zeros(points.count), True
        for item in items:
            rows, cells, amounts = self.network.items(rule, points, item)
            is_whole &= bool((amounts == np.floor(amounts)).all()) or cells is None
            constant += np.bincount(rows, amounts[:, 0], points.count)  # which keeps the rows of bits sparse
            if cells is not None:
                self._add(rows[:, None], cells, amounts - amounts[:, :1])
        name, slack = comparison.name, sum(bounds(each).high for each in comparison.arguments[2:])
        is_strict = name in ("<", ">")
        low, high = -constant - slack * (not is_strict), -constant + slack * (not is_strict)
        if is_whole:  # otherwise a strict rule is relaxed, and the answer is checked against the real one
            low, high = (np.floor(low) + 1, np.ceil(high) - 1) if is_strict else (np.ceil(low), np.floor(high))
        self._close(np.where("<" in name, -np.inf, low), np.where(">" in name, np.inf, high))

    def add_distinct(self, rule: Term, item: Term) -> None:
        rows, cells, values = self.network.items(rule, Points.of(rule), item)
        if cells is None:
            raise Unsuitable(f"the rule on line {rule.span.line} reads no site")
        levels, ranks = np.unique(values, return_inverse=True)
        used, own = np.unique(rows[:, None] * len(levels) + ranks, return_inverse=True)
        self._add(own, cells, 1.0)
        self._close(np.full(len(used), -np.inf), np.ones(len(used)))

    def add_forbidden(self, group: Group) -> None:
        """A rule for each forbidden entry: not all of its cells."""
        is_forbidden = np.isinf(group.tables)
        if group.tables[~is_forbidden].any():
            raise Unsuitable(f"the score on line {group.line} is not linear")
        if len(group.sites) * group.tables[0].size * group.arity > MOST_AMOUNTS:
            raise Unsuitable("its rules have too many coefficients")
        terms, *values = np.nonzero(is_forbidden[group.rows])
        self._add(np.arange(len(terms))[:, None], group.sites[terms] * self.network.widest + np.transpose(values), 1.0)
        self._close(np.full(len(terms), -np.inf), np.full(len(terms), group.arity - 1.0))

    def programme(self) -> Programme:
        rows, cells, amounts = (joined(each[k] for each in self.entries) for k in range(3))
        matrix = coo_array((amounts.astype(float), (rows, cells)), (self.count, self.network.unary.size)).tocsr()
        matrix.eliminate_zeros()
        low, high = (np.concatenate([np.zeros(0), *(each[k] for each in self.limits)]) for k in range(2))
        return Programme(self.network, matrix, low, high)

    def _add(self, rows: Any, cells: Any, amounts: Any) -> None:
        rows, cells, amounts = np.broadcast_arrays(rows, cells, amounts)
        kept = (amounts != 0) & np.isfinite(self.network.unary.ravel()[cells])
        self.entries.append((self.count + rows[kept], cells[kept], amounts[kept]))

    def _close(self, low: Floats, high: Floats) -> None:
        self.limits.append((low, high))
        self.count += len(low)
