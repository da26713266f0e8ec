"""Weights that are 0, or so small that XLA's arithmetic takes them for 0."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array, lax

from isaxc.kernels.common.arrays import in_every_example, is_traced
from isaxc.kernels.exact.contraction import Factors, at_length, contracting


def log_weight(weight: Array) -> Array:
    """A logarithm that reads a subnormal number from its bits. Its gradient there, and at 0, is 0."""
    weight = jnp.asarray(weight, float)
    info = np.finfo(weight.dtype)
    steps = lax.stop_gradient(weight).view(f"int{info.bits}") & np.iinfo(f"int{info.bits}").max
    is_tiny = steps < 2**info.nmant
    logs = jnp.log(jnp.where(is_tiny, jnp.maximum(steps, 1).astype(weight.dtype), weight))
    return jnp.where(steps == 0, -jnp.inf, logs + jnp.where(is_tiny, (info.minexp - info.nmant) * np.log(2).item(), 0))


def log_with_stand_in(stand_in: float, slope: Any, weight: Array) -> Array:
    """A logarithm that takes a small number for 0, and has a gradient only there."""
    weight = jnp.asarray(weight, float)
    is_zero = abs(weight) < np.finfo(weight.dtype).tiny
    logs = jnp.log(jnp.where(is_zero, stand_in, lax.stop_gradient(weight)))
    return logs + jnp.where(is_zero, slope, 0) * weight


def zero_weight_slopes(
    schedule: Any, factors: Callable[..., Factors], params: Any, beta: Any, length: Any = None
) -> Array:
    """0, with the part of the gradient of log Z that goes through weights of 0, whose beliefs say nothing of it.

    Z is linear near such a weight, so a second contraction with a small stand-in for 0 gives the slope. It is NaN
    if even the stand-in changes Z, and below beta 1, where the true slope is infinite.
    """
    info = np.finfo(jnp.result_type(float))
    stand_in = float(info.tiny) ** 0.5

    def logs(slope: Any, params: Any) -> tuple[Array, Array]:
        return factors(params, partial(log_with_stand_in, stand_in, slope))[:2]

    def beliefs(length: Any, raised: Factors) -> tuple[Array, Array]:
        with contracting(schedule, raised) as ready:
            found = at_length(schedule, length).beliefs(ready, with_tables=True)
        return jnp.asarray(found.sites), jnp.asarray(found.tables)

    @jax.custom_jvp
    def zero(params: Any, beta: Any, length: Any) -> Array:
        return jnp.zeros(())

    @zero.defjvp
    def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
        params, beta, length = lax.stop_gradient(primals)
        raised = factors(params, partial(log_with_stand_in, stand_in, 0))
        # An entry has a weight of 0 in it if it follows the stand-in.
        others = factors(params, partial(log_with_stand_in, 2 * stand_in, 0))
        has_zero = [(a != b) & (a > -jnp.inf) for a, b in zip(raised[:2], others[:2], strict=True)]
        is_needed = (has_zero[0].any() | has_zero[1].any()) & (beta == 1)
        if is_traced(is_needed):
            uses = lax.cond(
                in_every_example(~is_needed),
                lambda parts: tuple(map(jnp.zeros_like, parts[:2])),
                partial(beliefs, length),
                raised,
            )
        elif is_needed or beta < 1:
            uses = beliefs(length, raised)
        else:
            return jnp.zeros(()), jnp.zeros(())
        uses = [jnp.where(own, each, 0) for own, each in zip(has_zero, uses, strict=True)]
        is_linear = (sum(abs(each).sum() for each in uses) < info.eps**0.5) & (beta >= 1)
        changes = jax.jvp(partial(logs, jnp.where(is_linear, 1 / stand_in, jnp.nan)), (params,), tangents[:1])[1]
        uses = [jnp.where(is_linear, each, 0) for each in uses]
        return jnp.zeros(()), jnp.vdot(uses[0], changes[0]) + jnp.vdot(uses[1], changes[1])

    return zero(params, beta, length)
