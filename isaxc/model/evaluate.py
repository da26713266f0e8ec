"""Expressions evaluated with NumPy, in float64.

A result has length 1 along each axis that it does not depend on, so a uniform lattice costs nothing.
Subscripts out of range are clipped: the checker has shown that a filter or a condition skips them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from isaxc.model.algebra import OPERATIONS
from isaxc.model.expr import Aggregate, Const, Derived, Expr, Index, Lookup, Op, Position, Reduce, Site
from isaxc.model.objects import Floats, Input, Ints, Variable

REDUCTIONS: dict[str, tuple[Any, float]] = {
    "sum": (np.add, 0.0), "prod": (np.multiply, 1.0), "min": (np.minimum, np.inf),
    "max": (np.maximum, -np.inf), "all": (np.minimum, 1.0), "any": (np.maximum, 0.0),
}  # fmt: skip

_derived_values: WeakKeyDictionary[Derived, Floats] = WeakKeyDictionary()


def tabulate(expr: Expr, axes: Sequence[Index] = ()) -> Floats:
    """A fixed expression at every point of `axes`."""
    grids = np.ix_(*(np.arange(axis.size if axis in expr.free else 1, dtype=float) for axis in axes))
    values = evaluate(expr, dict(zip(axes, grids, strict=True)), len(axes))
    return values.reshape((1,) * (len(axes) - values.ndim) + values.shape)


def tabulate_fully(expr: Expr, axes: Sequence[Index]) -> Floats:
    return np.broadcast_to(tabulate(expr, axes), tuple(axis.size for axis in axes))


def evaluate(expr: Expr, given: Mapping[Any, Any], ndim: int) -> Floats:
    """An expression, given arrays of at most `ndim` axes for its indices."""
    with np.errstate(all="ignore"):
        return _Evaluator(given, ndim).value(expr)


def array_values(array: Input | Derived) -> Floats:
    if isinstance(array, Input):
        return array.values
    if array not in _derived_values:
        _derived_values[array] = tabulate_fully(array.body, array.axes)
    return _derived_values[array]


def site_numbers(site: Site, points: Mapping[Index, Any], count: int) -> Ints:
    """The row-major number of the site that each of `count` listed points reads."""
    subscripts = [evaluate(subscript, points, 1) for subscript in site.subscripts]
    return np.broadcast_to(_row_major(site.variable, subscripts), (count,))


def list_points(axes: Sequence[Index], mask: Expr) -> tuple[dict[Index, Ints], int]:
    """The points of a box where a mask holds, in row-major order, and how many there are."""
    chosen = tabulate_fully(mask, axes) != 0
    columns = np.nonzero(chosen) if axes else ()
    return dict(zip(axes, columns, strict=True)), int(np.count_nonzero(chosen))


def count_points(axes: Sequence[Index], mask: Expr) -> int:
    chosen = tabulate(mask, axes)
    repeats = [axis.size for axis, length in zip(axes, chosen.shape, strict=True) if length == 1]
    return int(np.count_nonzero(chosen)) * int(np.prod(repeats, dtype=object))


def _row_major(variable: Variable, subscripts: Sequence[Floats]) -> Ints:
    number = np.zeros((), np.int64)
    for subscript, length, periodic in zip(subscripts, variable.shape, variable.periodic, strict=True):
        number = number * length + _inside(subscript % length if periodic else subscript, length)
    return number


def _inside(subscript: Floats, length: int) -> Ints:
    return np.fmin(np.fmax(subscript, 0), length - 1).astype(np.int64)


class _Evaluator:
    def __init__(self, given: Mapping[Any, Any], ndim: int) -> None:
        self.known: dict[Expr, Any] = dict(given)
        self.ndim = ndim

    def value(self, expr: Expr) -> Floats:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return np.asarray(self.known[expr], dtype=float)

    def _compute(self, expr: Expr) -> Any:
        match expr:
            case Const(value):
                return value
            case Op(name, arguments):
                return OPERATIONS[name](*map(self.value, arguments))
            case Lookup(array, subscripts):
                values = array_values(array)
                if values.size == 0:
                    return np.nan
                return values[tuple(map(_inside, map(self.value, subscripts), values.shape))]
            case Position(value, numbers):
                order = np.argsort(numbers)
                found = order[np.searchsorted(numbers, self.value(value), sorter=order) % len(numbers)]
                return np.where(np.take(numbers, found) == self.value(value), found, -1)
            case Reduce(name=name):
                items, chosen = self._items(expr)
                if name == "distinct":
                    items = np.sort(np.where(chosen, items, np.nan), axis=0)
                    return ~(items[1:] == items[:-1]).any(axis=0)
                combine, neutral = REDUCTIONS[name]
                return combine.reduce(np.where(chosen, items, neutral), axis=0, initial=neutral)
        raise TypeError(f"{type(expr).__name__} has no fixed value")

    def _items(self, aggregate: Aggregate) -> tuple[Floats, Floats]:
        """Body and mask, with the aggregate's points along a new first axis."""
        given = {index: self.known[index] for index in aggregate.free}
        sizes = tuple(axis.size for axis in aggregate.axes)
        for k, axis in enumerate(aggregate.axes):
            given[axis] = np.arange(axis.size).reshape(axis.size, *[1] * (len(sizes) - k - 1 + self.ndim))
        inner = _Evaluator(given, self.ndim + len(sizes))
        parts = inner.value(aggregate.body), inner.value(aggregate.mask)
        shape = np.broadcast_shapes(sizes + (1,) * self.ndim, *(part.shape for part in parts))
        flat = (int(np.prod(sizes)), *shape[len(sizes) :])
        body, mask = (np.broadcast_to(part, shape).reshape(flat) for part in parts)
        return body, mask
