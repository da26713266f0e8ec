"""A contraction, mapped over a chunk of examples."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array

from isaxc.analysis.exact.tables import Table
from isaxc.analysis.exact.trains import MarkovPlan
from isaxc.batches.jobs import Stack
from isaxc.batches.padding import PADDING
from isaxc.kernels.common.compiling import is_on_cpu, xla_options
from isaxc.kernels.exact.contraction import at_length, log_partition, marginals_in, values_at
from isaxc.kernels.exact.lanes import best_paths
from isaxc.kernels.exact.markov import Markov
from isaxc.kernels.exact.scaled import Passed, scaled_rows
from isaxc.model.expr import inputs_of
from isaxc.runtime.contracts import ContractionProgram
from isaxc.runtime.exact.forward_backward import is_worth_compiling, native_rows
from isaxc.runtime.exact.kernels import Kernel, kernel_of
from isaxc.runtime.program import shared_module

Arrays = dict[str, Any]

UNIFORMS = "examples.uniforms"  # [sites, draws] for each example


@dataclass(frozen=True)
class Mapped:
    """Functions of a chunk of examples, given the inputs that they share and their own. Equal if they compile alike."""

    logic: str
    schedule: str  # a digest
    by_length: bool
    kernel: Kernel = field(compare=False)

    def marginals(self, shared: Arrays, own: Arrays) -> tuple[Array, Arrays]:
        def one(inputs: Arrays) -> tuple[Array, Arrays]:
            beliefs = self._kernel(inputs).beliefs(self.program.weights(inputs))
            return beliefs.log_z, marginals_in(self.program.VARIABLES, beliefs)

        return _each(one, shared, own)  # type: ignore[no-any-return]

    def best(self, shared: Arrays, own: Arrays) -> tuple[Array, Arrays]:
        def one(inputs: Arrays) -> tuple[Array, Arrays]:
            total, positions = self._kernel(inputs).assignments(self.program.factors(inputs), None)
            return total, {name: values[0] for name, values in values_at(self.program.VARIABLES, positions).items()}

        return _each(one, shared, own)  # type: ignore[no-any-return]

    def draws(self, shared: Arrays, own: Arrays) -> tuple[Array, Arrays]:
        def one(inputs: Arrays) -> tuple[Array, Arrays]:
            log_z, positions = self._kernel(inputs).assignments(self.program.weights(inputs), inputs[UNIFORMS])
            return log_z, values_at(self.program.VARIABLES, positions)

        return _each(one, shared, own)  # type: ignore[no-any-return]

    def gradient(self, shared: Arrays, own: Arrays, learned: Arrays, weights: Array) -> tuple[Array, Arrays]:
        def one(inputs: Arrays) -> Array:
            return log_partition(self.kernel, self.program.weights(inputs), self._length(inputs))

        log_z, back = jax.vjp(lambda learned: _each(one, shared | learned, own), learned)
        return log_z, back(weights)[0]

    @property
    def program(self) -> ContractionProgram:
        program: ContractionProgram = shared_module(self.logic)
        return program

    def _length(self, inputs: Arrays) -> Array | None:
        return self.program.length(inputs) if self.by_length else None

    def _kernel(self, inputs: Arrays) -> Kernel:
        kernel: Kernel = at_length(self.kernel, self._length(inputs))
        return kernel

    def run(self, name: str, *arguments: Any) -> Any:
        return _compiled(self, name)(*arguments)


@dataclass(frozen=True)
class MappedChains(Mapped):
    """For Markov chains with one matrix, where each example can have a lane of the vector unit."""

    kernel: Markov = field(compare=False)
    pass_rows: Callable[..., Passed] = field(compare=False)

    def run(self, name: str, *arguments: Any) -> Any:
        if name in ("best", "draws"):
            return super().run(name, *arguments)
        shared, own, *more = arguments
        shared = shared | more[0] if more else shared
        fields, pair, constants = super().run("weights", shared, own)
        found = self.pass_rows(fields, np.asarray(pair), self._lengths(own), with_tables=bool(more))
        if not found.is_trusted.all():
            return super().run(name, *arguments)
        if more:
            return found.log_z + np.asarray(constants), super().run("pullback", *arguments, found.marginals, found.uses)
        ((name, variable),) = self.program.VARIABLES.items()
        return found.log_z + np.asarray(constants), {name: self.kernel.by_value(found.marginals, len(variable.values))}

    def weights(self, shared: Arrays, own: Arrays, name: str = "weights") -> tuple[Array, Array, Array]:
        """All rows' fields, their one matrix, and their constants."""

        def one(inputs: Arrays) -> tuple[Array, Array, Array]:
            found, kernel = getattr(self.program, name)(inputs), at_length(self.kernel, self._length(inputs))
            return kernel.fields(found)[0], kernel.pairs(found)[0, 0], found.constant

        fields, pairs, constants = _each(one, shared, own)
        return fields, pairs[0], constants

    def pullback(self, shared: Arrays, own: Arrays, learned: Arrays, weights: Array, *beliefs: Array) -> Any:
        marginals, uses = (weights[:, None, None] * part for part in beliefs)
        back = jax.vjp(lambda learned: self.weights(shared | learned, own), learned)[1]
        return back((marginals, uses.sum(axis=0), weights))[0]

    def best(self, shared: Arrays, own: Arrays) -> tuple[Array, Arrays]:
        fields, pair, constants = self.weights(shared, own, "factors")
        totals, positions = best_paths(fields, pair, self._lengths(own))
        return totals + constants, values_at(self.program.VARIABLES, self.kernel.positions(positions))

    def _lengths(self, own: Arrays) -> Any:
        padding = own[PADDING.name] if self.by_length else np.zeros(len(next(iter(own.values()))))
        return self.kernel.shape[-1] - padding.astype(np.int32)


def _uncompiled_rows(fields: Array, pair: Any, lengths: Any, *, with_tables: bool) -> Passed:
    """A GPU keeps its arrays, but on a CPU a few short rows are done before XLA would have compiled them."""
    found: Passed = scaled_rows(np.asarray(fields) if is_on_cpu() else fields, pair, lengths, with_tables=with_tables)
    return found


def _each(function: Callable[[Arrays], Any], shared: Arrays, own: Arrays) -> Any:
    return jax.vmap(lambda own: function(shared | own))(own)


@lru_cache(maxsize=64)
def _compiled(mapped: Mapped, name: str) -> Any:
    return jax.jit(getattr(mapped, name), compiler_options=xla_options())


def mapped_for(stack: Stack, passes: int = 1) -> Mapped:
    network, schedule, logic = stack.plan.network, stack.plan.schedule, stack.compilation.emitted.logic
    digest = hashlib.sha256(b"".join(array.tobytes() for array in schedule.arrays.values())).hexdigest()
    kernel, by_length, moving = kernel_of(schedule), network.length is not None, {a.name for a in stack.batch.data}
    tables = (table for table in network.factors if isinstance(table, Table))
    varies = any(table.axes or any(item.name in moving for item in inputs_of(table.entry)) for table in tables)
    has_one_matrix = network.factors and not varies and (by_length or PADDING.name not in moving)
    if not (isinstance(kernel, Markov) and len(kernel.shape) == 1 and has_one_matrix):
        return Mapped(logic, digest, by_length, kernel)
    assert isinstance(schedule, MarkovPlan)
    is_worth_it = is_worth_compiling(len(stack.batch), kernel.shape[0], schedule.states, passes)
    is_native = is_worth_it and is_on_cpu()
    return MappedChains(logic, digest, by_length, kernel, native_rows if is_native else _uncompiled_rows)
