"""The three things that a line of sites can match."""

import re

from isaxc.frontend.syntax import tree as ast
from oracle.arrays import Array
from oracle.values import lift, position_of, whole

NUMBER = r"[+-]?\d+(?:\.\d+)?"
TOKEN = re.compile(rf"""{NUMBER}|\w+|'[^']*'|"[^"]*"|\{{[^}}]*\}}|\[\s*\^|\S""")


class Pattern:
    """Translated for `re`, with a character for each value that the pattern names."""

    def __init__(self, text, lookup):
        self._lookup = lookup
        self._characters = {}
        self._regex = re.compile(self._group(iter(TOKEN.findall(text))))

    def matches(self, line):
        return lift(self._accepts, *line)

    def _accepts(self, *values):
        return bool(self._regex.fullmatch("".join(self._characters.get(value, "_") for value in values)))

    def _group(self, tokens):
        parts = []
        for token in tokens:
            if token == ")":
                break
            if token == "(":
                parts.append(self._group(tokens))
            elif token[0] == "[":
                members = "".join(map(self._character, iter(tokens.__next__, "]")))
                parts.append(f"[{members}]" if token == "[" else f"[^{members}]")
            elif token in (".", "|"):
                parts.append(token)
            elif token in ("*", "+", "?") or token[0] == "{":
                # Grouped, so that `re` does not read `+?` as lazy or `*+` as possessive.
                parts[-1] = f"(?:{parts[-1]}{self._repeat(token)})"
            else:
                parts.append(self._character(token))
        return f"(?:{''.join(parts)})"

    def _repeat(self, token):
        return re.sub(r"[^\W\d]\w*", lambda name: str(whole(self._lookup(name[0]))), token).replace(" ", "")

    def _character(self, token):
        value = float(token) if re.fullmatch(NUMBER, token) else token.strip("'\"")
        return self._characters.setdefault(value, chr(0x100 + len(self._characters)))


class MoveList:
    def __init__(self, scope, options, moves):
        accept = options["accept"]
        self._start = _state(options["start"])
        self._accepting = set(map(_state, accept.items if isinstance(accept, ast.SetLiteral) else [accept]))
        self._moves = []
        for move in moves:
            values = scope.literal(move.values)
            values = values if isinstance(values, tuple) else (values,)
            self._moves.append((_state(move.source), values, _state(move.target)))

    def matches(self, line):
        return lift(self._accepts, *line)

    def _accepts(self, *values):
        states = {self._start}
        for value in values:
            states = {target for source, on, target in self._moves if source in states and value in on}
        return bool(states & self._accepting)


class MoveTable:
    def __init__(self, scope, options):
        self._start = whole(scope.evaluate(options["start"]))
        self._table = scope.evaluate(options["table"])
        self._accepting = scope.evaluate(options["accept"])
        if isinstance(self._accepting, Array):
            self._accepting = [state for state, accepts in enumerate(self._accepting.flat) if accepts]

    def matches(self, line):
        return lift(self._accepts, *map(position_of, line))

    def _accepts(self, *positions):
        state = self._start
        for step, position in enumerate(positions):
            state = self._table.cells[(step, state, position)[-len(self._table.shape) :]]
            if state == -1:
                return False
        return state in self._accepting


def automaton(scope, statement):
    options = {option.name: option.value for option in statement.options}
    if "table" in options:
        return MoveTable(scope, options)
    return MoveList(scope, options, statement.moves or ())


def _state(node):
    return node.value if isinstance(node, ast.Number) else node.text
