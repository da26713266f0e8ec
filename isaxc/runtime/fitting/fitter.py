"""`fit` at one point of a scan."""

import math
import time
from collections.abc import Sequence
from itertools import islice
from threading import Event

import jax
import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.batches.grouping import roots_of
from isaxc.batches.learning import FitCompilation
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, ModelError, plural
from isaxc.frontend.lowering.examples import blaming_example
from isaxc.kernels.common import streams
from isaxc.model.expr import Derived, Lookup, walk
from isaxc.results import Estimate, Result
from isaxc.runtime.exact.kernels import contradiction
from isaxc.runtime.fitting import adam
from isaxc.runtime.fitting.adam import Round
from isaxc.runtime.fitting.lbfgs import CONVERGED, climb
from isaxc.runtime.fitting.objective import Objective, Point

CLIMBING_SECONDS, AVERAGING_SECONDS = 600.0, 60.0
SAVE_SECONDS = 10.0
RUNAWAY = 1e12  # times the size of the first values
NUDGE = 0.01
REPEATS = 4  # of the last test with new chains
ESTIMATES_PER_ROUND = 3  # of the log probability, where that needs annealing
STUCK = "new chains disagree with the persistent ones, which may be stuck; `thin` sets the sweeps of a step"
TOO_FEW = "there were too few steps to tell"
GO_ON = "the values so far are kept: go on from them with `--data FOLDER/fitted.npz`"


