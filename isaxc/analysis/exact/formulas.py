"""A wide term as accumulators, and a score for each class of outcomes that it can tell apart."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from isaxc.analysis.exact import TooLarge, accumulators
from isaxc.analysis.exact.accumulators import Accumulator, Items
from isaxc.analysis.exact.tables import Numbering, Table
from isaxc.analysis.rows import distinct_rows
from isaxc.analysis.terms.families import as_sums, outermost_aggregates, score_of
from isaxc.analysis.terms.simplify import points_of
from isaxc.model import Term
from isaxc.model.algebra import COMPARISONS, listed_constant, minus, op, rewrite, site_at, substitute
from isaxc.model.evaluate import evaluate, tabulate
from isaxc.model.expr import (
    ONE,
    ZERO,
    Aggregate,
    Const,
    Expr,
    ExternCall,
    Index,
    Lookup,
    Match,
    Op,
    Reduce,
    TrainEntry,
    inputs_of,
    is_wide,
    sites_of,
    volume,
)
from isaxc.model.objects import Floats, Input, Ints
from isaxc.model.rounding import is_countable

LARGEST_ITEM = 2**12
MOST_FORMULAS = 20_000
MOST_ITEM_ENTRIES = 2**25


@dataclass(frozen=True, eq=False)
class Formula:
    term: Term
    point: tuple[int, ...]  # in the term's axes
    accumulators: tuple[Accumulator, ...]
    classes: Ints  # over the accumulators' outcomes; -1 is forbidden
    axis: Index  # over the classes
    entry: Expr  # the score of each class
    structure: frozenset[Input]  # the inputs whose values shaped it

    @property
    def size(self) -> int:
        return 0 if self.term.hard else self.axis.size  # a rule needs no table: it cuts what it forbids


def formulas(term: Term, numbering: Numbering, tunable: frozenset[Input], learned: Sequence[Input]) -> list[Formula]:
    """One for each term of a family. Raises `TooLarge` if the term is not of the kind that automata can read."""
    if volume(term.axes) > MOST_FORMULAS:
        raise TooLarge(f"line {term.span.line} needs too many automata")
    settled = tunable.intersection(inputs_of(term.body) if term.hard else ())  # a rule has no table to look them up in
    score, found = as_sums(score_of(term), tunable := tunable - settled), []
    for point in points_of(term.axes):
        if tabulate(substitute(term.mask, point)):
            reader = _Reader(term, numbering, tunable, learned)
            reader.structure |= settled
            at = tuple(int(value.value) for value in point.values() if isinstance(value, Const))
            found.append(reader.formula(substitute(score, point), at))
    return found


class _Reader:
    def __init__(self, term: Term, numbering: Numbering, tunable: frozenset[Input], learned: Sequence[Input]) -> None:
        self.term, self.numbering, self.tunable, self.learned = term, numbering, tunable, set(learned)
        self.builders: dict[Index, Callable[[Callable[[Floats], Ints]], Accumulator]] = {}
        self.holders: dict[Expr, Index] = {}
        self.structure: set[Input] = set()

    def formula(self, score: Expr, point: tuple[int, ...]) -> Formula:
        score = self._outcomes_for_aggregates(score)
        if not self.builders:  # its filters leave no item, but an automaton must read something
            variable = self.numbering.variables[0]
            self._remembered(op("*", 0, site_at(variable, [ZERO] * len(variable.shape))))
        made = [build(partial(self._classes_of, holder, score)) for holder, build in self.builders.items()]
        shape = tuple(len(each.values) for each in made)
        if math.prod(shape) > accumulators.MOST_OUTCOMES:
            raise TooLarge(f"line {self.term.span.line} has too many outcomes", math.prod(map(float, shape)))
        grid = dict(zip(self.builders, np.ix_(*(each.values for each in made)), strict=True))
        features = [
            np.broadcast_to(evaluate(part, grid, len(shape)), shape).ravel()
            for part in self._features(score, set(grid))
        ]
        first, classes = _classes(features, math.prod(shape))
        if not self._is_tunable(score):
            legal = np.broadcast_to(evaluate(score, grid, len(shape)), shape).ravel()[first] != -np.inf
            first, classes = first[legal], np.where(legal, np.cumsum(legal) - 1, -1)[classes]
        axis = Index("outcome", len(first))
        examples = zip(self.builders, made, np.unravel_index(first, shape), strict=True)
        entry = substitute(
            score, {holder: Lookup(Input("totals", each.values[at]), (axis,)) for holder, each, at in examples}
        )
        return Formula(self.term, point, tuple(made), classes.reshape(shape), axis, entry, frozenset(self.structure))

    def _is_tunable(self, expr: Expr) -> bool:
        return not self.tunable.isdisjoint(inputs_of(expr))

    def _features(self, expr: Expr, holders: set[Index]) -> Iterator[Expr]:
        """The largest parts that depend on nothing but these outcomes. Only they need telling apart."""
        if expr.free and expr.free <= holders and not self._is_tunable(expr):
            yield expr
        elif expr.free & holders:
            for child in expr.children:
                yield from self._features(child, holders)

    def _classes_of(self, holder: Index, score: Expr, values: Floats) -> Ints:
        features = [evaluate(part, {holder: values}, 1) for part in self._features(score, {holder})]
        return _classes(features, len(values))[1]

    def _hold(self, expr: Expr, build: Callable[[Callable[[Floats], Ints]], Accumulator]) -> Expr:
        """An index that stands for an accumulator's value until its outcomes are known."""
        if expr not in self.holders:
            self.holders[expr] = Index(f"outcome {len(self.holders)}", 0)
            self.builders[self.holders[expr]] = build
        return self.holders[expr]

    def _remembered(self, item: Expr) -> Expr:
        return self._hold(item, lambda _: accumulators.extreme(self._items((), ONE, item), 1))

    def _outcomes_for_aggregates(self, root: Expr) -> Expr:
        def rule(expr: Expr) -> Expr | None:
            if not expr.random:
                return expr
            if _is_small(expr) and not self._is_tunable(expr):
                return self._remembered(expr)
            match expr:
                case Op(name, (left, right, *slack)) if name in COMPARISONS and left.random and right.random:
                    difference = self._sum(minus(left, right))
                    # What is counted is exact, so only the fixed summands need slack.
                    slack = [substitute(part, dict.fromkeys(_summed(part), ZERO)) for part in slack]
                    return op(name, difference, 0, *slack) if difference else None
                case Op("and" | "or" as name, parts) if sum(map(_is_small, parts)) > 2:
                    few = [part if name == "or" else op("not", part) for part in parts if _is_small(part)]
                    count = self._sum(op("+", *few))
                    rest = (rewrite(part, rule) for part in parts if not _is_small(part))
                    return op(name, op(">" if name == "or" else "==", count, 0), *rest) if count else None
                case Op("+") | Reduce(name="sum") if total := self._sum(expr):
                    return total
                case Reduce(axes, mask, body, "min" | "max" | "distinct" as name) if _is_small(body):
                    items = self._items(axes, mask, body)
                    if not len(items.rows):
                        return Const({"min": math.inf, "max": -math.inf, "distinct": 1.0}[name])
                    if name == "distinct":
                        return self._hold(expr, lambda _: accumulators.all_different(items))
                    return self._hold(expr, lambda _: accumulators.extreme(items, 1 if name == "max" else -1))
                case Match(axes, mask, body, automaton) if _is_small(body) and volume(axes):
                    return self._hold(expr, lambda _: accumulators.matcher(self._items(axes, mask, body), automaton))
                case TrainEntry():
                    raise TooLarge(
                        f"line {self.term.span.line} has a train, which can only be summed: as a `factor`, at beta 1"
                    )
                case Aggregate() | ExternCall():
                    raise TooLarge(f"line {self.term.span.line} is not made of counts, integer sums and patterns")
            return None

        return rewrite(root, rule)

    def _sum(self, expr: Expr) -> Expr | None:
        """A linear expression as one accumulator plus what is fixed, if its items can be counted."""
        fixed: list[Expr] = []
        parts: list[tuple[tuple[Index, ...], Expr, Expr]] = []

        def collect(part: Expr, scale: Expr) -> bool:
            match part:
                case _ if not part.random:
                    fixed.append(op("*", scale, part))
                case Op("+", arguments):
                    return all(collect(argument, scale) for argument in arguments)
                case Op("neg", (inner,)):
                    return collect(inner, op("neg", scale))
                case Reduce(axes, mask, body, "sum") if _is_small(body):
                    parts.append((axes, mask, op("*", scale, body)))
                case _ if _is_small(part):
                    parts.append(((), ONE, op("*", scale, part)))
                case Op("*", factors) if len(random := [factor for factor in factors if factor.random]) == 1:
                    outside = op("*", scale, *(factor for factor in factors if not factor.random))
                    return not self._is_tunable(outside) and collect(random[0], outside)
                case _:
                    return False
            return True

        if not collect(expr, ONE) or any(self.learned.intersection(inputs_of(body)) for _, _, body in parts):
            return None
        before = set(self.structure)
        items = [each for part in parts if len((each := self._items(*part)).rows)]
        if not all(is_countable(each.values) for each in items):
            self.structure = before
            return None
        key = op("+", *(Reduce(*part, "sum") for part in parts))
        return op("+", self._hold(key, partial(accumulators.total, items)) if items else 0, *fixed)

    def _items(self, axes: tuple[Index, ...], mask: Expr, body: Expr) -> Items:
        if self.learned.intersection(inputs_of(body)):
            raise TooLarge(f"line {self.term.span.line} counts something that is learned")
        self.structure |= set(inputs_of(body))
        items = replace(self.term, axes=axes, mask=mask, body=rewrite(body, listed_constant), hard=False)
        table = Table.of(items, self.numbering)
        if table.size > MOST_ITEM_ENTRIES:
            raise TooLarge(f"line {self.term.span.line} has too many different items", table.size)
        rows, sites = table.uses
        used, rows = np.unique(rows, return_inverse=True) if table.axes else (rows[:1], rows)
        values = table.values()[used]
        if np.isnan(values).any():
            raise TooLarge(f"line {self.term.span.line} has an item that may be NaN")
        first, alike = _classes(list(values.T), len(values))
        return Items(sites, table.sizes, alike[rows], values[first])


def _summed(expr: Expr) -> list[Expr]:
    return [*outermost_aggregates(expr), *sites_of(expr)]


def _is_small(expr: Expr) -> bool:
    sizes = [site.size or site.variable.domain.size for site in sites_of(expr)]
    return expr.random and not is_wide(expr) and (len(sizes) == 1 or math.prod(sizes) <= LARGEST_ITEM)


def _classes(features: Sequence[Floats], count: int) -> tuple[Ints, Ints]:
    return distinct_rows((np.unique(feature, return_inverse=True)[1] for feature in features), count)
