"""All the chains of one plan: starting them, making them legal, tuning their ladder, and running rounds."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from isaxc.analysis.costs import Costs, costs, default_chains, lanes, move_period
from isaxc.analysis.gibbs import GibbsPlan
from isaxc.analysis.ladders import Ladder, first_ladder
from isaxc.analysis.observables import observables, uses_twin
from isaxc.backend.emit import Emitted
from isaxc.model.expr import volume
from isaxc.model.objects import Floats
from isaxc.options import Options
from isaxc.runtime.rounds import Log, Record, Round, Schedule, Watch
from isaxc.runtime.shards import Shard, chains_at, in_parallel, local_places, places, shard_count
from isaxc.runtime.starts import given_values

CALL_NANOSECONDS = 2e8
SERIES_NUMBERS = 2**16  # what one call may measure
TUNING_SWAPS = (32, 48, 64, 96, 128, 128)  # in each round of tuning
SEARCH_SWEEPS = 2**40  # the numbers of the sweeps that look for a legal start, apart from all that count


class Ensemble:
    def __init__(
        self,
        plan: GibbsPlan,
        emitted: Emitted,
        options: Options,
        betas: Sequence[float],
        seed: Sequence[int],
        watch: Watch,
    ) -> None:
        self.plan, self.emitted, self.options, self.seed, self.watch = plan, emitted, options, seed, watch
        self.model, self.observed = plan.model, observables(plan.model)
        self.chains = options.chains or default_chains(plan)
        self.copies = 2 if uses_twin(self.model) else 1
        self.ladder: Ladder | None = first_ladder(plan, betas) if plan.moves.tempering else None
        self.period = move_period(plan) if plan.moves.tempering or plan.moves.clusters else 1
        self.shards: list[Shard] = []
        self.compile_seconds, self._earlier_updates, self._counted_from = 0.0, 0, 0

    @property
    def rungs(self) -> int:
        return len(self.ladder.places) if self.ladder else 1

    @property
    def targets(self) -> int:
        return len(self.ladder.targets) if self.ladder else 1

    @property
    def costs(self) -> Costs:
        found = costs(self.plan, self.chains * self.copies, self.rungs)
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
        sweeps = sum((shard.sweep - self._counted_from) * shard.kept for shard in self.shards)
        return self._earlier_updates + sweeps * self.copies * self.rungs * self.plan.free_sites

    @property
    def program(self) -> Emitted:
        return replace(self.emitted, inputs=self.emitted.inputs | self.ladder.arrays()) if self.ladder else self.emitted

    def start(self, shards: int | None = None, sweep: int = 0) -> None:
        """New chains, with everything compiled. The time that this takes does not count against the limit."""
        began, options, cost = time.perf_counter(), self.options, self.costs
        draws = 8 * options.draws * self.chains * self.targets * self.model.site_count
        options.require_memory(
            cost.memory + draws + (0 if self.model.reports else cost.marginal_memory), "chains or draws"
        )
        counted = cost.memory + cost.marginal_memory <= options.memory
        free = local_places() if self.model.externs else places()
        size = -(-self.chains // (shards or shard_count(self.chains, len(free))))
        size += -size % lanes(self.plan)
        numbers = self.chains * (
            self.targets * sum(volume(each.axes) for each in self.observed.values()) + self.rungs // 4
        )
        capacity = int(np.clip(SERIES_NUMBERS // numbers, 1, 1024))
        keys = np.random.SeedSequence(self.seed).generate_state(4).reshape(2, 2)
        inputs, given = jax.device_put(self.program.inputs), given_values(self.model, options)
        _, point, *strengthenings = self.seed
        origin, firsts = (point, len(strengthenings)), range(0, self.chains, size)

        def started(first: int) -> Shard:
            own = np.arange(first, first + size)
            numbers = np.concatenate([own + copy * 2 * self.chains for copy in range(self.copies)]).astype(np.uint32)
            place = free[(point * len(firsts) + first // size) % len(free)]  # points take the places in turn
            chains = chains_at(place, self.emitted.logic, origin, keys, inputs, numbers, given, counted, capacity)
            return Shard(chains, min(size, self.chains - first), self.targets, capacity, sweep)

        self.shards = []  # the old ones' memory is free for the new
        self.shards, self._counted_from = in_parallel(started, firsts), sweep
        self.compile_seconds += time.perf_counter() - began
        self.watch.deadline += time.perf_counter() - began

    def new_round(self, start: int, sweeps: int, thin: int) -> Round:
        return self.round_of(Schedule(start, sweeps, thin, self.options.draws, self.chains, self._stride))

    def round_of(self, schedule: Schedule) -> Round:
        counted = [report.value for report in self.model.reports if report.histogram]
        logs = [Log([Record.empty(schedule, self.observed, counted) for _ in range(self.targets)]) for _ in self.shards]
        return Round(schedule, logs, self.observed, self.ladder)

    def run(self, this: Round, pause_at: float) -> bool:
        """Whether the round is finished."""
        in_parallel(lambda k: this.run(self.shards[k], this.logs[k], self.watch, pause_at), range(len(self.shards)))
        return self.sweep >= this.schedule.end

    def find_legal(self, most_sweeps: float) -> bool:
        """Sweeps until every measured chain obeys the rules. These sweeps are not counted as the run's."""
        if not self.plan.support.rules:
            return True
        sweep, length, spent, legal = self.sweep, 2 * self.period, 0, False
        self._set_sweep(SEARCH_SWEEPS)
        while not (legal or spent >= most_sweeps or self.watch.expired):
            self.watch.progress(0, "looking for a legal start")
            legal = bool((self._observe(length, length)["energy"] != np.inf).all())
            spent, length = spent + length, min(2 * length, max(self._stride, 1))
        self._set_sweep(sweep)
        return legal

    def tune(self, most_sweeps: float) -> None:
        """Moves the rungs until their swap rates are even, and then measures the steps of log Z between them."""
        swaps = np.array(TUNING_SWAPS) * min(1, most_sweeps / self.period / sum(TUNING_SWAPS))
        lengths = [int(count) for count in swaps if count >= 4] if self.ladder else []
        for number, count in enumerate(lengths, 1):
            self.watch.progress(0, f"tuning a ladder of {self.rungs} rungs")
            series = self._observe(count * self.period, self.period)
            if self.watch.expired or not self.ladder or np.isnan(series["ladder.score"]).any():
                return
            path = [series[f"ladder.{part}"][count // 2 :].reshape(-1, self.rungs) for part in ("score", "violations")]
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
                shard.chains.put({}, {}, new.arrays())
            return
        # Each new rung starts from the chain on the next colder old one, which is at least as legal.
        rungs, saved = old.places.searchsorted(new.places), []
        for shard in self.shards:
            holder = shard.chains.ladders()["holder"]
            chosen = (holder[:, rungs] + len(old.places) * np.arange(len(holder))[:, None]).ravel()
            saved.append({name: codes[chosen] for name, codes in shard.chains.codes().items()})
        self.start(len(self.shards), self.sweep)
        self._earlier_updates = updates
        for shard, codes in zip(self.shards, saved, strict=True):
            shard.chains.put(codes, {}, {})

    @property
    def _stride(self) -> int:
        """Sweeps between looks at the clock. Nothing says how long a caller's function takes."""
        return 1 if self.model.externs else max(1, int(CALL_NANOSECONDS / self.costs.sweep))

    def _set_sweep(self, sweep: int) -> None:
        for shard in self.shards:
            shard.sweep = sweep

    def _observe(self, sweeps: int, thin: int) -> dict[str, Floats]:
        """Some sweeps outside any round, and their measurements."""
        schedule = Schedule(self.sweep, sweeps, thin, 0, self.chains, self._stride)

        def run(shard: Shard) -> dict[str, Floats]:
            parts = [shard.advance(shard.sweep, shard.sweep, 1)]
            while shard.sweep < schedule.end and not self.watch.expired:
                parts.append(
                    shard.advance(schedule.next_stop(shard, schedule.end), schedule.next_measured(shard.sweep), thin)
                )
            shard.take_counts()
            return _merged(parts, np.concatenate)

        found = in_parallel(run, self.shards)
        shortest = min(len(each["energy"]) for each in found)
        return _merged(found, lambda arrays: np.concatenate([array[:shortest] for array in arrays], axis=2))


def _merged(parts: Sequence[Mapping[str, Any]], join: Callable[[list[Any]], Any]) -> dict[str, Any]:
    return {name: join([part[name] for part in parts]) for name in parts[0]}
