"""Rows and cells of a table that would pass for data, but change what it holds."""

import re

import numpy as np
from numpy.typing import NDArray

from isaxc.data.declared import find_name, quote
from isaxc.data.sheets import Body, Sheet
from isaxc.data.spelling import Text, decimal_mark, parse_numbers
from isaxc.diagnostics import ModelError

_SUMMARY = re.compile(r"(grand ?|sub-?)?totals?\b.*|(sum|summe|gesamt|total[et]|average|avg|mean|median):?", re.I)
# Such as 007 or 1e3. Each pattern starts with a plain character, which makes the search fast.
_ID_SPELLINGS = (r"0(?<![\d.]0)(?<![eE][-+]0)\d", r"e\d", r"E\d")
_MOST_SUMMED_ROWS = 10_000


def refuse_stray_rows(sheet: Sheet, body: Body, names: tuple[str, ...], columns: list[int]) -> None:
    """A header that is repeated, or a summary, which is known by its label or else by its sums."""
    if (text := body.text) is None:
        return
    expected, is_new = sheet.expected, sheet.expected.cells == "new"
    again = np.flatnonzero(text[:, columns[0]] == names[columns[0]]).tolist() if is_new and any(names) else []
    found = [(row, "this repeats the header") for row in again if tuple(text[row]) == names]
    for row in (0, -3, -2, -1) if len(text) > 2 else (-1,):
        label = next(filter(sheet.is_word, text[row, :2].tolist()), "")
        is_summary = _SUMMARY.fullmatch(label) and not find_name(label, expected.labels_of(0))
        if is_summary and not (is_new and len(columns) > 1 and np.count_nonzero(text[:, columns] == label) > 1):
            found.append((row, f"{quote(label)} marks a row of totals"))
    if len(text) <= _MOST_SUMMED_ROWS and len(text) != expected.length_of(0) and _ends_in_sums(text):
        found.append((-1, "this is a row of totals"))
    for row, problem in found:
        message = f"{sheet.name}, row {body.lines[row]}: {problem}, which is not data for `{expected.declaration}`"
        raise ModelError(message, None, "delete the row; if it is data, move it away from the table's ends")


def _ends_in_sums(text: Text) -> bool:
    """Two columns, of three terms or more, hardly add up by chance."""
    numbers = parse_numbers(text, decimal_mark(text[-9:].ravel().tolist()) or ".")
    above = np.nan_to_num(numbers[:-1], posinf=0, neginf=0)
    sums = np.isclose(above.sum(axis=0), numbers[-1], 1e-4, 0) & (np.count_nonzero(above, axis=0) > 2)
    return bool(np.isnan(numbers[-1, :2]).any() and sums.sum() >= 2)


def refuse_merged_ids(sheet: Sheet, body: Body, columns: list[int], numbers: NDArray[np.float64]) -> None:
    """1.1 and 1.10 are one number, but may be two ids. 2 and 2.0 are one, as pandas writes a column with gaps."""
    if not ((np.floor(numbers) < numbers).any() or _has_id_spelling(sheet.text)):
        return
    text = sheet.spellings(body, columns)
    if not np.ptp(np.strings.str_len(text)) and np.strings.isdecimal(text).all():  # all are padded to one length
        return
    words, seen = np.unique(text, sorted=False), dict[float, str]()
    for word, number in zip(words, parse_numbers(words, decimal_mark(words) or ".").tolist(), strict=True):
        if (other := seen.setdefault(number, word)) != word and (number % 1 or _has_id_spelling(f"{word} {other}")):
            hint = "spell one number one way; to keep ids apart, put a letter before each"
            raise sheet.ambiguity(f"{quote(word)} and {quote(other)} are one number", "they are two ids", hint)


def _has_id_spelling(text: str) -> bool:
    return any(re.search(pattern, text) for pattern in _ID_SPELLINGS)
