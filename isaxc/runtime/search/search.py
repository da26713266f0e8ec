"""The search for the best assignment: whole anneals from afar, then short ones that reheat the best chains."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Event

import jax
import numpy as np

from isaxc.analysis.search.plan import (
    AnnealPlan,
    QuadraticPlan,
    default_chains,
    memory_needed,
    sweep_parts,
    sweep_seconds,
)
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.compilation import Compilation, Listener
from isaxc.kernels.common.streams import generator
from isaxc.kernels.search.cooling import STAGE_SWEEPS, Cooling, Pool, Probe, adapted_penalties, first_penalties
from isaxc.model.objects import Floats, Ints
from isaxc.results import Result
from isaxc.runtime.assignments import measurements_at
from isaxc.runtime.chains.shards import places
from isaxc.runtime.estimates.precision import compares_fractions, require_legal
from isaxc.runtime.program import call
from isaxc.runtime.search.crossover import Crossover
from isaxc.runtime.search.population import LONGEST_SEGMENT, AnnealShard, Population
from isaxc.runtime.search.runner import SearchRunner
from isaxc.runtime.search.scoreboard import Scoreboard
from isaxc.schedules import betas_of

LIKELY_STAGES = 64  # of one probe
SEGMENT_SECONDS = 0.05
PERIOD_SECONDS = 0.5  # the most that the sweeps between two looks at the scores may take
FEWEST_SWEEPS = 50  # that a probe and an anneal need
GRACE_SHARE, GRACE_SECONDS = 0.1, 0.3  # past the time limit, for the last climb
FEWEST_TRACED = 64  # energies of each chain, where `sweeps` has room for them
WHOLE_ANNEALS = (0.05, 0.45)  # shares of the search; what is left goes to reheating
REHEATS = 10
SHORTEST_ROUND = 100  # sweeps
REHEAT = (0.0, 0.7)  # the range of places in the schedule that reheated chains go back to
ELITE = 0.25  # the share of the chains that the others are replaced by


@dataclass(frozen=True)
class Duration:
    """How long a round lasts: some sweeps, or until a time."""

    sweeps: float = math.inf
    until: float = math.inf


class Search(SearchRunner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: AnnealPlan = self.compilation.plan
        cores = 2 if self.sweeps else len(places(self.model, self.plan.device))  # a seed repeats on any number of them
        self.chains = self.options.chains or default_chains(self.plan, cores)
        self.seed, self.random = (self.options.seed, point), generator("annealing", self.options.seed, point)
        core = self.plan.sweeps if isinstance(self.plan.sweeps, QuadraticPlan) else None
        self.crossover = Crossover(core.form.couplings) if core else None
        self.sites = len(core.form.core) - 1 if core else self.model.site_count
        own = -(-self.chains // cores) if self.plan.device == "cpu" else 1  # a GPU sweeps its chains side by side
        self.parts = sweep_parts(self.plan, own)
        self.expected_seconds = sweep_seconds(self.plan, own)  # of a sweep
        longest = min(128, PERIOD_SECONDS / (self.expected_seconds + 1e-9))
        self.period = max(int(min(self.sites**0.5 / (2 if core else 8), longest)), 1)
        self.saving = threading.Lock()
        self.warmup: int | None = None  # sweeps, once the probe has ended
        self.is_rounded, self.is_confirmed = bool(core and core.bits > 16), False
        self.penalties, self.sweep_seconds = np.ones(self.chains), SEGMENT_SECONDS

    def run(self) -> list[Result]:
        self.options.require_memory(memory_needed(self.plan, self.chains), "chains")
        with jax.enable_x64(True):
            try:
                self._start()
                self._search()
                result = self._result(self.kept)
                result.trace |= self.population.trace(self.board.offset) if result.best else {}
            finally:
                self.model.raise_extern_failure()
        return [replace(result, unfinished=self.watch.stop.is_set())]

    def _start(self) -> None:
        self.population = Population(self.compilation, self.chains, self.seed, self.parts)
        self.population.start({})
        self.scattered = self.kept = self.population.best()
        if given := self.given():
            self.population.start(given)
            self.kept = self.population.best()
        # Whatever is compiled for the answer is compiled now, and the kernel's score may lack a constant.
        energy = measurements_at(self.compilation, self.population.values(self.kept.codes), 0)["energy"][0]
        offset = -float(energy + self.kept.score[0]) if self.crossover else 0.0
        self.board = Scoreboard(self.model.objective_sign, offset)
        self.watch.deadline = self.board.began + self.limit
        self._note(self.kept.score, self.kept.violations)

    def _search(self) -> None:
        schedule, start = self.options.schedule, self.kept
        has_rules = bool(self.plan.sweeps.support.rules or self.scattered.violations.any())
        if has_rules and not self.board.improvements and FEWEST_SWEEPS * self.expected_seconds > self.limit:
            self._keep()  # climbing is the quickest way to something legal, and there may be time for no more
        cooling = self._calibrate(has_rules) if self.sites and (has_rules or not schedule) else None
        self.warmup, self.searching_from = self.population.sweeps, time.perf_counter()
        if schedule and self.sites:
            self.population.put(start.codes)
            self._round(partial(betas_of, schedule), self._span(0, 1), np.zeros(self.chains))
        elif cooling:
            self._rounds(cooling)
        self.population.put(self.kept.codes)
        self._keep()

    def _calibrate(self, has_rules: bool) -> Cooling:
        """With rules, each chain tries its own penalty, and a second pass starts from the ones that did best."""
        self.penalties = first_penalties(self.scattered.score, self.sites)
        is_scored = (self.penalties != 1).any()
        passes = (False, True) if has_rules and is_scored and self.most_warmup >= 2 * LIKELY_STAGES else (True,)
        for is_last in passes:
            self.population.put(self.scattered.codes)
            stage = partial(self._stage, LIKELY_STAGES * len(passes))
            probe = Probe(self.scattered, self.penalties, self.sites, stage, self._must_hurry)
            ended = probe.freeze()
            cooling = probe.cooling() if is_last else None
            self._keep()
            if is_scored:
                self.penalties = adapted_penalties(self.penalties, ended, 1, self.random)
        assert cooling
        return cooling

    def _stage(self, stages: int, beta: float) -> Pool | None:
        if self._is_over() or self.population.sweeps >= self.most_warmup:
            return None
        began, affordable = time.perf_counter(), math.inf if self.sweeps else self.limit / 400 / self.sweep_seconds
        share = np.clip(min(affordable, self.most_warmup / stages), 1, STAGE_SWEEPS)
        count = int(min(share, self.most_warmup - self.population.sweeps))
        self.population.each(partial(self._advance, betas=np.full(count, beta), least_betas=np.zeros(self.chains)))
        self.sweep_seconds = (time.perf_counter() - began) / count
        return self.population.now()

    def _must_hurry(self) -> bool:
        return not self.sweeps and self.board.seconds > self.limit / 4

    def _rounds(self, cooling: Cooling) -> None:
        affordable = self.sweeps or (self.watch.deadline - time.perf_counter()) / self.sweep_seconds
        reheats = min(REHEATS, int(affordable * (1 - sum(WHOLE_ANNEALS)) / SHORTEST_ROUND / 4))
        ends = [*np.cumsum(WHOLE_ANNEALS), *np.linspace(sum(WHOLE_ANNEALS), 1, reheats + 1)[1:]] if reheats else [1.0]
        ended = self.kept
        for number, (start, end) in enumerate(zip([0.0, *ends], ends, strict=False)):
            if self._is_over():
                return
            places = np.zeros(self.chains)
            if number < len(WHOLE_ANNEALS):
                self.population.put(self.scattered.codes)
            else:
                pool = Pool.joined([self.kept, ended])
                self.population.put(self._parents(pool).codes, counting=False)
                places = self.random.permutation(np.linspace(*REHEAT, self.chains))
            ended = self._round(lambda shares, _: cooling.at(shares), self._span(start, end), cooling.at(places))

    def _parents(self, pool: Pool) -> Pool:
        if self.crossover and self.crossover.is_useful:
            return pool.rows(np.full(self.chains, pool.ranking[0]))
        return pool.rows(np.resize(pool.ranking[: math.ceil(ELITE * self.chains)], self.chains))

    def _span(self, start: float, end: float) -> Duration:
        if self.sweeps:
            return Duration(sweeps=round(end * self.sweeps) - round(start * self.sweeps))
        return Duration(until=self.searching_from + end * (self.watch.deadline - self.searching_from))

    def _round(self, betas_at: Callable[[Floats, Ints], Floats], span: Duration, least_betas: Floats) -> Pool:
        """One fall of the temperature. `betas_at` gets each sweep's share of the round, and its number."""
        began = time.perf_counter()

        def run(shard: AnnealShard) -> None:
            first, pace = shard.sweeps, self.sweep_seconds
            while (done := shard.sweeps - first) < span.sweeps and not self._is_over():
                if (now := time.perf_counter()) >= span.until:
                    return
                count = int(np.clip(min(SEGMENT_SECONDS, span.until - now) / pace, 1, LONGEST_SEGMENT))
                if self.sweeps:  # whole periods, so that the clock does not decide which states are looked at
                    periods = max(min(count, self.sweeps // FEWEST_TRACED) // self.period, 1)
                    count = min(periods * self.period, int(span.sweeps) - done)
                numbers = done + np.arange(count)
                times = (now - began + pace * np.arange(1, count + 1)) / (span.until - began)
                shares = numbers / max(span.sweeps - 1, 1) if self.sweeps else np.minimum(times, 1)
                self._advance(shard, betas_at(shares, numbers), least_betas)
                shard.note_energies()
                pace = (time.perf_counter() - now) / count

        self.population.each(run)
        ended = self.population.now()
        found = self._keep()
        if np.ptp(self.penalties):
            self.penalties = adapted_penalties(self.penalties, ended, 0.5, self.random)
        return found

    def _advance(self, shard: AnnealShard, betas: Floats, least_betas: Floats) -> None:
        def noted_and_over() -> bool:
            self._note(shard.best.score, shard.best.violations)
            self._save_if_due()
            return self.watch.expired

        shard.advance(betas, self.period, least_betas, self.penalties, noted_and_over)
        noted_and_over()

    def _save_if_due(self) -> None:
        """One thread saves, and the others search on."""
        if self.is_save_due() and self.saving.acquire(blocking=False):
            try:
                self.save(lambda: self._result(self.kept.or_better(self.population.best())))
            finally:
                self.saving.release()

    def _keep(self) -> Pool:
        """Polishes each chain's best since it was last put anywhere, and adds those to what is kept."""
        grace = self.watch.deadline + GRACE_SHARE * self.limit + GRACE_SECONDS
        if self.watch.stop.is_set():
            grace = min(grace, time.perf_counter() + 1)

        def out_of_time() -> bool:
            self._save_if_due()
            return time.perf_counter() > grace

        self.population.each(lambda shard: shard.polish(out_of_time))
        found = self.population.best()
        self._note(found.score, found.violations)
        if self.board.is_undefined:
            self.model.raise_extern_failure()
            raise met_undefined(self.plan.sweeps.terms)
        self.kept = self.kept.or_better(found)
        if self.crossover and self.crossover.is_useful:
            self._cross(self.crossover, found, grace)
        if self.is_rounded and self._is_proved(self.board.best):  # which rounding alone may have done
            series = measurements_at(
                self.compilation, self.population.values(self.kept.codes), int(self.kept.ranking[0])
            )
            self.is_confirmed = self._is_proved(-float(series["energy"][0]))
        return found

    def _cross(self, crossover: Crossover, found: Pool, until: float) -> None:
        top = self.kept.ranking[0]
        spins = self.kept.codes["core"][top]
        for other in found.codes["core"][found.ranking]:
            spins = crossover(spins, other) if time.perf_counter() < until else spins
        self.kept.codes["core"][top] = spins
        self.population.put(self.kept.codes)
        self.kept = self.population.best()
        self._note(self.kept.score, self.kept.violations)

    def _note(self, scores: Floats, violations: Floats) -> None:
        self.board.note(scores, violations)
        done = self.population.sweeps / self.sweeps if self.sweeps else self.board.seconds / self.limit
        self.watch.progress(min(done, 1), str(self.board))

    def _is_proved(self, score: float) -> bool:
        return not self.sites or score >= self.proof

    def _is_over(self) -> bool:
        is_proved = self.is_confirmed if self.is_rounded else self._is_proved(self.board.best)
        is_enough = self.board.best >= self.target or (is_proved and not self.sweeps)
        return self.watch.expired or self.board.is_undefined or is_enough

    def _result(self, kept: Pool) -> Result:
        top, sweeps = int(kept.ranking[0]), self.population.sweeps
        values = self.population.values(kept.rows(np.where(kept.violations == 0, np.arange(self.chains), top)).codes)
        score = 0.0 - float(measurements_at(self.compilation, values, top)["energy"][0])
        if score > -math.inf and any(map(compares_fractions, self.plan.sweeps.support.rules)):
            require_legal(np.asarray(call(self.compilation.emitted, "score", values)))
        return self.result_of(values, top, score, sweeps, sweeps if self.warmup is None else self.warmup, self.sites)
