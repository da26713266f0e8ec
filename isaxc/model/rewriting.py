"""Rewriting every expression of a model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from isaxc.model import Model
from isaxc.model.algebra import rewrite
from isaxc.model.expr import Derived, Expr, Lookup


def rewritten(model: Model, rule: Callable[[Expr], Expr | None]) -> Model:
    """A rule applied to every term and report, and within the arrays that they read."""

    @cache
    def within(array: Derived) -> Derived:
        return array if (body := visit(array.body)) == array.body else replace(array, body=body)

    def deep(expr: Expr) -> Expr | None:
        if (found := rule(expr)) or not (isinstance(expr, Lookup) and isinstance(expr.array, Derived)):
            return found
        return replace(expr, array=within(expr.array), subscripts=tuple(map(visit, expr.subscripts)))

    @cache
    def visit(expr: Expr) -> Expr:
        return rewrite(expr, deep)

    return replace(
        model,
        terms=tuple(replace(term, mask=visit(term.mask), body=visit(term.body)) for term in model.terms),
        reports=tuple(replace(report, mask=visit(report.mask), value=visit(report.value)) for report in model.reports),
        names={visit(expr): name for expr, name in model.names.items()},
    )
