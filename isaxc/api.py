"""Models from Python."""

import math
import os
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from isaxc import limits
from isaxc.analysis.terms.observables import initial_reports
from isaxc.applicable import asks_only_for_exact
from isaxc.compilation import Compilation, Listener
from isaxc.compiler import compile_model, options_for
from isaxc.devices import DEVICES, expected_device
from isaxc.diagnostics import (
    MOST_NAMED,
    Diagnostic,
    ImpossibleError,
    InferenceError,
    IsaxcError,
    ModelError,
    Source,
    UsageError,
    plural,
)
from isaxc.frontend.importers import open_file
from isaxc.frontend.importers.lines import ForeignFile
from isaxc.frontend.importers.networks.network import NetworkFile
from isaxc.frontend.importers.uai import UaiFile
from isaxc.frontend.lowering.bindings import Typed, Unbound
from isaxc.frontend.lowering.lower import ModelFile, require_bindable
from isaxc.methods import EXACT, METHODS
from isaxc.model import Model
from isaxc.options import read_options
from isaxc.results import Result, Results
from isaxc.schedules import curves_of, sweeps_to_evolve
lazy from isaxc.batches.grouping import Batch, Memo, batches
lazy from isaxc.batches.jobs import compile_examples
lazy from isaxc.batches.learning import compile_fit
lazy from isaxc.batches.lengths import with_length
lazy from isaxc.batches.rewriting import without_gaps
lazy from isaxc.batches.samples import SampleScan, averaged_parameter
lazy from isaxc.batches.tables import compile_tables
lazy from isaxc.frontend.lowering.driven import driven_model
lazy from isaxc.frontend.lowering.examples import examples_in_run, read_examples, with_columns
lazy from isaxc.output.explain import explanation
lazy from isaxc.output.notebook import Explanation
lazy from isaxc.runtime.batches.samples import run_samples
lazy from isaxc.runtime.chains.shards import device_kind
lazy from isaxc.runtime.exact.evidence import Queries
lazy from isaxc.runtime.exact.masked import MaskedQueries
lazy from isaxc.runtime.program import Program
lazy from isaxc.runtime.scans import run_scan

EVIDENCE = {"observe", "likelihood"}


def load(path: str | os.PathLike[str], /, **bindings: Any) -> LoadedModel:
    """Read a model file, and bind its parameters, data and externs.

    `format`, `evidence` and `maximize` say how to read a foreign file. An `.isx` file may declare those names itself.
    """
    format = bindings.pop("format", None) if isinstance(bindings.get("format"), str | None) else None
    is_foreign = (format or Path(path).suffix[1:]) != "isx"
    evidence, maximize = (bindings.pop(name, None) if is_foreign else None for name in ("evidence", "maximize"))
    file = open_file(Path(path), format, evidence and Path(evidence), bool(maximize))
    for warning in file.warnings if isinstance(file, UaiFile) else ():
        warnings.warn(f"{warning.message}: pass it as `evidence=`", stacklevel=2)
    return LoadedModel(file).bind(**bindings)


def loads(text: str, /, **bindings: Any) -> LoadedModel:
    """Read a model from text. Its paths are relative to the working directory."""
    return LoadedModel(ModelFile(Source("model", text), Path())).bind(**bindings)


