"""A sampler's chains, which measure the reports and count each site's values as they sweep."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from isaxc.backend.emit import Emitted
from isaxc.compilation import Watch
from isaxc.kernels.common.variables import LADDERS
from isaxc.kernels.sampling.chains import SweepRange, count_values, empty_counts, run_sweeps
from isaxc.runtime.chains.shards import CALL_SECONDS, Chains, Codes, Shard, prepared
from isaxc.runtime.contracts import Arrays, Inputs, SamplerProgram, State
from isaxc.runtime.program import jitted


def energies_of(emitted: Emitted, draws: Codes) -> np.ndarray:
    """Of [chains, draws, ...] values, with no more in memory than one draw of each chain takes."""
    return np.asarray(jitted(emitted.logic, _energies)(emitted.inputs, draws))


def _energies(program: SamplerProgram, inputs: Inputs, draws: Arrays) -> Array:
    by_draw = jax.tree.map(lambda values: values.swapaxes(0, 1), draws)
    return -jnp.transpose(jax.lax.map(lambda values: program.score(values, inputs), by_draw))


def _empty_counts(program: SamplerProgram, state: State, inputs: Inputs) -> State:
    stored = program.measured(state, inputs)
    return {name: empty_counts(codes, len(program.VARIABLES[name].values)) for name, codes in stored.items()}


def _no_counts(*_: object) -> State:
    return {}


def _advance(
    program: SamplerProgram,
    key: Array,
    tables: Inputs,
    sweeps: SweepRange,
    state: State,
    counts: State,
    capacity: int,
    with_reports: bool,
) -> tuple[State, tuple[Arrays, State]]:
    """The state, and then the series and the counts. Each series is [measurements, target betas, chains, ...]."""
    betas = tables["ladder.betas"][tables["ladder.targets"]] if LADDERS in state else tables["beta"][None]

    @partial(jax.jit, inline=True)
    def measure(state: State) -> Arrays:
        if len(betas) == 1:  # `vmap` would move the axis of chains to where it does not vectorise
            found = {name: array[None] for name, array in program.measure_state(state, tables).items()}
        else:
            values = jax.tree.map(
                lambda own: own.reshape(len(betas), -1, *own.shape[1:]), program.values_of(state, tables)
            )
            found = jax.vmap(lambda own, beta: program.measure(own, {**tables, "beta": beta}))(values, betas)
        return (dict(found) if with_reports else {"energy": found["energy"]}) | {
            f"ladder.{part}": state[LADDERS][part][None] for part in ("score", "violations") if LADDERS in state
        }

    def observe(number: Array, state: State, seen: tuple[Arrays, State]) -> tuple[Arrays, State]:
        series = jax.tree.map(
            lambda rows, row: jax.lax.dynamic_update_index_in_dim(rows, row, number, 0), seen[0], measure(state)
        )
        return series, count_values(seen[1], program.measured(state, tables))

    series = jax.tree.map(lambda row: jnp.zeros((capacity, *row.shape)), measure.eval_shape(state))
    return run_sweeps(partial(program.cycle, tables=tables), observe, key, sweeps, state, (series, counts))


def _read(program: SamplerProgram, inputs: Inputs, state: State, counts: State) -> dict[str, Arrays]:
    """In the variables' own shapes. One function is quicker to compile than three."""
    stored, natural = program.measured(state, inputs), dict[str, Array]()
    for size in {len(program.VARIABLES[name].values) for name in counts}:
        alike = {name: own for name, own in counts.items() if len(program.VARIABLES[name].values) == size}
        ordered = jax.vmap(lambda own: program.in_order(stored | own, inputs))(alike)
        natural |= {name: ordered[name] for name in alike}
    return {"values": program.values_of(state, inputs), "codes": program.unpack(state, inputs), "counts": natural}


