"""Splitting a table's text into rows and cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc import limits
from isaxc.data.declared import AmbiguityError, Expected, quote
from isaxc.data.spelling import EXACT_INTEGERS, MISSING, TEXT, TRUTH, Text, is_number
from isaxc.diagnostics import ModelError, plural

SPACES = " "
# Runs of two spaces or more, which leave the single spaces of names alone.
WIDE_SPACES = "\x1e"
WHOLE_LINE = "\x1f"

HEAD_ROWS = 60
# Enough of a row to tell what kind of row it is.
HEAD_COLUMNS = 100


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Body:
    """The rows from some line on: numbers if that is all they hold, and else text."""

    cells: NDArray[Any]
    lines: NDArray[np.int64]

    @property
    def text(self) -> Text | None:
        return None if self.cells.dtype == np.float64 else self.cells

    def take(self, rows: NDArray[np.intp]) -> Body:
        return self if len(rows) == len(self.lines) else Body(self.cells[rows], self.lines[rows])

    def padded(self, count: int) -> Body:
        gaps = np.full((count, 1), np.nan if self.text is None else "")
        return Body(np.concatenate([self.cells, gaps]), np.append(self.lines, self.lines[-1] + 1 + np.arange(count)))


class Sheet:
    """A table split at one delimiter. `head` is enough to find its layout, so the rest is split only once."""

    def __init__(self, text: str, name: str, delimiter: str, expected: Expected) -> None:
        self.name, self.delimiter, self.expected = name, delimiter, expected
        self.text = text
        self._end = _end(text, delimiter)
        self.blank_lines_at_end = text.count("\n", self._end + 1)
        self._labels = frozenset(expected.labels)
        self._bodies: dict[int, Body] = {}
        self.head: list[Row] = []
        # `numpy.savetxt` writes its header as a comment.
        self.comment = Row(0, ())
        for line, cells in enumerate(self._records(1), 1):
            if line == 1 and cells and cells[0].startswith("sep="):  # Excel's note of the delimiter
                continue
            if not self._is_comment(cells):
                self.head.append(Row(line, tuple(cell.strip() for cell in cells)))
            elif not self.head:
                self.comment = Row(line, tuple(filter(None, (cell.strip("# ") for cell in cells))))
            if len(self.head) >= HEAD_ROWS and (self.head[-HEAD_ROWS // 2].filled or len(self.head) >= 100 * HEAD_ROWS):
                break
        rows = [row for row in self.head if row.filled]
        # Titles and headers come first, so these rows show what the data looks like.
        self.typical = rows[len(rows) // 2 :]
        with_values = [row for row in rows if self.is_value(row.cells[0]) and not self.words(row)]
        widths = Counter(len(row.cells) for row in with_values or self.typical or self.head if row.cells)
        self.width = max(widths, key=lambda width: (widths[width], width), default=1)

    def ambiguity(self, one: str, other: str, hint: str) -> AmbiguityError:
        message = f"two readings of {self.name} fit `{self.expected.declaration}`: either {one}, or {other}"
        return AmbiguityError(message, None, hint)

    def is_value(self, cell: str) -> bool:
        return cell in self._labels or is_number(cell) or cell.lower() in TRUTH

    def is_word(self, cell: str) -> bool:
        return cell not in MISSING and not self.is_value(cell)

    def words(self, row: Row) -> list[str]:
        return [cell for cell in row.cells[:HEAD_COLUMNS] if self.is_word(cell)]

    def is_blank(self, line: int) -> bool:
        return any(row.line == line and not row.filled for row in self.head)

    @cached_property
    def typed(self) -> list[int]:
        """The columns that hold numbers or declared labels, where a word stands out."""
        rows = [row.cells for row in self.typical if len(row.cells) >= self.width]
        columns = {at: [cells[at] for cells in rows] for at in range(min(self.width, HEAD_COLUMNS))}
        typed = [at for at, cells in columns.items() if sum(map(self.is_value, cells)) >= sum(map(self.is_word, cells))]
        return [at for at in typed if any(columns[at])] or ([] if self.expected.cells == "new" else typed)

    def body(self, line: int) -> Body:
        if line not in self._bodies:
            self._bodies[line] = self._numeric_body(line) or self._text_body(line)
        return self._bodies[line]

    def spellings(self, body: Body, columns: list[int]) -> Text:
        if body.text is not None:
            return body.text[:, columns]
        lines, delimiter = self._lines(int(body.lines[0])), self.delimiter.strip(SPACES) or None
        return np.asarray(np.strings.strip(np.loadtxt(lines, TEXT, None, delimiter, usecols=columns)))

    def _numeric_body(self, line: int) -> Body | None:
        """NumPy's reader is several times faster, but keeps neither spellings nor blank lines."""
        if self.expected.labels or self.expected.labels_of(0) or self.delimiter == WIDE_SPACES:
            return None
        count = self.text.count("\n", 0, self._end) + 2 - line
        if count < 1:
            return None
        delimiter = None if self.delimiter == SPACES else self.delimiter
        try:
            numbers = np.loadtxt(self._lines(line), delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        if numbers.shape != (count, self.width) or (np.abs(numbers) >= EXACT_INTEGERS).any():
            return None
        return Body(numbers, np.arange(line, line + count))

    def _text_body(self, line: int) -> Body:
        records, width = self._records(line), self.width
        blocks: list[Text] = [np.empty(0, dtype=TEXT)]
        lines = [np.empty(0, dtype=np.int64)]
        while rows := list(islice(records, 2**13 // width + 1)):
            numbers = np.arange(line, line + len(rows))
            line += len(rows)
            cells = list(map(str.strip, chain.from_iterable(rows)))
            if set(map(len, rows)) != {width} or "#" in "".join(cells[::width]):
                kept = {at: row for at, row in zip(numbers.tolist(), rows, strict=True) if self._is_row(row, at)}
                numbers = np.array(list(kept), dtype=np.int64)
                cells = [cell.strip() for at, row in kept.items() for cell in self._to_width(row, at)]
            blocks.append(np.array(cells, dtype=TEXT))
            lines.append(numbers)
            limits.check_cells((line - 1, width), self.name)
        return Body(np.concatenate(blocks).reshape(-1, width), np.concatenate(lines))

    def _is_row(self, cells: list[str], line: int) -> bool:
        if not self._is_comment(cells):
            return self.width == 1 or len(cells) >= self.width or bool("".join(cells).strip())
        if len(cells) == self.width and cells[0] != "#" and 0 not in self.typed:
            hint = "put quotes around its first cell if it is data, and else delete it"
            raise self.ambiguity(f"row {line} is a comment", f"{quote(cells[0])} is a name", hint)
        return False

    def _is_comment(self, cells: list[str]) -> bool:
        if not cells or cells[0] in self._labels:
            return False
        return cells[0].startswith("# ") or (cells[0] == "#" and (self.delimiter == SPACES or len(cells) == 1))

    def _to_width(self, cells: list[str], line: int) -> list[str]:
        width = self.width
        if len(cells) >= width and not "".join(cells[width:]).strip():
            return cells[:width]
        if width == 1 and not cells:
            return [""]
        # Some rows may end in a spare delimiter while others do not.
        if len(cells) == width - 1 and not any(any(row.cells[width - 1 :]) for row in self.head):
            return [*cells, ""]
        short = "write `NA` in each missing cell" if self.delimiter.isspace() else "fill a short one with empty cells"
        hint = "put quotes around a cell that holds the delimiter" if len(cells) > width else short
        message = f"{self.name}, row {line}: this row has {plural(len(cells), 'cell')} but others have {width}"
        raise ModelError(f"{message}, so the table for `{self.expected.declaration}` is ragged", None, hint)

    def _records(self, line: int) -> Iterator[list[str]]:
        lines = self._lines(line)
        if self.delimiter in (SPACES, WIDE_SPACES):
            lines = (text.strip().replace("\t", "  ") for text in lines)
        if self.delimiter == WIDE_SPACES:
            lines = (re.sub("  +", WIDE_SPACES, text) for text in lines)
        elif self.delimiter != SPACES and '" ' in self.text:
            padding = re.compile(rf'(?<=[^"{self.delimiter} ]") +(?=[{self.delimiter}]|$)')
            lines = (padding.sub("", text) for text in lines)
        if '"#' in self.text:  # a quoted # starts no comment, and the space that marks it is stripped later
            lines = (re.sub(r'^ *"#', '" #', text) for text in lines)
        # Without `strict`, a quote that is never closed swallows the rows below it.
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        done = 0
        try:
            for cells in reader:
                done = reader.line_num
                yield cells
        except csv.Error as error:
            fault = "a cell is too long" if "limit" in str(error) else "a quote is out of place, or never closed"
            raise ModelError(
                f"{self.name}, row {line + done}: cannot split this row, for `{self.expected.declaration}`: {fault}",
                None,
                'check its quotes; a quote inside a quoted cell is written twice, as ""',
            ) from None

    def _lines(self, first: int) -> Iterator[str]:
        return islice(chain.from_iterable(map(io.StringIO, _blocks(self.text, self._end))), first - 1, None)


def plausible_sheets(text: str, name: str, expected: Expected) -> list[Sheet]:
    """The text split at its likeliest delimiter, then at others that also leave sensible cells."""
    sheets, errors = {}, []
    for delimiter in ("\t", ";", ",", "|", SPACES, WIDE_SPACES, WHOLE_LINE):
        try:
            sheets[delimiter] = Sheet(text, name, delimiter, expected)
        except ModelError as error:
            if delimiter == WHOLE_LINE or delimiter in text:
                errors.append(error)
    lines = sheets.pop(WHOLE_LINE, None)
    splitting = [sheet for sheet in sheets.values() if sheet.width > 1]
    is_column = expected.shape is not None and (len(expected.shape) < 2 or expected.shape[1] == 1)
    if not splitting:
        if lines is None or (errors and expected.length_of(1)):
            raise errors[0]
        # In a table of several columns, a stray comma is a ragged row and no decimal comma.
        return [lines if is_column or expected.shape is None else sheets.get(",", lines)]
    if splitting[0].delimiter == "," and SPACES in sheets and _has_decimal_commas(sheets[SPACES]):
        splitting.sort(key=lambda sheet: sheet.delimiter == ",")
    best, *others = splitting
    if best.delimiter == "\t" and name.lower().endswith(".tsv"):
        return [best]
    spaced_names = best.delimiter == SPACES and any(map(best.words, best.typical))
    if lines and is_column:
        if (
            spaced_names
            and expected.cells == "new"
            and 0 not in best.typed
            and sum(row.filled for row in lines.head) > 1
        ):
            return [lines, best]
        others.append(lines)
    return [best, *(other for other in others if spaced_names or not any(map(other.words, other.typical)))]


def _has_decimal_commas(sheet: Sheet) -> bool:
    cells = [cell for row in sheet.typical for cell in row.cells[:HEAD_COLUMNS] if "," in cell]
    joined_names = any("," in word[:-1] for row in sheet.head for word in sheet.words(row))
    return sheet.width > 1 and all(map(is_number, cells)) and not joined_names


def _end(text: str, delimiter: str) -> int:
    """Where the last line ends that is not blank. Where tabs part the cells, a line of them is a row."""
    end = len(text)
    while end and text[end - 1].isspace() and not text[end - 1] == delimiter == "\t":
        end -= 1
    return stop if (stop := text.find("\n", end)) >= 0 else len(text)


def _blocks(text: str, end: int) -> Iterator[str]:
    """The text in pieces, since StringIO takes four bytes a character."""
    start = 0
    while start < end:
        stop = text.find("\n", start + 2**16, end) + 1 or end
        yield text[start:stop]
        start = stop
