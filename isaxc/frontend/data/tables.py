"""Text tables: every plausible reading is tried, and the declaration settles which one is meant."""

import unicodedata

import numpy as np

from isaxc.diagnostics import ModelError
from isaxc.frontend.data.declared import AmbiguityError, Array, Expected, ShapeError
from isaxc.frontend.data.layouts import layouts
from isaxc.frontend.data.readings import Reading, ambiguity
from isaxc.frontend.data.sheets import WHOLE_LINE, Sheet, plausible_sheets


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
            if not pick and _is_lone_pair(sheet, array) and _is_one_number(sheets[-1]):
                hint = "write a decimal point, put each number on its own line, or declare the length"
                raise ambiguity(sheet, "its comma separates two numbers", "it is a decimal comma", hint)
            return array
    raise errors[0]


def _read_sheet(sheet: Sheet, pick: str | None, errors: list[ModelError]) -> Array | None:
    try:
        groups = layouts(sheet, pick)
    except ModelError as error:
        errors.append(error)
        return None
    for group in groups:
        fits = []
        for layout in group:
            try:
                fits.append((layout, Reading(sheet, layout, pick).array()))
            except AmbiguityError:
                raise
            except ModelError as error:
                errors.append(error)
        if len(fits) > 1:
            (first, one), (second, other) = fits
            if one.members != other.members or not np.array_equal(one.values, other.values, equal_nan=True):
                hint = f'declare its lengths, or pick columns by a header\'s names, as in "{sheet.name}:a,b"'
                raise ambiguity(sheet, first.description, second.description, hint)
        if fits:
            return fits[0][1]
    return None


def _is_lone_pair(sheet: Sheet, array: Array) -> bool:
    return sheet.delimiter == "," and sheet.expected.cells == "real" and array.values.shape == (2,)


def _is_one_number(sheet: Sheet) -> bool:
    array = _read_sheet(sheet, None, []) if sheet.delimiter == WHOLE_LINE else None
    return array is not None and array.values.size == 1
