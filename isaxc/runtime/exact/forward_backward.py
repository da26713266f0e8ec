"""Forward-backward in native loops, for every task that has the values of its arrays."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import product
from typing import Any

import numpy as np
lazy import jax.numpy as jnp

from isaxc.kernels.common.arrays import Tensor
from isaxc.kernels.exact.scaled import Passed, ScaledMatrix, scaled_rows
lazy from isaxc.runtime.native import aligned, compiled_kernel

THREAD_SITES = 4000  # in a row; a shorter one is not worth a second thread
SECONDS_PER_STEP, SECONDS_PER_NUMBER, MOST_SECONDS = 25e-6, 40e-9, 0.03  # on NumPy


def is_worth_compiling(rows: int, sites: int, values: int, passes: int = 1) -> bool:
    return passes * sites * (SECONDS_PER_STEP + rows * values * SECONDS_PER_NUMBER) > MOST_SECONDS


def native_rows(fields: Tensor, pair: np.ndarray, lengths: np.ndarray, *, with_tables: bool) -> Passed:
    """As `scaled_rows`, but the marginals past the end of a row are 0."""
    if np.iscomplexobj(fields) or np.iscomplexobj(pair):
        found: Passed = scaled_rows(jnp.asarray(fields), pair, lengths, with_tables=with_tables)
        return found
    moves, marginals, (count, sites, size) = ScaledMatrix.of(pair), np.zeros(fields.shape), fields.shape
    fields, middles = np.ascontiguousarray(fields), lengths // 2
    forward, backward = _passes(threading.get_ident(), count, sites, size, with_tables)
    forward.start(fields, marginals, moves.raised, moves.floor)
    backward.start(fields, marginals, moves.raised.T, moves.floor)

    def both(ahead: tuple[Any, Any], behind: tuple[Any, Any], is_meeting: bool) -> None:
        if sites * max(size // 8, 1) < THREAD_SITES:
            forward.run(*ahead, is_meeting)
            backward.run(*behind, is_meeting)
        else:
            waiting = _helper().submit(forward.run, *ahead, is_meeting)
            try:
                backward.run(*behind, is_meeting)
            finally:  # even after Ctrl-C, since the next call uses the same arrays
                waiting.result()

    both((0, middles), (lengths - 1, lengths - middles), is_meeting=False)
    backward.arrays["departures"].fill(0)  # so that only one pass counts the bond in the middle
    both((middles, lengths - middles), (middles - 1, middles), is_meeting=True)
    for each, name in product((forward, backward), ("log_fields", "marginals")):
        each.structure.point(name, ())  # so that the cache keeps nothing large
    log_z = forward.arrays["log_totals"] + (lengths - 1) * moves.shift
    overlaps = np.minimum(forward.arrays["overlaps"], backward.arrays["overlaps"])
    uses = (forward.arrays["pair_sums"][..., :size] + backward.arrays["pair_sums"][..., :size].mT) * moves.exact
    return Passed(marginals, log_z, uses, np.isfinite(log_z) & (overlaps > moves.least_overlap(sites)))


class _Pass:
    def __init__(self, direction: int, count: int, sites: int, size: int, with_tables: bool) -> None:
        loops = loops_for(size)
        vectors, width = loops.STATE_VECTORS, loops.STATE_VECTORS * loops.LANES
        shapes: dict[str, Any] = {
            "transitions": (vectors, size, loops.LANES),
            "pair_sums": (count * with_tables, size, width),
        }
        shapes |= {"arrivals": (count, width), "departures": (count, width), "overlaps": count, "log_totals": count}
        shapes |= dict.fromkeys(("site_weights", "message", "opposite"), width)
        given = {"row_count": count, "site_count": sites, "direction": direction, "with_tables": with_tables}
        given |= {"firsts.size": count, "counts.size": count}
        arrays = {name: aligned(np.zeros(shape)) for name, shape in shapes.items()}
        self.structure, self.function = (
            loops.HostStructure(loops.MarkovPass, given | arrays),
            loops.run_markov_pass.ctypes,
        )
        self.arrays, self.matrix = self.structure.arrays, np.zeros((size, vectors, loops.LANES))

    def start(self, fields: np.ndarray, marginals: np.ndarray, matrix: np.ndarray, floor: float) -> None:
        self.structure.point("log_fields", fields)
        self.structure.point("marginals", marginals)
        self.matrix.reshape(len(matrix), -1)[:, : len(matrix)] = matrix
        self.arrays["transitions"][:], self.structure.now.floor = self.matrix.swapaxes(0, 1), floor
        for name, value in (
            ("arrivals", 1),
            ("departures", 0),
            ("pair_sums", 0),
            ("log_totals", 0),
            ("overlaps", np.inf),
        ):
            self.arrays[name].fill(value)

    def run(self, firsts: Any, counts: Any, is_meeting: bool) -> None:
        self.arrays["firsts"][:], self.arrays["counts"][:], self.structure.now.is_meeting = firsts, counts, is_meeting
        self.function(self.structure.words.ctypes.data)


@lru_cache(maxsize=8)
def _passes(thread: int, count: int, sites: int, size: int, with_tables: bool) -> tuple[_Pass, _Pass]:
    """Each thread keeps its own, since making them takes as long as a few thousand sites do."""
    return _Pass(1, count, sites, size, with_tables), _Pass(-1, count, sites, size, with_tables)


@cache
def loops_for(values: int) -> Any:
    return compiled_kernel("run_markov_pass", STATE_COUNT=values, LANES=2 if values <= 2 else 4 if values <= 32 else 16)


@cache
def _helper() -> ThreadPoolExecutor:
    """Kept between calls, since starting a thread takes as long as a short chain does."""
    return ThreadPoolExecutor()
