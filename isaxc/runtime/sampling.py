"""Sampling one point of a scan: for as many sweeps as were asked for, or until the answers converge."""

from __future__ import annotations

import time
from collections.abc import Sequence

import jax
import numpy as np

from isaxc.analysis.costs import costs, default_chains
from isaxc.analysis.gibbs import GibbsPlan
from isaxc.analysis.observables import observables, uses_twin
from isaxc.analysis.terms import met_undefined
from isaxc.compiler import DEFAULT_SECONDS, Compilation
from isaxc.diagnostics import InferenceError, in_bytes
from isaxc.frontend.observations import given_sites
from isaxc.model.expr import volume
from isaxc.results import Result, widened
from isaxc.runtime.answers import Answers, answers
from isaxc.runtime.rounds import Record, Schedule, Watch, run_round
from isaxc.runtime.shards import Shard, compiling, in_parallel, kernels_for, shard_count

CALL_NANOSECONDS = 2e8
SERIES_NUMBERS = 2**15  # what one call may measure
FIRST_ROUND_NANOSECONDS = 1e8  # a small model gets more precision than convergence needs, for no visible time
FEWEST_MEASUREMENTS = 128


class Sampler:
    def __init__(self, compilation: Compilation, plan: GibbsPlan, point: int, watch: Watch) -> None:
        self.compilation, self.point, self.watch = compilation, point, watch
        self.plan, self.model, self.options = plan, compilation.model, compilation.options
        self.chains = self.options.chains or default_chains(self.plan)
        self.copies = 2 if uses_twin(self.model) else 1
        self.costs = costs(self.plan, self.chains * self.copies)
        self.observed = observables(self.model)
        self.shards: list[Shard] = []
        self.result = Result(self.model.parameters, {v.name: v for v in self.model.variables}, "gibbs")

    def run(self) -> Result:
        result = self.result
        try:
            self._refuse_if_hopeless()
            with jax.enable_x64(True):
                self._start()
                started = time.perf_counter()
                result.seconds["compile"] = started - self.compilation.started
                limit = self.options.time_limit or (np.inf if self.options.sweeps else DEFAULT_SECONDS["infer"])
                self.watch.deadline = started + limit
                try:
                    self._fixed_length(self.options.sweeps) if self.options.sweeps else self._until_converged()
                finally:
                    result.seconds["run"] = time.perf_counter() - started
                    self._keep_state()
        except InferenceError as error:
            result.refusal = error.diagnostics[0]
        return result

    def _refuse_if_hopeless(self) -> None:
        if rule := self.plan.freezing_rule:
            message = "this rule ties sites together, so changing one at a time may not reach every legal assignment"
            raise InferenceError(message, rule.span, "soften it into a `score`")
        if self.chains == 1 and not self.options.sweeps:
            raise InferenceError(
                "one chain can never be shown to have converged", None, "give `sweeps`, or more chains"
            )
        draws = self.options.draws * self.chains * self.model.site_count * 8
        needed = self.costs.memory + draws + (0 if self.model.reports else self.costs.marginal_memory)
        if needed > self.options.memory:
            message = f"this needs {in_bytes(needed)} of memory, over the limit of {in_bytes(self.options.memory)}"
            raise InferenceError(message, None, "use fewer chains or draws, or raise `memory_limit`")

    def _start(self) -> None:
        emitted = self.compilation.emitted
        given: dict[str, np.ndarray] = {}
        for variable, positions in given_sites(self.model, self.options.init or {}, "init"):
            given[variable.name] = np.where(
                positions >= 0, variable.domain.numbers[positions], given.get(variable.name, np.nan)
            )
        counted = not self.model.reports or self.costs.memory + self.costs.marginal_memory <= self.options.memory
        size = -(-self.chains // shard_count(self.chains))
        numbers = self.chains * sum(volume(each.axes) for each in self.observed.values())
        capacity = int(np.clip(SERIES_NUMBERS // numbers, 1, 1024))
        inputs = jax.device_put(emitted.inputs)
        with compiling:
            kernels = kernels_for(emitted.logic)
            for first in range(0, self.chains, size):
                seed, own, kept = (
                    (self.options.seed, self.point),
                    range(first, first + size),
                    min(size, self.chains - first),
                )
                self.shards.append(Shard(kernels, inputs, seed, own, kept, self.copies == 2, given, counted, capacity))
                self.shards[-1].advance(0, 0, 1)
                self.shards[-1].take_tallies()

    def _schedule(self, warmup: int, sweeps: int, thin: int) -> Schedule:
        stride = max(1, int(CALL_NANOSECONDS / self.costs.sweep))
        return Schedule(self.shards[0].sweep + warmup, sweeps, thin, self.options.draws, self.chains, stride)

    def _fixed_length(self, sweeps: int) -> None:
        warmup = sweeps // 4 if self.options.warmup is None else self.options.warmup
        thin = self.options.thin or min(self.costs.thin, max(1, sweeps // 4))
        found = self._round(self._schedule(warmup, sweeps, thin), "")
        if found is None:
            raise InferenceError(
                "a measured assignment was forbidden", None, "give a longer `warmup`, or a legal `init`"
            )
        self._accept(found)
        if not found.converged:
            self.result.notes.append("one chain is never converged" if self.chains == 1 else found.complaint())

    def _until_converged(self) -> None:
        """Rounds double in length, and each takes all before it as warm-up."""
        thin = self.options.thin or self.costs.thin
        cheap = min(int(FIRST_ROUND_NANOSECONDS / self.costs.sweep), 8192 * thin)
        sweeps = max(FEWEST_MEASUREMENTS * thin, cheap, self.options.draws)
        warmup = sweeps if self.options.warmup is None else self.options.warmup
        seen = "the first round did not finish"
        while True:
            started = time.perf_counter()
            found = self._round(self._schedule(warmup, sweeps, thin), seen)
            if found and found.converged:
                self._accept(found)
                return
            seen = found.complaint() if found else "some chains found no legal assignment"
            now = time.perf_counter()
            affordable = int(0.9 * min(self.watch.deadline - now, 1e9) * (warmup + sweeps) / (now - started))
            if affordable < sweeps:
                raise self._out_of_time(seen)
            warmup, sweeps = 0, min(2 * sweeps, affordable)

    def _round(self, schedule: Schedule, seen: str) -> Answers | None:
        """None if a forbidden assignment was measured."""
        counted = [report.value for report in self.model.reports if report.histogram]
        records = in_parallel(lambda shard: run_round(shard, schedule, self.observed, counted, self.watch), self.shards)
        self.result.sampling = {
            "chains": self.chains,
            "sweeps": schedule.sweeps,
            "warmup": schedule.start,
            "thin": schedule.thin,
        }
        self._keep_trace(records, schedule)
        if any(record.undefined for record in records):
            raise met_undefined(self.plan.terms)
        if not all(record.finished for record in records):
            raise self._out_of_time(seen)
        if any(record.illegal for record in records):
            return None
        self.records = records
        return answers(self.model, records, schedule, self.observed)

    def _accept(self, found: Answers) -> None:
        result = self.result
        result.converged, result.energy, result.reports = found.converged, found.energy, found.reports
        if self.options.sweeps or found.marginals_converged:
            result.marginals = found.marginals
        if self.options.draws:
            by_shard = [
                {name: np.stack([draw[name] for draw in record.draws], 1) for name in result.variables}
                for record in self.records
            ]
            result.draws = _joined(by_shard)

    def _keep_trace(self, records: Sequence[Record], schedule: Schedule) -> None:
        if all(record.trace for record in records):
            traces = [np.concatenate(record.trace) for record in records]
            length = min(map(len, traces))
            sweeps = schedule.first_measured + 1 + schedule.thin * schedule.trace_step * np.arange(length)
            self.result.trace = {"energy": np.concatenate([trace[:length].T for trace in traces]), "sweep": sweeps}

    def _keep_state(self) -> None:
        self.result.final = _joined([shard.values() for shard in self.shards])
        self.result.updates = (
            sum(shard.sweep * shard.kept for shard in self.shards) * self.copies * self.plan.free_sites
        )

    def _out_of_time(self, seen: str) -> InferenceError:
        done = min(shard.sweep for shard in self.shards)
        if self.watch.stop.is_set():
            return InferenceError(f"interrupted after {done:,} sweeps")
        if self.options.sweeps:
            return InferenceError(
                f"the time ran out after {done:,} sweeps", None, "raise `time_limit`, or lower `sweeps`"
            )
        hint = "raise `time_limit`; or give `sweeps` to see what the chains hold, converged or not"
        return InferenceError(f"not converged within the time limit, after {done:,} sweeps: {seen}", None, hint)


def _joined(by_shard: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: widened(np.concatenate([part[name] for part in by_shard])) for name in by_shard[0]}
