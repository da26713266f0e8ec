"""Statements to a `Model`. Checking happens on the way, since sizes and ranges need values."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from isaxc import limits
from isaxc.data.declared import ShapeError
from isaxc.diagnostics import MOST_ERRORS, Diagnostic, ModelError, Source, Span, UsageError, combined, suggestion
from isaxc.frontend.lowering.bindings import Unbound
from isaxc.frontend.lowering.declarations import Declarer
from isaxc.frontend.lowering.scope import AlreadyReported, Broken, Declarations, Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Model, Observation, Report, Run, Term
from isaxc.model.algebra import op
from isaxc.model.expr import TWIN, Energy, LogZ, Lookup, Moment, Site, inputs_of, walk
from isaxc.model.objects import Variable
lazy from isaxc.frontend.checks import lints
lazy from isaxc.frontend.checks.validate import validated
lazy from isaxc.frontend.lowering import (
    automata,
    expressions,
    for_clauses,
    lets,
    observations,
    reports,
    runs,
    short_forms,
)
lazy from isaxc.frontend.lowering.learning import UNSTARTED
lazy from isaxc.frontend.syntax.parser import parse

QUICKLY_FILLED = 2**24  # cells


@dataclass(frozen=True)
class ModelFile:
    """A parsed model. Each set of bindings lowers it to its own `Model`."""

    source: Source
    folder: Path
    given: Mapping[str, object] = field(default_factory=dict, repr=False)  # the data of a foreign file
    averaged: str | None = field(default=None, kw_only=True)  # a parameter that expectations run over too

    @cached_property
    def statements(self) -> tuple[ast.Statement, ...]:
        return parse(self.source)

    @cached_property
    def imported_variables(self) -> Mapping[str, Variable]:
        """Those of a foreign file that no statement declares."""
        return {}

    @cached_property
    def parameters(self) -> set[str]:
        return {"beta"} | {node.name.text for node in self.statements if isinstance(node, ast.Param)}

    @cached_property
    def bindable(self) -> set[str]:
        return self.parameters | {node.name.text for node in self.statements if isinstance(node, ast.Data | ast.Extern)}

    @cached_property
    def unstarted(self) -> dict[str, object]:
        """What `fit` binds, below the caller's own bindings."""
        declared = (node for node in self.statements if isinstance(node, ast.Data) and node.keyword == "learn")
        return {node.name.text: UNSTARTED for node in declared if not node.value and node.name.text not in self.given}

    @cached_property
    def task(self) -> str:
        return next((node.task.text for node in self.statements if isinstance(node, ast.Run)), "infer")

    def scan(self, bound: Mapping[str, object]) -> dict[str, tuple[float, ...]]:
        """The file's own scan. It is read before the model, whose parameters may have no other value."""
        node = next((node for node in self.statements if isinstance(node, ast.Run)), None)
        if node is None or node.scan is None:
            return {}
        lowering = Lowering(self, bound)
        sets = [binder.values for binder in node.scan.binders if binder.values]
        if set().union(*map(ast.names_in, sets)) - {"range"}:
            lowering.statements(
                [s for s in self.statements if isinstance(s, ast.Param | ast.Domain | ast.Data | ast.Let)]
            )
        try:
            return runs.scan(node.scan, self.parameters, lowering.scope)
        except AlreadyReported:
            raise lowering.errors[0] from None
        except ModelError as error:
            raise _blamed_on(node, error) from None

    def parameters_at(self, bound: Mapping[str, object]) -> Mapping[str, float]:
        return self.with_parameters(bound).parameters

    def with_parameters(self, bound: Mapping[str, object]) -> Declarer:
        """Its scope has every parameter. The rest of the model is lowered only if they need it."""
        lowering = Lowering(self, bound)
        lowering.statements([node for node in self.statements if isinstance(node, ast.Param)])
        if lowering.errors:
            (lowering := Lowering(self, bound)).statements(self.statements)
            lowering.model()  # which raises any errors
        return lowering.declarer

    def free_parameters(self, tunable: Collection[str]) -> set[str]:
        """Those whose values change nothing but other parameters and the `tunable` inputs of their own names."""
        used, fixed = {"beta"}, set[str]()
        for node in sorted(self.statements, key=lambda node: isinstance(node, ast.Run))[::-1]:
            if isinstance(node, ast.Run):
                fixed.update(*map(ast.names_in, node.options))
            elif isinstance(node, ast.Data) or (isinstance(node, ast.Let) and node.name.text in fixed):
                fixed |= ast.names_in(node)
            elif not isinstance(node, ast.Param):
                used |= ast.names_in(node)
        return self.parameters - fixed - used.difference(tunable)

    def lower(self, bound: Mapping[str, object]) -> Model:
        require_bindable(bound, self.bindable)
        lowering = Lowering(self, bound)
        lowering.statements(self.statements)
        return lowering.model()


