"""The program of cross: a contraction of the prior, and the score of the terms that a train stands in for."""

from isaxc.analysis.approximate.cross import CrossPlan
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.exact.emit import ContractionWriter
from isaxc.backend.model_functions import ModelFunctions


def emit_cross(plan: CrossPlan) -> Emitted:
    inputs = model_inputs(plan, plan.network.structure)
    fitted = ModelFunctions(plan.model, inputs, "first").score(plan.fitted, ())
    return emit("approximate/cross.py.j2", plan, inputs, writer=ContractionWriter(plan, inputs), fitted=fitted)
