"""Reports from what was measured, with jackknife errors."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from isaxc.analysis.observables import Observable
from isaxc.diagnostics import ModelError
from isaxc.model import Report
from isaxc.model.algebra import rewrite
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import ONE, Expr, Index, Lookup, Moment, walk
from isaxc.model.objects import Floats, Input
from isaxc.results import Estimate
from isaxc.runtime.statistics import Batches, spread_of_chains

MOST_BINS = 100_000


def moments_of(report: Report) -> list[Moment]:
    return [part for part in walk(report.value) if isinstance(part, Moment)]


def require_defined(report: Report, value: Floats, measured: Iterable[Floats]) -> None:
    """A report may itself be NaN, as 0 / 0 is, but what it averages may not."""
    if not np.isfinite(value).all() and not all(np.isfinite(each).all() for each in measured):
        message = "this report is NaN or infinite for some assignment"
        raise ModelError(message, report.span, "guard it with `... if ... else ...`")


def report_value(
    report: Report,
    moments: Mapping[Moment, Floats],
    observed: Mapping[Expr, Observable],
    leading: tuple[Index, ...] = (),
) -> Floats:
    """A report, given each of its moments as an array over `leading` and that moment's own indices."""

    def known(part: Expr) -> Expr | None:
        if not isinstance(part, Moment):
            return None
        return Lookup(Input(part.name, np.asarray(moments[part])), (*leading, *observed[part.body].axes))

    return listed_entries(report, tabulate_fully(rewrite(report.value, known), (*leading, *report.axes)), len(leading))


def listed_entries(report: Report, values: Floats, skip: int = 0) -> Floats:
    """An array over the report's indices, which follow `skip` other axes, made flat if some are filtered out."""
    if report.mask == ONE:
        return np.array(values)
    return values[(slice(None),) * skip + (tabulate_fully(report.mask, report.axes) != 0,)]


def jackknife(
    report: Report, batches: Mapping[Expr, Batches], observed: Mapping[Expr, Observable], apart: bool
) -> tuple[Floats, Floats]:
    """The value and its error. Leaving out each batch in turn gives a series whose autocorrelation counts too.

    Chains that sit `apart`, in wells whose weights are unknown, add the spread of their answers to the error.
    """
    moments = moments_of(report)
    whole = {m: batches[m.body].mean() if m.name == "expect" else batches[m.body].variance() for m in moments}
    value = report_value(report, whole, observed)
    if not moments:
        return value, np.zeros_like(value)
    length, chains = batches[moments[0].body].means.shape[:2]
    if length * chains < 2:
        return value, np.full_like(value, np.nan)
    leading = Index("each batch", length), Index("each chain", chains)
    partial = report_value(report, {m: batches[m.body].without_each(m.name) for m in moments}, observed, leading)
    series = (value - partial) * (length * chains - 1)
    error = batches[moments[0].body].error_of(series)
    return value, np.hypot(error, spread_of_chains(series) if apart and length > 3 else 0)


def weighted_report(
    report: Report, series: Mapping[str, Floats], weights: Floats, observed: Mapping[Expr, Observable]
) -> Estimate:
    """A report over a few assignments, given their probabilities."""
    possible = weights > 0
    if report.histogram:
        observable = observed[report.value]
        values = binned(series[observable.name][possible], report.value)
        support, bins = np.unique(values, return_inverse=True)
        shares = np.zeros((*values.shape[1:], len(support)))
        rows, *cells = np.indices(values.shape)
        places: Any = (*cells, bins.reshape(values.shape))
        np.add.at(shares, places, weights[possible][rows])
        return Estimate.exactly(spread_over(report, observable, shares), support_of(report, support))
    moments = {}
    for moment in moments_of(report):
        values = series[observed[moment.body].name][possible]
        mean = np.average(values, 0, weights[possible])
        moments[moment] = mean if moment.name == "expect" else np.average((values - mean) ** 2, 0, weights[possible])
    return Estimate.exactly(report_value(report, moments, observed))


def binned(values: Floats, expr: Expr) -> Floats:
    """Values rounded to 11 digits, so that sums that differ only by their order share a bin."""
    known = bounds(expr)
    if known.whole:
        return values + 0.0
    with np.errstate(all="ignore"):
        size: Any = known.magnitude if known.finite and known.magnitude else np.maximum(np.abs(values), 1)
        scale = 10 ** (10 - np.floor(np.log10(size)))
        return np.asarray(np.where(np.isfinite(values), np.round(values * scale) / scale, values) + 0.0)


def support_of(report: Report, values: Floats) -> list[float] | list[str]:
    if report.labels:
        return [str(report.labels.members[int(position)]) for position in values]
    return [int(value) if value.is_integer() and abs(value) < 2**53 else value for value in values.tolist()]


def spread_over(report: Report, observable: Observable, values: Floats) -> Floats:
    """A histogram over its observable's indices, laid out over the report's own."""
    bins = Index("each bin", values.shape[-1])
    table = Lookup(Input("shares", values), (*observable.axes, bins))
    return listed_entries(report, tabulate_fully(table, (*report.axes, bins)))
