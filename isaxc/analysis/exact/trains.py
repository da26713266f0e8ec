"""Plans that contract along a line: a plain Markov chain, or a train with sparse cores along the best order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from isaxc.analysis.exact import TooLarge, orders
from isaxc.analysis.exact.diagram import Cores, build_cores
from isaxc.analysis.exact.effort import OutOfEffort, effort
from isaxc.analysis.exact.layers import Layers, layers
from isaxc.analysis.exact.network import ContractionPlan, Network
from isaxc.analysis.exact.product import Product, product_chain
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.exact.wiring import Wiring
from isaxc.analysis.rows import Catalogue, packed
from isaxc.diagnostics import plural
from isaxc.model.algebra import affine
from isaxc.model.expr import ONE, volume
from isaxc.model.objects import Ints

SECONDS_PER_EDGE = 20e-9
SECONDS_PER_STEP = 3e-6
SECONDS_TO_BUILD = 150e-9  # for each entry of a distinct core
KEPT_NUMBERS = 2**25
PIECES_KEPT = 4
MOST_PRODUCT_STATES = 200
MOST_SEGMENTS = 24
MOST_UNPADDED, LARGE_BONDS = 1000, 2**18  # steps; the states of all bonds, from which padding costs more than calls
LONG_SHOT, LONG_SHOT_ENTRIES = 1e8, 2**24  # bonds that may be so many times too large get only so many entries


@dataclass(frozen=True)
class MarkovPlan(ContractionPlan):
    kernel = "Markov"
    network: Network
    tables: list[list[int]]  # for each: its start, whether its two sites are swapped, and its shape
    product: Product | None = None  # if it has rules

    @property
    def states(self) -> int:
        return len(self.product.values) if self.product else self.network.numbering.widest

    @property
    def seconds(self) -> float:
        return self.network.numbering.count * (50 + self.states**2) * 1e-9

    @property
    def numbers(self) -> float:
        (variable,), values = self.network.numbering.variables, self.states
        step = 1.5 * math.prod(variable.shape[:-1]) * values**2 * bool(self.tables)  # all rows at once, in logarithms
        return 7.0 * variable.size * values + step + 4 * self.network.entry_count

    @property
    def arrays(self) -> dict[str, Ints]:
        (variable,) = self.network.numbering.variables
        arrays = packed("markov.steps", [np.array(variable.shape), *map(np.array, self.tables)])
        if own := self.product:
            arrays |= packed(
                "product.steps", [part.astype(int) for part in (own.values, own.starts, own.ends, own.follows)]
            )
        return arrays

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        yield "schedule", [f"a Markov chain along the last axis, with bonds of size {self.states}"]
        yield "automata", [f"line {rule.term.span.line}: held in the chain's states" for rule in self.network.formulas]

    def bond_sizes(self, label: str) -> dict[str, Ints]:
        (variable,) = self.network.numbering.variables
        return {"a Markov chain": np.pad(np.full(variable.shape[-1] - 1, self.states), 1, constant_values=1)}


def plan_markov(network: Network) -> MarkovPlan | None:
    """Applies to one variable whose terms join all neighbours along its last axis, and nothing else.

    A line may have rules too, if they add no states or if it serves many lengths. Otherwise a sparse train is better.
    """
    variable, *others = network.numbering.variables
    if others or not variable.shape or variable.shape[-1] < 2 or (not network.factors and variable.domain.size > 16):
        return None
    tables = []
    for table in network.tables:
        if not isinstance(table, Table) or len(table.sites) != 2 or table.term.mask != ONE:
            return None
        axes = table.term.axes
        if tuple(axis.size for axis in axes) != (*variable.shape[:-1], variable.shape[-1] - 1):
            return None
        ends = [[(axis, int(later and axis == axes[-1])) for axis in axes] for later in (False, True)]
        reads = [list(map(affine, site.subscripts)) for site in table.sites]
        if reads not in (ends, ends[::-1]):
            return None
        shape = [axis.size if axis in table.axes else 1 for axis in axes]
        tables.append([network.starts[table], int(reads != ends), *shape, *table.sizes])
    if not network.formulas:
        return MarkovPlan(network, tables)
    most = MOST_PRODUCT_STATES if network.length else min(variable.domain.size, MOST_PRODUCT_STATES)
    product = product_chain(network.formulas, variable.size, variable.domain.size, most)
    return MarkovPlan(network, tables, product) if product and len(variable.shape) == 1 else None


@dataclass(frozen=True)
class DiagramPlan(ContractionPlan):
    kernel = "Diagram"
    network: Network
    order: Ints
    automata: list[Layers]
    cores: Cores
    kept: int  # numbers in messages; those past these are worked out a second time, a piece at a time

    @cached_property
    def segments(self) -> list[tuple[int, int, int]]:
        """Stretches of steps whose bonds are alike in size: first step, stop, and states. Each is one loop."""
        widths = np.maximum(self.cores.states[:-1], self.cores.states[1:])
        if len(widths) <= MOST_UNPADDED and widths.sum() > LARGE_BONDS and not self.network.model.tunable:
            return [(step, step + 1, width) for step, width in enumerate(widths.tolist())]  # NumPy needs no loops
        levels = np.ceil(np.log2(widths) / 2).astype(int)
        for floor in range(2, int(levels.max()) + 3):
            cuts = [0, *(np.flatnonzero(np.diff(np.maximum(levels, floor))) + 1).tolist(), len(levels)]
            padded = int(widths.max()) * len(widths)
            if padded < 1.5 * widths.sum() + 2**16:
                cuts = [0, len(levels)]
            if len(cuts) <= MOST_SEGMENTS:
                break
        return [(first, stop, int(widths[first:stop].max())) for first, stop in pairwise(cuts)]

    @property
    def seconds(self) -> float:
        states = sum((stop - first) * width for first, stop, width in self.segments)
        return states * self.network.numbering.widest * SECONDS_PER_EDGE + len(self.order) * SECONDS_PER_STEP

    @property
    def numbers(self) -> float:
        messages = sum((stop - first) * width for first, stop, width in self.segments)
        distinct = sum(len(np.unique(self.cores.cores[first:stop])) * width for first, stop, width in self.segments)
        cores = distinct * self.network.numbering.widest * (self.cores.starts.shape[1] + 1)
        sites = len(self.order) * (4 * self.network.numbering.widest + 8)
        piece, widest = self.kept // PIECES_KEPT, int(self.cores.states.max())
        # NumPy holds a piece twice while it stacks it, and the end of each piece is kept to start again from.
        held = min(messages, self.kept + piece) + 2 * min(messages, piece) + messages / max(piece / widest, 1)
        step = 5 * widest * self.network.numbering.widest
        return float(held + step + 2 * cores + sites + 2 * self.network.entry_count)

    @property
    def largest_step(self) -> float:
        return int(self.cores.states.max()) * self.network.numbering.widest

    @cached_property
    def arrays(self) -> dict[str, Ints]:
        parts: list[Ints] = []
        for first, stop, width in self.segments:
            used, numbers = np.unique(self.cores.cores[first:stop], return_inverse=True)
            own = [self.cores.catalogue.items[core] for core in used]
            tables, values = max(len(entries) for _, entries in own), max(each.shape[1] for each, _ in own)
            successors = np.full((len(own), width, values), -1, np.int32)
            entries = np.zeros((len(own), tables, width, values), np.int32)
            for k, (core_successors, core_entries) in enumerate(own):
                successors[k][tuple(map(slice, core_successors.shape))] = core_successors
                entries[k][tuple(map(slice, core_entries.shape))] = core_entries
            parts += [successors, entries, self.order[first:stop], numbers, self.cores.starts[first:stop, :tables]]
        pieces = np.array([self.kept // PIECES_KEPT, self.kept])
        return packed("diagram.steps", parts, np.int32) | {"diagram.pieces": pieces}

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        numbering = self.network.numbering
        order = [numbering.name(site) for site in self.order[:4].tolist()] + ["..."] * (numbering.count > 4)
        cores = plural(len(self.cores.catalogue.items), "distinct core")
        yield "schedule", [f"a tensor train along {', '.join(order)}, with {cores}"]
        yield "automata", [f"line {a.formula.term.span.line}: bond sizes {abridged(a.bonds)}" for a in self.automata]
        yield "bonds", [abridged(self.cores.states)]

    def bond_sizes(self, label: str) -> dict[str, Ints]:
        """An automaton that skips sites has fewer bonds, which cannot be lined up with the others."""
        whole = (each for each in self.automata[:6] if len(each.bonds) == len(self.cores.states))
        return {label: self.cores.states} | {f"line {each.formula.term.span.line}": each.bonds for each in whole}


def abridged(bonds: Ints) -> str:
    if len(bonds) <= 41:
        return " ".join(map(str, bonds))
    return f"{abridged(bonds[:10])} ... {abridged(bonds[-10:])} (largest {bonds.max():,})"


def along_axes(network: Network) -> tuple[Wiring, bool]:
    """The best order along the axes, and whether one that follows the graph might be much better."""
    numbering = network.numbering
    best = min((Wiring(network, order) for order in orders.axis_orders(numbering)), key=Wiring.states)
    # What the widest table and the automata need anyway, no other order can improve on.
    floor = max((math.prod(table.sizes[1:]) for table in network.tables), default=1)
    floor *= max((each.size for formula in network.formulas for each in formula.accumulators), default=1)
    return best, best.states() > max(4 * floor * numbering.count, 2**14)


def best_wiring(network: Network, known: tuple[Wiring, bool] | None = None) -> Wiring:
    """The order along which the bonds promise to be smallest. `known` is from `along_axes`."""
    numbering, (best, may_improve) = network.numbering, known or along_axes(network)
    if may_improve:
        found = (
            Wiring(network, order)
            for order in orders.graph_orders(orders.neighbour_pairs(network, lines=True), numbering.count)
        )
        best = min(best, *found, key=Wiring.states)
    return best


def sparsest_wiring(best: Wiring) -> Wiring:
    """The order along which rules promise to leave the fewest states."""
    network = best.network
    lines = [*orders.axis_orders(network.numbering), orders.most_constrained_first(network)]
    return min(best, *(Wiring(network, order) for order in lines), key=lambda wiring: wiring.likely_states)


def seconds_along(wiring: Wiring, bonds: Sequence[Ints] | None = None) -> float:
    """To build the cores and contract them, if every bond is as large as it can be."""
    network, states = wiring.network, wiring.states(bonds)
    count, terms = network.numbering.count, sum(volume(factor.term.axes) for factor in network.tables)
    # The cores of a regular line repeat after a while, and until then each must be built.
    built = min(states, 200 * states / count) * (1 + terms / count)
    return network.numbering.widest * (states * SECONDS_PER_EDGE + built * SECONDS_TO_BUILD) + min(count, 3000) * 2e-4


def plan_diagram(wiring: Wiring, memory: float, seconds: float) -> DiagramPlan | None:
    """None if the rules let no assignment through."""
    network, moves = wiring.network, Catalogue()
    budget = min(memory / 24, seconds / SECONDS_TO_BUILD)  # entries of distinct cores

    def allow_if_sure(bonds: Sequence[Ints] | None) -> None:
        """Building cores that are sure to be small enough is no gamble, so it counts as part of the contraction."""
        if seconds_along(wiring, bonds) <= seconds:
            effort().allowed = max(effort().allowed, seconds)

    allow_if_sure(None)
    is_long_shot = len(network.formulas) > 1 and wiring.states() > LONG_SHOT * budget
    room = min(budget, 2 * LONG_SHOT_ENTRIES) if is_long_shot else budget
    automata = [layers(each, order, moves, room) for each, order in zip(network.formulas, wiring.readings, strict=True)]
    if any(not each.bonds.all() for each in automata):
        return None
    bonds = [each.bonds for each in automata]
    allow_if_sure(bonds)
    bound, widest = wiring.states(bonds), 2 ** min(float(wiring.bond_bits(bonds).max()), 900)
    per_edge = 1 + sum(len(table.uses[0]) for table in network.tables) / network.numbering.count
    # Rules, and automata that move together, may leave far fewer states than the bound, so those are tried.
    may_be_sparse = (
        network.rules
        or len(automata) > 1
        or any(len(items.sizes) > 1 for each in automata for items in each.reading.families)
    )
    try:
        if min(bound, 30 * widest) * network.numbering.widest * per_edge > budget and not may_be_sparse:
            raise TooLarge("its bonds are too large")
        cores = build_cores(
            wiring,
            automata,
            moves,
            min(budget, LONG_SHOT_ENTRIES)
            if network.probes or (may_be_sparse and bound > LONG_SHOT * budget)
            else budget,
        )
    except OutOfEffort:
        raise
    except TooLarge as error:
        raise TooLarge(error.reason, max(bound * network.numbering.widest, budget)) from None
    kept = int(min(KEPT_NUMBERS, max(memory / 8 / 4, PIECES_KEPT)))
    return DiagramPlan(network, wiring.order, automata, cores, kept) if cores else None
