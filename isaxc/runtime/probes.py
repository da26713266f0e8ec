"""Exact expectations. Each part of a report joins the network as a table of weight 1, whose beliefs answer it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.formulas import Formula
from isaxc.analysis.exact.network import Factor, Network, factors_of
from isaxc.analysis.exact.plan import Budget, ExactPlan, schedule
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.observables import Observable
from isaxc.analysis.terms import family_total, scale_and_core, split
from isaxc.diagnostics import Span
from isaxc.kernels.contraction import Beliefs, Factors, contracting
from isaxc.model import Term
from isaxc.model.algebra import minus, op, rewrite, substitute
from isaxc.model.evaluate import tabulate, tabulate_fully
from isaxc.model.expr import ONE, Const, Energy, Expr, Index, Lookup, Op, Reduce, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Input
from isaxc.runtime.estimates import binned
from isaxc.runtime.schedules import kernel_of

STEP = 1e-30  # of the complex step, which differentiates with no subtraction and so with no loss of digits


@dataclass
class _Form:
    """An expression over `axes`, as a constant plus tables plus scaled products of two forms."""

    axes: tuple[Index, ...]
    constant: Floats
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

    def prepare(self, wanted: Sequence[tuple[Observable, Expr, Span]]) -> None:
        """One contraction for the local parts of all reports, if they fit in one."""
        tables = []
        for observable, mask, span in wanted:
            try:
                tables += [
                    p for p in self._form(observable.expr, observable.axes, mask, span).probes if isinstance(p, Table)
                ]
            except TooLarge:
                continue
        try:
            self._contract(tables)
        except TooLarge:
            return

    def mean(self, observable: Observable, mask: Expr, span: Span) -> Floats:
        return self._mean(self._form(observable.expr, observable.axes, mask, span))

    def variance(self, observable: Observable, mask: Expr, span: Span) -> Floats:
        mean = self.mean(observable, mask, span)
        centred = minus(observable.expr, Lookup(Input("mean", mean), observable.axes))
        return np.maximum(self._mean(self._form(op("**", centred, 2), observable.axes, mask, span)), 0)

    def histogram(self, observable: Observable, mask: Expr, span: Span) -> tuple[Floats, Floats]:
        """The values that can occur, and their probabilities over the observable's axes."""
        axes, body = observable.axes, self._written_out(observable.expr)
        if not body.random:
            raise TooLarge("it is fixed")
        probes = self._probes(Term(axes, mask, body, span), axes)
        self._contract(probes)
        parts = [
            (_cells(probe, axes), binned(_values(probe), observable.expr), self._beliefs[probe]) for probe in probes
        ]
        support = np.unique(np.concatenate([values[beliefs > 0] for _, values, beliefs in parts]))
        shares = np.zeros((volume(axes), len(support)))
        for cells, values, beliefs in parts:
            rows, columns = np.nonzero(beliefs > 0)
            np.add.at(shares, (cells[rows], np.searchsorted(support, values[rows, columns])), beliefs[rows, columns])
        return support, shares.reshape(*(axis.size for axis in axes), -1)

    def _written_out(self, expr: Expr) -> Expr:
        if any(site.twin for site in sites_of(expr)):
            raise TooLarge("it needs two copies of the model")

        def rule(part: Expr) -> Expr | None:
            if not isinstance(part, Energy):
                return None
            if part.twin:
                raise TooLarge("it needs two copies of the model")
            return op("neg", op("+", *(family_total(term) for term in self.plan.terms if not term.hard)))

        return rewrite(expr, rule)

    def _form(self, expr: Expr, axes: tuple[Index, ...], mask: Expr, span: Span) -> _Form:
        if (expr, axes, mask) in self._forms:
            return self._forms[expr, axes, mask]
        form = _Form(axes, np.zeros([axis.size for axis in axes]))
        for term in split(Term(axes, mask, self._written_out(expr), span), ()):
            if term.hard:  # the logarithm of a formula
                raise TooLarge("it may be infinite")
            if not term.body.random:
                inner = Reduce(term.axes[len(axes) :], term.mask, term.body, "sum")
                form.constant = form.constant + tabulate_fully(inner, axes)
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
        scale, core = scale_and_core(term.body, term.mask)
        match core:
            case Op("**", (first, Const(2))):
                second = first
            case Op("*", (first, second)):
                pass
            case _:
                return None
        if term.axes or not (is_wide(core) or len(sites_of(core)) > 4):
            return None
        forms = [self._form(part, (), ONE, term.span) for part in (first, second)]
        return None if any(form.products for form in forms) else (float(tabulate(scale)), forms[0], forms[1])

    def _probes(self, term: Term, axes: tuple[Index, ...]) -> list[Table | Formula]:
        found = factors_of(term, self.model, self.plan.network.numbering, axes)
        usable = [p for p in found if isinstance(p, Table) or (isinstance(p, Formula) and (p.classes >= 0).all())]
        if len(usable) < len(found) or 8 * sum(probe.size for probe in usable) > self.budget.memory / 4:
            raise TooLarge("it is not made of tables and automata")
        return usable

    def _mean(self, form: _Form) -> Floats:
        self._contract(form.probes)
        total = self._weighed(form, self.marginals, self._beliefs)
        for scale, first, second in form.products:
            total = total + scale * (self._covariance(first, second) + self._mean(first) * self._mean(second))
        return np.asarray(total + form.constant)

    def _weighed(self, form: _Form, marginals: Floats, beliefs: dict[Factor, Floats]) -> Floats:
        total = np.zeros(volume(form.axes))
        for table in form.fields:
            rows, (sites,) = table.uses
            np.add.at(
                total, _cells(table, form.axes)[rows], _dot(marginals[sites, : table.sizes[0]], table.values()[rows])
            )
        for probe in form.probes:
            np.add.at(total, _cells(probe, form.axes), _dot(beliefs[probe], _values(probe)))
        return total.reshape(form.constant.shape)

    def _covariance(self, first: _Form, second: _Form) -> Floats:
        """How the mean of one moves as the other is added to the score."""
        probes = list(dict.fromkeys((*first.probes, *second.probes)))
        network, factors = self._probed(probes)
        sites, tables = np.zeros(factors.sites.shape), np.zeros(factors.tables.shape)
        for table in first.fields:
            rows, (numbers,) = table.uses
            np.add.at(sites[:, : table.sizes[0]], numbers, table.values()[rows])
        for probe in first.probes:
            tables[network.starts[probe] :][: probe.size] = _values(probe).ravel()
        moved = (
            part + 1j * STEP * np.where(np.isfinite(by), by, 0)
            for part, by in zip(factors, Factors(sites, tables, 0.0), strict=True)
        )
        marginals, beliefs = self._run(network, Factors(*moved), probes)
        return self._weighed(
            second, marginals.imag / STEP, {probe: each.imag / STEP for probe, each in beliefs.items()}
        )

    def _contract(self, probes: Sequence[Table | Formula]) -> None:
        if new := [probe for probe in dict.fromkeys(probes) if probe not in self._beliefs]:
            self._beliefs |= self._run(*self._probed(new), new)[1]

    def _probed(self, probes: Sequence[Table | Formula]) -> tuple[Network, Factors]:
        tables = np.pad(np.asarray(self.factors.tables), (0, sum(probe.size for probe in probes)))
        return self.plan.network.with_probes(probes), self.factors._replace(tables=tables)

    def _run(
        self, network: Network, factors: Factors, probes: Sequence[Table | Formula]
    ) -> tuple[Floats, dict[Factor, Floats]]:
        budget = replace(self.budget, memory=self.budget.memory / (1 + np.iscomplexobj(factors.sites)))
        kernel = kernel_of(schedule(network, budget, self.plan.schedule) if probes else self.plan.schedule)
        with contracting(kernel, factors) as ready:
            found = kernel.beliefs(ready, with_tables=bool(probes))
        uses = np.asarray(found.tables)
        shapes = (
            (probe, (volume(probe.axes), math.prod(probe.sizes)) if isinstance(probe, Table) else (1, -1))
            for probe in probes
        )
        return np.asarray(found.sites), {p: uses[network.starts[p] :][: p.size].reshape(shape) for p, shape in shapes}


def _values(probe: Table | Formula) -> Floats:
    return probe.values() if isinstance(probe, Table) else tabulate_fully(probe.entry, (probe.axis,))[None]


def _cells(probe: Table | Formula, axes: tuple[Index, ...]) -> np.ndarray:
    """For each row of a probe, the row-major number of the report's entry that it adds to."""
    number: Expr = Const(0.0)
    for axis in axes:
        number = op("+", op("*", number, axis.size), axis)
    if isinstance(probe, Table):
        return tabulate_fully(number, probe.axes).astype(int).ravel()
    point = {axis: Const(float(at)) for axis, at in zip(probe.term.axes, probe.point, strict=True)}
    return tabulate(substitute(number, point)).astype(int).ravel()


def _dot(beliefs: Floats, values: Floats) -> Floats:
    """What never happens adds nothing, even if it is infinite."""
    return np.asarray((beliefs * np.where(beliefs == 0, 0, values)).sum(axis=-1))
