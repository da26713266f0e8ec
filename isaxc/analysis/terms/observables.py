"""The random quantities that a run must measure to answer the reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from isaxc.analysis.terms.simplify import family_total
from isaxc.model import Model, Report, Term
from isaxc.model.algebra import op, rewrite
from isaxc.model.central_moments import choices
from isaxc.model.expr import (
    INITIAL,
    ONE,
    TWIN,
    Deviations,
    Energy,
    Expr,
    Index,
    Joint,
    Moment,
    Reduce,
    Site,
    ordered,
    volume,
    walk,
)
lazy from isaxc.analysis.transforms.parts import Transform
lazy from isaxc.analysis.transforms.rewriter import with_transforms


@dataclass(frozen=True)
class Observable:
    name: str
    axes: tuple[Index, ...]
    expr: Expr
    report: Report | None  # the first that needs it
    terms: tuple[Term, ...]  # of the model

    @property
    def written(self) -> Expr:
        """In a form from which its rounding can be told."""
        return with_energy_as_terms(self.expr, self.terms)

    @property
    def parts(self) -> list[Observable]:
        """Of a joint histogram."""
        return [replace(self, expr=part) for part in self.expr.parts] if isinstance(self.expr, Joint) else []


def with_energy_as_terms(expr: Expr, terms: Sequence[Term]) -> Expr:
    def rule(part: Expr) -> Expr | None:
        soft = (family_total(term) for term in terms if not term.hard)
        return op("neg", op("+", *soft)) if isinstance(part, Energy) else None

    return rewrite(expr, rule)


def observables(model: Model) -> dict[Expr, Observable]:
    found: dict[Expr, Observable] = {Energy(): Observable("energy", (), Energy(), None, model.terms)}
    for report in model.reports:
        new = [expr for expr in dict.fromkeys(measured_for(report)) if expr not in found]
        for k, expr in enumerate(new, 1):
            alone = report.histogram or report.value == Moment("expect", expr)
            axes = (*(axis for axis in report.axes if axis in expr.free), *ordered(expr.free - set(report.axes)))
            found[expr] = Observable(report.name if alone else f"{report.name}.{k}", axes, expr, report, model.terms)
    return found


def measured_for(report: Report) -> list[Expr]:
    if report.histogram:
        return [report.value]
    bodies = (part.body for part in walk(report.value, into_arrays=True) if isinstance(part, Moment))
    return [expr for body in bodies for expr in _with_lower_orders(body)]


def _with_lower_orders(body: Expr) -> list[Expr]:
    """A sampler learns the means only at its end, and then needs the lower products to centre on them."""
    if not isinstance(body, Deviations):
        return [body]
    return [*body.parts, *(Deviations(taken) for _, taken, _ in choices(body.parts) if taken), body]


def as_measured(model: Model, expr: Expr) -> Expr:
    """In the form that a program works it out in."""
    return with_transforms(expr, (*model.tunable, *model.learned))


def has_transform(model: Model, *exprs: Expr) -> bool:
    return any(isinstance(part, Transform) for part in walk(*(as_measured(model, expr) for expr in exprs)))


def measured_numbers(model: Model) -> int:
    """About how many numbers measuring one assignment goes through."""
    observed = observables(model)
    parts = walk(*(as_measured(model, expr) for expr in observed))
    widest = max(volume(part.free) for part in parts if part.random)
    return max(model.site_count, widest) + sum(volume(each.axes) for each in observed.values())


def site_sums(model: Model) -> list[Expr]:
    """The parts of the reports that are the plain sum of all of a variable's sites."""
    return [
        part
        for part in walk(*observables(model))
        if isinstance(part, Reduce) and part.name == "sum" and part.mask == ONE and isinstance(part.body, Site)
        if not part.body.twin
        if part.body.subscripts == part.axes and tuple(axis.size for axis in part.axes) == part.body.variable.shape
    ]


def uses_twin(model: Model) -> bool:
    return any(_reads(report, TWIN) for report in model.reports)


def initial_reports(model: Model) -> list[Report]:
    """Those that read the chains at time 0."""
    return [report for report in model.reports if _reads(report, INITIAL)]


def _reads(report: Report, copy: int) -> bool:
    return any(isinstance(part, Site | Energy) and part.twin & copy for part in walk(report.value))
