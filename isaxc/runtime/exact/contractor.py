"""Exact answers at one point of a scan."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from threading import Event

import jax
import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.plan import Budget, ExactPlan, plan_exact
from isaxc.analysis.terms.observables import Observable, measured_numbers, observables, uses_twin
from isaxc.analysis.terms.simplify import HUGE, LARGE, met_undefined
from isaxc.backend.exact.emit import emit_contraction
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, Span
from isaxc.kernels.common import streams
from isaxc.kernels.common.arrays import Tensor
from isaxc.kernels.exact.contraction import Beliefs, Factors, contracting, marginals_in, values_at
from isaxc.model import Report
from isaxc.model.expr import ONE, Expr, Index, Moment
from isaxc.model.objects import Floats
from isaxc.options import DEFAULT_SECONDS
from isaxc.results import Best, Estimate, Result, widened
from isaxc.runtime.estimates.drawn import drawn_reports
from isaxc.runtime.estimates.precision import compares_fractions, require_legal
from isaxc.runtime.estimates.reports import (
    Rounded,
    axes_of,
    moments_of,
    precise_value,
    require_defined,
    spread_over,
    support_of,
    weighted_report,
)
from isaxc.runtime.exact.expectations import Expectations
from isaxc.runtime.exact.kernels import contradiction, kernel_of, refusing_signs
from isaxc.runtime.exact.offsets import may_swamp, relative_to, require_no_large_ties
from isaxc.runtime.program import call, shared_module

MOST_ENUMERATED = 2**22  # assignments times sites, for reports that cannot be contracted
NUMBERS_AT_ONCE = 2**23  # sites times draws


class Contractor(Runner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: ExactPlan = self.compilation.plan
        self.emitted, self.kernel = self.compilation.emitted, kernel_of(self.plan.schedule)
        self.written, self.offset = self.emitted, 0.0  # the program before any offset is taken out of its score
        self.variables = shared_module(self.emitted.logic).VARIABLES
        self.result, self.deadline = Result.of(self.model, "exact"), math.inf

    @cached_property
    def observed(self) -> dict[Expr, Observable]:
        return observables(self.model)

    @cached_property
    def random(self) -> np.random.Generator:
        return streams.generator("exact", self.options.seed, self.point)

    def run(self) -> list[Result]:
        self.watch.progress(0, "contracting")
        with jax.enable_x64(True), np.errstate(all="ignore"):
            optimizing = self.compilation.task == "optimize"
            factors = call(self.emitted, "factors" if optimizing else "weights")
            started = time.perf_counter()
            self.deadline = started + (self.options.time_limit or DEFAULT_SECONDS["infer"])
            try:
                span = next((given.term.span for given in self.plan.network.given), None)
                with refusing_signs(span), contracting(self.kernel, factors) as ready:
                    self._optimize(ready) if optimizing else self._infer(ready)
            except InferenceError as error:
                self.result = Result(self.result.params, self.result.variables, "exact", refusal=error.diagnostics[0])
        self.result.exact = self.result.converged = self.result.refusal is None
        self.result.seconds = {"compile": started - self.compilation.started, "run": time.perf_counter() - started}
        return [self.result]

    def _require_defined(self, total: float) -> None:
        if total == -np.inf:
            raise contradiction(self.model, self.plan.budget)
        if not math.isfinite(total):
            raise met_undefined(self.plan.terms)

    def _about_best(self, factors: Factors) -> Factors:
        """Goes on with a plan in which the large terms are 0 at the best assignment, and gives its log weights."""
        plan, optimizing = self.plan, self.compilation.task == "optimize"
        if not plan.network.given:
            best = values_at(self.variables, np.asarray(self.kernel.assignments(factors, None)[1]))
            terms, self.offset = relative_to(best, plan, 1 if optimizing else self.model.beta)
            if terms != plan.terms:
                rebuilt = plan_exact(self.model, terms, plan.support, replace(plan.budget, seconds=math.inf), False)
                self.plan, self.emitted = (
                    replace(rebuilt, terms=plan.terms, budget=plan.budget),
                    emit_contraction(rebuilt),
                )
                self.kernel = kernel_of(rebuilt.schedule)
                with contracting(self.kernel, call(self.emitted, "factors" if optimizing else "weights")) as ready:
                    factors = ready
        require_no_large_ties(self.kernel, factors, self.plan, optimizing)
        return factors

    def _optimize(self, factors: Factors) -> None:
        total, positions = self.kernel.assignments(factors, None)
        self._require_defined(float(total))
        if may_swamp(factors, float(total), HUGE):
            factors = self._about_best(factors)
            total, positions = self.kernel.assignments(factors, None)
        values = values_at(self.variables, np.asarray(positions))
        series = self._measure(
            {name: np.repeat(array, 1 + uses_twin(self.model), axis=0) for name, array in values.items()}
        )
        state = {name: widened(np.asarray(array[0])) for name, array in values.items()}
        require_legal(-series["energy"])
        score = self.offset + float(total) if self.emitted is not self.written else -float(series["energy"][0])
        self.result.best = Best(0.0 + self.model.objective_sign * score, True, state)
        self.result.reports = {
            r.name: weighted_report(r, series, np.ones(1), self.observed) for r in self.model.reports
        }

    def _infer(self, factors: Factors) -> None:
        result, draws = self.result, self.options.draws
        self.options.require_memory(16 * draws * self.model.site_count, "draws")
        beliefs = self.kernel.beliefs(factors)
        self._require_defined(float(beliefs.log_z))
        if may_swamp(factors, float(beliefs.log_z), LARGE):
            beliefs = self.kernel.beliefs(factors := self._about_best(factors))
        beliefs = Beliefs(float(beliefs.log_z) + self.model.beta * self.offset, np.asarray(beliefs.sites), None)
        result.log_z, result.marginals = Estimate(beliefs.log_z, 0.0), marginals_in(self.variables, beliefs)
        if draws:
            chunks = list(self._draws(factors, draws))
            result.draws = {
                name: widened(np.concatenate([chunk[name] for chunk in chunks]))[None] for name in self.variables
            }
            if any(map(compares_fractions, self.plan.support.rules)):  # other rules are exact, and so is contraction
                for chunk in chunks:
                    require_legal(np.asarray(call(self.written, "score", chunk)))
            result.final = {name: array[:, -1] for name, array in result.draws.items()}
        found = self._contracted_reports(factors, beliefs) if self.model.reports else {}
        if left := [report for report in self.model.reports if report.name not in found]:
            found |= self._enumerated_reports(left) or self._drawn_reports(left, factors)
        result.reports = {report.name: found[report.name] for report in self.model.reports}

    def _contracted_reports(self, factors: Factors, beliefs: Beliefs) -> dict[str, Estimate]:
        seconds = max(10 * self.plan.schedule.seconds, min(self.plan.budget.seconds, 30))
        exact, found = Expectations(self.plan, factors, beliefs, Budget(self.plan.budget.memory, seconds)), {}

        def about(report: Report, expr: Expr) -> tuple[tuple[Index, ...], Expr, Span]:
            return axes_of(expr, self.observed), report.mask if report.mask.free <= expr.free else ONE, report.span

        @cache
        def measure(report: Report, moment: Moment) -> Rounded:
            return exact.moment(moment, *about(report, moment.body))

        averages = [report for report in self.model.reports if not report.histogram]
        exact.prepare([(moment, *about(report, moment.body)) for report in averages for moment in moments_of(report)])
        for report in self.model.reports:
            support = None
            try:
                if report.histogram:
                    values, shares = exact.histogram(self.observed[report.value], *about(report, report.value)[1:])
                    value = spread_over(report, self.observed[report.value], shares)
                    support = support_of(report, values)
                else:
                    value = precise_value(report, partial(measure, report), self.observed)
                    require_defined(report, value, (measure(report, moment).value for moment in moments_of(report)))
            except TooLarge:
                continue
            found[report.name] = Estimate.exactly(value, support)
        return found

    def _enumerated_reports(self, reports: list[Report]) -> dict[str, Estimate]:
        """In a small model, whatever the report."""
        sites, twins = self.model.site_count, uses_twin(self.model)
        sizes = self.plan.network.allowed.sum(axis=1) if sites <= 10_000 else np.full(1, np.inf)
        if np.log2(sizes).sum() * (1 + twins) > math.log2(MOST_ENUMERATED / measured_numbers(self.model)):
            return {}
        count, free = int(sizes.prod()), np.flatnonzero(sizes > 1)
        picks = np.zeros((sites, count), int)
        picks[free] = np.indices(sizes[free].tolist()).reshape(len(free), count)
        positions = np.take_along_axis(np.argsort(~self.plan.network.allowed, axis=1, kind="stable"), picks, axis=1)
        if twins:
            positions = np.hstack([np.repeat(positions, count, axis=1), np.tile(positions, count)])
        series = self._measure(values := values_at(self.variables, positions))
        energy = series["energy"]
        if self.emitted is not self.written:
            energy = series["energy less its offset"] = -np.asarray(call(self.emitted, "score", values))[: len(energy)]
        energy = energy[:: count if twins else 1]
        if np.isnan(energy).any():  # a train's negative entry has no logarithm
            return {}
        weights = np.where(np.isinf(energy), 0, np.exp(-self.model.beta * (energy - energy.min())))
        weights = np.outer(weights, weights).ravel() if twins else weights
        return {
            report.name: weighted_report(report, series, weights / weights.sum(), self.observed) for report in reports
        }

    def _drawn_reports(self, reports: list[Report], factors: Factors) -> dict[str, Estimate]:
        draws, notes = partial(self._draws, factors), self.result.notes
        return drawn_reports(self.model, reports, self.options, draws, self._measure, self.deadline, notes)

    def _draws(self, factors: Factors, count: int) -> Iterator[dict[str, np.ndarray]]:
        sites = self.model.site_count
        most = max(2, NUMBERS_AT_ONCE // max(sites, self.plan.network.numbering.widest) // 2 * 2)
        for start in range(0, count, most):
            uniforms: Tensor = self.random.random((sites, min(most, count - start)))
            uniforms = jax.numpy.asarray(uniforms) if isinstance(factors.sites, jax.Array) else uniforms
            yield values_at(self.variables, np.asarray(self.kernel.assignments(factors, uniforms)[1]))

    def _measure(self, values: Mapping[str, np.ndarray]) -> dict[str, Floats]:
        return {name: np.asarray(array) for name, array in call(self.written, "measure", values).items()}
