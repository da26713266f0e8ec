"""The program of belief propagation."""

import numpy as np

from isaxc.analysis.messages.plan import PropagationPlan
from isaxc.backend.emit import Emitted, emit, model_inputs


def emit_propagation(plan: PropagationPlan) -> Emitted:
    inputs = model_inputs(plan, plan.model.tunable)
    for name in ("fields", "constant", "scale", "is_forest", "is_compiled"):
        inputs.values[f"bp.{name}"] = np.asarray(getattr(plan, name))
    for number, block in enumerate(plan.blocks):
        inputs.values |= {f"bp.{number}.{name}": np.asarray(array) for name, array in block.arrays.items()}
    return emit("messages/propagation.py.j2", plan, inputs)
