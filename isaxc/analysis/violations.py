"""How far a wide rule is from holding. A chain can then be led towards it, and a ladder can soften it."""

from __future__ import annotations

from dataclasses import dataclass

from isaxc.analysis.terms import scale_and_core
from isaxc.model import Term
from isaxc.model.algebra import minus, op, renamed_apart, substitute
from isaxc.model.bounds import bounds
from isaxc.model.expr import ONE, Expr, Match, Op, Reduce, fresh, is_wide, volume, walk


@dataclass(frozen=True, eq=False)
class Mismatches(Expr):
    """In how many places a line fails its pattern."""

    match: Match
    operands = ("match",)


def violation(formula: Expr) -> Expr:
    """0 where the formula holds, and elsewhere at least 1: about how many sites would have to change."""
    match formula:
        case Match():
            return Mismatches(formula)
        case Op("and" | "or" as name, parts):
            return op("+" if name == "and" else "min", *map(violation, parts))
        case Op("==" | "<" | "<=" | ">" | ">=" as name, (left, right)) if step := _step(minus(left, right)):
            gap = (
                op("abs", minus(left, right))
                if name == "=="
                else minus(left, right)
                if "<" in name
                else minus(right, left)
            )
            return op("where", formula, 0, op("max", op("/", gap, step), 1))
    return op("where", formula, 0, 1)


def _step(difference: Expr) -> float:
    """What one item adds to a linear expression of sums, on average. 0 if it is nothing of the kind."""
    parts = difference.arguments if isinstance(difference, Op) and difference.name == "+" else (difference,)
    random = [part for part in parts if part.random]
    cores = [scale_and_core(part, ONE)[1] for part in random]
    known = bounds(op("+", *random))
    if not known.finite or not all(
        not is_wide(core) or (isinstance(core, Reduce) and core.name == "sum") for core in cores
    ):
        return 0.0
    items = sum(volume(part.axes) for part in walk(*random) if isinstance(part, Reduce) and part.random)
    return (known.high - known.low) / max(items, 1)


def pair_by_pair(term: Term) -> Term:
    """`require distinct(...)` as one rule for each pair, which counts its violations and reads only two sites."""
    if not (term.hard and isinstance(term.body, Reduce) and term.body.name == "distinct") or is_wide(term.body.body):
        return term
    every = renamed_apart(term.body, frozenset(term.axes))
    taken, others, order = [*term.axes, *every.axes], {}, minus(0, 0)
    for axis in every.axes:
        taken.append(fresh(axis.name, axis.size, taken))
        others[axis], order = taken[-1], op("+", op("*", order, axis.size), minus(taken[-1], axis))
    mask = op("and", term.mask, every.mask, substitute(every.mask, others), op(">", order, 0))
    return Term(tuple(taken), mask, op("!=", every.body, substitute(every.body, others)), term.span, hard=True)
