"""The answers of `mps` under `infer`: independent draws of the whole lattice, or else chains that redraw patches."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Event
from typing import NamedTuple

import numpy as np

from isaxc.analysis.boundary.plan import BoundaryPlan
from isaxc.analysis.terms.observables import uses_twin
from isaxc.compilation import Compilation, Listener, OutOfTime, Runner
from isaxc.diagnostics import Diagnostic
from isaxc.kernels.boundary.draws import metropolis_chain
from isaxc.kernels.boundary.patches import PATCH_VIEWS, Patch, WholeLattice, first_states, redrawn_patch
from isaxc.kernels.boundary.vertices import Vertices
from isaxc.kernels.common.arrays import shares
from isaxc.kernels.common.streams import generator
from isaxc.model.objects import Floats, Ints
from isaxc.options import DEFAULT_SECONDS
from isaxc.results import Estimate, Result
from isaxc.runtime.boundary.estimates import ERROR_BATCHES, Estimates
from isaxc.runtime.boundary.modes import ModeSearch, Pull, log_mean, uniform_pulls
from isaxc.runtime.boundary.weights import vertex_model
from isaxc.runtime.estimates.wanted import excess_of

CHAINS = 8
PILOT_DRAWS, FEWEST_DRAWS, MOST_DRAWS = 128, 2048, 2**14
CHEAP_WORK = 2**30  # draws x cells x rank^2, which are made even if fewer would pass the tests
GOOD_SHARE, LEAST_SHARE = 0.75, 0.2  # of the draws that count: to stop raising the rank, and to answer at all
WANTED_ERROR, LOOSE_ERROR = 0.007, 0.01  # of log Z
CHECKED_RANK, CHECKING_DRAWS = 32, 512  # a lower rank is compared with a higher one
CHECKING_MARGIN = 12  # times the estimate for that contraction
UNSEEN_SHARE = 1 / 4  # of the weights' variance; about that much of Z lies in states too rare to be drawn
MOST_DOUBLINGS = 3
MOST_ERRORS_APART = 4.5
IMPLAUSIBLE = 7.0  # an estimate of log Z is this far too high with a chance of under 0.001
LOST_LOG_Z, LOST_MODE = 0.5, "the trains had lost a mode that holds much of the probability"
PATCH_RANK, LOWEST_PATCH, LEAST_TAKEN = 32, 4, 0.6


class Doubt(Exception):
    """Why the draws at some rank give no answer."""


class TooFewCount(Doubt):
    def __init__(self, share: float) -> None:
        super().__init__(f"only {share:.0%} of the draws counted")
        self.share = share


class Drawn(NamedTuple):
    states: Ints
    log_weights: Floats

    def joined(self, other: Drawn) -> Drawn:
        return Drawn(np.concatenate([self.states, other.states]), np.append(self.log_weights, other.log_weights))

    @property
    def share(self) -> float:
        squares = float((shares(self.log_weights, 0) ** 2).sum())
        return 1 / (squares * len(self.states)) if squares else 0.0

    @property
    def error(self) -> float:
        """Of log Z. What no draw has shown may still weigh as much as one draw."""
        return math.hypot(math.sqrt(max(1 / self.share - 1, 0) / len(self.states)), 1 / len(self.states))

    @property
    def unseen(self) -> float:
        """The share of Z that uneven weights may hide. No number of draws lowers it."""
        return UNSEEN_SHARE * (1 / self.share - 1)


class BoundarySampler(Runner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: BoundaryPlan = self.compilation.plan
        self.random, self.check = generator("mps", self.options.seed, point), self.watch.require_time
        self.result = Result.of(self.model, "mps")
        self.limit = self.options.time_limit or DEFAULT_SECONDS["infer"]
        if self.options.time_limit and self.options.method == "auto" and self.compilation.fallback:
            self.limit *= 0.7  # the rest is for the next method
        self.highest_log_z, self.last_seen = -math.inf, ""
        self.pull: Pull | None = None  # towards a mode that plain trains lose

    def run(self) -> list[Result]:
        with np.errstate(all="ignore"):
            self.cells = vertex_model(self.compilation, "weights")
            self.began = began = time.perf_counter()
            self.watch.deadline = began + self.limit
            try:
                if self.plan.is_torus or not self._draw_whole():
                    self._redraw_patches()
            except OutOfTime:
                why = "it was interrupted" if self.watch.stop.is_set() else f"{self.limit:.3g} s were not enough for it"
                if not self.result.converged:
                    self._refuse(f"{why}{self.last_seen}", "raise `time_limit`, or use another method")
            except (Doubt, np.linalg.LinAlgError) as doubt:
                self._refuse(f"{doubt}", "raise `rank` or `time_limit`, or use another method")
        self.result.seconds = {"compile": began - self.compilation.started, "run": time.perf_counter() - began}
        return [self.result]

    @property
    def _may_use_bands(self) -> bool:
        """They give no log Z, and under `auto` a sampler is likelier to do well in the time that is left."""
        return not (self.options.log_z or self.compilation.fallback)

    def _lacks_rank(self, drawn: Drawn) -> bool:
        """Whether what the weights may hide of Z is enough to miss `error`."""
        assert self.result.log_z
        loose = excess_of(self.result, self.model, self.options)
        return bool(
            loose and self.options.log_z and drawn.unseen > loose.wanted / loose.error * self.result.log_z.error / 1.5
        )

    def _refuse(self, why: str, hint: str) -> None:
        self.result.refusal = Diagnostic(f"`mps` did not converge: {why}", None, hint)

    def _progress(self, doing: str) -> None:
        self.watch.progress(1 - (self.watch.deadline - time.perf_counter()) / self.limit, doing)

    def _affords(self, rank: int, contractions: int, kept: int) -> bool:
        """Whether some contractions fit in the time that is left, and `kept` of them in memory."""
        is_soon = contractions * self.plan.seconds(rank) < self.watch.deadline - time.perf_counter()
        return is_soon and rank <= self.plan.largest_rank and kept * self.plan.memory(rank) < self.options.memory

    def _draw_whole(self) -> bool:
        """Raises the rank until there is an answer. False if the lattice is too large for any rank that it may use."""
        rank = self.plan.first_rank
        while True:
            steps = (min(math.ceil(rank * step), self.plan.largest_rank) for step in (1.5, 2))
            higher = [each for each in steps if each > rank and self._affords(each, 3, 3)]
            try:
                self._answer_at(rank, LEAST_SHARE if not higher else GOOD_SHARE)
            except Doubt as doubt:
                self.result = Result.of(self.model, "mps")
                self.last_seen = f"; at rank {rank}, {doubt}"
                if not higher and isinstance(doubt, TooFewCount) and self._may_use_bands:
                    return False
                if not higher:
                    raise Doubt(f"at rank {rank}, {doubt}") from None
                rank = higher[0 if isinstance(doubt, TooFewCount) and doubt.share > 0.5 else -1]
            else:
                # An answer that is sound but loose stands, if there is no time for a better one.
                assert self.result.log_z
                is_loose = self.result.log_z.error > LOOSE_ERROR or (
                    self.options.log_z and excess_of(self.result, self.model, self.options)
                )
                if not (is_loose and higher and self._affords(higher[-1], 6, 3)):
                    return True
                rank = higher[-1]

    def _trains_at(self, rank: int, share: float) -> list[WholeLattice]:
        """From the top and from the bottom. What truncation loses in one direction, it favours in the other."""
        self._progress(f"rank {rank}")
        lattice, trains, log_z = self.cells.balanced(rank, check=self.check), list[WholeLattice](), -math.inf
        for view in (0, 1):
            pulled = self.pull.on(lattice, view) if self.pull else lattice
            trains.append(WholeLattice.contracted(self.cells, pulled, view, rank, self.check))
            log_z = max(log_z, log_mean(self._drawn(trains[-1], self.random, PILOT_DRAWS, share).log_weights))
        for elsewhere, pull in ModeSearch(self.cells, lattice, trains, rank, self.random, self.check).estimates():
            if elsewhere > log_z + 2 * IMPLAUSIBLE:  # so much that what these trains hold may be lost in turn
                self.highest_log_z, self.pull = max(self.highest_log_z, elsewhere), pull
                return self._trains_at(rank, share)
            if elsewhere > log_z + LOST_LOG_Z:
                raise Doubt(LOST_MODE)
        return trains

    def _answer_at(self, rank: int, share: float) -> None:
        trains, began = self._trains_at(rank, share), time.perf_counter()
        found, sides = self._converged(trains, rank)
        both, seconds = sides[0].joined(sides[1]), time.perf_counter() - began
        log_z = log_mean(both.log_weights)
        if self.highest_log_z > log_z + IMPLAUSIBLE:
            raise Doubt(LOST_MODE)
        finer = math.ceil(1.5 * rank)
        has_time = CHECKING_MARGIN * self.plan.seconds(finer) < self.watch.deadline - time.perf_counter()
        if rank < CHECKED_RANK and (has_time or self.plan.support.rules):  # rules are what make sectors
            self._require_agreement(trains[0].lattice, finer, log_z, both.error)
        self._fill(found, sides, rank)
        while not self._lacks_rank(both) and (growth := self._growth(seconds)):
            began, steps = time.perf_counter(), CHAINS * ERROR_BATCHES
            draws = math.ceil((growth - 1) * len(sides[0].states) / steps) * steps
            if self._memory(len(sides[0].states) + draws) > self.options.memory:
                break
            sides = self._with_more(sides, trains, self.random.spawn(2), draws)
            if not (found := Estimates(self.compilation, self.cells, self._chains(sides))).answers.converged:
                raise Doubt(found.answers.complaint())
            self._fill(found, sides, rank)
            seconds += time.perf_counter() - began

    def _growth(self, seconds_spent: float) -> float | None:
        """By how much to multiply the work behind the result, if it misses `error`."""
        if not (loose := excess_of(self.result, self.model, self.options)):
            return None
        if not self.options.time_limit:
            self.limit = self.options.refining_seconds
            self.watch.deadline = self.began + self.limit
        return loose.next_growth(seconds_spent, self.watch.deadline - time.perf_counter())

    def _fill(self, found: Estimates, sides: Sequence[Drawn], rank: int) -> None:
        both = sides[0].joined(sides[1])
        log_z, gap = log_mean(both.log_weights), abs(log_mean(sides[0].log_weights) - log_mean(sides[1].log_weights))
        error = math.hypot(max(both.error, gap / 2), both.unseen)
        effective = both.share * len(both.states)
        self.result.log_z = Estimate(self.cells.constant + log_z, error, ess=effective)
        found.answers.add_log_z(self.result.log_z)
        found.fill(self.result, self.options.draws)
        self.result.notes = [f"trains of rank {rank}, and {len(both.states):,} weighted draws worth {effective:,.0f}"]

    def _require_agreement(self, lattice: Vertices, rank: int, log_z: float, error: float) -> None:
        """Truncation can drop a sector, such as a tilt of dimers, from both directions and leave the weights even."""
        finer = WholeLattice.contracted(self.cells, lattice, 0, rank, self.check)
        drawn = self._drawn(finer, self.random, CHECKING_DRAWS, 0)
        if drawn.share and (gain := log_mean(drawn.log_weights) - log_z) > 4 * math.hypot(error, drawn.error):
            raise Doubt(f"trains of rank {rank} gave a log Z that was higher by {gain:.2g}")

    def _drawn(self, train: WholeLattice, random: np.random.Generator, draws: int, share: float) -> Drawn:
        found = Drawn(*train.weighted(random, draws))
        self.highest_log_z = max(self.highest_log_z, log_mean(found.log_weights))
        if found.share < share:
            raise TooFewCount(found.share)
        return found

    def _converged(self, trains: Sequence[WholeLattice], rank: int) -> tuple[Estimates, list[Drawn]]:
        """Doubles the draws until they pass. Half of the chains come from each direction, so R-hat compares those."""
        least = max(FEWEST_DRAWS, min(CHEAP_WORK // (self.plan.cells * rank**2), MOST_DRAWS), 2 * self.options.draws)
        draws = -(-least // (CHAINS * ERROR_BATCHES)) * CHAINS * ERROR_BATCHES // 2
        sides, streams = list[Drawn](), self.random.spawn(2)
        for doubling in count():
            self.options.require_memory(self._memory(draws), "draws")
            began = time.perf_counter()
            sides = self._with_more(sides, trains, streams, draws)
            draws = len(sides[0].states)
            if (share := min(side.share for side in sides)) < LEAST_SHARE:
                raise TooFewCount(share)
            gap, error = (
                log_mean(sides[0].log_weights) - log_mean(sides[1].log_weights),
                math.hypot(*(s.error for s in sides)),
            )
            if abs(gap) > MOST_ERRORS_APART * error:
                raise Doubt(f"log Z from the top and from the bottom differed by {abs(gap):.2g}")
            now = time.perf_counter()
            is_last = doubling == MOST_DOUBLINGS or now + 4 * (now - began) > self.watch.deadline
            if error / 2 < WANTED_ERROR or is_last:
                found = Estimates(self.compilation, self.cells, self._chains(sides))
                if found.answers.converged:
                    return found, sides
                if is_last:
                    raise Doubt(found.answers.complaint())
        raise AssertionError

    def _memory(self, draws: int) -> int:
        return 32 * draws * self.plan.cells * len(self.plan.schedule.sizes)

    def _with_more(
        self, sides: Sequence[Drawn], trains: Sequence[WholeLattice], streams: Sequence[np.random.Generator], draws: int
    ) -> list[Drawn]:
        self._progress(f"{2 * draws:,} draws")
        with ThreadPoolExecutor(2) as pool:
            new = list(pool.map(np.errstate(all="ignore")(self._drawn), trains, streams, [draws] * 2, [0] * 2))
        return list(map(Drawn.joined, sides, new, strict=True)) if sides else new

    def _chains(self, sides: Sequence[Drawn]) -> Ints:
        parts = (zip(*(np.split(each, CHAINS // 2) for each in side), strict=True) for side in sides)
        return np.stack([own[metropolis_chain(logs, self.random)] for part in parts for own, logs in part], axis=1)

    def _first_states(self, lattice: Vertices, chains: int, rank: int) -> Ints:
        """Some lean to each uniform state, so that the chains disagree if there are modes that they cannot leave."""
        pulls = uniform_pulls(self.cells) if self.cells.spread else []
        found = [first_states(self.cells, pull.on(lattice), 1, rank, self.random, self.check) for pull in pulls]
        found.append(first_states(self.cells, lattice, chains - sum(map(len, found)), rank, self.random, self.check))
        if sum(map(len, found)) < chains:
            raise Doubt("it found too few legal assignments to start its chains from")
        return np.concatenate(found)

    def _redraw_patches(self) -> None:
        """Bands go along each axis in turn, and close round a periodic one, so that winding numbers change too."""
        chains, rank, side = CHAINS * (1 + uses_twin(self.model)), self.plan.first_rank, max(self.plan.schedule.shape)
        lattice, height = self.cells.balanced(2 * rank, check=self.check), side
        self.options.require_memory(chains * self.plan.memory(rank), "cells")
        states = self._first_states(lattice, chains, rank)
        seen, taken, test_at = list[Ints](), list[float](), max(80, 2 * self.options.draws // chains)
        while True:
            for view in PATCH_VIEWS:
                for _ in range(-(-side // height)):
                    patch = Patch.at_random(self.cells, view, height, side, self.random)
                    states, share = redrawn_patch(lattice, states, patch, rank, self.random, self.check)
                    taken.append(share)
                seen.append(states)
            self._progress(f"{len(seen):,} steps at rank {rank}")
            # The first steps settle the rank and the height, and are dropped whenever those change.
            if len(seen) <= 8 and np.mean(taken) < LEAST_TAKEN and height > LOWEST_PATCH:
                higher = min(math.ceil(1.5 * rank), PATCH_RANK, self.plan.largest_rank)
                is_cheap = higher > rank and self._affords(higher, 50 * chains, chains)
                rank, height = (higher, height) if is_cheap else (rank, max(height // 2, LOWEST_PATCH))
                seen, taken = [], []
            if len(seen) >= test_at:
                found, test_at = (
                    Estimates(self.compilation, self.cells, np.stack(seen[len(seen) // 8 :])),
                    len(seen) * 6 // 5,
                )
                if not found.answers.converged:
                    self.result, self.last_seen = Result.of(self.model, "mps"), f"; {found.answers.complaint()}"
                    continue
                found.fill(self.result, self.options.draws)
                if not (growth := self._growth(time.perf_counter() - self.began)):
                    break
                test_at = math.ceil(growth * len(seen))
        if self.plan.support.rules and all((each == seen[0]).all() for each in seen):
            self.result = Result.of(self.model, "mps")
            raise Doubt("no patch ever changed, so the rules may keep the chains from other assignments")
        self.result.sampling = {
            "chains": CHAINS,
            "sweeps": len(found.states),
            "warmup": len(seen) - len(found.states),
            "thin": 1,
        }
        self.result.notes.append(
            f"bands of up to {height} rows were redrawn by trains of rank {rank}, and {np.mean(taken):.0%} were taken"
        )
