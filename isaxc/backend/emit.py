"""A plan to a program: its source, and the arrays that it reads."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from textwrap import shorten
from typing import Any, Protocol

import jinja2
from numpy.typing import NDArray

from isaxc.analysis.terms.observables import uses_twin
from isaxc.analysis.terms.support import Support
from isaxc.backend.library import library
from isaxc.backend.model_functions import ModelFunctions
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.names import Inputs, number, quoted
from isaxc.backend.printing.wrapping import WIDTH, wrap
from isaxc.diagnostics import printable
from isaxc.model import Model, Term
from isaxc.model.externs import Extern
from isaxc.model.objects import Input, Variable

SPECIFICATIONS = ("Variable", "Lattice", "Stencil", "Family", "Count")  # constants use these, so they come first


@dataclass(frozen=True)
class Emitted:
    logic: str  # the source without its default values, so that models that differ only in those share it
    inputs: dict[str, NDArray[Any]]
    listed: tuple[str, ...]  # the inputs that stand in the source
    tunable: tuple[str, ...]
    externs: dict[str, Extern]  # by the keys of their handles, which mean nothing outside this process
    plan_lines: Sequence[str] = ()  # these two follow the options, so `logic` has neither
    main_defaults: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def stored(self) -> dict[str, NDArray[Any]]:
        """What goes in `arrays.npz`."""
        return {key: value for key, value in self.inputs.items() if key not in (*self.listed, *self.externs)}

    @cached_property
    def source(self) -> str:
        entries = (f"        {quoted(key)}: {self.inputs[key].tolist()!r}," for key in self.listed)
        lines = ["    return {", *(line for entry in entries for line in wrap(entry)), "    }"]
        lines[-1] += ' | dict(np.load(Path(__file__).with_name("arrays.npz")))' * bool(self.stored)
        plan = [f"# {shorten(printable(line), WIDTH - 2, placeholder=' ...')}\n" for line in self.plan_lines]
        parts = {"defaults": "\n".join(lines) + "\n", "plan": "".join(plan) + "\n" * bool(plan)}
        source = re.sub(r"(?m)^#<(defaults|plan)>\n", lambda mark: parts[mark[1]], self.logic)
        for name, value in self.main_defaults.items():
            source = re.sub(rf"(?m)^(def main\(.*\b{name}=)\w+", rf"\g<1>{value}", source)
        return source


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
            twins=uses_twin(model),
            has_rules=any(line.startswith("legal") for line in score),
        )
    )
    listed = tuple(filter(inputs.is_listed, inputs.values))
    logic = _with_kernels(text, len(listed) + len(inputs.externs) < len(inputs.values))
    return Emitted(logic, inputs.values, listed, inputs.params, inputs.externs)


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
    )
    environment.filters["quoted"] = quoted
    environment.tests["reading_inputs"] = _reads_inputs
    return environment
