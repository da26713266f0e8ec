"""The array after `over`, read as rows of site numbers."""

import numpy as np

from isaxc.diagnostics import ModelError, Span
from isaxc.frontend.checks import sizes
from isaxc.frontend.checks.validate import validated
from isaxc.frontend.lowering import expressions
from isaxc.frontend.lowering.scope import Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Expr, Lookup
from isaxc.model.objects import Bools, Domain, Floats, Input, Ints, Variable

WHAT_A_GRAPH_IS = "name `grid`, `triangular`, `king`, `complete`, or data such as `data E[m, 2]: int`"


def site_numbers(node: ast.Expr, variable: Variable, scope: Scope) -> Ints:
    """Row-major site numbers, with -1 for each pad."""
    value, axes = expressions.whole_array(node, scope)
    if len(axes) != 2:
        raise ModelError("an edge list has two axes: a row for each edge", node.span, WHAT_A_GRAPH_IS)
    sizes.require_listable(axes, "cells in an edge list", node.span)
    expr = scope.structural(expressions.fixed(value.expr, node, "an edge list"), node.span)
    cells = tabulate_fully(validated(expr, missing_ok=True), axes)
    nodes = variable.axis_domains[0] if len(variable.shape) == 1 else None
    pads = np.isnan(cells) | (cells == -1)
    known = np.where(pads, 0, cells)
    if nodes and value.domain is nodes and -1 in nodes.positions:
        message = f"-1 is a member of {nodes}, so it may be a site here or a pad"
        raise ModelError(message, node.span, "pad with empty cells or `NA`, or give that site another name")
    if nodes and nodes.labelled and value.labels and value.labels is not nodes:
        numbers = np.array([nodes.positions.get(label, -1) for label in value.labels.members])[known.astype(int)]
    elif nodes and not (nodes.labelled or value.labels):
        numbers = nodes.positions_of(known)
    else:
        numbers = np.where((known == np.floor(known)) & (known >= 0) & (known < variable.size), known, -1).astype(
            np.int64
        )
    if (strays := (numbers < 0) & ~pads).any():
        raise _stray(cells, strays, expr, value.labels, variable, node.span)
    rows: Ints = np.where(pads, -1, numbers)
    scope.declared.edge_lists.append((rows, cells, node.span))
    return rows


def _stray(
    cells: Floats, strays: Bools, expr: Expr, labels: Domain | None, variable: Variable, span: Span
) -> ModelError:
    at = tuple(map(int, np.unravel_index(strays.argmax(), strays.shape)))
    shown = labels.members[int(cells[at])] if labels else f"{cells[at]:.15g}"
    from_file = isinstance(expr, Lookup) and isinstance(expr.array, Input) and expr.array.origin
    whole = isinstance(expr, Lookup) and expr.array.shape == cells.shape
    origin = from_file(at) if from_file and whole else ""
    hint = f"its sites are numbered 0 to {variable.size - 1}, and -1 pads a shorter edge"
    if np.nanmax(cells) == variable.size and not (cells == 0).any():
        hint = f"this list seems to count from 1; write `over {span.summary(30)} - 1`"
    elif cells.shape[1] > 2 and not strays[:, :-1].any():
        hint = 'if the last column holds weights, read it as data of its own: `"file:0,1"` and `"file:2"`'
    message = f"row {at[0]} of this edge list names {shown}, which is no site of `{variable.name}`"
    return ModelError(message + (f" ({origin})" if origin else ""), span, hint)
