"""The way up from one start with exact expectations, by EM or by L-BFGS, as a series of steps."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from isaxc.analysis.fitting.coordinates import LEAST_CHANCE, Values
from isaxc.diagnostics import InferenceError
from isaxc.model.objects import Floats
from isaxc.runtime.fitting.em import Em, Step
from isaxc.runtime.fitting.lbfgs import CONVERGED, climb
from isaxc.runtime.fitting.maxima import Collapsed, MStep, NoMaximum
from isaxc.runtime.fitting.objective import Objective, Point

RUNAWAY = 1e12  # times the size of the first values
NUDGE = 0.01


def steep(point: Point) -> str | None:
    return None if point.steepness <= CONVERGED else f"the gradient is still {abs(point.gradient).max():.2g}"


def require_bounded(values: Floats, start_size: float) -> None:
    if abs(values).max(initial=0) > RUNAWAY * max(start_size, 1):
        hint = "normalise what is learned, as `simplex` and `softmax` do, or give examples of variables"
        raise InferenceError("the log probability grows without bound", None, hint)


class Climber(Em):
    def __init__(self, objective: Objective) -> None:
        self.objective, self.coordinates, self.plan = objective, objective.coordinates, objective.compilation.em
        self.has_hidden, self.is_plain = objective.compilation.has_hidden, bool(objective.compilation.options.steps)
        self.tilts = {tilt.name: tilt.values for tilt in self.plan.tilts} if self.plan else {}

    @cached_property
    def free_log_z(self) -> float | None:
        """The log Z that every example is divided by. None unless it is a constant, which EM needs."""
        if not self.plan:
            return None
        start = {name: chart.start for name, chart in self.coordinates.charts.items()}
        moved = (self.coordinates.jostled(start, dict.fromkeys(start, 0.3), self.objective.random) for _ in range(2))
        first, second = map(self.objective.free_log_z, moved)
        return first if abs(first - second) <= 1e-12 * max(abs(first), 100) else None

    @property
    def by_em(self) -> bool:
        return self.free_log_z is not None

    def steps(self, learned: Values) -> Iterator[Step]:
        """The first is the start itself."""
        last = None
        try:
            for last in self.steps_of_em(learned) if self.by_em else self.by_gradient(learned):
                yield last
        except NoMaximum:
            assert last
            yield from self.by_gradient(last.learned)
        except Collapsed as name:
            assert last
            doubt = f"`{name}` shrinks to nothing around a few examples, which a prior on it would prevent"
            yield last._replace(doubt=doubt, objective=-np.inf)

    def past_saddles(self, learned: Values) -> Iterator[Step]:
        """With hidden variables a symmetric start is a saddle, so it goes on from nearby. It repeats a step to wait."""
        for best in self.steps(learned):
            yield best
        reached = None
        while self.has_hidden and not best.doubt and best is not reached:
            reached, to_beat = best, best.objective + CONVERGED * max(abs(best.objective), 1)
            sizes = dict.fromkeys(learned, NUDGE * (10 if self.by_em else 1))
            for step in self.steps(self.coordinates.jostled(best.learned, sizes, self.objective.random)):
                yield (best := step if step.objective > to_beat else best)

    def by_gradient(self, learned: Values, held: Collection[str] = ()) -> Iterator[Step]:
        moves = self.coordinates.spread(dict.fromkeys(held, 1.0)) == 0

        def at(values: Floats) -> Point:
            point = self.objective.at(values)
            return point._replace(gradient=point.gradient * moves, smooth=point.smooth * moves) if held else point

        first, l1 = at(self.coordinates.encode(learned)), self.objective.l1
        yield Step(first.learned, first.log_probability, first.objective, steep(first))
        size = abs(first.values).max(initial=0)
        for point in climb(at, first, None if l1 is None else l1 > 0) if first.is_finite else ():
            yield Step(point.learned, point.log_probability, point.objective, steep(point))
            require_bounded(point.values, size)

    def expected(self, learned: Values, beta: float | None = None) -> Step:
        """The E-step."""
        log_z, statistics = self.objective.expectations(learned, self.tilts, beta)
        log_probability = log_z - (self.free_log_z or 0)
        objective = log_probability + self.objective.log_prior(learned)
        return Step(learned, log_probability, objective, "EM is still gaining", statistics)

    def maximised(self, step: Step, is_checked: bool = True) -> Values:
        """The M-step. Counting may give a probability of 0, but EM could never raise one again."""
        assert self.plan and step.statistics is not None
        statistics = step.statistics | dict(self.plan.pseudo_counts)
        least = LEAST_CHANCE * self.has_hidden
        return MStep(self.plan, self.coordinates, dict(step.learned), statistics, least, is_checked).run()
