"""The gradient of log Z from persistent chains, which go on from where the last step left them."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import logsumexp, softmax

from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.batches.learning import Phase
from isaxc.kernels.common.compiling import xla_options
from isaxc.kernels.common.host import core_count
from isaxc.kernels.common.variables import CLAMPED, decoded, encode
from isaxc.model.objects import Floats, Ints, Variable
from isaxc.runtime.batches.mapping import Arrays
from isaxc.runtime.chains.shards import device_kind
from isaxc.runtime.contracts import SamplerProgram
from isaxc.runtime.program import shared_module

ANNEALING_SWEEPS = 100
SHARD_SITES = 2**15  # sites times chains; less is not worth a thread


class Lengths(NamedTuple):
    """Sweeps while beta rises from 0, and then at beta itself."""

    rising: Any
    steady: Any


class GradientKernels:
    """The compiled functions of one program. Each array of `own`, `codes` and `kept` has a row for each chain."""

    def __init__(self, logic: str) -> None:
        self.program: SamplerProgram = shared_module(logic)
        self.run = jax.jit(self._with_gradient, compiler_options=xla_options())

    def _score(self, inputs: Arrays, codes: Arrays) -> Array:
        # Each chain keeps its own example's observations, where the program knows only those of one.
        free = {key: jnp.full_like(array, -1) for key, array in inputs.items() if key.endswith(".observed")}
        found: Array = self.program.score(decoded(self.program.VARIABLES, codes), inputs | free)
        return found

    def _sweeps(
        self, key: Array, lengths: Lengths, inputs: Arrays, chain: Array, codes: Arrays, kept: Arrays
    ) -> tuple[Arrays, Array]:
        """The new codes, and the log of each chain's importance weight if beta rose from 0."""
        program, beta = self.program, inputs["beta"]
        state = program.init(key, inputs, chain) | program.pack(codes, inputs)
        state |= {CLAMPED: program.pack(kept, inputs)} if kept else {}
        tables, rise = program.prepare(inputs), beta / jnp.maximum(lengths.rising, 1)

        def weighed(state: Arrays, logs: Array) -> Array:
            score = self._score(inputs, program.unpack(state, inputs))
            return logs + jnp.where(score > -jnp.inf, rise * score, 0)

        def sweep(k: Array, carry: tuple[Arrays, Array]) -> tuple[Arrays, Array]:
            rising = k < lengths.rising
            state = program.cycle(key, k, carry[0], tables | {"beta": jnp.where(rising, k * rise, beta)})
            return state, lax.fori_loop(0, jnp.int32(rising), lambda _, logs: weighed(state, logs), carry[1])

        state, logs = lax.fori_loop(0, lengths.rising + lengths.steady, sweep, (state, jnp.zeros(len(chain))))
        return program.unpack(state, inputs), logs

    def _with_gradient(
        self, key: Array, lengths: Lengths, shared: Arrays, learned: Arrays, chains: tuple[Any, ...]
    ) -> tuple[Arrays, Array, Array, Arrays]:
        """The chains after some sweeps, their log weights, their scores, and the gradient of their weighted sum."""
        weights, own, *start = chains

        def over_chains(function: Callable[..., Any], inputs: Arrays, *arrays: Any) -> Any:
            if not own:
                return function(inputs, *arrays)
            alone = jax.tree.map(lambda array: array[:, None], arrays)
            found = jax.vmap(lambda own, *arrays: function(inputs | own, *arrays))(own, *alone)
            return jax.tree.map(lambda array: array[:, 0], found)

        def total(learned: Arrays) -> tuple[Array, Array]:
            scores = over_chains(self._score, shared | learned, codes)
            return shared["beta"] * weights @ jnp.where(scores == -jnp.inf, 0, scores), scores

        codes, logs = over_chains(partial(self._sweeps, key, lengths), shared | learned, *start)
        gradient, scores = jax.grad(total, has_aux=True)(learned)
        return codes, logs, scores, gradient


@lru_cache(maxsize=16)
def _kernels(logic: str) -> GradientKernels:
    return GradientKernels(logic)


