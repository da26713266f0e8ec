"""Adam, for noisy gradients. It goes in rounds, each at half the rate of the last, and gives a round's mean values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any

import jax
import numpy as np
import optax

from isaxc.model.objects import Floats

DEFAULT_RATE = 0.03
FIRST_ROUND = 250
FEWEST_ROUNDS = 3


def rounds(steps: int | None, rate: float) -> Iterator[tuple[int, float]]:
    """The length and the rate of each."""
    if steps is None:
        return ((FIRST_ROUND * 2**k, rate / 2**k) for k in count())
    lengths = (steps - 2 * (steps // 4), steps // 4, steps // 4)
    return ((length, rate / 2**k) for k, length in enumerate(lengths) if length)


@cache
def adam() -> tuple[Any, Any]:
    method = optax.scale_by_adam()
    return method.init, jax.jit(method.update)


@dataclass
class Round:
    """Sums over its steps."""

    values: Any = 0.0
    gradients: Any = 0.0
    squares: Any = 0.0
    steps: int = 0

    def add(self, values: Floats, gradient: Floats) -> None:
        self.values, self.gradients = self.values + values, self.gradients + gradient
        self.squares, self.steps = self.squares + gradient**2, self.steps + 1

    @property
    def mean(self) -> Floats:
        return np.asarray(self.values / self.steps)

    @property
    def gradient(self) -> Floats:
        return np.asarray(self.gradients / self.steps)

    @property
    def noise(self) -> Floats:
        """The variance of one step's gradient."""
        return np.asarray(np.maximum(self.squares / self.steps - self.gradient**2, 0) + 1e-14)


def complaint(last: Round, this: Round, examples: int, draws_per_step: float, has_hidden: bool) -> str | None:
    """Why the values of this round are not final, if they are not.

    The variance of a single draw's gradient is about the Fisher information, so it turns gradients and changes into
    squared standard errors of one example. What is left of either must be small beside the error that the examples
    themselves leave.
    """
    information = this.noise * draws_per_step
    tolerance, change = float(np.clip(0.1 / examples, 1e-5, 1e-3)), this.mean - last.mean
    if (this.gradient**2 / information).mean() > min(tolerance, 1e-4):
        return "the gradient is still well above its noise"
    if (change**2 * information).mean() <= tolerance:
        return None
    # Hidden variables leave directions in which values wander at no cost, so there the gain decides.
    gain = abs((this.gradient + last.gradient) @ change) / len(change)
    if has_hidden and gain <= tolerance and this.steps * draws_per_step * tolerance >= 10:
        return None
    return "the values still differ from one round of steps to the next"


def disagrees(fresh_gradient: Floats, this: Round) -> bool:
    """Whether new chains find a gradient that the persistent ones, stuck somewhere, do not."""
    return bool((fresh_gradient**2 / this.noise).mean() > 3 + 8 / len(fresh_gradient) ** 0.5)


def repeats_disagree(fresh_gradients: Floats, this: Round) -> bool:
    """The same, judged by their own scatter: values that swing as stuck chains change modes inflate a round's noise."""
    mean, scatter = fresh_gradients.mean(axis=0), fresh_gradients.var(axis=0, ddof=1)
    return disagrees(mean / np.sqrt((scatter / this.noise).mean() / len(fresh_gradients) + 1e-3), this)
