"""Tables whose header is certain. Their columns are picked and matched by the same rules as those of a CSV file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc import limits
from isaxc.data.declared import Array, Expected, find_name
from isaxc.data.sheets import Body, Sheet
from isaxc.data.spelling import EXACT_INTEGERS, TEXT, Text, spell
lazy from isaxc.data.layouts import Layout
lazy from isaxc.data.tables import Reading, require_two_axes

GAP = "<NA>"  # a row of empty cells could be taken for a spacer


@dataclass(frozen=True)
class Columns:
    source: str
    names: tuple[str, ...]
    read: Callable[[int], NDArray[Any]]  # one column, of numbers with NaN for a gap, or else of text
    rows: NDArray[np.int64]  # their numbers in messages

    def array(self, pick: str | None, expected: Expected) -> Array:
        require_two_axes(self.source, expected)
        places = self._needed(pick, expected)
        limits.check_cells((len(self.rows), len(places)), self.source)
        columns = [self.read(at) for at in places]
        if expected.labels or expected.labels_of(0) or not all(map(_are_floats, columns)):
            cells = np.stack([_spelt(column) for column in columns], axis=1)
        else:
            cells = np.stack(columns, axis=1, dtype=np.float64)
        layout = Layout(1, tuple(self.names[at] for at in places), "its columns are named")
        return Reading(_Split(self.source, Body(cells, self.rows), expected), layout, pick).array()

    def only(self, places: Sequence[int]) -> Columns:
        return replace(self, names=tuple(self.names[at] for at in places), read=lambda at: self.read(places[at]))

    def _needed(self, pick: str | None, expected: Expected) -> Sequence[int]:
        """Those that are picked by name, unless another column may hold the labels of an axis."""
        found = [find_name(word.strip(), self.names) for word in (pick or "").split(",")]
        if pick and all(found) and not (any(expected.axis_members) or find_name(pick, self.names)[1:]):
            return sorted({at for places in found for at in places})
        return range(len(self.names))


class _Split(Sheet):
    """A sheet that has no text to split."""

    def __init__(self, name: str, body: Body, expected: Expected) -> None:
        super().__init__("", name, ",", expected)
        self.width, self._bodies = body.cells.shape[1], {1: body}

    def spellings(self, body: Body, columns: list[int]) -> Text:
        return _spelt(body.cells[:, columns].ravel())


def _are_floats(column: NDArray[Any]) -> bool:
    return column.dtype.kind == "f" or (column.dtype.kind in "iu" and not (abs(column * 1.0) >= EXACT_INTEGERS).any())


def _spelt(column: NDArray[Any]) -> Text:
    if column.dtype.kind == "f":
        return np.array([GAP if number != number else spell(number) for number in column.tolist()], TEXT)
    text = np.strings.strip(column.astype(TEXT))
    return np.where(text == "", GAP, text)
