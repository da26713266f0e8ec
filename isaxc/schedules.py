"""The `schedule` option: beta at each sweep of an anneal, or the exponents of the stages of cross."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from isaxc.data import Expected, read_array
from isaxc.diagnostics import UsageError
from isaxc.model.objects import Floats


@dataclass(frozen=True)
class Ramp:
    """From one beta to another, over however many sweeps there are."""

    shape: str  # linear or geometric
    first: float
    last: float

    def at(self, shares: Floats) -> Floats:
        """Beta at each share of the run, from 0 to 1."""
        if self.shape == "linear":
            return self.first + (self.last - self.first) * shares
        return self.first * (self.last / self.first) ** shares


BetaSchedule = Ramp | tuple[float, ...] | Callable[[int], float]


def read_schedule(value: Any) -> BetaSchedule:
    if callable(value):
        function: Callable[[int], float] = value
        return function
    if isinstance(value, str) and (ramp := re.fullmatch(r"\s*(linear|geometric)\s*\((.*)\)\s*", value)):
        ends = _betas(ramp[2].split(","))
        if len(ends) != 2 or (ramp[1] == "geometric" and not all(ends)):
            raise ValueError(f"a ramp between two numbers{' above 0' * (ramp[1] == 'geometric')}")
        return Ramp(ramp[1], *ends)
    if isinstance(value, str | os.PathLike) and re.search(r"\.[A-Za-z]{3}", os.fspath(value)):
        value = read_array(os.fspath(value), Path(), Expected("schedule", ("sweeps",))).values
    return _betas(value.strip("[] ").split(",") if isinstance(value, str) else np.ravel(value))


def _betas(parts: Any) -> tuple[float, ...]:
    try:
        betas = tuple(map(float, parts))
    except ValueError:
        betas = ()
    if not betas or not all(0 <= beta < math.inf for beta in betas):
        raise ValueError("a list of finite numbers, each at least 0, or `linear(a, b)` or `geometric(a, b)`")
    return betas


def betas_of(schedule: BetaSchedule, shares: Floats, numbers: Any) -> Floats:
    """Beta at some sweeps, given each one's share of the run and its number."""
    if isinstance(schedule, Ramp):
        return schedule.at(shares)
    betas = np.array([schedule[k] if isinstance(schedule, tuple) else schedule(k) for k in numbers.tolist()], float)
    if len(strays := np.flatnonzero(~(betas >= 0))):
        raise UsageError(
            f"the schedule gave {betas[strays[0]]:g} at sweep {numbers[strays[0]]}", None, "beta is at least 0"
        )
    return betas


def listed_betas(schedule: BetaSchedule, sweeps: int) -> Floats:
    """Evenly spaced over a run, to be joined by straight lines. A ramp needs few of them."""
    count = min(sweeps, 2 if schedule.shape == "linear" else 1024) if isinstance(schedule, Ramp) else sweeps
    return betas_of(schedule, np.linspace(0, 1, count), np.arange(count))
