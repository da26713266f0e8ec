"""The program of `mps`: the model's log weights, as for an exact contraction, and where they lie on the lattice."""

from isaxc.analysis.boundary.plan import BoundaryPlan
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.exact.emit import ContractionWriter


def emit_boundary(plan: BoundaryPlan) -> Emitted:
    inputs = model_inputs(plan, plan.network.structure)
    return emit("boundary/boundary.py.j2", plan, inputs, writer=ContractionWriter(plan, inputs))
