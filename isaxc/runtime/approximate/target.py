"""The distribution to approximate: a prior that can be contracted, times a likelihood that can only be evaluated."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from isaxc.kernels.exact.hybrid import Transitions
from isaxc.model.objects import Floats, Ints

FIRST_AT_ONCE, CALL_SECONDS = 32, 0.5
BYTES_PER_ENTRY = 120  # of the cache, besides the point itself
REMEMBERED = 256


class OutOfTime(Exception):
    pass


class Target:
    """Points are rows of positions, in the order of the line. None is evaluated twice while the cache has room."""

    def __init__(self, line: Sequence[Transitions], log_likelihood: Callable[[Ints], Floats], memory: float) -> None:
        self.line, self.function = line, log_likelihood
        self.sizes = [moves.shape[1] for moves in line]
        self.dtype = np.min_scalar_type(-max(self.sizes))
        self.evaluations = 0
        self.peaks: Ints = np.zeros((0, len(line)), self.dtype)  # the most probable points met so far
        numbers = (moves.numbers().ravel() for moves in line)
        self._tables = [(m.targets[k], np.where(k < 0, -np.inf, m.logs[k])) for m, k in zip(line, numbers, strict=True)]
        self._cache: dict[bytes, float] = {}
        self.deadline, self._at_once = math.inf, FIRST_AT_ONCE
        self._capacity = memory / (BYTES_PER_ENTRY + len(line) * self.dtype.itemsize)

    def log_likelihood(self, points: Ints) -> Floats:
        points = np.ascontiguousarray(points, self.dtype)
        keys = points.view(f"V{points.shape[1] * self.dtype.itemsize}").ravel().tolist()
        if len(self._cache) > self._capacity:
            self._cache.clear()
        if new := {key: row for row, key in enumerate(keys) if key not in self._cache}:
            self._cache.update(zip(new, self._evaluated(points[list(new.values())]), strict=True))
            self.evaluations += len(new)
        return np.array([self._cache[key] for key in keys])

    def _evaluated(self, points: Ints) -> list[float]:
        """As many at once as take a short time, so that a slow function cannot run far past the deadline."""
        logs: list[float] = []
        while len(logs) < len(points):
            if (began := time.perf_counter()) > self.deadline:
                raise OutOfTime
            logs += self.function(some := points[len(logs) :][: self._at_once]).tolist()
            seconds = max(time.perf_counter() - began, 1e-6)
            if len(some) == self._at_once or seconds > CALL_SECONDS:
                self._at_once = max(int(len(some) * min(CALL_SECONDS / seconds, 16)), FIRST_AT_ONCE)
        return logs

    def log_prior(self, points: Ints) -> Floats:
        states, total = np.zeros(len(points), int), np.zeros(len(points))
        for (targets, logs), size, values in zip(self._tables, self.sizes, points.T, strict=True):
            taken = states * size + values
            states, total = targets[taken], total + logs[taken]
        return total

    def remember(self, points: Ints, beta: float) -> None:
        """Keep the best of some evaluated points, now and at the last stage. No train may then overlook them."""
        points = distinct_points(np.vstack([self.peaks, points.astype(self.dtype)]))
        prior, likelihood = self.log_prior(points), self.log_likelihood(points)
        best = [np.argsort(-(prior + raised(likelihood, each)))[:REMEMBERED] for each in (beta, 1)]
        kept = np.union1d(*best)
        self.peaks = points[kept[prior[kept] + likelihood[kept] > -np.inf]]


def raised(logs: Floats, beta: float) -> Floats:
    """A weight of 0 forbids at every exponent, 0 included."""
    return np.where(logs == -np.inf, -np.inf, beta * logs)


def first_of_each(points: Ints) -> Ints:
    """The rows that repeat no earlier one."""
    return np.array(list({row.tobytes(): k for k, row in reversed(list(enumerate(points)))}.values())[::-1], int)


def distinct_points(points: Ints) -> Ints:
    return points[first_of_each(points)]
