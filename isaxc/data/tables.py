"""Text tables: every plausible reading is tried, and the declaration settles which one is meant."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from isaxc.data.declared import AmbiguityError, Array, Expected, ShapeError
from isaxc.data.layouts import layouts
from isaxc.data.readings import Reading
from isaxc.data.sheets import WHOLE_LINE, Sheet, plausible_sheets
from isaxc.diagnostics import ModelError


def read_table(text: str, name: str, pick: str | None, expected: Expected) -> Array:
    if len(expected.shape or ()) > 2:
        hint = "save an array of three axes or more as .npy, .npz or JSON"
        raise ShapeError(f"{name} is a table, but `{expected.declaration}` has more than two axes", None, hint)
    # An accented letter has two encodings, which must not make two labels.
    sheets = plausible_sheets(unicodedata.normalize("NFC", text), name, expected)
    if not any(row.cells for row in sheets[0].head):
        raise ModelError(f"{name} is empty, but `{expected.declaration}` needs data")
    errors: list[ModelError] = []
    for sheet in sheets:
        if sheet.delimiter == WHOLE_LINE and sheet is not sheets[0] and pick and pick.isdecimal():
            continue
        if array := _read_sheet(sheet, pick, errors):
            is_pair = sheet.delimiter == "," and expected.cells == "real" and array.values.shape == (2,) and not pick
            other = _read_sheet(sheets[-1], None, []) if is_pair and sheets[-1].delimiter == WHOLE_LINE else None
            if other and other.values.size == 1:
                hint = "write a decimal point, put each number on its own line, or declare the length"
                raise sheet.ambiguity("its comma separates two numbers", "it is a decimal comma", hint)
            return array
    raise errors[0]


def _read_sheet(sheet: Sheet, pick: str | None, errors: list[ModelError]) -> Array | None:
    fits = {}
    with _noting(errors):
        for layout in layouts(sheet, pick):
            with _noting(errors):
                fits[layout.description] = Reading(sheet, layout, pick).array()
    if len(fits) > 1 and len({(array.members, array.values.tobytes()) for array in fits.values()}) > 1:
        hint = f'give it one header, of names, and pick by them, as in "{sheet.name}:a,b"; or declare its lengths'
        raise sheet.ambiguity(min(fits), max(fits), hint)
    return next(iter(fits.values()), None)


@contextmanager
def _noting(errors: list[ModelError]) -> Iterator[None]:
    try:
        yield
    except AmbiguityError:
        raise
    except ModelError as error:
        errors.append(error)
