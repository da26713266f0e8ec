"""Clauses: terms that count only where none of their literals, each about one spin or bit, is true.

A sampler keeps each clause's number of true literals, so clauses of every length share one kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.sparse import csc_array

from isaxc.analysis.terms.families import Family, is_binary
from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.model import Term
from isaxc.model.algebra import affine, is_truth, op, renamed_apart, with_slots
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import evaluate, list_points, site_numbers, tabulate
from isaxc.model.expr import ONE, Const, Expr, Index, Op, Reduce, is_wide, sites_of, volume
from isaxc.model.objects import Ints

FEWEST_LITERALS = 5  # while every clause is shorter, tables are faster
MOST_LITERALS = 2**10
MOST_PAIRS = 2**26  # of literals in one clause, which colouring lists


@dataclass(frozen=True)
class Literal:
    """`body` at each point of the clause's own `axes` where `mask` holds."""

    axes: tuple[Index, ...]
    mask: Expr
    body: Expr


@dataclass(frozen=True, eq=False)
class Clause(Family):
    literals: tuple[Literal, ...]
    weight: Expr | None  # what it adds to the score if no literal is true; a rule has none

    @cached_property
    def length(self) -> int:
        """The most literals that one of these clauses has."""
        counts = (
            volume(each.axes) if each.mask == ONE else Reduce(each.axes, each.mask, ONE, "sum")
            for each in self.literals
        )
        return int(tabulate(op("+", *counts), self.axes).max(initial=0))


def as_clause(term: Term) -> Clause | None:
    sites = tuple(sites_of(term.body))
    if len({site.variable for site in sites}) != 1 or not is_binary(sites[0].variable.domain):
        return None
    scale, core = (ONE, term.body) if term.hard else scale_and_rest(term.body, term.mask)
    core = _as_any(core) if term.hard else core
    is_negated = isinstance(core, Op) and core.name == "not"
    match core.arguments[0] if isinstance(core, Op) and is_negated else core:
        case Op("or" | "and" as name, parts):
            literals = [Literal((), ONE, part) for part in parts]
        case Reduce(name="any" | "all" as name) as some:
            apart = renamed_apart(some, frozenset(term.axes))
            literals = [Literal(apart.axes, apart.mask, apart.body)]
        case _:
            return None
    if not all(len(sites_of(each.body)) == 1 and is_truth(each.body) and not is_wide(each.body) for each in literals):
        return None
    if is_conjunction := name in ("and", "all"):
        literals = [Literal(each.axes, each.mask, op("not", each.body)) for each in literals]
    holds_with_none = is_conjunction != is_negated
    weight = None if term.hard else scale if holds_with_none else op("neg", scale)
    found = Clause(term.axes, term.mask, sites, term.span, tuple(literals), weight)
    fits = 1 < found.length <= MOST_LITERALS and volume(term.axes) * found.length**2 <= MOST_PAIRS
    return found if fits and not (term.hard and holds_with_none) else None


def _as_any(rule: Expr) -> Expr:
    """A count that must be at least 1, as in a covering problem."""
    match rule:
        case Op(">=", (Reduce(name="sum") as count, Const(1))) | Op(">", (Reduce(name="sum") as count, Const(0))):
            if (item := bounds(count.body)).whole and item.low >= 0:
                return replace(count, name="any", body=op(">", count.body, 0))
    return rule


def clauses_apart(terms: Sequence[Term]) -> tuple[list[Clause], list[Term]]:
    """The clauses, if some are long and form no lattice, and the other terms."""
    found = {term: clause for term in terms if (clause := as_clause(term))}

    def is_awkward(term: Term, clause: Clause) -> bool:
        is_regular = all(affine(at) for site in clause.sites for at in site.subscripts) and not is_wide(term.body)
        return clause.length >= FEWEST_LITERALS and not is_regular

    if not any(is_awkward(*each) for each in found.items()):
        return [], list(terms)
    return [found[term] for term in terms if term in found], [term for term in terms if term not in found]


def true_literals(clauses: Sequence[Clause]) -> tuple[Any, Ints]:
    """With the sites as 0 and 1, the counts are `slopes @ sites + bases`: family after family, row-major in each."""
    rows, first = [], 0
    for clause in clauses:
        for literal in clause.literals:
            points, count = list_points((*clause.axes, *literal.axes), op("and", clause.mask, literal.mask))
            (body,), slots = with_slots(literal.body)
            ((site, slot),) = slots.items()
            own = np.ravel_multi_index([0, *(points[a] for a in clause.axes)], [1, *(a.size for a in clause.axes)])
            truths = (evaluate(body, {**points, slot: position}, 1) for position in range(2))
            rows.append(np.broadcast_arrays(first + own, site_numbers(site, points, count), *truths))
        first += volume(clause.axes)
    numbers, sites, low, high = map(np.concatenate, zip(*rows, strict=True))
    slopes = csc_array((high - low, (numbers, sites)), (first, clauses[0].sites[0].variable.size))
    return slopes, np.bincount(numbers, low, first).astype(int)
