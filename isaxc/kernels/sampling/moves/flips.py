"""Global flips."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.noise import noise, uniform_below
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import Assess, Codes, metropolis


def flip_globally(
    key: Array,
    stream: int,
    codes: Codes,
    chain: Array,
    temperature: Temperature,
    variables: Mapping[str, Variable],
    observed: Mapping[str, Any],
    assess: Assess,
) -> Codes:
    """Exchanges two values at every free site: in all variables, or in each with probability one half."""
    (first, second), (verdict, kind) = (noise(key, stream, jnp.uint32(k), chain) for k in range(2))
    proposal = {}
    for k, (name, variable) in enumerate(variables.items()):
        size, shape, positions = len(variable.values), (-1, *[1] * len(variable.shape)), positions_of(codes[name])
        a = uniform_below(first, size)
        b = (a + 1 + uniform_below(second, max(size - 1, 1))) % size
        joins = ((kind & 1 == 1) | (kind >> (1 + k % 30) & 1 == 1)).reshape(shape) & (
            observed.get(f"{name}.observed", -1) < 0
        )
        a, b = a.reshape(shape), b.reshape(shape)
        proposal[name] = jnp.where(
            joins & ((positions == a) | (positions == b)), encode(variable, a + b - positions), codes[name]
        )
    return metropolis(verdict, temperature, (codes, *assess(codes)), proposal, assess)[0]
