"""Variable elimination over a chunk of examples, on NumPy. XLA is no quicker, and takes long to compile it."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array

from isaxc.kernels.common.compiling import is_on_cpu
from isaxc.kernels.exact.contraction import Factors
from isaxc.kernels.exact.elimination import BARREN, Elimination
from isaxc.runtime.batches.mapping import Arrays, Mapped

MOST_COMPILED = 8  # batches of steps


def suits_numpy(mapped: Mapped) -> bool:
    kernel = mapped.kernel
    if not isinstance(kernel, Elimination) or not is_on_cpu():
        return False
    return len(kernel.batches) > MOST_COMPILED and kernel.shared <= 1 and all(b.role != BARREN for b in kernel.batches)


def on_numpy(mapped: Mapped) -> Mapped:
    """If it suits NumPy."""
    return MappedElimination(**vars(mapped)) if suits_numpy(mapped) else mapped


@dataclass(frozen=True)
class MappedElimination(Mapped):
    kernel: Elimination = field(compare=False)

    def run(self, name: str, *arguments: Any) -> Any:
        shared, own, moving, weights = arguments
        factors = Factors(*map(np.asarray, super().run("entries", shared | moving, own)))
        log_z, sites, tables = self.kernel.beliefs(factors, with_tables=True)
        return log_z, super().run("pullback", *arguments, (sites * weights, tables * weights, weights))

    def entries(self, shared: Arrays, own: Arrays) -> tuple[Array, ...]:
        """The parts of `Factors`, with a last axis over the examples."""
        return tuple(jax.vmap(lambda own: self.program.weights(shared | own), out_axes=-1)(own))

    def pullback(self, shared: Arrays, own: Arrays, moving: Arrays, weights: Array, uses: tuple[Array, ...]) -> Any:
        return jax.vjp(lambda moving: self.entries(shared | moving, own), moving)[1](uses)[0]
