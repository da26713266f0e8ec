"""Where a table's title and header end, and its data starts."""

import difflib
import re
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from isaxc.frontend.data.declared import are_labels, find_name, fold
from isaxc.frontend.data.sheets import HEAD_COLUMNS, SPACES, WHOLE_LINE, Row, Sheet
from isaxc.frontend.data.spelling import MISSING, is_number

# Over a table of names, only its own words can show that the first row is a header.
_HEADER_WORD = re.compile(
    r"(source|target|src|dst|dest|destination|origin|from|to|head|tail|parent|child|start|end|left|right"
    r"|first|second|(from|to|source|target)?(node|vertex|site|id)(id)?[ab]?|name|label|weight|[uvij]|)\d?"
)
# Whatever wrote 2.0, or every digit of a float, would have written a value of 0 as 0.0.
_PRINTED_FLOAT = re.compile(r"[.,](0|\d{15,})$")


@dataclass(frozen=True)
class Layout:
    """The data starts at `line`, below a header of `names`, if it has one."""

    line: int
    names: tuple[str, ...]
    description: str


def layouts(sheet: Sheet, pick: str | None) -> list[list[Layout]]:
    """Groups of equally likely layouts. A later group counts only if no earlier layout fits."""
    rows = [row for row in sheet.head if row.filled]
    if not rows:
        return [[Layout(1, (), "every cell is missing")]]
    if pick and (header := _row_with_names(sheet, rows, pick)):
        return [[_below(header, sheet)]]
    typed = _typed_columns(sheet)
    lead = list(takewhile(lambda row: not _is_data(row, sheet, typed), rows))
    for row in rows[: len(lead) + 1]:
        if _has_axis_labels(row, sheet):
            return [[_below(row, sheet), *([] if sheet.words(row) else [_from(row, sheet)])]]
    header = _header(lead, sheet, typed)
    first = header or next((row for row in rows if not _is_title(row, sheet, typed)), rows[-1])
    if sheet.expected.cells == "new" and (header or not typed):
        return _over_names(first, sheet)
    if header is None:
        return _without_words(first, sheet)
    if _may_be_mistyped_data(header, sheet, typed):
        return [[_from(header, sheet)], *([[_below(header, sheet)]] if sheet.expected.length_of(0) else [])]
    return _under_words(header, sheet)


def _below(header: Row, sheet: Sheet) -> Layout:
    names = ("", *header.cells) if _lacks_index_name(header, sheet) else header.cells
    names = (*names, *[""] * sheet.width)[: sheet.width]
    return Layout(header.line + 1, names, f"row {header.line} is a header")


def _from(first: Row, sheet: Sheet) -> Layout:
    """No header. Rows of empty cells above may be data too, unless they follow a title."""
    above = [row for row in sheet.head if row.line < first.line and len(row.cells) == sheet.width]
    has_title = any(row.filled for row in sheet.head if row.line < first.line)
    names = sheet.comment if len(sheet.comment) == sheet.width else ()
    return Layout(above[0].line if above and not has_title else first.line, names, f"row {first.line} is data")


def _row_with_names(sheet: Sheet, rows: list[Row], pick: str) -> Row | None:
    words = [word.strip() for word in pick.split(",")]
    if all(word.isdecimal() and len(word) < 10 and int(word) <= sheet.width for word in words):
        return None
    named = [
        row
        for row in rows
        if _spans(row, sheet) and (find_name(pick, row.cells) or all(find_name(word, row.cells) for word in words))
    ]
    # A title may repeat a name, but it fills fewer cells than the header.
    return next((row for row in named if row.filled > 1), named[0] if named else None)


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


def _typed_columns(sheet: Sheet) -> list[int]:
    """The columns that hold numbers or declared labels, where a word stands out."""
    rows = [row.cells for row in sheet.typical if len(row.cells) >= sheet.width]
    columns = [[cells[at] for cells in rows] for at in range(min(sheet.width, HEAD_COLUMNS))]
    typed = [
        at for at, cells in enumerate(columns) if sum(map(sheet.is_value, cells)) >= sum(map(sheet.is_word, cells))
    ]
    filled = [at for at in typed if any(columns[at])]
    return filled if filled or sheet.expected.cells == "new" else typed


def _in_columns(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[at] for at in columns if at < len(row.cells) and row.cells[at]]


def _is_data(row: Row, sheet: Sheet, typed: list[int]) -> bool:
    if not sheet.words(row):
        return True
    cells = _in_columns(row, typed)
    return len(row.cells) == sheet.width and bool(cells) and not any(map(sheet.is_word, cells))


def _is_title(row: Row, sheet: Sheet, typed: list[int]) -> bool:
    if not sheet.is_word(row.cells[0] if row.cells else ""):
        return False
    prose = " " in row.cells[0] or _blank_below(row, sheet)
    if len(row.cells) != sheet.width:
        return 0 in typed or prose or row.cells[0].startswith(("#", "%"))
    if sheet.width == 1:
        return " " in row.cells[0] and _blank_below(row, sheet)
    return row.filled == 1 and (0 in typed or (prose and not typed))


def _blank_below(row: Row, sheet: Sheet) -> bool:
    return any(other.line == row.line + 1 and not other.filled for other in sheet.head)


def _has_axis_labels(row: Row, sheet: Sheet) -> bool:
    shape = sheet.expected.shape or ()
    labels = sheet.expected.labels_of(len(shape) - 1) if shape else ()
    names = [cell for cell in row.cells if cell]
    return sheet.width > 1 and _spans(row, sheet) and (are_labels(names, labels) or are_labels(names[1:], labels))


