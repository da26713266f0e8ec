"""A plan to a program: its source, and the arrays that it reads."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray

from isaxc.analysis.approximate.cross import CrossPlan
from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.search.plan import AnnealPlan, CorePlan
from isaxc.analysis.terms.observables import site_sums, uses_twin
from isaxc.backend.approximate.cross import CrossWriter
from isaxc.backend.exact.writer import ContractionWriter
from isaxc.backend.library import library
from isaxc.backend.model_functions import ModelFunctions
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.names import Identifiers, Inputs, number, quoted
from isaxc.backend.printing.wrapping import wrap
from isaxc.backend.sampling.graph import GraphWriter
from isaxc.backend.sampling.guards import Guards
from isaxc.backend.sampling.lattice import LatticeWriter
from isaxc.backend.sampling.multispin import PackedWriter
from isaxc.backend.sampling.writer import SamplerWriter
from isaxc.backend.search.quadratic import CoreWriter
from isaxc.model.externs import Extern
from isaxc.model.objects import Input, Variable

Written = GibbsPlan | CorePlan | ExactPlan | CrossPlan

SPECIFICATIONS = ("Variable", "Lattice", "Stencil", "Family", "Count")  # constants use these, so they come first


@dataclass(frozen=True)
class Emitted:
    logic: str  # the source without its default values, so that models that differ only in those share it
    inputs: dict[str, NDArray[Any]]
    listed: tuple[str, ...]  # the inputs that stand in the source
    tunable: tuple[str, ...]
    externs: dict[str, Extern]  # by the keys of their handles, which mean nothing outside this process

    @cached_property
    def stored(self) -> dict[str, NDArray[Any]]:
        """What goes in `arrays.npz`."""
        return {key: value for key, value in self.inputs.items() if key not in (*self.listed, *self.externs)}

    @cached_property
    def source(self) -> str:
        entries = (f"        {quoted(key)}: {self.inputs[key].tolist()!r}," for key in self.listed)
        lines = ["    return {", *(line for entry in entries for line in wrap(entry)), "    }"]
        lines[-1] += ' | dict(np.load(Path(__file__).with_name("arrays.npz")))' * bool(self.stored)
        return re.sub(r"(?m)^#<defaults>$", lambda _: "\n".join(lines), self.logic)


def emit(whole: AnnealPlan | Written) -> Emitted:
    plan = whole.sweeps if isinstance(whole, AnnealPlan) else whole
    model = plan.model
    inputs = Inputs(model, _structure(plan))
    for variable, positions in plan.support.observed.items():
        inputs.values[f"{variable.name}.observed"] = positions.reshape(variable.shape)
    on_graph = isinstance(plan, GibbsPlan | CorePlan) and not isinstance(plan.layout, LatticeLayout)
    functions = ModelFunctions(model, inputs, "last" if on_graph else "first")
    bodies = {
        "score": functions.score(plan.terms, plan.support.observed),
        "measure": functions.measure(),
        "reports": functions.reports(),
    }
    if isinstance(plan, GibbsPlan) and plan.measures_words:
        bodies["measure_words"] = functions.measure(site_sums(model))
    writer = _writer(plan, inputs)
    text = (
        _environment()
        .get_template(writer.template)
        .render(
            bodies,
            plan=plan,
            writer=writer,
            guards=Guards(plan, inputs) if isinstance(plan, GibbsPlan) else None,
            tunable=as_tuple([quoted(name) for name in inputs.params]),
            variables=[_variable(variable) for variable in model.variables],
            twins=uses_twin(model),
            has_rules=any(line.startswith("legal") for line in bodies["score"]),
        )
    )
    listed = tuple(filter(inputs.is_listed, inputs.values))
    logic = _with_kernels(text, len(listed) + len(inputs.externs) < len(inputs.values))
    return Emitted(logic, inputs.values, listed, inputs.params, inputs.externs)


def _structure(plan: Written) -> Collection[Input]:
    """The inputs whose values the plan was made from, which a caller therefore cannot change."""
    if isinstance(plan, CorePlan):
        return plan.model.tunable
    if isinstance(plan, GibbsPlan):
        return plan.structure
    return plan.network.structure


def _writer(plan: Written, inputs: Inputs) -> ContractionWriter | SamplerWriter | CoreWriter:
    if isinstance(plan, CorePlan):
        return CoreWriter(plan, inputs)
    if isinstance(plan, CrossPlan):
        return CrossWriter(plan, inputs)
    if isinstance(plan, ExactPlan):
        return ContractionWriter(plan, inputs)
    if plan.packing:
        return PackedWriter(plan, plan.packing, inputs, Identifiers(is_local=False))
    if isinstance(plan.layout, LatticeLayout):
        return LatticeWriter(plan, plan.layout, inputs, Identifiers(is_local=False))
    return GraphWriter(plan, plan.layout, inputs, Identifiers(is_local=False))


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
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = quoted
    environment.tests["reading_inputs"] = _reads_inputs
    return environment