@dataclass(frozen=True)
class LoadedModel:
    """A model with its bindings and its scan. No method changes it."""

    file: ModelFile
    bindings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    scanned: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    def bind(self, /, **bindings: Any) -> LoadedModel:
        """A new model with these values. A parameter that is bound is no longer scanned."""
        require_bindable(bindings, self.file.bindable)
        scanned = {name: values for name, values in self.scanned.items() if name not in bindings}
        return replace(self, bindings={**self.bindings, **bindings}, scanned=scanned)._checked()

    def scan(self, /, **values: Iterable[Any]) -> LoadedModel:
        """A new model that runs every combination of these parameters' values, the last varying fastest."""
        require_bindable(values, self.file.parameters)
        listed = {
            name: tuple(each) if isinstance(each, Iterable) and not isinstance(each, str) else ()
            for name, each in values.items()
        }
        if empty := [name for name, each in listed.items() if not each]:
            raise UsageError(
                f"the scan of `{empty[0]}` needs a list of values", None, f"write `scan({empty[0]}=[1, 2])`"
            )
        return replace(self, scanned={**self.scanned, **listed})._checked()

    def infer(self, **options: Any) -> Any:
        """Answer the reports, or else the marginals: a `Result`, or `Results` for a scan."""
        return self._single_or_scan("infer", options)

    def optimize(self, **options: Any) -> Any:
        """Find the assignment with the highest score: a `Result` with `best`, or `Results` for a scan."""
        return self._single_or_scan("optimize", options)

    def fit(self, **options: Any) -> Any:
        """Adjust what the model declares with `learn`: a `Result` with `learned`, or `Results` for a scan."""
        return self._single_or_scan("fit", options)

    def evolve(self, **options: Any) -> Any:
        """Follow chains from their starts: a `Result` with each report at each of its `times`, or `Results`."""
        return self._single_or_scan("evolve", options)

    def run(self, **options: Any) -> Any:
        """Do what the model's `run` statement says."""
        return self._single_or_scan(self.task_for(options), options)

    def compile(self, *, length: str | None = None, **options: Any) -> Program:
        """The emitted program, for the first point of any scan. The size that `length` names becomes a param."""
        if options.get("examples") is not None:
            raise UsageError("a compiled program takes no `examples`", None, "map it over them with `jax.vmap`")
        task = self.task_for(options)
        if task == "fit" or (options.get("method") and not _only_task(options)):
            task = "infer"
        model = self._driven(self.lowered, {**self.bindings, **self._first[0]}, task, options)
        if length is not None:
            if options.setdefault("method", "exact") != "exact":
                raise UsageError("only a contraction takes a `length`", None, "leave out `method`")
            model = with_length(self.file, {**self.bindings, **self._first[0]}, model, length)
        compiled = partial(compile_model, without_gaps(model), task, options, device_kind())
        try:
            compilation = compiled(is_embedded=True)
        except InferenceError:  # a program with fewer functions or parameters may still be possible
            compilation = compiled(is_embedded=False)
        return Program(compilation.emitted, compilation.plan, compilation.method, partial(explanation, compilation, 1))

    def check(self, *, device: str | None = None, **options: Any) -> Explanation:
        """The plan for the model's own task, as `isaxc check` prints it. Nothing runs."""
        if device not in (None, *DEVICES):
            raise UsageError(f"there is no device {device!r}", None, 'use "cpu" or "gpu"')
        points = self.compilations(self.planned_task(options), options)
        return Explanation(explanation(points[0](device or expected_device()), len(points)))

    @property
    def lowered(self) -> Model:
        """The model at the first point of any scan."""
        return self._first[1]

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What is legal in the model, but rarely meant."""
        return self.lowered.warnings

    def warnings_for(self, task: str, options: Mapping[str, Any]) -> tuple[Diagnostic, ...]:
        """As `warnings`, where examples may give what is not bound."""
        try:
            return self.warnings
        except Unbound:
            if task == "fit" and self._is_unstarted:
                return replace(self, bindings=self.file.unstarted | dict(self.bindings)).warnings_for(task, options)
            if not (given := self._examples(task, options)):
                raise
            point = {name: values[0] for name, values in self.scan_of(task).items()}
            examples = read_examples(self.file, {**self.bindings, **point}, given)
        try:
            return examples.model(0).warnings
        except ModelError:  # the run tells of it, and answers the other examples
            return ()

    def task_for(self, options: Mapping[str, Any]) -> str:
        """The model's own task, unless the method or an option belongs to another alone."""
        return _only_task(options) or self.file.task

    def planned_task(self, options: Mapping[str, Any]) -> str:
        """For `check` and `emit`. Only `fit` can start what has no value."""
        return "fit" if self._is_unstarted and self.task_for(options) == "infer" else self.task_for(options)

    def scan_of(self, task: str) -> dict[str, tuple[Any, ...]]:
        own = self._file_scan if task == self.file.task else {}
        return {
            name: values for name, values in own.items() if name not in self.bindings or name in self.scanned
        } | dict(self.scanned)

    def scan_of_results(self, task: str, options: Mapping[str, Any]) -> dict[str, tuple[Any, ...]]:
        """Without any parameter that is averaged over."""
        averaged = averaged_parameter(self.file, scan := self.scan_of(task), task, options)
        return {name: values for name, values in scan.items() if name != averaged}

    def compilations(self, task: str, options: Mapping[str, Any]) -> list[Callable[[str], Compilation]]:
        """For each point of the scan, a function that compiles it for a kind of device."""
        if samples := self._samples(task, options):
            return samples.compilations()
        return [partial(self._compile, number, point, task, options) for number, point in enumerate(self._points(task))]

    def execute(self, task: str, options: Mapping[str, Any], listener: Listener | None = None) -> Results:
        """Run every point. If any is refused or fails, the error holds all of them as `results`."""
        samples, listener, results = self._samples(task, options), listener or Listener(), Results()
        failed = partial(self._failed, task, samples.points if samples else self._points(task))
        try:
            if samples:
                results.extend(run_samples(samples, listener, failed))
            else:
                results.extend(run_scan(self.compilations(task, options), listener, failed))
            if refused := [result for result in results if result.refusal]:
                raise self._error(refused, self.scan_of_results(task, options))
        except IsaxcError as error:
            error.results, results.complete = results, False
            raise
        return results

    def _single_or_scan(self, task: str, options: Mapping[str, Any]) -> Result | Results:
        if result := self._under_new_evidence(task, options):
            return result
        results = self.execute(task, options)
        return results if self.scan_of_results(task, options) else results[0]

    def _under_new_evidence(self, task: str, given: Mapping[str, Any]) -> Result | None:
        """From a plan that is kept for the next query, if the model and the options allow it."""
        if task not in ("infer", "optimize") or not given.keys() & EVIDENCE or self.scan_of(task):
            return None
        if self._examples(task, given) or not asks_only_for_exact(options := options_for(self.lowered, task, given)):
            return None
        if task not in self._queries:
            found = Queries.of(self.lowered, task)
            self._queries[task] = found or (MaskedQueries(self.lowered, EXACT) if task == "infer" else None)
        try:
            return queries.answer(options) if (queries := self._queries[task]) else None
        except ImpossibleError as error:
            error.results = Results([Result.failed(self.lowered.parameters, error)])
            error.results.complete = False
            raise

    def _samples(self, task: str, options: Mapping[str, Any]) -> SampleScan | None:
        name = averaged_parameter(self.file, scan := self.scan_of(task), task, options)
        return SampleScan(self.file, self.bindings, scan, name, options) if name else None

    def _points(self, task: str) -> list[dict[str, Any]]:
        scan = self.scan_of(task)
        limits.require_within(math.prod(map(len, scan.values())), limits.SCAN_POINTS, "scan points", None)
        return [dict(zip(scan, point, strict=True)) for point in product(*scan.values())]

    def _failed(self, task: str, points: Sequence[dict[str, Any]], number: int, error: IsaxcError) -> Result:
        is_counted = task == "infer" and isinstance(self.file, ForeignFile) and self.file.is_counted
        if is_counted and isinstance(error, ImpossibleError):
            return Result.without_solutions(self.file.lower({**self.bindings, **points[number]}))
        if isinstance(error, UsageError | Unbound) and number == 0:  # such a mistake is the same at every point
            raise error
        try:
            return Result.failed(self.file.lower({**self.bindings, **points[number]}).parameters, error)
        except IsaxcError, MemoryError:
            return Result.failed({name: _number(value) for name, value in points[number].items()}, error)

    def _error(self, refused: Sequence[Result], scanned: Collection[str]) -> IsaxcError:
        """A fault in the model outranks a refusal. The message names the first few points."""
        raised = [result.error for result in refused if result.error]
        error, diagnostics = min([*raised, InferenceError("")], key=lambda each: each.exit_code), []
        for result in refused[:MOST_NAMED]:
            assert result.refusal
            first, *rest = result.error.diagnostics if result.error else [result.refusal]
            point = ", ".join(f"{name} = {result.params[name]:g}" for name in scanned)
            diagnostics += [replace(first, message=f"at {point}: {first.message}") if point else first, *rest]
        if more := len(refused[MOST_NAMED:]):
            diagnostics.append(Diagnostic(f"there is no answer at {plural(more, 'more point')}", severity="note"))
        error.diagnostics = diagnostics
        return error

    def _examples(self, task: str, options: Mapping[str, Any]) -> dict[str, object]:
        given = read_options({"examples": options["examples"]}).examples if "examples" in options else None
        return with_columns(self.file, {**examples_in_run(self.file, task), **(given or {})})

    def _compile(
        self, number: int, point: dict[str, Any], task: str, options: Mapping[str, Any], device: str
    ) -> Compilation:
        bound, memo = {**self.bindings, **point}, self._memo(point, task, options, device)
        bound = self.file.unstarted | bound if task == "fit" else bound
        examples = read_examples(self.file, bound, given) if (given := self._examples(task, options)) else None
        options = {**options, "examples": given} if given else options  # with the names of a table's columns
        if task == "fit":
            found = batches(examples, {}) if examples else [Batch(np.arange(1), self.file.lower(bound))]
            if isinstance(self.file, NetworkFile):
                return compile_tables(self.file.tables_at(bound), found, options, device)
            return compile_fit(found, options, device)
        if examples:
            return compile_examples(examples, task, options, device, memo)
        known: Compilation | None = memo.get("compilation")
        if known:
            return replace(known, options=options_for(known.model, task, options), started=time.perf_counter())
        first, model = self._first
        model = self._driven(model if point == first else self.file.lower(bound), bound, task, options)
        memo["compilation"] = compilation = compile_model(model, task, options, device)
        if point and (model.schedule or initial_reports(model)):  # these fix the values of parameters
            return replace(compilation, scan=lambda _: {number: {}})
        return replace(compilation, scan=partial(self._points_like, number, task)) if point else compilation

    def _driven(self, model: Model, bound: Mapping[str, Any], task: str, options: Mapping[str, Any]) -> Model:
        if task != "evolve" or not (own := options_for(model, task, options)).schedule:
            return model
        for name in curves_of(own.schedule).keys() & self.scan_of(task).keys():
            raise UsageError(f"`{name}` is both scanned and driven by `schedule`", None, "give it only one of these")
        sweeps = sweeps_to_evolve(own.sweeps, own.schedule, own.times)
        own.require_memory(64 * sweeps, "sweeps")
        return driven_model(self.file, bound, curves_of(own.schedule), sweeps)

    def _points_like(self, own: int, task: str, tunable: Collection[str]) -> dict[int, dict[str, float]]:
        """The points that differ from one only in a program's params, each with the values that say how."""
        values, free = {}, self.file.free_parameters(tunable)
        for number, point in enumerate(self._points(task)):
            with suppress(IsaxcError):  # the run tells of it
                values[number] = self.file.parameters_at({**self.bindings, **point})
        changed = {k: {name for name in each if each[name] != values[own][name]} for k, each in values.items()}
        alike = [number for number in values if changed[number] <= free]
        shown = [*self.scan_of(task), *sorted(set(tunable) & set().union(*(changed[number] for number in alike)))]
        return {number: {name: values[number][name] for name in shown} for number in alike}

    def _memo(self, point: dict[str, Any], task: str, options: Mapping[str, Any], device: str) -> Memo:
        """Asking the same model again, perhaps with another seed or other examples, need not plan it again."""
        planned = {name: value for name, value in options.items() if name not in ("seed", "examples")}
        is_plain = all(isinstance(value, int | float | str | None) for value in planned.values())
        if point or not is_plain or planned.keys() & {*EVIDENCE, "resume"}:  # files can change
            return {}
        if (key := (task, device, *planned.items())) not in self._memos:
            self._memos.clear()
        return self._memos.setdefault(key, {})

    @property
    def _is_unstarted(self) -> bool:
        return not self.file.unstarted.keys() <= self.bindings.keys()

    @cached_property
    def _memos(self) -> dict[object, Memo]:
        return {}

    @cached_property
    def _queries(self) -> dict[str, Queries | MaskedQueries | None]:
        return {}

    @cached_property
    def _file_scan(self) -> dict[str, tuple[float, ...]]:
        return self.file.scan(self.bindings)

    @cached_property
    def _first(self) -> tuple[dict[str, Any], Model]:
        point = {name: values[0] for name, values in self.scan_of(self.file.task).items()}
        return point, self.file.lower({**self.bindings, **point})

    def _checked(self) -> LoadedModel:
        with suppress(Unbound):  # a later `bind` or `scan` may still supply it
            self._first  # noqa: B018
        return self


def _number(value: Any) -> float:
    """A scanned value, where the model cannot be lowered to evaluate it."""
    try:
        return float(Fraction(value.text) if isinstance(value, Typed) else value)
    except TypeError, ValueError, ArithmeticError:
        return math.nan


def _only_task(options: Mapping[str, Any]) -> str | None:
    method = METHODS.get(options.get("method") or "auto")
    if method and "infer" not in method.options:
        return next(iter(method.options))
    if options.get("dynamics") or options.get("times") is not None:
        return "evolve"
    return "optimize" if options.get("top") or options.get("query") else None
