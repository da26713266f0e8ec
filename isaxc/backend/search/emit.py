"""An annealer's program: a sampler's sweeps, or the arrays that those of a quadratic model read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.search.native import NativeSearchPlan
from isaxc.analysis.search.plan import AnnealPlan, QuadraticPlan
from isaxc.analysis.search.quadratic import Removed
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.native.source import native_source
from isaxc.backend.printing.names import Inputs
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.backend.sampling.graph import incidence_arrays, placement_arrays

REMOVED_AT_ONCE = 512


def emit_annealer(whole: AnnealPlan) -> Emitted:
    if isinstance(plan := whole.sweeps, GibbsPlan):
        return emit_sampler(plan)
    inputs = model_inputs(plan, plan.model.tunable)
    return emit("search/quadratic.py.j2", plan, inputs, -1, writer=QuadraticWriter(plan, inputs))


def emit_native_search(plan: NativeSearchPlan) -> Emitted:
    inputs = model_inputs(plan, plan.model.tunable)
    inputs.values |= {f"native.{name}": np.asarray(array) for name, array in plan.arrays.items()}
    native = native_source("compiled, Searcher, search", plan.features, plan.engine.formulas, inputs)
    return emit("search/native.py.j2", plan, inputs, native=native)


class QuadraticWriter:
    def __init__(self, plan: QuadraticPlan, inputs: Inputs) -> None:
        form, (core,), whole = plan.form, plan.layout.placements, f"int{plan.bits}"
        arrays = placement_arrays(plan.layout, core) | _removed(form.removed, fixed=len(form.nodes))
        for k, group in enumerate(plan.layout.placements[core].groups):  # a pad has the fixed spin's field, which is 0
            arrays[f"core.{k}.sites"] = (group.sites % core.size).astype(np.uint32)
        for incidence in plan.layout.incidences:
            arrays |= incidence_arrays(plan.layout, incidence, "pairs")
        inputs.values |= arrays | {
            "core.couplings": np.append(plan.couplings, 0).astype(whole),
            "core.fields": plan.fields.astype(whole),
            "core.unit": np.array(plan.unit),
            "core.nodes": form.core.astype(np.int32),
            "sites.nodes": form.nodes.astype(np.int32),
            "sites.signs": form.signs.astype(np.int8),
        }
        self.tallest = max((group.sites.shape[1] for group in plan.layout.placements[core].groups), default=0)
        ends = np.cumsum([variable.size for variable in plan.model.variables])
        self.spans = [(v, end - v.size, end) for v, end in zip(plan.model.variables, ends.tolist(), strict=True)]


def _removed(rounds: Sequence[Removed], fixed: int) -> dict[str, Any]:
    """The rounds in steps of one size, so that one loop restores them. A pad gives the fixed spin no field."""

    def in_steps(part: str, rows: tuple[int, ...], pad: float) -> Any:
        arrays = [np.full((*rows, 0), pad)]
        for array in (getattr(each, part) for each in rounds):
            arrays += [array, np.full((*rows, -array.shape[-1] % REMOVED_AT_ONCE), pad)]
        joined = np.concatenate(arrays, axis=-1)
        return np.moveaxis(joined.reshape(*rows, joined.shape[-1] // REMOVED_AT_ONCE, REMOVED_AT_ONCE), -2, 0)

    return {
        "removed.nodes": in_steps("nodes", (), fixed).astype(np.int32),
        "removed.neighbours": in_steps("neighbours", (3,), fixed).astype(np.int32),
        "removed.couplings": in_steps("couplings", (3,), 0.0),
    }
