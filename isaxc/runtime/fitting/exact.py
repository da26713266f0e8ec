"""The gradient of log Z by contraction."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.batches.learning import Phase
from isaxc.kernels.exact.contraction import Factors, contracting
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.batches.mapping import Arrays
from isaxc.runtime.batches.stacks import Stacked
from isaxc.runtime.contracts import ContractionProgram
from isaxc.runtime.exact.kernels import kernel_of, refusing_signs
from isaxc.runtime.program import call, jitted, program_inputs


class Contracted:
    def __init__(self, phase: Phase) -> None:
        plan = phase.compilation.plan
        assert isinstance(plan, ExactPlan)
        self.phase, self.plan, self.emitted = phase, plan, phase.compilation.emitted
        self.stacked, self.kernel = phase.stack and Stacked(phase.stack), kernel_of(plan.schedule)

    def gradient(self, learned: Arrays, rows: Ints, weights: Floats, most_rows: int) -> tuple[Floats, Arrays]:
        """log Z of each row, and the gradient of their weighted sum."""
        if self.stacked:
            return self.stacked.gradient(learned, rows, weights, most_rows)
        # On its own, the kernel can run on NumPy, or cut a long chain into pieces.
        emitted = replace(self.emitted, inputs=self.emitted.inputs | learned)
        span = next((given.term.span for given in self.plan.network.given), None)
        with refusing_signs(span), contracting(self.kernel, call(emitted, "weights")) as ready:
            found = self.kernel.beliefs(ready, with_tables=True)
        beliefs = Factors(found.sites, found.tables, np.ones(()))
        gradient = jitted(emitted.logic, _pullback, barriers=False)(program_inputs(emitted), learned, beliefs)
        return np.array([found.log_z]), {name: weights[0] * np.asarray(part) for name, part in gradient.items()}


def _pullback(program: ContractionProgram, inputs: Arrays, learned: Arrays, beliefs: Factors) -> Any:
    """From the gradient with respect to the log weights, which is their beliefs, to that of what is learned."""
    weights, back = jax.vjp(lambda own: program.weights(inputs | own), learned)
    return back(type(weights)(*beliefs))[0]
