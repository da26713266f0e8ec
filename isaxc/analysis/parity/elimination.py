"""Solves sparse equations over GF(2) by structured Gaussian elimination (LaMacchia and Odlyzko, 1990).

An equation with one unknown site gives that site. When there is none, some site is named as a *symbol*, and is then
known too. Only the few equations that are left over go to dense elimination. A site's value is a whole number whose
bit 0 is a constant, and whose other bits are the symbols that add to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import xor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.model.objects import Ints
lazy from isaxc.analysis.parity.equations import Equations

Words = NDArray[np.uint64]


@dataclass(frozen=True)
class Solutions:
    """A site's bit is the parity of its row of `generator`, masked by a word whose bit 0 is set.

    The other bits of that word are free. Some columns are all 0, and exactly `freedom` are not.
    """

    generator: Words  # [sites, words]
    freedom: int


def parity_rows(generator: Words, members: Any) -> Words:
    """The row that the parity of each set of sites would have."""
    totals = np.bitwise_xor.accumulate(generator[np.append(0, members.indices)], axis=0)
    return np.asarray(totals[members.indptr[1:]] ^ totals[members.indptr[:-1]])


def solve(equations: Equations, fixed: Ints) -> Solutions | None:
    """`fixed` has each site's bit, or -1. It gives None if the equations contradict each other."""
    members, odd = _lists(equations.members), equations.odd.astype(int).tolist()
    steps = list(_peeled(members, _lists(equations.members.tocsc()), (fixed >= 0).tolist()))

    def substituted(symbols: Iterator[int]) -> list[int]:
        values = np.maximum(fixed, 0).tolist()
        for site, giver in steps:  # until then the site's own value is 0
            values[site] = next(symbols) if giver < 0 else total(values, giver)
        return values  # type: ignore[no-any-return]

    def total(values: Sequence[int], equation: int) -> int:
        return int(reduce(xor, map(values.__getitem__, members[equation]), odd[equation]))

    count = sum(giver < 0 for _, giver in steps)
    values, used = substituted(2 << k for k in range(count)), {giver for _, giver in steps}
    pivots: dict[int, int] = {}  # by the place of the highest bit
    for row in (total(values, equation) for equation in range(len(odd)) if equation not in used):
        while (top := row.bit_length() - 1) in pivots:
            row ^= pivots[top]
        if row == 1:
            return None
        if row:
            pivots[top] = row
    solved = _back_substituted(pivots)
    values = substituted(solved.get(k, 1 << k) for k in range(1, count + 1))
    words = count // 64 + 1
    packed = np.frombuffer(b"".join(value.to_bytes(8 * words, "little") for value in values), "<u8")
    return Solutions(packed.reshape(len(values), words), count - len(pivots))


def _lists(matrix: Any) -> list[list[int]]:
    entries = matrix.indices.tolist()
    return [entries[start:end] for start, end in pairwise(matrix.indptr.tolist())]


def _peeled(members: list[list[int]], uses: list[list[int]], is_known: list[bool]) -> Iterator[tuple[int, int]]:
    """Each site that is not fixed, with the equation that gives it, or with -1 if it is a symbol."""
    unknown = [sum(not is_known[site] for site in own) for own in members]
    singles, pairs = ([k for k, left in enumerate(unknown) if left == wanted] for wanted in (1, 2))
    others = (site for own in (*sorted(members, key=len), range(len(uses))) for site in own if not is_known[site])
    while True:
        if singles or pairs:
            equation = (singles or pairs).pop()
            if not unknown[equation]:
                continue
            site = max((site for site in members[equation] if not is_known[site]), key=lambda site: len(uses[site]))
            yield site, equation if unknown[equation] == 1 else -1
        elif (site := next(others, -1)) < 0:
            return
        else:
            yield site, -1
        is_known[site] = True
        for equation in uses[site]:
            unknown[equation] -= 1
            if 0 < unknown[equation] < 3:
                (singles if unknown[equation] == 1 else pairs).append(equation)


def _back_substituted(pivots: dict[int, int]) -> dict[int, int]:
    """Each symbol that leads a row, in terms of those that lead none."""
    solved, leading = dict[int, int](), 0
    for top in sorted(pivots):
        row = pivots[top] ^ 1 << top
        while left := row & leading:
            place = left.bit_length() - 1
            row ^= solved[place] ^ 1 << place
        solved[top], leading = row, leading | 1 << top
    return solved
