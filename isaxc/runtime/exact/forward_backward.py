"""Forward-backward in native loops, for every task that has the values of its arrays."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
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
    loops, middles = loops_for(size), lengths // 2
    shared = {"row_count": count, "site_count": sites, "with_tables": with_tables, "floor": moves.floor}
    shared |= {"log_fields": np.ascontiguousarray(fields), "marginals": marginals}
    forward = _Pass(loops, shared | {"direction": 1}, moves.raised)
    backward = _Pass(loops, shared | {"direction": -1}, moves.raised.T)

    def both(ahead: tuple[Any, Any], behind: tuple[Any, Any], is_meeting: bool) -> None:
        if sites * max(size // 8, 1) < THREAD_SITES:
            forward.run(*ahead, is_meeting)
            backward.run(*behind, is_meeting)
        else:
            waiting = _helper().submit(forward.run, *ahead, is_meeting)
            backward.run(*behind, is_meeting)
            waiting.result()

    both((0, middles), (lengths - 1, lengths - middles), is_meeting=False)
    backward.arrays["departures"].fill(0)  # so that only one pass counts the bond in the middle
    both((middles, lengths - middles), (middles - 1, middles), is_meeting=True)
    log_z = forward.arrays["log_totals"] + (lengths - 1) * moves.shift
    overlaps = np.minimum(forward.arrays["overlaps"], backward.arrays["overlaps"])
    uses = (forward.arrays["pair_sums"][..., :size] + backward.arrays["pair_sums"][..., :size].mT) * moves.exact
    return Passed(marginals, log_z, uses, np.isfinite(log_z) & (overlaps > moves.least_overlap(sites)))


class _Pass:
    def __init__(self, loops: Any, given: dict[str, Any], matrix: np.ndarray) -> None:
        count, size, width = given["row_count"], len(matrix), loops.STATE_VECTORS * loops.LANES
        padded = np.zeros((size, width))
        padded[:, :size] = matrix
        own = {
            "transitions": aligned(padded.reshape(size, -1, loops.LANES).swapaxes(0, 1)),
            "arrivals": aligned(np.ones((count, width))),
            "departures": aligned(np.zeros((count, width))),
            "overlaps": aligned(np.full(count, np.inf)),
            "pair_sums": aligned(np.zeros((count * given["with_tables"], size, width))),
        }
        own |= {f"{name}.size": count for name in ("firsts", "counts", "log_totals")}
        own |= {name: aligned(np.zeros(width)) for name in ("site_weights", "message", "opposite")}
        self.structure, self.function = loops.HostStructure(loops.MarkovPass, given | own), loops.run_markov_pass.ctypes
        self.arrays = self.structure.arrays

    def run(self, firsts: Any, counts: Any, is_meeting: bool) -> None:
        self.arrays["firsts"][:], self.arrays["counts"][:], self.structure.now.is_meeting = firsts, counts, is_meeting
        self.function(self.structure.words.ctypes.data)


@cache
def loops_for(values: int) -> Any:
    return compiled_kernel("run_markov_pass", STATE_COUNT=values, LANES=2 if values <= 2 else 4 if values <= 32 else 16)


@cache
def _helper() -> ThreadPoolExecutor:
    """Kept between calls, since starting a thread takes as long as a short chain does."""
    return ThreadPoolExecutor()
