"""`fit` at one point of a scan."""

import math
import time
from collections.abc import Sequence
from threading import Event

import jax
import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.fitting.coordinates import Values
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.batches.grouping import roots_of
from isaxc.batches.learning import FitCompilation
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, ModelError, plural
from isaxc.extras import import_extra
from isaxc.frontend.lowering.examples import blaming_example
from isaxc.kernels.common import streams
from isaxc.model.expr import Derived, Lookup, walk
from isaxc.results import Estimate, Result
from isaxc.runtime.exact.kernels import contradiction
from isaxc.runtime.fitting.ascents import Climber
from isaxc.runtime.fitting.em import CLIMBING_SECONDS, GO_ON, SAVE_SECONDS
from isaxc.runtime.fitting.objective import Objective
from isaxc.runtime.fitting.race import Race, dead_state
from isaxc.runtime.fitting.starts import Starts
lazy from isaxc.runtime.fitting.averaging import Averaging

AVERAGING_SECONDS = 60.0


class OutOfTime(Exception):
    pass


class Fitter(Runner):
    compilation: FitCompilation

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        compilation = self.compilation
        with jax.enable_x64(True), np.errstate(all="ignore"):
            self.objective = Objective(compilation, streams.generator("fit", self.options.seed, point))
        self.climber = Climber(self.objective)
        self.starts = Starts(self.climber)
        self.race: Race | None = None
        self.averaging: Averaging | None = None
        self.climbs = self.objective.is_exact and compilation.batch == compilation.count and not self.options.rate
        default = math.inf if self.options.steps else CLIMBING_SECONDS if self.climbs else AVERAGING_SECONDS
        self.limit, self.began = self.options.time_limit or default, time.perf_counter()
        self.saved_at = self.began

    def run(self) -> list[Result]:
        with jax.enable_x64(True), np.errstate(all="ignore"):
            try:
                route = self._started()
                self.began = time.perf_counter()
                route.run()
                if self.averaging and self.objective.is_exact and not self.doubt:
                    self.averaging.doubt = dead_state(self.objective, self.starts.emissions, self.learned)
                if self.doubt and self.steps != self.options.steps:
                    raise InferenceError(f"not converged after {plural(self.steps, 'step')}: {self.doubt}", None, GO_ON)
            except OutOfTime:
                return [self._out_of_time()]
            except InferenceError as error:
                return [self._result(error)]
        return [self._result(None)]

    def interrupted(self) -> Result:
        return self._result(InferenceError(f"interrupted after {plural(self.steps, 'step')}", None, GO_ON))

    @property
    def steps(self) -> int:
        """Of the start that leads."""
        return len(self.race.leader.curve) if self.race else self.averaging.steps if self.averaging else 0

    @property
    def doubt(self) -> str | None:
        if self.race:
            return self.race.leader.last.doubt
        return self.averaging.doubt if self.averaging else "no step was taken"

    @property
    def learned(self) -> Values:
        if self.averaging:
            return self.objective.coordinates.decode(self.averaging.values)
        return self.race.leader.last.learned if self.race else self.starts.given

    def _started(self) -> Race | Averaging:
        """This compiles the functions, and shows whether the model can give the examples at all."""
        if not self.climbs:
            import_extra("optax", "fit")
            self.averaging = Averaging(self.objective, self.starts.start(0), self._stepped)
            self._require_possible(self.averaging.measure().objective)
            return self.averaging
        if self.compilation.needs_em and not self.climber.by_em:
            raise InferenceError("EM does not apply: Z depends on what is learned", None, "leave out `--method em`")
        self.race = Race(self.climber, self.starts, self._stepped)
        self._require_possible(self.race.leader.last.objective)
        return self.race

    def _require_possible(self, first: float) -> None:
        objective = self.objective
        if objective.faulty and not np.isfinite(first):
            phase, row, log_z = objective.faulty
            example = int(phase.examples[(phase.rows == row).argmax()])
            plan = phase.compilation.plan
            assert isinstance(plan, ExactPlan)
            model = phase.batch.single(row).model
            error = contradiction(model, plan.budget) if log_z == -np.inf else met_undefined(plan.terms)
            if not self.options.examples or (phase.sign < 0 and not self.compilation.is_pseudo):
                raise error
            with blaming_example(example):
                raise error
        if name := objective.without_slope:
            hint = "start from other values; a root, a power or a quotient has no slope at 0"
            raise ModelError(f"the gradient of `{name}` is not finite at its first value", None, hint)

    def _stepped(self) -> None:
        spent, steps = time.perf_counter() - self.began, self.options.steps
        self.watch.progress(self.steps / steps if steps else spent / self.limit, f"step {self.steps:,}")
        if time.perf_counter() > self.saved_at + SAVE_SECONDS:
            self.listener.improved(self.point, self.interrupted())
            self.saved_at = time.perf_counter()
        if spent > self.limit and self.steps != steps:
            raise OutOfTime

    def _out_of_time(self) -> Result:
        if self.race and self.race.finished:
            self.race.notes.append("the time ran out before every start had been tried")
            return self._result(None)
        why = f": {self.doubt}" * bool(self.doubt and not self.options.steps)
        hint = f"give `steps` or a longer `time_limit`; {GO_ON}"
        return self._result(InferenceError(f"the time ran out after {plural(self.steps, 'step')}{why}", None, hint))

    def _parameters(self) -> dict[str, float]:
        """Without those that follow what is learned, or that each example sets."""
        model = self.compilation.model
        reads = (part.array for part in walk(*roots_of(model), into_arrays=True) if isinstance(part, Lookup))
        moving = {array.name for array in reads if isinstance(array, Derived)}.union(self.options.examples or ())
        return {name: value for name, value in model.parameters.items() if name not in moving}

    def _result(self, refusal: InferenceError | None) -> Result:
        chains, is_pseudo = self.objective.chains, self.compilation.is_pseudo
        by_em = self.race and self.race.leader.last.statistics is not None
        method = "gibbs" if chains else "pseudo" if is_pseudo else "em" if by_em else "exact"
        result = Result.of(self.model, method, exact=not (chains or refusal or is_pseudo))
        result.params = self._parameters()
        result.learned = {name: np.array(values) for name, values in self.learned.items()}
        result.refusal = refusal.diagnostics[0] if refusal else None
        result.converged, result.updates = not (self.doubt or refusal), sum(each.updates for each in chains)
        result.notes = [self.doubt] if self.doubt and not refusal else []
        if self.race:
            leader = self.race.leader
            result.trace["log_probability"] = np.array(leader.curve or [leader.last.log_probability])
            result.notes += self.race.notes + self._unbounded(leader.before.learned) * (result.converged and not by_em)
        elif self.averaging and self.averaging.curve:
            steps, logs = np.array(sorted(self.averaging.curve.items())).T
            result.trace["log_probability"] = np.interp(np.arange(max(self.steps, 1)) + 1, steps, logs)
            if chains:
                result.trace["estimated_after"] = steps.astype(int)
                is_known = not chains[0].plan.support.rules
                note = "the log probability is estimated by annealing"
                result.notes.append(note if is_known else f"{note}, up to a constant")
        if not (chains or self.options.examples or refusal):
            result.log_z = Estimate(float(result.trace["log_probability"][-1]), 0.0)
        result.seconds = {"compile": self.began - self.compilation.started, "run": time.perf_counter() - self.began}
        return result

    def _unbounded(self, before: Values) -> list[str]:
        """A note of the arrays that still made strides in the last step."""
        held = {name for name, own in self.model.learning.items() if own.prior or own.l1 or own.l2}
        charts = {
            n: c for n, c in self.objective.coordinates.charts.items() if c.constraint == "real" and n not in held
        }
        changes = {name: abs(self.learned[name] - before[name]) / chart.unit for name, chart in charts.items()}
        moving = " and ".join(f"`{name}`" for name, change in changes.items() if change.max(initial=0) > 0.05)
        return [f"{moving} could grow for ever at almost no gain; `l2` would stop that"] * bool(moving)
