"""Decodes words of a parity code: layered sum-product, and ordered statistics (Fossorier and Lin, 1995) if that fails.

A site's *loss* is its score at bit 0 less that at bit 1. Each word has a lane of the vector unit, and when one is done
the next takes its lane.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from isaxc.kernels.native.chain import Floats, HostStructure, Ints, Singles, structure_at
from isaxc.kernels.native.compiling import inlined, native

WORD_LANES = 32
CERTAIN = np.float32(128)  # the largest message, as a log ratio
SOFTNESS = np.float32(2.5)
PROPAGATE = 0
REPROCESS = 1


class Code:
    """An *edge* is one member of one check."""

    task: int
    site_count: int
    check_count: int
    word_count: int
    lane_count: int  # LLVM would unroll a loop of constant length, and then not vectorise it
    most_sweeps: int
    starts: Ints  # of each check's edges
    members: Ints
    syndromes: Ints  # [word, check]: whether its parity must be odd
    ratios: Singles  # [word, site]: the log ratio of bit 0 to bit 1, before and then after the messages
    is_legal: Ints  # [word]
    beliefs: Singles  # [site, lane]
    messages: Singles  # [edge, lane]
    parities: Singles  # [check, lane]: -CERTAIN if it must be odd
    before: Singles  # [edge of one check, lane]: the log ratio of the parity of the earlier ones
    running: Singles  # [lane], as are the next four
    is_old: Singles  # or else its messages are those of another word
    is_broken: Ints
    lane_words: Ints
    lane_sweeps: Ints
    row_size: int  # in words of 32 bits
    column_count: int  # of the sites that are not fixed
    columns: Ints  # each site's, from the likeliest to have its worse bit
    costs: Floats  # of flipping each column
    matrix: Ints  # [check, column]
    is_odd: Ints  # [check]
    pivots: Ints  # [check]: its column, or -1
    is_flipped: Ints  # [column]
    changes: Floats  # in the cost, if a column and the pivots that depend on it were flipped


code_at = structure_at(Code)


@inlined
def parity_ratio(first: Any, second: Any) -> Any:
    """The log ratio of the sum of two bits. A parabola stands in for the soft corners of log cosh."""
    both, either = abs(first + second), abs(first - second)
    near, far = max(SOFTNESS - both, np.float32(0)), max(SOFTNESS - either, np.float32(0))
    return np.float32(0.5) * (both - either) + (near * near - far * far) * (np.float32(0.25) / SOFTNESS)


@native
def take_out(beliefs: Any, messages: Any, before: Any, running: Any, is_old: Any, at: Any, lanes: int) -> None:
    """The arrays are arguments, so that LLVM knows that they do not overlap, and vectorises the loop."""
    site, edge, place = at
    for lane in range(lanes):
        cavity = beliefs[site + lane] - is_old[lane] * messages[edge + lane]
        beliefs[site + lane], before[place + lane] = cavity, running[lane]
        running[lane] = parity_ratio(running[lane], cavity)


@native
def put_in(beliefs: Any, messages: Any, before: Any, running: Any, at: Any, lanes: int) -> None:
    site, edge, place = at
    for lane in range(lanes):
        cavity, message = beliefs[site + lane], parity_ratio(before[place + lane], running[lane])
        running[lane] = parity_ratio(running[lane], cavity)
        messages[edge + lane], beliefs[site + lane] = message, cavity + message


@native
def update_checks(code: Code) -> None:
    """Each check takes its old messages out of the beliefs, and puts new ones in on the way back."""
    running, lanes = code.running, code.lane_count
    for check in range(code.check_count):
        first, end = code.starts[check], code.starts[check + 1]
        for lane in range(lanes):
            running[lane] = code.parities[check * lanes + lane]
        for edge in range(first, end):
            at = code.members[edge] * lanes, edge * lanes, (edge - first) * lanes
            take_out(code.beliefs, code.messages, code.before, running, code.is_old, at, lanes)
        for lane in range(lanes):
            running[lane] = CERTAIN
        for edge in range(end - 1, first - 1, -1):
            at = code.members[edge] * lanes, edge * lanes, (edge - first) * lanes
            put_in(code.beliefs, code.messages, code.before, running, at, lanes)


@native
def find_broken(code: Code) -> None:
    beliefs, running, is_broken, lanes = code.beliefs, code.running, code.is_broken, code.lane_count
    for lane in range(lanes):
        is_broken[lane] = 0
    for check in range(code.check_count):
        for lane in range(lanes):
            running[lane] = code.parities[check * lanes + lane]
        for edge in range(code.starts[check], code.starts[check + 1]):
            site = code.members[edge] * lanes
            for lane in range(lanes):
                running[lane] = -running[lane] if beliefs[site + lane] < 0 else running[lane]
        for lane in range(lanes):
            is_broken[lane] |= running[lane] < 0


@native
def propagate_words(code: Code) -> None:
    sites, checks, lanes, started, finished = code.site_count, code.check_count, code.lane_count, 0, 0
    for lane in range(lanes):
        code.lane_words[lane] = -1
    while finished < code.word_count:
        for lane in range(lanes):
            code.is_old[lane] = code.lane_words[lane] >= 0
            if code.lane_words[lane] < 0 and started < code.word_count:
                code.lane_words[lane], code.lane_sweeps[lane] = started, 0
                for site in range(sites):
                    code.beliefs[site * lanes + lane] = code.ratios[started * sites + site]
                for check in range(checks):
                    code.parities[check * lanes + lane] = CERTAIN * (1 - 2 * code.syndromes[started * checks + check])
                started += 1
        update_checks(code)
        find_broken(code)
        for lane in range(lanes):
            word = code.lane_words[lane]
            code.lane_sweeps[lane] += 1
            if word >= 0 and (not code.is_broken[lane] or code.lane_sweeps[lane] >= code.most_sweeps):
                for site in range(sites):
                    code.ratios[word * sites + site] = code.beliefs[site * lanes + lane]
                code.is_legal[word], code.lane_words[lane] = not code.is_broken[lane], -1
                finished += 1


@inlined
def has_column(code: Code, row: int, column: int) -> int:
    return code.matrix[row * code.row_size + (column >> 5)] >> (column & 31) & 1


@native
def reduce_rows(code: Code) -> None:
    """Gauss-Jordan elimination, which takes the earliest columns that it can as pivots."""
    matrix, size, rank = code.matrix, code.row_size, 0
    for column in range(code.column_count):
        pivot = 0
        while pivot < code.check_count and (code.pivots[pivot] >= 0 or not has_column(code, pivot, column)):
            pivot += 1
        if pivot == code.check_count:
            continue
        code.pivots[pivot], rank = column, rank + 1
        for row in range(code.check_count):
            if row != pivot and has_column(code, row, column):
                code.is_odd[row] ^= code.is_odd[pivot]
                for word in range(column >> 5, size):
                    matrix[row * size + word] ^= matrix[pivot * size + word]
        if rank == code.check_count:
            return


@native
def add_to_changes(code: Code, row: int, amount: float) -> None:
    for word in range(code.row_size):
        bits, first = code.matrix[row * code.row_size + word], 32 * word
        for bit in range(32 if bits else 0):
            code.changes[first + bit] += amount * (bits >> bit & 1)


@native
def descend_columns(code: Code) -> None:
    """From the solution that flips only pivots, flips the best other column for as long as that helps."""
    for column in range(code.column_count):
        code.changes[column] = code.costs[column]
    for row in range(code.check_count):
        pivot = code.pivots[row]
        if pivot >= 0:
            code.is_flipped[pivot] = code.is_odd[row]
            add_to_changes(code, row, code.costs[pivot] * (1 - 2 * code.is_odd[row]))
            code.changes[pivot] = np.inf
    for _ in range(code.column_count):
        best = 0
        for column in range(code.column_count):
            best = column if code.changes[column] < code.changes[best] else best
        if code.changes[best] >= -1e-9 * code.costs[best]:
            return
        code.changes[best] -= 2 * code.costs[best] * (1 - 2 * code.is_flipped[best])
        code.is_flipped[best] ^= 1
        for row in range(code.check_count):
            if has_column(code, row, best):
                pivot = code.pivots[row]
                add_to_changes(code, row, -2 * code.costs[pivot] * (1 - 2 * code.is_flipped[pivot]))
                code.is_flipped[pivot] ^= 1


def run_decoder(address: int) -> int:
    code = code_at(address)
    if code.task == PROPAGATE:
        propagate_words(code)
        return 0
    for check in range(code.check_count):
        code.pivots[check] = -1
        for edge in range(code.starts[check], code.starts[check + 1]):
            column = code.columns[code.members[edge]]
            if column < code.column_count:
                code.matrix[check * code.row_size + (column >> 5)] |= 1 << (column & 31)
    reduce_rows(code)
    descend_columns(code)
    return 0


class Decoder:
    """`members` is a sparse [checks, sites] array, and `run` is `run_decoder`, compiled. Threads may share it."""

    def __init__(self, members: Any, run: Any) -> None:
        self.members, self.run = members, run

    def propagate(self, ratios: Any, syndromes: Any, most_sweeps: int) -> tuple[Any, Any]:
        """For each word, its log ratios after the messages, and whether their signs satisfy every check."""
        (checks, sites), longest = self.members.shape, np.diff(self.members.indptr).max(initial=0)
        by_lane = {"beliefs": sites, "messages": self.members.nnz, "parities": checks, "before": longest}
        by_lane |= dict.fromkeys(("running", "is_old", "is_broken", "lane_words", "lane_sweeps"), 1)
        lanes = min(WORD_LANES, len(ratios))
        given = {f"{name}.size": lanes * size for name, size in by_lane.items()} | {"lane_count": lanes}
        given |= {"ratios": ratios.ravel(), "syndromes": syndromes.ravel(), "is_legal.size": len(ratios)}
        found = self.call(given | {"task": PROPAGATE, "word_count": len(ratios), "most_sweeps": most_sweeps})
        return found["ratios"].reshape(ratios.shape), found["is_legal"] == 1

    def reprocess(self, losses: Any, syndrome: Any, ratios: Any) -> Any:
        """A legal word, if there is one. It solves for the sites that `ratios` doubt most."""
        bits, is_fixed = (losses < 0).astype(np.int8), np.isinf(losses)
        order, size = np.lexsort((np.where(bits, -ratios, ratios), is_fixed)), len(bits) // 32 + 1
        columns, free, checks = np.argsort(order), np.count_nonzero(~is_fixed), len(syndrome)
        given = {"task": REPROCESS, "row_size": size, "column_count": free, "columns": columns}
        given |= {"costs": abs(losses)[order], "is_odd": (self.members @ bits + syndrome) % 2, "pivots.size": checks}
        given |= {"matrix": np.zeros(checks * size, np.int32), "is_flipped.size": len(bits), "changes.size": 32 * size}
        found = self.call(given)
        return None if found["is_odd"][found["pivots"] < 0].any() else (bits ^ found["is_flipped"][columns]) == 1

    def call(self, given: Mapping[str, Any]) -> dict[str, Any]:
        shared = {"starts": self.members.indptr, "members": self.members.indices}
        shared |= dict(zip(("check_count", "site_count"), self.members.shape, strict=True))
        code = HostStructure(Code, dict.fromkeys(Code.__annotations__, 0) | shared | dict(given))
        self.run(code.words.ctypes.data)
        return code.arrays