def _header(lead: list[Row], sheet: Sheet, typed: list[int]) -> Row | None:
    """The last row of words above the data, unless an earlier one cannot be a title."""
    header = None
    for row in lead:
        if typed == [0] and len(row.cells) == sheet.width and not row.cells[0]:  # over an index and names
            return row
        cells = _in_columns(row, typed)
        if not cells or not _spans(row, sheet) or any(map(sheet.is_value, cells)):
            continue
        if len(row.cells) > 1 and row.filled == 1 and row.cells[0] and not _is_one_column(sheet):
            continue
        is_title = header and (
            header.filled < row.filled
            or sheet.delimiter == SPACES
            or _blank_below(header, sheet)
            or any(" " in cell for cell in header.cells)
        )
        if header is None or is_title:
            header = row
    return header


def _is_one_column(sheet: Sheet) -> bool:
    return not any(any(row.cells[1:]) for row in sheet.typical)


def _counts_rows(header: Row, sheet: Sheet) -> bool:
    first = [row.cells[0] for row in sheet.head if row.line > header.line and row.filled]
    return any(first == [str(start + number) for number in range(len(first))] for start in (0, 1))


def _may_be_mistyped_data(header: Row, sheet: Sheet, typed: list[int]) -> bool:
    labels = [label.casefold() for label in sheet.expected.labels]

    def is_suspect(cell: str) -> bool:
        near = difflib.get_close_matches(cell.casefold(), labels, n=2, cutoff=0.75)
        is_name = re.match(r"(?!#[A-Z/0]+[!?]|None$)[^\w$€£]*[^\W\d]", cell)
        return not is_name or len(near) == 1 or cell.casefold() in labels

    return all(is_suspect(cell) for cell in _in_columns(header, typed) or header.cells if cell not in MISSING)


def _under_words(header: Row, sheet: Sheet) -> list[list[Layout]]:
    below = _below(header, sheet)
    following = next((row for row in sheet.head if row.line > header.line and row.filled), header)
    as_title = Layout(following.line, (), f"row {header.line} is a title")
    # Two names over 1,5 show two columns and no decimal comma.
    if sheet.delimiter == WHOLE_LINE and all("," in row.cells[0] for row in (header, *sheet.typical)):
        return [[_from(header, sheet)]]
    if _lacks_index_name(header, sheet):
        return [[as_title, below]]
    is_first = not any(row.filled and row.line < header.line for row in sheet.head)
    if sheet.width == 1 and is_first and " " in header.cells[0] and _blank_below(header, sheet):
        return [[Layout(below.line, below.names, f"row {below.line} is a missing cell"), as_title]]
    return [[below]]


def _without_words(first: Row, sheet: Sheet) -> list[list[Layout]]:
    """The first row is data, unless it is the header 0, 1, 2, ... that pandas gives unnamed columns."""
    plain, below = _from(first, sheet), _below(first, sheet)
    numbers = tuple(map(str, range(sheet.width)))
    if sheet.width > 1 and first.cells in (("", *numbers[:-1]), numbers[:-1]):
        if _counts_rows(first, sheet):
            return [[below], [plain]]
        return [[plain, below] if first.cells[0] == "" else [plain]]
    rest = [cell for row in sheet.head if row.line > first.line for cell in row.cells[:HEAD_COLUMNS] if cell]
    if first.cells == numbers and rest:
        if all(cell in sheet.expected.labels and not is_number(cell) for cell in rest):
            return [[below]]
        # An edge list may well start with 0, 1, so this needs more evidence than the declared length.
        all_decimal = all("." in cell or "," in cell for cell in rest)
        if all_decimal and (sheet.width > 1 or any(map(_PRINTED_FLOAT.search, rest))):
            return [[plain, below]]
        if all_decimal or sheet.width > 2 + (sheet.expected.cells != "real"):
            return [[plain], [below]]
    if sheet.width == 1 and not sheet.head[0].filled:
        return [[plain], [Layout(sheet.head[0].line, (), "the blank lines at the top are missing cells")]]
    return [[plain]]


def _over_names(first: Row, sheet: Sheet) -> list[list[Layout]]:
    """Any word may be a member of a new domain, so a header shows only by being unlike the rest."""
    plain, below = _from(first, sheet), _below(first, sheet)
    names = [name for name in first.cells[:HEAD_COLUMNS] if name]
    is_usual = all(_HEADER_WORD.fullmatch(fold(name)) for name in names)
    if first == sheet.head[-1] or not _spans(first, sheet):
        return [[below if is_usual and sheet.width > 1 and len("".join(names)) > len(names) else plain]]
    text = sheet.body(below.line).text
    if text is None or not any(sheet.words(row) for row in sheet.head if row.line > first.line):
        return _under_words(first, sheet)
    if any(np.any(text == name) for name in names):
        return [[plain]]
    if is_usual or _typed_columns(sheet) or not first.cells[0]:
        return [[below], [plain]]
    forms = {_form(cell) for row in sheet.head if row.line > first.line for cell in row.cells[:HEAD_COLUMNS]}
    if all(_form(name) in forms for name in names):
        return [[plain], [below]]
    return [[plain, below]]


def _form(name: str) -> str:
    """What n1 and n27 have in common, or a and b."""
    return "a" if len(name) == 1 else re.sub(r"\d+", "0", name)
