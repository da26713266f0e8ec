"""Arrays from Python values: nested lists, NumPy and JAX arrays, and pandas objects."""

import math
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc import limits
from isaxc.data.cells import Cells, convert
from isaxc.data.declared import Array, Expected, Origin, check_shape, label_order, listing, nowhere, unmatched_keys
from isaxc.data.spelling import EXACT_INTEGERS, TEXT, is_number, parse_numbers, spell
from isaxc.diagnostics import ModelError, plural

_SCALARS = {float, int, bool, str, type(None)}


def as_array(value: object, expected: Expected, source: str = "") -> Array:
    """A checked copy of a value. `source` names the file that held it, if one did."""
    subject = source or "the value"
    names: list[list[Any]] = []
    if hasattr(value, "to_numpy") and hasattr(value, "axes"):
        value, names = _from_pandas(value, expected)
    cells = _cells(value, expected, source)
    shape = cells.numbers.shape
    if not shape and expected.shape:
        return _fill(cells, expected, subject)
    if shape == (0,) and expected.shape:
        shape = (0, *(expected.length_of(axis) or 0 for axis in range(1, len(expected.shape))))
        cells = Cells(np.empty(shape))
    check_shape(shape, expected, subject)
    for axis, along in enumerate(names):
        if order := _index_order(along, axis, expected, subject, is_columns=axis == 1):
            cells = cells.take(order, axis)
    return convert(cells, expected)


def _from_pandas(table: Any, expected: Expected) -> tuple[NDArray[Any], list[list[Any]]]:
    # A common type for unlike columns, or for integers with gaps, would round large integers.
    types = set(table.dtypes) if table.ndim == 2 else {table.dtype}
    plain = len(types) == 1 and isinstance(types.pop(), np.dtype)
    array = table.to_numpy() if plain else table.astype(object).to_numpy()
    axes = table.axes
    if array.shape[1:] == (1,) and expected.shape and len(expected.shape) == 1:
        array, axes = array[:, 0], axes[:1]
    return array, list(map(list, axes)) if any(expected.axis_members) else []


def _index_order(
    keys: list[Any], axis: int, expected: Expected, subject: str, is_columns: bool = False
) -> list[int] | None:
    """An index goes by position only if it cannot be meant to name the members of its axis."""
    if (order := label_order(keys, axis, expected, subject)) or len(keys) != len(expected.members_of(axis)):
        return order
    labels = expected.labels_of(axis)
    are_row_numbers = all(type(key) is int for key in keys) and labels and not any(map(is_number, labels))
    are_headings = is_columns and all(isinstance(key, str) and not is_number(key) for key in keys)
    if are_row_numbers or are_headings or keys == list(range(len(keys))):
        return None
    raise unmatched_keys(keys, axis, expected, subject, "bind `.to_numpy()`")


def _fill(cell: Cells, expected: Expected, subject: str) -> Array:
    shape = tuple(length for length in expected.shape or () if not isinstance(length, str))
    if shape != expected.shape:
        message = f"{subject} is a single value, which cannot set the lengths in `{expected.declaration}`"
        raise ModelError(message, None, "give an array, or declare every length")
    limits.check_cells(shape, f"`{expected.declaration}`")
    one = convert(cell, expected)
    return replace(one, values=np.full(shape, one.values), origin=lambda _: one.origin(()))


def _largest(numbers: np.ndarray) -> float:
    """In size, and with no copy, since examples can be many. NaN is passed over."""
    return float(max(np.fmax.reduce(numbers, None, initial=0), -np.fmin.reduce(numbers, None, initial=0)))


