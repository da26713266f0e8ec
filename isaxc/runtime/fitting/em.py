"""EM as a series of steps, with extrapolation and a test of convergence, for any E-step and M-step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from isaxc.analysis.fitting.coordinates import Values
from isaxc.runtime.fitting.maxima import Collapsed, NoMaximum

SETTLED = 1e-9  # of the objective: what EM may still gain in a cycle of steps
ROUNDING = 1e-11
CLIMBING_SECONDS, SAVE_SECONDS = 600.0, 10.0
GO_ON = "the values so far are kept: go on from them with `--data FOLDER/fitted.npz`"


class Step(NamedTuple):
    learned: Values
    log_probability: float
    objective: float
    doubt: str | None  # why it is not final
    statistics: Values | None = None  # under EM


class Em(ABC):
    has_hidden: bool
    is_plain: bool  # whether it makes only EM's own steps

    @abstractmethod
    def expected(self, learned: Values) -> Step: ...

    @abstractmethod
    def maximised(self, step: Step, is_checked: bool = True) -> Values: ...

    def steps_of_em(self, learned: Values) -> Iterator[Step]:
        """The first is the start itself. The last has no doubt, if it converged."""
        yield (step := self.expected(learned))
        longest, quiet = 4.0, 0
        while np.isfinite(step.objective) and quiet < 2:
            cycle, size = [step], max(abs(step.objective), 1)
            for _ in range(2):
                step = self.expected(self.maximised(step))
                if not step.objective >= cycle[-1].objective - ROUNDING * size:
                    raise NoMaximum
                if not self.has_hidden and _are_alike(self.maximised(step), step.learned):
                    yield step._replace(doubt=None)
                    return
                cycle.append(step)
                yield step
            first, second = (after.objective - before.objective for before, after in (cycle[:2], cycle[1:]))
            # Near the end each gain is the same share of the last, from which the rest of the way follows.
            remaining = 1 / (1 - np.sqrt(second / first)) if 0 < second < first else np.inf if second > 0 else 1
            gain = first + second * (min(remaining, 1000) if self.is_plain else 1)
            if not self.is_plain and (length := min(remaining, longest)) > 1.5:
                leap = self._extrapolated(cycle, length)
                longest = max(length / 4, 4) if not leap else 4 * longest if length == longest else longest
                if leap:
                    gain += leap.objective - step.objective
                    yield (step := leap)
            quiet = quiet + 1 if gain <= SETTLED * size else 0
        if quiet:
            yield step._replace(doubt=None)

    def _extrapolated(self, cycle: list[Step], length: float) -> Step | None:
        """SQUAREM (Varadhan and Roland, 2008) on the statistics, so that values stay legal. None unless it gains."""
        statistics = {}
        for name in cycle[0].statistics or ():
            a, b, c = (step.statistics[name] for step in cycle if step.statistics)
            leap = a + 2 * length * (b - a) + length**2 * (c - 2 * b + a)
            statistics[name] = leap if min(a.min(), b.min(), c.min()) < 0 else np.maximum(leap, c / 10)
        try:
            found = self.expected(self.maximised(cycle[-1]._replace(statistics=statistics), is_checked=False))
        except NoMaximum, Collapsed:
            return None
        return found if found.objective > cycle[-1].objective else None


def _are_alike(a: Values, b: Values) -> bool:
    return all(np.allclose(a[name], b[name], rtol=1e-11, atol=1e-12 * abs(b[name]).max()) for name in a)
