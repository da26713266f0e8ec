"""Jumps between modes: Metropolis-Hastings proposals of a whole assignment, from a mixture with a part for each mode.

In each part the sites are independent, with the marginals that a chain showed while it sat in that mode.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from isaxc.kernels.common.compiling import held
from isaxc.kernels.common.noise import noise, uniform, uniform_below
from isaxc.kernels.common.variables import Variable, encode, positions_of
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import Assess, Codes, metropolis


def jump_between_modes(
    key: Array,
    stream: int,
    chain: Array,
    temperature: Temperature,
    variables: Mapping[str, Variable],
    tables: Mapping[str, Any],
    assess: Assess,
    codes: Codes,
) -> Codes:
    """Each variable has the `logs` of its probabilities and their running sums, the `ends`: [modes, sites, values]."""
    (choice, verdict), proposal = noise(key, stream, jnp.uint32(0), chain), {}
    log_densities: Any = 0  # [old and new, chains, modes]
    for k, (name, variable) in enumerate(variables.items(), 1):
        logs, ends = tables[f"{name}.modes.logs"], tables[f"{name}.modes.ends"]
        modes, sites, size = logs.shape
        points = uniform(noise(key, stream + k, jnp.arange(sites, dtype=jnp.uint32), chain[:, None])[0])
        new = held((points[..., None] >= ends[uniform_below(choice, modes), :, :-1]).sum(axis=-1, dtype=jnp.int32))
        both = jnp.stack([positions_of(codes[name]).reshape(new.shape), new])
        log_densities += (
            jax.nn.one_hot(both, size, dtype=logs.dtype).reshape(2, len(chain), -1) @ logs.reshape(modes, -1).T
        )
        proposal[name] = encode(variable, new).reshape(codes[name].shape)
    back, forth = jax.nn.logsumexp(log_densities, axis=-1)
    return metropolis(verdict, temperature, (codes, *assess(codes)), proposal, assess, back - forth)[0]
