"""One reading of a table: which of its rows and columns are the array."""

from itertools import chain, takewhile

import numpy as np
from numpy.typing import NDArray

from isaxc.diagnostics import ModelError
from isaxc.frontend.data.cells import Cells, convert
from isaxc.frontend.data.declared import (
    AmbiguityError,
    Array,
    Origin,
    check_shape,
    find_name,
    fold,
    label_order,
    member_order,
    pick_name,
    quote,
)
from isaxc.frontend.data.layouts import Layout
from isaxc.frontend.data.sheets import HEAD_COLUMNS, HEAD_ROWS, Sheet
from isaxc.frontend.data.spelling import Mark, Text, chunks, decimal_mark, is_number, parse_number, parse_numbers

_TOTALS = {"total", "totals", "grandtotal", "sum", "average"}
_UNNAMED = {"", "unnamed:0", "unnamed:0.1"}
_INDEX_NAMES = {"index", "idx", "id", "row", "#", "no", "no."}


def ambiguity(sheet: Sheet, one: str, other: str, hint: str) -> AmbiguityError:
    message = f"two readings of {sheet.name} fit `{sheet.expected.declaration}`: either {one}, or {other}"
    return AmbiguityError(message, None, hint)


class Reading:
    """A sheet under one layout."""

    def __init__(self, sheet: Sheet, layout: Layout, pick: str | None) -> None:
        self.sheet, self.names, self.pick, self.expected = sheet, layout.names, pick, sheet.expected
        self.body = sheet.body(layout.line)
        text = self.body.text
        self.filled = np.ones(self.body.cells.shape, dtype=bool) if text is None else text != ""
        self.occupied = np.asarray(self.filled.any(axis=1))
        if not len(self.body.lines):
            raise ModelError(f"{sheet.name} has no rows of data for `{self.expected.declaration}`")

    def array(self) -> Array:
        columns = self._picked(self.pick) if self.pick else self._unpicked()
        rows = self._rows(columns)
        self._refuse_totals(rows[-1], columns)
        padding = self._padding(len(rows))
        shape = self._shape(len(rows) + padding, len(columns))
        if not self.expected.fits(shape):
            check_shape(shape, self.expected, self.sheet.name, self._shape_hint(len(rows), columns))
        cells = self._cells(rows, columns, padding, shape)
        names = [self._row_names(rows, columns), [self.names[at] for at in columns] if self.names else []]
        along = names if len(shape) == 2 else [names[len(columns) > 1]][: len(shape)]
        for axis, names_along in enumerate(along):
            if order := label_order(names_along, axis, self.expected, self.sheet.name):
                cells = cells.take(order, axis)
        return convert(cells, self.expected)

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
        if not self._has_unnamed_index() or max(columns) == width - 1:
            return columns
        if 0 in columns:
            return [column + 1 for column in columns]
        one, other = (f"column {columns[0]} is {quote(self.names[columns[0] + skip])}" for skip in (0, 1))
        raise ambiguity(self.sheet, one, f"the index is not counted and {other}", "pick columns by name")

    def _unpicked(self) -> list[int]:
        width, height = self.sheet.width, int(self.occupied.sum())
        used = np.flatnonzero(self.filled.any(axis=0) | np.array(self.names or "", dtype=bool))
        first, end = (int(used[0]), int(used[-1]) + 1) if used.size else (0, width)
        if self._has_unnamed_index() or self._has_row_labels(end):
            # Each time that pandas reads a table and saves it again, it adds another index.
            first = 1 + sum(1 for _ in takewhile(lambda name: fold(name).startswith("unnamed:0"), self.names[1:]))
            spans = [(first, end), (first, width)]
        elif self.names:
            spans = [(first, end), (0, width)]
            if fold(self.names[0]) in _INDEX_NAMES and self._counts_rows():
                spans.append((1, end))
        else:
            spans = [(0, end), (0, width), (first, end)]
        if self._has_member_column():
            spans.append((1, end))
        spans += [(at, at + 1) for at in self._own_column()]
        heights = (height, len(self.occupied))
        fitting = (span for span in spans if any(self._fits(rows, span[1] - span[0]) for rows in heights))
        return list(range(*next(fitting, spans[0]))) or [0]

    def _own_column(self) -> list[int]:
        """The column that has the array's own name."""
        places = find_name(self.expected.name, self.names) if self.expected.name else []
        return places if len(places) == len(self.expected.shape or ()) == 1 else []

    def _has_unnamed_index(self) -> bool:
        is_unnamed = len(self.names) > 1 and fold(self.names[0]) in _UNNAMED
        return is_unnamed and bool(self.filled[self.occupied, 0].all())

    def _has_row_labels(self, width: int) -> bool:
        labels, text = self.expected.labels_of(0), self.body.text
        if (
            not labels
            or text is None
            or width < 2
            or (self._fits(int(self.occupied.sum()), width) and (self.expected.labels or any(map(is_number, labels))))
        ):
            return False
        return any(find_name(name, labels) for name in text[:HEAD_ROWS, 0].tolist() if name)

    def _has_member_column(self) -> bool:
        """Whether the first column lists the numbers of the first axis's domain, such as the ids of nodes."""
        members = () if self.expected.labels_of(0) else self.expected.members_of(0)
        return bool(members and self.sheet.width > 1 and member_order(self._first_column().tolist(), 0, self.expected))

    def _first_column(self) -> NDArray[np.float64]:
        if self.body.text is None:
            return np.asarray(self.body.cells[:, 0], dtype=np.float64)
        text = self.body.text[self.occupied, 0]
        return parse_numbers(text, decimal_mark(text[:HEAD_ROWS].tolist()) or ".")

    def _counts_rows(self) -> bool:
        numbers = self._first_column()
        return bool(numbers.size and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())

    def _rows(self, columns: list[int]) -> NDArray[np.intp]:
        """A row of empty cells is either a spreadsheet's spacer or a row of missing cells."""
        every, occupied = np.arange(len(self.occupied)), np.flatnonzero(self.occupied)
        if self.sheet.width == 1 or len(occupied) in (0, len(every)):
            return every
        if self.expected.keeps_empty_rows:
            return occupied if self._has_row_keys(columns) else self._with_empty_rows(int(occupied[-1]))
        choices = [occupied, every[: occupied[-1] + 1], every]
        fitting = [rows for rows in choices if self._fits(len(rows), len(columns))]
        is_open = len(fitting) == 3 and len(choices[1]) > len(occupied)
        are_edges = self.expected.cells in ("int", "new") and len(columns) > 1
        if is_open and not (are_edges or self._has_row_keys(columns)):
            line = self.body.lines[np.argmin(self.occupied)]
            hint = "delete the row, write `NA` in its cells, or declare the number of rows"
            raise ambiguity(self.sheet, f"the empty row {line} is a spacer", "its cells are missing", hint)
        return fitting[0] if fitting else occupied

    def _with_empty_rows(self, last_filled: int) -> NDArray[np.intp]:
        """Several at the end are as likely to be what a spreadsheet leaves below a table."""
        if (count := len(self.occupied) - 1 - last_filled) > 1:
            rows = f"the {count:,} empty rows from row {self.body.lines[last_filled + 1]} on"
            hint = "delete them, or write `NA` in their cells"
            raise ambiguity(self.sheet, f"{rows} are spare", "their cells are missing", hint)
        return np.arange(len(self.occupied))

    def _has_row_keys(self, columns: list[int]) -> bool:
        """Whether rows have a key that a real row would not lack."""
        return 0 not in columns and (self._has_unnamed_index() or bool((np.diff(self._first_column()) > 0).all()))

    def _refuse_totals(self, last: int, columns: list[int]) -> None:
        """A row of totals looks like data once its label is picked away."""
        word = "" if self.body.text is None or 0 in columns else str(self.body.text[last, 0])
        if fold(word).rstrip(":") in _TOTALS and not find_name(word, self.expected.labels_of(0)):
            raise ModelError(
                f"{self.sheet.name}, row {self.body.lines[last]}: {quote(word)} marks a row of totals, "
                f"which is not data for `{self.expected.declaration}`",
                None,
                "delete the row, or rename it if it is data",
            )

    def _padding(self, height: int) -> int:
        """Blank lines that end a column are missing cells only if the declared length needs them."""
        short = (self.expected.length_of(0) or 0) - height
        return short if self.sheet.width == 1 and 0 < short <= self.sheet.blank_lines_at_end() else 0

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

    def _row_names(self, rows: NDArray[np.intp], columns: list[int]) -> list[str] | list[float]:
        """The spare column that names the rows, if an axis has members to match them with."""
        if 0 not in columns and len(rows) == self.occupied.sum() and self._has_member_column():
            return [*self._first_column().tolist()]
        labels = [*self.expected.labels_of(0), *self.expected.labels_of(1)]
        if self.body.text is None or not labels or len(rows) > len(labels):
            return []
        spare = [self.body.text[rows, at].tolist() for at in range(self.sheet.width) if at not in columns]
        known = set(map(fold, labels))
        return max(spare, key=lambda names: len(known.intersection(map(fold, names))), default=[])

    def _cells(self, rows: NDArray[np.intp], columns: list[int], padding: int, shape: tuple[int, ...]) -> Cells:
        block, lines = self.body.cells, self.body.lines[rows]
        if len(rows) < len(block):
            block = block.take(rows, axis=0)
        if columns != list(range(self.sheet.width)):
            block = block.take(columns, axis=1)
        if padding:
            block = np.concatenate([block, np.full((padding, 1), np.nan if self.body.text is None else "")])
            lines = np.concatenate([lines, lines[-1] + 1 + np.arange(padding)])
        titles = [(self.names and self.names[at]) or str(at + 1) for at in columns]
        origin = _origin(self.sheet.name, lines, titles, shape)
        if self.body.text is None:
            return Cells(np.asarray(block, dtype=np.float64).reshape(shape), None, origin)
        text = block.reshape(shape)
        return Cells(parse_numbers(text, self._mark(text, origin)), text, origin)

    def _mark(self, text: Text, origin: Origin) -> Mark:
        if self.expected.labels:
            return "."
        around = (cell for row in self.sheet.typical for cell in row.cells[:HEAD_COLUMNS])
        if mark := decimal_mark(chain(next(chunks(text))[:1000], around)):
            return mark
        has_comma = np.asarray(np.strings.find(text, ",") >= 0)
        if not has_comma.any():
            return "."
        if mark := decimal_mark(chain.from_iterable(chunks(text))):
            return mark
        index = tuple(map(int, np.unravel_index(np.argmax(has_comma), text.shape)))
        word = str(text[index])
        if not is_number(word):
            return "."
        if self.expected.cells == "int" and not parse_number(word, ",").is_integer():
            return "."
        # Spreadsheets use semicolons exactly where the comma is the decimal mark.
        if self.sheet.delimiter == ";":
            return ","
        one, other = (f"{parse_number(word, mark):g}" for mark in (",", "."))
        hint = "write numbers with a decimal point and no thousands separator"
        raise ambiguity(self.sheet, f"`{word}` ({origin(index)}) is {one}", f"it is {other}", hint)


def _origin(name: str, lines: NDArray[np.int64], titles: list[str], shape: tuple[int, ...]) -> Origin:
    def origin(index: tuple[int, ...]) -> str:
        row, column = divmod(int(np.ravel_multi_index(index, shape)) if shape else 0, len(titles))
        return f"{name}, row {lines[row]}, column {titles[column]}"

    return origin
