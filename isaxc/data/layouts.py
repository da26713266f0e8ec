"""Where a table's title and header end, and its data starts."""

import difflib
import re
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from isaxc.data.declared import are_labels, find_name, fold, names_axis
from isaxc.data.sheets import HEAD_COLUMNS, SPACES, WHOLE_LINE, Row, Sheet
from isaxc.data.spelling import FAILED, MISSING, is_number

# Over a table of names, only its own words can show that the first row is a header.
_HEADER_WORD = re.compile(
    r"(source|target|src|dst|dest|destination|origin|from|to|head|tail|parent|child|start|end|left|right"
    r"|first|second|(from|to|source|target)?(node|vertex|site|id)(id)?[ab]?|name|label|weight|[uvij]|)\d?"
)


@dataclass(frozen=True)
class Layout:
    """The data starts at `line`, below a header of `names`, if it has one."""

    line: int
    names: tuple[str, ...]
    description: str


def layouts(sheet: Sheet, pick: str | None) -> list[Layout]:
    """The one layout that the table shows, or two between which only the declaration can choose."""
    rows = [row for row in sheet.head if row.filled]
    if not rows:
        return [Layout(1, (), "every cell is missing")]
    if pick and (header := _row_with_names(sheet, rows, pick)):
        return [_below(header, sheet)]
    lead = list(takewhile(lambda row: not _is_data(row, sheet), rows))
    for row in rows[: len(lead) + 1]:
        names = [cell for cell in row.cells if cell]
        if sheet.width > 1 and _spans(row, sheet) and any(_are_keys(names[at:], sheet) for at in (0, 1)):
            return [_below(row, sheet), *([] if sheet.words(row) else [_from(row, sheet)])]
    header = _header(lead, sheet)
    first = header or next((row for row in rows if not _is_title(row, sheet)), rows[-1])
    rest = [row.cells for row in rows if row.line > first.line]
    if not sheet.words(first):
        return _under_numbers(first, rest, sheet)
    if sheet.expected.cells == "new" and (not sheet.typed or (header and any(map(sheet.words, sheet.typical)))):
        return _over_names(first, rest, sheet)
    as_title = Layout(rows[-len(rest)].line, (), f"row {first.line} is a title")
    if header is None and rest and sheet.width > 1 and not FAILED.fullmatch(first.cells[0]):
        if first.filled == 1:
            return [_from(first, sheet), as_title]
        # pandas puts the name of an index before its header 0, 1, 2, ...
        if first.cells[1:] == tuple(map(str, range(sheet.width - 1))) and "." in "".join(rest[0][1:]):
            return [_from(first, sheet), _below(first, sheet)]
    if header is None or all(_may_be_data(cell, sheet) for cell in _typed_cells(header, sheet)):
        return [_from(first, sheet)]
    # Two names over 1,5 show two columns and no decimal comma.
    if sheet.delimiter == WHOLE_LINE and all("," in row.cells[0] for row in (header, *sheet.typical)):
        return [_from(header, sheet)]
    is_lone_title = sheet.width == 1 and header is rows[0] and sheet.is_blank(header.line + 1)
    if rest and (
        (is_lone_title and not find_name(sheet.expected.name, header.cells)) or _lacks_index_name(header, sheet)
    ):
        return [as_title, _below(header, sheet)]
    return [_below(header, sheet)]


def _below(header: Row, sheet: Sheet) -> Layout:
    names = ("", *header.cells) if _lacks_index_name(header, sheet) else header.cells
    names = (*names, *[""] * sheet.width)[: sheet.width]
    return Layout(header.line + 1, names, f"row {header.line} is a header")


def _from(first: Row, sheet: Sheet) -> Layout:
    """No header. Rows of empty cells above may be data too, unless they follow a title."""
    above = [row for row in sheet.head if row.line < first.line]
    empty = [row.line for row in above if len(row.cells) == sheet.width and not any(row.filled for row in above)]
    comment = sheet.comment.cells if len(sheet.comment.cells) == sheet.width else ()
    if 0 not in sheet.typed and any(map(sheet.is_value, comment[1:])):
        empty.append(sheet.comment.line)  # it may be a row whose name starts with #
    return Layout(min(empty, default=first.line), comment, f"row {first.line} is data")


def _row_with_names(sheet: Sheet, rows: list[Row], pick: str) -> Row | None:
    words = [word.strip() for word in pick.split(",")]
    if all(word.isdecimal() and len(word) < 10 and int(word) <= sheet.width for word in words):
        return None
    named = [row for row in rows if find_name(pick, row.cells) or all(find_name(word, row.cells) for word in words)]
    # A title may repeat a name, but it fills fewer cells than the header.
    return min((row for row in named if _spans(row, sheet)), key=lambda row: row.filled == 1, default=None)


def _spans(row: Row, sheet: Sheet) -> bool:
    """Whether a row has the width of a header."""
    if len(row.cells) == sheet.width - 1:
        return _lacks_index_name(row, sheet) or not any(other.cells[-1] for other in sheet.typical)
    return len(row.cells) >= sheet.width and not any(row.cells[sheet.width :])


def _lacks_index_name(header: Row, sheet: Sheet) -> bool:
    """R, and pandas when it prints, put no name over the index. One name over 1,5 is a decimal comma."""
    if len(header.cells) != sheet.width - 1 or (sheet.delimiter, sheet.width) == (",", 2):
        return False
    is_indexed = _counts_rows(header, sheet) or bool(sheet.expected.labels_of(0))
    return is_indexed and any(row.cells[-1] for row in sheet.typical)


