"""All the chains of one plan: starting them, making them legal, tuning their ladder, and running rounds."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from isaxc.analysis.sampling.costs import Costs, costs, lanes, move_period
from isaxc.analysis.sampling.moves.jumps import MODES, PERIODS, ModeJumps
from isaxc.analysis.sampling.moves.tempering import Ladder, first_ladder
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.sampling.policy import chain_count, measuring_period
from isaxc.analysis.terms.observables import observables, uses_twin
from isaxc.backend.emit import Emitted
from isaxc.compilation import Compilation, Watch
from isaxc.diagnostics import InferenceError, plural
from isaxc.frontend.lowering.observations import given_values
from isaxc.kernels.common import streams
from isaxc.model.expr import volume
from isaxc.model.objects import Bools, Floats, Ints
from isaxc.runtime.chains.shards import CALL_SECONDS, Codes, Driver, concatenated, in_parallel
from isaxc.runtime.estimates.answers import Answers, answers, at_beta
from isaxc.runtime.sampling.chains import SampledChains, SampleShard
from isaxc.runtime.sampling.rounds import Log, Record, Round, RoundSchedule
from isaxc.runtime.violated import no_legal_assignment, violated_statements

SERIES_NUMBERS = 2**18  # what one call may measure
TUNING_SWAPS = (32, 48, 64, 96, 128, 128)  # in each round of tuning
SEARCH_SWEEPS = 2**40  # the numbers of the sweeps that look for a legal start, apart from all that count


class Ensemble(Driver[SampleShard]):
    def __init__(self, compilation: Compilation, betas: Sequence[float], seed: Sequence[int], watch: Watch) -> None:
        plan: GibbsPlan = compilation.plan
        super().__init__(compilation, chain_count(plan, compilation.options))
        if compilation.options.average:  # samples run side by side, each at one place
            self.places = [self.places[seed[1] // len(betas) % len(self.places)]]
        self.plan, self.options, self.betas, self.seed, self.watch = plan, compilation.options, betas, seed, watch
        self.model, self.observed = plan.model, observables(plan.model)
        self.copies = 2 if uses_twin(self.model) else 1
        self.ladder: Ladder | None = first_ladder(plan, betas) if plan.tempering else None
        self.period = measuring_period(plan)
        self.aims: dict[str, Floats] = {}  # the inputs that steer its moves
        self.compile_seconds, self._other_updates = 0.0, 0

    @property
    def temperatures(self) -> int:
        return len(self.ladder.places) if self.ladder else 1

    @property
    def targets(self) -> int:
        return len(self.ladder.targets) if self.ladder else 1

    @property
    def costs(self) -> Costs:
        found = costs(self.plan, self.chains * self.copies, self.temperatures)
        return replace(
            found, measurement=found.measurement * self.targets, marginal_memory=found.marginal_memory * self.targets
        )

    @property
    def thin(self) -> int:
        return self.options.thin or -(-self.costs.thin(self.options.sweeps) // self.period) * self.period

    @property
    def sweep(self) -> int:
        return min((shard.sweep for shard in self.shards), default=0)

    @property
    def updates(self) -> int:
        sweeps = sum(shard.sweep * shard.kept for shard in self.shards)
        return self._other_updates + sweeps * self.copies * self.temperatures * self.plan.updates_per_sweep

    @property
    def program(self) -> Emitted:
        tuned = self.aims | (self.ladder.arrays() if self.ladder else {})
        return replace(self.emitted, inputs=self.emitted.inputs | tuned) if tuned else self.emitted

    def start(self, kept: int | None = None, sweep: int = 0) -> None:
        """New chains, `kept` to a shard, with everything compiled. That time does not count against the limit."""
        began, options, cost = time.perf_counter(), self.options, self.costs
        draws = 8 * options.draws * self.chains * self.targets * self.model.site_count
        is_spared = self.model.reports and options.sweeps  # otherwise the marginals are the answer, or its test
        options.require_memory(cost.memory + draws + (0 if is_spared else cost.marginal_memory), "chains or draws")
        counted = cost.memory + cost.marginal_memory <= options.memory
        size = kept or self.shard_size
        size += -size % lanes(self.plan)
        per_chain = self.targets * sum(volume(each.axes) for each in self.observed.values())
        per_chain += 2 * self.copies * self.temperatures  # the ladder's scores and violations
        capacity = int(np.clip(SERIES_NUMBERS // (self.chains * per_chain), 1, 1024))
        # The estimate of a sweep's cost may be far too low, and nothing says how long a caller's function takes.
        stride = 1 if self.model.externs else max(1, self._sweeps_per_call // 64)
        start_key, key = streams.keys("chains", *self.seed)
        inputs, given = jax.device_put(self.program.inputs), given_values(self.model, options.init)

        def started(place: object, first: int, kept: int) -> SampleShard:
            own = np.arange(first, first + size)
            # Odd chains start with every site alike, so an odd offset keeps a twin from starting where its chain does.
            numbers = np.concatenate([own, own + 2 * self.chains + 1][: self.copies])
            chains = self.chains_at(place, SampledChains, inputs, kept, self.targets, counted)
            chains.start(start_key, numbers, given)
            chains.advance(key, [0, 0, 0, 1], capacity)  # these two only compile
            chains.take_counts()
            return SampleShard(chains, first, kept, key, numbers, capacity, stride, sweep)

        self.spread(started, kept or size, turn=self.seed[1])
        self.compile_seconds += time.perf_counter() - began
        self.watch.deadline += time.perf_counter() - began

    def new_round(self, start: int, sweeps: int, thin: int) -> Round:
        return self.round_of(RoundSchedule(start, sweeps, thin, self.options.draws, self.chains))

    def round_of(self, schedule: RoundSchedule) -> Round:
        counted = [report.value for report in self.model.reports if report.histogram]
        record = partial(Record.empty, schedule, self.observed, counted, bool(self.options.trace))
        logs = [Log([record() for _ in range(self.targets)]) for _ in self.shards]
        return Round(schedule, logs, self.observed, self.ladder)

    def run(self, this: Round, pause_at: float) -> bool:
        """Whether the round is finished."""
        in_parallel(lambda k: this.run(self.shards[k], this.logs[k], self.watch, pause_at), range(len(self.shards)))
        return self.sweep >= this.schedule.end

    def answers(self, this: Round) -> list[Answers]:
        """At each beta, rising."""
        dwell = MODES * PERIODS * move_period(self.plan) if self.plan.uses(ModeJumps) else 1  # until a jump back
        return [
            answers(
                at_beta(self.model, beta), [log.records[k] for log in this.logs], this.schedule, this.observed, dwell
            )
            for k, beta in enumerate(sorted(set(self.betas)))
        ]

    def find_legal(self, run_sweeps: float) -> InferenceError | None:
        """Sweeps until every measured chain obeys the rules, for up to ten times the run. They are not the run's."""
        if not self.plan.support.rules:
            return None
        sweep, length = self.sweep, 2 * self.period
        self._set_sweep(SEARCH_SWEEPS)
        legal = np.concatenate(self.each(SampleShard.energies))[None] != np.inf
        while not self.watch.expired and self.sweep < SEARCH_SWEEPS + max(10 * run_sweeps, 5000):
            self.watch.progress(0, "looking for a legal start")
            if len(energies := self.observe(length, length)["energy"]):
                legal = energies[-1] != np.inf
            if legal.all():
                break
            length = min(2 * length, self._sweeps_per_call)
        spent = self.sweep - SEARCH_SWEEPS
        self._set_sweep(sweep)
        self.take_counts()
        return None if legal.all() else self._still_illegal(legal.all(axis=0), spent)

    def _still_illegal(self, legal: Bools, sweeps: int) -> InferenceError:
        if legal.any():
            message = f"only {legal.sum()} of {len(legal)} chains found a legal assignment in {plural(sweeps, 'sweep')}"
            return InferenceError(message, None, "give more time, or a legal `init`")
        values = self.shards[0].chains.values()
        states = [{name: own[-1, k] for name, own in values.items()} for k in range(min(self.shards[0].kept, 4))]
        nearest = min(states, key=lambda state: sum(each.count for each in violated_statements(self.model, state)))
        return no_legal_assignment(self.model, nearest, sweeps)

    def states(self) -> Codes:
        """Of the coldest chains."""
        return concatenated([shard.chains.states() for shard in self.shards])

    def place(self, states: Codes) -> None:
        for shard in self.shards:
            shard.chains.put_states({name: own[shard.first : shard.first + shard.kept] for name, own in states.items()})

    def take_counts(self) -> dict[str, Ints]:
        return concatenated([shard.chains.take_counts() for shard in self.shards], 2)

    def aim(self, inputs: dict[str, Floats]) -> None:
        self.aims |= inputs
        for shard in self.shards:
            shard.chains.put_inputs(inputs)

    def scale_beta(self, shard: SampleShard, factor: float) -> None:
        scaled = {"ladder.betas": self.ladder.betas} if self.ladder else {"beta": self.model.beta}
        inputs = {name: np.asarray(factor * betas, float) for name, betas in scaled.items()}
        shard.chains.put_inputs(inputs, self.plan.is_packed)

    @contextmanager
    def aside(self, purpose: str, restart: bool = False) -> Iterator[None]:
        """Lends the chains out between rounds, from sweep 0. Afterwards they are as they were."""
        sweep, own_key = self.sweep, self.shards[0].key
        start_key, key = streams.keys(purpose, *self.seed, sweep)
        # With the names and shapes of what was given, a restart needs no new compilation.
        given = given_values(self.model, self.options.init) if restart else {}
        nothing = {name: np.full_like(values, np.nan) for name, values in given.items()}
        for shard in self.shards:
            shard.chains.save()
            shard.sweep, shard.key = 0, key
            if restart:
                shard.chains.start(start_key, shard.numbers, nothing)
        try:
            yield
        finally:
            self._other_updates = self.updates
            for shard in self.shards:
                shard.sweep, shard.key = sweep, own_key
                shard.chains.restore()

    def tune(self, most_sweeps: float) -> None:
        """Moves the temperatures until their swap rates are even, and then measures the steps of log Z between them."""
        swaps = np.array(TUNING_SWAPS) * min(1, most_sweeps / self.period / sum(TUNING_SWAPS))
        lengths = [int(count) for count in swaps if count >= 4] if self.ladder else []
        thin = self.period * (4 if self.plan.is_packed else 1)  # packed sweeps cost far less than measuring
        for number, count in enumerate(lengths, 1):
            self.watch.progress(0, f"tuning a ladder of {self.temperatures} temperatures")
            series = self.observe(count * self.period, thin)
            self.take_counts()
            if self.watch.expired or not self.ladder or np.isnan(series["ladder.score"]).any():
                return
            path = [
                series[f"ladder.{part}"][count * self.period // thin // 2 :].reshape(-1, self.temperatures)
                for part in ("score", "violations")
            ]
            if number == len(lengths):
                self.ladder = self.ladder.with_offsets(*path)
            else:
                self._change_ladder(
                    self.ladder.respaced(self.ladder.swap_chances(*path).mean(axis=0), resize=number in (2, 3, 4))
                )

    def _change_ladder(self, new: Ladder) -> None:
        old, updates = self.ladder, self.updates
        assert old
        self.ladder = new
        if len(new.places) == len(old.places):
            for shard in self.shards:
                shard.chains.put_inputs(new.arrays(), self.plan.is_packed)
            return
        # Each new temperature starts from the chain on the next colder old one, which is at least as legal.
        temperatures, saved = old.places.searchsorted(new.places), []
        for shard in self.shards:
            replica = shard.chains.ladders()["replica"]
            chosen = (replica[:, temperatures] + len(old.places) * np.arange(len(replica))[:, None]).ravel()
            saved.append({name: codes[chosen] for name, codes in shard.chains.codes().items()})
        self.start(self.shards[0].kept, self.sweep)
        self._other_updates += updates - self.updates
        for shard, codes in zip(self.shards, saved, strict=True):
            shard.chains.put(codes)

    @property
    def _sweeps_per_call(self) -> int:
        return max(1, int(CALL_SECONDS * 1e9 / self.costs.sweep))

    def _set_sweep(self, sweep: int) -> None:
        for shard in self.shards:
            shard.sweep = sweep

    def observe(self, sweeps: int, thin: int) -> dict[str, Floats]:
        """Some sweeps outside any round, and their measurements. The caller takes their counts."""
        schedule = RoundSchedule(self.sweep, sweeps, thin, 0, self.chains)

        def run(shard: SampleShard) -> dict[str, Floats]:
            parts = [shard.advance(shard.sweep, shard.sweep, 1)]
            while shard.sweep < schedule.end and not self.watch.expired:
                parts.append(
                    shard.advance(schedule.next_stop(shard, schedule.end), schedule.next_measured(shard.sweep), thin)
                )
            return concatenated(parts)

        found = self.each(run)
        shortest = min(len(each["energy"]) for each in found)
        return concatenated([{name: rows[:shortest] for name, rows in each.items()} for each in found], 2)
