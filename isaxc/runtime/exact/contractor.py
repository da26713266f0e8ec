"""Exact answers at one point of a scan."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property, partial
from threading import Event

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.barren import PrunedPlan
from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.exact.plan import Budget, ExactPlan, plan_exact
from isaxc.analysis.terms.observables import Observable, measured_numbers, observables, uses_twin
from isaxc.analysis.terms.simplify import HUGE, LARGE, met_undefined
from isaxc.backend.emit import Emitted
from isaxc.backend.exact.emit import emit_contraction
from isaxc.compilation import Compilation, Listener, Runner
from isaxc.diagnostics import InferenceError, Span, plural
from isaxc.kernels.common import streams
from isaxc.kernels.common.arrays import namespace
from isaxc.kernels.common.variables import scatter_values
from isaxc.kernels.exact.contraction import Beliefs, Factors, marginals_in, values_at
from isaxc.kernels.exact.counting import WRAPPED_BITS, solution_count
from isaxc.kernels.exact.elimination import QUERIED, Elimination
from isaxc.kernels.exact.hybrid import Hybrid
from isaxc.kernels.exact.pruned import Pruned
from isaxc.kernels.exact.queries import most_probable, queried_values
from isaxc.model import Report
from isaxc.model.expr import ONE, Expr, Index, Moment
from isaxc.model.log_z import with_log_z
from isaxc.model.objects import Bools, Floats, Ints, Variable
from isaxc.options import DEFAULT_SECONDS
from isaxc.results import Assignment, Best, Estimate, Result, in_decimal, padding_value, widened
from isaxc.runtime.exact.functions import log_weights, of_assignments, variables_of
from isaxc.runtime.exact.kernels import compile_loops, contracting_in_float64, contradiction, kernel_of, refusing_signs
from isaxc.runtime.exact.offsets import may_swamp, relative_to, require_no_large_ties
lazy from isaxc.runtime.estimates.drawn import drawn_reports
lazy from isaxc.runtime.estimates.precision import compares_fractions, require_legal
lazy from isaxc.runtime.estimates.reports import (
    Rounded,
    axes_of,
    moments_of,
    precise_value,
    require_defined,
    spread_over,
    support_of,
    weighted_report,
)
lazy from isaxc.runtime.exact.expectations import Expectations

MOST_ENUMERATED = 2**22  # assignments times sites, for reports that cannot be contracted
NUMBERS_AT_ONCE = 2**23  # sites times draws
DRAWN_SITES, FEWEST_DRAWS, MOST_DRAWS = 2**22, 2000, 100_000  # for marginals that cannot be contracted
DRAWN_SITES_PER_SECOND = 1e7
LONG_SLOWDOWN, BITS_PER_ENTRY = 3, 3000  # of a pass in Python's integers; adding so many bits costs as much as an entry


class Contractor(Runner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: ExactPlan = self.compilation.plan
        self.emitted, self.kernel = self.compilation.emitted, kernel_of(self.plan.schedule)
        self.written, self.offset = self.emitted, 0.0  # the program before any offset is taken out of its score
        self.variables = variables_of(self.emitted)
        self.contexts = ExitStack()  # they last as long as the run
        self.result, self.deadline = Result.of(self.model, "exact"), math.inf
        self.is_maximising = self.compilation.task == "optimize" and self.plan.queried is None

    @cached_property
    def allowed(self) -> Bools:
        return self.plan.network.allowed

    @cached_property
    def observed(self) -> dict[Expr, Observable]:
        return observables(self.model)

    @cached_property
    def random(self) -> np.random.Generator:
        return streams.generator("exact", self.options.seed, self.point)

    def run(self) -> list[Result]:
        self.watch.progress(0, "contracting")
        answer = self._optimize if self.is_maximising else self._infer if self.plan.queried is None else self._query
        if not self.is_maximising:
            compile_loops(self.plan.schedule)
        with self.contexts, np.errstate(all="ignore"):
            factors = self._weights()
            started = time.perf_counter()
            self.deadline = started + (self.options.time_limit or DEFAULT_SECONDS[self.compilation.task])
            try:
                span = next((given.term.span for given in self.plan.network.given), None)
                with refusing_signs(span), contracting_in_float64(self.kernel, factors) as ready:
                    answer(ready)
            except InferenceError as error:
                self.result = Result(self.result.params, self.result.variables, "exact", refusal=error.diagnostics[0])
        self.result.converged = self.result.refusal is None and (not self.result.best or self.result.best.optimal)
        self.result.exact = self.result.converged and not self.result.marginal_errors
        self.result.seconds = {"compile": started - self.compilation.started, "run": time.perf_counter() - started}
        return [self.result]

    def _weights(self) -> Factors:
        return log_weights(self.plan, self.emitted, "factors" if self.is_maximising else "weights")

    def _require_defined(self, total: float) -> None:
        if total == -np.inf:
            raise contradiction(self.model, self.plan.budget)
        if not math.isfinite(total):
            raise met_undefined(self.plan.terms)

    def _about_best(self, factors: Factors) -> Factors:
        """Goes on with a plan in which the large terms are 0 at the best assignment, and gives its log weights."""
        plan, optimizing = self.plan, self.is_maximising
        if not plan.network.given:
            best = values_at(self.variables, np.asarray(self.kernel.assignments(factors, None)[1]))
            terms, self.offset = relative_to(best, plan, 1 if optimizing else self.model.beta)
            if terms != plan.terms:
                budget = replace(plan.budget, seconds=math.inf)
                rebuilt = plan_exact(self.model, terms, plan.support, budget, not optimizing, plan.queried)
                self.plan, self.emitted = (
                    replace(rebuilt, terms=plan.terms, budget=plan.budget),
                    emit_contraction(rebuilt),
                )
                self.kernel = kernel_of(rebuilt.schedule)
                factors = log_weights(rebuilt, self.emitted, "factors" if optimizing else "weights")
                factors = self.contexts.enter_context(contracting_in_float64(self.kernel, factors))
        require_no_large_ties(self.kernel, factors, self.plan, optimizing)
        return factors

    def _best_few(self, factors: Factors) -> tuple[Floats, Ints]:
        if (count := self.options.top or 1) == 1:
            total, positions = self.kernel.assignments(factors, None)
            return np.array([total]), np.asarray(positions)
        assert not isinstance(self.kernel, Hybrid | Pruned)
        return self.kernel.best_few(factors, count)

    def _optimize(self, factors: Factors) -> None:
        self._require_room_for_top()
        totals, positions = self._best_few(factors)
        self._require_defined(total := float(totals[0]) if len(totals) else -math.inf)
        if may_swamp(factors, total, HUGE):
            totals, positions = self._best_few(self._about_best(factors))
        values = {name: widened(np.asarray(array)) for name, array in values_at(self.variables, positions).items()}
        copies = 1 + uses_twin(self.model)
        series = self._measure({name: np.repeat(array[:1], copies, axis=0) for name, array in values.items()})
        scores = self._score(self.written, values) if len(totals) > 1 else -series["energy"][:1]
        require_legal(scores)
        self._rank(self.offset + totals if self.emitted is not self.written else scores, values)
        self.result.reports = {
            r.name: weighted_report(r, series, np.ones(1), self.observed) for r in self.model.reports
        }

    def _query(self, factors: Factors) -> None:
        queried, count, bound = self.plan.queried, self.options.top or 1, -math.inf
        assert queried is not None
        self._require_room_for_top()
        if self.plan.is_searched or may_swamp(factors, math.inf, LARGE):
            self._require_defined(log_z := float(self.kernel.log_z(factors)))
            factors = self._about_best(factors) if may_swamp(factors, log_z, LARGE) else factors
        if self.plan.is_searched:
            deadline = math.inf if self.plan.budget.seconds == math.inf else self.deadline
            totals, positions, bound = most_probable(
                self.kernel, factors, queried, count, lambda: time.perf_counter() > deadline
            )
        else:
            assert isinstance(self.kernel, Elimination)
            totals, positions = self.kernel.best_few(factors, count, QUERIED)
        if not len(totals) and bound > -math.inf:
            raise InferenceError("the time ran out before every queried site had a value", None, "raise `time_limit`")
        self._require_defined(float(totals[0]) if len(totals) else -math.inf)
        values = scatter_values(self.model.gathered, queried_values(self.variables, positions, queried))
        declared = (v for v in self.model.declared.variables if v.name in values and not np.isnan(values[v.name]).all())
        offset, result = self.model.beta * self.offset, self.result
        self._rank(offset + totals, {v.name: _padded(v, values[v.name]) for v in declared})
        if result.best and bound > totals[0]:
            result.best = replace(result.best, optimal=False, bound=self.model.objective_sign * (offset + bound))
        result.query = self.options.query or ()
        result.notes += ["the time ran out, so these are the best that were seen"] * (bound > -math.inf)
        result.notes += ["reports need a whole assignment, so a query gives none"] * bool(self.model.reports)
        self._note_slack()

    def _require_room_for_top(self) -> None:
        numbering = self.plan.network.numbering
        self.options.require_memory(8 * (self.options.top or 0) * numbering.count * 4, "assignments in `top`")

    def _rank(self, scores: Floats, values: Mapping[str, np.ndarray]) -> None:
        """The first stays first, since the reports are its own, and the rest can pass it only by rounding."""
        scores = np.minimum(scores, scores[0])
        found = [
            Assignment(0.0 + self.model.objective_sign * float(scores[k]), {n: a[k, ...] for n, a in values.items()})
            for k in np.argsort(-scores, kind="stable")
        ]
        self.result.best, self.result.top = (
            Best(found[0].objective, True, found[0].state),
            found * bool(self.options.top),
        )

    def _note_slack(self) -> float:
        plan = self.plan.schedule.core if isinstance(self.plan.schedule, PrunedPlan) else self.plan.schedule
        if slack := plan.slack if isinstance(plan, EliminationPlan) else 0.0:
            self.result.notes.append(f"the tables of barren sites are rounded, which may move answers by {slack:.1g}")
        return slack

    def _count(self, factors: Factors, log_z: float) -> None:
        """Long integers cost time and memory by their length."""
        plan, bits = self.plan.schedule, log_z / math.log(2)
        is_long, seconds = bits > WRAPPED_BITS, self.options.time_limit or self.plan.budget.seconds
        size = 8 * plan.numbers + 3 * plan.largest_step * (32 + bits / 8)
        if is_long and (plan.seconds * (LONG_SLOWDOWN + bits / BITS_PER_ENTRY) > seconds or size > self.options.memory):
            self.result.notes.append("`count` is left out: its digits would take more than the limits allow")
        else:
            self.result.count = in_decimal(solution_count(self.kernel, factors, log_z))

    def _marginals(self, factors: Factors, beliefs: Beliefs) -> None:
        result, count = self.result, int(np.clip(DRAWN_SITES // len(factors.sites), FEWEST_DRAWS, MOST_DRAWS))
        if self.options.error and not self.model.reports:
            enough = (0.5 / max(self.options.error, 1e-9)) ** 2  # even for a probability of a half
            if enough * len(factors.sites) <= DRAWN_SITES_PER_SECOND * self.options.refining_seconds:
                count = max(count, math.ceil(enough) + 1)
        if isinstance(self.kernel, Pruned) and (is_drawn := ~beliefs.sites.any(axis=1, keepdims=True)).any():
            beliefs = self.kernel.filled(beliefs, factors, self.random, count)
            errors = is_drawn * np.sqrt(np.maximum(beliefs.sites * (1 - beliefs.sites), 1 / count) / count)
            result.marginal_errors = marginals_in(self.variables, beliefs._replace(sites=errors))
            what = plural(int(is_drawn.sum()), "barren site")
            result.notes.append(f"log Z is exact, but the marginals of {what} are from {count:,} independent draws")
        result.marginals = marginals_in(self.variables, beliefs)

    def _infer(self, factors: Factors) -> None:
        result, draws = self.result, self.options.draws
        self.options.require_memory(16 * draws * self.model.site_count, "draws")
        beliefs = self.kernel.beliefs(factors)
        self._require_defined(float(beliefs.log_z))
        if may_swamp(factors, float(beliefs.log_z), LARGE):
            beliefs = self.kernel.beliefs(factors := self._about_best(factors))
        beliefs = Beliefs(float(beliefs.log_z) + self.model.beta * self.offset, np.asarray(beliefs.sites), None)
        result.log_z = Estimate(beliefs.log_z, self._note_slack())
        self.model = with_log_z(self.model, beliefs.log_z)
        self._marginals(factors, beliefs)
        if self.plan.counts:
            self._count(factors, beliefs.log_z)
        if draws:
            chunks = list(self._draws(factors, draws))
            result.draws = {
                name: widened(np.concatenate([chunk[name] for chunk in chunks]))[None] for name in self.variables
            }
            if any(map(compares_fractions, self.plan.support.rules)):  # other rules are exact, and so is contraction
                for chunk in chunks:
                    require_legal(self._score(self.written, chunk))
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
        if sites > 10_000:
            return {}
        sizes = (allowed := self.allowed[:sites]).sum(axis=1)  # without any hidden sites
        if np.log2(sizes).sum() * (1 + twins) > math.log2(MOST_ENUMERATED / measured_numbers(self.model)):
            return {}
        count, free = int(sizes.prod()), np.flatnonzero(sizes > 1)
        picks = np.zeros((sites, count), int)
        picks[free] = np.indices(sizes[free].tolist()).reshape(len(free), count)
        positions = np.take_along_axis(np.argsort(~allowed, axis=1, kind="stable"), picks, axis=1)
        if twins:
            positions = np.hstack([np.repeat(positions, count, axis=1), np.tile(positions, count)])
        series = self._measure(values := values_at(self.variables, positions))
        energy = series["energy"]
        if self.emitted is not self.written:
            energy = series["energy less its offset"] = -self._score(self.emitted, values)[: len(energy)]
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
        sites = self.plan.network.numbering.count
        most = max(2, NUMBERS_AT_ONCE // max(sites, self.plan.network.numbering.widest) // 2 * 2)
        for start in range(0, count, most):
            uniforms = namespace(factors.sites).asarray(self.random.random((sites, min(most, count - start))))
            yield values_at(self.variables, np.asarray(self.kernel.assignments(factors, uniforms)[1]))

    def _measure(self, values: Mapping[str, np.ndarray]) -> dict[str, Floats]:
        return dict(of_assignments(self.plan, self.written, "measure", values))

    def _score(self, emitted: Emitted, values: Mapping[str, np.ndarray]) -> Floats:
        return np.asarray(of_assignments(self.plan, emitted, "score", values))


def _padded(variable: Variable, values: Floats) -> np.ndarray:
    values = np.where(np.isnan(values), padding_value(variable), values)
    return values.astype(np.int64) if (variable.domain.numbers % 1 == 0).all() and abs(values).max() < 2**53 else values
