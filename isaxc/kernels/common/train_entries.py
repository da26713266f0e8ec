"""Entries of a tensor train, inside compiled code."""

import jax.numpy as jnp
from jax import Array, lax


def signed_log_entry(cores: Array, line: Array, axis: int) -> tuple[Array, Array]:
    """The sign and the log of the size of each line's entry. `cores` is [sites, values, rank, rank], padded with 0.

    Each rank has its own exponent, since the one that is smallest halfway along may be the only one to last.
    """

    def step(row: tuple[Array, Array], place: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        (signs, logs), (core, values) = row, place
        terms = logs[..., None] + jnp.log(abs(core))[values]
        top = terms.max(axis=-2, keepdims=True)
        top = jnp.where(top == -jnp.inf, 0, top)
        sums = (signs[..., None] * jnp.sign(core)[values] * jnp.exp(terms - top)).sum(axis=-2)
        return (jnp.sign(sums), top[..., 0, :] + jnp.log(abs(sums))), None

    line = jnp.moveaxis(line, axis, 0)
    first = jnp.zeros((*line.shape[1:], cores.shape[-1])).at[..., 0].set(1)
    (signs, logs), _ = lax.scan(step, (first, jnp.log(first)), (cores.astype(float), line))
    return signs[..., 0], logs[..., 0]


def train_entry(cores: Array, line: Array, axis: int) -> Array:
    sign, size = signed_log_entry(cores, line, axis)
    return sign * jnp.exp(size)


def log_train_entry(cores: Array, line: Array, axis: int, power: int = 1) -> Array:
    """The logarithm of a power of an entry, which may itself be far too large or small for a float."""
    sign, size = signed_log_entry(cores, line, axis)
    return jnp.where(sign**power < 0, jnp.nan, power * size)
