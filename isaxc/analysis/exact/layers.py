"""A formula as a minimal automaton with one layer of states for each item.

Both passes remember what they have worked out, so a long line whose layers repeat costs a look-up per site.
"""

from dataclasses import dataclass

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.accumulators import Items
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.exact.formulas import Formula
from isaxc.analysis.rows import Catalogue, distinct_rows
from isaxc.model.objects import Ints

SECONDS_PER_LAYER, SECONDS_PER_NUMBER = 60e-6, 15e-9  # in each of the two passes


@dataclass(frozen=True)
class Reading:
    """The order in which a formula reads its items, and the step at which it reads each."""

    families: tuple[Items, ...]
    family: Ints
    member: Ints
    steps: Ints


@dataclass(frozen=True)
class Layers:
    formula: Formula
    reading: Reading
    moves: Ints  # for each item, a number in the catalogue: [states, choices of its sites]. The last gives classes.
    bonds: Ints  # the number of states before each item, and 1 at the end


def reading(formula: Formula, step_of: Ints) -> Reading:
    """An item is read once all of its sites are placed and, in a pattern, not before the item ahead of it."""
    families, steps = [], []
    for accumulator in formula.accumulators:
        for items in accumulator.items:
            own = step_of[items.sites].max(axis=0)
            families.append(items)
            steps.append(np.maximum.accumulate(own) if accumulator.in_order else own)
    order = np.argsort(np.concatenate(steps), kind="stable")
    family = np.repeat(np.arange(len(steps)), list(map(len, steps)))
    member = np.concatenate([np.arange(len(own)) for own in steps])
    return Reading(tuple(families), family[order], member[order], np.concatenate(steps)[order])


def layers(formula: Formula, order: Reading, catalogue: Catalogue, budget: float) -> Layers:
    moves, forward, last = _reachable(formula, order, budget - catalogue.size)
    outcomes = tuple(each.outcome(column) for each, column in zip(formula.accumulators, last, strict=True))
    partitions, known = Catalogue(), dict[tuple[int, int], tuple[int, int]]()
    partition, minimal = partitions.number(formula.classes[outcomes]), []
    spend = effort().spend
    for move in reversed(moves):
        if (move, partition) not in known:
            spend(SECONDS_PER_LAYER + forward.items[move][0].size * SECONDS_PER_NUMBER)
            targets = partitions.items[partition][0][forward.items[move][0]]
            first, classes = distinct_rows(targets.T, len(targets))
            alive = (targets[first] >= 0).any(axis=1)
            before = np.where(alive, np.cumsum(alive) - 1, -1)[classes]
            known[move, partition] = catalogue.number(targets[first[alive]].astype(np.int32)), partitions.number(before)
        number, partition = known[move, partition]
        minimal.append(number)
    found = np.array(minimal[::-1])
    used, places = np.unique(found, return_inverse=True)
    return Layers(formula, order, found, np.append(np.array([len(catalogue.items[k][0]) for k in used])[places], 1))


def _reachable(formula: Formula, order: Reading, budget: float) -> tuple[list[int], Catalogue, Ints]:
    """Each item's moves between the states that can be reached, and the last layer of those."""
    readers = [(k, each, symbols) for k, each in enumerate(formula.accumulators) for symbols in each.symbols]
    firsts = np.cumsum([0, *(len(items.rows) for items in order.families)])
    rows = np.concatenate([items.rows for items in order.families])[firsts[order.family] + order.member]
    states, forward = Catalogue(), Catalogue()
    layer = states.number(np.array([[each.start] for each in formula.accumulators]))
    known: dict[tuple[int, int], tuple[int, int]] = {}
    moves, spend = [], effort().spend
    for code in (rows * len(readers) + order.family).tolist():
        if (layer, code) not in known:
            row, (k, accumulator, symbols) = code // len(readers), readers[code % len(readers)]
            (before,) = states.items[layer]
            entries = before.shape[1] * symbols.shape[1]
            if max(forward.size + entries, (states.size + entries * len(before)) / 2) > budget:
                size = float(min(np.prod([each.size for each in formula.accumulators], dtype=float), 1e300))
                raise TooLarge(
                    f"the automaton of line {formula.term.span.line} is too large", max(budget, size * len(rows) / 2)
                )
            spend(SECONDS_PER_LAYER + entries * (2 + len(before)) * SECONDS_PER_NUMBER)
            after = np.repeat(before, symbols.shape[1], axis=1)
            after[k] = accumulator.advance(before[k][:, None], symbols[row], row).ravel()
            first, targets = distinct_rows(after, after.shape[1])
            known[layer, code] = forward.number(targets.reshape(before.shape[1], -1)), states.number(after[:, first])
        move, layer = known[layer, code]
        moves.append(move)
    return moves, forward, states.items[layer][0]
