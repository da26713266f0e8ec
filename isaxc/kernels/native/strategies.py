"""The ways to spend a share of a search. None depends on the scale of the coefficients."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from isaxc.kernels.native.backtracking import SOLVED, UNDECIDED, SearchTree, run_backtracking
from isaxc.kernels.native.chain import HostStructure
from isaxc.kernels.native.search import ANNEAL, CLIMB, FOCUS
from isaxc.kernels.native.searcher import Outcome, Searcher

HOT = 0.05  # an anneal starts where moves that lose are taken this often, beside their most
FROZEN_SHARE = 2e-4  # and at first it ends where they are this rare
OVERSHOOT = 1.6  # of the beta of an anneal's last improvement
PROBE_SHARE = 0.05
COMPILING_SECONDS = 1.5  # backtracking is compiled only once it is needed


def sweep_at(searcher: Searcher, betas: Any, rate: float, tolerance: float) -> None:
    """A sweep at each beta. A rule's price rises by `rate` in a sweep that leaves it violated, and all prices fall
    slowly, so that each rule comes to be violated for at most the share `tolerance` of the time.
    """
    now, weights, rate = searcher.now, searcher.arrays["weights"], min(rate, 100 / len(betas)) * searcher.has_score
    now.raising, now.easing, now.discount = math.exp(rate), math.exp(-rate * tolerance), 1.0
    weights[:], searcher.arrays["betas"][: len(betas)] = searcher.prices, betas[::-1]
    searcher.advance(ANNEAL, len(betas))
    searcher.prices = np.clip(weights * now.discount, 1e-3 / searcher.cold, 1e9 * searcher.scale)


def probe(searcher: Searcher, most_sweeps: float) -> None:
    """Cools quickly, and notes where moves that lose begin to be refused and where they cease."""
    scores = []
    for _ in range(4 * searcher.has_score):
        if not searcher.is_over():
            searcher.restart()
        scores.append(searcher.now.score)
    scale = (float(np.std(scores)) or abs(scores[0]) or 1.0) / len(searcher.sizes) ** 0.5 if scores else 1.0
    searcher.scale, searcher.hot, searcher.cold = scale, 1 / scale, 1e3 / scale
    searcher.prices *= scale
    betas, losses = [0.03 / scale], np.zeros(0)
    while len(betas) < 100 and searcher.done < most_sweeps and not searcher.is_over():
        is_hurried = searcher.sweeps == math.inf and searcher.spent() > PROBE_SHARE
        sweeps = int(min(1 if is_hurried else 8, max(most_sweeps / 30, 1), most_sweeps - searcher.done))
        sweep_at(searcher, np.full(sweeps, betas[-1]), 0.25, 0.1)
        losses = np.append(losses, searcher.now.losses / sweeps)
        betas.append(betas[-1] * (4 if is_hurried or most_sweeps < 30 else 1.4))
        if len(losses) > 4 and max(losses[-2:]) <= FROZEN_SHARE * max(losses):
            break
    if losses.any():
        searcher.hot = betas[int(np.flatnonzero(losses >= HOT * max(losses))[-1])]
        searcher.cold = betas[int(np.flatnonzero(losses > FROZEN_SHARE * max(losses))[-1]) + 1]


def anneal(searcher: Searcher, share: float) -> None:
    """The next anneal ends a little colder than where this one last improved."""
    best, frozen, rules = searcher.outcome(), searcher.cold, 1 + int(searcher.arrays["is_rule"].sum())
    for start, end, sweeps in searcher.batches(ANNEAL, share):
        betas = searcher.hot * (searcher.cold / searcher.hot) ** np.linspace(start, end, sweeps)
        # With few rules it pays to stay at their edges, at steady prices. Many would never all hold at once.
        rate = min(min(max(rules, 10), 100) * (end - start) / sweeps, 0.25)
        sweep_at(searcher, betas, rate, min(max(6 / rules, 0.3), 0.6) / (1 + start**2 * max(rules / 10 - 1, 0)))
        if searcher.outcome() > best:
            best, frozen = searcher.outcome(), betas[-1]
    searcher.cold = math.sqrt(searcher.cold * frozen * OVERSHOOT)
    searcher.hot = min(searcher.hot, searcher.cold / 3)


def follow_schedule(searcher: Searcher, schedule: Callable[[Any, Any], Any]) -> None:
    for first, last, sweeps in searcher.batches(ANNEAL, 1):
        numbers = searcher.done - searcher.warmup + np.arange(sweeps)
        is_timed = searcher.sweeps == math.inf
        shares = np.linspace(first, last, sweeps) if is_timed else numbers / max(searcher.sweeps - 1, 1)
        sweep_at(searcher, schedule(shares, numbers), 0.05, 0.1 * (1 - first) / len(searcher.prices))


def take_steps(searcher: Searcher, share: float, task: int, noise: float) -> None:
    """Tabu search, or steps that focus on violated rules."""
    now = searcher.now
    now.beta, now.penalty, now.noise, now.raising = 1e-3 / searcher.scale, 1.0, noise, 1.0  # the score breaks ties
    searcher.arrays["weights"][:] = 1
    for _, _, sweeps in searcher.batches(task, share):
        searcher.advance(task, sweeps)


def repair(searcher: Searcher, share: float) -> None:
    """If a round has found nothing legal, goes on from its nearest assignment until it has."""
    if searcher.now.best_violations:
        goal, searcher.now.goal, searcher.arrays["values"][:] = searcher.now.goal, -math.inf, searcher.arrays["best"]
        take_steps(searcher, share, FOCUS, 0.1)
        searcher.now.goal = goal


def backtrack(searcher: Searcher, share: float) -> None:
    """If a round has found nothing legal, looks for a legal assignment near its nearest."""
    has_time = (1 - searcher.spent()) * searcher.seconds > COMPILING_SECONDS
    if searcher.is_over() or not (searcher.now.best_violations and searcher.model["backtracks"] and has_time):
        return
    if not searcher.tree:
        own: dict[str, Any] = {name: np.copy(searcher.model[name]) for name in ("open_counts", "lows", "highs")}
        own |= {"values.size": len(searcher.sizes), "counter": searcher.random.integers(2**63)}
        searcher.tree = HostStructure(SearchTree, {**searcher.model, **own})
    tree, run, verdict = searcher.tree, searcher.loops(run_backtracking).ctypes, UNDECIDED
    tree.arrays["values"][:] = searcher.arrays["best"]
    for _, _, sweeps in searcher.batches(ANNEAL, share):
        tree.now.work_left = 16 * sweeps * len(searcher.sizes)
        if (verdict := run(tree.words.ctypes.data)) != UNDECIDED:
            break
        searcher.done += sweeps
    if verdict == SOLVED:
        searcher.restart(tree.arrays["values"])


def climb(searcher: Searcher) -> None:
    """Until no change of one site helps the best assignment. Scores that are summed afresh decide."""
    done, searcher.now.goal, searcher.arrays["weights"][:] = searcher.done, math.inf, 1
    deadline = time.perf_counter() + (0.3 if searcher.now.must_stop else 0.1 * searcher.seconds + 0.3)
    searcher.restart(searcher.best[1])
    kept = Outcome(-math.inf, -math.inf), searcher.best[1]
    while searcher.outcome() > kept[0]:
        kept = searcher.outcome(), searcher.arrays["values"].copy()
        if time.perf_counter() > deadline:
            break
        searcher.advance(CLIMB, 1)
        searcher.restart(searcher.arrays["values"].copy())
    searcher.done, searcher.best = done, kept
