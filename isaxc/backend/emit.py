"""A plan to a program: its source, and the arrays that it reads."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray

from isaxc.analysis.gibbs import GibbsPlan
from isaxc.analysis.lattice import LatticeLayout
from isaxc.analysis.observables import uses_twin
from isaxc.backend.code import as_tuple
from isaxc.backend.graph_sampler import GraphWriter
from isaxc.backend.lattice_sampler import LatticeWriter
from isaxc.backend.library import library
from isaxc.backend.model_functions import ModelFunctions
from isaxc.backend.names import Identifiers, Inputs, number, quoted
from isaxc.backend.wrapping import wrap
from isaxc.model.objects import Variable

SPECIFICATIONS = (
    "Variable",
    "Lattice",
    "Stencil",
    "Family",
)  # constants are made of these, so they come first


@dataclass(frozen=True)
class Emitted:
    logic: str  # the source without its default values, so that models that differ only in those share it
    inputs: dict[str, NDArray[Any]]
    listed: tuple[str, ...]  # the inputs that stand in the source
    tunable: tuple[str, ...]

    @cached_property
    def stored(self) -> dict[str, NDArray[Any]]:
        """What goes in `arrays.npz`."""
        return {key: value for key, value in self.inputs.items() if key not in self.listed}

    @cached_property
    def source(self) -> str:
        entries = (f"        {quoted(key)}: {self.inputs[key].tolist()!r}," for key in self.listed)
        lines = ["    return {", *(line for entry in entries for line in wrap(entry)), "    }"]
        lines[-1] += ' | dict(np.load(Path(__file__).with_name("arrays.npz")))' * bool(self.stored)
        return re.sub(r"(?m)^#<defaults>$", lambda _: "\n".join(lines), self.logic)


def emit_gibbs(plan: GibbsPlan) -> Emitted:
    model, inputs = plan.model, Inputs(plan.model)
    for variable, positions in plan.support.observed.items():
        inputs.values[f"{variable.name}.observed"] = positions.reshape(variable.shape)
    layout, globals_ = plan.layout, Identifiers(is_local=False)
    on_lattice = isinstance(layout, LatticeLayout)
    functions = ModelFunctions(model, inputs, "first" if on_lattice else "last")
    score, measure, reports = (
        functions.score(plan.terms, plan.support.observed),
        functions.measure(),
        functions.reports(),
    )
    writer = (
        LatticeWriter(plan, layout, inputs, globals_)
        if isinstance(layout, LatticeLayout)
        else GraphWriter(plan, layout, inputs, globals_)
    )
    tunable = ("beta", *(item.name for item in model.tunable))
    text = (
        _environment()
        .get_template(writer.template)
        .render(
            plan=plan,
            writer=writer,
            tunable=as_tuple([quoted(name) for name in tunable]),
            variables=[_variable(variable) for variable in model.variables],
            twins=uses_twin(model),
            has_rules=any(line.startswith("legal") for line in score),
            score=score,
            measure=measure,
            reports=reports,
            prepare=writer.prepare.body
            + [f"tables[{quoted(key)}] = {local}" for key, local in writer.tables.items()],
            score_reads_inputs=_reads_inputs(score),
            measure_reads_inputs=_reads_inputs(measure),
            reports_read_inputs=_reads_inputs(reports),
        )
    )
    listed = tuple(filter(inputs.is_listed, inputs.values))
    return Emitted(_with_kernels(text, len(listed) < len(inputs.values)), inputs.values, listed, tunable)


def _reads_inputs(lines: list[str]) -> bool:
    return any("inputs[" in line for line in lines if not line.startswith("#"))


def _variable(variable: Variable) -> str:
    domain = variable.domain
    values = (
        f"range({domain.size})"
        if domain.counts_up
        else as_tuple([number(value) for value in domain.numbers.tolist()])
    )
    return f"{quoted(variable.name)}: Variable(shape={variable.shape}, values={values})"


@lru_cache(maxsize=16)
def _with_kernels(text: str, loads_arrays: bool) -> str:
    names, imports = library().reached(text + "\nPath" * loads_arrays)
    parts = {
        "imports": "\n".join(imports),
        "types": library().text([name for name in names if name in SPECIFICATIONS]),
        "kernels": library().text([name for name in names if name not in SPECIFICATIONS]),
    }
    text = "\n".join(part for line in text.split("\n") for part in wrap(line))
    return re.sub(r"(?m)^#<(imports|types|kernels)>$", lambda mark: parts[mark[1]], text)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = quoted
    return environment
