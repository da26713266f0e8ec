"""As much of `jax.numpy` and `lax` as a small program needs, on NumPy. Importing JAX takes longer than such a run.

An array differs from NumPy's own as JAX's do: it never changes, a subscript out of range reads the nearest cell, and
an addition out of range is dropped.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


class Array(np.ndarray):
    __iadd__, __isub__, __imul__ = np.ndarray.__add__, np.ndarray.__sub__, np.ndarray.__mul__  # type: ignore[assignment]
    __iand__, __ior__ = np.ndarray.__and__, np.ndarray.__or__  # type: ignore[assignment]

    def __getitem__(self, index: Any) -> Any:
        parts, axis = list(index) if isinstance(index, tuple) else [index], 0
        for k, part in enumerate(parts):
            if part is Ellipsis:
                axis = self.ndim - sum(each is not None for each in parts[k + 1 :])
            elif part is not None:
                if not isinstance(part, slice):
                    parts[k] = np.clip(np.asarray(part, np.int64), -self.shape[axis], self.shape[axis] - 1)
                axis += 1
        return as_array(np.asarray(self)[tuple(parts)])

    def __iter__(self) -> Iterator[Any]:
        return map(as_array, np.asarray(self))

    @property
    def at(self) -> _Cells:
        return _Cells(self, ())


class _Cells:
    def __init__(self, array: Array, index: Any) -> None:
        self.array, self.index = array, index

    def __getitem__(self, index: Any) -> _Cells:
        return _Cells(self.array, index)

    def set(self, values: Any) -> Array:
        (found := np.array(self.array))[self.index] = values
        return as_array(found)

    def add(self, values: Any) -> Array:
        """For subscripts of the leading axes."""
        found = np.array(self.array)
        parts = np.broadcast_arrays(*(self.index if isinstance(self.index, tuple) else (self.index,)))
        is_inside = np.all([(at >= -n) & (at < n) for at, n in zip(parts, found.shape, strict=False)], axis=0)
        values = np.broadcast_to(values, is_inside.shape + found.shape[len(parts) :])
        np.add.at(found, tuple(at[is_inside] for at in parts), values[is_inside])
        return as_array(found)


def as_array(value: Any) -> Array:
    return np.asarray(value).view(Array)


def plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Array) else value


class Functions:
    """In place of `jax.numpy`."""

    def __getattr__(self, name: str) -> Any:
        found = getattr(np, name)

        def function(*arguments: Any, **keywords: Any) -> Any:
            result = found(*map(plain, arguments), **keywords)
            return list(map(as_array, result)) if isinstance(result, list | tuple) else as_array(result)

        return function if callable(found) and not isinstance(found, type) else found


class Primitives:
    """In place of `lax`."""

    stop_gradient = staticmethod(as_array)

    @staticmethod
    def scan(step: Callable[[Any, Any], Any], carry: Any, items: tuple[Array, ...]) -> tuple[Any, None]:
        """For steps that have no output."""
        for item in zip(*items, strict=True):
            carry, _ = step(carry, item)
        return carry, None
