"""One chain of a search, as Python drives it: its budget, its best assignment, and batches of the compiled steps."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.native.chain import HostChain
from isaxc.kernels.native.scores import RECENT
from isaxc.kernels.native.search import ANNEAL, run_search

BATCH_SECONDS = 0.05
LONGEST_BATCH = 4096  # sweeps
FEWEST_BATCHES = 32  # in one round


class Outcome(NamedTuple):
    """The greater is the better."""

    legality: float  # minus the number of violated rules
    score: float


class Searcher:
    """It stops after `sweeps` sweeps or `seconds` seconds, or at the score `goal`, or when it is told to."""

    def __init__(
        self, arrays: Mapping[str, Any], loops: Callable[[Any], Any], seed: Any, sweeps: float, seconds: float
    ) -> None:
        """`loops` compiles a function of one address."""
        self.random, self.sweeps, self.seconds = np.random.default_rng(seed), sweeps, seconds
        self.loops, self.run = loops, loops(run_search).ctypes
        own = {"counter": self.random.integers(2**63), "values": arrays["observed"].copy(), "betas.size": LONGEST_BATCH}
        self.chain = HostChain({**arrays, **own, "recent.size": RECENT})
        self.model = arrays
        self.now, self.arrays, self.sizes = self.chain.now, self.chain.arrays, np.diff(arrays["cells"])
        order = np.argsort(arrays["permutations"], kind="stable")
        self.permutations = np.split(order, np.flatnonzero(np.diff(arrays["permutations"][order], prepend=-1)))[1:]
        self.has_rules, self.has_score = bool(arrays["has_rules"]), bool(arrays["has_score"])
        self.best = Outcome(-math.inf, -math.inf), self.arrays["values"].copy()
        self.improved: Callable[[Any], None] = lambda values: None  # hears of each new best
        self.inner: Searcher | None = None  # one that is searching another form of the model on its behalf
        self.tree: Any = None  # of its backtracking
        self.done, self.warmup, self.began = 0, 0, time.perf_counter()
        self.paces: dict[int, float] = {}  # the seconds that a sweep of each task took last
        self.energies: list[tuple[int, float]] = []
        self.scale, self.hot, self.cold = 1.0, 1.0, 1.0
        self.prices = np.ones(len(self.arrays["weights"]))  # what a violation of each rule costs, in the score's units

    def stop(self) -> None:
        """Another thread may call this."""
        self.now.must_stop = 1
        if inner := self.inner:
            inner.stop()

    def release(self) -> None:
        """Frees all memory but that of the answer."""
        self.arrays.clear()
        self.inner = self.tree = None

    def is_over(self) -> bool:
        return bool(self.now.must_stop or self.outcome() >= (0, self.now.goal))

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
        if made := sweeps - int(now.sweeps):
            self.done, self.paces[task] = self.done + made, (time.perf_counter() - began) / made
        if self.outcome() > self.best[0]:
            self.best = self.outcome(), self.arrays["best"].copy()
            self.improved(self.best[1])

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