def require_bindable(names: Mapping[str, object], bindable: set[str]) -> None:
    for name in names:
        if name not in bindable:
            hint = suggestion(name, bindable) or "it can bind " + ", ".join(sorted(bindable))
            raise UsageError(f"the model declares no parameter, data or extern `{name}`", None, hint)


def _declared_names(node: ast.Statement) -> list[ast.Name]:
    names = [name] if isinstance(name := getattr(node, "name", None), ast.Name) else []
    if isinstance(node, ast.Data):
        parts = (*node.axes, node.type) if node.keyword == "data" else node.axes
        names += [part for part in parts if isinstance(part, ast.Name) and part.text not in ("int", "tt")]
    return names


def _blamed_on(node: ast.Statement, error: ModelError) -> ModelError:
    error.place_at(node.span)
    place = error.diagnostics[0].span
    # A `let` or an automaton is checked where it is used, so the fault may lie in an earlier statement.
    if place and place.source == node.span.source and place.end <= node.span.start:
        error.diagnostics.append(Diagnostic("it is used here", node.span, severity="note"))
    return error


class Lowering:
    def __init__(self, file: ModelFile, bound: Mapping[str, object]) -> None:
        self.file, self.bound = file, bound
        later = {name.text: name.span for node in reversed(file.statements) for name in _declared_names(node)}
        self.scope = Scope(Declarations(later=later, averaged=file.averaged))
        self.declarer = Declarer(self.scope, {**file.given, **bound}, file.folder)
        self.terms: list[Term] = []
        self.observations: list[Observation] = []
        self.reports: list[Report] = []
        self.run: Run | None = None
        self.errors: list[ModelError] = []
        self.had_dry_run = False
        if not any(isinstance(node, ast.Param) and node.name.text == "beta" for node in file.statements):
            self.declarer.predeclare_beta(ast.Name("beta", span=Span(file.source, 0, 0)))

    def statements(self, statements: Sequence[ast.Statement]) -> None:
        # The run comes last, wherever it stands, so that its options may use any parameter.
        statements = sorted(statements, key=lambda node: isinstance(node, ast.Run))
        stopped = False
        for at, node in enumerate(statements):
            stopped = stopped or self._stops_at(statements, at)
            for name in _declared_names(node):
                if not self.scope.knows(name.text):
                    self.scope.declared.symbols[name.text] = Broken()

    def model(self) -> Model:
        declarer, declared = self.declarer, self.scope.declared
        if not (self.errors or declarer.variables):
            span = Span(self.file.source, 0, 0)
            self.errors.append(
                ModelError("this model has no variables", span, "declare one with `spin`, `bit` or `var`")
            )
        if self.errors:
            # The error is `Unbound` only if a later binding could mend all of it.
            raise combined(self.errors, next((e for e in self.errors if not isinstance(e, Unbound)), None))
        read = {
            *inputs_of(*(term.body for term in self.terms), *(report.value for report in self.reports)),
            *declared.learned,
        }
        values = read - declared.structure
        tunable = [item for item in declarer.inputs.values() if item in values and item.name != "beta"]
        model = Model(
            Path(self.file.source.name).stem,
            tuple(declarer.variables),
            tuple(self.terms),
            {"beta": declarer.parameters["beta"], **declarer.parameters},
            tuple(tunable),
            tuple(declared.learned),
            tuple(self.observations),
            tuple(self.reports),
            declared.names,
            self.run or Run(),
            definitions=tuple(s.span for s in self.file.statements if isinstance(s, ast.Let | ast.Automaton)),
            statements=tuple(s.span for s in self.file.statements if not isinstance(s, ast.Param | ast.Data | ast.Run)),
            inputs=tuple(declarer.inputs.values()),
            learning=declarer.learning,
        )
        warnings = lints.lints(model, self.file.statements, self.scope, declarer.inputs, set(self.bound))
        return replace(model, warnings=tuple(warnings))

    def _stops_at(self, statements: Sequence[ast.Statement], at: int) -> bool:
        """Lowers one statement or notes its error, and says whether checking must stop."""
        node = statements[at]
        try:
            with suppress(AlreadyReported):
                if self._is_first_large(node) and (errors := _DryRun(self).errors_in(statements[at:])):
                    self.errors += errors[: MOST_ERRORS - len(self.errors)]
                    return True
                self._statement(node)
        except UsageError:
            raise
        except RecursionError:
            self.errors.append(limits.too_deep(node.span))
        except ModelError as error:
            self.errors.append(_blamed_on(node, error))
        return len(self.errors) == MOST_ERRORS or any(isinstance(e, limits.LimitError) for e in self.errors)

    def _is_first_large(self, node: ast.Statement) -> bool:
        if self.had_dry_run or not isinstance(node, ast.Data):
            return False
        self.had_dry_run = self.declarer.cells_after(node) > QUICKLY_FILLED
        return self.had_dry_run

    def _statement(self, node: ast.Statement) -> None:
        scope, declare = self.scope, self.scope.declared.declare
        match node:
            case ast.Param():
                self.declarer.param(node)
            case ast.Data():
                self.declarer.data(node)
            case ast.Extern():
                self.declarer.extern(node)
            case ast.Domain():
                self.declarer.domain(node)
            case ast.Variable():
                self.declarer.variable(node)
            case ast.Let():
                declare(node.name, lets.let(node, scope))
            case ast.Automaton():
                declare(node.name, automata.machine(node, scope))
            case ast.Term():
                self._add([_general_term(node, scope)])
            case ast.Along():
                self._add(short_forms.along(node, scope))
            case ast.Hyperedge():
                self._add(short_forms.hyperedge(node, scope))
            case ast.Coupling():
                self._add(short_forms.coupling(node, scope))
            case ast.Observe():
                self.observations.append(observations.observation(node, scope))
            case ast.Report():
                report, symbol = reports.report(node, scope)
                declare(node.name, symbol)
                self.reports.append(report)
            case ast.Run() if self.run:
                raise ModelError("a model has one `run` at most", node.span, "use a scan, or flags, for other runs")
            case ast.Run():
                self.run = runs.run(node, scope, self.file.folder)

    def _add(self, terms: list[Term]) -> None:
        for term in terms:
            _refuse_report_parts(term)
            if term.hard:
                self.scope.declared.mark_structure(inputs_of(term.body), term.span)
            mask = validated(term.mask)
            self.terms.append(replace(term, mask=mask, body=validated(term.body, mask)))


