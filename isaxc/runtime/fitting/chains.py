"""The gradient of log Z from persistent chains, which go on from where the last step left them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import logsumexp, softmax

from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.batches.learning import Phase
from isaxc.kernels.common.variables import CLAMPED, decoded, encode
from isaxc.model.objects import Floats, Ints, Variable
from isaxc.runtime.batches.mapping import Arrays
from isaxc.runtime.chains.shards import Chains, Driver, Shard, local_places
from isaxc.runtime.contracts import SamplerProgram, State
from isaxc.runtime.program import shared_module

ANNEALING_SWEEPS = 100
# Sites times chains. Less is not worth a thread, or the copies that another GPU or host needs at each step.
CORE_SITES, DEVICE_SITES = 2**15, 2**20


class Lengths(NamedTuple):
    """Sweeps while beta rises from 0, and then at beta itself."""

    rising: Any
    steady: Any


def _score(program: SamplerProgram, inputs: Arrays, codes: Arrays) -> Array:
    # Each chain keeps its own example's observations, where the program knows only those of one.
    free = {key: jnp.full_like(array, -1) for key, array in inputs.items() if key.endswith(".observed")}
    return program.score(decoded(program.VARIABLES, codes), inputs | free)


def _sweeps(
    program: SamplerProgram, key: Array, lengths: Lengths, inputs: Arrays, chain: Array, codes: Arrays, kept: Arrays
) -> tuple[Arrays, Array]:
    """The new codes, and the log of each chain's importance weight if beta rose from 0."""
    state, beta = program.init(key, inputs, chain) | program.pack(codes, inputs), inputs["beta"]
    state |= {CLAMPED: program.pack(kept, inputs)} if kept else {}
    tables, rise = program.prepare(inputs), beta / jnp.maximum(lengths.rising, 1)

    def weighed(state: State, logs: Array) -> Array:
        score = _score(program, inputs, program.unpack(state, inputs))
        return logs + jnp.where(score > -jnp.inf, rise * score, 0)

    def sweep(k: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        rising = k < lengths.rising
        state = program.cycle(key, k, carry[0], tables | {"beta": jnp.where(rising, k * rise, beta)})
        return state, lax.fori_loop(0, jnp.int32(rising), lambda _, logs: weighed(state, logs), carry[1])

    state, logs = lax.fori_loop(0, lengths.rising + lengths.steady, sweep, (state, jnp.zeros(len(chain))))
    return program.unpack(state, inputs), logs


def _advance(
    program: SamplerProgram, key: Array, lengths: Lengths, shared: Arrays, learned: Arrays, rows: Sequence[Any]
) -> tuple[Arrays, Array, Array, Arrays]:
    """The chains after some sweeps, their log weights, their scores, and the gradient of their weighted sum."""
    weights, own, *start = rows

    def over_chains(function: Callable[..., Any], inputs: Arrays, *arrays: Any) -> Any:
        if not own:
            return function(inputs, *arrays)
        alone = jax.tree.map(lambda array: array[:, None], arrays)
        found = jax.vmap(lambda own, *arrays: function(inputs | own, *arrays))(own, *alone)
        return jax.tree.map(lambda array: array[:, 0], found)

    def total(learned: Arrays) -> tuple[Array, Array]:
        scores = over_chains(partial(_score, program), shared | learned, codes)
        return shared["beta"] * weights @ jnp.where(scores == -jnp.inf, 0, scores), scores

    codes, logs = over_chains(partial(_sweeps, program, key, lengths), shared | learned, *start)
    gradient, scores = jax.grad(total, has_aux=True)(learned)
    return codes, logs, scores, gradient


class FittedChains(Chains):
    """They keep no state between calls, since each step takes the chains of other examples."""

    def advance(self, key: np.ndarray, lengths: Sequence[int], learned: Arrays, rows: Any, in_float64: bool) -> Any:
        """`rows` has each chain's weight, data, number, codes, and the sites that it keeps."""
        with jax.enable_x64(in_float64):
            found = self.compiled(_advance)(key, Lengths(*lengths), self.inputs, learned, rows)
        return jax.tree.map(np.asarray, list(found))  # a tuple would come from another host as a list


class PersistentChains(Driver[Shard[FittedChains]]):
    """Each row of a phase's batch has `copies` chains of its own. A step sweeps those of at most `most_rows` rows."""

    def __init__(self, phase: Phase, copies: int, sweeps: int, most_rows: int, random: np.random.Generator) -> None:
        batch, plan = phase.batch, phase.compilation.plan
        assert isinstance(plan, GibbsPlan)
        self.phase, self.plan, self.random, self.is_free = phase, plan, random, phase.is_free
        self.copies, self.sweeps = (copies, sweeps) if self.is_free else (1, 0)
        super().__init__(phase.compilation, most_rows * self.copies)
        self.own = {item.name: values for item, values in batch.data.items()}
        self.codes, kept, self.log_counts = {}, {}, np.zeros(len(batch))
        for variable in plan.model.variables:
            self.codes[variable.name], kept[variable.name] = self._start(variable)
        self.kept = kept if any(mask.any() for mask in kept.values()) else {}
        self.updates, self.illegal = 0, np.zeros(0, int)
        with jax.enable_x64(plan.needs_float64):
            shared = jax.device_put({key: value for key, value in self.emitted.inputs.items() if key not in self.own})
        sites, cores = self.chains * plan.model.site_count, len(local_places("cpu")) if plan.device == "cpu" else 1
        self.places = self.places[: max(1, min(sites // CORE_SITES, cores), sites // DEVICE_SITES)]
        self.spread(lambda place, *rows: Shard(self.chains_at(place, FittedChains, shared), *rows), self.shard_size)
        self.threads = ThreadPoolExecutor(len(self.shards))  # a step is too short to start new ones, as `each` does

    def _start(self, variable: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Each chain's first codes, and the sites that each row keeps beyond those that the program does."""
        batch, size = self.phase.batch, variable.domain.size
        shape, observed = (len(batch), *variable.shape), self.plan.support.observed.get(variable)
        known = fixed = np.full(
            shape, -1 if observed is None else observed.reshape(variable.shape), np.min_scalar_type(-size)
        )
        if variable in batch.seen:
            known = np.where(np.isnan(batch.seen[variable]), known, variable.domain.positions_of(batch.seen[variable]))
        elif (seen := self.own.get(f"{variable.name}.seen")) is not None:
            known = np.where(np.isnan(seen), known, variable.domain.positions_of(seen))
        known = np.where(batch.past_end(variable), 0, known)
        choices = self.plan.support.values_of(variable).sum(axis=1)
        self.log_counts += (known < 0).reshape(len(batch), -1) @ np.log(choices)
        each = np.repeat(known.astype(np.min_scalar_type(-size)), self.copies, axis=0)
        positions: Any = np.where(each < 0, self.random.integers(size, size=each.shape, dtype=each.dtype), each)
        codes: Any = encode(shared_module(self.emitted.logic).VARIABLES[variable.name], positions)
        return codes, (known >= 0) & (fixed < 0) & (variable in batch.seen)

    def gradient(self, learned: Arrays, rows: Ints, weights: Floats) -> tuple[Floats, Arrays]:
        """Moves these rows' chains on. Their log Z is not known."""
        chains, evenly = self._chains_of(rows), np.repeat(weights / self.copies, self.copies)
        codes, _, gradient = self._run(Lengths(0, self.sweeps), learned, chains, evenly)
        for name, own in codes.items() if self.is_free else ():
            self.codes[name][chains] = own
        return np.full(len(rows), np.nan), gradient

    def afresh(self, learned: Arrays, rows: Ints, weights: Floats, steps: int, weighed: bool) -> tuple[Floats, Arrays]:
        """Estimates of log Z and its gradient that owe nothing to the persistent chains, which stay as they are.

        New chains are annealed, and then settle for as many sweeps as `steps` would make. That may fill modes in the
        wrong proportions. `weighed` chains anneal all along, and their weights correct it.
        """
        least, more, chains = ANNEALING_SWEEPS if self.is_free else 1, steps * self.sweeps, self._chains_of(rows)
        lengths = Lengths(least + more, 0) if weighed else Lengths(least, more)
        codes, logs, gradient = self._run(lengths, learned, chains, np.repeat(weights / self.copies, self.copies))
        logs = logs.reshape(len(rows), self.copies)
        if weighed:
            shares = (weights[:, None] * softmax(logs, axis=1)).ravel()
            gradient = self._run(Lengths(0, 0), learned, chains, shares, codes)[2]
        return self.log_counts[rows] + logsumexp(logs, axis=1) - np.log(self.copies), gradient

    def _chains_of(self, rows: Ints) -> Ints:
        return (rows[:, None] * self.copies + np.arange(self.copies)).ravel()

    def _run(
        self, lengths: Lengths, learned: Arrays, chains: Ints, weights: Floats, start: Arrays | None = None
    ) -> tuple[Arrays, Floats, Arrays]:
        start = start or {name: array[chains] for name, array in self.codes.items()}
        key = self.random.integers(2**32, size=2, dtype=np.uint32)

        def run(shard: Shard[FittedChains]) -> Any:
            listed = shard.first + np.arange(self.shard_size)
            rows = listed % len(chains)  # spare chains repeat others, and have no weight
            own, codes = chains[rows], {name: array[rows] for name, array in start.items()}
            data, kept = ({name: a[own // self.copies] for name, a in part.items()} for part in (self.own, self.kept))
            arrays = np.where(listed == rows, weights[rows], 0), data, np.uint32(own), codes, kept
            return shard.chains.advance(key, lengths, learned, arrays, self.plan.needs_float64)

        found = list((self.threads.map if len(self.shards) > 1 else map)(run, self.shards))
        self.plan.model.raise_extern_failure()
        codes, logs, scores = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(chains)], *(f[:3] for f in found))
        self.illegal = chains[scores == -np.inf] // self.copies
        self.updates += len(chains) * sum(lengths) * self.plan.updates_per_sweep
        return codes, logs, jax.tree.map(lambda *parts: sum(parts), *(each[3] for each in found))
