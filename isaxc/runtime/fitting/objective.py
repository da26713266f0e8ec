"""The mean log probability of the examples, with the priors and penalties of what is learned."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.fitting.coordinates import Coordinates, Values
from isaxc.batches.learning import FitCompilation, Phase
from isaxc.model.expr import Op, inputs_of, volume, walk
from isaxc.model.objects import Bools, Floats, Ints
from isaxc.runtime.fitting.arrays import CompiledArrays
from isaxc.runtime.fitting.chains import PersistentChains
from isaxc.runtime.fitting.exact import Contracted
lazy from isaxc.runtime.fitting.evidence import Eliminated
lazy from isaxc.runtime.fitting.pseudo import Conditionals

SWEEPS_PER_STEP = 2  # at first

type Engine = Contracted | Conditionals | PersistentChains


class Point(NamedTuple):
    values: Floats  # the coordinates
    learned: Values
    log_probability: float
    objective: float  # with priors and penalties
    gradient: Floats  # of the objective; at the kink of an `l1` penalty, the steepest slope upwards
    smooth: Floats  # the gradient without that penalty

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.objective) and np.isfinite(self.gradient @ self.gradient))

    @property
    def steepness(self) -> float:
        """The most that a relative change of one value changes the objective, relative to that."""
        sizes = abs(self.gradient) * np.maximum(abs(self.values), 1)
        return float(sizes.max(initial=0) / max(abs(self.objective), 1))


class Objective:
    def __init__(self, compilation: FitCompilation, random: np.random.Generator) -> None:
        self.compilation, self.random, self.model = compilation, random, compilation.model
        self.count, self.batch, self.total = compilation.count, compilation.batch, float(compilation.weights.sum())
        self.is_exact = isinstance(compilation.plan, ExactPlan)
        self.engines = [self._engine(k, phase) for k, phase in enumerate(compilation.phases)]
        self.chains = [engine for engine in self.engines if isinstance(engine, PersistentChains)]
        self.faulty: tuple[Phase, int, float] | None = None  # the last row whose log Z was not finite, and that log Z
        self.without_slope: str | None = None  # an array whose gradient was not finite at the last point
        learning, self.rows = self.model.learning, self._rows(np.arange(self.count))
        self.l2 = {name: l2 for name, own in learning.items() if (l2 := own.l2 + compilation.options.l2)}
        priors = [(own.prior.body, own.prior.axes) for own in learning.values() if own.prior]
        self.priors = CompiledArrays(self.model, priors) if priors else None
        self.prior_slopes = np.full(sum(volume(axes) for _, axes in priors), 1 / self.total)
        self.coordinates = self._coordinates()
        l1 = {name: own.l1 * self.coordinates.charts[name].unit for name, own in learning.items() if own.l1}
        self.l1 = self.coordinates.spread(l1) if l1 else None
        parts = walk(*(term.body for term in self.model.terms), into_arrays=True)
        logs = inputs_of(*(part for part in parts if isinstance(part, Op) and part.name == "log" and self.is_exact))
        self.weights = [a.name for a in logs if a in self.model.learned and learning[a.name].constraint == "real"]

    def _engine(self, number: int, phase: Phase) -> Engine:
        if self.compilation.incidences:
            return Conditionals(phase, self.compilation.incidences)
        if self.is_exact:
            return Eliminated(phase) if phase.evidence else Contracted(phase)
        options = self.compilation.options
        share = len(phase.examples) / self.count if len(phase.batch) == 1 else 1 / self.batch  # of one row in a step
        copies = max(1, round((options.chains or 1) * share))
        phase = replace(phase, compilation=replace(phase.compilation, origin=(*self.compilation.origin, number)))
        most_rows = min(len(phase.batch), self.batch)
        return PersistentChains(phase, copies, options.thin or SWEEPS_PER_STEP, most_rows, self.random)

    def _coordinates(self) -> Coordinates:
        scales, learning = self.compilation.scales, self.model.learning
        centres = {name: centre for name, centre in scales.centres.items() if not learning[name].l1}
        spreads = {a.name for a in self.model.learned if a.name in scales.roles[0][1].spreads and (a.values > 0).all()}
        found = Coordinates.of(self.model).changed(constraint=dict.fromkeys(spreads, "positive"))
        found = found.changed(centre=centres, unit=scales.units)
        if not self.compilation.incidences:
            return found
        engine = self.engines[0]
        # Half of a matrix of couplings is never read, and carrying it would double the optimiser's work.
        assert isinstance(engine, Conditionals)
        start = {array.name: array.values for array in self.model.learned}
        is_read = engine.is_read(found.jostled(start, dict.fromkeys(start, 1.0), self.random), self.random)
        plain = (name for name, own in learning.items() if not own.prior)
        return found.changed(
            moves={name: is_read[name] | (start[name] != 0) & learning[name].has_value for name in plain},
            start={name: start[name] * learning[name].has_value for name in start},
        )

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
        learned = self.coordinates.decode(values)
        total, gradient = self._sums(learned, {}, chosen, afresh, weighed)
        ends = {name: at for name in self.weights if (at := (learned[name] == 0) | (learned[name] == 1)).any()}
        if ends and np.isfinite(total) and all(np.isfinite(gradient[name]).all() for name in ends):
            gradient |= self._slopes_at_ends(learned, gradient, ends, chosen)
        for name, l2 in self.l2.items():
            gradient[name] = gradient[name] - l2 * learned[name]
        if self.priors:
            slopes = self.priors.pullback(self._above_zero(learned), self.prior_slopes)
            gradient = {name: part + slopes[name] for name, part in gradient.items()}
        smooth = steepest = self.coordinates.pullback(learned, gradient)
        parts = () if np.isfinite(smooth @ smooth) else zip(learned, self.coordinates.split(smooth), strict=True)
        self.without_slope = next((name for name, part in parts if not np.isfinite(part).all()), None)
        if self.l1 is not None:
            steepest = smooth - np.where(values == 0, smooth.clip(-self.l1, self.l1), self.l1 * np.sign(values))
        return Point(values, learned, total, total + self.log_prior(learned), steepest, smooth)

    def log_prior(self, learned: Values) -> float:
        """As it adds to the objective, and with the penalties."""
        total = -sum(l2 / 2 * np.vdot(learned[name], learned[name]) for name, l2 in self.l2.items())
        total -= sum(own.l1 * abs(learned[name]).sum() for name, own in self.model.learning.items() if own.l1)
        return float(total + (self.priors.entries(self._above_zero(learned)) @ self.prior_slopes if self.priors else 0))

    def _above_zero(self, learned: Values) -> Values:
        """A prior says nothing of the transitions that a table forbids."""
        chances = (name for name, own in self.model.learning.items() if own.constraint in ("simplex", "probability"))
        return learned | {name: learned[name].clip(1e-100, np.nextafter(1, 0)) for name in chances}

    def expectations(self, learned: Values, tilts: Values, beta: float | None = None) -> tuple[float, Values]:
        """The mean log Z with each example's observations, and the expected statistics that some tilts multiply."""
        return self._sums(tilts, learned | {"beta": np.array(self.model.beta if beta is None else beta)}, sign=1)

    def free_log_z(self, learned: Values) -> float:
        """The mean log Z without observations, or 0 if nothing is divided by it."""
        return -self._sums({}, learned | {"beta": np.array(self.model.beta)}, sign=-1)[0]

    def _slopes_at_ends(self, learned: Values, gradient: Values, ends: dict[str, Bools], chosen: Ints | None) -> Values:
        """Beliefs say nothing of a weight `p` or `1 - p` that is 0, but just inside the slope is the same."""
        moved = {
            name: np.where(at, learned[name].clip(1e-100, np.nextafter(1, 0)), learned[name])
            for name, at in ends.items()
        }
        total, inside = self._sums(learned | moved, {}, chosen)
        found = {}
        for name, at in ends.items():
            at_zero = at & np.isfinite(total + inside[name]).all() & ~np.isclose(inside[name], gradient[name])
            inward = np.where(learned[name] == 0, np.maximum(inside[name], 0), np.minimum(inside[name], 0))
            found[name] = np.where(at_zero, inward, gradient[name])
        return found

    def _rows(self, chosen: Ints) -> list[tuple[Ints, Floats]]:
        """For each phase, the rows that hold these examples, and the share of each in the mean."""
        found, shares = [], self.compilation.weights[chosen] * (self.count / self.total / len(chosen))
        for phase in self.compilation.phases:
            places = phase.examples.searchsorted(chosen) % len(phase.examples)
            is_own = (phase.examples[places] == chosen) & (shares > 0)
            rows, uses = np.unique(phase.rows[places[is_own]], return_inverse=True)
            found.append((rows, phase.sign * np.bincount(uses, shares[is_own])))
        return found

    def _sums(
        self,
        moving: Values,
        held: Values,
        chosen: Ints | None = None,
        afresh: int | None = None,
        weighed: bool = False,
        sign: int | None = None,
    ) -> tuple[float, Values]:
        """The signed mean of log Z over the phases, or over those of one sign, and its gradient."""
        total, gradient = 0.0, dict[str, Floats]()
        for engine, (rows, weights) in zip(
            self.engines, self.rows if chosen is None else self._rows(chosen), strict=True
        ):
            phase = engine.phase
            if not len(rows) or sign not in (None, phase.sign):
                continue
            if not isinstance(engine, PersistentChains):
                most = min(len(phase.batch), self.count if chosen is None else len(chosen))
                log_z, parts = engine.gradient(moving, held, rows, weights, most)
            elif afresh is None:
                log_z, parts = engine.gradient(moving, rows, weights)
            else:
                log_z, parts = engine.afresh(moving, rows, weights, afresh, weighed)
            total += float(weights @ log_z)
            gradient = {name: gradient[name] + part for name, part in parts.items()} if gradient else dict(parts)
            if self.is_exact and not (finite := np.isfinite(log_z)).all():
                self.faulty = phase, int(rows[finite.argmin()]), float(log_z[finite.argmin()])
        return total, gradient or {name: np.zeros_like(part) for name, part in moving.items()}

    @property
    def draws_per_step(self) -> float:
        """A step's gradient is about as noisy as the mean of this many independent ones."""
        noise = sum(1 / (self.compilation.options.chains or 1) for each in self.chains[:2] if each.is_free)
        noise += (self.batch < self.count) / self.batch
        return 1 / noise if noise else np.inf