class _DryRun(Lowering):
    """The rest of a model without its data, so that a limit or a wrong shape shows before a large array is filled."""

    def __init__(self, real: Lowering) -> None:
        super().__init__(real.file, real.bound)
        vars(self.scope.declared).update({name: copy(part) for name, part in vars(real.scope.declared).items()})
        self.declarer.sites, self.declarer.cells, self.had_dry_run = real.declarer.sites, real.declarer.cells, True

    def errors_in(self, statements: Sequence[ast.Statement]) -> list[ModelError]:
        self.statements(statements)
        return [error for error in self.errors if isinstance(error, limits.LimitError | ShapeError)]

    def _statement(self, node: ast.Statement) -> None:
        if isinstance(node, ast.Data):
            self.declarer.outline(node)
        elif not isinstance(node, ast.Extern):  # binding one runs its file
            super()._statement(node)


def _general_term(node: ast.Term, scope: Scope) -> Term:
    logarithm = ast.Call(ast.Name("log", span=node.span), (node.value,), None, span=node.value.span)
    space = for_clauses.open_clause(node.clause, [logarithm if node.keyword == "factor" else node.value], scope)
    if node.keyword == "require":
        return Term(space.axes, space.mask, expressions.truth(node.value, space.scope), node.span, hard=True)
    body = expressions.number(node.value, space.scope)
    return Term(space.axes, space.mask, op("log", body) if node.keyword == "factor" else body, node.span)


def _refuse_report_parts(term: Term) -> None:
    for part in walk(term.body, into_arrays=True):
        if isinstance(part, Lookup) and part.array.name == "beta":
            hint = "remove it: beta already scales every term"
            raise ModelError("`beta` is used in this term, so it would apply twice", term.span, hint)
        if isinstance(part, LogZ):
            raise ModelError("`log_z` cannot be part of a term", term.span, "it belongs in a `report`")
        if isinstance(part, Energy | Moment) or (isinstance(part, Site) and part.twin):
            what = "`energy`" if isinstance(part, Energy) else "an expectation"
            if isinstance(part, Site):
                what = "`twin`" if part.twin & TWIN else "`initial`"
            raise ModelError(f"{what} cannot be part of a term", term.span, "it belongs in a `report`")
