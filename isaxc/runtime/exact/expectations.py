"""Exact expectations. Each part of a report joins the network as a table of weight 1, whose beliefs answer it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.barren import PrunedPlan
from isaxc.analysis.exact.formulas import Formula
from isaxc.analysis.exact.network import Factor, Network, factors_of
from isaxc.analysis.exact.plan import Budget, ExactPlan, schedule
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.rows import distinct
from isaxc.analysis.terms.observables import Observable, with_energy_as_terms
from isaxc.analysis.terms.simplify import scale_and_rest, split
from isaxc.diagnostics import Span
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.model import Term
from isaxc.model.algebra import minus, op, row_major, substitute
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import tabulate, tabulate_fully
from isaxc.model.expr import (
    ONE,
    Const,
    Deviations,
    Energy,
    Expr,
    Index,
    Joint,
    Lookup,
    Moment,
    Op,
    Reduce,
    Site,
    is_wide,
    sites_of,
    volume,
    walk,
)
from isaxc.model.objects import Floats, Input
from isaxc.model.rounding import typical_step
from isaxc.runtime.estimates.precision import SUMMING, TOLERANCE, loses_digits
from isaxc.runtime.estimates.reports import Rounded, histogram_bins
from isaxc.runtime.exact.kernels import contracting_in_float64, kernel_of

STEP = 1e-20  # of the complex step, which differentiates with no subtraction and so with no loss of digits


@dataclass
class _Form:
    """An expression over `axes`, as a constant plus tables plus scaled products of two forms."""

    axes: tuple[Index, ...]
    constants: list[Floats] = field(default_factory=list)
    fields: list[Table] = field(default_factory=list)
    probes: list[Table | Formula] = field(default_factory=list)
    products: list[tuple[float, _Form, _Form]] = field(default_factory=list)


class Expectations:
    """Each method raises `TooLarge` if its report cannot be contracted within the budget."""

    def __init__(self, plan: ExactPlan, factors: Factors, beliefs: Beliefs, budget: Budget) -> None:
        self.plan, self.factors, self.marginals, self.budget = plan, factors, np.asarray(beliefs.sites), budget
        self.model = replace(plan.model, tunable=(), learned=())
        self._forms: dict[object, _Form] = {}
        self._beliefs: dict[Factor, Floats] = {}

    def prepare(self, wanted: Sequence[tuple[Moment, tuple[Index, ...], Expr, Span]]) -> None:
        """One contraction for the local parts of all reports, if they fit in one."""
        tables = []
        for moment, axes, mask, span in wanted:
            with suppress(TooLarge):
                for part in moment.body.parts if isinstance(moment.body, Deviations) else [moment.body]:
                    tables += [probe for probe in self._form(part, axes, mask, span).probes if isinstance(probe, Table)]
        with suppress(TooLarge):
            self._contract(tables)

    def moment(self, moment: Moment, axes: tuple[Index, ...], mask: Expr, span: Span) -> Rounded:
        if isinstance(moment.body, Deviations):
            return self._central(moment.body.parts, axes, mask, span)
        if moment.name == "variance":
            value, error = self._central((moment.body, moment.body), axes, mask, span)
            return Rounded(np.maximum(value, 0), error)
        return self._mean(self._form(moment.body, axes, mask, span))

    def _central(self, parts: Sequence[Expr], axes: tuple[Index, ...], mask: Expr, span: Span) -> Rounded:
        parts = [_without_constants(self._written_out(part)) for part in parts]
        if not all(part.random for part in parts):
            return Rounded(*np.zeros((2, *(axis.size for axis in axes))))
        forms = [self._form(part, axes, mask, span) for part in parts]
        if len(parts) == 2 and not axes and _are_long(*parts) and not any(form.products for form in forms):
            return self._covariance(*forms)
        deviations = {}
        for part, form in dict(zip(parts, forms, strict=True)).items():
            mean = self._mean(form)
            if (mean.error > TOLERANCE * typical_step(part)).any():
                raise TooLarge("its mean is too large to subtract")
            deviations[part] = minus(part, Lookup(Input("mean", mean.value), axes))
        product = op("*", *(op("**", deviations[part], power) for part, power in Counter(parts).items()))
        with suppress(TooLarge):  # multiplied out, it may need only tables, which do unless the means are large
            found = self._mean(self._form(product, axes, mask, span))
            scale = np.maximum(abs(found.value), math.prod(map(typical_step, parts)))
            if len(deviations) == 1 or not (found.error > TOLERANCE / 100 * scale).any():
                return found
        return self._mean(_Form(axes, probes=self._probes(Term(axes, mask, product, span), axes)))

    def histogram(self, observable: Observable, mask: Expr, span: Span) -> tuple[Floats, Floats]:
        """The values that can occur, and their probabilities over the observable's axes."""
        axes, body = observable.axes, self._written_out(observable.expr)
        if not body.random:
            raise TooLarge("it is fixed")
        body, decoded = _as_one_number(body)
        probes = self._probes(Term(axes, mask, body, span), axes)
        self._contract(probes)
        possible = [np.nonzero(self._beliefs[probe] > 0) for probe in probes]
        parts = [
            (_cells(probe, axes)[at[0]], _values(probe)[at], self._beliefs[probe][at])
            for probe, at in zip(probes, possible, strict=True)
        ]
        cells, values, beliefs = map(np.concatenate, zip(*parts, strict=True))
        support, bins = histogram_bins(decoded(values), observable)
        shares = np.zeros((volume(axes), len(support)))
        np.add.at(shares, (cells, bins), beliefs)
        return support, shares.reshape(*(axis.size for axis in axes), -1)

    def _written_out(self, expr: Expr) -> Expr:
        if any(isinstance(part, Site | Energy) and part.twin for part in walk(expr)):
            raise TooLarge("it needs two copies of the model")
        return with_energy_as_terms(expr, self.plan.terms)

    def _form(self, expr: Expr, axes: tuple[Index, ...], mask: Expr, span: Span) -> _Form:
        if (expr, axes, mask) in self._forms:
            return self._forms[expr, axes, mask]
        form, whole = _Form(axes), Term(axes, mask, self._written_out(expr), span)
        for term in [whole] if whole.body.random and self._product(whole) else split(whole, ()):
            if term.hard:  # the logarithm of a formula
                raise TooLarge("it may be infinite")
            if not term.body.random:
                inner = Reduce(term.axes[len(axes) :], term.mask, term.body, "sum")
                form.constants.append(tabulate_fully(inner, axes))
            elif not is_wide(term.body) and len(sites_of(term.body)) == 1:
                form.fields.append(Table.of(term, self.plan.network.numbering, axes))
            elif product := self._product(term):
                form.products.append(product)
            else:
                form.probes += self._probes(term, axes)
        self._forms[expr, axes, mask] = form
        return form

    def _product(self, term: Term) -> tuple[float, _Form, _Form] | None:
        """A product of two long sums needs no automaton: it is a covariance."""
        scale, core = scale_and_rest(term.body, term.mask)
        match core:
            case Op("**", (first, Const(2))):
                second = first
            case Op("*", (first, second)):
                pass
            case _:
                return None
        if term.axes or not _are_long(core):
            return None
        forms = [self._form(part, (), ONE, term.span) for part in (first, second)]
        return None if any(form.products for form in forms) else (float(tabulate(scale)), forms[0], forms[1])

    def _probes(self, term: Term, axes: tuple[Index, ...]) -> list[Table | Formula]:
        found = factors_of(term, self.model, self.plan.network.numbering, axes)
        usable = [p for p in found if isinstance(p, Table) or (isinstance(p, Formula) and (p.classes >= 0).all())]
        if len(usable) < len(found) or 8 * sum(probe.size for probe in usable) > self.budget.memory / 4:
            raise TooLarge("it is not made of tables and automata")
        return usable

    def _mean(self, form: _Form) -> Rounded:
        self._contract(form.probes)
        shape = [axis.size for axis in form.axes]
        value, size = np.zeros((2, volume(form.axes)))
        for cells, beliefs, values in self._rows(form, self.marginals, self._beliefs):
            np.add.at(value, cells, _dot(beliefs, values))
            np.add.at(size, cells, _dot(beliefs, abs(values)))
        value, size = value.reshape(shape) + sum(form.constants), size.reshape(shape) + sum(map(abs, form.constants))
        error = SUMMING * size
        for scale, first, second in form.products:
            covariance, a, b = self._covariance(first, second), self._mean(first), self._mean(second)
            value = value + scale * (covariance.value + a.value * b.value)
            error = error + abs(scale) * (covariance.error + a.error * abs(b.value) + b.error * abs(a.value))
        if loses_digits(value, error).any() and (error > TOLERANCE * self._spread(form)).any():
            raise TooLarge("its parts cancel")
        return Rounded(np.asarray(value), np.asarray(error))

    def _spread(self, form: _Form) -> Floats:
        """About how far it strays from its mean."""
        total = np.zeros(volume(form.axes))
        for cells, beliefs, values in self._rows(form, self.marginals, self._beliefs):
            np.add.at(total, cells, _dot(beliefs, abs(_from_likeliest(beliefs, values))))
        products = sum(abs(scale) * self._spread(a) * self._spread(b) for scale, a, b in form.products)
        return np.asarray(total.reshape([axis.size for axis in form.axes]) + products)

    def _rows(
        self, form: _Form, marginals: Floats, beliefs: dict[Factor, Floats]
    ) -> Iterator[tuple[np.ndarray, Floats, Floats]]:
        """For each field and then each probe: the entry that each row adds to, and the row's beliefs and values."""
        for table in form.fields:
            rows, (sites,) = table.uses
            if not marginals[sites].any(axis=1).all():
                raise TooLarge("it reads a barren site that is only drawn")
            yield _cells(table, form.axes)[rows], marginals[sites, : table.sizes[0]], table.values()[rows]
        for probe in form.probes:
            yield _cells(probe, form.axes), beliefs[probe], _values(probe)

    def _covariance(self, first: _Form, second: _Form) -> Rounded:
        """How the mean of one moves as the other is added to the score. Offsets and scales are taken out first."""
        probes = list(dict.fromkeys((*first.probes, *second.probes)))
        self._contract(probes)
        changes, others = (
            [_from_likeliest(*row) for _, *row in self._rows(form, self.marginals, self._beliefs)]
            for form in (first, second)
        )
        if not all(np.isfinite(change).all() for change in changes):
            return Rounded(np.array(np.nan), np.array(np.nan))
        unit = max((float(abs(change).max(initial=0)) for change in changes), default=0) or 1
        network, factors = self._probed(probes, [*first.fields, *second.fields])
        sites, tables = np.zeros(factors.sites.shape), np.zeros(factors.tables.shape)
        for table, change in zip(first.fields, changes, strict=False):
            np.add.at(sites[:, : table.sizes[0]], table.uses[1][0], change / unit)
        for probe, change in zip(first.probes, changes[len(first.fields) :], strict=True):
            tables[network.starts[probe] :][: probe.size] = change.ravel() / unit
        moved = Factors(factors.sites + 1j * STEP * sites, factors.tables + 1j * STEP * tables, factors.constant + 0j)
        rows = zip(self._rows(second, *self._run(network, moved, probes)), others, strict=True)
        parts = np.concatenate([[0], *(_dot(beliefs.imag / STEP, values) for (_, beliefs, _), values in rows)])
        return Rounded(np.asarray(unit * parts.sum()), np.asarray(SUMMING * unit * abs(parts).sum()))

    def _contract(self, probes: Sequence[Table | Formula]) -> None:
        if new := [probe for probe in dict.fromkeys(probes) if probe not in self._beliefs]:
            self._beliefs |= self._run(*self._probed(new), new)[1]

    def _probed(self, probes: Sequence[Table | Formula], fields: Sequence[Table] = ()) -> tuple[Network, Factors]:
        """The sites that `fields` read are not dropped as barren."""
        wanted = distinct(*(table.uses[1] for table in fields))
        tables = np.pad(np.asarray(self.factors.tables), (0, sum(probe.size for probe in probes)))
        return replace(self.plan.network.with_probes(probes), wanted=wanted), self.factors._replace(tables=tables)

    def _run(
        self, network: Network, factors: Factors, probes: Sequence[Table | Formula]
    ) -> tuple[Floats, dict[Factor, Floats]]:
        budget = replace(self.budget, memory=self.budget.memory / (1 + np.iscomplexobj(factors.sites)))
        is_new = probes or isinstance(self.plan.schedule, PrunedPlan)
        kernel = kernel_of(schedule(network, budget, self.plan.schedule) if is_new else self.plan.schedule)
        with contracting_in_float64(kernel, factors) as ready:
            found = kernel.beliefs(ready, with_tables=bool(probes))
        uses = np.asarray(found.tables)
        shapes = (
            (probe, (volume(probe.axes), math.prod(probe.sizes)) if isinstance(probe, Table) else (1, -1))
            for probe in probes
        )
        return np.asarray(found.sites), {p: uses[network.starts[p] :][: p.size].reshape(shape) for p, shape in shapes}


