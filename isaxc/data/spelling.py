"""How numbers and missing cells are written in text."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# Arrays of dtype TEXT, which stores short strings in place.
Text = NDArray[Any]
Mark = Literal[".", ","]

TEXT = np.dtypes.StringDType()
MISSING = frozenset({"", "NA", "NaN", "nan", "NAN", "null", "NULL", "N/A", "n/a", "#N/A", "<NA>"})
# What instruments, spreadsheets and people write where a value is lacking. Such a word does not name a column.
FAILED = re.compile(
    r"#.*[!?]|[<>].*|err(or)?\W*\d*|fail(ed|ure)?|fault|bad|invalid|missing|unknown|undefined|none|nil|null|nan|void|empty"
    r"|blank|pending|tb[acd]|time ?out|over(flow|load)|ovl|bdl|lo[dq]|n[./]?[ad]\.?|no ?(data|value)|not \w+",
    re.IGNORECASE,
)
TRUTH = {"true": 1.0, "false": 0.0}
# From here on, float64 cannot tell neighbouring integers apart.
EXACT_INTEGERS = 2**53

_CHUNK = 2**15
_GROUPING = {".": ",'’\u00a0\u202f", ",": ".'’\u00a0\u202f"}
_UNGROUP = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d?\d?([{grouping}]\d\d\d)+)([{mark}]\d+|\.)?|[{mark}]\d+)(e[+-]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, grouping in _GROUPING.items()
}
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_PLAIN = {mark: re.compile(rf"[0-9eE+\-{mark}]*") for mark in _GROUPING}


def parse_number(word: str, mark: Mark = ".") -> float:
    """The number that a word spells with this decimal mark, or NaN."""
    if word[:1].isalpha() and word[0] not in "iI":
        return math.nan
    word = word.replace("−", "-").replace("–", "-")
    if _NUMBER[mark].fullmatch(word):
        number = float(word.translate(_UNGROUP[mark]))
        return number if math.isfinite(number) else math.nan
    return float(word) if _INFINITY.fullmatch(word) else math.nan


def spell(member: str | float) -> str:
    return member if isinstance(member, str) else repr(member).removesuffix(".0")


def is_number(word: str) -> bool:
    return not (math.isnan(parse_number(word, ".")) and math.isnan(parse_number(word, ",")))


def decimal_mark(words: Iterable[str]) -> Mark | None:
    """The mark of the first number that has only one reading: 1.5 or 0,125, but not 1,234."""
    for word in words:
        if "," in word or "." in word:
            with_point, with_comma = (not math.isnan(parse_number(word, mark)) for mark in (".", ","))
            if with_point != with_comma:
                return "." if with_point else ","
    return None


def parse_numbers(text: Text, mark: Mark = ".") -> NDArray[np.float64]:
    parts = [_parse_chunk(words, mark) for words in chunks(text)]
    return np.concatenate([np.empty(0), *parts]).reshape(text.shape)


def chunks(text: Text) -> Iterator[list[str]]:
    """The cells in row-major order, so few at a time that their Python objects cost no memory."""
    flat = text.reshape(-1)
    for start in range(0, flat.size, _CHUNK):
        yield flat[start : start + _CHUNK].tolist()


def _parse_chunk(words: list[str], mark: Mark) -> NDArray[np.float64]:
    # `float` is ten times faster than the pattern, but also takes words such as 1_000.
    if _PLAIN[mark].fullmatch("".join([word for word in words if word not in MISSING])):
        try:
            numbers = np.array([math.nan if w in MISSING else float(w.replace(mark, ".")) for w in words])
            return np.where(np.isinf(numbers), np.nan, numbers)
        except ValueError:
            pass
    parsed = {word: parse_number(word, mark) for word in set(words)}
    return np.array([parsed[word] for word in words])
