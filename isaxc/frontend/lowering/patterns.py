"""The patterns of `matches`, compiled to minimal deterministic automata."""

import re
from functools import cache

import numpy as np
lazy from automata.fa.dfa import DFA
lazy from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from isaxc import limits
from isaxc.diagnostics import ModelError, Span, suggestion
from isaxc.frontend.lowering import expressions
from isaxc.frontend.lowering.scope import Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model.objects import Automaton, Bools, Domain, Ints
lazy from isaxc.frontend.syntax.parser import parser_of

TOO_BIG = "use smaller repeats, or count with `count(...)`"
OTHER = -1  # stands for every value that the pattern does not name
MOST_STEPS = 5 * limits.AUTOMATON_STATES
MOST_WORK = 30 * limits.AUTOMATON_STATES


def automaton(pattern: ast.String, domain: Domain, scope: Scope) -> Automaton:
    hint = "write it with repeats, or as an `automaton` with a table"
    limits.require_within(len(pattern.text), limits.PATTERN_CHARACTERS, "characters in a pattern", pattern.span, hint)
    try:
        tree = _parser().parse(pattern.text)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        at = pattern.span.start + 1 + (len(pattern.text) if ended else max(error.pos_in_stream or 0, 0))
        hint = "separate values by spaces, and use only . [ ] [^ ] | ( ) * + ? { }"
        odd = (label for label in map(str, domain.members[:500]) if domain.labelled and not label.isidentifier())
        if bare := next((label for label in odd if label in pattern.text.replace(f"'{label}'", "")), None):
            hint = f"put the label in single quotes: '{bare}'"
        raise ModelError("this pattern is not well formed", Span(pattern.span.source, at, at + 1), hint) from None
    machine = _Nondeterministic(pattern, domain, scope)
    end = machine.follow(tree, machine.new_state())
    # Values that the pattern never tells apart move alike, so a wide domain costs no more than a narrow one.
    named = sorted({value for listed, _, _ in machine.moves.values() for value in listed})
    others = [OTHER] if len(named) < domain.size else []
    moves, accepting = _minimal(*machine.determinised(end, [*named, *others]))
    limits.require_within(len(moves) * domain.size, limits.AUTOMATON_MOVES, "automaton moves", pattern.span, TOO_BIG)
    columns = np.full(domain.size, len(named))
    columns[named] = np.arange(len(named))
    return Automaton("pattern", moves[None][:, :, columns], 0, accepting)


@cache
def _parser() -> Lark:
    return parser_of("pattern.lark")


