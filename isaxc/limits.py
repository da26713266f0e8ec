"""The stated limits on a model and its data, each refused before anything of that size is made."""

import math
from collections.abc import Sequence

from isaxc.diagnostics import ModelError, Span

MODEL_CHARACTERS = 2**23
NESTING = 100  # of expressions, with their lets written out; every later stage recurses this deep
EXPRESSION_PARTS = 250_000  # likewise with the lets written out
AXES = 12
INDICES = 24  # in scope at once; NumPy broadcasts at most 32 axes
SITES = 2**31 - 1
LISTED_SITES = 2**26  # where they form no lattice
NATIVE_CELLS = 2**25  # sites times values, where sites go one by one
DOMAIN = 2**22  # in one domain, and in all the ranges that a model lists
ARRAY_CELLS = 2**28  # in one array, and in all those of a declared size
TERMS = 2**34  # in one statement; a uniform lattice lists none of them
LISTED_TERMS = 2**28
AUTOMATON_STATES = 100_000
AUTOMATON_MOVES = 2**24  # states times values
PATTERN_CHARACTERS = 50_000
SCAN_POINTS = 100_000

MIB = 2**20
TEXT_BYTES = 512 * MIB
UNPACKED_TEXT_BYTES = 128 * MIB
JSON_BYTES = 128 * MIB
BINARY_BYTES = 2048 * MIB
PIXELS = 2**26
FILE_AXES = 32


class LimitError(ModelError):
    """Nothing is checked after one, since reaching a limit takes time."""


def require_within(count: int, limit: int, what: str, span: Span | None, hint: str | None = None) -> None:
    if count > limit:
        shown = f"{count:,}" if count < 10**18 else "over 10^18"
        message = f"this needs {shown} {what}, and the limit is {limit:,}"
        raise LimitError(message, span, hint or "check the sizes and ranges that it uses")


def check_bytes(size: int, limit: int, what: str, hint: str | None = None) -> None:
    if size > limit:
        message = f"{what} takes {math.ceil(size / MIB):,} MiB, over the limit of {limit // MIB:,} MiB"
        raise ModelError(message, None, hint)


def check_cells(shape: Sequence[int], what: str) -> None:
    if len(shape) > FILE_AXES:
        raise ModelError(f"{what} has more than {FILE_AXES} axes")
    if (cells := math.prod(max(length, 1) for length in shape)) > ARRAY_CELLS:
        raise ModelError(f"{what} has {cells:,} cells, over the limit of {ARRAY_CELLS:,}")


def too_deep(span: Span) -> ModelError:
    hint = "write it with a reduction such as `sum(... for ...)`, or with a table of data"
    return ModelError(f"this is nested more than {NESTING} deep", span, hint)
