"""Labels and comparisons. A bare label takes its domain from what it is compared with."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from isaxc.data.declared import truth_label
from isaxc.diagnostics import ModelError, Span, suggestion
from isaxc.frontend.checks import sizes
from isaxc.frontend.lowering import expressions, sets
from isaxc.frontend.lowering.scope import Array, Scope, Value
from isaxc.frontend.syntax import tree as ast
from isaxc.model import algebra
from isaxc.model.algebra import op
from isaxc.model.expr import Const, Expr, Lookup
from isaxc.model.objects import Domain, Input


def is_label(node: ast.Expr, scope: Scope, expected: Domain | None) -> bool:
    """Whether this is a bare label. Where a label is expected, one wins over a number of the same name."""
    if not isinstance(node, ast.Name):
        return isinstance(node, ast.String)
    if not scope.knows(node.text):
        return bool(expected or scope.declared.homes(node.text))
    return bool(expected and node.text in expected.positions and not _holds_labels(node.text, scope))


def label(node: ast.Name | ast.String, scope: Scope, expected: Domain | None) -> Value:
    text = node.text
    if expected and text not in expected.positions:
        if isinstance(node, ast.Name) and text in scope.declared.later:
            raise scope.unknown(node)
        near = suggestion(text, [*map(str, expected.members[:500]), *scope.indices])
        hint = near or f"its labels are {Domain(expected.members)}"
        raise ModelError(f"`{text}` is not a label of {expected}", node.span, hint)
    if not (homes := [expected] if expected else scope.declared.homes(text)):
        hint = "declare it in a `domain`; a file is the whole value of a `data` statement"
        raise ModelError(f"`{text}` is not a label of any domain", node.span, hint)
    first = homes[0]
    if other := next((home for home in homes if home.positions[text] != first.positions[text]), None):
        message = f"`{text}` is a label of both {first} and {other}, and nothing here says which is meant"
        raise ModelError(message, node.span, "declare the array's axis with the domain's name")
    return Value(Const(float(first.positions[text])), first)


def is_truth(expr: Expr, node: ast.Expr, scope: Scope) -> bool:
    """A condition, or data that was given as true and false. A constant shows it only by how it was written."""
    match node:
        case ast.Name("true" | "false") | ast.Compare() | ast.Unary("not") | ast.Operators(_, ("and" | "or", *_)):
            return True
    return algebra.is_truth(expr) or (isinstance(expr, Lookup) and expr.array in scope.declared.truths)


def truth_as_label(value: Value, node: ast.Expr, scope: Scope, expected: Domain | None) -> Value:
    """Where a label is expected, a truth value is the label of its spelling, and never a position."""
    if value.labels or not (expected and expected.labelled and is_truth(value.expr, node, scope)):
        return value
    words = tuple(truth_label(word, expected.members) for word in ("false", "true"))
    if expected.positions.keys().isdisjoint(words):
        hint = f"choose between labels, as in `{expected.members[0]} if ... else {expected.members[-1]}`"
        raise ModelError(f"this is true or false, but a label of {expected} is needed", node.span, hint)
    return Value(value.expr, Domain(words))


def relabelled(value: Value, target: Domain, span: Span) -> Expr:
    """The position in `target` of the same label, or -1."""
    if not value.labels:
        hint = f"use one of its labels, such as `{target.members[0]}`, or declare the data `: {target}`"
        raise ModelError(f"this is a number, but a label of {target} is needed", span, hint)
    if value.labels.members == target.members:
        return value.expr
    table = np.array([target.positions.get(label, -1) for label in value.labels.members], dtype=float)
    if (table < 0).all():
        raise ModelError(f"{value.labels} and {target} have no label in common", span, "use the same domain")
    if isinstance(value.expr, Const):
        return Const(float(table[int(value.expr.value)]))
    return Lookup(Input("relabel", table), (value.expr,))


def comparisons(nodes: Sequence[ast.Expr], operators: Sequence[str], span: Span, scope: Scope) -> Expr:
    links = zip(operators, pairwise(_Operand(node, scope) for node in nodes), strict=True)
    return op("and", *sizes.operands((_comparison(name, *pair) for name, pair in links), span))


def branches(node: ast.Conditional, scope: Scope, expected: Domain | None) -> tuple[Value, Value]:
    """Two numbers, or two labels as positions in one domain."""
    operands = _Operand(node.then, scope), _Operand(node.otherwise, scope)
    then, otherwise = (operand.value(expected) for operand in operands) if expected else _values(*operands)
    if not (then.labels or otherwise.labels):
        return then, otherwise
    domains = [domain for domain in (expected, then.labels, otherwise.labels) if domain]
    needed = {member for value in (then, otherwise) if value.labels for member in _possible(value, value.labels)}
    if not (common := next((domain for domain in domains if needed <= domain.positions.keys()), None)):
        hint = "compare inside each branch, as in `f == a if condition else g == a`"
        raise ModelError("the branches of this choice are labels of different domains", node.span, hint)
    return (
        Value(relabelled(then, common, node.then.span), common),
        Value(relabelled(otherwise, common, node.otherwise.span), common),
    )


def _possible(value: Value, domain: Domain) -> Sequence[str | float]:
    return [domain.members[int(value.expr.value)]] if isinstance(value.expr, Const) else domain.members


def _holds_labels(name: str, scope: Scope) -> bool:
    meaning = scope.indices.get(name) or scope.peek(name)
    return isinstance(meaning, Value | Array) and bool(meaning.domain and meaning.domain.labelled)


def _may_be_label(node: ast.Expr, scope: Scope) -> bool:
    match node:
        case ast.Name(text):
            unclaimed = not scope.knows(text) or bool(scope.declared.homes(text))
            return unclaimed and not _holds_labels(text, scope)
        case ast.Conditional(then, _, otherwise):
            return _may_be_label(then, scope) and _may_be_label(otherwise, scope)
    return isinstance(node, ast.String)


class _Operand:
    """One side of a comparison, lowered once however many others it meets."""

    def __init__(self, node: ast.Expr, scope: Scope) -> None:
        self.node, self.scope = node, scope
        self.bare = _may_be_label(node, scope)
        self._values: dict[Domain | None, Value] = {}

    def value(self, expected: Domain | None = None) -> Value:
        expected = expected if self.bare else None
        if expected not in self._values:
            self._values[expected] = expressions.lower(self.node, self.scope, expected)
        return self._values[expected]

    def number(self) -> Expr:
        return expressions.as_number(self.value(), self.node)


def _values(left: _Operand, right: _Operand) -> tuple[Value, Value]:
    if left.bare and not right.bare:
        return left.value(right.value().labels), right.value()
    return left.value(), right.value(left.value().labels)


def _comparison(name: str, left: _Operand, right: _Operand) -> Expr:
    if name in ("==", "!="):
        first, second = _values(left, right)
        first = truth_as_label(first, left.node, left.scope, second.labels)
        second = truth_as_label(second, right.node, right.scope, first.labels)
        if first.labels:
            return op(name, first.expr, relabelled(second, first.labels, right.node.span))
        if second.labels:
            return op(name, relabelled(first, second.labels, left.node.span), second.expr)
        return op(name, first.expr, second.expr)
    if name not in ("in", "not in"):
        return op(name, left.number(), right.number())
    if isinstance(right.node, ast.SetLiteral):
        tests = (_comparison("==", left, _Operand(item, right.scope)) for item in right.node.items)
        inside = op("or", *sizes.operands(tests, right.node.span))
    else:
        inside = sets.contains(right.node, left.value(), left.node, right.scope)
    return inside if name == "in" else op("not", inside)
