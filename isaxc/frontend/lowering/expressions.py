"""Syntax to expressions: names resolved, labels told from numbers, fixed from random."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from isaxc.diagnostics import ModelError, plural
from isaxc.frontend.checks import sizes
from isaxc.frontend.checks.validate import validated
from isaxc.frontend.lowering.scope import CONSTANTS, Scope, Value
from isaxc.frontend.syntax import tree as ast
from isaxc.model.algebra import op, substitute
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Const, Energy, Expr, Index, LogZ, fresh, has_moment
from isaxc.model.objects import Domain
lazy from isaxc.frontend.lowering import calls, labels, subscripts

INDEX_NAMES = "ijklmnpqrtuv"


def lower(node: ast.Expr, scope: Scope, expected: Domain | None = None) -> Value:
    """`expected` is the domain in which a bare label is looked up first."""
    if isinstance(node, ast.Number):
        return Value(Const(node.value))
    value = _lower(node, scope, expected)
    sizes.require_small(value.expr, node.span)
    return value


def _lower(node: ast.Expr, scope: Scope, expected: Domain | None) -> Value:
    match node:
        case ast.Subscript(name, given):
            return subscripts.read(name, given, node.span, scope)
        case ast.Name() | ast.String() if labels.is_label(node, scope, expected):
            return labels.label(node, scope, expected)
        case ast.Name():
            return _name(node, scope)
        case ast.Unary("not", operand):
            return Value(op("not", truth(operand, scope)))
        case ast.Unary(sign, operand):
            return Value(op("neg" if sign == "-" else "+", number(operand, scope)))
        case ast.Operators((*guards, last), ("and" | "or" as name, *_)):
            parts = sizes.operands((_condition(guard, scope) for guard in guards), node.span)
            return Value(op(name, *parts, truth(last, scope)))
        case ast.Operators():
            return Value(_arithmetic(node, scope))
        case ast.Compare(operands, operators):
            return Value(labels.comparisons(operands, operators, node.span, scope))
        case ast.Conditional(_, condition, _):
            then, otherwise = labels.branches(node, scope, expected)
            return Value(op("where", _condition(condition, scope), then.expr, otherwise.expr), then.labels)
        case ast.Matches():
            return Value(calls.matches(node, scope))
        case ast.Call():
            return calls.call(node, scope)
        case ast.ListLiteral() if scope.whole_arrays:
            return subscripts.listed(node, scope, expected)
        case ast.PlainList() if scope.whole_arrays:
            return subscripts.plain(node, expected)
        case ast.ListLiteral() | ast.PlainList():
            raise ModelError("a list cannot stand here", node.span, "name it first: `data w[3] = [1, 2, 3]`")
    raise ModelError("a set cannot stand here", node.span, "a set follows `in`")


def number(node: ast.Expr, scope: Scope) -> Expr:
    return as_number(lower(node, scope), node)


def as_number(value: Value, node: ast.Expr) -> Expr:
    if value.labels:
        hint = f"compare it with `==`, or use it as a subscript of data such as `level[{node.span.summary(30)}]`"
        raise ModelError(f"this is a label of {value.labels}, not a number", node.span, hint)
    return value.expr


def truth(node: ast.Expr, scope: Scope) -> Expr:
    return op("truth", number(node, scope), span=node.span)


def fixed(expr: Expr, node: ast.Node, what: str) -> Expr:
    if expr.random or has_moment(expr):
        source = "a variable" if expr.random else "an expectation"
        raise ModelError(f"{what} must be fixed, but this depends on {source}", node.span, "use parameters and data")
    return expr


def structural(node: ast.Expr, scope: Scope, what: str) -> Expr:
    """A fixed number that shapes the model, and may depend on indices."""
    return scope.structural(fixed(number(node, scope.elementwise(False)), node, what), node.span)


def constant(node: ast.Expr, scope: Scope, what: str) -> float:
    """A single fixed number that shapes the model."""
    expr = structural(node, scope, what)
    if expr.free:
        raise ModelError(f"{what} cannot depend on an index", node.span, "use a `for` clause with a range")
    return float(tabulate(validated(expr)))


def whole_number(node: ast.Expr, scope: Scope, what: str, least: int | None = 0) -> int:
    value = constant(node, scope, what)
    if not value.is_integer() or (least is not None and value < least):
        hint = "divide with `//`" if value % 1 and "/" in node.span.text else "check the values of its parameters"
        wanted = "a whole number" if least is None else f"a whole number of at least {least}"
        raise ModelError(f"{what} must be {wanted}, but it is {value:.15g}", node.span, hint)
    return int(value)


def axis_numbers(nodes: Sequence[ast.Expr], rank: int, scope: Scope) -> list[int]:
    numbers = [whole_number(node, scope, "an axis") for node in nodes]
    for axis, node in zip(numbers, nodes, strict=True):
        if axis >= rank:
            message = f"there is no axis {axis}: the variable has {plural(rank, 'axis', 'axes')}"
            raise ModelError(message, node.span, "axes count from 0")
    return numbers


def whole_array(node: ast.Expr, scope: Scope, expected: Domain | None = None) -> tuple[Value, tuple[Index, ...]]:
    """An elementwise expression of arrays, and an index for each of its axes."""
    value = lower(node, scope.elementwise(), expected)
    implicit = sorted((i for i in value.expr.free if i.name.startswith(subscripts.IMPLICIT)), key=lambda i: i.name)
    for first, second in pairwise(implicit):
        if first.name == second.name:
            short, long = sorted((first.size, second.size))
            message = f"these arrays do not have the same shape: an axis has length {short} and {long}"
            raise ModelError(message, node.span, "write the subscripts out with a `for` clause")
    axes: list[Index] = []
    for letter, index in zip(INDEX_NAMES, reversed(implicit), strict=False):
        axes.append(fresh(letter, index.size, [*scope.axes, *axes]))
    expr = substitute(value.expr, dict(zip(reversed(implicit), axes, strict=True)))
    return Value(expr, value.domain), tuple(axes)


def _name(node: ast.Name, scope: Scope) -> Value:
    text = node.text
    if text in scope.indices:
        return scope.indices[text]
    if scope.is_log_z(text):
        return Value(LogZ(span=node.span))
    if text not in scope.declared.symbols and scope.knows(text):
        scope.declared.used.add(text)
        return Value(Energy(span=node.span) if text == "energy" else Const(CONSTANTS[text]))
    return subscripts.read(node, None, node.span, scope)


def _arithmetic(node: ast.Operators, scope: Scope) -> Expr:
    result, *rest = sizes.operands((number(operand, scope) for operand in node.operands), node.span)
    steps = list(zip(node.operators, rest, strict=True))
    if node.operators[0] in "+-":
        return op("+", result, *(op("neg", part) if sign == "-" else part for sign, part in steps))
    for name, run in groupby(steps, key=lambda step: step[0]):
        operands = [operand for _, operand in run]
        # A long product is built at once, since each `op` copies the factors so far.
        for group in [operands] if name == "*" else [[operand] for operand in operands]:
            result = op(name, result, *group)
            sizes.require_small(result, node.span)
    return result


def _condition(node: ast.Expr, scope: Scope) -> Expr:
    condition = truth(node, scope)
    # A fixed condition may be all that keeps a subscript in range, so it cannot change at run time.
    return scope.structural(condition, node.span) if scope.declared.is_settled(condition) else condition
