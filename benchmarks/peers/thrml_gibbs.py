"""THRML's block Gibbs on a coloured graph: spins if there are two states, else Potts."""

import gc
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import thrml
from thrml import models

SWEEPS_PER_CALL = 10
WARMUP_CALLS = 3

State = list[jax.Array]  # an array for each colour


@dataclass(frozen=True)
class Layout:
    devices: int
    chain_axis: int

    def __str__(self) -> str:
        split = f", on {self.devices} devices" if self.devices > 1 else ""
        return f"chains {'last' if self.chain_axis else 'first'}{split}"


def build(
    edges: np.ndarray, weights: np.ndarray, colours: np.ndarray, states: int
) -> thrml.FactorSamplingProgram:
    """From factors, since `IsingEBM` would add a field of zeros to every update."""
    node = thrml.SpinNode if states == 2 else thrml.CategoricalNode
    nodes = [node() for _ in colours]

    def block(sites: np.ndarray) -> thrml.Block:
        return thrml.Block([nodes[site] for site in sites.tolist()])

    ends = [block(column) for column in edges.T]
    if states == 2:
        factor, sampler = models.SpinEBMFactor(ends, jnp.asarray(weights)), models.SpinGibbsConditional()
    else:
        factor = models.SquareCategoricalEBMFactor(
            ends, jnp.asarray(weights)[:, None, None] * jnp.eye(states)
        )
        sampler = models.CategoricalGibbsConditional(states)
    blocks = [block(np.flatnonzero(colours == colour)) for colour in np.unique(colours)]
    return thrml.FactorSamplingProgram(
        thrml.BlockGibbsSpec(blocks, []), [sampler] * len(blocks), [factor], []
    )


def advancer(program: thrml.FactorSamplingProgram, layout: Layout) -> Callable[[int, State], State]:
    """Sweeps that store no samples, on states with a leading axis over devices."""
    tables, structure = eqx.partition(program, eqx.is_array)

    def one_chain(tables: Any, key: jax.Array, state: State) -> State:
        def sweep(state: State, key: jax.Array) -> tuple[State, None]:
            program = eqx.combine(tables, structure)
            return thrml.sample_blocks(key, state, [], program, [None] * len(state))[0], None

        return jax.lax.scan(sweep, state, jax.random.split(key, SWEEPS_PER_CALL))[0]

    def one_device(tables: Any, seed: jax.Array, state: State) -> State:
        axis = layout.chain_axis
        key = jax.random.fold_in(jax.random.key(seed), jax.lax.axis_index("devices"))
        keys = jax.random.split(key, state[0].shape[1 + axis])
        chains = jax.vmap(one_chain, (None, 0, axis), axis)
        return [part[None] for part in chains(tables, keys, [part[0] for part in state])]

    mesh = jax.sharding.Mesh(jax.devices()[: layout.devices], ("devices",))
    whole, split = jax.P(), jax.P("devices")
    advance = jax.jit(
        jax.shard_map(one_device, mesh=mesh, in_specs=(whole, whole, split), out_specs=split, check_vma=False)
    )
    tables = jax.device_put(tables, jax.NamedSharding(mesh, whole))
    return lambda seed, state: jax.block_until_ready(advance(tables, seed, state))


class Chains:
    def __init__(self, program: thrml.FactorSamplingProgram, layout: Layout, count: int, states: int) -> None:
        self.layout, self.advance, self.calls = layout, advancer(program, layout), 0
        random = np.random.default_rng(0)
        self.state = []
        for block in program.gibbs_spec.free_blocks:
            shape = (layout.devices, count // layout.devices, len(block))
            values = random.integers(states, size=shape, dtype=np.uint8).astype(
                bool if states == 2 else np.uint8
            )
            self.state.append(values.swapaxes(1, 1 + layout.chain_axis))
        for _ in range(WARMUP_CALLS):
            self.call()

    def call(self) -> None:
        self.state, self.calls = self.advance(self.calls, self.state), self.calls + 1

    def rate(self, seconds: float) -> float:
        started, calls = time.perf_counter(), self.calls
        while (elapsed := time.perf_counter() - started) < seconds:
            self.call()
        return (self.calls - calls) * SWEEPS_PER_CALL * sum(part.size for part in self.state) / elapsed

    def values(self, colours: np.ndarray) -> np.ndarray:
        """A row for each chain, in the order of the sites."""
        parts = [np.asarray(part).swapaxes(1, 1 + self.layout.chain_axis) for part in self.state]
        by_colour = np.concatenate(parts, axis=-1).reshape(-1, len(colours))
        return by_colour[:, np.argsort(np.argsort(colours, kind="stable"))]


def site_energy(values: np.ndarray, edges: np.ndarray, couplings: np.ndarray, states: int) -> float:
    ends = values[:, edges].astype(np.int8)
    terms = (2 * ends - 1).prod(axis=-1, dtype=np.int8) if states == 2 else ends[..., 0] == ends[..., 1]
    return float(-terms.mean(axis=0) @ couplings / values.shape[1])


def main(file: str, beta: float, states: int, chains: int, cores: int, seconds: float, repeats: int) -> None:
    gc.disable()  # it would walk millions of nodes again and again
    jax.config.update("jax_num_cpu_devices", cores)
    edges, couplings, colours = (np.load(file)[name] for name in ("edges", "couplings", "colours"))
    program = build(edges, beta * couplings, colours, states)
    # One device leaves the cores to XLA's own threads; several give each core its own chains.
    device_counts = {1, int(np.gcd(chains, cores))} if jax.default_backend() == "cpu" else {1}
    layouts = [Layout(devices, axis) for devices in device_counts for axis in (0, 1)]
    tried = [Chains(program, layout, chains, states) for layout in layouts]
    fastest = max(tried, key=lambda each: each.rate(seconds))
    rate = max(fastest.rate(seconds) for _ in range(repeats))
    energy = site_energy(fastest.values(colours)[:64], edges, couplings, states)
    print(json.dumps({"rate": rate, "site_energy": energy, "layout": str(fastest.layout)}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
