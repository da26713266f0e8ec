"""The driver of chains for sampling, annealing and fitting. It splits them into shards, and gives each shard a thread
and a place: a core or a GPU, on this host or another.
"""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, cast

import numpy as np
lazy import jax
lazy from jax import Array

from isaxc.compilation import Compilation
from isaxc.kernels.common.host import core_count
from isaxc.model import Model
from isaxc.runtime.chains.hosts import LINES, Line, digest
from isaxc.runtime.program import jitted
lazy from isaxc.runtime.contracts import Arrays, ChainProgram, Inputs, State

CALL_SECONDS = 0.2  # so that progress shows, and Ctrl-C and the time limit are heard

type Codes = dict[str, np.ndarray]
type Observer = Callable[[Any, State, Inputs], Any]  # from a program and its first state, to an empty record

# One for each process, since two threads that meet the same new function would both compile it.
_COMPILING: dict[int, threading.Lock] = defaultdict(threading.Lock)


def concatenated(parts: Sequence[Mapping[str, np.ndarray]], axis: int = 0) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def _has_only_cpu() -> bool:
    """Without a plugin JAX has no other device, which can be known without importing it."""
    return "jax" not in sys.modules and not any(map(find_spec, ("jax_plugins", "libtpu")))


def device_kind() -> str:
    return "cpu" if _has_only_cpu() or jax.default_backend() == "cpu" else "gpu"


def place_count() -> int:
    return core_count() if _has_only_cpu() else len(places())


def local_places(kind: str | None = None) -> list[Any]:
    """A device for each shard that can run here at once. A CPU is one device, but takes a shard for each core."""
    devices = jax.local_devices(backend="cpu" if kind == "cpu" else None)
    count = max(core_count(), len(devices)) if devices[0].platform == "cpu" else len(devices)
    return [devices[k % len(devices)] for k in range(count)]


def places(model: Model | None = None, kind: str | None = None) -> list[Any]:
    """An extern is a function of this process, so its chains stay here."""
    return local_places(kind) + ([] if model and model.externs else LINES)


def shard_count(chains: int, place_count: int) -> int:
    return -(-chains // -(-chains // place_count))


def in_parallel[Item, T](work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    def in_float64(item: Item) -> T:
        with jax.enable_x64(True):  # the setting is each thread's own
            return work(item)

    if len(items) == 1:
        return [in_float64(items[0])]
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(in_float64, items))


def prepared(program: ChainProgram, inputs: Inputs) -> Arrays:
    """The tables that are not just inputs."""
    return {name: table for name, table in program.prepare(inputs).items() if name not in inputs}


def _start(
    program: ChainProgram, key: Array, inputs: Inputs, numbers: Array, given: Inputs, observer: Observer
) -> tuple[Arrays, State, Any]:
    state = program.init(key, inputs, numbers, given)
    return prepared(program, inputs), state, observer(program, state, inputs)


class Chains:
    """The part of a shard that stays at its place. Only arrays go in and out, so it can be on another host.

    Each task has a subclass, whose `advance` sweeps at that task's betas and keeps what it observes in `seen`.
    """

    observer: Observer

    def __init__(self, logic: str, device: Any, inputs: Inputs) -> None:
        self.logic, self.device = logic, device
        self.inputs: Arrays = jax.device_put(inputs, device)

    def compiled(self, function: str | Callable[..., Any], *donated: str, **fixed: Any) -> Callable[..., Any]:
        """As `jitted`, for this place. That may be a CPU beside a GPU, and kernels ask which they are traced for."""

        def call(*arguments: Any) -> Any:
            with jax.default_device(self.device):
                return jitted(self.logic, function, *donated, **fixed)(*arguments)

        return call

    def start(self, key: np.ndarray, numbers: np.ndarray, given: Inputs) -> None:
        """Each chain's number selects its random numbers."""
        # An array that is not tied to the device, where the next one is, would have everything compiled twice.
        arguments = jax.device_put(key, self.device), self.inputs, numbers.astype(np.uint32), given
        self.tables, self.state, self.seen = self.compiled(_start, observer=self.observer)(*arguments)

    def put(self, codes: Codes) -> None:
        self.state |= self.compiled("pack")(jax.device_put(codes, self.device), self.inputs)


@dataclass
class Shard[C: Chains]:
    """Some of a run's chains. After the `kept` ones come spares, which give every shard one shape."""

    chains: C
    first: int  # the number of its first chain
    kept: int


class Driver[S: Shard[Any]]:
    """All the chains of one compilation."""

    def __init__(self, compilation: Compilation, chains: int) -> None:
        self.emitted, self.origin, self.chains = compilation.emitted, compilation.origin, chains
        self.places = places(compilation.model, compilation.plan.device)
        self.shards: list[S] = []

    @property
    def shard_size(self) -> int:
        return -(-self.chains // len(self.places))

    def spread(self, started: Callable[[Any, int, int], S], size: int, turn: int = 0) -> None:
        """New shards, from `started(place, first, kept)`. Runs that go side by side take the places in turn."""
        firsts = range(0, self.chains, size)

        def start(first: int) -> S:
            place = self.places[(turn * len(firsts) + first // size) % len(self.places)]
            with _COMPILING[place.process_index]:
                return started(place, first, min(size, self.chains - first))

        self.shards = []  # the old ones' memory is free for the new
        self.shards = in_parallel(start, firsts)

    def chains_at[C: Chains](self, place: Any, kind: type[C], *arguments: object) -> C:
        """If another host would compile a different program, as for another kind of device, they stay on this one."""
        logic, is_remote = self.emitted.logic, isinstance(place, Line)
        if is_remote and (made := place.make(kind.__name__, self.origin, digest(logic), *arguments)):
            return cast(C, made)
        return kind(logic, self.places[0] if is_remote else place, *arguments)  # type: ignore[arg-type]

    def each[T](self, work: Callable[[S], T]) -> list[T]:
        return in_parallel(work, self.shards)
