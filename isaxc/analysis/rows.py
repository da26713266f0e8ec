"""Small tools for integer arrays."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from isaxc.model.objects import Ints


def distinct(*arrays: Ints) -> Ints:
    """Their sorted values, once each. `np.unique` hashes integers, which is up to a hundred times slower."""
    merged = np.sort(np.concatenate([np.zeros(0, np.int64), *arrays], axis=None))
    return np.extract(np.diff(merged, prepend=merged[:1] - 1), merged)


def distinct_rows(columns: Iterable[Ints], count: int) -> tuple[Ints, Ints]:
    """One row of each kind, and the kind of each row. Entries are at least -1."""
    keys, span = np.zeros(count, np.int64), 1
    for column in columns:
        low = int(column.min(initial=0))
        radix = int(column.max(initial=0)) + 1 - low
        if span * radix >= 2**62:
            keys, column = (np.unique(part, return_inverse=True)[1] for part in (keys, column))
            span, radix, low = count, count, 0
        keys *= radix
        keys += column
        if low:
            keys -= low
        span *= radix
    if span > 4 * count:
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    first = np.full(span, -1)  # few enough keys for a table, which is quicker than sorting
    first[keys[::-1]] = np.arange(count)[::-1]
    return first[first >= 0], (np.cumsum(first >= 0) - 1)[keys]


def ranks(keys: Ints) -> Ints:
    """For sorted keys, how many equal ones come before each."""
    positions = np.arange(len(keys))
    found: Ints = positions - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1) != 0, positions, 0))
    return found


class Catalogue:
    """Numbers tuples of arrays by their content."""

    def __init__(self) -> None:
        self.items: list[tuple[Ints, ...]] = []
        self.size = 0
        self._numbers: dict[object, int] = {}

    def number(self, *arrays: Ints) -> int:
        key = tuple(
            (array.shape, hashlib.sha256(np.ascontiguousarray(array).data).digest() if array.size else b"")
            for array in arrays
        )
        if key not in self._numbers:
            self._numbers[key] = len(self.items)
            self.items.append(arrays)
            self.size += sum(array.size for array in arrays)
        return self._numbers[key]


def packed(name: str, arrays: Sequence[Ints], dtype: type = np.int64) -> dict[str, Ints]:
    """Many arrays as two, since a file of thousands of arrays is slow to open."""
    layout = [number for array in arrays for number in (array.ndim, *array.shape)]
    return {
        name: np.concatenate([array.ravel() for array in arrays], dtype=dtype, casting="unsafe"),
        f"{name}.shapes": np.array(layout),
    }