def _are_long(*factors: Expr) -> bool:
    return any(map(is_wide, factors)) or len(sites_of(*factors)) > 4


def _without_constants(expr: Expr) -> Expr:
    match expr:
        case Op("+" | "neg" as name, parts) if expr.random:
            return op(name, *(_without_constants(part) for part in parts if part.random))
    return expr


def _from_likeliest(beliefs: Floats, values: Floats) -> Floats:
    """Each row less its likeliest value, and 0 for what never happens."""
    likeliest = np.take_along_axis(values, beliefs.argmax(axis=-1, keepdims=True), axis=-1)
    return np.where(beliefs == 0, 0, values - likeliest)


def _values(probe: Table | Formula) -> Floats:
    return probe.values() if isinstance(probe, Table) else tabulate_fully(probe.entry, (probe.axis,))[None]


def _cells(probe: Table | Formula, axes: tuple[Index, ...]) -> np.ndarray:
    """For each row of a probe, the row-major number of the report's entry that it adds to."""
    number = row_major(axes)
    if isinstance(probe, Table):
        return tabulate_fully(number, probe.axes).astype(int).ravel()
    point = {axis: Const(float(at)) for axis, at in zip(probe.term.axes, probe.point, strict=True)}
    return tabulate(substitute(number, point)).astype(int).ravel()


def _dot(beliefs: Floats, values: Floats) -> Floats:
    """What never happens adds nothing, even if it is infinite."""
    return np.asarray((beliefs * np.where(beliefs == 0, 0, values)).sum(axis=-1))


def _as_one_number(counted: Expr) -> tuple[Expr, Callable[[Floats], Floats]]:
    """The parts of a joint histogram as the digits of one number, and how to get them back."""
    if not isinstance(counted, Joint):
        return counted, lambda values: values
    known = [bounds(part) for part in counted.parts]
    if not all(each.whole and each.finite for each in known):
        raise TooLarge("its parts are not whole numbers")
    lows, sizes = np.array([(each.low, each.high - each.low + 1) for each in known]).T
    if sizes.prod() * (1 + abs(lows).max()) > 2**50:
        raise TooLarge("its parts have too many values")
    units = np.cumprod(sizes) / sizes
    number = op("+", *(op("*", unit, part) for unit, part in zip(units.tolist(), counted.parts, strict=True)))
    return number, lambda values: (values - units @ lows)[:, None] // units % sizes + lows
