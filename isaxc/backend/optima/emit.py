"""A solver's program: its cost network, and the kernel that solves it."""

import numpy as np

from isaxc.analysis.optima.plan import SolverPlan
from isaxc.backend.emit import Emitted, emit, model_inputs
from isaxc.backend.native.source import native_source


def emit_solver(plan: SolverPlan) -> Emitted:
    inputs, loops = model_inputs(plan, plan.model.tunable), plan.solver.loops
    inputs.values |= {f"network.{name}": np.asarray(array) for name, array in plan.arrays.items()}
    native = loops and native_source(", ".join(["compiled", "HostStructure", *loops]), set(), (), inputs)
    return emit("optima/solver.py.j2", plan, inputs, native=native)
