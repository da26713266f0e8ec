"""One contraction, mapped over examples. They go in chunks of one shape, spread over the cores or devices."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from isaxc.batches.jobs import Stack
from isaxc.batches.padding import PADDING
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.batches.mapping import UNIFORMS, Arrays, Mapped, MappedChains
from isaxc.runtime.chains.shards import device_kind, in_parallel, local_places
from isaxc.runtime.program import program_inputs

CHUNK_NUMBERS = {"cpu": 2**21, "gpu": 2**26}  # on a CPU, a chunk's messages should stay in the cache
CHAIN_NUMBERS, CHAIN_LANES = 2**18, 32  # of Markov chains in a chunk: their fields, and a multiple of their count
VECTOR = 16  # a multiple of this leaves the vector unit no remainder


class Stacked:
    def __init__(self, stack: Stack, mapped: Mapped) -> None:
        schedule, emitted = stack.plan.schedule, stack.compilation.emitted
        self.mapped = mapped
        self.own = {item.name: values for item, values in stack.batch.data.items()}
        self.shared = {key: value for key, value in program_inputs(emitted).items() if key not in self.own}
        self.places = local_places()
        self.workers = len(self.places)
        wanted = CHUNK_NUMBERS[device_kind()] / schedule.numbers
        if isinstance(self.mapped, MappedChains) and device_kind() == "cpu":
            fields = stack.plan.model.site_count * stack.plan.network.numbering.widest
            wanted = max(CHAIN_NUMBERS // fields // CHAIN_LANES, 1) * CHAIN_LANES
        self.most = max(1, int(min(wanted, stack.plan.budget.memory / 16 / self.workers / schedule.numbers)))
        self.count = len(stack.batch)

    def answers(self, name: str) -> tuple[Floats, Arrays]:
        """`marginals`, `best` or `draws`, for every example."""
        by_length = np.argsort(self.own.get(PADDING.name, np.zeros(self.count)), kind="stable")
        chunks, whole, lock = self._chunks(by_length, self.count), list[Any](), threading.Lock()

        def store(k: int, found: Any) -> None:
            parts, tree = jax.tree.flatten(found)
            with lock:
                whole[:] = whole or [tree, *(np.empty((self.count, *part.shape[1:]), part.dtype) for part in parts)]
            for array, part in zip(whole[1:], parts, strict=True):
                array[chunks[k]] = part

        self._run(name, chunks, lambda _: (), store)
        joined: tuple[Floats, Arrays] = jax.tree.unflatten(whole[0], whole[1:])
        return joined

    def draws(self, uniforms: Floats) -> Arrays:
        """From [examples, sites, draws] uniform numbers."""
        self.own[UNIFORMS] = uniforms
        self.most = max(1, min(self.most, CHUNK_NUMBERS[device_kind()] // uniforms[0].size))
        return self.answers("draws")[1]

    def gradient(self, learned: Arrays, rows: Ints, weights: Floats, most_rows: int) -> tuple[Floats, Arrays]:
        """log Z of each row, and the gradient of their weighted sum."""
        chunks = self._chunks(rows, most_rows)
        padded = np.pad(weights, (0, chunks.size - len(rows))).reshape(chunks.shape)
        found: list[Any] = [None] * len(chunks)
        self._run("gradient", chunks, lambda k: (learned, padded[k]), found.__setitem__)
        log_z, gradients = zip(*found, strict=True)
        return np.concatenate(log_z)[: len(rows)], jax.tree.map(lambda *parts: sum(parts), *gradients)

    def _chunks(self, rows: Ints, most_rows: int) -> Ints:
        """Their size follows from `most_rows` alone, so that fewer rows need no new compilation."""
        count = -(-most_rows // self.most)
        count = -(-count // self.workers) * self.workers if 16 * most_rows > self.most else 1
        size = -(-most_rows // count)
        size = min(-(-size // VECTOR) * VECTOR, self.most) if size > VECTOR else size
        return np.pad(rows, (0, -len(rows) % size), "edge").reshape(-1, size)

    def _run(self, name: str, chunks: Ints, more: Callable[[int], Any], store: Callable[[int, Any], None]) -> None:
        def work(worker: int) -> None:
            with jax.default_device(self.places[worker]), np.errstate(all="ignore"):
                for k in range(worker, len(chunks), self.workers):
                    own = {key: values[chunks[k]] for key, values in self.own.items()}
                    store(k, jax.tree.map(np.asarray, self.mapped.run(name, self.shared, own, *more(k))))

        in_parallel(work, range(min(self.workers, len(chunks))))
