"""The chains of an anneal, in shards that a thread each drives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from isaxc.backend.emit import Emitted
from isaxc.kernels.common.compiling import xla_options
from isaxc.kernels.common.streams import keys
from isaxc.kernels.common.variables import PART
from isaxc.kernels.search.annealing import FROZEN, AnnealSegment, Found, cool, nothing_found
from isaxc.kernels.search.cooling import Pool
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.chains.shards import compiling, in_parallel, local_places, shard_count
from isaxc.runtime.contracts import AnnealerProgram
from isaxc.runtime.program import shared_module

LONGEST_SEGMENT = 512

Codes = dict[str, np.ndarray]


class _Kernels:
    def __init__(self, program: AnnealerProgram) -> None:
        jit = partial(jax.jit, compiler_options=xla_options())

        def start(key: Any, inputs: Any, chains: Any, given: Any) -> tuple[Any, Found, Found]:
            state = program.init(key, inputs, chains, given)
            tables = {name: table for name, table in program.prepare(inputs).items() if name not in inputs}
            return tables, nothing_found(state), nothing_found(state, whole=False)

        def advance(key: Any, tables: Any, segment: AnnealSegment, now: Found, best: Found) -> tuple[Found, Found]:
            cycle, assess = (partial(function, tables=tables) for function in (program.cycle, program.assess))
            return cool(cycle, assess, program.CHAIN_AXIS, key, segment, now, best)

        def values(codes: Any, inputs: Any) -> Any:
            return program.values_of(program.pack(codes, inputs), inputs)

        self.start, self.advance, self.values = jit(start), jit(advance), jit(values)
        self.pack, self.unpack = jit(program.pack), jit(program.unpack)


@lru_cache(maxsize=32)
def _kernels_for(logic: str) -> _Kernels:
    return _Kernels(shared_module(logic))


@dataclass
class AnnealShard:
    """The chains of one shard."""

    kernels: _Kernels
    key: np.ndarray
    tables: dict[str, Any]
    chains: Ints
    now: Found
    best: Found
    parts: int  # of a sweep
    sweeps: int = 0
    energies: dict[int, Floats] = field(default_factory=dict)  # after some of the sweeps

    def advance(
        self, betas: Floats, period: int, least_betas: Floats, penalties: Floats, must_stop: Callable[[], bool]
    ) -> None:
        """`must_stop` is asked between the parts of a sweep."""
        own = least_betas[self.chains], penalties[self.chains]
        if self.parts == 1 or not len(betas):
            self._call(betas, 0, period, *own)
            self.sweeps += len(betas)
            return
        for beta in betas:
            for part in range(self.parts):
                if part and must_stop():
                    return
                self._call(np.array([beta]), part, 1, *own)
            self.sweeps += 1

    def _call(self, betas: Floats, part: int, period: int, least_betas: Floats, penalties: Floats) -> None:
        padded = np.zeros(LONGEST_SEGMENT)
        padded[: len(betas)] = betas
        segment = AnnealSegment(self.sweeps * self.parts + part, len(betas), period, padded, least_betas, penalties)
        now = self.now._replace(state=self.now.state | {PART: (part, self.parts)}) if self.parts > 1 else self.now
        self.now, self.best = self.kernels.advance(self.key, self.tables, segment, now, self.best)
        jax.block_until_ready(self.best)

    def note_energies(self) -> None:
        self.energies[self.sweeps] = np.where(np.asarray(self.now.violations) == 0, -np.asarray(self.now.score), np.inf)

    def put(self, codes: Codes, counting: bool = True) -> None:
        """Go on from these codes, and forget the best so far. Unless `counting`, they are not the new best."""
        packed = self.kernels.pack(jax.device_put(codes, self.best.score.device), self.tables)
        self.now = self.now._replace(state=self.now.state | packed)
        worst = (jax.device_put(np.full(len(self.chains), each), self.best.score.device) for each in (-np.inf, np.inf))
        self.best = Found(self.best.state, *worst)
        if counting:
            self.look()

    def look(self, betas: tuple[float, ...] = (), must_stop: Callable[[], bool] = bool) -> None:
        nothing = np.zeros(self.chains.max() + 1)
        self.advance(np.array(betas), 1, nothing, nothing, must_stop)

    def polish(self, out_of_time: Callable[[], bool]) -> None:
        """Climbs from each best state until a whole sweep gains nothing."""
        counted, gained = self.sweeps, True
        while gained and not out_of_time():
            before, self.now = self.best, self.now._replace(state=self.now.state | self.best.state)
            self.look((FROZEN,), out_of_time)
            gained = not all(map(partial(np.array_equal, equal_nan=True), before[1:], self.best[1:], strict=True))
        self.sweeps = counted

    def read(self, found: Found) -> Pool:
        codes = self.kernels.unpack({name: found.state[name] for name in self.best.state}, self.tables)
        return Pool(jax.tree.map(np.asarray, codes), np.asarray(found.score), np.asarray(found.violations))


class Population:
    def __init__(self, emitted: Emitted, chains: int, seed: tuple[int, ...], parts: int = 1) -> None:
        self.chains, self.parts, self.inputs = chains, parts, jax.device_put(emitted.inputs)
        self.start_key, self.key = keys("annealing chains", *seed)
        self.kernels = _kernels_for(emitted.logic)
        self.shards: list[AnnealShard] = []

    def start(self, given: Mapping[str, np.ndarray]) -> None:
        """Random states, except for the given values, with everything compiled."""
        places, done = local_places(), max((shard.sweeps for shard in self.shards), default=0)
        size = -(-self.chains // shard_count(self.chains, len(places)))

        def started(first: int) -> AnnealShard:
            # Spare chains, which give every shard one shape, repeat the last. Even numbers start at random.
            own = np.minimum(np.arange(first, first + size), self.chains - 1)
            key, inputs = jax.device_put((self.start_key, self.inputs), places[first // size])
            with compiling:
                tables, now, best = self.kernels.start(key, inputs, 2 * own.astype(np.uint32), given)
                shard = AnnealShard(self.kernels, self.key, inputs | tables, own, now, best, self.parts, done)
                shard.put(shard.read(now).codes)
            return shard

        self.shards = in_parallel(started, range(0, self.chains, size))

    def put(self, codes: Codes, counting: bool = True) -> None:
        self.each(lambda shard: shard.put({name: array[shard.chains] for name, array in codes.items()}, counting))

    def each(self, work: Callable[[AnnealShard], object]) -> None:
        in_parallel(work, self.shards)

    def now(self) -> Pool:
        return Pool.joined([shard.read(shard.now) for shard in self.shards]).rows(slice(self.chains))

    def best(self) -> Pool:
        return Pool.joined([shard.read(shard.best) for shard in self.shards]).rows(slice(self.chains))

    def trace(self, offset: float) -> dict[str, Any]:
        """Each chain's energy at the first shard's stops. Another shard gives what it had at its nearest one."""
        if not all(shard.energies for shard in self.shards):
            return {}
        sweeps, rows = np.array(list(self.shards[0].energies)), []
        for own in (shard.energies for shard in self.shards):
            nearest = np.rint(np.interp(sweeps, list(own), range(len(own)))).astype(int)
            rows.append(np.array(list(own.values()))[nearest].T)
        return {"sweep": sweeps, "energy": np.concatenate(rows)[: self.chains] - offset}

    def values(self, codes: Codes) -> Codes:
        return {name: np.asarray(array) for name, array in self.kernels.values(codes, self.inputs).items()}

    @property
    def sweeps(self) -> int:
        return sum(shard.sweeps for shard in self.shards) // len(self.shards)
