"""`for` clauses, and the ranges of indices that have no set."""

from dataclasses import fields

from isaxc.frontend.syntax import tree as ast
from oracle.arithmetic import truth
from oracle.values import Random


def each_scope(scope, clause, bodies):
    """A scope for each index tuple that passes the filter; just one if there is no clause."""
    if clause is None:
        return [scope]
    scopes = [scope.bind(indices) for indices in unfiltered_tuples(scope, clause, bodies)]
    return [inner for inner in scopes if clause.filter is None or truth(inner.evaluate(clause.filter))]


def unfiltered_tuples(scope, clause, bodies):
    tuples = [{}]
    for binder in clause.binders:
        index = binder.name.text
        if binder.values is None:
            values = inferred_range(uses_of(index, scope, clause, bodies))
            tuples = [earlier | {index: value} for earlier in tuples for value in values]
        else:
            tuples = [
                earlier | {index: value} for earlier in tuples for value in scope.bind(earlier).evaluate(binder.values)
            ]
    return tuples


def indices_of(clause):
    return [binder.name.text for binder in clause.binders]


def inferred_range(uses):
    deciding = [(axis, offset) for axis, offset in uses if axis.of_variable] or uses
    widest = max((axis for axis, _ in deciding), key=lambda axis: (axis.is_domain, len(axis)))
    # A `let` axis may start above 0, and its index is still sought from 0.
    candidates = widest.values if widest.is_domain else range(max(widest.values, default=-1) + 1)
    return [
        value
        for value in candidates
        if all(axis.find(value + offset if offset else value) is not None for axis, offset in deciding)
    ]


def uses_of(index, scope, clause, bodies):
    """An (axis, c) for each subscript `index + c` in the clause's scope."""

    def search(node, unbound):
        if isinstance(node, ast.Call) and node.clause:
            if index in indices_of(node.clause):
                return
            unbound = unbound | set(indices_of(node.clause))
        if isinstance(node, ast.Subscript):
            for axis, subscript in zip(scope.lookup(node.name.text).axes, node.subscripts, strict=True):
                offset = _offset(subscript, index, scope, unbound)
                if offset is not None:
                    yield from ((reached, offset + shift) for reached, shift in axis.reaches)
        for child in _children(node):
            yield from search(child, unbound)

    return [use for root in [*bodies, clause] for use in search(root, set(indices_of(clause)))]


def mentions(node, names):
    if isinstance(node, ast.Name):
        return node.text in names
    return any(mentions(child, names) for child in _children(node))


def _offset(subscript, index, scope, unbound):
    """The c of `index + c`, or None if the subscript has another form."""
    parts = _signed_parts(subscript, 1)
    others = [(sign, part) for sign, part in parts if not (sign == 1 and _is_name(part, index))]
    if len(others) != len(parts) - 1 or any(mentions(part, unbound) for _, part in others):
        return None
    values = [(sign, scope.evaluate(part)) for sign, part in others]
    if any(isinstance(value, Random) for _, value in values):
        return None
    return sum(sign * value for sign, value in values)


def _is_name(node, text):
    return isinstance(node, ast.Name) and node.text == text


def _signed_parts(node, sign):
    if not (isinstance(node, ast.Operators) and node.operators[0] in ("+", "-")):
        return [(sign, node)]
    return [
        part
        for operator, operand in zip(("+", *node.operators), node.operands, strict=True)
        for part in _signed_parts(operand, sign if operator == "+" else -sign)
    ]


def _children(node):
    for field in fields(node):
        value = getattr(node, field.name)
        for child in value if isinstance(value, tuple) else [value]:
            if isinstance(child, ast.Node):
                yield child
