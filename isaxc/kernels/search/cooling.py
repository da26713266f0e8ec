"""The default schedule, from a quick anneal of the model itself. No step depends on the scale of the coefficients.

Time goes where the score still has something to settle and the chains have begun to be slow about it. Hotter, they
would get there from anywhere in a few sweeps; colder, nothing is left to gain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

STAGE_SWEEPS = 8
FINE_STEP = 1.2  # from one stage's beta to the next
COARSE_STEP = 2.0
NOTABLE_HEAT = 0.02  # the heat capacity of a site from which steps are fine
MOST_STAGES = 100
SLOWNESS_POWER = 1.5
TAIL_SHARE = 0.02


@dataclass
class Pool:
    """Assignments on the host, a row for each chain."""

    codes: dict[str, np.ndarray]
    score: np.ndarray
    violations: np.ndarray

    @property
    def ranking(self) -> np.ndarray:
        return np.lexsort((-self.score, self.violations))

    def rows(self, chosen: Any) -> Pool:
        return Pool({name: a[chosen] for name, a in self.codes.items()}, self.score[chosen], self.violations[chosen])

    @staticmethod
    def joined(pools: list[Pool]) -> Pool:
        parts = jax.tree.map(lambda *arrays: np.concatenate(arrays), *(vars(pool) for pool in pools))
        return Pool(**parts)

    def or_better(self, other: Pool) -> Pool:
        """Row by row."""
        better = (other.violations < self.violations) | (
            (other.violations == self.violations) & (other.score > self.score)
        )
        return Pool.joined([self, other]).rows(np.arange(len(better)) + len(better) * better)


@dataclass(frozen=True)
class Cooling:
    shares: np.ndarray  # of an anneal, rising from 0 to 1
    betas: np.ndarray

    def at(self, shares: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(np.interp(shares, self.shares, np.log(self.betas))))


def spread(values: np.ndarray) -> float:
    """How much they differ or, for one chain, how large they are."""
    finite = values[np.isfinite(values)]
    return float(finite.std() if len(finite) > 1 else np.abs(finite).sum())


def first_penalties(scores: np.ndarray, sites: int) -> np.ndarray:
    """A wide range, around what one site adds to the scores of random states. They are all 1 if no score differs."""
    if spread(scores) > 1e-12 * np.abs(scores).max():
        return np.asarray(spread(scores) / sites**0.5 * np.geomspace(1 / 64, 256, len(scores)))
    return np.ones(len(scores))


def adapted_penalties(penalties: np.ndarray, ended: Pool, width: float, random: np.random.Generator) -> np.ndarray:
    """Around those that did best. The least penalty that leaves a chain legal makes the lowest barriers."""
    logs = np.log(penalties)
    chosen = ended.ranking[: min(-(-len(logs) // 8), np.count_nonzero(ended.violations == 0))]
    centre = np.median(logs[chosen]) if len(chosen) else logs.max()
    return np.asarray(np.exp(centre + random.permutation(np.linspace(-width, width, len(logs)))))


class Probe:
    """Cools the chains until they freeze, and then warms them again.

    Only the way back is measured: on the way down, chains go on gaining at any temperature, just by waiting.
    """

    def __init__(
        self,
        pool: Pool,
        penalties: np.ndarray,
        sites: int,
        stage: Callable[[float], Pool | None],
        hurry: Callable[[], bool],
    ) -> None:
        """`stage` gives the chains after a few more sweeps at a beta, or None once the search is over."""
        self.pool, self.penalties, self.sites, self.stage, self.hurry = pool, penalties, sites, stage, hurry
        typical = float(np.median(penalties))
        self.betas = [0.5 / (float(np.hypot(spread(pool.score), typical * spread(pool.violations))) or typical)]
        self.most_changes = 1

    def freeze(self) -> Pool:
        still = 0
        while len(self.betas) < MOST_STAGES and still < 2 and (found := self._step(beta := self.betas[-1])):
            rises = beta * found[0]
            # A change far larger than the temperature owes nothing to it.
            is_thermal = (np.abs(rises) > 1e-9) & (rises < 30 * self.sites**0.5)
            still = (still + 1) * bool(len(self.betas) > 8 and is_thermal.mean() < 0.25)
            is_notable = rises.mean() > NOTABLE_HEAT * self.sites * np.log(beta / self.betas[-2:][0])
            self.betas.append(beta * (COARSE_STEP**2 if self.hurry() else FINE_STEP if is_notable else COARSE_STEP))
        return self.pool

    def cooling(self) -> Cooling:
        heights, slowness = [0.0], [1.0]
        for beta in self.betas[-2::-1]:
            if slowness[-1] < 0.2 or self.hurry() or not (found := self._step(beta)):
                break
            heights.append(heights[-1] + float(found[0].mean()))
            slowness.append(1 - found[1] / self.most_changes)
        if min(slowness) > 0.8:  # there was no time, or nothing ever moves
            return Cooling(np.array([0, 1.0]), self.betas[0] * self.sites**0.5 * np.array([1, 30]))
        losses = np.diff(np.maximum.accumulate(heights[::-1]))
        return _allotted(np.array(self.betas[-len(heights) :]), losses, np.array(slowness[:0:-1]))

    def _step(self, beta: float) -> tuple[np.ndarray, int] | None:
        """How much each chain rose, and how many sites changed."""
        if not (after := self.stage(beta)):
            return None
        before, self.pool = self.pool, after
        changes = sum(np.count_nonzero(after.codes[name] != codes) for name, codes in before.codes.items())
        self.most_changes = max(self.most_changes, int(changes))
        broken = np.nan_to_num(after.violations, posinf=0) - np.nan_to_num(before.violations, posinf=0)
        return after.score - before.score - self.penalties * broken, int(changes)


def _allotted(betas: np.ndarray, losses: np.ndarray, slowness: np.ndarray) -> Cooling:
    """Between each two betas, the weight is the thermodynamic length, times a power of the slowness."""
    widths = np.diff(np.log(betas))
    weights, tail = (part * slowness**SLOWNESS_POWER for part in (np.sqrt(betas[:-1] * losses * widths), widths))
    shares = np.cumsum([0, *(weights / (weights.sum() or 1) + TAIL_SHARE * (tail + 1e-9) / (tail + 1e-9).sum())])
    first = max(int(np.searchsorted(shares, 0.01 * shares[-1])) - 1, 0)
    return Cooling((shares[first:] - shares[first]) / (shares[-1] - shares[first]), betas[first:])
