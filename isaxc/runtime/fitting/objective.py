"""The mean log probability of the examples, as a function of one vector that holds all that is learned."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.batches.learning import FitCompilation, Phase
from isaxc.model.expr import Op, inputs_of, walk
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.fitting.chains import PersistentChains
from isaxc.runtime.fitting.exact import Contracted

SWEEPS_PER_STEP = 2  # at first


class Point(NamedTuple):
    values: Floats
    log_probability: float
    objective: float  # with the penalty
    gradient: Floats  # of the objective

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.objective) and np.isfinite(self.gradient).all())

    @property
    def steepness(self) -> float:
        """The most that a relative change of one value changes the objective, relative to that."""
        return float((abs(self.gradient) * np.maximum(abs(self.values), 1)).max() / max(abs(self.objective), 1))


class Objective:
    def __init__(self, compilation: FitCompilation, random: np.random.Generator) -> None:
        self.compilation, self.random, self.learned = compilation, random, compilation.model.learned
        self.count, self.batch, self.l2 = compilation.count, compilation.batch, compilation.options.l2
        self.start = np.concatenate([item.values.ravel() for item in self.learned])
        self.is_exact = isinstance(compilation.plan, ExactPlan)
        parts = walk(*(term.body for term in compilation.model.terms), into_arrays=True)
        weights = inputs_of(*(part for part in parts if isinstance(part, Op) and part.name == "log" and self.is_exact))
        self.is_weight = np.concatenate([np.full(item.values.size, item in weights) for item in self.learned])
        self.engines = [
            Contracted(phase) if self.is_exact else self._chains(k, phase) for k, phase in enumerate(compilation.phases)
        ]
        self.chains = [engine for engine in self.engines if isinstance(engine, PersistentChains)]
        self.faulty: tuple[Phase, int, float] | None = None  # the last row whose log Z was not finite, and that log Z

    def _chains(self, number: int, phase: Phase) -> PersistentChains:
        options = self.compilation.options
        share = len(phase.examples) / self.count if len(phase.batch) == 1 else 1 / self.batch  # of one row in a step
        copies = max(1, round((options.chains or 1) * share))
        phase = replace(phase, compilation=replace(phase.compilation, origin=(*self.compilation.origin, number)))
        most_rows = min(len(phase.batch), self.batch)
        return PersistentChains(phase, copies, options.thin or SWEEPS_PER_STEP, most_rows, self.random)

    def named(self, values: Floats) -> dict[str, Floats]:
        parts = np.split(values, np.cumsum([item.values.size for item in self.learned])[:-1])
        return {item.name: part.reshape(item.shape) for item, part in zip(self.learned, parts, strict=True)}

    def minibatches(self) -> Iterator[Ints]:
        """Each pass over the examples has a new order, so their noise cancels quickly."""
        waiting = np.zeros(0, int)
        while True:
            if len(waiting) < self.batch:
                waiting = np.concatenate([waiting, self.random.permutation(self.count)])
            chosen, waiting = waiting[: self.batch], waiting[self.batch :]
            yield chosen

    def at(self, values: Floats, chosen: Ints | None = None, afresh: int | None = None, weighed: bool = False) -> Point:
        """Over the chosen examples, or all.

        Persistent chains move on, and give no log probability. With `afresh`, new chains run for that many steps.
        """
        chosen = np.arange(self.count) if chosen is None else chosen
        point = self._at(values, chosen, afresh, weighed)
        if not (point.is_finite and (ends := self.is_weight & ((values == 0) | (values == 1))).any()):
            return point
        # Beliefs say nothing of a weight `p` or `1 - p` that is 0, but just inside the slope is the same.
        inside = self._at(np.where(ends, values.clip(1e-100, np.nextafter(1, 0)), values), chosen, None, False)
        at_zero = ends & inside.is_finite & ~np.isclose(inside.gradient, point.gradient)
        inward = np.where(values == 0, np.maximum(inside.gradient, 0), np.minimum(inside.gradient, 0))
        return point._replace(gradient=np.where(at_zero, inward, point.gradient))

    def _at(self, values: Floats, chosen: Ints, afresh: int | None, weighed: bool) -> Point:
        learned, total, gradient = self.named(values), 0.0, -self.l2 * values
        for engine in self.engines:
            phase = engine.phase
            places = phase.examples.searchsorted(chosen) % len(phase.examples)
            rows, uses = np.unique(phase.rows[places[phase.examples[places] == chosen]], return_counts=True)
            if not len(rows):
                continue
            weights = phase.sign * uses / len(chosen)
            if isinstance(engine, Contracted):
                log_z, parts = engine.gradient(learned, rows, weights, min(len(phase.batch), len(chosen)))
            elif afresh is None:
                log_z, parts = engine.gradient(learned, rows, weights)
            else:
                log_z, parts = engine.afresh(learned, rows, weights, afresh, weighed)
            total += float(weights @ log_z)
            gradient = gradient + np.concatenate([np.ravel(parts[name]) for name in learned])
            if self.is_exact and not (finite := np.isfinite(log_z)).all():
                self.faulty = phase, int(rows[finite.argmin()]), float(log_z[finite.argmin()])
        return Point(values, total, total - self.l2 / 2 * float(values @ values), gradient)

    @property
    def draws_per_step(self) -> float:
        """A step's gradient is about as noisy as the mean of this many independent ones."""
        noise = sum(1 / (self.compilation.options.chains or 1) for each in self.chains[:2] if each.is_free)
        noise += (self.batch < self.count) / self.batch
        return 1 / noise if noise else np.inf
