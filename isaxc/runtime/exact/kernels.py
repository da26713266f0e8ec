"""A planned schedule as the kernel that runs it, and the errors that a contraction can end in."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import get_args

import numpy as np
lazy import jax

from isaxc.analysis.exact.network import ContractionPlan
from isaxc.analysis.exact.plan import Budget, ExactPlan, conflict
from isaxc.analysis.exact.trains import MarkovPlan
from isaxc.analysis.terms.simplify import negative_train
from isaxc.backend.exact.emit import emit_contraction
from isaxc.diagnostics import InferenceError, ModelError, Span
from isaxc.kernels.exact.conditioned import Conditioned
from isaxc.kernels.exact.contraction import Factors, contracting
from isaxc.kernels.exact.diagram import Diagram
from isaxc.kernels.exact.elimination import Elimination
from isaxc.kernels.exact.hybrid import Cancellation, Hybrid, NegativeWeight
from isaxc.kernels.exact.markov import Markov
from isaxc.kernels.exact.pruned import Pruned
from isaxc.model import Model
from isaxc.runtime.exact.functions import log_weights
lazy from isaxc.runtime.exact.forward_backward import loops_for, native_rows

Kernel = Markov | Diagram | Elimination | Conditioned | Pruned | Hybrid


def kernel_of(schedule: ContractionPlan, passes: int = 1) -> Kernel:
    """`passes` says how often it will run, and so whether native loops repay compiling."""
    kernel: Kernel = {kind.__name__: kind for kind in get_args(Kernel)}[schedule.kernel].read(schedule.arrays)
    if isinstance(kernel, Markov) and (passes > 1 or not kernel.suits_numpy):
        return kernel._replace(pass_rows=native_rows)
    return kernel


def compile_loops(schedule: ContractionPlan) -> None:
    """Ahead of their first call, so that the time counts as compiling."""
    if isinstance(schedule, MarkovPlan) and not Markov.read(schedule.arrays).suits_numpy:
        loops_for(schedule.states)
        jax.devices()  # the other passes of a long chain are on JAX, which would otherwise start within the run


@contextmanager
def contracting_in_float64(kernel: Kernel, factors: Factors) -> Iterator[Factors]:
    """JAX is imported only if the kernel runs on it."""
    with nullcontext() if kernel.suits_numpy else jax.enable_x64(True), contracting(kernel, factors) as ready:
        yield ready


@contextmanager
def refusing_signs(span: Span | None = None) -> Iterator[None]:
    """What the signs of a train can spoil, as refusals."""
    try:
        yield
    except NegativeWeight as error:
        raise negative_train(str(error), span) from None
    except Cancellation:
        message = (
            "the train's parts cancel so nearly, where the other terms have their mass, that only rounding is left"
        )
        raise InferenceError(message, span, "fit the train where that mass is, as `--method cross` does") from None


def contradiction(model: Model, budget: Budget) -> ModelError:
    """Z = 0, once a contraction has shown it."""
    return conflict(model, _is_impossible, budget)


def _is_impossible(plan: ExactPlan) -> bool:
    kernel = kernel_of(plan.schedule)
    factors = log_weights(plan, emit_contraction(plan), "factors")
    with suppress(ArithmeticError), contracting_in_float64(kernel, factors) as ready:
        return bool(kernel.log_z(ready) == -np.inf)
    return False  # a train's signs leave it open
