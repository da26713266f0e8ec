"""A padded model is that of its longest example, with whatever lies past the end of a shorter one left out."""

from dataclasses import replace

import numpy as np

from isaxc.model.algebra import minus, op
from isaxc.model.expr import Const, Expr, Index, Match, Op


def inside(axis: Index, padding: Expr) -> Expr:
    return op("<", axis, minus(axis.size, padding))


def skipping_padding(match: Match, padding: Expr) -> Match:
    """Past the end, the automaton reads one more symbol, on which every state stays as it is."""
    automaton, (_, states, symbols) = match.automaton, match.automaton.moves.shape
    moves = np.concatenate([automaton.moves, np.arange(states).reshape(1, -1, 1)], axis=-1)
    body = op("where", inside(match.axes[0], padding), match.body, symbols)
    return replace(match, body=body, automaton=replace(automaton, moves=moves))


def reading_padding(expr: Expr, padding: Expr | None) -> Match | None:
    """The inverse of `skipping_padding`, if that made the expression."""
    match expr:
        case Match((axis,), _, Op("where", (condition, body, Const(symbol))), automaton) if padding:
            if condition == inside(axis, padding) and symbol == automaton.moves.shape[-1] - 1:
                return replace(expr, body=body, automaton=replace(automaton, moves=automaton.moves[..., :-1]))
    return None