class Fitter(Runner):
    compilation: FitCompilation

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.random, compilation = streams.generator("fit", self.options.seed, point), self.compilation
        self.objective = Objective(compilation, self.random)
        self.values, self.last_change, self.steps = self.objective.start, 0 * self.objective.start, 0
        self.curve: dict[int, float] = {}  # the log probability after some of the steps
        self.doubt: str | None = "no step was taken"
        self.climbs = self.objective.is_exact and compilation.batch == compilation.count and not self.options.rate
        default = math.inf if self.options.steps else CLIMBING_SECONDS if self.climbs else AVERAGING_SECONDS
        self.limit, self.began = self.options.time_limit or default, time.perf_counter()
        self.saved_at = self.began

    def run(self) -> list[Result]:
        with jax.enable_x64(True), np.errstate(all="ignore"):
            try:
                first = self._first_point()
                self.began = time.perf_counter()
                self._climb(first) if self.climbs else self._average()
                if self.doubt and self.steps != self.options.steps:
                    raise InferenceError(f"not converged after {plural(self.steps, 'step')}: {self.doubt}", None, GO_ON)
            except InferenceError as error:
                return [self._result(error)]
        return [self._result(None)]

    def interrupted(self) -> Result:
        return self._result(InferenceError(f"interrupted after {plural(self.steps, 'step')}", None, GO_ON))

    def _first_point(self) -> Point:
        """It compiles every function, and shows whether the model can give the examples at all."""
        objective = self.objective
        self.shown = np.sort(next(objective.minibatches())) if objective.chains else None
        first = self._measure()
        if objective.faulty:
            phase, row, log_z = objective.faulty
            example = int(phase.examples[(phase.rows == row).argmax()])
            plan = phase.compilation.plan
            assert isinstance(plan, ExactPlan)
            model = phase.batch.single(row).model
            error = contradiction(model, plan.budget) if log_z == -np.inf else met_undefined(plan.terms)
            if not self.options.examples or phase.sign < 0:
                raise error
            with blaming_example(example):
                raise error
        if not np.isfinite(first.gradient).all():
            names = [name for name, part in objective.named(first.gradient).items() if not np.isfinite(part).all()]
            hint = "start from other values; a root, a power or a quotient has no slope at 0"
            raise ModelError(f"the gradient of `{names[0]}` is not finite at its first value", None, hint)
        return first

    def _measure(self) -> Point:
        point = self.objective.at(self.values, self.shown, afresh=1)
        self.curve[self.steps] = point.log_probability
        return point

    def _stepped(self) -> bool:
        """Counts a step, and says whether another may follow."""
        self.steps += 1
        spent, steps = time.perf_counter() - self.began, self.options.steps
        self.watch.progress(self.steps / steps if steps else spent / self.limit, f"step {self.steps:,}")
        if abs(self.values).max() > RUNAWAY * max(abs(self.objective.start).max(), 1):
            hint = "normalise what is learned, as in `exp(a[k]) / sum(exp(a[j]) for j)`, or give examples of variables"
            raise InferenceError("the log probability grows without bound", None, hint)
        if time.perf_counter() > self.saved_at + SAVE_SECONDS:
            self.listener.improved(self.point, self.interrupted())
            self.saved_at = time.perf_counter()
        if spent > self.limit and self.steps != steps:
            message = f"the time ran out after {plural(self.steps, 'step')}" + f": {self.doubt}" * (not steps)
            raise InferenceError(message, None, f"give `steps` or a longer `time_limit`; {GO_ON}")
        return self.steps != steps

    def _climb(self, best: Point) -> None:
        self.doubt = _steep(best)
        best = self._climb_from(best, -math.inf) or best
        # With hidden variables, a symmetric start is a saddle, where the gradient is 0 too.
        while self.compilation.has_hidden and not self.doubt and self.steps != self.options.steps:
            nudged = self.objective.at(best.values + NUDGE * self.random.standard_normal(len(best.values)))
            to_beat = best.objective + CONVERGED * max(abs(best.objective), 1)
            if not (nudged.is_finite and (found := self._climb_from(nudged, to_beat))):
                break
            best = found

    def _climb_from(self, before: Point, to_beat: float) -> Point | None:
        """The last step that it took. Only those above `to_beat` are taken."""
        taken = None
        for point in climb(self.objective, before):
            if point.objective > to_beat:
                taken, self.values, self.doubt = point, point.values, _steep(point)
                self.curve[self.steps + 1], self.last_change = point.log_probability, point.values - before.values
                if not self._stepped():
                    break
            elif time.perf_counter() - self.began > self.limit:
                break
            before = point
        return taken

    def _average(self) -> None:
        self.doubt = TOO_FEW
        rate = self.options.rate or adam.DEFAULT_RATE
        self._average_rounds(rate)
        while self._can_sweep_more():
            for chains in self.objective.chains:
                chains.sweeps *= 4
            self._average_rounds(rate := rate / 2)

    def _can_sweep_more(self) -> bool:
        return self.doubt == STUCK and not (self.options.steps or self.options.thin)

    def _average_rounds(self, first_rate: float) -> None:
        objective, (first, update) = self.objective, adam.adam()
        values, state, minibatches, done = self.values, first(self.values), objective.minibatches(), list[Round]()
        for length, rate in adam.rounds(self.options.steps, first_rate):
            done = [*done[-2:], this := Round()]
            between = max(length // ESTIMATES_PER_ROUND, adam.FIRST_ROUND // ESTIMATES_PER_ROUND)
            for step in range(1, length + 1):
                point = objective.at(values, next(minibatches))
                self._require_defined(point)
                direction, state = update(point.gradient, state)
                self.values = values = values + rate * np.asarray(direction)
                this.add(values, point.gradient)
                if objective.is_exact:
                    self.curve[self.steps] = point.log_probability
                self._stepped()
                if objective.chains and step % between == 0 and step + between <= length:
                    self._measure()
            self.values = values if objective.draws_per_step == np.inf else this.mean
            self.doubt = self._doubt(done, self._measure())
            if not (self.doubt or self.options.steps) or (len(done) == adam.FEWEST_ROUNDS and self._can_sweep_more()):
                return

    def _require_defined(self, point: Point) -> None:
        if not np.isfinite(point.gradient).all() or (self.objective.is_exact and not point.is_finite):
            hint = "keep a weight positive by learning its logarithm, as in `factor exp(w)`; or lower `rate`"
            raise InferenceError(f"step {self.steps} led to values at which some term is not defined", None, hint)
        for chains in self.objective.chains:
            if len(chains.illegal) and not chains.is_free:
                with blaming_example(int(chains.phase.batch.numbers[chains.illegal[0]])):
                    span = next((term.span for term in chains.plan.support.rules), None)
                    raise ModelError("the model forbids these values", span, "remove this example, or relax the rule")

    def _doubt(self, done: list[Round], fresh: Point) -> str | None:
        objective = self.objective
        self._require_defined(fresh)
        if objective.is_exact and (objective.draws_per_step == np.inf or not _steep(fresh)):
            return _steep(fresh)
        for chains in (each for each in objective.chains if len(each.illegal) and self.steps >= adam.FIRST_ROUND):
            whose = f" of example {chains.phase.batch.numbers[chains.illegal[0]]}" * (chains.phase.sign > 0)
            raise InferenceError(f"a chain{whose} found no legal assignment", None, "the rules may forbid it")
        if len(done) < adam.FEWEST_ROUNDS or done[-1].steps < 50:
            return self.doubt if self.doubt == STUCK else TOO_FEW
        if found := adam.complaint(
            done[-2], done[-1], objective.count, objective.draws_per_step, self.compilation.has_hidden
        ):
            return found
        if not objective.chains:
            return _steep(fresh) if adam.disagrees(fresh.gradient, done[-1]) else None
        return STUCK if self._is_stuck(done[-1]) else None

    def _is_stuck(self, last: Round) -> bool:
        objective, steps = self.objective, last.steps // 4
        if adam.disagrees(objective.at(self.values, self.shown, steps).gradient, last):
            return True
        minibatches = islice(objective.minibatches(), REPEATS)
        gradients = [objective.at(self.values, chosen, steps // 2, weighed=True).gradient for chosen in minibatches]
        return adam.repeats_disagree(np.array(gradients), last)

    def _parameters(self) -> dict[str, float]:
        """Without those that follow what is learned, or that each example sets."""
        model = self.compilation.model
        reads = (part.array for part in walk(*roots_of(model), into_arrays=True) if isinstance(part, Lookup))
        moving = {array.name for array in reads if isinstance(array, Derived)}.union(self.options.examples or ())
        return {name: value for name, value in model.parameters.items() if name not in moving}

    def _result(self, refusal: InferenceError | None) -> Result:
        model, objective, chains = self.compilation.model, self.objective, self.objective.chains
        result = Result.of(model, "gibbs" if chains else "exact", exact=not (chains or refusal))
        result.params = self._parameters()
        result.learned, result.refusal = objective.named(self.values), refusal.diagnostics[0] if refusal else None
        result.converged, result.updates = not (self.doubt or refusal), sum(each.updates for each in chains)
        result.notes = [self.doubt] if self.doubt and not refusal else []
        moving = [f"`{name}`" for name, part in objective.named(self.last_change).items() if abs(part).max() > 0.05]
        if moving and result.converged:
            result.notes.append(f"{' and '.join(moving)} could grow for ever at almost no gain; `l2` would stop that")
        if self.curve:
            steps, logs = np.array(sorted(self.curve.items())).T
            result.trace["log_probability"] = np.interp(np.arange(max(self.steps, 1)) + 1, steps, logs)
        if chains and self.curve:
            result.trace["estimated_after"] = steps.astype(int)
            known = not chains[0].plan.support.rules
            result.notes.append("the log probability is estimated by annealing" + ", up to a constant" * (not known))
        elif not (self.options.examples or refusal):
            result.log_z = Estimate(self.curve[self.steps], 0.0)
        result.seconds = {"compile": self.began - self.compilation.started, "run": time.perf_counter() - self.began}
        return result


def _steep(point: Point) -> str | None:
    return None if point.steepness <= CONVERGED else f"the gradient is still {abs(point.gradient).max():.2g}"
