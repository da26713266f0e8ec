"""Many chains side by side, each in one lane of the vector unit. Arrays are [sites, values, lanes]."""

from functools import reduce

import numpy as np
lazy import jax.numpy as jnp
lazy from jax import lax

from isaxc.kernels.common.arrays import Tensor
from isaxc.kernels.common.compiling import held

MOST_UNROLLED = 24  # values; with more, a step is a reduction


def is_unrolled(array: Tensor) -> bool:
    """XLA vectorises a short sum that is written out, but not a reduction."""
    return bool(array.shape[-2] <= MOST_UNROLLED)


def over_values(name: str, array: Tensor) -> Tensor:
    """The `sum` or the `max`."""
    if not is_unrolled(array):
        return getattr(array, name)(axis=-2, keepdims=True)
    return reduce({"sum": jnp.add, "max": jnp.maximum}[name], jnp.split(array, array.shape[-2], axis=-2))


def larger(a: Tensor, b: Tensor) -> Tensor:
    """One instruction, where `maximum` needs several to pass a NaN on."""
    return jnp.where(a > b, a, b)


def first_largest(options: Tensor) -> Tensor:
    if not is_unrolled(options):
        return options.argmax(axis=0)
    top, place = options[0], jnp.zeros(options.shape[1], int)
    for k in range(1, len(options)):
        top, place = larger(options[k], top), jnp.where(options[k] > top, k, place)
    return place


def best_paths(fields: Tensor, pair: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The best score of each row, and [sites, rows] positions. `fields` has the same room for each row."""
    logs, longest = fields.reshape(len(lengths), -1, len(pair)).transpose(1, 2, 0), lengths.max().astype(np.uint32)
    bonds = jnp.pad(pair, ((0, 1), (0, 0)))  # its last row is for the first site, which has no bond

    def back(count: Tensor, carry: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        (after, messages), site = carry, longest - 1 - count
        if is_unrolled(after):
            best = reduce(larger, (pair[:, k, None] + row for k, row in enumerate(after)))
        else:
            best = (pair[:, :, None] + after).max(axis=1)
        message = held(jnp.where(site + 1 < lengths, best, 0) + messages[site])
        return message, lax.dynamic_update_index_in_dim(messages, message, site, 0)

    def walk(site: Tensor, carry: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        rows = bonds.at[carry[0]].get(mode="promise_in_bounds")
        chosen = first_largest(held(held(rows).T + messages[site]))
        return chosen, lax.dynamic_update_index_in_dim(carry[1], chosen.astype(np.int32), site, 0)

    first, messages = lax.fori_loop(np.uint32(0), longest, back, (jnp.zeros_like(logs[0]), logs))
    start = jnp.full(len(lengths), len(pair), int), jnp.zeros((len(logs), len(lengths)), np.int32)
    is_defined = ~(jnp.isnan(messages).any(axis=(0, 1)) | jnp.isnan(pair).any())
    return jnp.where(is_defined, first.max(axis=0), jnp.nan), lax.fori_loop(np.uint32(0), longest, walk, start)[1]
