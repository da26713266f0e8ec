"""The options that vary along a run. `schedule` gives beta at each sweep of an anneal, the exponents of the stages of
cross, or the parameters of `evolve`. `times` says when `evolve` measures.
"""

import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from isaxc.data import Expected
from isaxc.diagnostics import UsageError
from isaxc.model.objects import Floats, Ints
lazy from isaxc.data.formats import read_array

TIMES_IN_A_DECADE = 10


@dataclass(frozen=True)
class Ramp:
    """From each value to the next in equal parts of the run, however many sweeps that has."""

    shape: str  # linear or geometric
    corners: tuple[float, ...]

    def at(self, shares: Floats) -> Floats:
        """The value at each share of the run, from 0 to 1."""
        corners, places = np.array(self.corners), shares * (len(self.corners) - 1)
        leg = np.minimum(np.asarray(places, int), len(corners) - 2)
        first, last, part = corners[leg], corners[leg + 1], places - leg
        return np.asarray(first + (last - first) * part if self.shape == "linear" else first * (last / first) ** part)


Curve = Ramp | tuple[float, ...] | Callable[[int], float]


@dataclass(frozen=True)
class NamedCurves:
    """Curves for parameters by name. Text is a formula in the time `t`."""

    curves: Mapping[str, Curve | str]


Schedule = Curve | NamedCurves


@dataclass(frozen=True)
class LogTimes:
    count: int | None


def read_schedule(value: Any) -> Schedule:
    """One curve, which is beta's; or a dictionary of them, or texts such as `h=linear(1,-1)`."""
    texts = [value] if isinstance(value, str) else value if isinstance(value, list | tuple) else []
    if texts and all(isinstance(text, str) for text in texts):
        named = [re.fullmatch(r"(?s)(?:\s*(\w+)\s*=(?!=))?(.*)", text) for text in texts]
        if any(each and each[1] for each in named):
            value = {each[1] or "beta": each[2].strip() for each in named if each}
            if len(value) < len(texts):
                raise ValueError("NAME=VALUES, once for each name")
        elif len(texts) == 1:
            value = texts[0]
    if isinstance(value, Mapping):
        return NamedCurves({str(name): _curve_or_formula(each) for name, each in value.items()})
    curve = _curve(value)
    if not callable(curve) and min(curve.corners if isinstance(curve, Ramp) else curve) < 0:
        raise ValueError("a list or a ramp of numbers that are at least 0")
    return curve


def _curve_or_formula(value: Any) -> Curve | str:
    is_formula = isinstance(value, str) and not (_ramp_in(value) or _is_file(value))
    with suppress(ValueError):
        if len(_numbers(value)) > 1:
            is_formula = False
    return str(value) if is_formula or isinstance(value, int | float) else _curve(value)


def _curve(value: Any) -> Curve:
    if callable(value):
        function: Callable[[int], float] = value
        return function
    if ramp := _ramp_in(value):
        corners = _numbers(ramp[2])
        if len(corners) < 2 or (ramp[1] == "geometric" and min(corners) <= 0):
            raise ValueError(f"a ramp through two or more numbers{' above 0' * (ramp[1] == 'geometric')}")
        return Ramp(ramp[1], corners)
    if _is_file(value):
        value = read_array(os.fspath(value), Path(), Expected("schedule", ("sweeps",))).values
    return _numbers(value)


def _ramp_in(value: Any) -> re.Match[str] | None:
    return re.fullmatch(r"\s*(linear|geometric)\s*\((.*)\)\s*", value) if isinstance(value, str) else None


def _is_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and bool(re.search(r"\.[A-Za-z]{3}", os.fspath(value)))


def _numbers(value: Any) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, value.strip("[] ").split(",") if isinstance(value, str) else np.ravel(value)))
    except TypeError, ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ValueError("a list of finite numbers, or `linear(a, b)` or `geometric(a, b)`")
    return numbers


def curves_of(schedule: Schedule | None) -> Mapping[str, Curve | str]:
    return schedule.curves if isinstance(schedule, NamedCurves) else {"beta": schedule} if schedule else {}


def values_of(curve: Curve, shares: Floats, numbers: Any) -> Floats:
    """At some sweeps, given each one's share of the run and its number."""
    if isinstance(curve, Ramp):
        return curve.at(shares)
    return np.array([curve[k] if isinstance(curve, tuple) else curve(k) for k in numbers.tolist()], float)


def betas_of(schedule: Schedule, shares: Floats, numbers: Any) -> Floats:
    assert not isinstance(schedule, NamedCurves)
    betas = values_of(schedule, shares, numbers)
    if len(strays := np.flatnonzero(~(betas >= 0))):
        raise UsageError(
            f"the schedule gave {betas[strays[0]]:g} at sweep {numbers[strays[0]]}", None, "beta is at least 0"
        )
    return betas


def listed_betas(schedule: Schedule, sweeps: int) -> Floats:
    """Evenly spaced over a run, to be joined by straight lines. A ramp needs few of them."""
    count = sweeps
    if isinstance(schedule, Ramp):
        count = min(sweeps, len(schedule.corners) if schedule.shape == "linear" else 1024)
    return betas_of(schedule, np.linspace(0, 1, count), np.arange(count))


def read_times(value: Any) -> LogTimes | tuple[int, ...]:
    with suppress(ValueError):
        if isinstance(value, str) and (spaced := re.fullmatch(r"\s*log\s*(?:\(\s*([1-9]\d{0,5})\s*\))?\s*", value)):
            return LogTimes(int(spaced[1]) if spaced[1] else None)
        if all(time.is_integer() and 0 <= time <= 2**53 for time in _numbers(value)):
            return tuple(map(int, _numbers(value)))
    raise ValueError("a list of sweeps, `log`, or `log(N)` for about N times")


def log_times(spacing: LogTimes, sweeps: int) -> Ints:
    """Early ones that round to the same sweep come up more than once."""
    count = spacing.count or 1 + math.ceil(TIMES_IN_A_DECADE * math.log10(sweeps))
    return np.geomspace(1, sweeps, count).round().astype(np.int64)


def sweeps_to_evolve(sweeps: int | None, schedule: Schedule | None, times: LogTimes | tuple[int, ...] | None) -> int:
    """A list of values or of times says how many, unless `sweeps` does."""
    lists = {name: len(curve) for name, curve in curves_of(schedule).items() if isinstance(curve, tuple)}
    last = max(times) if isinstance(times, tuple) else 0
    if not (sweeps := sweeps or max(lists.values(), default=last)):
        raise UsageError("`evolve` needs to know how long to run", None, "give `sweeps`, as in `--sweeps 100`")
    for name, length in lists.items():
        if length != sweeps:
            message = f"the schedule has {length:,} values of `{name}`, but the run has {sweeps:,} sweeps"
            raise UsageError(message, None, "give one value for each sweep, or a ramp such as `linear(a, b, c)`")
    if last > sweeps:
        raise UsageError(f"the time {last:,} is after the last of {sweeps:,} sweeps", None, "raise `sweeps`")
    return sweeps
