"""Z = 0, once a contraction has shown it."""

from contextlib import suppress

import numpy as np

from isaxc.analysis.exact.plan import Budget, ExactPlan, conflict
from isaxc.backend.exact.emit import emit_contraction
from isaxc.diagnostics import ModelError
from isaxc.kernels.exact.contraction import contracting
from isaxc.model import Model
from isaxc.runtime.exact.kernels import kernel_of
from isaxc.runtime.program import call


def contradiction(model: Model, budget: Budget) -> ModelError:
    return conflict(model, _is_impossible, budget)


def _is_impossible(plan: ExactPlan) -> bool:
    kernel = kernel_of(plan.schedule)
    with suppress(ArithmeticError), contracting(kernel, call(emit_contraction(plan), "factors")) as ready:
        return bool(kernel.log_z(ready) == -np.inf)
    return False  # a train's signs leave it open
