"""Pairs so many that a matrix product beats gathering them."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.compiling import entry, staged, with_entry
from isaxc.kernels.common.noise import Noise, uniform
from isaxc.kernels.common.variables import CLAMPED
from isaxc.kernels.sampling.conditionals import Bernoulli, Temperature
from isaxc.kernels.sampling.graph import Group, Tile


def with_matrices(groups: Sequence[Group], kind: str, columns: int) -> list[Group]:
    """Each tile's couplings as [rows, rows of the other variable]."""

    def as_matrix(group: Group) -> Group:
        (tiles, _, rows), listed = group[kind].shape, f"{kind}.sites"
        at = jnp.arange(tiles)[:, None, None], jnp.arange(rows), group[listed][:, 0]
        matrix = jnp.zeros((tiles, rows, columns), group[kind].dtype).at[at].add(group[kind])
        return {key: array for key, array in group.items() if key != listed} | {kind: matrix}

    return list(map(as_matrix, groups))


def matrix_product(tile: Tile, kind: str, other: str) -> Array:
    matrix = tile.arrays[kind]
    return jnp.matmul(matrix, tile.state[other].astype(matrix.dtype), precision=lax.Precision.HIGHEST)


def draw_in_turn(tile: Tile, kind: str, temperature: Temperature, given: Bernoulli, words: Noise) -> Array:
    """For a tile whose sites are coupled: each sees what those before it have become."""
    own, (log_odds, low) = tile.own, given
    if CLAMPED in tile.state:
        log_odds = jnp.where(
            tile.state[CLAMPED][tile.name][tile.rows], jnp.where(own == 1, jnp.inf, -jnp.inf), log_odds
        )
    inner = lax.dynamic_slice_in_dim(tile.arrays[kind], tile.arrays["first_row"], len(own), 1)
    # A site is 1 if its log odds pass a logistic variate. Its sign has its own bit, so both tails are as fine.
    tail = uniform(words[0], 31) / 2
    margins = log_odds + jnp.where(words[1] >> 31 == 1, 1, -1) * jnp.log(tail / (1 - tail))
    inner, margins, before = staged((inner, margins, own.astype(inner.dtype)))
    scale = (1 - low) * temperature.beta

    def turn(row: Array, changes: Array) -> Array:
        couplings, margin, old = (entry(array, row) for array in (inner, margins, before))
        pull = jnp.matmul(couplings, changes, precision=lax.Precision.HIGHEST)
        new = jnp.where(margin + scale * pull > 0, 1, low)
        return with_entry(changes, row, new - old)

    codes: Array = before + lax.fori_loop(jnp.uint32(0), jnp.uint32(len(own)), turn, jnp.zeros_like(before))
    return codes
