"""Evaluates an expression once per index tuple: fixed parts to values, random parts to closures."""

from functools import partial

from isaxc.frontend.syntax import tree as ast
from oracle.arithmetic import BINARY, FUNCTIONS, REDUCTIONS, UNARY, truth, unchanged
from oracle.arrays import Array, elementwise, flat
from oracle.automata import Pattern
from oracle.clauses import each_scope
from oracle.values import MISSING, Lazy, Random, Undefined, lift, reader, sites_of, tidy, whole


class Scope:
    """The names that one statement sees. `functions` are those beyond arithmetic, such as externs.

    Each operand of an operator or a reduction goes through `number`.
    """

    def __init__(self, names, labels, functions, number):
        self.number = number
        self.names = names
        self.labels = labels
        self.functions = functions

    def bind(self, indices):
        return Scope(self.names | indices, self.labels, self.functions, self.number)

    def lookup(self, name):
        value = self.names[name] if name in self.names else self.labels[name]
        return value.value if isinstance(value, Lazy) else value

    def literal(self, node):
        """Like `evaluate`, where an unknown name is a new label."""
        match node:
            case ast.Name(text) if text not in self.names:
                return MISSING if text == "NA" and text not in self.labels else text
            case ast.ListLiteral(items):
                return Array.stack([self.literal(item) for item in items])
            case ast.SetLiteral(items):
                return tuple(self.literal(item) for item in items)
        return self.evaluate(node)

    def evaluate(self, node):
        match node:
            case ast.Number(value):
                return tidy(value)
            case ast.Name(text):
                return self.lookup(text)
            case ast.String(text):
                return self.labels.get(text, text)
            case ast.Subscript(name, subscripts):
                return self.lookup(name.text).subscript([self.evaluate(k) for k in subscripts])
            case ast.Slice(start, stop):
                return slice(*(end and whole(self.evaluate(end)) for end in (start, stop)))
            case ast.Unary(operator, operand):
                return elementwise(UNARY[operator], self.evaluate(operand))
            case ast.Operators(operands, ("and" | "or" as operator, *_)):
                return _connect(operator, [partial(self.evaluate, operand) for operand in operands])
            case ast.Operators(operands, operators):
                value = self.evaluate(operands[0])
                for operator, operand in zip(operators, operands[1:], strict=True):
                    value = elementwise(self._binary(operator), value, self.evaluate(operand))
                return value
            case ast.Compare(operands, operators):
                links = zip(operators, operands, operands[1:], strict=False)
                return _connect("and", [partial(self._compare, *link) for link in links])
            case ast.Conditional(then, condition, otherwise):
                branches = partial(self.evaluate, then), partial(self.evaluate, otherwise)
                return _choose(self.evaluate(condition), *branches)
            case ast.Matches(line, ast.String(text)):
                return Pattern(text, self.lookup).matches(self.evaluate(line).flat)
            case ast.Matches(line, automaton):
                return self.evaluate(automaton).matches(self.evaluate(line).flat)
            case ast.ListLiteral(items):
                return Array.stack([self.evaluate(item) for item in items])
            case ast.SetLiteral(items):
                return lift(lambda *members: tuple(dict.fromkeys(members)), *map(self.evaluate, items))
            case ast.Call(name, arguments, None):
                return self._call(name.text, [self.evaluate(argument) for argument in arguments])
            case ast.Call(name, (body,), clause):
                return self._reduce(name.text, [inner.evaluate(body) for inner in each_scope(self, clause, [body])])
        raise ValueError(f"cannot evaluate `{node.span.text}`")

    def _binary(self, operator):
        function, number = BINARY[operator], self.number
        return function if number is unchanged else lambda left, right: function(number(left), number(right))

    def _reduce(self, name, items):
        reduction = REDUCTIONS[name]
        return lift(lambda *values: reduction(list(map(self.number, values))), *items)

    def _compare(self, operator, left, right):
        return elementwise(self._binary(operator), self.evaluate(left), self.evaluate(right))

    def _call(self, name, arguments):
        if name in self.functions:
            return self.functions[name](*arguments)
        if name == "range":
            return tuple(range(*map(whole, arguments)))
        if name == "known":
            return _known(*arguments)
        if name in REDUCTIONS and len(arguments) == 1:
            return self._reduce(name, flat(arguments[0]))
        if name in FUNCTIONS:
            return elementwise(FUNCTIONS[name], *arguments)
        return self._reduce(name, arguments)


def _known(value):
    if isinstance(value, Array):
        return Array.of(value.axes, map(_known, value.flat))
    if isinstance(value, Random):
        return lift(_known, value)
    return value is not MISSING


def _connect(operator, parts):
    """`and` or `or` of parts that are evaluated only if needed."""
    first, *rest = parts
    if not rest:
        return first()

    def others():
        return elementwise(truth, _connect(operator, rest))

    if operator == "and":
        return _choose(first(), others, lambda: False)
    return _choose(first(), lambda: True, others)


def _choose(condition, then, otherwise):
    if isinstance(condition, Array):
        return elementwise(lambda c, a, b: a if truth(c) else b, condition, then(), otherwise())
    if not isinstance(condition, Random):
        return then() if truth(condition) else otherwise()
    branches = _failing_only_if_read(then), _failing_only_if_read(otherwise)
    read_then, read_otherwise = map(reader, branches)
    return Random(
        lambda state: read_then(state) if truth(condition.read(state)) else read_otherwise(state),
        sites_of([condition, *branches]),
    )


def _failing_only_if_read(branch):
    try:
        return branch()
    except Undefined:
        return Random(lambda state: branch(), frozenset())
