"""The sparse cores of a tensor train along an order, built from the states that can be reached.

Each step has a fingerprint of what happens there. A core is built only when a fingerprint first meets a
bond, so a long regular chain costs one look-up per site.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.exact.layers import Layers
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.exact.wiring import Wiring
from isaxc.analysis.rows import Catalogue, distinct_rows, ranks
from isaxc.model.objects import Bools, Floats, Ints

SHORT_BUILD = 2**22  # entries
SECONDS_PER_CORE, SECONDS_PER_PART = 80e-6, 6e-6  # a part is an event or a wire
SECONDS_PER_EDGE, SECONDS_PER_EVENT, SECONDS_PER_WIRE = 50e-9, 5e-9, 3.5e-9  # the last two for each edge too
LONG_LIVED = 256  # such a wire is known by its name, and any other by its age, so that bonds repeat
Wire = tuple[int, int]


@dataclass(frozen=True)
class Cores:
    """For each step: the number of its core, and where each of its tables starts."""

    catalogue: Catalogue
    cores: Ints
    starts: Ints
    states: Ints  # before each step, and after the last


@dataclass(frozen=True)
class _Events:
    """Like events: the terms of a table, or some items of a formula. Each array has an entry per event."""

    steps: Ints
    sites: Ints  # [sites of an event, events], as steps
    sizes: tuple[int, ...]
    starts: Ints  # of its table's row, or -1 if it adds no weight
    content: Ints  # a row of `legal`, or the number of an automaton's moves
    legal: Bools | None = None
    reads: Ints | None = None  # [2, events]: the automaton's wire, or -1 at its start
    makes: Ints | None = None  # [2, events]: its slot, and the step that reads it, or -1 at its end


def build_cores(wiring: Wiring, automata: list[Layers], moves: Catalogue, budget: float) -> Cores | None:
    """None if no assignment gets through. `budget` limits the entries of the distinct cores."""
    events = [*_table_events(wiring), *_item_events(wiring, automata)]
    return _Builder(wiring, events, moves, [each.bonds for each in automata], budget).build()


def _table_events(wiring: Wiring) -> list[_Events]:
    network, found = wiring.network, []
    for table in network.tables:
        rows, sites = table.uses
        steps, legal = wiring.step_of[sites], network.rules.get(table) if isinstance(table, Table) else None
        starts = network.starts[table] + rows * math.prod(table.sizes)
        content = np.zeros_like(rows)
        if legal is not None:
            first, alike = distinct_rows(np.packbits(legal, axis=1).T.astype(int), len(legal))
            legal, content = legal[first], alike[rows]
            starts = np.full_like(rows, -1) if table.term.hard else starts
        found.append(_Events(steps.max(axis=0, initial=0), steps, table.sizes, starts, content, legal))
    return found


def _item_events(wiring: Wiring, automata: list[Layers]) -> list[_Events]:
    steps = np.concatenate([np.zeros(0, np.int64), *(each.reading.steps for each in automata)])
    order, slots = np.argsort(steps, kind="stable"), np.empty_like(steps)
    slots[order] = 1 + ranks(steps[order])
    found, done = [], 0
    for each in automata:
        reading, count = each.reading, len(each.moves)
        own, done = slots[done : done + count], done + count
        reads = np.stack([np.append(-1, reading.steps[:-1]), np.append(-1, own[:-1])])
        makes = np.stack([own, np.append(reading.steps[1:], -1)])
        starts = np.full(count, -1)
        starts[-1] = -1 if each.formula.term.hard else wiring.network.starts[each.formula]
        for k, items in enumerate(reading.families):
            at = reading.family == k
            sites = wiring.step_of[items.sites[:, reading.member[at]]]
            found.append(
                _Events(
                    reading.steps[at], sites, items.sizes, starts[at], each.moves[at], None, reads[:, at], makes[:, at]
                )
            )
    return found


def _mixed(fingerprint: Any, *parts: Any) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, over one part after another."""
    for part in parts:
        x = fingerprint + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        fingerprint = x ^ (x >> np.uint64(31))
    return np.asarray(fingerprint)


def _named(first: Any, last: Any, now: Any) -> Any:
    """How a step refers to a wire's first step: by age, or by a negative number that never changes."""
    return np.where(last - first > LONG_LIVED, -1 - first, now - first)


