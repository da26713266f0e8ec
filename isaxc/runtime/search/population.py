"""An anneal's chains, which each have their own beta and keep their best state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from isaxc.compilation import Compilation
from isaxc.kernels.common.streams import keys
from isaxc.kernels.common.variables import PART
from isaxc.kernels.search.annealing import FROZEN, AnnealSegment, Found, cool, nothing_found
from isaxc.kernels.search.cooling import Pool
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.chains.hosts import require_alive
from isaxc.runtime.chains.shards import Chains, Codes, Driver, Shard
from isaxc.runtime.contracts import AnnealerProgram, Arrays, Inputs, State
from isaxc.runtime.program import jitted

LONGEST_SEGMENT = 512


def _advance(
    program: AnnealerProgram, key: Array, tables: Inputs, segment: AnnealSegment, state: State, best: Found
) -> tuple[Found, Found]:
    cycle, assess = (partial(function, tables=tables) for function in (program.cycle, program.assess))
    return cool(cycle, assess, program.CHAIN_AXIS, key, segment, nothing_found(state), best)


def _values(program: AnnealerProgram, codes: Arrays, inputs: Inputs) -> Arrays:
    return program.values_of(program.pack(codes, inputs), inputs)


class AnnealedChains(Chains):
    """`seen` has each chain's best state. The shard holds the scores and violations."""

    observer = staticmethod(lambda _, state, inputs: nothing_found(state, whole=False).state)

    def advance(self, key: np.ndarray, segment: Sequence[Any], part: Sequence[int], best: Sequence[Any]) -> Any:
        """`segment` has the fields of an `AnnealSegment`. Gives the scores and violations, now and at their best."""
        state = self.state | {PART: tuple(part)} if part[1] > 1 else self.state
        now, found = self.compiled(_advance)(
            key, self.inputs | self.tables, AnnealSegment(*segment), state, Found(self.seen, *best)
        )
        scores = jax.device_get((now[1:], found[1:]))
        self.state, self.seen = now.state, found.state
        return scores

    def codes(self, of_best: bool) -> Any:
        state = self.seen if of_best else {name: self.state[name] for name in self.seen}
        return jax.device_get(self.compiled("unpack")(state, self.inputs))

    def return_to_best(self) -> None:
        self.state |= self.seen


@dataclass
class AnnealShard(Shard[AnnealedChains]):
    key: np.ndarray
    rows: Ints  # of the population; spare chains repeat the last
    parts: int  # of a sweep
    sweeps: int
    energies: dict[int, Floats] = field(default_factory=dict)  # after some of the sweeps
    now: Pool = field(init=False)  # these two have no codes
    best: Pool = field(init=False)

    def advance(
        self, betas: Floats, period: int, least_betas: Floats, penalties: Floats, must_stop: Callable[[], bool]
    ) -> None:
        """`must_stop` is asked between the parts of a sweep."""
        own = least_betas[self.rows], penalties[self.rows]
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
        require_alive()  # a round may last for minutes
        padded = np.zeros(LONGEST_SEGMENT)
        padded[: len(betas)] = betas
        segment = AnnealSegment(self.sweeps * self.parts + part, len(betas), period, padded, least_betas, penalties)
        found = self.chains.advance(self.key, segment, (part, self.parts), (self.best.score, self.best.violations))
        self.now, self.best = (Pool({}, *scores) for scores in found)

    def note_energies(self) -> None:
        self.energies[self.sweeps] = np.where(self.now.violations == 0, -self.now.score, np.inf)

    def put(self, codes: Codes, counting: bool = True) -> None:
        """Go on from these codes, and forget the best so far. Unless `counting`, they are not the new best."""
        self.chains.put(codes)
        self.best = Pool({}, np.full(len(self.rows), -np.inf), np.full(len(self.rows), np.inf))
        if counting:
            self.look()

    def look(self, betas: tuple[float, ...] = (), must_stop: Callable[[], bool] = bool) -> None:
        nothing = np.zeros(self.rows.max() + 1)
        self.advance(np.array(betas), 1, nothing, nothing, must_stop)

    def polish(self, out_of_time: Callable[[], bool]) -> None:
        """Climbs from each best state until a whole sweep gains nothing."""
        counted, gained = self.sweeps, True
        while gained and not out_of_time():
            before = self.best.score, self.best.violations
            self.chains.return_to_best()
            self.look((FROZEN,), out_of_time)
            gained = not np.array_equal(before, (self.best.score, self.best.violations), equal_nan=True)
        self.sweeps = counted


class Population(Driver[AnnealShard]):
    def __init__(self, compilation: Compilation, chains: int, seed: tuple[int, ...], parts: int = 1) -> None:
        super().__init__(compilation, chains)
        self.parts, self.inputs = parts, jax.device_put(self.emitted.inputs)
        self.start_key, self.key = keys("annealing chains", *seed)

    def start(self, given: Inputs) -> None:
        """Random states, except for the given values, with everything compiled."""
        done = max((shard.sweeps for shard in self.shards), default=0)

        def started(place: object, first: int, kept: int) -> AnnealShard:
            rows = np.minimum(np.arange(first, first + self.shard_size), self.chains - 1)
            chains = self.chains_at(place, AnnealedChains, self.inputs)
            chains.start(self.start_key, 2 * rows, given)  # even numbers start at random
            shard = AnnealShard(chains, first, kept, self.key, rows, self.parts, done)
            shard.put(chains.codes(False))
            return shard

        self.spread(started, self.shard_size)

    def put(self, codes: Codes, counting: bool = True) -> None:
        self.each(lambda shard: shard.put({name: array[shard.rows] for name, array in codes.items()}, counting))

    def now(self) -> Pool:
        return Pool.joined([replace(s.now, codes=s.chains.codes(False)) for s in self.shards]).rows(slice(self.chains))

    def best(self) -> Pool:
        return Pool.joined([replace(s.best, codes=s.chains.codes(True)) for s in self.shards]).rows(slice(self.chains))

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
        found = jitted(self.emitted.logic, _values)(codes, self.inputs)
        return {name: np.asarray(array) for name, array in found.items()}

    @property
    def sweeps(self) -> int:
        return sum(shard.sweeps for shard in self.shards) // len(self.shards)
