"""Ladders with 16 replicas in a word. Each word keeps its temperature, so replicas swap their states."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.noise import noise
from isaxc.kernels.common.variables import LADDERS
from isaxc.kernels.native.replicas import (
    CHANCE_DIGITS,
    EXCHANGE_REPLICAS,
    FLIP_SITES,
    SCORE_REPLICAS,
    SITES_IN_A_SUM,
    Replicas,
    run_replicas,
)
from isaxc.kernels.sampling.moves.metropolis import accepted
from isaxc.kernels.sampling.moves.tempering import ladder_temperatures, swap_temperatures
from isaxc.kernels.sampling.native import call_loops, under_prefix


def in_sixteens(array: Array, axis: int) -> Array:
    """An axis as two, of which the second has 16 places. Those that are left over hold 0."""
    padded = jnp.pad(array, [(0, -length % 16 * (k == axis)) for k, length in enumerate(array.shape)])
    return padded.reshape(*array.shape[:axis], -1, 16, *array.shape[axis + 1 :])


def as_rows(bits: Array) -> Array:
    """From [rows, ladders, temperatures] bits to [rows, groups of ladders, lanes] words."""
    groups = in_sixteens(lax.collapse(in_sixteens(bits, 2), 2), 1).astype(jnp.uint16)
    return (groups << jnp.arange(16, dtype=jnp.uint16)[:, None]).sum(axis=2, dtype=jnp.uint16)


def replica_words(codes: Array, temperatures: int) -> Array:
    bits = codes.reshape(len(codes) // temperatures, temperatures, -1).transpose(2, 0, 1) != 1
    return jnp.pad(as_rows(bits), ((1, 1), (0, 0), (0, 0)))


def replica_codes(words: Array, ladders: int, temperatures: Array, low: int) -> Array:
    """[temperatures, ladders, sites]"""
    bits = words[1:-1].T[temperatures, :, None] >> jnp.arange(16, dtype=jnp.uint16)[:, None] & 1
    return jnp.where(lax.collapse(bits, 1, 3)[:, :ladders] == 1, jnp.int8(low), jnp.int8(1))


def damping(worst_gain: Array) -> Array:
    """A factor of Metropolis's chances, without which a site with nothing to lose would flip in every sweep.

    At beta 0 that is every site, so there it is a half.
    """
    return 15 / 16 - 7 / 16 * jnp.exp(worst_gain)


def flip_exponents(inputs: Mapping[str, Array]) -> Array:
    """A site's chance to flip is 2**(offset + min(0, slope * what its terms score))."""
    beta = ladder_temperatures(inputs).beta
    both = jnp.stack([-2 * beta, jnp.log(damping(-2 * beta * inputs["replicas.largest_sum"]))]) / jnp.log(2)
    return in_sixteens(both, 1).reshape(2, -1, 8, 2).transpose(1, 3, 0, 2).ravel().astype(jnp.float32)


def flip_chances(inputs: Mapping[str, Array]) -> Array:
    """The binary digits of each case's chance, as they differ from those of the cases before it."""
    gains = inputs["replicas.gains"][..., None] * ladder_temperatures(inputs).beta
    chances = (damping(gains[:, :1, :1]) * jnp.exp(jnp.minimum(gains, 0)) * 2.0**CHANCE_DIGITS).astype(jnp.int64)
    chances = chances.at[:, 1:].set(chances[:, 1:] ^ chances[:, :-1])
    chances = chances.at[:, :, 1:].set(chances[:, :, 1:] ^ chances[:, :, :-1])
    by_lanes = jnp.moveaxis(in_sixteens(chances, 3), 3, 1)[:, :, None]
    places = jnp.arange(CHANCE_DIGITS)[::-1, None, None, None]
    return -(by_lanes >> places & 1).astype(jnp.uint16).ravel()


def run_on_words(task: int, words: Array, tables: Mapping[str, Array], wanted: str, size: int, **given: Any) -> Array:
    given |= under_prefix(tables, "replicas.")
    given |= {"task": task, "site_count": len(words) - 2, "lane_count": words[0].size, "given_words": words.ravel()}
    return call_loops(run_replicas, Replicas, given | {"ladder_lanes": words.shape[2]}, {wanted: size}, [wanted])[
        wanted
    ]


def sweep_words(key: Array, words: Array, chain: Array, tables: Mapping[str, Array]) -> Array:
    seeds = jnp.concatenate(noise(key, 0, jnp.arange(12, dtype=jnp.uint32), chain[0])).view(jnp.int32)
    return run_on_words(FLIP_SITES, words, tables, "words", words.size, seeds=seeds).reshape(words.shape)


def counted_scores(words: Array, tables: Mapping[str, Array]) -> Array:
    """What each replica's bonds and its fields score, as a [2, ladders, temperatures] array with its padding."""
    weights = tables["replicas.weights"]
    broken = run_on_words(SCORE_REPLICAS, words, tables, "broken", weights.shape[1] * 16 * words[0].size)
    by_ladder = broken.reshape(weights.shape[1], 16, *words.shape[1:]).swapaxes(1, 2)
    counts = lax.collapse(by_ladder, 1, 3)
    return (weights[:, :, None, None] * (tables["replicas.sizes"][:, None, None] - 2.0 * counts)).sum(axis=1)


def summed_scores(words: Array, tables: Mapping[str, Array]) -> Array:
    """As `counted_scores`, for real couplings."""
    (rows, groups, lanes), halved = words.shape, jnp.array([0.5, 1])[:, None, None]
    stretches = -(-(rows - 2) // SITES_IN_A_SUM)
    sums = run_on_words(SCORE_REPLICAS, words, tables, "sums", stretches * 32 * groups * lanes).astype(float)
    by_bit = sums.reshape(stretches, 2, 2, 16, groups, lanes // 2).sum(axis=0)
    return halved * by_bit.transpose(0, 3, 2, 4, 1).reshape(2, -1, lanes)


def swap_replicas(
    key: Array,
    stream: int,
    state: Mapping[str, Any],
    name: str,
    tables: Mapping[str, Array],
    scores: Callable[..., Array],
    flips: bool,
) -> dict[str, Any]:
    """With `flips`, each replica may first turn every site over, which changes only what its fields score."""
    words, ladders, chain = state[name], state[LADDERS], state["chain"]
    places = ladders["replica"]
    bonds, fields = scores(words, tables)[:, : len(places), : places.shape[1]]
    none = jnp.zeros_like(bonds)  # there are no rules to violate
    word = noise(key, stream + 1, jnp.uint32(0), chain.reshape(places.shape))[0]
    is_flipped = flips & (word & 1 == 1) & accepted(word, -2 * ladder_temperatures(tables).beta * fields, none, none)
    score = tables["replicas.constant"] + bonds + jnp.where(is_flipped, -fields, fields)
    swapped = swap_temperatures(key, stream, ladders, chain, tables, (score, none))
    source = swapped["replica"]
    heading, is_flipped = (jnp.take_along_axis(part, source, axis=1) for part in (swapped["heading"], is_flipped))
    moves = as_rows(jnp.stack([source > places, source < places, is_flipped])).ravel()
    words = run_on_words(EXCHANGE_REPLICAS, words, tables, "words", words.size, moves=moves).reshape(words.shape)
    return {**state, name: words, LADDERS: swapped | {"temperature": places, "replica": places, "heading": heading}}
