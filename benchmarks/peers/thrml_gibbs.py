"""THRML's block Gibbs on a coloured graph: spins if there is no table, and otherwise a table for each edge."""

import gc
import itertools
import json
import math
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import thrml
from thrml import models

from benchmarks.peers.pair_models import site_energy

SWEEPS_PER_CALL = 10
WARMUP_STEPS = 3

State = list[jax.Array]  # an array for each colour


@dataclass(frozen=True)
class Layout:
    """How the chains are run, which changes THRML's speed severalfold."""

    chains_per_call: int  # calls are spread over a thread for each core
    chain_axis: int = 0
    constants: bool = True  # whether the model is closed over, so that XLA can simplify its tables

    def __str__(self) -> str:
        axis = ", on the last axis" if self.chain_axis else ""
        return f"{self.chains_per_call} a call{axis}{'' if self.constants else ', model as an argument'}"


def layouts(chains: int, cores: int) -> set[Layout]:
    if chains == 1:
        return {Layout(1), Layout(1, constants=False)}
    if jax.default_backend() != "cpu":
        return {Layout(chains), Layout(chains, chain_axis=1), Layout(chains, constants=False)}
    return {Layout(1), Layout(chains // math.gcd(chains, cores)), Layout(chains, chain_axis=1)}


def build(problem: dict[str, np.ndarray], beta: float) -> thrml.FactorSamplingProgram:
    """From factors, since `IsingEBM` would add a field of zeros to every update."""
    colours, table, weights = problem["colours"], problem["table"], beta * problem["couplings"]
    nodes = [thrml.CategoricalNode() if table.size else thrml.SpinNode() for _ in colours]

    def block(sites: np.ndarray) -> thrml.Block:
        return thrml.Block([nodes[site] for site in sites.tolist()])

    ends = [block(column) for column in problem["edges"].T]
    kind, sampler = models.SpinEBMFactor, models.SpinGibbsConditional()
    if table.size:
        kind, sampler = models.SquareCategoricalEBMFactor, models.CategoricalGibbsConditional(table.shape[-1])
        weights = weights[:, None, None] * table
    factors = [kind(ends, jnp.asarray(weights))]
    if problem["fields"].size:
        factors.append(kind([thrml.Block(nodes)], jnp.asarray(beta * problem["fields"])))
    blocks = [block(np.flatnonzero(colours == colour)) for colour in np.unique(colours)]
    return thrml.FactorSamplingProgram(thrml.BlockGibbsSpec(blocks, []), [sampler] * len(blocks), factors, [])


def advancer(program: thrml.FactorSamplingProgram, layout: Layout) -> Callable[[int, State], State]:
    """Sweeps that store no samples."""
    tables, structure = eqx.partition(program, lambda leaf: eqx.is_array(leaf) and not layout.constants)

    def one_chain(tables: Any, key: jax.Array, state: State) -> State:
        def sweep(state: State, key: jax.Array) -> tuple[State, None]:
            program = eqx.combine(tables, structure)
            return thrml.sample_blocks(key, state, [], program, [None] * len(state))[0], None

        return jax.lax.scan(sweep, state, jax.random.split(key, SWEEPS_PER_CALL))[0]

    @jax.jit
    def advance(tables: Any, seed: jax.Array, state: State) -> State:
        key = jax.random.key(seed)
        if layout.chains_per_call == 1:  # a batch of one is much slower than no batch
            return one_chain(tables, key, state)
        batched = jax.vmap(one_chain, (None, 0, layout.chain_axis), layout.chain_axis)
        return batched(tables, jax.random.split(key, layout.chains_per_call), state)

    return lambda seed, state: jax.block_until_ready(advance(tables, seed, state))


class Chains:
    def __init__(
        self, program: thrml.FactorSamplingProgram, layout: Layout, count: int, states: int, cores: int
    ) -> None:
        self.layout, self.advance, self.seeds = layout, advancer(program, layout), itertools.count()
        self.pool, random = ThreadPoolExecutor(cores), np.random.default_rng(0)

        def start(block: thrml.Block) -> np.ndarray:
            values = random.integers(states, size=(layout.chains_per_call, len(block)), dtype=np.uint8)
            values = values.astype(bool if states == 2 else np.uint8)
            return values[0] if layout.chains_per_call == 1 else values.swapaxes(0, layout.chain_axis)

        blocks = program.gibbs_spec.free_blocks
        self.groups = [[start(block) for block in blocks] for _ in range(count // layout.chains_per_call)]
        self.advance(0, self.groups[0])  # compiles once, rather than in each thread
        for _ in range(WARMUP_STEPS):
            self.step()

    def step(self) -> None:
        self.groups = list(self.pool.map(self.advance, self.seeds, self.groups))

    def rate(self, seconds: float) -> float:
        started, steps = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            self.step()
            steps += 1
        return steps * SWEEPS_PER_CALL * sum(part.size for part in jax.tree.leaves(self.groups)) / elapsed

    def values(self, colours: np.ndarray) -> np.ndarray:
        """A row for each chain, in the order of the sites."""
        by_colour = np.block(
            [[np.asarray(part).swapaxes(0, self.layout.chain_axis) for part in group] for group in self.groups]
        )
        return by_colour[:, np.argsort(np.argsort(colours, kind="stable"))]


def main(file: str, beta: float, chains: int, cores: int, seconds: float, repeats: int) -> None:
    gc.disable()  # it would walk millions of nodes again and again
    problem = dict(np.load(file))
    program, states = build(problem, beta), problem["table"].shape[-1] or 2
    tried = [Chains(program, layout, chains, states, cores) for layout in layouts(chains, cores)]
    fastest = max(tried, key=lambda each: each.rate(seconds))
    rate = max(fastest.rate(seconds) for _ in range(repeats))
    energy = site_energy(fastest.values(problem["colours"])[:64], problem)
    print(json.dumps({"rate": rate, "site_energy": energy, "layout": str(fastest.layout)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
