"""L-BFGS, for exact gradients over all examples. Under an `l1` penalty it is OWL-QN (Andrew and Gao, 2007)."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
lazy from scipy.linalg.blas import daxpy

from isaxc.model.objects import Bools, Floats
from isaxc.runtime.fitting.objective import Point

FLAT = 1e-9  # the steepness at which there is no more to gain
CONVERGED = 1e-6
ROUNDING = 1e-13  # of the objective
PATIENCE = 10  # steps that gain nothing
MOST_TRIALS = 40
FIRST_REACH = 2.0
MEMORY_NUMBERS = 2**24
MANY_VALUES = 10_000  # with more, steps are too dear to go on once it has converged

type History = deque[tuple[Floats, Floats, float]]  # a step, the fall of the gradient along it, and their product


def climb(at: Callable[[Floats], Point], point: Point, kinked: Bools | None = None) -> Iterator[Point]:
    """The point after each step, until none can gain more. A value that is `kinked` at 0 stops there on its way.

    No value moves further in a step than its reach, which doubles while its slope holds up, and one without a slope
    stays. Otherwise the logit of a probability that tends to 0 is thrown so far that an exponential overflows.
    """
    count, stalled, steepness = len(point.values), 0, point.steepness
    reach = np.full(count, FIRST_REACH)
    history: History = deque(maxlen=int(np.clip(MEMORY_NUMBERS // (count or 1), 5, 40)))
    while steepness > (CONVERGED if count > MANY_VALUES else FLAT) and stalled < PATIENCE:
        direction = _direction(point.gradient, history).clip(-reach, reach)
        direction *= abs(point.gradient) * reach > ROUNDING * max(abs(point.objective), 1)
        if kinked is not None:
            direction *= ~kinked | (point.values != 0) | (direction * point.gradient > 0)
        found = _search(at, point, direction, 1 / (abs(direction) / reach).max(), kinked)
        if found is None and not history:
            return
        if found is None:  # the curvature that it remembers misleads it
            history.clear()
            continue
        moved, fall = found.values - point.values, point.smooth - found.smooth
        if kinked is not None:
            fall *= ~kinked | (moved != 0)
        if (curvature := float(moved @ fall)) > 0:
            history.append((moved, fall, curvature))
        far = np.flatnonzero(abs(moved) > reach / 2)
        before = np.maximum(point.gradient[far] * moved[far], point.gradient @ moved / count)
        reach[far] *= 1 + (found.gradient[far] * moved[far] > before / 2)
        gain, steepness = (found.objective - point.objective) / max(abs(point.objective), 1), found.steepness
        stalled = stalled + 1 if gain < (100 * ROUNDING if steepness < CONVERGED else ROUNDING / 100) else 0
        yield (point := found)


def _direction(gradient: Floats, history: History) -> Floats:
    """The two-loop recursion, in place. optax has one, but it is an optional extra that XLA would have to compile."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1)
    direction, sizes = gradient.copy(), []
    for moved, fall, curvature in reversed(history):
        sizes.append(moved @ direction / curvature)
        direction = daxpy(fall, direction, a=-sizes[-1])
    direction *= history[-1][2] / (history[-1][1] @ history[-1][1])
    for (moved, fall, curvature), size in zip(history, reversed(sizes), strict=True):
        direction = daxpy(moved, direction, a=size - fall @ direction / curvature)
    return direction


def _search(
    at: Callable[[Floats], Point], start: Point, direction: Floats, most: float, kinked: Bools | None
) -> Point | None:
    """A step that meets the weak Wolfe conditions, by doubling and halving. It backs away from NaN."""
    slope, slack = start.gradient @ direction, ROUNDING * max(abs(start.objective), 1)
    short, long, size, best = 0.0, np.inf, 1.0, None
    for _ in range(MOST_TRIALS if slope > 0 else 0):
        values = start.values + size * direction
        found = at(values if kinked is None else np.where(kinked & (values * start.values < 0), 0, values))
        left = found.gradient @ direction
        rises = found.is_finite and found.objective >= start.objective + 1e-4 * size * slope - slack
        if not rises or (left < -slope and found.objective <= start.objective + slack):
            long = size
        elif left > 0.9 * slope and size < most:
            short, best = size, found
        else:
            return found
        size = min(2 * size, most) if long == np.inf else (short + long) / 2
    return best
