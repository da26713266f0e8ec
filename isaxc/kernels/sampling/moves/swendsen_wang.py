"""Swendsen and Wang's move, for Ising and Potts bonds on any graph."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from isaxc.kernels.common.compiling import entry, with_entry
from isaxc.kernels.common.noise import noise, uniform, uniform_below
from isaxc.kernels.common.variables import Variable, encode
from isaxc.kernels.sampling.conditionals import Temperature, categorical


class Edges(NamedTuple):
    """A variable's bonds. The first of them are one for each site in turn, to a site no later than itself."""

    ends: Array  # [2, bonds]
    couplings: Array


def roots_in_sequence(parents: Array, first: Array, second: Array, joined: Array) -> Array:
    """Rem's union and find, with splicing. XLA compiles such small loops to plain machine loops."""
    zero = jnp.int32(0)

    def flattened(parents: Array) -> Array:
        found: Array = lax.fori_loop(zero, len(parents), lambda k, p: with_entry(p, k, entry(p, entry(p, k))), parents)
        return found

    def keep(bond: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return with_entry(carry[0], carry[1], bond), carry[1] + entry(joined, bond)

    def climb(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        parents, done, a, b, above_a, above_b = carry
        later, other = jnp.where(above_a < above_b, b, a), jnp.where(above_a < above_b, a, b)
        high, low = jnp.maximum(above_a, above_b), jnp.minimum(above_a, above_b)
        met, bond = (high == low) | (high == later), entry(bonds, done + 1)
        a, b = jnp.where(met, entry(first, bond), high), jnp.where(met, entry(second, bond), other)
        parents = with_entry(parents, later, low)  # reading only after the write keeps XLA from copying
        return parents, done + met, a, b, entry(parents, a), entry(parents, b)

    parents = flattened(parents)
    if not len(joined):
        return parents
    bonds, count = lax.fori_loop(zero, len(joined), keep, (jnp.zeros(len(joined) + 1, jnp.int32), zero))
    a, b = first[bonds[0]], second[bonds[0]]
    start: tuple[Array, ...] = (parents, zero, a, b, parents[a], parents[b])
    return flattened(lax.while_loop(lambda carry: carry[1] < count, climb, start)[0])


def roots_in_parallel(parents: Array, first: Array, second: Array, joined: Array) -> Array:
    """Hooks each tree under its least neighbour and flattens it, until no bond joins two trees."""

    def flattened(parents: Array) -> Array:
        found: Array = lax.while_loop(lambda p: (p[p] != p).any(), lambda p: p[p[p[p]]], parents)
        return found

    def hook(parents: Array) -> Array:
        a, b = parents[first], parents[second]
        return flattened(
            parents.at[jnp.where(joined & (a != b), jnp.maximum(a, b), len(parents))].min(
                jnp.minimum(a, b), mode="drop"
            )
        )

    found: Array = lax.while_loop(lambda p: (joined & (p[first] != p[second])).any(), hook, flattened(parents))
    return found


def cluster_roots(ends: Array, joined: Array, sites: int) -> Array:
    """For [chains, bonds] joined bonds, the least site of each site's cluster, numbered across the chains."""
    offsets = sites * jnp.arange(len(joined), dtype=jnp.int32)[:, None]
    parents = offsets + jnp.where(joined[:, :sites], ends[1, :sites], ends[0, :sites])
    first, second = ((offsets + end[sites:]).ravel() for end in ends)
    roots = roots_in_sequence if jax.default_backend() == "cpu" else roots_in_parallel
    return roots(parents.ravel(), first, second, joined[:, sites:].ravel()).reshape(-1, sites)


def swendsen_wang(
    key: Array,
    stream: int,
    codes: Array,
    chain: Array,
    temperature: Temperature,
    variable: Variable,
    edges: Edges,
    field: Array | None,
) -> Array:
    """`field` is as a sweep has it, over the sites in row-major order, and is infinite where it allows one value."""
    flat, size, beta = codes.reshape(len(chain), -1), len(variable.values), temperature.beta[:, None]
    (first, second), sites, couplings = edges.ends, flat.shape[1], edges.couplings
    is_bit, is_spin = variable.values == range(2), variable.values == (-1, 1)
    at = flat.at
    same = jnp.hstack([flat, at[:, first[sites:]].get(mode="promise_in_bounds")]) == at[:, second].get(
        mode="promise_in_bounds"
    )
    # What a bond gains by being equal rather than not. Two-valued sites may also be bound to differ.
    gains = couplings * (2 if is_spin else 0.5 if is_bit else 1)
    words = noise(key, stream, jnp.arange(len(first), dtype=jnp.uint32), chain[:, None])
    joined = (same == (gains > 0)) & (uniform(words[0], 31) > jnp.exp(-beta * jnp.abs(gains)))
    roots = cluster_roots(edges.ends, joined, sites)
    words = noise(key, stream + 1, roots - sites * jnp.arange(len(chain), dtype=jnp.int32)[:, None], chain[:, None])

    def of_cluster(values: Array) -> Array:
        return jax.ops.segment_sum(values.reshape(roots.size, *values.shape[2:]), roots.ravel(), roots.size)[roots]

    if is_bit:  # J x y is J / 2 for being equal, and a field of J / 2 on each
        field = jnp.zeros(sites, couplings.dtype).at[edges.ends].add(couplings / 2) + (0 if field is None else field)
    if not (is_bit or is_spin):
        if field is None:
            return encode(variable, uniform_below(words[0], size)).reshape(codes.shape)
        fields = of_cluster(jnp.broadcast_to(field.T.astype(float), (len(chain), sites, size)))
        drawn = categorical(
            Temperature(beta, beta), jnp.moveaxis(fields - fields.max(axis=-1, keepdims=True), -1, 0)
        ).draw(words)
        return encode(variable, drawn).reshape(codes.shape)
    other = -flat if is_spin else 1 - flat
    flipped = proposed_flips(key, stream + 2, roots, chain, words[1])
    if field is not None:
        gain = of_cluster(field.astype(float) * (other - flat))
        flipped &= uniform(words[0]) < jnp.exp(jnp.where(jnp.isinf(gain), gain, beta * gain))
    return jnp.where(flipped, other, flat).reshape(codes.shape)


def proposed_flips(key: Array, stream: int, roots: Array, chain: Array, word: Array) -> Array:
    """Mostly the largest cluster alone, or all but it. Any choice that looks only at the bonds is valid.

    Flipping each cluster with probability one half would leave half of them as they were beside the largest,
    and takes twice as many moves to forget a state.
    """
    places, coins = noise(key, stream, jnp.arange(16, dtype=jnp.uint32), chain[:, None])
    found = jnp.take_along_axis(roots, uniform_below(places, roots.shape[1]), axis=1)
    largest = jnp.take_along_axis(
        found, (found[:, None] == found[..., None]).sum(axis=2).argmax(axis=1)[:, None], axis=1
    )
    return jnp.logical_xor((roots == largest) | (word < 2**28), coins[:, :1] % 2 == 1)


def site_field(variable: Variable, field: Array | None, observed: Array | None) -> Array | None:
    """A field over the sites in row-major order, in which an observation is infinite."""
    size, by_value = len(variable.values), not variable.is_binary
    if field is None and observed is None:
        return None
    full = jnp.broadcast_to(0.0 if field is None else field, (size,) * by_value + variable.shape)
    if observed is not None and by_value:
        full = jnp.where(
            (observed < 0) | (observed == jnp.arange(size).reshape(-1, *[1] * observed.ndim)), full, -jnp.inf
        )
    elif observed is not None:
        full = jnp.where(observed < 0, full, jnp.where(observed == 1, jnp.inf, -jnp.inf))
    return full.reshape(size, -1) if by_value else full.ravel()
