"""The random quantities that a run must measure to answer the reports."""

from dataclasses import dataclass

from isaxc.model import Model, Report
from isaxc.model.expr import ONE, Energy, Expr, Index, Moment, Reduce, Site, ordered, volume, walk


@dataclass(frozen=True)
class Observable:
    name: str
    axes: tuple[Index, ...]
    expr: Expr
    report: Report | None  # the first that needs it


def observables(model: Model) -> dict[Expr, Observable]:
    found: dict[Expr, Observable] = {Energy(): Observable("energy", (), Energy(), None)}
    for report in model.reports:
        new = [expr for expr in dict.fromkeys(measured_for(report)) if expr not in found]
        for k, expr in enumerate(new, 1):
            alone = report.histogram or report.value == Moment("expect", expr)
            axes = (*(axis for axis in report.axes if axis in expr.free), *ordered(expr.free - set(report.axes)))
            found[expr] = Observable(report.name if alone else f"{report.name}.{k}", axes, expr, report)
    return found


def measured_for(report: Report) -> list[Expr]:
    if report.histogram:
        return [report.value]
    return [part.body for part in walk(report.value, into_arrays=True) if isinstance(part, Moment)]


def measured_numbers(model: Model) -> int:
    """About how many numbers measuring one assignment goes through."""
    observed = observables(model)
    widest = max(volume(part.free) for part in walk(*observed) if part.random)
    return max(model.site_count, widest) + sum(volume(each.axes) for each in observed.values())


def site_sums(model: Model) -> list[Expr]:
    """The parts of the reports that are the plain sum of all of a variable's sites."""
    return [
        part
        for part in walk(*observables(model))
        if isinstance(part, Reduce) and part.name == "sum" and part.mask == ONE and isinstance(part.body, Site)
        if part.body.subscripts == part.axes and tuple(axis.size for axis in part.axes) == part.body.variable.shape
    ]


def uses_twin(model: Model) -> bool:
    parts = walk(*(report.value for report in model.reports))
    return any(isinstance(part, Site | Energy) and part.twin for part in parts)
