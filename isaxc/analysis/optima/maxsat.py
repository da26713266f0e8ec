"""Models of two values as weighted clauses. A clause is a list of cells, and has a cost if none of them is chosen."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from isaxc.analysis.native.tables import Points, joined, lists
from isaxc.analysis.optima.network import Group, Network, divisor_of
from isaxc.analysis.optima.plan import Findings, Solver, planner
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.clauses import Clause, as_clause
from isaxc.diagnostics import plural
from isaxc.model import Term
from isaxc.model.algebra import op
from isaxc.model.evaluate import evaluate
from isaxc.model.expr import is_wide, volume
from isaxc.model.objects import Floats, Ints

MAXSAT = Solver("maxsat", "Core-guided MaxSAT", "core_guided_search", ("run_clauses",), is_beside_search=True)
MOST_LITERALS = 2**24

type Clauses = tuple[Ints, Ints, Floats]  # each literal's clause and its cell, and each clause's cost


@planner(MAXSAT)
def plan_maxsat(problem: Problem) -> Findings:
    is_named = problem.options.method != "auto"
    if max(variable.domain.size for variable in problem.model.variables) != 2:
        raise Unsuitable("its sites do not have two values")
    if not (is_named or problem.support.rules):
        raise Unsuitable("it has no rules, and then a search does better")
    wide = [(term, _as_wide_clause(term)) for term in problem.terms if is_wide(term.body)]
    network = Network(problem, [term for term in problem.terms if not is_wide(term.body)])
    if not is_named and any(map(_has_several_costs, network.groups)):
        raise Unsuitable("its scores are not clauses")
    if (
        sum(g.sites.size * (g.tables > 0).reshape(len(g.tables), -1).sum(axis=1).max() for g in network.groups)
        > MOST_LITERALS
    ):
        raise Unsuitable("it has too many clauses")
    parts = [*map(_from_tables, network.groups), *(_from_literals(network, *each) for each in wide)]
    firsts = np.cumsum([0, *(len(costs) for _, _, costs in parts)])
    starts, order = lists(joined(first + part[0] for first, part in zip(firsts, parts, strict=False)), firsts[-1])
    costs, network.groups = joined(part[2] for part in parts).astype(float), []
    has_score = bool(np.isfinite(costs).any() or (network.unary[network.unary < np.inf] > 0).any())
    if not (is_named or has_score or len(set(np.diff(starts))) > 1):
        raise Unsuitable("clauses of one length are likely to be random, and then a search does better")
    arrays = network.arrays() | {"clause_starts": starts, "clause_costs": costs}
    arrays |= {"clause_cells": joined(part[1] for part in parts)[order].astype(np.int32)}
    arrays["unit"] = divisor_of(np.append(network.unary, costs))
    hard = int(np.isinf(costs).sum())
    sizes = [plural(network.site_count, "site"), plural(hard, "hard clause"), plural(len(costs) - hard, "soft clause")]
    return arrays, "its sites have two values, and its terms are clauses", sizes


def _as_wide_clause(term: Term) -> Clause:
    if not (clause := as_clause(term)):
        raise Unsuitable(f"line {term.span.line} is no clause")
    if sum(volume((*term.axes, *literal.axes)) for literal in clause.literals) > MOST_LITERALS:
        raise Unsuitable("it has too many clauses")
    return clause


def _has_several_costs(group: Group) -> bool:
    costs = group.tables.reshape(len(group.tables), -1)
    return bool((((costs > 0) & (costs < np.inf)).sum(axis=1) > 1).any())


def _from_tables(group: Group) -> Clauses:
    """A clause for each entry that has a cost."""
    terms, *values = np.nonzero((group.tables > 0)[group.rows])
    cells = 2 * group.sites[terms] + 1 - np.transpose(values)
    costs = group.weights[terms] * group.tables[group.rows[terms], *values]
    return np.repeat(np.arange(len(terms)), group.arity), cells.ravel(), costs


def _from_literals(network: Network, term: Term, clause: Clause) -> Clauses:
    def literals() -> Iterator[tuple[Any, Any]]:
        for each in clause.literals:
            item = Term((*term.axes, *each.axes), op("and", term.mask, each.mask), each.body, term.span)
            owners, cells, truths = network.items(term, points, item)
            assert cells is not None
            yield np.broadcast_to(owners[:, None], cells.shape)[truths != 0], cells[truths != 0]

    points = Points.of(term)
    costs = np.broadcast_to(np.inf if clause.weight is None else -evaluate(clause.weight, points.at, 1), points.count)
    if not (costs >= 0).all():
        raise Unsuitable(f"line {term.span.line} rewards a clause for failing")
    network.note_typical(costs)
    owners, cells = map(joined, zip(*literals(), strict=True))
    return owners, cells, costs
