"""What happens at each step of an order of all sites, and what must be remembered in between.

A wire carries a site's value, or an automaton's state, from the step that makes it to the last that reads it.
It is named by that first step and a slot: 0 for the site, and from 1 up for the automata that move there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isaxc.analysis.exact.layers import Reading, reading
from isaxc.analysis.exact.network import Network
from isaxc.model.objects import Floats, Ints


@dataclass(frozen=True)
class Wiring:
    network: Network
    order: Ints

    @cached_property
    def step_of(self) -> Ints:
        step_of = np.empty(len(self.order), np.int64)
        step_of[self.order] = np.arange(len(self.order))
        return step_of

    @cached_property
    def readings(self) -> list[Reading]:
        return [reading(formula, self.step_of) for formula in self.network.formulas]

    @cached_property
    def last_use(self) -> Ints:
        """For each step, the last one that reads its site."""
        last = np.arange(len(self.order))
        for table in self.network.tables:
            steps = self.step_of[table.uses[1]]
            for column in steps:
                np.maximum.at(last, column, steps.max(axis=0))
        for order in self.readings:
            for k, items in enumerate(order.families):
                own = order.family == k
                for column in self.step_of[items.sites[:, order.member[own]]]:
                    np.maximum.at(last, column, order.steps[own])
        return last

    def bond_bits(self, bonds: Sequence[Ints] | None = None) -> Floats:
        """The logarithm of the most states before each step. Without `bonds`, the automata's sizes are guessed."""
        count, sizes = len(self.order), self.network.allowed.sum(axis=1)[self.order]
        wires: list[tuple[Ints, Ints, Floats]] = [(np.arange(count), self.last_use, np.log2(sizes))]
        for k, (formula, order) in enumerate(zip(self.network.formulas, self.readings, strict=True)):
            guess = sum(math.log2(accumulator.size) for accumulator in formula.accumulators)
            wires.append(
                (
                    order.steps[:-1],
                    order.steps[1:],
                    np.log2(bonds[k][1:-1]) if bonds else np.full(len(order.steps) - 1, guess),
                )
            )
        first, last, bits = map(np.concatenate, zip(*wires, strict=True))
        return np.cumsum(np.bincount(first + 1, bits, count + 1) - np.bincount(last + 1, bits, count + 1))[:-1]

    @cached_property
    def likely_states(self) -> float:
        """Of all bonds together, if each rule within a bond cuts its share of them, as if by chance."""
        count, bits = len(self.order), self.bond_bits()
        for table, legal in self.network.rules.items():
            rows, steps = table.uses[0], self.step_of[table.uses[1]]
            first, last = steps.max(axis=0), self.last_use[steps].min(axis=0)
            cuts = np.log2(np.maximum(legal.mean(axis=1), 1e-9))[rows]
            bits += np.cumsum(np.bincount(first + 1, cuts, count + 1) - np.bincount(last + 1, cuts, count + 1))[:-1]
        return float(np.exp2(np.clip(bits, 0, 900)).sum())

    def states(self, bonds: Sequence[Ints] | None = None) -> float:
        """An upper bound on the states of all bonds together."""
        return float(np.exp2(np.minimum(self.bond_bits(bonds), 900)).sum())
