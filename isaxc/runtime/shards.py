"""Chains on the device. They are split into shards, each driven by its own thread, which is what uses every core."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from isaxc.kernels.chains import Stretch, count_values, empty_counts, run_stretch
from isaxc.kernels.compiling import xla_options
from isaxc.runtime.program import shared_module

T = TypeVar("T")
TWIN_NUMBERS = 2**30  # a twin's chain number is its partner's plus this

compiling = threading.Lock()  # two threads that meet the same new function would both compile it


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shard_count(chains: int) -> int:
    if jax.default_backend() != "cpu":
        return 1
    return -(-chains // -(-chains // core_count()))


def in_parallel(work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    def in_float64(item: Any) -> T:
        with jax.enable_x64(True):  # the setting is each thread's own
            return work(item)

    if len(items) == 1:
        return [in_float64(items[0])]
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(in_float64, items))


class Kernels:
    """The compiled functions of one program. Every input is an argument, so they serve a whole scan."""

    def __init__(self, program: ModuleType) -> None:
        self.program = program
        jit = partial(jax.jit, compiler_options=xla_options())
        self.start = jit(self._start, static_argnames="counted")
        self.advance = jit(self._advance, static_argnames="capacity", donate_argnames=("state", "counts"))
        self.read = jit(self._read, static_argnames="kept")

    def _start(self, key: Array, inputs: Any, chains: Array, given: Any, counted: bool) -> tuple[Any, Any, Any]:
        """The tables that are not just inputs, the first state, and empty counts of each value."""
        state = self.program.init(key, inputs, chains, given)
        counts = {
            name: empty_counts(state[name], len(v.values)) for name, v in self.program.VARIABLES.items() if counted
        }
        return (
            {name: table for name, table in self.program.prepare(inputs).items() if name not in inputs},
            state,
            counts,
        )

    def _advance(
        self, key: Array, tables: Any, stretch: Stretch, state: Any, counts: Any, capacity: int
    ) -> tuple[Any, Any, Any]:
        program = self.program
        inputs = {name: table for name, table in tables.items() if isinstance(table, Array)}
        beta = jnp.full(state["chain"].shape, tables["beta"], program.PRECISION)
        measure = jax.jit(lambda state: program.measure(program.values_of(state, inputs), inputs), inline=True)

        def observe(number: Array, state: Any, seen: tuple[Any, Any]) -> tuple[Any, Any]:
            series = jax.tree.map(
                lambda rows, row: jax.lax.dynamic_update_index_in_dim(rows, row, number, 0), seen[0], measure(state)
            )
            return series, count_values(seen[1], state)

        series = jax.tree.map(lambda row: jnp.zeros((capacity, *row.shape)), measure.eval_shape(state))
        step = partial(program.step, tables=tables, beta=beta)
        state, (series, counts) = run_stretch(step, observe, key, stretch, state, (series, counts))
        return state, counts, series

    def _read(self, inputs: Any, state: Any, counts: Any, kept: int) -> tuple[Any, Any]:
        """The values of the first `kept` chains and, over those, each count's sum and sum of squares."""
        values = {name: array[:kept] for name, array in self.program.values_of(state, inputs).items()}
        tallies = {}
        for name in counts:
            natural = jax.vmap(lambda own, name=name: self.program.unpack(state | {name: own}, inputs)[name])(
                counts[name]
            )
            natural = natural[:, :kept].astype(float)
            tallies[name] = (natural.sum(axis=1), (natural**2).sum(axis=1), (natural.sum(axis=0) ** 2).sum(axis=0))
        return values, tallies


@lru_cache(maxsize=32)
def kernels_for(logic: str) -> Kernels:
    return Kernels(shared_module(logic))


class Shard:
    """Some of a run's chains. Its last few may be spares, which give every shard the same shape."""

    def __init__(
        self,
        kernels: Kernels,
        inputs: Any,
        seed: Sequence[int],
        numbers: range,
        kept: int,
        twins: bool,
        given: Mapping[str, Any],
        counted: bool,
        capacity: int,
    ) -> None:
        self.kernels, self.inputs, self.kept, self.capacity = kernels, inputs, kept, capacity
        start_key, self.key = np.random.SeedSequence(seed).generate_state(4).reshape(2, 2)
        chains = np.array([*numbers, *(number + TWIN_NUMBERS for number in numbers if twins)], np.uint32)
        tables, self.state, self.counts = kernels.start(start_key, inputs, chains, given, counted)
        self.tables = inputs | tables
        self.sweep = 0

    def advance(self, stop: int, first_measured: int, thin: int) -> dict[str, np.ndarray]:
        """Run up to a sweep, and return the measurements made on the way."""
        stretch = Stretch(*np.array([self.sweep, stop, first_measured, thin]))
        self.state, self.counts, series = self.kernels.advance(
            self.key, self.tables, stretch, self.state, self.counts, self.capacity
        )
        self.sweep, taken = stop, len(range(first_measured, stop, thin))
        return {name: np.asarray(rows)[:taken, : self.kept] for name, rows in series.items()}

    def values(self) -> dict[str, np.ndarray]:
        return jax.device_get(self.kernels.read(self.inputs, self.state, {}, self.kept)[0])  # type: ignore[no-any-return]

    def take_tallies(self) -> dict[str, tuple[np.ndarray, ...]]:
        tallies = jax.device_get(self.kernels.read(self.inputs, self.state, self.counts, self.kept)[1])
        self.counts = jax.tree.map(lambda count: jax.device_put(np.zeros(count.shape, count.dtype)), self.counts)
        return tallies  # type: ignore[no-any-return]
