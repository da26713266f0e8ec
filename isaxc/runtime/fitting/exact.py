"""The gradient of log Z by contraction."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from isaxc.analysis.exact.plan import ExactPlan
from isaxc.batches.learning import LIKELY_PASSES, Phase
from isaxc.kernels.common.compiling import staged
from isaxc.kernels.exact.contraction import contracting
from isaxc.kernels.exact.lanes import over_values
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.batches.mapping import Arrays, mapped_for
from isaxc.runtime.batches.stacks import Stacked
from isaxc.runtime.contracts import ContractionProgram
from isaxc.runtime.exact.kernels import kernel_of, refusing_signs
from isaxc.runtime.fitting.counting import counted, is_countable
from isaxc.runtime.fitting.elimination import on_numpy
from isaxc.runtime.program import jitted, program_inputs


class Contracted:
    def __init__(self, phase: Phase) -> None:
        plan = phase.compilation.plan
        assert isinstance(plan, ExactPlan)
        self.phase, self.plan, self.logic = phase, plan, phase.compilation.emitted.logic
        self.stacked = phase.stack and Stacked(phase.stack, on_numpy(mapped_for(phase.stack, LIKELY_PASSES)))
        self.kernel = kernel_of(plan.schedule, LIKELY_PASSES)
        self.is_countable = bool(self.stacked) and is_countable(phase.batch)
        self.pullbacks: dict[tuple[str, ...], Any] = {}
        with jax.enable_x64(True):
            self.inputs = (
                self.stacked.shared if self.stacked else jax.device_put(program_inputs(phase.compilation.emitted))
            )

    def gradient(self, moving: Arrays, held: Arrays, rows: Ints, weights: Floats, most: int) -> tuple[Floats, Arrays]:
        """log Z of each of at `most` so many rows, and the gradient of their weighted sum with respect to `moving`.

        If what is learned is `held`, then what moves are tilts.
        """
        if held and self.is_countable:
            return counted(self.phase.batch.take(rows), moving, held, weights)
        if self.stacked:
            self.stacked.shared = self.inputs | held
            return self.stacked.gradient(moving, rows, weights, most)
        inputs, network = self.inputs | held | moving, self.plan.network
        if network.factors or network.given:
            # On its own, the kernel can run on NumPy, or in native loops.
            span = next((given.term.span for given in network.given), None)
            with refusing_signs(span), contracting(self.kernel, self._call("weights", inputs)) as ready:
                found = self.kernel.beliefs(ready, with_tables=True)
            log_z, gradient = found.log_z, self.pulled_back(inputs, moving, bool(held), found.sites, found.tables)
        else:
            log_z, gradient = self._call(_of_independent_sites, inputs, self._pullback(inputs, moving, bool(held)))
        scale = weights[0] * float(inputs["beta"])
        parts = {name: scale * np.asarray(part) for name, part in gradient.items()}
        self.plan.model.raise_extern_failure()
        return np.array([log_z]), parts

    def pulled_back(self, inputs: Arrays, moving: Arrays, is_linear: bool, sites: Any, tables: Any) -> Any:
        return self._call(_pulled_back, self._pullback(inputs, moving, is_linear), sites, tables)

    def _pullback(self, inputs: Arrays, moving: Arrays, is_linear: bool) -> Any:
        """The weights are linear in tilts, so the statistics that those multiply are worked out only once."""
        if not is_linear or (names := tuple(moving)) not in self.pullbacks:
            self.pullbacks[names := tuple(moving)] = self._call(_pullback_of, inputs, moving)
        return self.pullbacks[names]

    def _call(self, function: str | Callable[..., Any], *arguments: Any) -> Any:
        return jitted(self.logic, function)(*arguments)


def _pullback_of(program: ContractionProgram, inputs: Arrays, moving: Arrays) -> Any:
    return jax.vjp(lambda own: tuple(program.factors(inputs | own)), moving)[1]


def _pulled_back(_: ContractionProgram, back: Any, sites: Any, tables: Any) -> Any:
    """From the gradient with respect to the log weights, which is their beliefs, to that of some inputs."""
    return back((sites, tables, jnp.ones(())))[0]


def _of_independent_sites(program: ContractionProgram, inputs: Arrays, back: Any) -> Any:
    weights = program.weights(inputs)
    top = over_values("max", logs := staged(weights.sites.T))
    totals = over_values("sum", shares := jnp.exp(logs - jnp.where(top == -jnp.inf, 0, top)))
    log_z = (top + jnp.log(totals)).sum() + weights.constant
    return log_z, _pulled_back(program, back, (shares / totals).T, 0 * weights.tables)