class _Nondeterministic:
    """Thompson's construction, and the subsets of its states. Both stop at the limit on states."""

    def __init__(self, pattern: ast.String, domain: Domain, scope: Scope) -> None:
        self.pattern, self.domain, self.scope = pattern, domain, scope
        self.free_moves: list[list[int]] = []
        self.moves: dict[int, tuple[set[int], bool, int]] = {}  # values, whether it takes them, and the target
        self.listed: dict[int, set[int]] = {}  # by the id of a tree, which a repeat follows many times
        self.work = 0

    def new_state(self, *sources: int) -> int:
        state = len(self.free_moves)
        if state > MOST_STEPS:
            raise self._too_big()
        self.free_moves.append([])
        for source in sources:
            self.free_moves[source].append(state)
        return state

    def follow(self, tree: Tree[Token], state: int) -> int:
        """Add the pattern after a state, and return the state at its end."""
        parts = [child for child in tree.children if isinstance(child, Tree)]
        words = [child for child in tree.children if not isinstance(child, Tree)]
        match tree.data:
            case "either":
                return self.new_state(*(self.follow(part, state) for part in parts))
            case "sequence":
                for part in parts:
                    state = self.follow(part, state)
                return state
            case "among" | "outside":
                if id(tree) not in self.listed:
                    self.listed[id(tree)] = {self._position(word) for word in words}
                listed, before, after = self.listed[id(tree)], self.new_state(state), self.new_state()
                self.moves[before] = listed, tree.data == "among", after
                return after
        return self._repeat(parts[0], state, *self._counts(str(tree.data), words))

    def determinised(self, end: int, values: list[int]) -> tuple[list[list[int]], list[bool]]:
        subsets = [self._closure([0], end)]
        numbers, table = {subsets[0]: 0}, []
        for subset in subsets:
            moves = [self.moves[state] for state in subset if state != end]
            row = []
            for value in values:
                self.work += len(moves)
                target = self._closure([to for listed, takes, to in moves if (value in listed) == takes], end)
                if numbers.setdefault(target, len(subsets)) == len(subsets):
                    subsets.append(target)
                row.append(numbers[target])
                if len(subsets) > limits.AUTOMATON_STATES or self.work > MOST_WORK:
                    raise self._too_big()
            table.append(row)
        return table, [end in subset for subset in subsets]

    def _closure(self, states: list[int], end: int) -> frozenset[int]:
        reached = set(states)
        while states:
            for state in self.free_moves[states.pop()]:
                if state not in reached:
                    reached.add(state)
                    states.append(state)
        self.work += len(reached)
        return frozenset(state for state in reached if state in self.moves or state == end)

    def _too_big(self) -> ModelError:
        message = f"this pattern is too large for an automaton, whose limit is {limits.AUTOMATON_STATES:,} states"
        return limits.LimitError(message, self.pattern.span, TOO_BIG)

    def _repeat(self, part: Tree[Token], state: int, least: int, most: int | None) -> int:
        for _ in range(least):
            state = self.follow(part, self.new_state(state))
        if most is None:
            loop = self.new_state(state)
            self.free_moves[self.follow(part, loop)].append(loop)
            return self.new_state(loop)
        exits = [state]
        for _ in range(most - least):
            exits.append(self.follow(part, self.new_state(exits[-1])))
        return self.new_state(*exits)

    def _counts(self, kind: str, words: list[Token]) -> tuple[int, int | None]:
        if kind == "shorthand":
            return {"*": (0, None), "+": (1, None), "?": (0, 1)}[words[0]]
        least, most = (self._count(word) if word else None for word in (words[0], words[-1]))
        if least and most is not None and most < least:
            raise ModelError(f"this repeats from {least} down to {most}", self._span(words[0]), "put the smaller first")
        return least or 0, most

    def _count(self, word: Token) -> int:
        span = self._span(word)
        node = ast.Number(float(word), span=span) if word[0] in "+-0123456789" else ast.Name(str(word), span=span)
        return expressions.whole_number(node, self.scope, "a number of repeats")

    def _position(self, word: Token) -> int:
        text = word[1:-1] if word[0] in "'\"" else str(word)
        member = float(text) if not self.domain.labelled and word[0] in "+-0123456789" else text
        # `01` is two values with the space left out, and never the number 1.
        if member not in self.domain.positions or (member != text and re.match(r"[+-]?0[0-9]", text)):
            hint = suggestion(text, map(str, self.domain.members[:500])) if self.domain.labelled else None
            hint = hint or f"separate values by spaces; they are {Domain(self.domain.members)}"
            raise ModelError(f"`{text}` is not a value of this line's domain", self._span(word), hint)
        return self.domain.positions[member]

    def _span(self, word: Token) -> Span:
        start = self.pattern.span.start + 1 + (word.start_pos or 0)
        return Span(self.pattern.span.source, start, start + len(word))


def _minimal(table: list[list[int]], accepting: list[bool]) -> tuple[Ints, Bools]:
    # The library misreads the integer symbol 0, so symbols are strings.
    symbols = [str(value) for value in range(len(table[0]))]
    dfa = DFA(
        states=set(range(len(table))),
        input_symbols=set(symbols),
        transitions={state: dict(zip(symbols, row, strict=True)) for state, row in enumerate(table)},
        initial_state=0,
        final_states={state for state, accepts in enumerate(accepting) if accepts},
    ).to_partial(minify=True)
    # Its state numbers vary with the hash seed, so they are replaced by the order of first visit.
    order, numbers = [dfa.initial_state], {None: -1, dfa.initial_state: 0}
    moves = []
    for state in order:
        targets = [dfa.transitions[state].get(symbol) for symbol in symbols]
        for target in targets:
            if numbers.setdefault(target, len(order)) == len(order):
                order.append(target)
        moves.append([numbers[target] for target in targets])
    return np.array(moves), np.array([state in dfa.final_states for state in order])
