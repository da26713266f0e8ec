"""Which statements an assignment violates, for a run that found no legal one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from isaxc.analysis.terms.families import score_of
from isaxc.analysis.terms.simplify import family_total, simple_terms
from isaxc.diagnostics import InferenceError, Span, plural
from isaxc.kernels.exact.ranked import entries_of
from isaxc.model import Model, Term
from isaxc.model.algebra import op, rewrite
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import count_points, evaluate, tabulate_fully
from isaxc.model.expr import Block, Const, Expr, ExternCall, Lookup, Match, Reduce, Site, TrainEntry, ordered
from isaxc.model.objects import Floats, Input

MOST_NAMED = 5


@dataclass(frozen=True)
class Violated:
    span: Span
    count: int  # of the statement's terms that do not hold
    terms: int

    def __str__(self) -> str:
        return f"line {self.span.line}" + f" ({self.count:,} of its {self.terms:,} terms)" * (self.terms > 1)


def violated_statements(model: Model, values: Mapping[str, Any]) -> list[Violated]:
    """`values` holds one assignment: each variable's array, in which a label stands as its position."""
    inputs = _as_inputs(model, values)
    counts, sizes = Counter[Span](), Counter[Span]()
    for term in (term for term in model.terms if term.hard or not bounds(term.body).finite):
        counts[term.span] += int(evaluate(_fixed(inputs, _violation_count(model, term)), {}, 0))
        sizes[term.span] += count_points(term.axes, term.mask)
    return [Violated(span, count, sizes[span]) for span, count in counts.items() if count]


def score_at(model: Model, terms: Sequence[Term], values: Mapping[str, Any]) -> float:
    """Of one assignment, in NumPy."""
    inputs = _as_inputs(model, values)
    totals = [(term.hard, float(evaluate(_fixed(inputs, family_total(term)), {}, 0))) for term in terms]
    scores = [total for hard, total in totals if not hard]
    if -math.inf in scores or not all(total for hard, total in totals if hard):
        return -math.inf
    return math.fsum(scores)


def _as_inputs(model: Model, values: Mapping[str, Any]) -> dict[str, Input]:
    return {v.name: Input(v.name, np.asarray(values[v.name], float).reshape(v.shape)) for v in model.variables}


def no_legal_assignment(model: Model, values: Mapping[str, Any], sweeps: int) -> InferenceError:
    """`values` is the least violating assignment that was seen, in `sweeps` sweeps of each chain."""
    if not sweeps:
        return InferenceError(
            "the time ran out before the first sweep ended, with no legal assignment seen", None, "give more time"
        )
    message, violated = (
        f"no legal assignment was found in {plural(sweeps, 'sweep')}",
        violated_statements(model, values),
    )
    if violated:
        named = [*map(str, violated[:MOST_NAMED])]
        named += [plural(len(violated) - MOST_NAMED, "more statement")] * (len(violated) > MOST_NAMED)
        message += "; the nearest still violates " + " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
    hint = "one may still exist: give more time or a legal `init`, or try `--method exact`, which settles it"
    return InferenceError(message, violated[0].span if violated else None, hint)


def _violation_count(model: Model, term: Term) -> Expr:
    """It judges the term's simple parts, as the methods do, so that it forgives the same rounding."""
    failures = []
    for part in simple_terms(replace(model, terms=(term,))):
        inner = tuple(axis for axis in part.axes if axis not in term.axes)
        failures.append(Reduce(inner, part.mask, op("==", score_of(part), -math.inf), "any"))
    return Reduce(term.axes, term.mask, op("or", 0, *failures), "sum")


def _fixed(inputs: Mapping[str, Input], expr: Expr) -> Expr:
    """The expression at one assignment, in a form that NumPy evaluates."""
    fixed = partial(_fixed, inputs)

    def argument(block: Expr) -> Any:
        assert isinstance(block, Block)
        array, known = tabulate_fully(fixed(block.body), block.axes), bounds(block.body)
        return array.astype(int if known.whole and known.finite else float)[None] if block.random else array

    def rule(part: Expr) -> Expr | None:
        match part:
            case Site(variable, subscripts):
                places = zip(map(fixed, subscripts), variable.shape, variable.periodic, strict=True)
                return Lookup(inputs[variable.name], tuple(op("%", at, n) if wraps else at for at, n, wraps in places))
            case ExternCall(extern, arguments):
                return Const(float(extern(1, *map(argument, arguments))[0]))
            case Match() | TrainEntry():
                outer = ordered(part.free)
                lines = tabulate_fully(fixed(part.body), (*outer, *part.axes)).astype(int)
                found = _along_lines(part, lines.reshape(-1, lines.shape[-1]))
                return Lookup(Input("lines", found.reshape(lines.shape[:-1])), outer)
        return None

    return rewrite(expr, rule)


def _along_lines(part: Match | TrainEntry, lines: Any) -> Floats:
    if isinstance(part, TrainEntry):
        signs, logs = entries_of(part.train.cores, lines)
        return np.asarray(signs * np.exp(np.clip(logs, -700, 700)))  # so that a tiny weight is not taken for 0
    moves, states = part.automaton.moves, np.full(len(lines), part.automaton.start)
    for place, column in enumerate(lines.T):
        states = np.where(states < 0, -1, moves[place % len(moves), states, column])
    return np.asarray((states >= 0) & part.automaton.accepting[states], float)