class _Builder:
    def __init__(
        self, wiring: Wiring, events: list[_Events], moves: Catalogue, bonds: list[Ints], budget: float
    ) -> None:
        self.wiring, self.bonds, self.effort = wiring, bonds, effort()
        self.dtype = np.min_scalar_type(-1 - max(wiring.network.numbering.widest, 0, *(int(b.max()) for b in bonds)))
        self.events, self.moves, self.budget, self.last_use = events, moves, budget, wiring.last_use
        self.allowed = wiring.network.allowed[wiring.order]
        self.sizes = wiring.network.numbering.sizes[wiring.order]
        self.cores, self.layers = Catalogue(), Catalogue()
        count, none = len(wiring.order), [np.zeros(0, np.int64)]
        steps = np.concatenate(none + [each.steps for each in events])
        marks = np.concatenate([np.zeros(0, np.uint64), *(self._marks(k, each) for k, each in enumerate(events))])
        slots = np.concatenate(none + [0 * each.steps if each.makes is None else each.makes[0] for each in events])
        order = np.lexsort((marks, slots, steps))
        self.group = np.repeat(np.arange(len(events)), [len(each.steps) for each in events])[order]
        self.member = np.concatenate(none + [np.arange(len(each.steps)) for each in events])[order]
        self.firsts = np.searchsorted(steps[order], np.arange(count + 1))
        now = np.arange(count)
        self.fingerprints = _mixed(
            np.zeros(count, np.uint64),
            self.sizes,
            *np.packbits(self.allowed, axis=1).T,
            self.last_use > now,
            _named(now, self.last_use, now),
        )
        np.add.at(self.fingerprints, steps, marks)
        starts = np.concatenate(none + [each.starts for each in events])[order]
        weighted = steps[order][starts >= 0]
        self.starts = np.zeros((count, int(ranks(weighted).max(initial=-1)) + 1), np.int64)
        self.starts[weighted, ranks(weighted)] = starts[starts >= 0]

    def _marks(self, group: int, events: _Events) -> NDArray[np.uint64]:
        now = events.steps
        parts = [-1 if events.legal is None else group, *events.sizes, events.content, events.starts >= 0]
        for first in events.sites:
            parts += [_named(first, self.last_use[first], now), self.last_use[first] == now]
        if events.reads is not None and events.makes is not None:
            (first, slot), (own, last) = events.reads, events.makes
            parts += [
                slot,
                np.where(slot < 0, 0, _named(first, now, now)),
                own,
                np.sign(last - now),
                last < 0,
                _named(now, last, now),
            ]
        return _mixed(np.zeros(len(now), np.uint64), *parts)

    def build(self) -> Cores | None:
        bonds: dict[tuple[int, tuple[Wire, ...]], int] = {(self.layers.number(np.zeros((0, 1), self.dtype)), ()): 0}
        listed, known = list(bonds), dict[tuple[int, int], tuple[int, int]]()
        bond, cores = 0, []
        new_kinds = np.sort(np.unique(_mixed(self.fingerprints, self._ages()), return_index=True)[1])
        for step, fingerprint in enumerate(self.fingerprints.tolist()):
            if (bond, fingerprint) not in known:
                self._require_hope(step, listed[bond][0], new_kinds[new_kinds.searchsorted(step) :])
                core, after = self._core(step, *listed[bond])
                if not self.layers.items[after[0]][0].shape[1]:
                    return None
                if bonds.setdefault(after, len(listed)) == len(listed):
                    listed.append(after)
                known[bond, fingerprint] = core, bonds[after]
            core, bond = known[bond, fingerprint]
            cores.append(core)
        states = np.array([len(successors) for successors, _ in self.cores.items])
        return Cores(self.cores, np.array(cores), self.starts, np.append(states[cores], 1))

    def _ages(self) -> Ints:
        """For each step, the sum of the ages of the sites in its bond. Where these differ, so do the cores."""
        now = np.arange(count := len(self.last_use))
        born = np.flatnonzero(self.last_use - now <= LONG_LIVED)
        held, births = (
            np.cumsum(np.bincount(born + 1, each, count + 1) - np.bincount(self.last_use[born] + 1, each, count + 1))
            for each in (None, born)
        )
        return np.asarray(now * held[:-1] - births[:-1], np.int64)

    def _require_hope(self, step: int, layer: int, kinds_ahead: Ints) -> None:
        """Once the work is long, each kind of step still ahead is taken to cost a quarter of what is forecast."""
        (before,), spent = self.layers.items[layer], self.cores.size + self.layers.size / 4
        entries = before.shape[1] * int(self.sizes[step]) * (self.starts.shape[1] + 1)
        ahead = 0.0
        if spent > SHORT_BUILD:
            growth = np.minimum(*(bits[kinds_ahead] - bits[step] for bits in self._forecasts))
            # Growth is believed only in part, since rules may cut more together than each does by chance.
            factors = np.exp2(np.minimum(growth, np.clip(growth / 2 - 3, 0, 200)))
            ahead = (entries + before.size / 4) * factors.sum() / 4
        if spent + max(entries, ahead) > self.budget:
            raise TooLarge("its bonds are too large")

    @cached_property
    def _forecasts(self) -> tuple[Floats, Floats]:
        """Two limits on the bits of each bond: those of its wires, and the assignments that chance would leave."""
        changes = np.log2(self.allowed.sum(axis=1))
        moving = np.array([(table >= 0).mean() for (table,) in self.moves.items])
        for each in self.events:
            if each.legal is not None or each.makes is not None:
                passing = moving if each.legal is None else each.legal.mean(axis=1)
                np.add.at(changes, each.steps, np.log2(np.maximum(passing[each.content], 1e-9)))
        return self.wiring.bond_bits(self.bonds), np.cumsum(changes) - changes

    def _core(self, step: int, layer: int, names: tuple[Wire, ...]) -> tuple[int, tuple[int, tuple[Wire, ...]]]:
        (before,), size = self.layers.items[layer], int(self.sizes[step])
        shape, parts = (before.shape[1], size), 1 + int(self.firsts[step + 1] - self.firsts[step])
        self.effort.spend(SECONDS_PER_CORE + parts * (SECONDS_PER_PART + math.prod(shape) * SECONDS_PER_EVENT))
        wires: dict[Wire, Ints] = {
            (step - age if age >= 0 else -1 - age, slot): column[:, None]
            for (age, slot), column in zip(names, before, strict=True)
        }
        lasting = {wire for wire, (age, _) in zip(wires, names, strict=True) if age < 0}
        wires[step, 0] = np.arange(size)[None]
        lasting |= {(step, 0)} if self.last_use[step] - step > LONG_LIVED else set()
        alive, entries = np.broadcast_to(self.allowed[step, :size], shape), []
        for at in range(self.firsts[step], self.firsts[step + 1]):
            events, k = self.events[self.group[at]], self.member[at]
            choice = np.zeros((1, 1), np.int64)
            for first, length in zip(events.sites[:, k].tolist(), events.sizes, strict=True):
                choice = choice * length + np.minimum(wires[first, 0], length - 1)
            if events.reads is not None and events.makes is not None:
                state = wires.pop(tuple(events.reads[:, k].tolist())) if events.reads[0, k] >= 0 else 0
                choice = self.moves.items[events.content[k]][0][state, choice]
                alive, choice = alive & (choice >= 0), np.maximum(choice, 0)
                slot, last = events.makes[:, k].tolist()
                wires |= {(step, slot): choice} if last >= 0 else {}
                lasting |= {(step, slot)} if last - step > LONG_LIVED else set()
            elif events.legal is not None:
                alive = alive & events.legal[events.content[k]][choice]
            entries += [np.broadcast_to(choice, shape)] * bool(events.starts[k] >= 0)
        kept = sorted(wire for wire in wires if wire[1] or self.last_use[wire[0]] > step)
        edges = np.flatnonzero(alive)
        self.effort.spend(
            len(edges) * SECONDS_PER_EDGE + len(kept) * (SECONDS_PER_PART + len(edges) * SECONDS_PER_WIRE)
        )
        after, states = np.empty((len(kept), len(edges)), self.dtype), edges // size
        for row, wire in zip(after, map(wires.__getitem__, kept), strict=True):
            is_by_state = wire.shape == (shape[0], 1)
            row[:] = wire.take(states) if is_by_state else np.broadcast_to(wire, shape).take(edges)
        first, targets = distinct_rows(after, after.shape[1])
        successors = np.full(shape, -1, np.int32)
        successors.put(edges, targets)
        core = self.cores.number(successors, np.array(entries, np.int32).reshape(len(entries), *shape))
        names = tuple((-1 - born if (born, slot) in lasting else step + 1 - born, slot) for born, slot in kept)
        return core, (self.layers.number(after.take(first, axis=1)), names)
