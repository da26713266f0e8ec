"""One chain's whole search. It measures the model's temperatures, races its strategies, and goes on with the winner.

No step depends on the scale of the coefficients.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.native.chain import HostChain
from isaxc.kernels.native.features import COARSENS
from isaxc.kernels.native.multilevel import matched_sites, merged_model
from isaxc.kernels.native.scores import RECENT
from isaxc.kernels.native.search import ANNEAL, CLIMB, FOCUS, TABU

HOT = 0.05  # an anneal starts where moves that lose are taken this often, beside their most
FROZEN_SHARE = 2e-4  # and at first it ends where they are this rare
OVERSHOOT = 1.6  # of the beta of an anneal's last improvement
PROBE_SHARE = 0.05
HEATS = (0.015, 0.05)  # the shares of the search that each strategy gets in the races
FINALS = (0.3, 0.3, 0.2, 0.1, 0.1)  # the shares of what is then left
BATCH_SECONDS = 0.05
LONGEST_BATCH = 4096  # sweeps
FEWEST_BATCHES = 32  # in one round
LEVEL_SWEEPS = 100
FEWEST_MERGED = 32  # sites
FEWEST_SWEEPS = 200  # that a round should have


class Outcome(NamedTuple):
    """The greater is the better."""

    legality: float  # minus the number of violated rules
    score: float


class Searcher:
    """It stops after `sweeps` sweeps or `seconds` seconds, or at the score `goal`, or when it is told to."""

    def __init__(
        self, arrays: Mapping[str, Any], run: Callable[[int], int], seed: Any, sweeps: float, seconds: float
    ) -> None:
        self.random, self.run, self.sweeps, self.seconds = np.random.default_rng(seed), run, sweeps, seconds
        own = {"counter": self.random.integers(2**63), "values": arrays["observed"].copy(), "betas.size": LONGEST_BATCH}
        self.chain = HostChain({**arrays, **own, "recent.size": RECENT})
        self.model = arrays
        self.now, self.arrays, self.sizes = self.chain.now, self.chain.arrays, np.diff(arrays["cells"])
        order = np.argsort(arrays["permutations"], kind="stable")
        self.permutations = np.split(order, np.flatnonzero(np.diff(arrays["permutations"][order], prepend=-1)))[1:]
        self.has_rules, self.has_score = bool(arrays["has_rules"]), bool(arrays["has_score"])
        self.has_wide_rules = bool(arrays["is_rule"].any())
        self.best = Outcome(-math.inf, -math.inf), self.arrays["values"].copy()
        self.done, self.warmup, self.began = 0, 0, time.perf_counter()
        self.paces: dict[int, float] = {}  # the seconds that a sweep of each task took last
        self.energies: list[tuple[int, float]] = []
        self.scale, self.hot, self.cold = 1.0, 1.0, 1.0
        self.prices = np.ones(len(self.arrays["weights"]))  # what a violation of each rule costs, in the score's units

    def search(self, given: Any, most_warmup: float, schedule: Callable[[Any, Any], Any] | None = None) -> None:
        """`given` has a value to start from for each site, or -1. `schedule` maps shares and sweeps to betas."""
        self.began = time.perf_counter()
        self.restart(given)
        start = self.best[1]
        if self.has_rules or not schedule:
            self.probe(most_warmup)
        self.warmup = self.done
        if schedule:
            self.follow(schedule, start)
        else:
            self.race()
        self.climb()

    def stop(self) -> None:
        """Another thread may call this."""
        self.now.must_stop = 1

    def release(self) -> None:
        """Frees all memory but that of the answer."""
        self.arrays.clear()

    def is_over(self) -> bool:
        return bool(self.now.must_stop or (self.now.best_violations == 0 and self.now.best_score >= self.now.goal))

    def spent(self) -> float:
        """The share of the search."""
        if self.sweeps < math.inf:
            return (self.done - self.warmup) / self.sweeps
        return (time.perf_counter() - self.began) / self.seconds

    def total_sweeps(self, task: int) -> float:
        """That the whole search has room for, at the task's last pace."""
        return self.sweeps if self.sweeps < math.inf else self.seconds / self.paces.get(task, self.seconds)

    def advance(self, task: int, sweeps: int) -> None:
        now, began = self.now, time.perf_counter()
        now.task, now.sweeps, now.losses = task, sweeps, 0
        self.run(self.chain.words.ctypes.data)
        self.done += sweeps - int(now.sweeps)
        if sweeps:
            self.paces[task] = (time.perf_counter() - began) / sweeps
        if self.outcome() > self.best[0]:
            self.best = self.outcome(), self.arrays["best"].copy()

    def outcome(self) -> Outcome:
        """The best since the last restart."""
        return Outcome(-float(self.now.best_violations), float(self.now.best_score))

    def restart(self, given: Any = -1) -> None:
        """From random values, apart from those given. A permutation starts as one, and its moves keep it so."""
        values = np.where(self.arrays["fixed"], self.arrays["values"], given)
        for sites in self.permutations:
            free = sites[values[sites] < 0]
            values[free] = self.random.permutation(np.setdiff1d(np.arange(len(sites)), values[sites]))[: len(free)]
        self.arrays["values"][:] = np.where(values < 0, self.random.integers(self.sizes), values)
        self.now.best_violations = math.inf
        self.advance(ANNEAL, 0)

    def batches(self, task: int, share: float) -> Iterator[tuple[float, float, int]]:
        """Cuts a round into batches: how far into the round each starts and ends, and its sweeps."""
        start = self.spent()
        share = min(share, 1 - start)
        while not self.is_over() and (left := start + share - self.spent()) > 1e-12:
            total = self.total_sweeps(task)
            most = min(left, share / FEWEST_BATCHES, BATCH_SECONDS / self.seconds if self.sweeps == math.inf else 1)
            sweeps = min(max(round(most * total), 1), LONGEST_BATCH)
            yield 1 - left / share, min(1 - (left - sweeps / total) / share, 1), sweeps
            if len(self.energies) < 4096:
                self.energies.append(
                    (self.done, math.inf if self.now.violated_count + self.now.clashes else -self.now.score)
                )

    def cool(self, betas: Any, rate: float, tolerance: float) -> None:
        """A sweep at each beta. A rule's price rises by `rate` in a sweep that leaves it violated, and all prices fall
        slowly, so that each rule comes to be violated for at most the share `tolerance` of the time.
        """
        now, weights, rate = self.now, self.arrays["weights"], min(rate, 100 / len(betas)) * self.has_score
        now.raising, now.easing, now.discount = math.exp(rate), math.exp(-rate * tolerance), 1.0
        weights[:], self.arrays["betas"][: len(betas)] = self.prices, betas[::-1]
        self.advance(ANNEAL, len(betas))
        self.prices = np.clip(weights * now.discount, 1e-3 / self.cold, 1e9 * self.scale)

    def probe(self, most_sweeps: float) -> None:
        """Cools quickly, and notes where moves that lose begin to be refused and where they cease."""
        scores = []
        for _ in range(4 * self.has_score):
            if not self.is_over():
                self.restart()
            scores.append(self.now.score)
        self.scale = (float(np.std(scores)) or abs(scores[0]) or 1.0) / len(self.sizes) ** 0.5 if scores else 1.0
        self.prices *= self.scale
        self.hot, self.cold = 1 / self.scale, 1e3 / self.scale
        betas, losses = [0.03 / self.scale], np.zeros(0)
        while len(betas) < 100 and self.done < most_sweeps and not self.is_over():
            is_hurried = self.sweeps == math.inf and self.spent() > PROBE_SHARE
            sweeps = int(min(1 if is_hurried else 8, max(most_sweeps / 30, 1), most_sweeps - self.done))
            self.cool(np.full(sweeps, betas[-1]), 0.25, 0.1)
            losses = np.append(losses, self.now.losses / sweeps)
            betas.append(betas[-1] * (4 if is_hurried or most_sweeps < 30 else 1.4))
            if len(losses) > 4 and max(losses[-2:]) <= FROZEN_SHARE * max(losses):
                break
        if losses.any():
            self.hot = betas[int(np.flatnonzero(losses >= HOT * max(losses))[-1])]
            self.cold = betas[int(np.flatnonzero(losses > FROZEN_SHARE * max(losses))[-1]) + 1]

    def anneal(self, share: float) -> None:
        """The next anneal ends a little colder than where this one last improved."""
        best, frozen, rules = self.outcome(), self.cold, 1 + int(self.arrays["is_rule"].sum())
        for start, end, sweeps in self.batches(ANNEAL, share):
            betas = self.hot * (self.cold / self.hot) ** np.linspace(start, end, sweeps)
            # With few rules it pays to stay at their edges, at steady prices. Many would never all hold at once.
            rate = min(min(max(rules, 10), 100) * (end - start) / sweeps, 0.25)
            self.cool(betas, rate, min(max(6 / rules, 0.3), 0.6) / (1 + start**2 * max(rules / 10 - 1, 0)))
            if self.outcome() > best:
                best, frozen = self.outcome(), betas[-1]
        self.cold = math.sqrt(self.cold * frozen * OVERSHOOT)
        self.hot = min(self.hot, self.cold / 3)

    def anneal_by_levels(self, share: float) -> None:
        """Short anneals, each from the answer of a coarser model."""
        end, hot, cold = min(self.spent() + share, 1), self.hot, self.cold
        while not self.is_over() and (left := end - self.spent()) > 1e-12:
            sweeps = int(min(max(left * self.total_sweeps(ANNEAL) / 3, 1), LEVEL_SWEEPS))
            self.arrays["values"][:] = self.coarse_values(self.model, np.ones(len(self.sizes)), sweeps)
            self.anneal(min(end - self.spent(), sweeps / self.total_sweeps(ANNEAL)))
            self.hot, self.cold = hot, cold

    def coarse_values(self, model: Mapping[str, Any], masses: Any, sweeps: int) -> Any:
        """A start for a model whose sites stand for `masses` sites each."""
        groups = matched_sites(model, masses, self.random)
        if len(masses) < FEWEST_MERGED or groups.max() > 0.9 * len(masses) or self.is_over():
            return np.where(model["fixed"], model["observed"], self.random.integers(self.sizes[0], size=len(masses)))
        coarse, masses = merged_model(model, groups), np.bincount(groups, masses)
        level = Searcher(coarse, self.run, self.random, sweeps, math.inf)
        level.restart(self.coarse_values(coarse, masses, sweeps))
        level.hot, level.cold, level.scale, level.prices = (
            self.hot / masses.mean() ** 0.5,
            self.cold,
            self.scale,
            self.prices / masses.mean() ** 0.5,
        )
        level.anneal(0 if self.is_over() else 1)
        return level.arrays["values"][groups]

    def follow(self, schedule: Callable[[Any, Any], Any], start: Any) -> None:
        self.restart(start)
        for first, last, sweeps in self.batches(ANNEAL, 1):
            numbers = self.done - self.warmup + np.arange(sweeps)
            shares = numbers / max(self.sweeps - 1, 1) if self.sweeps < math.inf else np.linspace(first, last, sweeps)
            self.cool(schedule(shares, numbers), 0.05, 0.1 * (1 - first) / len(self.prices))
        self.repair(0.05)

    def step(self, task: int, noise: float, share: float) -> None:
        """Tabu search, or steps that focus on violated rules."""
        now = self.now
        now.beta, now.penalty, now.noise, now.raising = 1e-3 / self.scale, 1.0, noise, 1.0  # the score breaks ties
        self.arrays["weights"][:] = 1
        for _, _, sweeps in self.batches(task, share):
            self.advance(task, sweeps)

    def repair(self, share: float) -> None:
        """If a round has found nothing legal, goes on from its nearest assignment until it has."""
        if self.now.best_violations:
            goal, self.now.goal, self.arrays["values"][:] = self.now.goal, -math.inf, self.arrays["best"]
            self.step(FOCUS, 0.1, share)
            self.now.goal = goal

    def race(self) -> None:
        strategies: list[Callable[[float], None]] = [self.anneal]
        if not (self.permutations and self.has_score):  # which single changes could not improve
            strategies += [partial(self.step, TABU, 0.6 if self.sizes.max() > 2 else 0.1)]
            strategies += [partial(self.step, FOCUS, noise) for noise in (0.1, 1.0)][
                : self.has_wide_rules * (2 - self.has_score)
            ]
        if COARSENS:
            strategies.insert(0, self.anneal_by_levels)
        winner, total = strategies[0], self.total_sweeps(ANNEAL)
        for share in (share for share in HEATS if share * total >= FEWEST_SWEEPS):
            outcomes = [self.round(strategy, share) for strategy in strategies]
            winner = strategies[outcomes.index(max(outcomes))]
        left = 1 - self.spent()
        for share in FINALS if min(FINALS) * total >= FEWEST_SWEEPS else (1,):
            self.round(winner, share * left)
        if not self.is_over():  # with whatever repairs did not need
            self.restart(self.best[1])
        for _, _, sweeps in self.batches(ANNEAL, 1):
            self.cool(np.full(sweeps, self.cold), 0.05, 0.1 / len(self.prices))

    def round(self, strategy: Callable[[float], None], share: float) -> Outcome:
        if not self.is_over():
            self.restart()
        strategy(share * (0.95 if self.has_rules else 1))
        self.repair(0.05 * share)
        return self.outcome()

    def climb(self) -> None:
        """Until no change of one site helps the best assignment. Scores that are summed afresh decide."""
        done, self.now.goal, self.arrays["weights"][:] = self.done, math.inf, 1
        deadline = time.perf_counter() + (0.3 if self.now.must_stop else 0.1 * self.seconds + 0.3)
        self.restart(self.best[1])
        kept = Outcome(-math.inf, -math.inf), self.best[1]
        while self.outcome() > kept[0]:
            kept = self.outcome(), self.arrays["values"].copy()
            if time.perf_counter() > deadline:
                break
            self.advance(CLIMB, 1)
            self.restart(self.arrays["values"].copy())
        self.done, self.best = done, kept