def _counts_rows(header: Row, sheet: Sheet) -> bool:
    first = [row.cells[0] for row in sheet.head if row.line > header.line and row.filled]
    return any(first == [str(start + number) for number in range(len(first))] for start in (0, 1))


def _typed_cells(row: Row, sheet: Sheet) -> list[str]:
    return [row.cells[at] for at in sheet.typed if at < len(row.cells) and row.cells[at]]


def _is_data(row: Row, sheet: Sheet) -> bool:
    cells = _typed_cells(row, sheet)
    return not sheet.words(row) or (
        len(row.cells) == sheet.width and bool(cells) and not any(map(sheet.is_word, cells))
    )


def _is_title(row: Row, sheet: Sheet) -> bool:
    if not sheet.is_word(text := row.cells[0]) or FAILED.fullmatch(text):
        return False
    if sheet.width == 1:
        return " " in text and sheet.is_blank(row.line + 1)
    prose = " " in text or sheet.is_blank(row.line + 1)
    if len(row.cells) != sheet.width:
        return 0 in sheet.typed or prose or text.startswith(("#", "%"))
    return row.filled == 1 and (0 in sheet.typed or (prose and not sheet.typed))


def _are_keys(names: list[str], sheet: Sheet) -> bool:
    axis = len(sheet.expected.shape or ()) - 1
    labels = sheet.expected.labels_of(axis)
    return are_labels(names, labels) if labels else len(names) > 1 and names_axis(names, axis, sheet.expected)


def _header(lead: list[Row], sheet: Sheet) -> Row | None:
    """The last row of words above the data, unless an earlier one cannot be a title."""
    header = None
    for row in lead:
        if sheet.typed == [0] and len(row.cells) == sheet.width and not row.cells[0]:  # over an index and names
            return row
        cells = _typed_cells(row, sheet)
        is_lone = len(row.cells) > 1 and row.filled == 1 and bool(row.cells[0])
        if not cells or is_lone or not _spans(row, sheet) or any(map(sheet.is_value, cells)):
            continue
        is_apart = header and (sheet.delimiter == SPACES or sheet.is_blank(header.line + 1))
        if header is None or is_apart or header.filled < row.filled or " " in "".join(header.cells):
            header = row
    return header


def _may_be_data(cell: str, sheet: Sheet) -> bool:
    """Whether a word is a failed reading, or a mistyped number or label, rather than a column's name."""
    labels = [label.casefold() for label in sheet.expected.labels]
    near = difflib.get_close_matches(cell.casefold(), labels, n=2, cutoff=0.75)
    is_name = re.match(r"[^\w$€£]*[^\W\d]", cell) and not FAILED.fullmatch(cell) and cell not in MISSING
    return fold(cell) != fold(sheet.expected.name) and (not is_name or len(near) == 1 or cell.casefold() in labels)


def _under_numbers(first: Row, rest: list[tuple[str, ...]], sheet: Sheet) -> list[Layout]:
    """The first row is data, unless it is the header 0, 1, 2, ... that pandas gives unnamed columns."""
    plain, below, expected = _from(first, sheet), _below(first, sheet), sheet.expected
    numbers, cells = tuple(map(str, range(sheet.width))), {cell for row in rest for cell in row} - MISSING
    if sheet.width == 1 and not sheet.head[0].filled and expected.length_of(0):
        return [plain, Layout(sheet.head[0].line, (), "the blank lines at the top are missing cells")]
    if sheet.width > 1 and first.cells in (("", *numbers[:-1]), numbers[:-1]):
        return [below] if rest and _counts_rows(first, sheet) else [plain, below]
    if first.cells != numbers or not cells or not any(map(is_number, cells)):
        return [below if first.cells == numbers and cells else plain]
    if sheet.width == 1:  # a column may well start with 0, if it counts from there or holds more of them
        return [plain] if numbers in rest or _counts_rows(first, sheet) else [plain, below]
    # So may a list of edges start with 0, 1. It has no edge twice, and a longer edge has no site twice.
    are_edges = not expected.keeps_empty_rows and numbers not in rest
    if sheet.width > 2:
        distinct = all(len(sites := [*filter(str.isdecimal, row)]) == len(set(sites)) for row in rest)
        are_edges &= expected.cells in ("int", "new") and distinct and not cells.isdisjoint(numbers)
    are_whole = all(re.fullmatch(r"-?\d+" if expected.cells == "real" else r"-?\d+(\.0)?", cell) for cell in cells)
    return [plain] if are_edges and are_whole else [plain, below]


def _over_names(first: Row, rest: list[tuple[str, ...]], sheet: Sheet) -> list[Layout]:
    """Any word may be a member of a new domain, so a header shows only by being unlike the rest."""
    plain, below = _from(first, sheet), _below(first, sheet)
    names = [name for name in first.cells[:HEAD_COLUMNS] if name]
    is_usual = all(_HEADER_WORD.fullmatch(fold(name)) for name in names)
    if is_usual and sheet.width > 1 and len("".join(names)) > len(names) and (not rest or first.cells in rest):
        return [below]
    text = sheet.body(below.line).text if rest and _spans(first, sheet) else None
    if text is None or any(np.any(text == name) for name in names):
        return [plain]
    # n1 is like n27 and a is like b, and a list of such names starts with a low one.
    own, others = ({re.sub(r"^.$|\d+", "0", name) for name in row} for row in (names, rest[0] + rest[-1]))
    if own <= others and first.cells < rest[0]:
        return [plain, below] if is_usual or sheet.typed else [plain]
    return [below] if is_usual or sheet.typed or not first.cells[0] else [plain, below]
