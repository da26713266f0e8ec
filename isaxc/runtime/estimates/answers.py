"""A finished round, turned into estimates and a verdict on each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from isaxc.analysis.terms.observables import Observable, has_transform, measured_for
from isaxc.diagnostics import InferenceError
from isaxc.model import Model, Report
from isaxc.model.algebra import rewrite
from isaxc.model.bounds import bounds
from isaxc.model.expr import Const, Derived, Energy, Expr, Lookup, Moment
from isaxc.model.log_z import at_log_z, reads_log_z
from isaxc.model.objects import Bools, Floats
from isaxc.model.rounding import ROUNDING
from isaxc.results import Estimate, Support
from isaxc.runtime.estimates.free_energy import given_log_z
from isaxc.runtime.estimates.reports import jackknife, recentred, require_defined, spread_over, support_of
from isaxc.runtime.estimates.statistics import Batches, Verdict, verdict
from isaxc.runtime.sampling.rounds import Record, RoundSchedule, joined_histogram

APART = 10  # marginals this many times short of converging show chains in different modes


@dataclass
class Answers:
    energy: Estimate
    verdicts: dict[str, Verdict]  # of everything that must converge
    marginals: dict[str, Floats]
    apart: bool
    reports: dict[str, Estimate] = field(default_factory=dict)
    log_z: Estimate | None = None
    marginal_errors: dict[str, Floats] = field(default_factory=dict)
    failed_sites: dict[str, Bools] = field(default_factory=dict)  # those whose marginals have not converged
    error_from_log_z: float = 0.0  # the largest that it alone causes in a report, or its own if none uses it
    awaiting_log_z: dict[str, Callable[[Estimate], tuple[Estimate, Floats]]] = field(default_factory=dict)

    def add_reports(self, reports: Sequence[Report], judged: Callable[[Report], tuple[Estimate, Verdict]]) -> None:
        """Those that use log Z are NaN until it is added."""
        for report in reports:
            self.reports[report.name], self.verdicts[f"`{report.name}`"] = judged(at_log_z(report, np.nan))
            if reads_log_z(report):
                self.awaiting_log_z[report.name] = partial(given_log_z, report, estimate=lambda own: judged(own)[0])

    def add_log_z(self, log_z: Estimate) -> None:
        """With the reports that use it."""
        self.log_z, parts = log_z, []
        for name, estimate in self.awaiting_log_z.items():
            self.reports[name], part = estimate(log_z)
            parts.append(np.nan_to_num(part).max(initial=0))
        self.error_from_log_z = float(max(parts, default=log_z.error))

    @property
    def converged(self) -> bool:
        return all(found.converged for found in self.verdicts.values())

    @property
    def shortfall(self) -> float:
        return max(float(np.nan_to_num(found.shortfall, nan=1)) for found in self.verdicts.values())

    @property
    def least_ess(self) -> float:
        return float(np.nanmin([found.ess for found in self.verdicts.values()]))

    def complaint(self) -> str:
        name, worst = max(self.verdicts.items(), key=lambda item: (not item[1].converged, item[1].shortfall))
        if worst.is_own_complaint:
            return name
        if np.isnan(worst.r_hat):
            return f"{name} was measured too few times to tell"
        r_hat = f"{worst.r_hat:.3f}" if worst.r_hat < 1000 else "over 1000"
        return f"{name} had R-hat {r_hat} and an effective sample size of {worst.ess:.0f}"


def answers(
    model: Model,
    records: Sequence[Record],
    schedule: RoundSchedule,
    observed: Mapping[Expr, Observable],
    dwell: int = 1,
) -> Answers:
    """`dwell` is the sweeps that a visit to another mode is known to last."""
    with np.errstate(all="ignore"):
        return _Reader(model, records, schedule, observed, dwell).answers()


def require_comparable(chains: int, sweeps: int | None) -> None:
    if chains == 1 and not sweeps:
        raise InferenceError("one chain can never be shown to have converged", None, "give `sweeps`, or more chains")


def doubt(complaint: str) -> dict[str, Verdict]:
    return {complaint: Verdict(np.nan, np.nan, False, np.inf, True)}


def at_beta(model: Model, beta: float) -> Model:
    """The first point's reports, whose expressions are the ones that were measured, with another point's beta."""

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Lookup) and isinstance(expr.array, Derived):
            return Lookup(replace(expr.array, body=rewrite(expr.array.body, rule)), expr.subscripts)
        if isinstance(expr, Lookup) and expr.array.name == "beta":
            return Const(beta)
        return expr if isinstance(expr, Moment) else None

    reports = (
        report if report.histogram else replace(report, value=rewrite(report.value, rule)) for report in model.reports
    )
    return model if beta == model.beta else replace(model, reports=tuple(reports))


def verdict_on(batches: Batches) -> Verdict:
    # An entry that is not a number is one that a filter drops, or else an error of its report.
    variance = np.nan_to_num(batches.variance(), posinf=0)
    if variance.ndim:  # an FFT leaves rounding in the entries that are constant
        variance = np.where(np.sqrt(variance) <= 32 * ROUNDING * abs(batches.mean()), 0, variance)
    return verdict(variance, batches.between_halves(), batches.error(), batches.means.shape[1], batches.count)


class _Reader:
    def __init__(
        self,
        model: Model,
        records: Sequence[Record],
        schedule: RoundSchedule,
        observed: Mapping[Expr, Observable],
        dwell: int,
    ) -> None:
        self.model, self.records, self.schedule, self.observed = model, records, schedule, observed
        self.count = records[0].taken * schedule.chains
        self.most_visits = self.count * min(schedule.thin / dwell, 1)
        batches = {
            expr: Batches.joined([record.moments[expr].result() for record in records], schedule.independent)
            for expr in observed
        }
        self.batches = recentred(batches, observed)
        self.verdicts = {expr: verdict_on(each) for expr, each in self.batches.items()}

    def answers(self) -> Answers:
        model, marginals, errors, of_marginals, failed = self.model, {}, {}, {}, {}
        for name in self.records[0].counts:
            marginals[name], errors[name], judged, worst = self._marginals(name)
            failed[name] = np.full(marginals[name].shape[:-1], np.atleast_1d(judged.failed).any(axis=0))
            of_marginals[f"a marginal of `{model.gathered[name][worst] if name in model.gathered else name}`"] = judged
        apart = self.schedule.chains > 1 and any(
            found.shortfall > APART and found.r_hat > 1.1 for found in of_marginals.values()
        )
        energy, of_energy = self.batches[Energy()], self.verdicts[Energy()]
        # Chains that disagree anywhere are in modes of unknown weight, even if they agree on every report.
        verdicts = {"the energy": of_energy} | of_marginals
        found = Answers(self._estimate(energy.mean(), energy.error(), of_energy), verdicts, marginals, apart)
        found.marginal_errors, found.failed_sites = errors, failed
        found.add_reports(model.reports, partial(self._report, apart=apart))
        return found

    def _marginals(self, name: str) -> tuple[Floats, Floats, Verdict, int]:
        """With their errors. The number is that of the site on which the chains agree least."""
        length, chains = self.records[0].taken, self.schedule.chains
        counts = np.concatenate([record.counts[name] for record in self.records], axis=1)
        totals = counts.sum(axis=1, dtype=np.int64)
        shares = np.concatenate([[self.count - totals.sum(axis=0)], totals]) / self.count
        if len(shares) != 2:  # of two values, one says it all
            counts = np.concatenate([[length - counts.sum(axis=0, dtype=counts.dtype)], counts])
        own = shares[-len(counts) :].astype(np.float32)
        scatter = np.var(counts * np.float32(1 / length), axis=1) * chains / max(chains - 1, 1)
        variance = own * (1 - own)
        worst = int((scatter / np.maximum(variance, 1e-30)).max(axis=0).argmax()) if scatter.size else 0
        # A few chains may agree by chance, so no error is below that of independent draws, or of one more draw.
        errors = np.sqrt(np.maximum(scatter / chains, (variance + 1 / self.count) / self.count))
        shares, errors = (np.moveaxis(each, 0, -1) for each in np.broadcast_arrays(shares, errors))
        return shares, errors.copy(), verdict(variance, scatter, None, chains, self.count), worst

    def _estimate(self, value: Floats, error: Floats, found: Verdict, support: Support | None = None) -> Estimate:
        tau = self.count * self.schedule.thin / max(found.ess, 1e-9) / 2
        return Estimate(
            value if value.ndim else float(value),
            error if value.ndim else float(error),
            support,
            found.r_hat,
            found.ess,
            tau,
        )

    def _report(self, report: Report, apart: bool) -> tuple[Estimate, Verdict]:
        parts = [self.verdicts[expr] for expr in measured_for(report)] or [Verdict(1.0, self.count, True)]
        support = None
        if report.histogram:
            values, bins = joined_histogram(
                [record.histograms[report.value] for record in self.records], self.observed[report.value]
            )
            bins = replace(bins, independent=self.schedule.independent)
            value, error = (
                spread_over(report, self.observed[report.value], part) for part in (bins.mean(), bins.error())
            )
            support = support_of(report, values)
            parts.append(verdict_on(bins))
        else:
            value, error = jackknife(report, self.batches, self.observed, apart)
            require_defined(report, value, (self.batches[expr].mean() for expr in measured_for(report)))
        found = Verdict(
            max(p.r_hat for p in parts),
            min(p.ess for p in parts),
            all(p.converged for p in parts),
            max(p.shortfall for p in parts),
        )
        error = with_one_more_visit(
            self.model, report, error, np.minimum(self.verdicts[Energy()].ess, self.most_visits)
        )
        return self._estimate(value, error, found, support), found


def with_one_more_visit(model: Model, report: Report, error: Floats, visits: float) -> Floats:
    """A value that came up only a few times, or never, is as uncertain as one more visit to it."""
    if not (isinstance(report.value, Moment) and report.value.name == "expect" and bounds(report.value.body).finite):
        return error
    known = bounds(report.value.body)
    # Among an FFT's entries that vary, one that does not is constant, as a correlation at no distance is.
    is_still = error <= 1e-12 * known.magnitude
    is_still &= is_still.all() or not has_transform(model, report.value.body)
    rare = _has_few_values(report.value.body) | is_still
    return np.asarray(np.hypot(error, np.where(rare, np.divide(known.high - known.low, visits), 0)))


def _has_few_values(expr: Expr) -> bool:
    known = bounds(expr)
    return known.finite and known.whole and known.high - known.low <= 2
