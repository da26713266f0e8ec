"""Sampling a model: for as many sweeps as were asked for, or with ever stronger moves until it converges.

Choices follow the plan's own estimate of cost and not the clock, so a seed gives the same answer every time.
Only the time limit looks at the clock.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from threading import Event

import jax
import numpy as np

from isaxc.analysis.sampling.costs import FEWEST_MEASUREMENTS, FIRST_THIN
from isaxc.analysis.sampling.moves.patches import PatchRedraws
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.sampling.policy import LADDER_FOR_LOG_Z, foreseen_complaint, stronger, with_ladder
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.compilation import Compilation, Listener, OutOfTime, Runner
from isaxc.diagnostics import InferenceError, UsageError, listed, plural
from isaxc.kernels.common.variables import gather_values, scatter_values
from isaxc.options import DEFAULT_SECONDS
from isaxc.results import Result
from isaxc.runtime.chains.shards import shard_count
from isaxc.runtime.estimates.answers import Answers, doubt, require_comparable
from isaxc.runtime.estimates.unconverged import keep_unconverged
from isaxc.runtime.estimates.wanted import Excess, largest_excess
from isaxc.runtime.multicanonical.handover import HandOver, consider_handing_over, shows_two_phases
from isaxc.runtime.sampling import checkpoints, judging, modes, patience, reporting
from isaxc.runtime.sampling.bridging import Walker
from isaxc.runtime.sampling.controls import Controls
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.modes import Sightings
from isaxc.runtime.sampling.rounds import Round
from isaxc.stored import resuming

FIRST_ROUND_NANOSECONDS = 4e7  # a small model gets more precision than convergence needs, for no visible time
CHECKPOINT_SECONDS = 30.0


class Sampler(Runner):
    watches = shares_cores = True

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.folder = listener.checkpoint_folder()
        self.betas = [each.model.beta for each in group]
        self.models = [each.model for each in group]
        self.ensemble = Ensemble(group[0], self.betas, (self.options.seed, point), self.watch)
        self.chains = min(self.ensemble.chains, len(self.ensemble.places))
        self.round: Round | None = None
        self._walker: Walker | None = None
        self._finished: Round | None = None
        self._found: list[Answers] | None = None  # of the last round that gave any
        self.complaints: list[str] = []  # one for each time that the moves were made stronger
        self.last_seen = "the first round did not finish"
        self.controls = Controls(shares_start=bool(self.options.init))
        each = self.options.time_limit or (math.inf if self.options.sweeps else DEFAULT_SECONDS["infer"])
        self.limit = each * len(group)
        self._spent_updates, self._spent_compiling = 0, 0.0
        self._saved_at, self._may_patch = time.perf_counter(), True
        self._may_strengthen, self._is_refining = self.options.method in ("auto", "sample"), False

    def run(self) -> list[Result]:
        results = [Result.of(model, "gibbs") for model in self.models]
        began = time.perf_counter()
        self.watch.deadline = began + self.limit
        with jax.enable_x64(True):
            try:
                found = self._sample()
                for result, target in zip(results, self._targets(), strict=True):
                    assert self.round
                    reporting.add_answers(result, self.ensemble, self.round, found[target], target)
            except InferenceError as error:
                for result in results:
                    result.refusal, result.next_method = error.diagnostics[0], error.next_method
            finally:
                self.model.raise_extern_failure()
            compiling = self._spent_compiling + self.ensemble.compile_seconds
            running = (time.perf_counter() - began - compiling) / len(results)
            for result, target in zip(results, self._targets(), strict=True):
                self._describe(result, target)
                result.seconds = {"compile": began - self.compilation.started + compiling, "run": running}
            try:
                self._save()
            except OSError as error:  # the answers are far smaller, and may still fit
                results[0].notes.append(f"the last checkpoint was not written: {error.strerror}")
        return results

    def _targets(self) -> list[int]:
        return [int(target) for target in np.unique(self.betas, return_inverse=True)[1]]

    def _sample(self) -> list[Answers]:
        options = self.options
        if not options.sweeps:
            judging.require_irreducible(self.ensemble)
        require_comparable(self.ensemble.chains, options.sweeps)
        places = shard_count(self.ensemble.chains, len(self.ensemble.places))
        self.ensemble.costs.require_time(self.limit, places, options.sweeps)
        if not (this := self._resumed()):
            if complaint := foreseen_complaint(self.ensemble.plan, options):
                self._strengthen(complaint)
            this = self._first_round()
        while True:
            began, first = time.perf_counter(), self.ensemble.sweep
            found = self._finish(this)
            # An extended round has only just run its last part.
            scale = max(this.schedule.sweeps / max(self.ensemble.sweep - first, this.schedule.sweeps / 16), 1)
            found = judging.require_moving(self.ensemble, this, found) if options.sweeps else found
            if found and (any if options.sweeps else all)(each.converged for each in found):
                self.controls.test(self.ensemble, this, found)
                if self.watch.stop.is_set():
                    raise self._stopped()
                for each in found if self.watch.expired else ():
                    each.verdicts |= doubt("the chains agreed, but no time was left to look for modes that they missed")
            seconds = scale * (time.perf_counter() - began)
            if found and (options.sweeps or found[0].converged) and options.log_z and not self.ensemble.ladder:
                self._walk_to_log_z(this, found[0])
            if not (found and (options.sweeps or all(each.converged for each in found))):
                this = self._next_round(this, found, seconds)
            elif (loose := largest_excess(self.model, options, found)) and (
                refined := self._refined(this, found, loose, seconds)
            ):
                this = refined
            else:
                return found

    def _walk_to_log_z(self, this: Round, found: Answers) -> None:
        walker = self._walker = self._walker or Walker(self.ensemble, this.schedule.thin)
        try:
            walker.add_log_z(found, partial(self._is_worth_strengthening, this), self._seconds_to_refine)
        except OutOfTime:
            self.last_seen = walker.last_seen
            raise self._stopped() from None

    def _seconds_to_refine(self) -> float:
        """Once there is an answer, and only `error` is unmet, the default limit is longer."""
        if not self._is_refining:
            self.watch.deadline += self.options.refining_seconds * len(self.models) - self.limit
            self._is_refining = True
        return self.watch.deadline - time.perf_counter()

    def _refined(self, this: Round, found: list[Answers], loose: Excess, seconds: float) -> Round | None:
        """The same round made longer, to meet `error`; or a first round with clusters, if they would be far sooner."""
        growth = loose.next_growth(seconds, self._seconds_to_refine())
        if self._walker and found[0].error_from_log_z > loose.wanted:  # the walks have had all the time there is
            return None
        self.last_seen = f"the error of {loose.name} was {loose.error:.2g}"
        if self._may_strengthen and patience.would_refine_sooner(self.ensemble, this, found[-1], loose.growth):
            starts = self.controls.next_starts(self.ensemble, this, True)
            self._strengthen(f"{self.last_seen} and fell slowly")
            self.controls.aim_moves(self.ensemble)
            return self._first_round(starts)
        return this.lengthened(growth) if growth else None

    def _first_round(self, seen: Sightings | None = None) -> Round:
        ensemble, options = self.ensemble, self.options
        ensemble.start()
        if seen:  # new starts might not find every mode again
            ensemble.place(seen.most_distinct(ensemble.chains).states)
        warmup = options.sweeps // 4 if options.sweeps and options.warmup is None else options.warmup
        ensemble.tune(math.inf if warmup is None else warmup)
        if failure := ensemble.find_legal(options.sweeps or math.inf):
            raise self._stopped() if self.watch.stop.is_set() else failure
        if options.sweeps:
            return ensemble.new_round(warmup or 0, options.sweeps, min(ensemble.thin, options.sweeps))
        # However dear a measurement is, a model that mixes well should not wait long for it.
        thin = options.thin or min(ensemble.thin, FIRST_THIN * ensemble.period)
        cheap = min(int(FIRST_ROUND_NANOSECONDS / ensemble.costs.sweep * thin / ensemble.thin), 8192 * thin)
        sweeps = max(FEWEST_MEASUREMENTS * thin, 0 if options.average else cheap, options.draws)
        settling = sweeps // 4 if seen and ensemble.plan.uses(PatchRedraws) else sweeps  # all but a few sites are warm
        return ensemble.new_round(ensemble.sweep + settling if warmup is None else warmup, sweeps, thin)

    def _finish(self, this: Round) -> list[Answers] | None:
        """The answers at each target, or None if a forbidden assignment was measured."""
        self.round, ensemble = this, self.ensemble
        while not ensemble.run(this, time.perf_counter() + CHECKPOINT_SECONDS) or this.met_undefined:
            if this.met_undefined:
                raise met_undefined(ensemble.plan.terms)
            if self.watch.expired:
                raise self._stopped()
            self._save()
        self._finished = this
        self._has_two_phases = cache(partial(shows_two_phases, ensemble, this))
        if this.met_illegal:
            return None
        self._found = judging.judged_answers(ensemble, this, self._has_two_phases)
        return self._found

    def _next_round(self, this: Round, found: list[Answers] | None, seconds: float) -> Round:
        """A round twice as long, which takes all before it as warm-up; or a first round with stronger moves."""
        ensemble, sweeps = self.ensemble, this.schedule.sweeps
        worst = max(found, key=lambda each: (not each.converged, each.shortfall)) if found else None
        self.last_seen = worst.complaint() if worst else "some chains found no legal assignment"
        needed = 2 * sweeps * (worst.shortfall if worst else math.inf)
        if self.watch.expired:
            raise self._stopped()
        is_stronger = self._is_worth_strengthening(this, needed)
        if patience.is_long(patience.estimated_seconds(ensemble, this, needed)):
            self.last_seen += consider_handing_over(ensemble, this, self.limit, is_stronger, self._has_two_phases)
        if is_stronger:
            self._strengthen(self.last_seen)
        was_annealed = False
        if worst and self.ensemble.plan.uses(PatchRedraws):
            self.controls.note_slow_sites(worst)
            was_annealed = worst.apart and modes.anneal_trapped(ensemble, this)
        starts = self.controls.next_starts(ensemble, this, is_stronger) if found else None
        self.controls.aim_moves(self.ensemble)
        if is_stronger:
            return self._first_round(starts)
        if starts:
            ensemble.place(starts.most_distinct(ensemble.chains).states)
        left = min(self.watch.deadline - time.perf_counter(), 1e9)
        # The controls take the rest.
        affordable = int((0.3 if self.controls.shares_start else 0.8) * left * sweeps / seconds)
        if affordable < sweeps / 2:
            raise self._stopped()
        self._save_if_due()
        # A round that nearly passed lacks only measurements, and spacing them out would give it no more.
        nearly_passed = bool(worst and worst.shortfall <= 2)
        if nearly_passed and ensemble.plan.uses(PatchRedraws) and not starts:  # among so many sites, one often fails
            return this.lengthened(1 + min(affordable / sweeps, 1))
        is_correlated = affordable >= 2 * sweeps and not nearly_passed
        thin = min(2 * this.schedule.thin, ensemble.thin) if is_correlated else this.schedule.thin
        return ensemble.new_round(ensemble.sweep + was_annealed * sweeps // 2, min(2 * sweeps, affordable), thin)

    def _is_worth_strengthening(self, this: Round, sweeps: float) -> bool:
        """In place of so many more sweeps."""
        needed, missed = patience.estimated_seconds(self.ensemble, this, sweeps), bool(self.controls.missed)
        return self._may_strengthen and patience.is_worth_strengthening(
            self.ensemble, self._found or (), needed, self.limit, missed
        )

    def _strengthen(self, complaint: str) -> None:
        self.complaints.append(complaint)
        self._change_plan(stronger(self.ensemble.plan, complaint, self._may_patch))

    def _change_plan(self, plan: GibbsPlan) -> None:
        old, began = self.ensemble, time.perf_counter()
        compilation = replace(self.compilation, plan=plan, origin=(*old.origin, 0), _emitted=[])
        self.ensemble = Ensemble(compilation, self.betas, (*old.seed, len(self.complaints)), self.watch)
        self._spent_updates += old.updates
        self._spent_compiling += old.compile_seconds + time.perf_counter() - began
        self.round = self._walker = None

    def _stopped(self) -> InferenceError:
        done = self.ensemble.sweep
        if self.watch.stop.is_set():
            message, hint = f"interrupted after {plural(done, 'sweep')}", "`--resume FOLDER` goes on from here"
        elif self.options.sweeps:
            message = f"the time ran out after {plural(done, 'sweep')}"
            hint = "raise `time_limit`, or go on with `--resume FOLDER`"
        else:
            moves = " with " + listed(names) if (names := self.ensemble.plan.move_names) else ""
            what = "not precise enough" if self._is_refining else "not converged"
            message = f"{what} within the time limit, after {plural(done, 'sweep')}{moves}: {self.last_seen}"
            hint = "raise `time_limit` and go on with `--resume FOLDER`, or give `sweeps` to see the chains as they are"
        if self.options.examples or self.options.average:  # they cannot be resumed
            hint = "raise `time_limit`, or give `sweeps`"
        return InferenceError(message, None, hint)

    def _describe(self, result: Result, target: int) -> None:
        ensemble = self.ensemble
        reporting.add_history(result, ensemble, self.round, self._finished, target)
        if (self.complaints or ensemble.ladder) and target == self._targets()[0]:
            result.program = ensemble.program
        if ensemble.shards:
            result.updates = (self._spent_updates + ensemble.updates) // len(self.models)
        if result.refusal and self._found:
            keep_unconverged(result, self.options, self._found[target].marginals, self._found[target].failed_sites)
        elif result.refusal and self.round and self.watch.expired:
            keep_unconverged(result, self.options, reporting.rough_marginals(ensemble, self.round, target), None)

    @cached_property
    def _identity(self) -> dict[str, object]:
        return resuming.identity(self.model.declared, self.betas, vars(self.options))

    def _save_if_due(self) -> None:
        if time.perf_counter() > self._saved_at + CHECKPOINT_SECONDS / 2:
            self._save()

    def _save(self) -> None:
        self._saved_at = time.perf_counter()
        if self.folder and self.round:
            header = {
                "run": self._identity,
                "complaints": self.complaints,
                "may_patch": self._may_patch,
                "asked": self.options.sweeps,
                "ladder_for_log_z": LADDER_FOR_LOG_Z in self.ensemble.plan.reasons,
                "controls": checkpoints.capture_controls(self.controls),
            }
            state = checkpoints.capture(self.ensemble, self.round)
            saved = checkpoints.regrouped(header | state, partial(scatter_values, self.model.gathered))
            resuming.save(resuming.checkpoint_path(self.folder, self.point), saved)

    def _resumed(self) -> Round | None:
        folder, sweeps = self.options.resume, self.options.sweeps
        if not folder:
            return None
        if not (saved := resuming.saved_run(folder, self.point, self.model.declared, self.betas, vars(self.options))):
            return None
        if "multicanonical" in saved:
            raise HandOver("the run that it resumes had turned to `multicanonical`")
        saved = checkpoints.regrouped(saved, partial(gather_values, self.model.gathered))
        if saved.get("ladder_for_log_z", self.options.log_z) and not self.ensemble.ladder:
            self._change_plan(with_ladder(self.ensemble.plan, self._may_strengthen))
        self._may_patch = saved.get("may_patch", not saved["complaints"])  # earlier releases added other moves
        for complaint in saved["complaints"]:
            self._strengthen(complaint)
        this = checkpoints.restore(saved, self.ensemble)
        if not checkpoints.measures_alike(saved, self.ensemble, this):
            raise resuming.another_model(folder)
        if "controls" in saved:
            self.controls = checkpoints.restore_controls(saved["controls"])
        self.controls.aim_moves(self.ensemble)
        if not (sweeps and (sweeps != saved["asked"] or resuming.is_complete(folder))):
            return this
        if undone := this.schedule.end - max(self.ensemble.shards[0].sweep, this.schedule.start):
            if sweeps == saved["asked"]:  # a finished run whose reports must be measured afresh
                return this
            message = f"the run in `{folder}` has {undone:,} sweeps still to do"
            raise UsageError(message, None, "resume it first with its own `sweeps`")
        return this.extended(sweeps, self.options.draws)
