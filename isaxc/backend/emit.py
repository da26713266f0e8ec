"""A plan to a program: its source, and the arrays that it reads."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from textwrap import shorten
from typing import Any, Protocol

from numpy.typing import NDArray
lazy import jinja2

from isaxc.analysis.terms.observables import uses_twin
from isaxc.analysis.terms.support import Support
from isaxc.backend.library import library
from isaxc.backend.model_functions import ModelFunctions
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.names import Inputs, is_short, number, quoted
from isaxc.backend.printing.wrapping import WIDTH, wrap
from isaxc.cache import cache_folder
from isaxc.diagnostics import printable
from isaxc.model import Model, Term
from isaxc.model.externs import Extern
from isaxc.model.log_z import reads_log_z
from isaxc.model.objects import Input, Variable
lazy from isaxc.backend.kept_templates import KeptTemplates

SPECIFICATIONS = ("Variable", "Lattice", "Stencil", "Family", "Count")  # constants use these, so they come first


@dataclass(frozen=True)
class RunLine:
    """What a program's source says of one run. `logic` has none of it, so that every run of a model shares that."""

    plan: Sequence[str] = ()  # in words
    arguments: Mapping[str, int | str] = field(default_factory=dict)  # the defaults of those that `main` has
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # which only `main` reads
    points: Mapping[int, Mapping[str, float]] = field(default_factory=lambda: {0: {}})


@dataclass(frozen=True)
class Emitted:
    text: str  # the filled template, without its kernels
    logic: str  # the source without its default values, so that models that differ only in those share it
    inputs: dict[str, NDArray[Any]]
    listed: tuple[str, ...]  # the inputs that stand in the source
    tunable: tuple[str, ...]
    externs: dict[str, Extern]  # by the keys of their handles, which mean nothing outside this process
    run_line: Callable[[], RunLine] = RunLine  # a function, because a run that writes no source has no use for it

    @cached_property
    def defaults(self) -> dict[str, NDArray[Any]]:
        return self.inputs | dict(self.run_line().arrays)

    @cached_property
    def stored(self) -> dict[str, NDArray[Any]]:
        """What goes in `arrays.npz`."""
        return {key: value for key, value in self.defaults.items() if key not in (*self._in_source, *self.externs)}

    @cached_property
    def source(self) -> str:
        run = self.run_line()
        entries = [f"        {quoted(key)}: {self.defaults[key].tolist()!r}," for key in self._in_source]
        loaded = ' | dict(np.load(Path(__file__).with_name("arrays.npz")))' * bool(self.stored)
        plan = [f"# {shorten(printable(line), WIDTH - 2, placeholder=' ...')}" for line in run.plan]
        parts = {
            "defaults": ["    return {", *(line for entry in entries for line in wrap(entry)), "    }" + loaded],
            "plan": plan + [""] * bool(plan),
            "points": _points(run.points),
        }
        source = re.sub(
            r"(?m)^#<(defaults|plan|points)>\n",
            lambda mark: "".join(f"{line}\n" for line in parts[mark[1]]),
            _with_kernels(self.text, bool(self.stored)),
        )
        for name, value in run.arguments.items():
            text = quoted(value) if isinstance(value, str) else value
            source = re.sub(rf"(?m)^(def main\(.*\b{name}=)[^,)]+", rf"\g<1>{text}", source)
        return source

    @property
    def _in_source(self) -> list[str]:
        return [*self.listed, *(key for key, array in self.run_line().arrays.items() if is_short(array))]


def _points(points: Mapping[int, Mapping[str, float]]) -> list[str]:
    if points == {0: {}}:
        return ["POINTS = {0: {}}  # there is no scan"]
    entries = {k: ", ".join(f"{quoted(name)}: {number(x)}" for name, x in own.items()) for k, own in points.items()}
    lines = (line for k, entry in entries.items() for line in wrap(f"    {k}: {{{entry}}},"))
    return ["POINTS = {  # those of the scan that need no other program, by their numbers", *lines, "}"]


class Plan(Protocol):
    @property
    def model(self) -> Model: ...
    @property
    def terms(self) -> Sequence[Term]: ...
    @property
    def support(self) -> Support: ...


def model_inputs(plan: Plan, structure: Collection[Input]) -> Inputs:
    """`structure` has the inputs whose values the plan was made from, which a caller therefore cannot change."""
    inputs = Inputs(plan.model, structure)
    for variable, positions in plan.support.observed.items():
        inputs.values[f"{variable.name}.observed"] = positions.reshape(variable.shape)
    return inputs


def emit(template: str, plan: Plan, inputs: Inputs, chain_axis: int = 0, **parts: object) -> Emitted:
    """Fills a template with a method's own `parts`, and with the functions that every program has."""
    model, functions = plan.model, ModelFunctions(plan.model, inputs, "last" if chain_axis else "first")
    score = functions.score(plan.terms, plan.support.observed)
    text = (
        _environment()
        .get_template(template)
        .render(
            parts,
            score=score,
            measure=functions.measure(),
            reports=functions.reports(),
            plan=plan,
            tunable=as_tuple([quoted(name) for name in inputs.params]),
            variables=[_variable(variable) for variable in model.variables],
            gathered={name: as_tuple(list(map(quoted, parts))) for name, parts in model.gathered.items()},
            declared=partial(_as_declared, model),
            twins=uses_twin(model),
            reads_log_z=reads_log_z(*model.reports),
            has_rules=any(line.startswith("legal") for line in score),
        )
    )
    listed = tuple(key for key, value in inputs.values.items() if "." not in key and is_short(value))
    logic = _with_kernels(text, len(listed) + len(inputs.externs) < len(inputs.values))
    return Emitted(text, logic, inputs.values, listed, inputs.params, inputs.externs)


def _as_declared(model: Model, arrays: str, axis: int = -1) -> str:
    """Code for some arrays by the names of the declared variables."""
    return f"scatter_values(GATHERED, {arrays}, axis={axis})" if model.gathered else arrays


def _reads_inputs(lines: list[str]) -> bool:
    return any(re.search(r"\binputs[\[,]", line) for line in lines if not line.startswith("#"))


def _variable(variable: Variable) -> str:
    domain = variable.domain
    values = (
        f"range({domain.size})" if domain.counts_up else as_tuple([number(value) for value in domain.numbers.tolist()])
    )
    return f"{quoted(variable.name)}: Variable(shape={variable.shape}, values={values})"


@lru_cache(maxsize=16)
def _with_kernels(text: str, loads_arrays: bool) -> str:
    texts, imports = library().reached(text + "\nPath" * loads_arrays)
    parts = {
        "imports": "\n".join(imports),
        "types": "\n\n\n".join(texts[name] for name in texts if name in SPECIFICATIONS),
        "kernels": "\n\n\n".join(texts[name] for name in texts if name not in SPECIFICATIONS),
    }
    text = "\n".join(part for line in text.split("\n") for part in wrap(line))
    return re.sub(r"(?m)^#<(imports|types|kernels)>$", lambda mark: parts[mark[1]], text)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        bytecode_cache=KeptTemplates(str(folder)) if (folder := cache_folder()) else None,
    )
    environment.filters["quoted"] = quoted
    environment.tests["reading_inputs"] = _reads_inputs
    return environment