class SampledChains(Chains):
    """The first `kept` chains, or ladders, are measured at `targets` betas. Twins come after the spares."""

    def __init__(self, logic: str, device: object, inputs: Inputs, kept: int, targets: int, counted: bool) -> None:
        super().__init__(logic, device, inputs)
        self.kept, self.targets, self.observer = kept, targets, _empty_counts if counted else _no_counts
        self.with_reports = True

    def advance(self, key: np.ndarray, sweeps: Sequence[int], capacity: int) -> Codes:
        """`sweeps` has the fields of a `SweepRange`."""
        self.state, (series, self.seen) = self.compiled(
            _advance, "state", "counts", capacity=capacity, with_reports=self.with_reports
        )(key, self.inputs | self.tables, SweepRange(*np.array(sweeps)), self.state, self.seen)
        taken = len(range(sweeps[2], sweeps[1], sweeps[3]))
        return {name: np.asarray(rows)[:taken, :, : self.kept] for name, rows in series.items()}

    def measure_reports(self, wanted: bool) -> None:
        """Without them, only the energy is measured. Each way is compiled once."""
        self.with_reports = wanted

    def codes(self) -> Codes:
        """Of every chain."""
        return self._read("codes")

    def values(self) -> Codes:
        """[target betas, chains, *shape]"""
        return {name: self._by_target(array) for name, array in self._read("values").items()}

    def take_counts(self) -> Codes:
        """[values from 1 up, target betas, chains, *shape], since they were last taken."""
        found = self._read("counts")
        self._clear_counts()
        return {name: self._by_target(array, 1) for name, array in found.items()}

    def states(self) -> Codes:
        """Of the coldest chains."""
        rows = self._coldest()
        return {name: codes[rows] for name, codes in self.codes().items()}

    def put_states(self, states: Codes) -> None:
        rows, codes = self._coldest(), {name: own.copy() for name, own in self.codes().items()}
        for name, own in codes.items():
            own[rows] = states[name]
        self.put(codes)

    def ladders(self) -> Codes:
        """Empty without tempering."""
        return {name: np.asarray(part) for name, part in self.state.get(LADDERS, {}).items()}

    def put_ladders(self, ladders: Codes) -> None:
        self.state[LADDERS] = jax.device_put(ladders, self.device)

    def round_trips(self) -> int:
        return int(ladders["trips"][: self.kept].sum()) if (ladders := self.ladders()) else 0

    def put_inputs(self, inputs: Inputs, changes_tables: bool = False) -> None:
        self.inputs = self.inputs | jax.device_put(inputs, self.device)
        self.tables = self.compiled(prepared)(self.inputs) if changes_tables else self.tables

    def save(self) -> None:
        self._saved = self.inputs, self.tables, jax.tree.map(np.array, self.state)

    def restore(self) -> None:
        self.inputs, self.tables, self.state = jax.device_put(self._saved, self.device)
        del self._saved
        self._clear_counts()

    def _read(self, part: str) -> Codes:
        found = self.compiled(_read)(self.inputs, self.state, self.seen)[part]
        return {name: np.asarray(array) for name, array in found.items()}

    def _clear_counts(self) -> None:
        zeros = jax.tree.map(lambda count: np.zeros(count.shape, count.dtype), self.seen)
        self.seen = jax.device_put(zeros, self.device)

    def _coldest(self) -> np.ndarray:
        replica = ladders["replica"][: self.kept] if (ladders := self.ladders()) else np.zeros((self.kept, 1), int)
        return np.asarray(replica[:, -1] + replica.shape[1] * np.arange(self.kept))

    def _by_target(self, array: np.ndarray, axis: int = 0) -> np.ndarray:
        shape = array.shape
        split = array.reshape(*shape[:axis], self.targets, shape[axis] // self.targets, *shape[axis + 1 :])
        return np.asarray(split[(slice(None),) * (axis + 1) + (slice(self.kept),)])


@dataclass
class SampleShard(Shard[SampledChains]):
    key: np.ndarray
    numbers: np.ndarray  # of its chains, spares and twins
    capacity: int  # measurements in one call
    stride: int  # the most sweeps in one call, which follows their measured time
    sweep: int

    def advance(self, stop: int, first_measured: int, thin: int) -> Codes:
        """Run up to a sweep, and return the measurements made on the way."""
        began, sweeps = time.perf_counter(), stop - self.sweep
        series = self.chains.advance(self.key, [self.sweep, stop, first_measured, thin], self.capacity)
        self.sweep, seconds = stop, time.perf_counter() - began
        if sweeps >= self.stride or seconds > CALL_SECONDS:
            self.stride = max(1, int(sweeps * min(CALL_SECONDS / seconds, 16)))
        return series

    def skip(self, sweeps: int, watch: Watch) -> None:
        """Sweeps that are not measured."""
        end = self.sweep + sweeps
        while self.sweep < end and not watch.expired:
            self.advance(min(end, self.sweep + self.stride), end, 1)

    def energies(self) -> np.ndarray:
        """Of the coldest chains, after one more sweep."""
        return np.asarray(self.advance(self.sweep + 1, self.sweep, 1)["energy"][0, -1])
