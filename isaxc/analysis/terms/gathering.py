"""Like terms gathered into families, so that a program does not grow with the model's statements.

Terms are alike if they have one *form*: they differ only in their numbers, or in which array of a shape they read.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import numpy as np

from isaxc.analysis.terms.simplify import UNROLLED_AS, scale_and_rest
from isaxc.model import Term
from isaxc.model.algebra import is_truth, op, rewrite, substitute
from isaxc.model.expr import (
    ONE,
    ZERO,
    Aggregate,
    Const,
    Derived,
    Expr,
    ExternCall,
    Index,
    Lookup,
    Op,
    Reduce,
    Site,
    fresh,
    is_wide,
    sites_of,
    volume,
    walk,
)
from isaxc.model.objects import Input

FEWEST_ALIKE = 12  # fewer keep their own lines in messages and in the program, unless the model has many terms
MANY_TERMS, MANY_READS = 24, 48  # a read is one site of one term or family
FEWEST_ROLLED_SITES = 13  # a term of fewer is best as a table
MOST_PLAIN_NODES, MOST_NODES = 128, 512
MOST_POINTS = 256  # a larger family may be part of a lattice, whose layout needs constant offsets
ROLLED_AS = {operation: name for name, operation in UNROLLED_AS.items() if operation in ("+", "and", "or")}

type Leaf = float | Input


def gathered_terms(terms: Sequence[Term], tunable: Set[Input]) -> list[Term]:
    """Looser forms hide more from the methods, so they are used only where plain ones leave a long program."""
    found = _gathered(terms, FEWEST_ALIKE, _plain_form, tunable)
    if sum(len(sites_of(term.body)) for term in found) <= MANY_READS:
        return found
    return _gathered(terms, 2 if len(terms) > MANY_TERMS else FEWEST_ALIKE, _loose_form, tunable)


@dataclass(frozen=True)
class _Form:
    """`key` is `exprs` without their numbers and arrays, and `leaves` has those in order."""

    key: object
    exprs: tuple[Expr, ...]
    leaves: tuple[Leaf, ...]

    @staticmethod
    def of(*exprs: Expr, any_array: bool = False) -> _Form:
        leaves: list[Leaf] = []

        def key(expr: Expr) -> object:
            inner = tuple(map(key, expr.children))
            match expr:
                case Const(value):
                    leaves.append(value)
                    return None
                case Lookup(Input() as array):
                    leaves.append(array)
                    return array.shape if any_array else array, inner
                case Op(name):
                    return name, inner
                case Site(variable, _, twin, size):
                    return variable, twin, size, inner
            return expr.map(lambda _: ZERO), inner

        return _Form(tuple(map(key, exprs)), exprs, tuple(leaves))


def _gathered(
    terms: Sequence[Term], fewest: int, form_of: Callable[[Term], _Form | None], tunable: Set[Input]
) -> list[Term]:
    alike: dict[object, list[tuple[Term, _Form | None]]] = defaultdict(list)
    for k, term in enumerate(terms):
        form = form_of(term)
        alike[(term.hard, term.axes, form.key) if form else k].append((term, form))
    found = []
    for group in alike.values():
        (first, _), (last, _), forms = group[0], group[-1], [form for _, form in group if form]
        if len(forms) >= (max(fewest, MANY_TERMS) if first.axes else fewest):
            row = fresh("k", len(forms), (*first.axes, *_inner_axes(*forms[0].exprs)))
            mask, body = _over_rows(forms, row, tunable)
            found.append(Term((row, *first.axes), mask, body, first.span.to(last.span), first.hard))
        elif forms and is_wide(forms[0].exprs[1]) and not is_wide(first.body):  # rolled, so shorter even alone
            found += [replace(term, body=form.exprs[1]) for (term, _), form in zip(group, forms, strict=True)]
        else:
            found += [term for term, _ in group]
    return found


def _over_rows(forms: Sequence[_Form], row: Index, tunable: Set[Input], fold: bool = True) -> tuple[Expr, ...]:
    """The expressions of each form at its own value of `row`. With `fold`, a number that all share is a constant."""

    @cache  # so that a site which a term reads twice is still one site
    def reader(column: tuple[Leaf, ...]) -> Callable[[tuple[Expr, ...]], Expr]:
        first, is_shared = column[0], len(set(column)) == 1
        if not isinstance(first, Input):
            number = Const(first) if is_shared and fold else Lookup(Input("listed", np.array(column)), (row,))
            return lambda _: number
        if is_shared:
            return partial(Lookup, first)
        places = {array: k for k, array in enumerate(dict.fromkeys(column))}
        stack = _stacked([array for array in places if isinstance(array, Input)], tunable)
        if isinstance(stack, Input) and stack.values.size and (stack.values == stack.values.flat[0]).all():
            return lambda _: Const(float(stack.values.flat[0]))
        own = row if len(places) == row.size else reader(tuple(float(places[array]) for array in column))(())
        return lambda at: Lookup(stack, (own, *at))

    columns = zip(*(form.leaves for form in forms), strict=True)

    def filled(expr: Expr) -> Expr:
        if isinstance(expr, Const):
            return reader(next(columns))(())
        expr = expr.map(filled)
        is_read = isinstance(expr, Lookup) and isinstance(expr.array, Input)
        return reader(next(columns))(expr.children) if is_read else expr

    return tuple(map(filled, forms[0].exprs))


def _stacked(arrays: Sequence[Input], tunable: Set[Input]) -> Input | Derived:
    """Those that a caller can change are stacked by the program."""
    if tunable.isdisjoint(arrays):
        return Input("listed", np.stack([array.values for array in arrays]))
    row, axes = Index("row", len(arrays)), tuple(Index(f"i{k}", length) for k, length in enumerate(arrays[0].shape))
    return Derived("stacked", (row, *axes), Op("pick", (row, *(Lookup(array, axes) for array in arrays))))


def _plain_form(term: Term) -> _Form | None:
    if term.axes or is_wide(term.body) or _node_count(term.body) >= MOST_PLAIN_NODES:
        return None
    return _Form.of(term.mask, _with_coefficients(term.body))


def _loose_form(term: Term) -> _Form | None:
    """It may read any array of a shape, and be a sum or a clause of any length."""
    aggregates = [part for part in walk(term.body) if isinstance(part, Aggregate | ExternCall)]
    if volume(term.axes) > MOST_POINTS or not all(isinstance(part, Reduce) for part in aggregates):
        return None
    body = _with_coefficients(rewrite(term.body, _padded) if aggregates and not term.axes else term.body, signs=True)
    if not (term.axes or aggregates) and len(sites_of(body)) >= FEWEST_ROLLED_SITES:
        body = rewrite(body, _rolled)
    return _Form.of(term.mask, body, any_array=True) if _node_count(body) < MOST_NODES else None


def _node_count(expr: Expr) -> int:
    """With repeats, which a form does not share. It stops at `MOST_NODES`, since lets can make them countless."""

    def nodes(root: Expr) -> Iterator[Expr]:
        yield root
        for child in root.children:
            yield from nodes(child)

    return sum(1 for _ in islice(nodes(expr), MOST_NODES))


def _inner_axes(*exprs: Expr) -> list[Index]:
    return [axis for part in walk(*exprs) if isinstance(part, Aggregate) for axis in part.axes]


def _with_coefficients(root: Expr, signs: bool = False) -> Expr:
    """`x - y` as `1 * x + -1 * y`, so that all sums of one length have one form. With `signs`, so do all clauses."""

    @cache
    def visit(expr: Expr) -> Expr:
        match expr:
            case Op("+", parts) if expr.random:
                return replace(expr, arguments=tuple(Op("*", scale_and_rest(p, ONE)) if p.random else p for p in parts))
            case Op("and" | "or", parts) if signs and all(is_truth(p) and len(sites_of(p)) == 1 for p in parts):
                return replace(expr, arguments=tuple(map(_signed, parts)))
        return expr.map(visit) if isinstance(expr, Op) else expr

    return visit(root)


def _signed(literal: Expr) -> Expr:
    is_negated = isinstance(literal, Op) and literal.name == "not"
    return Op("==", (literal.children[0], ZERO) if is_negated else (literal, ONE))


def _padded_length(length: int) -> int:
    """A power of 4."""
    return max(16, 1 << 2 * (((length - 1).bit_length() + 1) // 2))


def _padded(expr: Expr) -> Expr | None:
    """A reduction over a longer axis, with its own length as a number in its mask."""
    if not (isinstance(expr, Reduce) and expr.random and len(expr.axes) == 1 and expr.name in ("sum", "all", "any")):
        return None
    ((axis,), inner) = expr.axes, _inner_axes(expr.mask, expr.body)
    if inner or not 0 < axis.size <= MOST_POINTS:
        return expr
    item = fresh("item", _padded_length(axis.size), expr.free)
    kept = {axis: op("min", item, axis.size - 1)}
    mask = op("and", op("<", item, axis.size), substitute(expr.mask, kept))
    return Reduce((item,), mask, substitute(expr.body, kept), expr.name)


def _rolled(expr: Expr) -> Expr | None:
    """A sum or a clause that is written out, as a padded reduction over each form of item."""
    if not (isinstance(expr, Op) and expr.name in ROLLED_AS):
        return None
    items = [part for part in expr.arguments if part.random]
    if len(items) < 2 or any(len(sites_of(part)) > 1 or _node_count(part) >= MOST_NODES for part in items):
        return None
    alike: dict[object, list[_Form]] = defaultdict(list)
    for form in (_Form.of(part) for part in items):
        alike[form.key].append(form)
    reductions = []
    for forms in alike.values():
        item = Index("item", _padded_length(len(forms)))
        (body,) = _over_rows(forms + forms[-1:] * (item.size - len(forms)), item, set(), fold=False)
        reductions.append(Reduce((item,), op("<", item, len(forms)), body, ROLLED_AS[expr.name]))
    return op(expr.name, *reductions, *(part for part in expr.arguments if not part.random))
