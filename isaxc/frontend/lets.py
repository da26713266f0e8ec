"""`let`. A fixed one is an array computed once; a random one is written out wherever it is used."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from isaxc.diagnostics import ModelError, Span
from isaxc.frontend import clauses, expressions, ranges
from isaxc.frontend import syntax as ast
from isaxc.frontend.scope import Array, Axis, Scope
from isaxc.frontend.validate import validated
from isaxc.model.algebra import op, substitute
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import ONE, Const, Derived, Expr, Index, Lookup, has_moment
from isaxc.model.objects import Input


def let(node: ast.Let, scope: Scope) -> Array:
    names = _index_names(node)
    space = clauses.open_clause(node.clause, [node.value], scope, as_subscripts=True)
    value = expressions.lower(node.value, space.scope)
    by_name = {index.name: index for index in space.axes}
    indices = tuple(by_name[name] for name in names)
    in_place = value.expr.random or has_moment(value.expr)
    axes = tuple(_axis(node, k, index, space, scope, in_place) for k, index in enumerate(indices))
    # Where an axis stands for the variables' own, their ranges are the ones that count.
    mask = space.filter if axes and all(axis.through for axis in axes) else validated(space.mask)
    marker = Input(node.name.text, _nan_outside(mask, indices), _left_out)
    if not in_place:
        array = Derived(
            node.name.text, indices, op("where", mask, value.expr, Lookup(marker, indices, span=node.span))
        )
        return Array("let", axes, lambda at, span: Lookup(array, tuple(at), span=span), value.labels)

    scope.declared.names[value.expr] = node.name.text

    def written_out(subscripts: Sequence[Expr], span: Span) -> Expr:
        at = tuple(map(_wrapped, subscripts, axes))
        expr = substitute(value.expr, dict(zip(indices, at, strict=True)))
        everywhere = mask == ONE and all(axis.through for axis in axes)
        return expr if everywhere else op("defined", expr, Lookup(marker, at, span=span))

    return Array("let", axes, written_out, value.labels, random=value.expr.random)


def _index_names(node: ast.Let) -> list[str]:
    names = [axis.text if isinstance(axis, ast.Name) else "" for axis in node.axes]
    listed = [binder.name.text for binder in node.clause.binders] if node.clause else []
    if sorted(names) != sorted(listed):
        hint = f"write `let {node.name.text}[i, j] = ... for i, j`, or reduce with `sum(... for ...)`"
        raise ModelError(
            "a `let` needs the same indices in its brackets as in its `for` clause", node.span, hint
        )
    return names


def _axis(
    node: ast.Let, number: int, index: Index, space: clauses.Space, scope: Scope, in_place: bool
) -> Axis:
    assert node.clause
    first = space.limits.get(index.name, (None, None))[0]
    start = int(first.value) if isinstance(first, Const) else 0
    through: tuple[tuple[Axis, int], ...] = ()
    if in_place and index.name in space.limits:
        reads = ranges.Finder(index.name, node.clause, scope).in_clause([node.value])
        deciding = [read for read in reads if read.axis.of_variable]
        if deciding and ranges.allowed(deciding) == space.limits[index.name]:
            through = tuple(
                (read.axis, int(read.offset.value)) for read in reads if isinstance(read.offset, Const)
            )
    domain = space.scope.indices[index.name].domain
    own = [axis for axis, _ in through if axis.of_variable]
    wraps = bool(own) and all(axis.periodic for axis in own)
    on_variable = in_place and domain is not None
    return Axis(node.name.text, number, index.size, start, domain, wraps, on_variable, through)


def _nan_outside(mask: Expr, indices: tuple[Index, ...]) -> np.ndarray:
    inside = np.where(tabulate(mask, indices) != 0, 0.0, np.nan)
    return np.broadcast_to(inside, tuple(index.size for index in indices))


def _left_out(_: tuple[int, ...]) -> str:
    return "the `for` clause of its `let` leaves it out"


def _wrapped(subscript: Expr, axis: Axis) -> Expr:
    return (
        op("%", subscript, axis.stop)
        if axis.periodic and not bounds(subscript).within(axis.stop)
        else subscript
    )
