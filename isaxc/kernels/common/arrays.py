"""Contraction runs on NumPy or on JAX, whichever its arrays belong to.

JAX compiles each distinct step, which for a small or irregular model costs far more than running it.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from math import prod
from typing import Any

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from jax import lax

from isaxc.kernels.common.compiling import xla_options

Tensor = Any  # a NumPy or a JAX array


def on_jax(array: Tensor) -> bool:
    """Asking does not import JAX, which a run on NumPy can do without."""
    return "jax" in sys.modules and isinstance(array, jax.Array)


def leaves_of(arrays: Any) -> list[Any]:
    """Those that may be JAX's."""
    return jax.tree.leaves(arrays) if "jax" in sys.modules else []


def namespace(array: Tensor) -> Any:
    return jnp if on_jax(array) else np


def full_precision(array: Tensor) -> dict[str, Any]:
    """Keywords for a matrix product. A GPU would otherwise keep three digits of each float32."""
    return {"precision": "highest"} if on_jax(array) else {}


def add_at(array: Tensor, index: Any, values: Tensor) -> Tensor:
    """A NumPy array is changed in place."""
    if on_jax(array):
        return array.at[index].add(values)
    if isinstance(index, slice):
        array[index] += values
    elif array.ndim == 2 and np.ndim(index) == 1 and array.shape[1] > 32:  # `np.add.at` is slow for whole rows
        for row, part in zip(index, values, strict=True):
            array[row] += part
    else:
        np.add.at(array, index, values)
    return array


def set_at(array: Tensor, index: Any, values: Tensor) -> Tensor:
    """A NumPy array is changed in place."""
    if on_jax(array):
        return array.at[index].set(values)
    array[index] = values
    return array


def fitted(vector: Tensor, length: int, fill: float) -> Tensor:
    """A vector cut or padded to a length."""
    return namespace(vector).pad(vector[:length], (0, max(length - len(vector), 0)), constant_values=fill)


def scan(step: Callable[[Any, Any], Any], carry: Any, items: Any, reverse: bool = False) -> Any:
    """`lax.scan` over a tuple of arrays, with an array, a tuple of them or None as each step's output."""
    if any(map(on_jax, leaves_of(carry)[:1])):
        return lax.scan(step, carry, items, reverse=reverse)
    outputs = []
    for item in zip(*(array[::-1] if reverse else array for array in items), strict=True):
        carry, output = step(carry, item)
        outputs.append(output)
    outputs = outputs[::-1] if reverse else outputs
    if isinstance(outputs[0], tuple):
        return carry, tuple(map(np.stack, zip(*outputs, strict=True)))
    return carry, None if outputs[0] is None else np.stack(outputs)


def compiled_on_jax(function: Callable[..., Any], one_core: bool = False) -> Callable[..., Any]:
    """Jits a function whenever it is given JAX arrays. Its keyword arguments are static."""

    @cache
    def jitted(*static: str) -> Any:
        return jax.jit(function, static_argnames=static, compiler_options=xla_options(barriers=one_core))

    @wraps(function)
    def call(*arguments: Any, **static: Any) -> Any:
        concrete = any(map(on_jax, leaves_of(arguments))) and not is_traced(arguments)
        return (jitted(*static) if concrete else function)(*arguments, **static)

    return call


def compiled_for_one_core(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose callers have a thread each."""
    return compiled_on_jax(function, one_core=True)


def is_traced(arrays: Any) -> bool:
    """Whether a transformation such as `jit` is under way, so that no value can be looked at."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves_of(arrays))


def in_every_example(truth: Tensor) -> Tensor:
    """One answer for all of a `vmap`. A `cond` on it then runs one branch, where it would otherwise run both."""
    shared = jax.custom_batching.custom_vmap(lambda truth: truth)
    shared.def_vmap(lambda _, __, truths: (in_every_example(truths.all(axis=0)), False))
    return shared(truth)


def largest(logs: Tensor, axis: int) -> Tensor:
    """A shift that is safe to subtract: the largest real part along an axis, or 0 if none is finite."""
    top = logs.real.max(axis=axis, keepdims=True)
    return namespace(logs).where(abs(top) < np.inf, top, 0)


def times_beta(logs: Tensor, beta: Any) -> Tensor:
    """A weight of 0 forbids at every beta, 0 included."""
    xp = namespace(logs)
    return xp.where(logs == -xp.inf, -xp.inf, beta * xp.where(logs == -xp.inf, 0, logs))


def log_sum(logs: Tensor, axis: int) -> Tensor:
    xp, top = namespace(logs), largest(logs, axis)
    total = xp.exp(logs - top).sum(axis=axis)
    if xp is np:
        return np.log(total) + top.squeeze(axis)
    # The inner choice keeps the gradient at a total of 0 from being NaN.
    return jnp.where(total == 0, -jnp.inf, jnp.log(jnp.where(total == 0, 1, total))) + top.squeeze(axis)


def shares(logs: Tensor, axis: int) -> Tensor:
    """Probabilities along an axis, or zeros where every weight is 0."""
    weights = namespace(logs).exp(logs - largest(logs, axis))
    total = weights.sum(axis=axis, keepdims=True)
    return weights * (1 / namespace(logs).where(total == 0, 1, total))


def chosen(logs: Tensor, uniforms: Tensor | None) -> Tensor:
    """A position along the last axis: drawn or, without `uniforms`, the best."""
    if uniforms is None:
        return logs.argmax(axis=-1)
    weights = shares(logs, -1)
    # Rounding in a parallel sum must not give room to a weight of 0.
    ends = namespace(logs).where(weights > 0, weights.cumsum(axis=-1), 0)
    return (ends > uniforms[..., None] * ends.max(axis=-1, keepdims=True)).argmax(axis=-1)


def unpacked(arrays: Any, name: str) -> list[np.ndarray]:
    """Many small integer arrays that are stored as one, beside a list of each one's rank and shape."""
    flat, layout, found, start = np.asarray(arrays[name]), iter(np.asarray(arrays[f"{name}.shapes"]).tolist()), [], 0
    for rank in layout:
        shape = [next(layout) for _ in range(rank)]
        found.append(flat[start : start + prod(shape)].reshape(shape))
        start += prod(shape)
    return found
