"""A Markov chain under rules as a plain one, whose state is a value beside the state of each rule's automaton."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.exact.accumulators import Accumulator, Items
from isaxc.analysis.exact.formulas import Formula
from isaxc.model.objects import Bools, Ints

MOST_SEARCHED = 8  # times the states that may be kept, since many turn out to be dead ends


@dataclass(frozen=True)
class Product:
    values: Ints  # of each state, in ascending order
    starts: Bools
    ends: Bools
    follows: Bools  # [states, states]


def product_chain(rules: Sequence[Formula], length: int, size: int, most: int) -> Product | None:
    """None unless every rule reads each site of the line alike, and `most` states are enough."""
    machines = [each for rule in rules for each in rule.accumulators]
    if (
        size > most
        or not all(rule.term.hard for rule in rules)
        or not all(_is_uniform(each, length) for each in machines)
    ):
        return None

    def successors(state: tuple[int, ...] | None) -> list[tuple[int, ...]]:
        columns = [np.arange(size)]
        for k, machine in enumerate(machines, 1):
            own = np.full(size, state[k] if state else machine.start)
            for items, symbols in zip(machine.items, machine.symbols, strict=True):
                if len(items.sizes) == 1:
                    own = machine.advance(own, symbols[0], 0)
                elif state:
                    own = machine.advance(own, symbols[0].reshape(size, size)[state[0]], 0)
            columns.append(own)
        return list(map(tuple, np.column_stack(columns).tolist()))

    firsts, moves = successors(None), dict[tuple[int, ...], list[tuple[int, ...]]]()
    waiting = set(firsts)
    while waiting:
        if len(moves) > MOST_SEARCHED * most:
            return None
        state = waiting.pop()
        moves[state] = successors(state)
        waiting.update(target for target in moves[state] if target not in moves)
    numbers = {state: k for k, state in enumerate(sorted(moves))}
    follows, ends = np.zeros((len(numbers),) * 2, bool), np.ones(len(numbers), bool)
    for state, targets in moves.items():
        follows[numbers[state], [numbers[target] for target in targets]] = True
    values, *columns = np.array(list(numbers), int).reshape(-1, 1 + len(machines)).T
    for rule in rules:
        ends &= rule.classes[tuple(each.outcome(columns.pop(0)) for each in rule.accumulators)] >= 0
    is_alive = ends
    while ((further := is_alive | follows[:, is_alive].any(axis=1)) != is_alive).any():
        is_alive = further
    if not 0 < is_alive.sum() <= most:
        return None
    starts = np.isin(np.arange(len(numbers)), [numbers[state] for state in firsts])
    return Product(values[is_alive], starts[is_alive], ends[is_alive], follows[np.ix_(is_alive, is_alive)])


def _is_uniform(machine: Accumulator, length: int) -> bool:
    def covers(items: Items) -> bool:
        """Whether they are each site, or else each pair of neighbours, from left to right."""
        width = len(items.sizes)
        sites = np.arange(length - width + 1) + np.arange(width)[:, None]
        return width <= 2 and len(items.values) == 1 and np.array_equal(items.sites, sites)

    return machine.suits_any_length and all(map(covers, machine.items))
