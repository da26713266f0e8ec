"""Variables as a sampler stores them. A site's code is its position in the domain, but a spin is -1 or 1."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
lazy import jax.numpy as jnp
lazy from jax import Array
lazy from jax.typing import ArrayLike

from isaxc.kernels.common.arrays import namespace
lazy from isaxc.kernels.common.expressions import position_of
lazy from isaxc.kernels.common.noise import noise, uniform_below

# A state has each variable's codes under its name, each chain's number under "chain", and perhaps these parts.
CLAMPED = "sweep.clamped"  # a packed mask of the sites that each chain keeps as they are
LADDERS = "tempering.ladders"  # which replica is at which temperature
THRESHOLDS = "anneal.thresholds"  # random numbers that an anneal uses again and again
PART = "anneal.part"  # (k, n), to do only the kth of n parts of a sweep that is very slow


class Variable(NamedTuple):
    """`values` holds the domain's numbers, or the positions of its labels."""

    shape: tuple[int, ...]
    values: Sequence[float]

    @property
    def is_binary(self) -> bool:
        return self.values in ((-1, 1), range(2))


def code_type(variable: Variable) -> np.dtype[Any]:
    return np.min_scalar_type(-len(variable.values))


def encode(variable: Variable, positions: Array) -> Array:
    return (2 * positions - 1 if variable.values == (-1, 1) else positions).astype(code_type(variable))


def positions_of(codes: Array) -> Array:
    return jnp.maximum(codes, 0).astype(jnp.int32)


def decode(variable: Variable, codes: Any) -> Any:
    """The values that codes stand for."""
    if variable.values in ((-1, 1), range(len(variable.values))):
        return codes
    return namespace(codes).asarray(variable.values)[codes]


def decoded(variables: Mapping[str, Variable], codes: Mapping[str, Array]) -> dict[str, Array]:
    return {name: decode(variable, codes[name]) for name, variable in variables.items()}


def first_codes(
    key: Array, stream: int, variable: Variable, chain: Array, given: ArrayLike | None, observed: Array | None
) -> Array:
    """Even chains start at random and odd ones each all at one value, so that their agreement means something.

    `given` values replace these, except where they are NaN. Where they are infinite, every chain starts at random.
    """
    chain = chain.reshape(-1, *[1] * len(variable.shape))
    sites = jnp.arange(prod(variable.shape), dtype=jnp.uint32).reshape(variable.shape)
    size = len(variable.values)
    ordered = size - 1 - (chain // 2 % size).astype(jnp.int32)
    is_ordered = (chain % 2 == 1) & (True if given is None else ~jnp.isinf(given))
    positions = jnp.where(is_ordered, ordered, uniform_below(noise(key, stream, sites, chain)[0], size))
    for known in (None if given is None else position_of(jnp.asarray(given), jnp.asarray(variable.values)), observed):
        positions = positions if known is None else jnp.where(known >= 0, known, positions)
    return encode(variable, positions)


def as_observed(variable: Variable, values: Array, observed: Array) -> Array:
    """For each chain, whether every observed site has its value."""
    same = (observed < 0) | (values == decode(variable, encode(variable, observed)))
    return jnp.all(same.reshape(len(values), -1), axis=1)


def every_position(sizes: Sequence[int], more_axes: int) -> list[Array]:
    """Each site's positions along an axis of its own."""
    grids = jnp.ix_(*(jnp.arange(size, dtype=jnp.int32) for size in sizes))
    return [grid.reshape(*grid.shape, *[1] * more_axes) for grid in grids]


def chain_numbers(chains: Any) -> Array:
    numbers: Array = jnp.arange(chains, dtype=jnp.uint32) if np.ndim(chains) == 0 else jnp.uint32(chains)
    return numbers


def chain_count(values: Mapping[str, Any]) -> int:
    return len(next(iter(values.values())))


def side_by_side(variables: Mapping[str, Variable], arrays: Mapping[str, Array]) -> Array:
    """Each variable's [chains, *shape] array, as one of [chains, sites]."""
    return jnp.hstack([arrays[name].reshape(len(arrays[name]), prod(own.shape)) for name, own in variables.items()])


def tabulated_score(
    variables: Mapping[str, Variable], values: Mapping[str, Array], inputs: Mapping[str, Array], prefix: str
) -> Array:
    """For each chain, the sum of many small terms of any form, whose tables lie end to end."""
    entries, starts, sites, strides = (inputs[f"{prefix}.{name}"] for name in ("entries", "starts", "sites", "strides"))
    positions = {
        name: values[name] if own.values == range(len(own.values)) else position_of(values[name], jnp.array(own.values))
        for name, own in variables.items()
    }
    read = side_by_side(variables, positions).astype(jnp.int32).T[sites]
    return entries[starts[:, None] + (read * strides[..., None]).sum(axis=1)].sum(axis=0)


def codes_of(variables: Mapping[str, Variable], positions: Array) -> dict[str, Array]:
    """From the [chains, sites] positions of all variables."""
    parts = jnp.split(positions, np.cumsum([prod(own.shape) for own in variables.values()])[:-1], axis=1)
    return {
        name: encode(own, part.reshape(len(part), *own.shape))
        for (name, own), part in zip(variables.items(), parts, strict=True)
    }


def given_positions(variables: Mapping[str, Variable], given: Mapping[str, Any]) -> Any:
    """Of all sites side by side, with -1 wherever no value is given."""
    values = (np.broadcast_to(given.get(name, np.nan), own.shape).reshape(-1, 1) for name, own in variables.items())
    is_same = (own == np.array(variable.values) for own, variable in zip(values, variables.values(), strict=True))
    return np.concatenate([np.where(each.any(axis=1), each.argmax(axis=1), -1) for each in is_same])


def gather_values(gathered: Mapping[str, Sequence[str]], values: Mapping[str, Any], axis: int = -1) -> dict[str, Any]:
    """Declared variables as the arrays that gather them. Any that is missing is NaN."""
    found = dict(values)
    for array, names in gathered.items():
        if not found.keys().isdisjoint(names):
            parts = [found.pop(name, np.nan) for name in names]
            xp = jnp if any(isinstance(part, Array) for part in parts) else np
            found[array] = xp.stack(xp.broadcast_arrays(*map(xp.asarray, parts)), axis)
    return found


def scatter_values(gathered: Mapping[str, Sequence[str]], arrays: Mapping[str, Any], axis: int = -1) -> dict[str, Any]:
    """The arrays that gather variables along an axis, as those variables."""
    found: dict[str, Any] = {}
    for name, array in arrays.items():
        if name in gathered:
            rows = namespace(array).moveaxis(array, axis, 0)
            found |= {part: rows[k, ...] for k, part in enumerate(gathered[name])}
        else:
            found[name] = array
    return found
