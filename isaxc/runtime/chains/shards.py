"""Chains on the device. They are split into shards, each driven by its own thread, which is what uses every core."""

import hashlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from isaxc.compilation import Watch
from isaxc.kernels.common.compiling import xla_options
from isaxc.kernels.common.host import core_count
from isaxc.kernels.common.variables import LADDERS
from isaxc.kernels.sampling.chains import SweepRange, count_values, empty_counts, run_sweeps
from isaxc.runtime.chains.hosts import LINES, Line, Remote
from isaxc.runtime.contracts import SamplerProgram
from isaxc.runtime.program import shared_module

CALL_SECONDS = 0.2  # so that progress shows, and Ctrl-C and the time limit are heard

Codes = dict[str, np.ndarray]

compiling = threading.Lock()  # two threads that meet the same new function would both compile it


def concatenated(parts: Sequence[Mapping[str, Any]], axis: int = 0) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def device_kind() -> str:
    return "cpu" if jax.default_backend() == "cpu" else "gpu"


def local_places() -> list[Any]:
    """A device for each shard that can run here at once. A CPU is one device, but takes a shard for each core."""
    devices = jax.local_devices()
    count = max(core_count(), len(devices)) if device_kind() == "cpu" else len(devices)
    return [devices[k % len(devices)] for k in range(count)]


def places() -> list[Any]:
    return [*local_places(), *LINES]


