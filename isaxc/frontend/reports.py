"""`report`: what is asked for, as a fixed expression of expectations and variances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from isaxc import limits
from isaxc.diagnostics import ModelError, Span
from isaxc.frontend import clauses, expressions
from isaxc.frontend import syntax as ast
from isaxc.frontend.scope import Array, Axis, Scope
from isaxc.frontend.validate import validated
from isaxc.model import Report
from isaxc.model.algebra import minus, op, rewrite, substitute
from isaxc.model.expr import ONE, Const, Expr, Lookup, Moment, Op, Reduce, has_moment, volume
from isaxc.model.objects import Input

LONGEST_EXPANSION = 512


def report(node: ast.Report, scope: Scope) -> tuple[Report, Array]:
    """The report, and what its name means in later ones."""
    match node.value:
        case ast.Call(ast.Name("histogram"), (counted,), None):
            histogram, body = True, counted
        case _:
            histogram, body = False, node.value
    space = clauses.open_clause(node.clause, [body], scope)
    limits.require_within(volume(space.axes), limits.LISTED_TERMS, "numbers in one report", node.span)
    value, axes = expressions.whole_array(body, space.scope)
    if value.labels and not histogram:
        raise ModelError(
            "a label has no expectation", body.span, "use `histogram(...)`, or compare it with `==`"
        )
    expr, axes = validated(value.expr, validated(space.mask)), (*space.axes, *axes)
    if histogram and has_moment(expr):
        raise ModelError("a histogram cannot use an expectation", body.span, "count the random part alone")
    if not histogram:
        expr = _without_nesting(Moment("expect", expr, span=body.span) if expr.random else expr)
    made = Report(node.name.text, axes, space.mask, expr, node.span, histogram, value.labels)
    return made, _as_symbol(made, space)


def _as_symbol(made: Report, space: clauses.Space) -> Array:
    # A subscript is the index's own value, so only indices that count from 0 or over a domain allow one.
    values = {value.position or value.expr: value.domain for value in space.scope.indices.values()}
    plain = made.mask == ONE and not made.histogram and all(axis in values for axis in space.axes)

    def read(at: Sequence[Expr], span: Span) -> Expr:
        if not plain:
            hint = "use a `let` with `expect(...)`; only reports whose indices start at 0, with no filter, take subscripts"
            raise ModelError(f"the report `{made.name}` cannot be used in another", span, hint)
        marker = Lookup(
            Input(made.name, np.broadcast_to(0.0, [axis.size for axis in made.axes])), tuple(at), span=span
        )
        return op("defined", substitute(made.value, dict(zip(made.axes, at, strict=True))), marker)

    axes = tuple(Axis(made.name, k, axis.size, domain=values.get(axis)) for k, axis in enumerate(made.axes))
    return Array("report", axes, read)


def _without_nesting(expr: Expr) -> Expr:
    """Multiply out, so that `expect((s - m)**2)` with a report `m` needs only moments of `s`."""

    def rule(part: Expr) -> Expr | None:
        if not isinstance(part, Moment):
            return None
        if not part.body.random:
            return _without_nesting(part.body) if part.name == "expect" else Const(0.0)
        if not has_moment(part.body):
            return part
        mean = _expectation(_without_nesting(part.body), part.span)
        if part.name == "expect":
            return mean
        return minus(_expectation(op("**", _without_nesting(part.body), 2), part.span), op("**", mean, 2))

    return rewrite(expr, rule)


def _expectation(expr: Expr, span: Span | None) -> Expr:
    terms = []
    for factors in _products(expr, span):
        random = op("*", *(factor for factor in factors if factor.random))
        fixed = [factor for factor in factors if not factor.random]
        if isinstance(random, Reduce) and random.name == "sum" and has_moment(random):
            terms.append(op("*", *fixed, replace(random, body=_expectation(random.body, span))))
        elif has_moment(random):
            raise _too_nested(span)
        else:
            terms.append(op("*", *fixed, Moment("expect", random) if random.random else ONE))
    return op("+", *terms)


def _products(expr: Expr, span: Span | None) -> list[list[Expr]]:
    if not (expr.random and has_moment(expr)):
        return [[expr]]
    match expr:
        case Op("+", parts):
            return [factors for part in parts for factors in _products(part, span)]
        case Op("neg", (part,)):
            return _products(op("*", -1, part), span)
        case Op("/", (part, divisor)) if not divisor.random:
            return _products(op("*", part, op("/", 1, divisor)), span)
        case Op("**", (base, Const(power))) if power in range(9):
            return _products(op("*", *[base] * int(power)), span)
        case Op("*", parts):
            found: list[list[Expr]] = [[]]
            for part in parts:
                found = [left + right for left, right in product(found, _products(part, span))]
                if len(found) > LONGEST_EXPANSION:
                    raise _too_nested(span)
            return found
    return [[expr]]


def _too_nested(span: Span | None) -> ModelError:
    hint = "an expectation may enter another only through sums, products and small whole powers"
    return ModelError("this needs one expectation before another can be measured", span, hint)