def _cells(value: object, expected: Expected, source: str) -> Cells:
    subject = source or "the value"
    origin = _entries_of(source) if source else nowhere
    if hasattr(value, "toarray") and hasattr(value, "shape"):
        limits.check_cells(value.shape, subject)
        value = value.toarray()
    if hasattr(value, "__array__"):
        limits.check_cells(shape := np.shape(value), subject)
        if math.prod(shape) > 1 and getattr(value, "dtype", None) != np.dtype(object):  # before it is read or copied
            check_shape(shape, expected, subject)
        array = np.asanyarray(value)
        if array.dtype.kind in "mMc" or array.dtype.names:
            raise ModelError(f"{subject} holds {array.dtype}, which `{expected.declaration}` cannot")
        if array.dtype.kind in "biuf" or np.can_cast(array.dtype, np.float64):
            numbers = np.array(array, dtype=np.float64, order="C")
            if np.ma.is_masked(array):
                numbers[np.ma.getmaskarray(array)] = np.nan
            if array.dtype.kind not in "iu" or array.itemsize < 8 or _largest(numbers) < EXACT_INTEGERS:
                return Cells(numbers, None, origin, array.dtype == bool)
        value = array.tolist()
    shape, leaves = _flatten(value, expected, subject)
    types = set(map(type, leaves))
    if types == {bool} or (types <= {float, int} and all(abs(leaf) < EXACT_INTEGERS for leaf in leaves)):
        return Cells(np.array(leaves, dtype=np.float64).reshape(shape), None, origin, bool in types)
    numbers, words = np.empty(len(leaves)), []
    for place, leaf in enumerate(leaves):
        if (cell := _cell(leaf)) is None:
            where = f"entry {_index(place, shape)} of {subject}" if shape else subject
            message = f"{where} is a {type(leaf).__name__}, but `{expected.declaration}` needs numbers or labels"
            raise ModelError(message)
        numbers[place] = cell[0]
        words.append(cell[1])
    text = np.array(words, dtype=TEXT)
    if expected.cells != "new" and not expected.labels:
        numbers = np.where(np.isnan(numbers), parse_numbers(text), numbers)
    return Cells(numbers.reshape(shape), text.reshape(shape), origin, bool in types)


def _cell(leaf: object) -> tuple[float, str] | None:
    """A cell's number and its text."""
    if isinstance(leaf, bytes):
        leaf = leaf.decode(errors="replace")
    if isinstance(leaf, str):
        return math.nan, leaf.encode(errors="backslashreplace").decode()
    if isinstance(leaf, bool):
        return float(leaf), str(leaf)
    if leaf is None or type(leaf).__name__ == "NAType":
        return math.nan, ""
    if isinstance(leaf, Integral) and abs(whole := int(leaf)) >= EXACT_INTEGERS:
        return float(Decimal(whole)), str(Decimal(whole))
    return (float(leaf), "") if isinstance(leaf, Real | Decimal) else None


def _flatten(value: object, expected: Expected, subject: str) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of nested sequences, and their leaves in row-major order."""
    shape: tuple[int, ...] = ()
    level: list[Any] = [value]
    while not set(map(type, level)) <= _SCALARS:
        level = [_unwrap(item, len(shape), expected, subject) for item in level]
        lengths = [len(item) if isinstance(item, list | tuple | range) else None for item in level]
        if len(set(lengths)) > 1:
            odd = next(place for place, length in enumerate(lengths) if length != lengths[0])
            first, other = (f"entry {_index(place, shape)} {_size(lengths[place])}" for place in (0, odd))
            raise ModelError(
                f"{subject} is ragged, for `{expected.declaration}`: {first}, but {other}",
                None,
                "give every row the same length; fill a short one with missing cells",
            )
        if lengths[0] is None:
            break
        shape = (*shape, lengths[0])
        limits.check_cells(shape, subject)
        level = list(chain.from_iterable(level))
    return shape, level


def _unwrap(item: Any, axis: int, expected: Expected, subject: str) -> Any:
    if type(item) is list:
        return item
    if hasattr(item, "to_dict") and getattr(item, "ndim", 0) == 1 and expected.members_of(axis):
        order = _index_order(list(item.index), axis, expected, subject)
        return item.tolist() if order is None else item.iloc[order].tolist()
    if isinstance(item, Mapping) and not isinstance(item, Set):  # networkx's views of nodes and edges are both
        keys, entries = list(map(str, item)), list(item.values())
        order = label_order(keys, axis, expected, subject) or _numbered(keys, axis, expected)
        if order is None or len(order) < len(keys):
            labels = [spell(member) for member in expected.members_of(axis)[:9]]
            wanted = f"the keys {listing(labels)}" if labels else "a list"
            raise ModelError(f"{subject} has the keys {listing(keys)} where `{expected.declaration}` needs {wanted}")
        return [entries[place] for place in order]
    if hasattr(item, "tolist"):
        return item.tolist()
    is_ordered = isinstance(item, Collection) and not isinstance(item, str | bytes | range | set | frozenset)
    return list(item) if is_ordered else item


def _numbered(keys: list[str], axis: int, expected: Expected) -> list[int] | None:
    """On an axis without a domain, the keys 0, 1, 2, ... are places."""
    places = {key: place for place, key in enumerate(keys)}
    order = [places[key] for key in map(str, range(len(keys))) if key in places]
    return order if order and not expected.members_of(axis) else None


def _entries_of(source: str) -> Origin:
    return lambda index: f"{source}, entry {list(map(int, index))}" if index else source


def _index(place: int, shape: tuple[int, ...]) -> list[int]:
    return list(map(int, np.unravel_index(place, shape)))


def _size(length: int | None) -> str:
    return "is a single value" if length is None else f"has {plural(length, 'cell')}"
