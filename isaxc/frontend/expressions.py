"""Syntax to expressions: names resolved, labels told from numbers, fixed from random."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from isaxc import limits
from isaxc.diagnostics import ModelError, Span, plural, suggestion
from isaxc.frontend import calls, sets
from isaxc.frontend import syntax as ast
from isaxc.frontend.scope import CONSTANTS, Array, Axis, Scope, Value
from isaxc.frontend.validate import validated
from isaxc.model.algebra import op, position_in, shifted, substitute
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Const, Energy, Expr, Index, Lookup, fresh, has_moment
from isaxc.model.objects import Domain, Input

IMPLICIT = "axis "  # no user's name holds a space
INDEX_NAMES = "ijklmnpqrtuv"


def lower(node: ast.Expr, scope: Scope, labels: Domain | None = None) -> Value:
    """`labels` is the domain in which a bare label is looked up first."""
    match node:
        case ast.Number(value):
            return Value(Const(value))
        case ast.Name() | ast.String():
            return _name(node, scope, labels)
        case ast.Subscript(name, subscripts):
            return _read(name, subscripts, node.span, scope)
        case ast.Unary("not", operand):
            return Value(op("not", truth(operand, scope)))
        case ast.Unary(sign, operand):
            return Value(op("neg" if sign == "-" else "+", number(operand, scope)))
        case ast.Operators(operands, ("and" | "or" as name, *_)):
            return Value(op(name, *(truth(operand, scope) for operand in operands)))
        case ast.Operators():
            return Value(_arithmetic(node, scope))
        case ast.Compare(operands, operators):
            links = zip(operators, pairwise(operands), strict=True)
            return Value(op("and", *(_comparison(name, *pair, scope) for name, pair in links)))
        case ast.Conditional(then, condition, otherwise):
            first, second = _alike(then, otherwise, scope, labels)
            return Value(op("where", _condition(condition, scope), first.expr, second.expr), first.labels)
        case ast.Matches():
            return Value(calls.matches(node, scope))
        case ast.Call():
            return calls.call(node, scope)
        case ast.ListLiteral():
            raise ModelError("a list cannot stand here", node.span, "name it first: `data w[3] = [1, 2, 3]`")
    raise ModelError("a set cannot stand here", node.span, "a set follows `in`")


def number(node: ast.Expr, scope: Scope) -> Expr:
    value = lower(node, scope)
    if value.labels:
        hint = (
            f"compare it with `==`, or use it as a subscript of data such as `level[{node.span.summary(30)}]`"
        )
        raise ModelError(f"this is a label of {value.labels}, not a number", node.span, hint)
    return value.expr


def truth(node: ast.Expr, scope: Scope) -> Expr:
    return op("truth", number(node, scope), span=node.span)


def fixed(expr: Expr, node: ast.Node, what: str) -> Expr:
    if expr.random or has_moment(expr):
        raise ModelError(
            f"{what} must be fixed, but this depends on a variable", node.span, "use parameters and data"
        )
    return expr


def constant(node: ast.Expr, scope: Scope, what: str) -> float:
    """A single fixed number that shapes the model."""
    expr = fixed(number(node, scope.elementwise(False)), node, what)
    if expr.free:
        raise ModelError(f"{what} cannot depend on an index", node.span, "use a `for` clause with a range")
    return float(tabulate(scope.structural(validated(expr), node.span)))


def whole_number(node: ast.Expr, scope: Scope, what: str, least: int = 0) -> int:
    value = constant(node, scope, what)
    if not value.is_integer() or value < least:
        hint = (
            "divide with `//`"
            if value % 1 and "/" in node.span.text
            else "check the values of its parameters"
        )
        raise ModelError(
            f"{what} must be a whole number of at least {least}, but it is {value:g}", node.span, hint
        )
    return int(value)


def axis_numbers(nodes: Sequence[ast.Expr], rank: int, scope: Scope) -> list[int]:
    numbers = [whole_number(node, scope, "an axis") for node in nodes]
    for axis, node in zip(numbers, nodes, strict=True):
        if axis >= rank:
            message = f"there is no axis {axis}: the variable has {plural(rank, 'axis', 'axes')}"
            raise ModelError(message, node.span, "axes count from 0")
    return numbers


def whole_array(
    node: ast.Expr, scope: Scope, labels: Domain | None = None
) -> tuple[Value, tuple[Index, ...]]:
    """An elementwise expression of arrays, and an index for each of its axes."""
    value = lower(node, scope.elementwise(), labels)
    implicit = sorted((i for i in value.expr.free if i.name.startswith(IMPLICIT)), key=lambda i: i.name)
    for first, second in pairwise(implicit):
        if first.name == second.name:
            sizes = sorted((first.size, second.size))
            message = f"these arrays do not have the same shape: an axis has length {sizes[0]} and {sizes[1]}"
            raise ModelError(message, node.span, "write the subscripts out with a `for` clause")
    axes: list[Index] = []
    for letter, index in zip(INDEX_NAMES, reversed(implicit), strict=False):
        axes.append(fresh(letter, index.size, [*scope.axes, *axes]))
    expr = substitute(value.expr, dict(zip(reversed(implicit), axes, strict=True)))
    return Value(expr, value.domain), tuple(axes)


def relabelled(value: Value, target: Domain, span: Span) -> Expr:
    """The position in `target` of the same label, or -1."""
    if not value.labels:
        hint = f"use one of its labels, such as `{target.members[0]}`"
        raise ModelError(f"this is a number, but a label of {target} is needed", span, hint)
    if value.labels.members == target.members:
        return value.expr
    table = np.array([target.positions.get(label, -1) for label in value.labels.members], dtype=float)
    if (table < 0).all():
        raise ModelError(f"{value.labels} and {target} have no label in common", span, "use the same domain")
    if isinstance(value.expr, Const):
        return Const(float(table[int(value.expr.value)]))
    return Lookup(Input("relabel", table), (value.expr,))


def check_subscript_count(name: ast.Name, array: Array, count: int, span: Span) -> None:
    if count != len(array.axes):
        axes = plural(len(array.axes), "axis", "axes")
        message = f"`{name.text}` has {axes}, but here it has {plural(count, 'subscript')}"
        raise ModelError(message, span, "give one subscript for each axis")


def _name(node: ast.Name | ast.String, scope: Scope, labels: Domain | None) -> Value:
    text = node.text
    if isinstance(node, ast.Name) and not _is_label(node, scope, labels):
        if text in scope.indices:
            return scope.indices[text]
        if text not in scope.declared.symbols and scope.knows(text):
            scope.declared.used.add(text)
            return Value(Energy(span=node.span) if text == "energy" else Const(CONSTANTS[text]))
        return _read(node, None, node.span, scope)
    homes = [labels] if labels else [d for d in scope.declared.domains if d.labelled and text in d.positions]
    if not homes or text not in homes[0].positions:
        if not labels:
            raise ModelError(f"`{text}` is not a label of any domain", node.span, "declare it in a `domain`")
        hint = suggestion(text, map(str, labels.members[:500])) or f"its labels are {Domain(labels.members)}"
        raise ModelError(f"`{text}` is not a label of {labels}", node.span, hint)
    if len({home.positions[text] for home in homes}) > 1:
        message = (
            f"`{text}` is a label of both {homes[0]} and {homes[-1]}, and nothing here says which is meant"
        )
        raise ModelError(message, node.span, "declare the array's axis with the domain's name")
    return Value(Const(float(homes[0].positions[text])), homes[0])


def _is_label(node: ast.Expr, scope: Scope, expected: Domain | None) -> bool:
    """Whether this is a bare label. Where a label is expected, one wins over a number of the same name."""
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.String)
    if not scope.knows(node.text):
        return bool(expected) or any(d.labelled and node.text in d.positions for d in scope.declared.domains)
    meaning = scope.indices.get(node.text) or scope.peek(node.text)
    holds_labels = isinstance(meaning, Value | Array) and meaning.domain and meaning.domain.labelled
    return bool(expected and node.text in expected.positions and not holds_labels)


def _read(name: ast.Name, subscripts: tuple[ast.Expr, ...] | None, span: Span, scope: Scope) -> Value:
    array = scope.symbol(name)
    if not isinstance(array, Array):
        what = {"Machine": "an automaton", "Train": "a train", "Extern": "an extern"}.get(
            type(array).__name__
        )
        hint = "use a domain after `in`, an automaton after `matches`, and call a train or an extern"
        raise ModelError(f"`{name.text}` is {what or 'a domain'}, not a value", name.span, hint)
    given = subscripts or (ast.Slice(None, None, span=span),) * len(array.axes)
    check_subscript_count(name, array, len(given), span)
    slices = sum(isinstance(subscript, ast.Slice) for subscript in given)
    if slices and not scope.whole_arrays:
        hint = f"give it subscripts and a `for` clause, or reduce it, as in `sum({name.text})`"
        raise ModelError(f"`{span.summary(30)}` is an array, but a single value is needed here", span, hint)
    at = []
    for subscript, axis in zip(given, array.axes, strict=True):
        if isinstance(subscript, ast.Slice):
            slices -= 1  # counted from the right, so that arrays broadcast as NumPy's do
            at.append(_slice(subscript, axis, f"{IMPLICIT}{slices:02}", scope))
        else:
            at.append(_subscript(subscript, axis, array, scope))
    return Value(array.read(at, span), array.domain)


def _slice(node: ast.Slice, axis: Axis, name: str, scope: Scope) -> Expr:
    start = whole_number(node.start, scope, "the start of a slice") if node.start else axis.start
    stop = whole_number(node.stop, scope, "the end of a slice", start) if node.stop else axis.stop
    limits.require_within(stop - start, limits.SITES, "entries in a slice", node.span)
    return shifted(Index(name, max(stop - start, 0)), start)


def _subscript(node: ast.Expr, axis: Axis, array: Array, scope: Scope) -> Expr:
    domain = axis.domain
    value = lower(node, scope, domain if domain and domain.labelled else None)
    if array.random and value.expr.random:
        hint = "only data takes random subscripts; sum over the sites, as in `sum((i == k) * s[i] for i)`"
        raise ModelError("the subscript of a variable must be fixed", node.span, hint)
    if value.labels and domain and domain.labelled:
        position = relabelled(value, domain, node.span)
    elif value.labels and value.labels not in scope.declared.domains:
        raise ModelError(
            "several domains have these labels", node.span, "declare this axis with a domain's name"
        )
    elif domain and not domain.labelled and not value.labels:
        position = (
            value.position if value.position and value.domain is domain else position_in(domain, value.expr)
        )
    else:
        position = value.expr
    return scope.structural(position, node.span)


def _arithmetic(node: ast.Operators, scope: Scope) -> Expr:
    first, *rest = (number(operand, scope) for operand in node.operands)
    if node.operators[0] in "+-":
        return op(
            "+",
            first,
            *(op("neg", x) if sign == "-" else x for sign, x in zip(node.operators, rest, strict=True)),
        )
    for name, operand in zip(node.operators, rest, strict=True):
        first = op(name, first, operand)
    return first


def _condition(node: ast.Expr, scope: Scope) -> Expr:
    condition = truth(node, scope)
    # A fixed condition may be all that keeps a subscript in range, so it cannot change at run time.
    return scope.structural(condition, node.span) if scope.declared.is_settled(condition) else condition


def _alike(
    left: ast.Expr, right: ast.Expr, scope: Scope, labels: Domain | None = None
) -> tuple[Value, Value]:
    """Two numbers, or two labels as positions in one domain."""
    if not labels and _is_label(left, scope, None) and not _is_label(right, scope, None):
        second, first = _alike(right, left, scope)
        return first, second
    first = lower(left, scope, labels)
    second = lower(right, scope, first.labels)
    if second.labels and _is_label(left, scope, second.labels) and not first.labels:
        first = lower(left, scope, second.labels)
    if domain := first.labels or second.labels:
        first = Value(relabelled(first, domain, left.span), domain)
        second = Value(relabelled(second, domain, right.span), domain)
    return first, second


def _comparison(name: str, left: ast.Expr, right: ast.Expr, scope: Scope) -> Expr:
    if name in ("==", "!="):
        first, second = _alike(left, right, scope)
        return op(name, first.expr, second.expr)
    if name not in ("in", "not in"):
        return op(name, number(left, scope), number(right, scope))
    if isinstance(right, ast.SetLiteral):
        inside = op("or", *(_comparison("==", left, item, scope) for item in right.items))
    else:
        inside = sets.contains(right, left, scope)
    return inside if name == "in" else op("not", inside)
