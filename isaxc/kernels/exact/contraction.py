"""What every kind of contraction takes and gives, and the gradient that they share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array

from isaxc.kernels.common.arrays import Tensor, is_traced, namespace
from isaxc.kernels.common.variables import Variable, decode, encode


class Factors(NamedTuple):
    """A model's log weights. -inf forbids."""

    sites: Tensor  # [sites, values]: the terms on single sites, variable after variable
    tables: Tensor  # a 0, and then every entry of every other table
    constant: Tensor


class Beliefs(NamedTuple):
    """log Z, and how often each entry of `Factors` is used on average. That is also its gradient."""

    log_z: Tensor
    sites: Tensor
    tables: Tensor | None


def only(observed: Array, size: int) -> Array:
    """A field that leaves each observed site its one value."""
    return jnp.where((observed[..., None] < 0) | (observed[..., None] == jnp.arange(size)), 0, -jnp.inf)


def collected(
    variables: Mapping[str, Variable], fields: Mapping[str, Any], tables: Sequence[Array], constant: Any
) -> Factors:
    widest = max(len(variable.values) for variable in variables.values())
    rows = []
    for name, (shape, values) in variables.items():
        field = jnp.full((*shape, len(values)), fields.get(name, 0), float).reshape(-1, len(values))
        rows.append(jnp.pad(field, ((0, 0), (0, widest - len(values))), constant_values=-jnp.inf))
    entries = jnp.concatenate([jnp.zeros(1), *(jnp.ravel(table) for table in tables)])
    return Factors(jnp.concatenate(rows), entries, jnp.array(constant, float))


def tempered(factors: Factors, beta: Any) -> Factors:
    """A weight of 0 forbids at every beta, 0 included."""
    xp = namespace(factors.sites)
    return Factors(*(xp.where(part == -xp.inf, -xp.inf, beta * xp.where(part == -xp.inf, 0, part)) for part in factors))


def by_variable(variables: Mapping[str, Variable], rows: Tensor) -> dict[str, Tensor]:
    """An array whose first axis runs over all sites, as one for each variable."""
    found, start = {}, 0
    for name, (shape, _) in variables.items():
        found[name] = rows[start : start + prod(shape)].reshape((*shape, *rows.shape[1:]))
        start += prod(shape)
    return found


def marginals_in(variables: Mapping[str, Variable], beliefs: Beliefs) -> dict[str, Tensor]:
    return {
        name: rows[..., : len(variables[name].values)] for name, rows in by_variable(variables, beliefs.sites).items()
    }


def values_at(variables: Mapping[str, Variable], positions: Tensor) -> dict[str, Tensor]:
    """[sites, assignments] positions, as an [assignments, *shape] array of values for each variable."""
    return {
        name: namespace(own).moveaxis(decode(variables[name], encode(variables[name], own)), -1, 0)
        for name, own in by_variable(variables, positions).items()
    }


def every_assignment(variables: Mapping[str, Variable], sites: Sequence[int], sizes: Sequence[int]) -> dict[str, Array]:
    """All values of some sites, in row-major order. Every other site has its first value."""
    positions = jnp.zeros((sum(prod(variable.shape) for variable in variables.values()), prod(sizes)), jnp.int32)
    return values_at(
        variables, positions.at[jnp.array(sites)].set(jnp.indices(sizes, jnp.int32).reshape(len(sizes), -1))
    )


@contextmanager
def contracting(schedule: Any, factors: Factors, *others: Any) -> Iterator[Factors]:
    """The factors as NumPy arrays, where they have values and compiling would cost more than it saves."""
    on_numpy = schedule.suits_numpy and not is_traced((factors, others))
    with np.errstate(all="ignore"):
        is_ready = not on_numpy and all(isinstance(part, Array) for part in factors)
        as_array: Any = np.asarray if on_numpy else jax.device_put  # `jnp.asarray` would compile
        yield factors if is_ready else Factors(*map(as_array, factors))


def at_length(schedule: Any, length: Tensor | None) -> Any:
    """A function with a derivative of its own cannot close over a traced length, so it takes that as an argument."""
    return schedule if length is None else schedule._replace(length=length)


def log_partition(schedule: Any, factors: Factors, length: Tensor | None = None) -> Array:
    """log Z. Autodiff would give NaN at a weight of 0, so the gradient is the beliefs themselves."""

    @jax.custom_jvp
    def log_z(factors: Factors, length: Tensor | None) -> Array:
        with contracting(schedule, factors) as ready:
            return jnp.asarray(at_length(schedule, length).log_z(ready))

    @log_z.defjvp
    def _(primals: tuple[Factors, Tensor | None], tangents: tuple[Factors, Any]) -> tuple[Array, Array]:
        with contracting(schedule, primals[0]) as ready:
            beliefs, change = at_length(schedule, primals[1]).beliefs(ready, with_tables=True), tangents[0]
        return jnp.asarray(beliefs.log_z), jnp.vdot(beliefs.sites, change.sites) + jnp.vdot(
            beliefs.tables, change.tables
        ) + change.constant

    return log_z(factors, length)
