"""A table of cases: a row for each example, under a header of the names that its columns give values to."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from isaxc.data.columns import Columns
from isaxc.data.declared import Array, Expected, find_name, fold, listing, pick_name
from isaxc.data.files import locate
from isaxc.data.sheets import Sheet
from isaxc.data.spelling import MISSING, TEXT, spell
from isaxc.diagnostics import ModelError, suggestion
lazy from isaxc.data.formats import with_table
lazy from isaxc.data.kinds import DataFile
lazy from isaxc.data.tables import INDEX_NAMES, sheets_of


@dataclass(frozen=True)
class Cases:
    """The one column of a table that holds a name's examples."""

    column: Columns

    def array(self, expected: Expected) -> Array:
        """Cells that only spell members or gaps are looked up, which is several times as quick as reading a table."""
        cells = self.column.read(0)
        if expected.cells == "member" and len(expected.shape or ()) == 1 and cells.dtype == TEXT and len(cells):
            numbers = range(len(expected.members)) if expected.labels else expected.members
            known = dict.fromkeys(MISSING, math.nan) | dict(zip(map(spell, expected.members), numbers, strict=True))
            with suppress(KeyError):
                return Array(np.fromiter(map(known.__getitem__, cells.tolist()), float, len(cells)))
        return self.column.array(None, expected)


def read_cases(reference: str, folder: Path, names: Collection[str]) -> dict[str, Cases]:
    """For each of `names` that heads a column. Any other column is an error, since it may be a misspelt name."""
    path, pick = locate(reference, folder)
    columns, pick = _columns(DataFile(path), pick, list(names))
    picked = (
        [pick_name(word.strip(), columns.names, "column", columns.source) for word in pick.split(",")] if pick else ()
    )
    found = {}
    for at in picked or range(len(columns.names)):
        heading = columns.names[at]
        if len(places := find_name(heading, known := list(names))) == 1 and known[places[0]] not in found:
            found[known[places[0]]] = Cases(columns.only([at]))
        elif places:
            raise ModelError(f"`{heading}` in {columns.source} is ambiguous", None, "give each name one exact heading")
        elif picked or not (fold(heading) in ("", "case", *INDEX_NAMES) or fold(heading).startswith("unnamed:")):
            example = ",".join([each for each in columns.names if find_name(each, known)][:8])
            hint = f'pick the columns to read, as in "{path.name}:{example}"'
            message = f"{columns.source} has the column `{heading}`, which names nothing in the model"
            raise ModelError(message, None, f"{near} Or {hint}" if (near := suggestion(heading, names)) else hint)
    if not found:
        raise _no_header(columns.source, names)
    return found


def _columns(file: DataFile, pick: str | None, names: list[str]) -> tuple[Columns, str | None]:
    # With the names as labels, a header counts as values. Columns of text then need no numbers to be split rightly.
    expected = Expected("examples", ("examples", "names"), "member", tuple(names))
    return with_table(
        file,
        pick,
        lambda columns, pick: (columns, pick),
        lambda text, name, pick, delimiter: (_under_header(sheets_of(text, name, expected, delimiter), names), pick),
    )


def _under_header(sheets: list[Sheet], names: list[str]) -> Columns:
    """The header is the first row that has the most of the names."""
    known = set(map(fold, names))
    rows = ((sheet, row) for sheet in sheets for row in sheet.head)
    sheet, header = max(rows, key=lambda each: len(known.intersection(map(fold, each[1].cells))))
    if known.isdisjoint(map(fold, header.cells)):
        raise _no_header(sheet.name, names)
    sheet.width = max(sheet.width, len(header.cells))
    lacks_index_name = len(header.cells) == sheet.width - 1 and any(row.cells[-1] for row in sheet.typical)  # as in R
    headings = (*[""] * lacks_index_name, *header.cells, *[""] * sheet.width)[: sheet.width]
    body = sheet.body(header.line + 1)
    if len(body.lines) > 1 and (body.cells[-2:] == "").all():
        hint = "delete them, or write `NA` in their cells"
        raise sheet.ambiguity("the empty rows at its end are spacers", "they are examples with no evidence", hint)
    for at in range(1, sheet.width):
        if not headings[at] and any(body.cells[:, at]):
            raise ModelError(f"{sheet.name} has no heading over column {at + 1}", None, "name it, or delete it")
    return Columns(sheet.name, headings, lambda at: body.cells[:, at], body.lines)


def _no_header(source: str, names: Collection[str]) -> ModelError:
    hint = f"head its columns with names such as {listing(list(names))}, or give one array as `NAME={source}`"
    return ModelError(f"{source} has no header that names a variable or data of the model", None, hint)
