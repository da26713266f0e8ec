"""Cluster flips for spins on a square or cubic lattice. The clusters of a few seeds are flooded, 32 sites at a time.

Each periodic axis gets one more site, a copy of its first, so that the lattice is open and a neighbour is a plain
slice of one flat array. The copies are brought together now and then.
"""

from collections.abc import Sequence
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from isaxc.kernels.common.compiling import held
from isaxc.kernels.common.noise import noise, uniform_below
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.multispin.words import draw_words, from_words, odds_of, packed_along

SEEDS = {2: 4, 3: 10}  # by the number of axes
STEPS_AT_ONCE = 8


def wolff(
    key: Array,
    stream: int,
    spins: Array,
    chain: Array,
    temperature: Temperature,
    periodic: Sequence[bool],
    couplings: Array,
) -> Array:
    """`couplings` has one for each axis. The seeds do not depend on the spins, so the move needs no test."""
    shape, rank = spins.shape[1:], len(periodic)
    grown = held(jnp.pad(spins > 0, [(0, 0), *((0, int(wraps)) for wraps in periodic)], mode="wrap"))
    words = held(packed_along(grown, rank))
    strides = [prod(words.shape[axis + 2 :]) for axis in range(rank)]
    flat = words.reshape(len(chain), -1)
    ahead, bonds = jnp.pad(flat, [(0, 0), (0, strides[0])]), []
    for axis, stride in enumerate(strides):
        following = ahead[:, stride : stride + flat.shape[1]]
        following = flat >> 1 | following << 31 if axis == rank - 1 else following
        inside = np.zeros((*grown.shape[1:-1], 32 * words.shape[-1]), bool)
        inside[tuple(slice(n - (k == axis and not periodic[k])) for k, n in enumerate(shape))] = True
        is_bond = np.packbits(inside, bitorder="little").view("<u4")
        satisfied = held((flat ^ following ^ -(couplings[axis] > 0).astype(jnp.uint32)) & is_bond)
        joins = jnp.log(jnp.expm1(2 * temperature.beta * jnp.abs(couplings[axis])))[:, None]
        number = axis * flat.shape[1] + jnp.arange(flat.shape[1], dtype=jnp.uint32)
        bonds.append(
            held(satisfied & draw_words(key, stream, number, chain[:, None], [], odds_of(joins[None]))).ravel()
        )
    reached = grow_clusters(seeds_for(key, stream + 2, chain, shape, words.shape), bonds, strides, shape, periodic)
    is_flipped = held(lax.collapse(from_words(reached, -1), rank))[(slice(None), *map(slice, shape))]
    return jnp.where(is_flipped == 1, -spins, spins)


def seeds_for(key: Array, stream: int, chain: Array, shape: Sequence[int], stored: Sequence[int]) -> Array:
    """Enough random sites to hit the largest cluster, and too few to hit the rest, which should not turn with it."""
    seeds = jnp.zeros(stored, jnp.uint32)
    numbers = jnp.arange(len(shape) * SEEDS[len(shape)], dtype=jnp.uint32).reshape(-1, len(shape), 1)

    def sow(seeds: Array, draws: Array) -> tuple[Array, None]:
        *rows, column = map(uniform_below, draws, shape, strict=False)
        at = jnp.arange(len(chain)), *rows, column // 32
        return seeds.at[at].set(seeds[at] | 1 << (column % 32).astype(jnp.uint32)), None

    return lax.scan(sow, seeds, noise(key, stream, numbers, chain)[0])[0]


def grow_clusters(
    seeds: Array, bonds: Sequence[Array], strides: Sequence[int], shape: Sequence[int], periodic: Sequence[bool]
) -> Array:
    """The sites that bonds join to the seeds. A bond is stored with the earlier of its sites."""
    margin, size = strides[0], seeds.size
    padded = [jnp.pad(part, margin) for part in bonds]

    def at(array: Array, offset: int) -> Array:
        return array[margin + offset : margin + offset + size]

    def step(source: Array, target: Array) -> Array:
        found = at(source, 0) | (at(source, -1) & at(padded[-1], -1)) >> 31 | at(source, 1) << 31 & at(padded[-1], 0)
        for part, stride in zip(padded[:-1], strides, strict=False):
            found |= at(source, -stride) & at(part, -stride) | at(source, stride) & at(part, 0)
        along = at(padded[-1], 0)
        found |= ((found & along) + along) ^ along  # a carry runs up through a whole row of bonds
        found |= found >> 1 & along
        found |= found >> 2 & along & along >> 1
        return held(lax.dynamic_update_slice(target, found, (margin,)))

    def together(reached: Array) -> Array:
        for axis, length in enumerate(shape):
            if periodic[axis]:
                far, shift = divmod(length, 32) if axis == len(shape) - 1 else (length, 0)
                first, copy = (lax.slice_in_dim(reached, k, k + 1, 1, axis + 1) for k in (0, far))
                both = (first | copy >> shift) & jnp.uint32(1 if axis == len(shape) - 1 else 2**32 - 1)
                for k, more in ((0, both), (far, both << shift)):
                    more |= lax.slice_in_dim(reached, k, k + 1, 1, axis + 1)
                    reached = lax.dynamic_update_slice_in_dim(reached, more, k, axis + 1)
        return reached

    def spread(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        before, now, spare = at(carry[0], 0), carry[0], carry[1]
        count = lax.population_count(before).sum(dtype=jnp.uint32)
        now = lax.dynamic_update_slice(now, together(before.reshape(seeds.shape)).ravel(), (margin,))
        for _ in range(STEPS_AT_ONCE // 2):
            spare = step(now, spare)
            now = step(spare, now)
        return now, spare, lax.population_count(now).sum(dtype=jnp.uint32) > count

    start = jnp.pad(seeds.ravel(), margin)
    return at(lax.while_loop(lambda carry: carry[2], spread, (start, start, jnp.array(True)))[0], 0).reshape(
        seeds.shape
    )
