"""One reading of a table: which of its rows and columns are the array."""

from itertools import chain, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.data import checks, declared
from isaxc.data.cells import Cells, convert
from isaxc.data.declared import Array, Origin, check_shape, find_name, fold, names_axis, pick_name, quote
from isaxc.data.layouts import Layout
from isaxc.data.sheets import HEAD_COLUMNS, Sheet
from isaxc.data.spelling import Mark, Text, chunks, decimal_mark, is_number, parse_number, parse_numbers
from isaxc.diagnostics import ModelError

_INDEX_NAMES = {"index", "idx", "id", "row", "#", "no", "no."}


class Reading:
    """A sheet under one layout."""

    def __init__(self, sheet: Sheet, layout: Layout, pick: str | None) -> None:
        self.sheet, self.names, self.pick, self.expected = sheet, layout.names, pick, sheet.expected
        self.body = sheet.body(layout.line)
        self.filled = np.ones(self.body.cells.shape, dtype=bool) if self.body.text is None else self.body.text != ""
        self.occupied = np.asarray(self.filled.any(axis=1))
        if not len(self.body.lines):
            raise ModelError(f"{sheet.name} has no rows of data for `{self.expected.declaration}`")
        is_unnamed = len(self.names) > 1 and fold(self.names[0]) in ("", "unnamed:0", "unnamed:0.1")
        self.has_index = is_unnamed and bool(self.filled[self.occupied, 0].all())

    def array(self) -> Array:
        columns = self._picked(self.pick) if self.pick else self._unpicked()
        body = self.body.take(rows := self._rows(columns))
        checks.refuse_stray_rows(self.sheet, body, self.names, columns)
        # Blank lines that end a column are missing cells only if the declared length needs them.
        short = (self.expected.length_of(0) or 0) - len(rows)
        if self.sheet.width == 1 and 0 < short <= self.sheet.blank_lines_at_end:
            body = body.padded(short)
        shape = self._shape(len(body.lines), len(columns))
        if not self.expected.fits(shape):
            check_shape(shape, self.expected, self.sheet.name, self._shape_hint(len(rows), columns))
        block = body.cells if columns == list(range(self.sheet.width)) else body.cells.take(columns, axis=1)
        titles = [(self.names and self.names[at]) or str(at + 1) for at in columns]
        block, origin = block.reshape(shape), _origin(self.sheet.name, body.lines, titles, shape)
        numbers = block if body.text is None else parse_numbers(block, self._mark(block, origin))
        cells = Cells(numbers, None if body.text is None else block, origin)
        names = [self._row_names(body.cells, columns), [self.names[at] for at in columns] if self.names else []]
        for axis, keys in enumerate(names if len(shape) == 2 else [names[len(columns) > 1]][: len(shape)]):
            if order := declared.key_order(keys, axis, self.expected, self.sheet.name):
                cells = cells.take(order, axis)
        array = convert(cells, self.expected)
        if array.members and not isinstance(array.members[0], str):
            checks.refuse_merged_ids(self.sheet, body, columns, numbers)
        return array

    def _shape(self, height: int, width: int) -> tuple[int, ...]:
        axes = None if self.expected.shape is None else len(self.expected.shape)
        if axes == 0 and height == width == 1:
            return ()
        return (height * width,) if axes != 2 and 1 in (height, width) else (height, width)

    def _fits(self, height: int, width: int) -> bool:
        return self.expected.fits(self._shape(height, width))

    def _picked(self, pick: str) -> list[int]:
        words = [pick] if find_name(pick, self.names) else [word.strip() for word in pick.split(",")]
        source, width = self.sheet.name, self.sheet.width
        if all(find_name(word, self.names) for word in words) or not all(map(str.isdecimal, words)):
            if not self.names:
                hint = f'pick columns by number, counting from 0, as in "{source}:0"'
                raise ModelError(f"{source} has no header that names {quote(pick)}", None, hint)
            return [pick_name(word, self.names, "column", source) for word in words]
        columns = [int(word[:18]) for word in words]
        if max(columns) >= width:
            raise ModelError(f"{source} has no column {max(columns)}", None, f"its columns are 0 to {width - 1}")
        if not self.has_index or max(columns) == width - 1:
            return columns
        if 0 in columns:
            return [column + 1 for column in columns]
        one, other = (f"column {columns[0]} is {quote(self.names[columns[0] + skip])}" for skip in (0, 1))
        raise self.sheet.ambiguity(one, f"the index is not counted and {other}", "pick columns by name")

    def _unpicked(self) -> list[int]:
        """The first span of columns that fits."""
        width, labels = self.sheet.width, self.expected.labels_of(0)
        used = np.flatnonzero(self.filled.any(axis=0) | np.array(self.names or "", dtype=bool))
        first, end = (int(used[0]), int(used[-1]) + 1) if used.size else (0, width)
        spans = [(first, end), (0, width)] if self.names else [(0, end), (0, width), (first, end)]
        keys = self.body.cells[self.occupied, 0].tolist() if width > 1 and self.expected.members_of(0) else []
        has_keys = names_axis(keys, 0, self.expected)
        if self.has_index or (has_keys and labels and not (self.expected.labels or any(map(is_number, labels)))):
            # Each time that pandas reads a table and saves it again, it adds another index.
            first = 1 + sum(1 for _ in takewhile(lambda name: fold(name).startswith("unnamed:0"), self.names[1:]))
            spans = [(first, end), (first, width)]
        elif has_keys or (self.names and fold(self.names[0]) in _INDEX_NAMES and self._counts_rows()):
            spans.append((1, end))
        own = find_name(self.expected.name, self.names) if self.expected.name else []
        spans += [(at, at + 1) for at in own if len(own) == len(self.expected.shape or ()) == 1]
        heights = range(int(self.occupied.sum()), len(self.occupied) + 1)
        fitting = (span for span in spans if any(self._fits(rows, span[1] - span[0]) for rows in heights))
        return list(range(*next(fitting, spans[0]))) or [0]

    def _counts_rows(self) -> bool:
        first = self.body.cells[self.occupied, 0]
        numbers = first if self.body.text is None else parse_numbers(first)
        return bool(numbers.size and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())

    def _rows(self, columns: list[int]) -> NDArray[np.intp]:
        """A row of empty cells is either a spreadsheet's spacer or a row of missing cells."""
        every, occupied = np.arange(len(self.occupied)), np.flatnonzero(self.occupied)
        if self.sheet.width == 1 or len(occupied) in (0, len(every)):
            return every
        if not self._fits(len(occupied), len(columns)):
            length = self.expected.length_of(0) or len(every)
            return every[:length] if occupied[-1] < length else occupied
        if self.expected.keeps_empty_rows and len(columns) == self.sheet.width and self.occupied[-2:].any():
            return every
        # A real row would have its index, and an edge the names of its ends.
        is_spacer = self.has_index or (self.expected.cells == "new" and len(columns) > 1)
        if is_spacer or not self._fits(len(every), len(columns)):
            return occupied
        line = self.body.lines[np.argmin(self.occupied)]
        hint = "delete each such row, write `NA` in its cells, or declare the number of rows"
        raise self.sheet.ambiguity(f"the empty row {line} is a spacer", "its cells are missing", hint)

    def _shape_hint(self, height: int, columns: list[int]) -> str | None:
        wanted = self.expected.length_of(1) if len(self.expected.shape or ()) == 2 else 1
        if wanted and len(columns) > wanted and height > 1:
            chosen = columns[-wanted:] if self._counts_rows() else columns[:wanted]
            example = ",".join(self.names[at] if self.names else str(at) for at in chosen[:8])
            return f'pick the columns to read, as in "{self.sheet.name}:{example}"'
        if self.sheet.width == 1 and not self.occupied.all():
            return f"the blank row {self.body.lines[np.argmin(self.occupied)]} counts as a missing cell"
        if height - 1 == self.expected.length_of(0) and not self.names:
            return f"row {self.body.lines[0]} was read as data; if it is a header, give its columns names"
        return None

    def _row_names(self, cells: NDArray[Any], columns: list[int]) -> list[Any]:
        """The spare column that names the rows. Numbers do so only from the first, or from next to an index."""
        members = self.expected.members_of(0) or self.expected.labels_of(1)
        spare = {at: cells[:, at] for at in range(self.sheet.width) if at not in columns and len(cells) == len(members)}
        if spare and isinstance(members[0], str) and self.body.text is not None:
            known = set(map(fold, members))
            return list(max(spare.values(), key=lambda names: len(known.intersection(map(fold, names)))))
        first = (spare[at].tolist() for at in ((1, 0) if self.has_index else (0,)) if at in spare)
        return next((keys for keys in first if names_axis(keys, 0, self.expected)), [])

    def _mark(self, text: Text, origin: Origin) -> Mark:
        around = (cell for row in self.sheet.typical for cell in row.cells[:HEAD_COLUMNS])
        if mark := "." if self.expected.labels else decimal_mark(chain(next(chunks(text))[:1000], around)):
            return mark
        has_comma = np.asarray(np.strings.find(text, ",") >= 0)
        if mark := decimal_mark(chain.from_iterable(chunks(text))) if has_comma.any() else ".":
            return mark
        word = str(text[index := tuple(np.argwhere(has_comma)[0].tolist())])
        if not is_number(word) or (self.expected.cells == "int" and not parse_number(word, ",").is_integer()):
            return "."
        # Spreadsheets use semicolons exactly where the comma is the decimal mark.
        if self.sheet.delimiter == ";":
            return ","
        one, other = (f"{parse_number(word, mark):g}" for mark in (",", "."))
        hint = "write numbers with a decimal point and no thousands separator"
        raise self.sheet.ambiguity(f"`{word}` ({origin(index)}) is {one}", f"it is {other}", hint)


def _origin(name: str, lines: NDArray[np.int64], titles: list[str], shape: tuple[int, ...]) -> Origin:
    def origin(index: tuple[int, ...]) -> str:
        row, column = divmod(int(np.ravel_multi_index(index, shape)) if shape else 0, len(titles))
        return f"{name}, row {lines[row]}, column {titles[column]}"

    return origin
