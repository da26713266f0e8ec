"""NumPy and plain Python, called from JAX."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array, lax

EXTERNS = dict[str, Callable[..., Any]]()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_host(function: Callable[..., Sequence[Any]], results: Sequence[Any], *arguments: Any, mapped: str) -> Any:
    """`jax.pure_callback`, with doubles sent as pairs of words: its thread may not have float64 switched on."""

    def is_double(array: Any) -> bool:
        return bool(array.dtype.itemsize == 8)

    def call(*words: Any) -> list[Any]:
        given = (
            np.ascontiguousarray(sent).view(kind)[..., 0] if kind.itemsize == 8 else np.asarray(sent)
            for sent, kind in zip(words, kinds, strict=True)
        )
        found = (np.array(each, like.dtype, order="C") for each, like in zip(function(*given), results, strict=True))
        return [each[..., None].view(np.uint32) if is_double(each) else each for each in found]

    arrays = [jnp.asarray(lax.stop_gradient(argument)) for argument in arguments]
    kinds = [array.dtype for array in arrays]
    words = [lax.bitcast_convert_type(array, jnp.uint32) if is_double(array) else array for array in arrays]
    shapes = [jax.ShapeDtypeStruct((*like.shape, 2), jnp.uint32) if is_double(like) else like for like in results]
    returned = jax.pure_callback(call, shapes, *words, vmap_method=mapped)
    return [lax.bitcast_convert_type(each, like.dtype) for each, like in zip(returned, results, strict=True)]


def extern_function(name: str, handle: int) -> Callable[..., Any]:
    """It takes the number of rows, and then the extern's arguments."""
    if name not in EXTERNS:
        raise LookupError(f"the extern `{name}` is not bound: import this program and set EXTERNS[{name!r}]")
    return lambda _, *arguments: EXTERNS[name](*arguments)


def call_extern(name: str, inputs: Any, *arguments: Any, fixed: tuple[int, ...] = ()) -> Array:
    """One number for each chain. Every argument has the chains first, but for those whose places are in `fixed`."""

    def call(handle: Any, *given: Any) -> list[Any]:
        # Each `vmap` around the call adds a leading axis, which joins the batch.
        extra, function = handle.ndim, extern_function(name, int(handle.flat[0]))
        leading = (
            (*array.shape[:extra], 1) if k in fixed else array.shape[: extra + 1] for k, array in enumerate(given)
        )
        batch = np.broadcast_shapes(*leading)
        if any(given[k].shape[:extra] != (1,) * extra for k in fixed):
            whole = [np.broadcast_to(array, batch[:1] + array.shape[1:]) for array in (handle, *given)]
            return [np.stack([call(*(array[k, ...] for array in whole))[0] for k in range(batch[0])])]
        own = [array.astype(np.int64 if array.dtype.kind in "bi" else np.float64) for array in given]
        rows = {
            k: np.broadcast_to(array, batch + array.shape[extra + 1 :]).reshape(-1, *array.shape[extra + 1 :])
            for k, array in enumerate(own)
            if k not in fixed
        }
        # A batch is padded with copies of its last row, and those need no evaluation.
        differs = np.any([(array != array[-1]).reshape(len(array), -1).any(axis=1) for array in rows.values()], axis=0)
        count = int(np.flatnonzero(differs).max(initial=-1)) + 2
        passed = (rows[k][:count].copy() if k in rows else array[(0,) * extra] for k, array in enumerate(own))
        return [np.pad(function(count, *passed), (0, len(differs) - count), mode="edge").reshape(batch)]

    chains = next(len(argument) for k, argument in enumerate(arguments) if k not in fixed)
    result = jax.ShapeDtypeStruct((chains,), jnp.result_type(float))
    found: Array = on_host(call, [result], inputs.get(f"{name}.handle", 0), *arguments, mapped="expand_dims")[0]
    return found
