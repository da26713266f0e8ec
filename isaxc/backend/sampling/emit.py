"""A sampler's plan to its program."""

from typing import Any

import numpy as np

from isaxc.analysis.sampling.costs import move_period
from isaxc.analysis.sampling.layouts.lanes import LaneLayout
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.analysis.sampling.layouts.replicas import ReplicaLayout
from isaxc.analysis.sampling.moves.tempering import first_ladder
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.observables import site_sums
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.model_functions import ModelFunctions
from isaxc.backend.printing.names import Inputs
from isaxc.backend.sampling.graph import GraphWriter
from isaxc.backend.sampling.guards import Guards
from isaxc.backend.sampling.lanes import LaneWriter
from isaxc.backend.sampling.lattice import LatticeWriter
from isaxc.backend.sampling.moves import STREAMS, move_lines
from isaxc.backend.sampling.multispin import MultispinWriter
from isaxc.backend.sampling.native import NativeWriter
from isaxc.backend.sampling.replicas import ReplicaWriter
from isaxc.backend.sampling.violations import violations_body
from isaxc.backend.sampling.writer import SamplerWriter


def emit_sampler(plan: GibbsPlan, template: str = "", **parts: Any) -> Emitted:
    """A `template` of another method extends the layout's own, with its own `parts`."""
    model, axis = plan.model, plan.layout.chain_axis
    writer = _writer(plan, inputs := model_inputs(plan, plan.structure))
    if plan.tempering:
        inputs.values |= first_ladder(plan, [model.beta]).arrays() | {"ladder.built_for": np.array(model.beta)}
    functions = ModelFunctions(model, inputs, "last" if axis else "first")
    return emit(
        template or writer.template,
        plan,
        inputs,
        axis,
        writer=writer,
        moves=[] if isinstance(writer, ReplicaWriter) else move_lines(writer),
        period=move_period(plan),
        swap_stream=STREAMS,
        violations=plan.reads_scores
        and not isinstance(writer, NativeWriter | ReplicaWriter)
        and violations_body(plan, inputs, plan.sampled_terms, plan.support.observed),
        native=writer.native(),
        measure_words=plan.measures_words and functions.measure(site_sums(model)),
        guards=Guards(plan, inputs),
        **parts,
    )


def _writer(plan: GibbsPlan, inputs: Inputs) -> SamplerWriter:
    if plan.packing:
        return MultispinWriter(plan, plan.packing, inputs)
    if isinstance(plan.layout, ReplicaLayout):
        return ReplicaWriter(plan, plan.layout, inputs)
    if isinstance(plan.layout, LaneLayout):
        return LaneWriter(plan, plan.layout, inputs)
    if isinstance(plan.layout, NativeLayout):
        return NativeWriter(plan, plan.layout, inputs)
    if isinstance(plan.layout, LatticeLayout):
        return LatticeWriter(plan, plan.layout, inputs)
    return GraphWriter(plan, plan.layout, inputs)
