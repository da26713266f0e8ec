"""L-BFGS, for exact gradients over all examples."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jax
import numpy as np
import optax

from isaxc.model.objects import Floats
from isaxc.runtime.fitting.objective import Objective, Point

FLAT = 1e-9  # the steepness at which there is no more to gain
CONVERGED = 1e-6
ROUNDING = 1e-13  # of the objective
PATIENCE = 10  # steps that gain nothing
MOST_TRIALS = 40
FIRST_REACH = 2.0
MEMORY_NUMBERS = 2**22


def climb(objective: Objective, point: Point) -> Iterator[Point]:
    """The point after each step, until none can gain more.

    No value moves further in a step than its reach, which doubles while its slope holds up, and one without a slope
    stays. Otherwise the logit of a probability that tends to 0 is thrown so far that an exponential overflows.
    """
    reach = np.full(len(point.values), FIRST_REACH)
    first, update = _lbfgs(int(np.clip(MEMORY_NUMBERS // len(point.values), 5, 40)))
    state, fresh, stalled = first(point.values), True, 0
    while point.steepness > FLAT and stalled < PATIENCE:
        descent, state = update(-point.gradient, state, point.values)
        matters = abs(point.gradient) * reach > ROUNDING * max(abs(point.objective), 1)
        direction = np.clip(-np.asarray(descent), -reach, reach) * matters
        found = _search(objective, point, direction, (reach / abs(direction)).min())
        if found is None and fresh:
            return
        if fresh := found is None:  # the curvature that it remembers misleads it
            state = first(point.values)
            continue
        assert found
        moved = found.values - point.values
        holds_up = found.gradient * moved > np.maximum(point.gradient * moved, point.gradient @ moved / len(moved)) / 2
        reach *= 1 + (holds_up & (abs(moved) > reach / 2))
        gain = (found.objective - point.objective) / max(abs(point.objective), 1)
        stalled = stalled + 1 if gain < (100 * ROUNDING if found.steepness < CONVERGED else ROUNDING / 100) else 0
        yield (point := found)


@cache
def _lbfgs(memory: int) -> tuple[Any, Any]:
    method = optax.scale_by_lbfgs(memory)
    return jax.jit(method.init), jax.jit(method.update)


def _search(objective: Objective, start: Point, direction: Floats, most: float) -> Point | None:
    """A step that meets the weak Wolfe conditions, by doubling and halving. It backs away from NaN.

    optax's own searches must be traced, which a contraction on NumPy or in threads cannot be.
    """
    slope, slack = start.gradient @ direction, ROUNDING * max(abs(start.objective), 1)
    short, long, size, best = 0.0, np.inf, 1.0, None
    for _ in range(MOST_TRIALS if slope > 0 else 0):
        found = objective.at(start.values + size * direction)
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
