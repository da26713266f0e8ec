"""Metropolis sweeps over the core of a quadratic model, in small integers, and the way back to all of its sites."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.compiling import held
from isaxc.kernels.common.noise import noise, uniform, uniform_below
from isaxc.kernels.common.variables import THRESHOLDS
from isaxc.kernels.sampling.graph import Group, Tile, redraw_tiles
from isaxc.kernels.search.annealing import FROZEN

SPARE_THRESHOLDS = 509  # rows beyond those that one tile reads


def draw_thresholds(key: Array, rows: int, chain: Array) -> Array:
    """A table of exponential variates. A search needs no fresh ones, so each tile reads it from a random row on."""
    numbers = jnp.arange(rows + SPARE_THRESHOLDS, dtype=jnp.uint32)[:, None]
    return -jnp.log(uniform(noise(key, -1, numbers, chain)[0]))


def pull_on(tile: Tile) -> Array:
    """The sum of each site's couplings times its neighbours."""
    return held(tile.products("pairs", "core")) if "pairs" in tile.arrays else jnp.zeros_like(tile.field)


def flip_core(key: Array, state: dict[str, Any], groups: Sequence[Group], beta: Array, unit: Array) -> dict[str, Any]:
    thresholds = state[THRESHOLDS]
    scale = jnp.where(beta >= FROZEN, 0, 0.5 / (beta * unit)).astype(jnp.float32)

    def flip(tile: Tile) -> dict[str, Any]:
        allowed = lax.dynamic_slice_in_dim(thresholds, tile.arrays["first_threshold"], len(tile.rows))
        loss = (tile.own * (pull_on(tile) + tile.field)).astype(jnp.float32)
        return tile.write(held(jnp.where(loss < scale * allowed, -tile.own, tile.own)))

    shifted = [
        group
        | {
            "first_threshold": uniform_below(noise(key, 0, group["first_row"], 0)[0], SPARE_THRESHOLDS).astype(
                jnp.uint32
            )
        }
        for group in groups
    ]
    return state | redraw_tiles(flip, shifted, {"core": state["core"]}, "core")


def core_score(state: Mapping[str, Any], groups: Sequence[Group], unit: Array) -> Array:
    def add(tile: Tile) -> dict[str, Any]:
        twice = held(tile.own * (pull_on(tile).astype(float) + 2.0 * tile.field))
        return {**tile.state, "total": tile.state["total"] + twice.sum(axis=0)}

    start = {"core": state["core"], "total": jnp.zeros(len(state["chain"]))}
    total: Array = redraw_tiles(add, groups, start, "core")["total"]
    return total * unit / 2


def restored(core: Array, inputs: Mapping[str, Array]) -> Array:
    """[chains, sites] spins. Each removed node follows its three neighbours, the last to be removed first."""
    spins = jnp.ones((len(inputs["sites.nodes"]) + 1, len(core)), jnp.int8).at[inputs["core.nodes"]].set(core.T)

    def restore(spins: Array, removed: tuple[Array, ...]) -> tuple[Array, None]:
        nodes, neighbours, couplings = removed
        field = (couplings[..., None] * spins[neighbours]).sum(axis=0)
        return spins.at[nodes].set(jnp.where(field < 0, -1, 1).astype(jnp.int8)), None

    rounds = tuple(inputs[f"removed.{part}"] for part in ("nodes", "neighbours", "couplings"))
    spins, _ = lax.scan(restore, spins, rounds, reverse=True)
    return spins[inputs["sites.nodes"]].T * inputs["sites.signs"]
