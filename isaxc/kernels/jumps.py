"""Jumps between modes: Metropolis-Hastings proposals of a whole assignment, from a mixture with a part for each mode.

In each part the sites are independent, with the marginals that a chain showed while it sat in that mode.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from isaxc.kernels.conditionals import Heat
from isaxc.kernels.moves import Codes, Strain, metropolis
from isaxc.kernels.noise import noise, uniform, uniform_below
from isaxc.kernels.variables import Variable, encode, positions_of


def jump_between_modes(
    key: Array,
    stream: int,
    codes: Codes,
    chain: Array,
    heat: Heat,
    variables: Mapping[str, Variable],
    tables: Mapping[str, Any],
    strain: Strain,
) -> Codes:
    """Each variable's `modes` are probabilities, shaped [modes, sites, values]."""
    (choice, verdict), proposal = noise(key, stream, jnp.uint32(0), chain), {}
    log_densities: Any = 0  # [old and new, chains, modes]
    for k, (name, variable) in enumerate(variables.items(), 1):
        modes = tables[f"{name}.modes"]
        ends = jnp.cumsum(modes, axis=-1)[uniform_below(choice, len(modes)), :, :-1]
        points = uniform(noise(key, stream + k, jnp.arange(modes.shape[1], dtype=jnp.uint32), chain[:, None])[0])
        new = (points[..., None] >= ends).sum(axis=-1, dtype=jnp.int32)
        both = jnp.stack([positions_of(codes[name]).reshape(new.shape), new])
        log_densities += jnp.log(modes).transpose(1, 2, 0)[jnp.arange(modes.shape[1]), both].sum(axis=2)
        proposal[name] = encode(variable, new).reshape(codes[name].shape)
    back, forth = jax.nn.logsumexp(log_densities, axis=-1)
    return metropolis(verdict, heat, (codes, *strain(codes)), proposal, strain, back - forth)[0]
