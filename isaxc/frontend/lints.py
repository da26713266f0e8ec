"""Legal, but rarely meant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from isaxc.diagnostics import Diagnostic, Span
from isaxc.frontend import expressions
from isaxc.frontend import syntax as ast
from isaxc.frontend.declarations import GENERATORS
from isaxc.frontend.scope import Scope
from isaxc.model import Model
from isaxc.model.evaluate import count_points
from isaxc.model.expr import sites_of
from isaxc.model.objects import Floats, Input, Ints


def lints(
    model: Model, statements: Sequence[ast.Statement], scope: Scope, inputs: dict[str, Input], bound: set[str]
) -> list[Diagnostic]:
    found = [*_empty_statements(model), *_idle_variables(model)]
    for rows, cells, span in scope.declared.edge_lists:
        found += _edge_list(rows, cells, span)
    seeds: dict[float, str] = {}
    for statement in statements:
        match statement:
            case ast.Data(name=name, value=value):
                if name.text not in scope.declared.used:
                    found.append(_warning(f"`{name.text}` is never used", name.span, "use it or remove it"))
                if isinstance(value, ast.Call) and value.name.text in GENERATORS and name.text not in bound:
                    seed = expressions.constant(value.arguments[-1], scope, "a seed")
                    if (first := seeds.setdefault(seed, name.text)) != name.text:
                        message = f"`{name.text}` has the same seed as `{first}`, so they are not independent"
                        found.append(
                            _warning(message, value.arguments[-1].span, "give each array its own seed")
                        )
            case ast.Along("field", ast.Name(text), variable) if text in inputs:
                rows = inputs[text].values
                takes_table = rows.ndim and rows.shape != scope.variable(variable).shape
                if (
                    takes_table
                    and rows.shape[-1] > 1
                    and (rows >= 0).all()
                    and np.allclose(rows.sum(axis=-1), 1)
                ):
                    message = f"the rows of `{text}` sum to 1, but a field takes logarithms"
                    found.append(
                        _warning(message, statement.span, f"write `field log({text}) on {variable.text}`")
                    )
    return sorted(found, key=lambda lint: lint.span.start if lint.span else 0)


def _warning(message: str, span: Span | None, hint: str) -> Diagnostic:
    return Diagnostic(message, span, hint, "warning")


def _empty_statements(model: Model) -> Iterator[Diagnostic]:
    filled = {term.span for term in model.terms if count_points(term.axes, term.mask)}
    for span in dict.fromkeys(term.span for term in model.terms if term.span not in filled):
        yield _warning("this statement has no terms", span, "its range or its filter leaves nothing")


def _idle_variables(model: Model) -> Iterator[Diagnostic]:
    read = {site.variable for site in sites_of(*(term.body for term in model.terms))}
    read |= {observation.variable for observation in model.observations}
    for variable in model.variables:
        if variable not in read:
            yield _warning(
                f"`{variable.name}` is in no term", variable.span, "all of its values are equally likely"
            )


def _edge_list(rows: Ints, cells: Floats, span: Span) -> Iterator[Diagnostic]:
    if rows.shape[1] > 2 and len(rows) and (np.abs(cells[:, -1]) == 1).all():
        hint = 'if these are weights, read them as data of their own: `"file:0,1"` and `"file:2"`'
        yield _warning(
            "the last column of this edge list is all 1 or -1, and is read as sites and pads", span, hint
        )
    if rows.shape[1] == 2:
        first, second = rows[(rows >= 0).all(axis=1)].T
        stride = rows.max(initial=0) + 1
        forward, backward = (
            (first * stride + second)[first < second],
            (second * stride + first)[first > second],
        )
        both = np.isin(backward, forward, kind="sort").sum() if len(forward) and len(backward) else 0
        if both and 2 * both >= len(backward):
            yield _warning(
                "this edge list holds both directions, so those edges count twice",
                span,
                "keep one row for each edge",
            )
