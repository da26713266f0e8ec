"""Contraction along one order of all sites: a tensor train whose cores are sparse.

A state of a bond holds the values of the sites that later terms still need, and the state of each automaton
under way. A state and a value have one successor, so a step is a gather and not a matrix product.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, add_at, chosen, fitted, namespace, set_at, unpacked
from isaxc.kernels.exact.beam import Beam
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.kernels.exact.counting import as_counts
from isaxc.kernels.exact.passes import Step, sweep_back, sweep_forward, walk_forward


class Cores(NamedTuple):
    """The distinct cores of a stretch of sites. A step is a core's number, its tables' starts, and a field."""

    successors: Tensor  # [cores, states, values], or -1
    entries: Tensor  # [cores, tables, states, values], counted from each table's start
    tables: Tensor

    def logs(self, step: Step, after: Tensor) -> Tensor:
        core, starts, field = step
        total = after[self.successors[core]] + field
        for start, entries in zip(starts, self.entries[core], strict=True):
            total = total + self.tables[start + entries]
        return namespace(after).where(self.successors[core] < 0, -np.inf, total)

    def arrivals(self, step: Step, flow: Tensor) -> Tensor:
        return add_at(namespace(flow).zeros(len(flow), flow.dtype), self.successors[step[0]].ravel(), flow.ravel())

    def credit(self, step: Step, flow: Tensor, uses: Tensor) -> Tensor:
        for start, entries in zip(step[1], self.entries[step[0]], strict=True):
            uses = add_at(uses, (start + entries).ravel(), flow.ravel())
        return uses

    def follow(self, step: Step, after: Tensor, states: Tensor, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        values = chosen(self.logs_from(step, after, states), uniforms)
        return self.successors[step[0], states, values], values

    def logs_from(self, step: Step, after: Tensor, states: Tensor) -> Tensor:
        own = Cores(self.successors[step[0], states][None], self.entries[step[0]][:, states][None], self.tables)
        return own.logs((0, *step[1:]), after)


class Segment(NamedTuple):
    successors: np.ndarray
    entries: np.ndarray
    sites: np.ndarray
    cores: np.ndarray
    starts: np.ndarray

    def on(self, factors: Factors) -> tuple[Cores, Step]:
        array = namespace(factors.sites).asarray
        fields = factors.sites[self.sites, : self.successors.shape[-1]]
        return Cores(array(self.successors), array(self.entries), factors.tables), (
            array(self.cores),
            array(self.starts),
            fields,
        )


class Diagram(NamedTuple):
    """Messages are kept for the first few segments only. The others are swept again from their ends."""

    segments: list[Segment]
    kept: int

    @staticmethod
    def read(arrays: Any) -> Diagram:
        (pieces, kept), parts = np.asarray(arrays["diagram.pieces"]), unpacked(arrays, "diagram.steps")
        segments = []
        for successors, entries, *steps in zip(*[iter(parts)] * 5, strict=True):
            length = max(1, int(pieces) // successors.shape[1])
            cuts = range(0, len(steps[0]), length)
            segments += [Segment(successors, entries, *(part[cut : cut + length] for part in steps)) for cut in cuts]
        sizes = np.cumsum([len(segment.sites) * segment.successors.shape[1] for segment in segments])
        return Diagram(segments, int(np.searchsorted(sizes, kept, side="right")))

    @property
    def suits_numpy(self) -> bool:
        return sum(len(segment.sites) for segment in self.segments) <= 3000

    def log_z(self, factors: Factors) -> Tensor:
        return self._replace(kept=0)._back(factors, best=False)[0]

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        xp = namespace(factors.sites)
        log_z, passes = self._back(factors, best=False)
        reach, marginals = xp.ones(1, factors.sites.dtype), xp.zeros_like(factors.sites)
        uses = xp.zeros_like(factors.tables) if with_tables else None
        for segment, cores, steps, messages in passes:
            reach, uses, found = sweep_forward(cores, steps, messages, fitted(reach, messages.shape[1], 0), uses)
            marginals = set_at(marginals, (segment.sites, slice(found.shape[1])), found)
        return Beliefs(log_z, marginals, uses)

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        xp, count = namespace(factors.sites), 1 if uniforms is None else uniforms.shape[1]
        total, passes = self._back(factors, best=uniforms is None)
        states, positions = xp.zeros(count, np.int32), xp.zeros((len(factors.sites), count), np.int32)
        for segment, cores, steps, messages in passes:
            own = None if uniforms is None else uniforms[segment.sites]
            states, values = walk_forward(cores, steps, messages, states, own)
            positions = set_at(positions, segment.sites, values.astype(np.int32))
        return total, positions

    def best_few(self, factors: Factors, count: int) -> tuple[Tensor, Tensor]:
        """The best scores, and their [sites, count] positions."""
        total, passes = self._back(factors, best=True)
        beam, states, own = (
            Beam.start(len(factors.sites), count),
            np.zeros(count, int),
            Factors(*map(np.asarray, factors)),
        )
        for segment, _, _, messages in passes:
            cores, steps = segment.on(own)
            for site, after, step in zip(segment.sites, np.asarray(messages), zip(*steps, strict=True), strict=True):
                origins = beam.branch(np.array([site]), cores.logs_from(step, after, states)[None])
                states = cores.successors[step[0], states[origins], beam.picks[site]]
        return beam.finished(total)

    def solutions(self, factors: Factors, dtype: Any) -> Any:
        counts = as_counts([1], dtype)
        for segment in reversed(self.segments):
            (cores, steps), zeros = segment.on(factors), np.zeros(width := segment.successors.shape[1])
            counts = np.append(counts[:width], as_counts(zeros[len(counts) :], dtype))
            for step in zip(*(part[::-1] for part in steps), strict=True):
                counts = np.where(cores.logs(step, zeros) > -np.inf, counts[cores.successors[step[0]]], 0).sum(axis=1)
        return counts[0]

    def _back(self, factors: Factors, best: bool) -> tuple[Tensor, Iterator[tuple[Segment, Cores, Step, Tensor]]]:
        message, total, saved = namespace(factors.sites).zeros(1, factors.sites.dtype), factors.constant, []
        for number, segment in reversed(list(enumerate(self.segments))):
            last = fitted(message, segment.successors.shape[1], -np.inf)
            message, shifts, messages = sweep_back(*segment.on(factors), last, best=best, keep=number < self.kept)
            total = total + shifts
            saved.append((last, messages))

        def passes() -> Iterator[tuple[Segment, Cores, Step, Tensor]]:
            for segment in self.segments:
                (last, messages), layer = saved.pop(), segment.on(factors)
                yield (
                    segment,
                    *layer,
                    sweep_back(*layer, last, best=best, keep=True)[2] if messages is None else messages,
                )

        return total + message[0], passes()