class PersistentChains:
    """Each row of a phase's batch has `copies` chains of its own."""

    def __init__(
        self, phase: Phase, copies: int, sweeps: int, random: np.random.Generator, spread: Callable[..., Any]
    ) -> None:
        batch, plan, emitted = phase.batch, phase.compilation.plan, phase.compilation.emitted
        assert isinstance(plan, GibbsPlan)
        self.phase, self.plan, self.random, self.spread = phase, plan, random, spread
        self.kernels, self.is_free = _kernels(emitted.logic), phase.is_free
        self.copies, self.sweeps = (copies, sweeps) if self.is_free else (1, 0)
        self.own = {item.name: values for item, values in batch.data.items()}
        with jax.enable_x64(plan.needs_float64):
            self.shared = jax.device_put({key: value for key, value in emitted.inputs.items() if key not in self.own})
        self.codes, kept, self.log_counts = {}, {}, np.zeros(len(batch))
        for variable in plan.model.variables:
            self.codes[variable.name], kept[variable.name] = self._start(variable)
        self.kept = kept if any(mask.any() for mask in kept.values()) else {}
        self.updates, self.illegal = 0, np.zeros(0, int)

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
        codes: Any = encode(self.kernels.program.VARIABLES[variable.name], positions)
        return codes, (known >= 0) & (fixed < 0) & (variable in batch.seen)

    def gradient(self, learned: Arrays, rows: Ints, weights: Floats, most_rows: int) -> tuple[Floats, Arrays]:
        """Moves these rows' chains on. Their log Z is not known."""
        chains, evenly = self._chains_of(rows), np.repeat(weights / self.copies, self.copies)
        codes, _, gradient = self._run(
            Lengths(0, self.sweeps), learned, chains, self._codes_of(chains), evenly, most_rows
        )
        for name, own in codes.items() if self.is_free else ():
            self.codes[name][chains] = own
        return np.full(len(rows), np.nan), gradient

    def afresh(
        self, learned: Arrays, rows: Ints, weights: Floats, most_rows: int, steps: int, weighed: bool
    ) -> tuple[Floats, Arrays]:
        """Estimates of log Z and its gradient that owe nothing to the persistent chains, which stay as they are.

        New chains are annealed, and then settle for as many sweeps as `steps` would make. That may fill modes in the
        wrong proportions. `weighed` chains anneal all along, and their weights correct it.
        """
        least, more, chains = ANNEALING_SWEEPS if self.is_free else 1, steps * self.sweeps, self._chains_of(rows)
        lengths = Lengths(least + more, 0) if weighed else Lengths(least, more)
        start, evenly = self._codes_of(chains), np.repeat(weights / self.copies, self.copies)
        codes, logs, gradient = self._run(lengths, learned, chains, start, evenly, most_rows)
        logs = logs.reshape(len(rows), self.copies)
        if weighed:
            shares = (weights[:, None] * softmax(logs, axis=1)).ravel()
            gradient = self._run(Lengths(0, 0), learned, chains, codes, shares, most_rows)[2]
        return self.log_counts[rows] + logsumexp(logs, axis=1) - np.log(self.copies), gradient

    def _chains_of(self, rows: Ints) -> Ints:
        return (rows[:, None] * self.copies + np.arange(self.copies)).ravel()

    def _codes_of(self, chains: Ints) -> Arrays:
        return {name: array[chains] for name, array in self.codes.items()}

    def _run(
        self, lengths: Lengths, learned: Arrays, chains: Ints, start: Arrays, weights: Floats, most_rows: int
    ) -> tuple[Arrays, Floats, Arrays]:
        most, workers = most_rows * self.copies, core_count() if device_kind() == "cpu" else 1
        shards = int(np.clip(most * self.plan.model.site_count // SHARD_SITES, 1, min(workers, most)))
        listed = np.resize(np.arange(len(chains)), (shards, -(-most // shards)))
        shares = np.pad(weights, (0, listed.size - len(chains)))
        key = self.random.integers(2**32, size=2, dtype=np.uint32)

        def run(places: Ints, shares: Floats) -> Any:
            own, codes = chains[places], {name: array[places] for name, array in start.items()}
            data, kept = ({name: a[own // self.copies] for name, a in part.items()} for part in (self.own, self.kept))
            with jax.enable_x64(self.plan.needs_float64):
                found = self.kernels.run(
                    key, lengths, self.shared, learned, (shares, data, np.uint32(own), codes, kept)
                )
            return jax.tree.map(np.asarray, found)

        found = list((self.spread if shards > 1 else map)(run, listed, shares.reshape(listed.shape)))
        self.plan.model.raise_extern_failure()
        codes, logs, scores = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(chains)], *(f[:3] for f in found))
        self.illegal = chains[scores == -np.inf] // self.copies
        self.updates += len(chains) * sum(lengths) * self.plan.free_sites
        return codes, logs, jax.tree.map(lambda *parts: sum(parts), *(each[3] for each in found))
