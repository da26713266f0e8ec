"""A multicanonical run: learn the weights, sample with them fixed, and learn again if they turn out to be poor."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import Any

import numpy as np

from isaxc.analysis.multicanonical.plan import MulticanonicalPlan
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, plural
from isaxc.frontend.lowering.observations import given_values
from isaxc.kernels.common.host import core_count
from isaxc.kernels.common.params import ParamsError
from isaxc.kernels.common.streams import generator
from isaxc.kernels.multicanonical import learning
from isaxc.kernels.multicanonical.weights import ScoreWeights
from isaxc.model.objects import Floats
from isaxc.options import DEFAULT_SECONDS
from isaxc.results import Estimate, Result
from isaxc.runtime.assignments import site_positions
from isaxc.runtime.estimates.answers import Answers, require_comparable
from isaxc.runtime.estimates.precision import require_weighable
from isaxc.runtime.estimates.unconverged import keep_unconverged
from isaxc.runtime.estimates.wanted import largest_excess
from isaxc.runtime.multicanonical import checkpoints
from isaxc.runtime.multicanonical.counting import log_legal_count
from isaxc.runtime.multicanonical.density import has_levels
from isaxc.runtime.multicanonical.production import FEWEST_BLOCKS, Pace, Production
from isaxc.runtime.native import compiled_loops, compiled_module
from isaxc.stored import resuming

CHECKPOINT_SECONDS = 30.0
FIRST_TEST = 4  # round trips of each chain, by the estimate
BETWEEN_TESTS = 1.2  # times the sweeps so far
WARMUP_SWEEPS = 64, 2**16  # the fewest and the most, for which the final weights are tried before they count


class Multicanonical(Runner):
    watches = True

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: MulticanonicalPlan = self.compilation.plan
        self.group, self.betas, self.folder = group, [each.model.beta for each in group], listener.checkpoint_folder()
        each = self.options.time_limit or (math.inf if self.options.sweeps else DEFAULT_SECONDS["infer"])
        self.limit, self.asked = each * len(group), self.options.sweeps
        self.walkers: Any = None
        self.learner: learning.WangLandau | None = None
        self.production: Production | None = None
        self.log_legal: Estimate | None = None
        self.found: list[Answers] = []  # at the last test
        self.done_before = 0  # sweeps of the run that this one resumes
        self.next_test, self.began, self.saved_at = 0, 0.0, time.perf_counter()

    def run(self) -> list[Result]:
        results = [Result.of(each.model, "multicanonical") for each in self.group]
        logic = self.compilation.emitted.logic
        self.options.require_memory(self.plan.walkers * self.plan.walker_bytes, "chains")
        random = generator("multicanonical", self.options.seed, self.point)
        with ThreadPoolExecutor(min(self.plan.walkers, core_count())) as pool, np.errstate(all="ignore"):
            self.walkers = compiled_module(logic, "run_walk").Walkers(
                self.plan.arrays, lambda entry: compiled_loops(logic, entry)[1], random, self.plan.walkers, pool.map
            )
            self.began = time.perf_counter()
            self.watch.deadline = self.began + self.limit
            try:
                self._accept(results, self._sample())
            except InferenceError as error:
                results = [replace(result, refusal=error.diagnostics[0]) for result in results]
                for result, own in zip(results, self.found, strict=False):
                    keep_unconverged(result, self.options, own.marginals, None)
        for result in results:
            self._describe(result)
            running = (time.perf_counter() - self.began) / len(results)
            result.seconds = {"compile": self.began - self.compilation.started, "run": running}
        try:
            self._save()
        except OSError as error:
            results[0].notes.append(f"the last checkpoint was not written: {error.strerror}")
        return results

    def _sample(self) -> list[Answers]:
        require_comparable(self.plan.chains, self.asked)
        self._resume()
        self.log_legal = log_legal_count(self.plan, self.options, self.point, self.watch.stop)
        while True:
            self.production = production = self.production or self._learn()
            while production.sweeps < (end := self.asked or self.next_test) and not self.watch.expired:
                production.advance(self.walkers, min(production.pace.block, (self.asked or 2**62) - production.sweeps))
                self._note(f"{plural(production.trips, 'round trip')} in energy")
            is_cut_short = production.sweeps < end and (self.asked or self.watch.stop.is_set())
            if is_cut_short or not production.partitions.taken:
                raise self._stopped(None)
            self.found = found = production.answers(self.log_legal)
            if self.asked:
                return found
            if all(each.converged for each in found):
                if not (growth := self._growth_for_error(found)):
                    return found
                self.next_test = math.ceil(growth * production.sweeps)
                continue
            if self.watch.expired:
                raise self._stopped(found)
            self.next_test = math.ceil(BETWEEN_TESTS * production.sweeps)
            if production.is_uneven():
                assert self.learner
                self.learner.begin_stage(production.weights, 2 * self.learner.lesson)
                self.production = None

    def _growth_for_error(self, found: Sequence[Answers]) -> float | None:
        """How many times as long the run must be to meet `error`, if it must and there is time."""
        assert self.production
        if not (loose := largest_excess(self.model, self.options, found)):
            return None
        self.limit, now = self.options.refining_seconds * len(self.group), time.perf_counter()
        self.watch.deadline = self.began + self.limit
        spent = (now - self.began) * self.production.sweeps / self.walkers.done
        return loose.next_growth(spent, self.watch.deadline - now)

    def _learn(self) -> Production:
        walkers, options = self.walkers, self.options
        self.learner = learner = self.learner or learning.first_lesson(walkers, self._first_weights())
        most = max(options.sweeps, learning.FEWEST_LEARNING) if options.sweeps else math.inf
        while not learner.is_settled and walkers.done < (most if options.warmup is None else options.warmup):
            self._note(f"learning the weights, in lessons of {learner.lesson:,} sweeps")
            self._require_time()
            learner.step(walkers)
        weights, trip = learning.final_weights(walkers, learner), learner.trip_sweeps()
        scores, longest = list[Floats](), self.plan.arrays["longest_walk"]
        sweeps = int(np.clip(max(trip / 2, 2**16 / self.model.site_count), *WARMUP_SWEEPS))
        for start in range(0, sweeps, longest):
            self._require_time()
            scores.append(walkers.walk(weights, min(longest, sweeps - start))[0])
        pace = Pace.of(self.plan, options, trip)
        # Each time that learning is taken up again, its result gets longer to prove itself.
        self.next_test = max(FEWEST_BLOCKS * pace.block, int(FIRST_TEST * trip), self.next_test)
        return Production(self.group, weights, pace, has_levels(weights, np.concatenate(scores)))

    def _first_weights(self) -> ScoreWeights:
        given = site_positions(self.model, given_values(self.model, self.options.init))[0]
        try:
            weights = learning.first_weights(self.walkers, max(self.betas), given, self._require_time)
        except ParamsError as error:
            raise InferenceError(str(error), None, "use `tempering`") from None
        largest = np.abs([weights.low, weights.high]).max()
        if not largest < 1e29:
            raise met_undefined(self.plan.terms)
        require_weighable(max(self.betas), largest)
        return weights

    def _note(self, doing: str) -> None:
        now, production = time.perf_counter(), self.production
        share = production.sweeps / self.asked if production and self.asked else 0
        self.watch.progress(share if self.limit == math.inf else 1 - (self.watch.deadline - now) / self.limit, doing)
        if now > self.saved_at + CHECKPOINT_SECONDS:
            self._save()

    def _require_time(self) -> None:
        if self.watch.expired:
            raise self._stopped(None)

    def _stopped(self, found: Sequence[Answers] | None) -> InferenceError:
        done = plural(self.walkers.done, "sweep")
        if self.watch.stop.is_set():
            return InferenceError(f"interrupted after {done}", None, "`--resume FOLDER` goes on from here")
        if found:
            why = max(found, key=lambda each: (not each.converged, each.shortfall)).complaint()
        else:
            why = "some sweeps were still to do" if self.production else "the weights were still being learned"
        message = f"`multicanonical` did not converge within the time limit, after {done}: {why}"
        resumes = "" if self.options.examples else " and go on with `--resume FOLDER`"
        return InferenceError(message, None, f"raise `time_limit`{resumes}")

    def _accept(self, results: Sequence[Result], found: Sequence[Answers]) -> None:
        assert self.production
        density = self.production.density.result(self.log_legal or Estimate(0.0, 0.0))
        for result, own in zip(results, found, strict=True):
            result.converged, result.energy, result.log_z = own.converged, own.energy, own.log_z
            result.reports, result.marginals, result.marginal_errors = own.reports, own.marginals, own.marginal_errors
            result.density_of_states = density
            if not own.converged:
                result.notes.append("one chain is never converged" if self.plan.chains == 1 else own.complaint())
            if not self.log_legal:
                result.notes.append("the density of states gives shares of the legal assignments; `log_z` counts them")

    def _describe(self, result: Result) -> None:
        """What a refused run keeps too."""
        result.updates = (
            (self.walkers.done - self.done_before) * self.plan.walkers * self.plan.free_sites // len(self.group)
        )
        if production := self.production:
            warmup, chains = self.walkers.done - production.sweeps, self.plan.chains
            result.sampling = {"chains": chains, "sweeps": production.sweeps, "warmup": warmup}
            result.sampling |= {"thin": production.pace.thin, "round_trips": production.trips}
            if result.params["beta"] == self.betas[0] and production.sweeps:
                sweeps = warmup + 1 + production.trace_step * np.arange(len(production.trace))
                result.trace = {"energy": -production.trace.T[:chains], "sweep": sweeps}

    def _save(self) -> None:
        self.saved_at = time.perf_counter()
        if self.folder and self.learner:
            contents = {
                "run": resuming.identity(self.model.declared, self.betas, vars(self.options)),
                "schedule": {"chains": self.plan.chains, "sweeps": self.asked, "next_test": self.next_test},
                "multicanonical": checkpoints.capture(self.walkers, self.learner, self.production),
            }
            resuming.save(resuming.checkpoint_path(self.folder, self.point), contents)

    def _resume(self) -> None:
        """`sweeps` finishes the run that asked for as many, and otherwise adds to what was done."""
        if not (folder := self.options.resume):
            return
        saved = resuming.saved_run(folder, self.point, self.model.declared, self.betas, vars(self.options))
        if not saved or "multicanonical" not in saved:  # that run may still have been with the sampler
            return
        self.learner, self.production = checkpoints.restore(saved["multicanonical"], self.walkers, self.group)
        self.done_before = self.walkers.done
        self.next_test, was = saved["schedule"]["next_test"], saved["schedule"]["sweeps"]
        if self.asked and self.production:
            done = self.production.sweeps
            self.asked = was if was and done < was else done + self.asked
