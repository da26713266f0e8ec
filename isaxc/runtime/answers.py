"""A finished round, turned into estimates and a verdict on each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from isaxc.analysis.observables import Observable, measured_for
from isaxc.diagnostics import ModelError
from isaxc.model import Model, Report
from isaxc.model.algebra import is_truth
from isaxc.model.expr import Energy, Expr, Moment
from isaxc.model.objects import Floats
from isaxc.results import Estimate
from isaxc.runtime.estimates import jackknife, spread_over, support_of
from isaxc.runtime.rounds import Record, Schedule, Tally, joined_histogram
from isaxc.runtime.statistics import Batches, Verdict, verdict


@dataclass
class Answers:
    energy: Estimate
    verdicts: dict[str, Verdict]  # of everything that must converge
    reports: dict[str, Estimate] = field(default_factory=dict)
    marginals: dict[str, Floats] = field(default_factory=dict)
    marginals_converged: bool = False

    @property
    def converged(self) -> bool:
        return all(found.converged for found in self.verdicts.values())

    def complaint(self) -> str:
        name, worst = max(self.verdicts.items(), key=lambda item: (not item[1].converged, item[1].r_hat, -item[1].ess))
        r_hat = f"{worst.r_hat:.3f}" if worst.r_hat < 1000 else "over 1000"
        return f"{name} has R-hat {r_hat} and an effective sample size of {worst.ess:.0f}"


def answers(
    model: Model, records: Sequence[Record], schedule: Schedule, observed: Mapping[Expr, Observable]
) -> Answers:
    with np.errstate(all="ignore"):
        return _Reader(records, schedule, observed).answers(model)


class _Reader:
    def __init__(self, records: Sequence[Record], schedule: Schedule, observed: Mapping[Expr, Observable]) -> None:
        self.records, self.schedule, self.observed = records, schedule, observed
        self.count = schedule.measurements * schedule.chains
        self.batches = {
            expr: Batches.joined([record.moments[expr].result() for record in records]) for expr in observed
        }
        self.verdicts = {expr: self._verdict(batches) for expr, batches in self.batches.items()}

    def answers(self, model: Model) -> Answers:
        energy, judged = self.batches[Energy()], self.verdicts[Energy()]
        found = Answers(self._estimate(energy.mean(), energy.error(), judged), {"the energy": judged})
        for report in model.reports:
            found.reports[report.name], found.verdicts[f"`{report.name}`"] = self._report(report)
        tally = reduce(Tally.merge, (record.tally for record in self.records))
        marginal_verdicts = {}
        for name, counts in tally.counts.items():
            shares, halves = counts / self.count, 2 * self.schedule.chains
            found.marginals[name] = np.moveaxis(shares, 0, -1)
            free = slice(len(shares) == 2, None)  # of two values, one says it all
            between = np.maximum(tally.squares[name][free] - halves * shares[free] ** 2, 0) / (halves - 1)
            judged = verdict(shares[free] * (1 - shares[free]), between, None, self.schedule.chains, self.count)
            marginal_verdicts[f"a marginal of `{name}`"] = judged
        found.marginals_converged = all(judged.converged for judged in marginal_verdicts.values())
        found.verdicts |= {} if model.reports else marginal_verdicts
        return found

    def _verdict(self, batches: Batches) -> Verdict:
        # An entry that is not a number is one that a filter drops, or else an error of its report.
        variance = np.nan_to_num(batches.variance(), posinf=0)
        return verdict(variance, batches.between_halves(), batches.error(), self.schedule.chains, self.count)

    def _estimate(
        self, value: Floats, error: Floats, judged: Verdict, support: list[float] | list[str] | None = None
    ) -> Estimate:
        tau = self.count * self.schedule.thin / judged.ess / 2
        return Estimate(
            value if value.ndim else float(value),
            error if error.ndim else float(error),
            support,
            judged.r_hat,
            judged.ess,
            tau,
        )

    def _report(self, report: Report) -> tuple[Estimate, Verdict]:
        parts = [self.verdicts[expr] for expr in measured_for(report)] or [Verdict(1.0, self.count, True)]
        support = None
        if report.histogram:
            values, bins = joined_histogram([record.histograms[report.value] for record in self.records])
            value, error = (
                spread_over(report, self.observed[report.value], part) for part in (bins.mean(), bins.error())
            )
            support = support_of(report, values)
            parts.append(self._verdict(bins))
        else:
            value, error = jackknife(report, self.batches, self.observed)
            if not np.isfinite(value).all() and any(
                not np.isfinite(self.batches[e].mean()).all() for e in measured_for(report)
            ):
                raise ModelError(
                    "this report was NaN or infinite in a sample", report.span, "guard it with `... if ... else ...`"
                )
        judged = Verdict(max(p.r_hat for p in parts), min(p.ess for p in parts), all(p.converged for p in parts))
        if isinstance(report.value, Moment) and is_truth(report.value.body):
            # An event that never happened may still be as likely as one in the effective sample.
            error = np.where(error == 0, 1 / self.verdicts[Energy()].ess, error)
        return self._estimate(value, error, judged, support), judged