def shard_count(chains: int, place_count: int) -> int:
    return -(-chains // -(-chains // place_count))


def digest(logic: str) -> str:
    return hashlib.sha256(logic.encode()).hexdigest()


def result_of[T](future: Future[T]) -> T:
    """Python handles a signal only when the main thread runs, and one that reaches another thread does not wake it."""
    while not future.done():
        wait([future], CALL_SECONDS)
    return future.result()


def in_parallel[T](work: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    def in_float64(item: Any) -> T:
        with jax.enable_x64(True):  # the setting is each thread's own
            return work(item)

    if len(items) == 1:
        return [in_float64(items[0])]
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(in_float64, items))


class Kernels:
    """The compiled functions of one program. Every input is an argument, so they serve a whole scan."""

    def __init__(self, program: SamplerProgram) -> None:
        self.program = program
        jit = partial(jax.jit, compiler_options=xla_options())
        self.start = jit(self._start, static_argnames="counted")
        self.advance = jit(self._advance, static_argnames="capacity", donate_argnames=("state", "counts"))
        self.read = jit(self._read)
        self.pack = jit(program.pack)
        self.prepare = jit(self._prepare)
        self.energies = jit(self._energies)

    def _prepare(self, inputs: Any) -> Any:
        """The tables that are not just inputs."""
        return {name: table for name, table in self.program.prepare(inputs).items() if name not in inputs}

    def _energies(self, inputs: Any, draws: Any) -> Array:
        """Of [chains, draws, ...] values, with no more in memory than one draw of each chain takes."""
        by_draw = jax.tree.map(lambda values: values.swapaxes(0, 1), draws)
        scores: Array = jax.lax.map(lambda values: self.program.score(values, inputs), by_draw)
        return -scores.T

    def _start(self, key: Array, inputs: Any, chains: Array, given: Any, counted: bool) -> tuple[Any, Any, Any]:
        """The tables, the first state, and empty counts of each value."""
        program = self.program
        state = program.init(key, inputs, chains, given)
        stored = program.measured(state, inputs) if counted else {}
        counts = {name: empty_counts(codes, len(program.VARIABLES[name].values)) for name, codes in stored.items()}
        return self._prepare(inputs), state, counts

    def _advance(
        self, key: Array, inputs: Any, tables: Any, sweeps: SweepRange, state: Any, counts: Any, capacity: int
    ) -> tuple[Any, Any, Any]:
        """Each series is [measurements, target betas, chains, ...]."""
        program = self.program
        betas = inputs["ladder.betas"][inputs["ladder.targets"]] if LADDERS in state else inputs["beta"][None]

        @partial(jax.jit, inline=True)
        def measure(state: Any) -> dict[str, Array]:
            if len(betas) == 1:  # `vmap` would move the axis of chains to where it does not vectorise
                found = {name: array[None] for name, array in program.measure_state(state, inputs | tables).items()}
            else:
                values = jax.tree.map(
                    lambda own: own.reshape(len(betas), -1, *own.shape[1:]), program.values_of(state, inputs)
                )
                found = jax.vmap(lambda own, beta: program.measure(own, inputs | {"beta": beta}))(values, betas)
            return dict(found) | {
                f"ladder.{part}": state[LADDERS][part][None] for part in ("score", "violations") if LADDERS in state
            }

        def observe(number: Array, state: Any, seen: tuple[Any, Any]) -> tuple[Any, Any]:
            series = jax.tree.map(
                lambda rows, row: jax.lax.dynamic_update_index_in_dim(rows, row, number, 0), seen[0], measure(state)
            )
            return series, count_values(seen[1], program.measured(state, inputs))

        series = jax.tree.map(lambda row: jnp.zeros((capacity, *row.shape)), measure.eval_shape(state))
        cycle = partial(program.cycle, tables=inputs | tables)
        state, (series, counts) = run_sweeps(cycle, observe, key, sweeps, state, (series, counts))
        return state, counts, series

    def _read(self, inputs: Any, state: Any, counts: Any) -> tuple[Any, Any, Any]:
        """In the variables' own shapes: the measured chains' values, every chain's codes, and the counts."""
        program, stored = self.program, self.program.measured(state, inputs)
        natural: dict[str, Array] = {}
        for size in {len(program.VARIABLES[name].values) for name in counts}:
            alike = {name: own for name, own in counts.items() if len(program.VARIABLES[name].values) == size}
            ordered = jax.vmap(lambda own: program.in_order(stored | own, inputs))(alike)
            natural |= {name: ordered[name] for name in alike}
        return program.values_of(state, inputs), program.unpack(state, inputs), natural


@lru_cache(maxsize=32)
def kernels_for(logic: str) -> Kernels:
    return Kernels(shared_module(logic))


class Chains:
    """Some chains on one device. Only arrays go in and out, so it can be on another host."""

    METHODS = ("advance", "values", "codes", "take_counts", "ladders", "put", "prepare", "save", "restart", "restore")

    def __init__(
        self, logic: str, device: Any, keys: Any, inputs: Any, numbers: Any, given: Any, counted: bool, capacity: int
    ) -> None:
        self.device, self.inputs, self.key, self.capacity = device, jax.device_put(inputs, device), keys[1], capacity
        self.numbers, self.given, self.counted = numbers, given, counted
        with compiling:
            self.kernels = kernels_for(logic)
            self._start(keys[0], given)
            self.advance([0, 0, 0, 1])
            self.take_counts()

    def _start(self, key: Any, given: Any) -> None:
        # An array that is not tied to the device, where the next one is, would have everything compiled twice.
        key = jax.device_put(key, self.device)
        self.tables, self.state, self.counts = self.kernels.start(key, self.inputs, self.numbers, given, self.counted)

    def restart(self, key: Any) -> None:
        """As if no values had been given to start from."""
        self._start(key, {name: np.full_like(values, np.nan) for name, values in self.given.items()})

    def save(self, key: Any) -> None:
        """Until `restore`, the sweeps take their random numbers from another key."""
        self._saved, self.key = (self.key, self.inputs, self.tables, jax.tree.map(np.array, self.state)), key

    def restore(self) -> None:
        self.key, self.inputs, self.tables, state = self._saved
        self.state = jax.device_put(state, self.device)
        del self._saved
        self._clear_counts()

    def prepare(self) -> None:
        self.tables = self.kernels.prepare(self.inputs)

    def advance(self, sweeps: Sequence[int]) -> dict[str, np.ndarray]:
        self.state, self.counts, series = self.kernels.advance(
            self.key, self.inputs, self.tables, SweepRange(*np.array(sweeps)), self.state, self.counts, self.capacity
        )
        taken = len(range(sweeps[2], sweeps[1], sweeps[3]))
        return {name: np.asarray(rows)[:taken] for name, rows in series.items()}

    def values(self) -> dict[str, np.ndarray]:
        return self._read(0)

    def codes(self) -> dict[str, np.ndarray]:
        return self._read(1)

    def take_counts(self) -> dict[str, np.ndarray]:
        found = self._read(2)
        self._clear_counts()
        return found

    def _clear_counts(self) -> None:
        zeros = jax.tree.map(lambda count: np.zeros(count.shape, count.dtype), self.counts)
        self.counts = jax.device_put(zeros, self.device)

    def ladders(self) -> Any:
        return jax.device_get(self.state.get(LADDERS))

    def put(self, codes: Any, ladders: Any, inputs: Any) -> None:
        """Each may be empty."""
        self.inputs = self.inputs | jax.device_put(inputs, self.device)
        self.state |= self.kernels.pack(jax.device_put(codes, self.device), self.inputs) if codes else {}
        self.state |= {LADDERS: jax.device_put(ladders, self.device)} if ladders else {}

    def _read(self, part: int) -> dict[str, np.ndarray]:
        return {
            name: np.asarray(a) for name, a in self.kernels.read(self.inputs, self.state, self.counts)[part].items()
        }


def chains_at(place: Any, logic: str, origin: tuple[int, int], *arguments: Any) -> Chains | Remote:
    """`origin` is the scan point and how often its moves were made stronger, from which a host compiles the logic."""
    if isinstance(place, Line) and (made := place.ask(None, "make", *origin, digest(logic), *arguments)) is not None:
        return Remote(place, made)
    return Chains(logic, local_places()[0] if isinstance(place, Line) else place, *arguments)


@dataclass
class Shard:
    """Some of a run's chains. After the `kept` ones come spares, which give every shard one shape, and twins."""

    chains: Chains | Remote
    first: int  # the number of its first chain
    kept: int
    targets: int  # the betas that are measured
    capacity: int  # measurements in one call
    stride: int  # the most sweeps in one call, which follows their measured time
    sweep: int = 0

    def advance(self, stop: int, first_measured: int, thin: int) -> dict[str, np.ndarray]:
        """Run up to a sweep, and return the measurements made on the way."""
        began, sweeps = time.perf_counter(), stop - self.sweep
        series, self.sweep = self.chains.advance([self.sweep, stop, first_measured, thin]), stop
        seconds = time.perf_counter() - began
        if sweeps >= self.stride or seconds > CALL_SECONDS:
            self.stride = max(1, int(sweeps * min(CALL_SECONDS / seconds, 16)))
        return {name: rows[:, :, : self.kept] for name, rows in series.items()}

    def skip(self, sweeps: int, watch: Watch) -> None:
        """Sweeps that are not measured."""
        end = self.sweep + sweeps
        while self.sweep < end and not watch.expired:
            self.advance(min(end, self.sweep + self.stride), end, 1)

    def energies(self) -> np.ndarray:
        """Of the coldest chains, after one more sweep."""
        return np.asarray(self.advance(self.sweep + 1, self.sweep, 1)["energy"][0, -1])

    def states(self) -> Codes:
        """Of the coldest chains."""
        rows = self._coldest()
        return {name: codes[rows] for name, codes in self.chains.codes().items()}

    def place(self, states: Codes) -> None:
        rows, codes = self._coldest(), {name: own.copy() for name, own in self.chains.codes().items()}
        for name, own in codes.items():
            own[rows] = states[name]
        self.chains.put(codes, {}, {})

    def _coldest(self) -> np.ndarray:
        replica = (
            ladders["replica"][: self.kept] if (ladders := self.chains.ladders()) else np.zeros((self.kept, 1), int)
        )
        return np.asarray(replica[:, -1] + replica.shape[1] * np.arange(self.kept))

    def values(self) -> dict[str, np.ndarray]:
        """[target betas, chains, *shape]"""
        return {name: self._by_target(array, 0) for name, array in self.chains.values().items()}

    def take_counts(self) -> dict[str, np.ndarray]:
        """[values from 1 up, target betas, chains, *shape], since they were last taken."""
        return {name: self._by_target(array, 1) for name, array in self.chains.take_counts().items()}

    def round_trips(self) -> int:
        return int(ladders["trips"][: self.kept].sum()) if (ladders := self.chains.ladders()) else 0

    def _by_target(self, array: np.ndarray, axis: int) -> np.ndarray:
        shape = array.shape
        split = array.reshape(*shape[:axis], self.targets, shape[axis] // self.targets, *shape[axis + 1 :])
        return np.asarray(split[(slice(None),) * (axis + 1) + (slice(self.kept),)])
