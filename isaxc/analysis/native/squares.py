"""Least squares over two-valued sites, whose changes the engine can weigh by a dot product instead of tables."""

from typing import Any

import numpy as np

from isaxc.analysis.native.terms import NativeTerms

PLAIN = {"HAS_TOTALS", "HAS_PAIR_ITEMS", "HAS_WIDE_SCORES", "IS_SEPARABLE", "HAS_AGREEMENTS", "HAS_PAIR_TABLES"}
FEWEST_TOTALS, MOST_TOTALS = 8, 2**12


def square_arrays(engine: NativeTerms) -> dict[str, Any] | None:
    """None unless every total scores one multiple of a square, and the totals of each site are consecutive."""
    amounts, numbers, (firsts, lasts) = engine.amounts, engine.arrays["numbers"], engine.spans
    if not (engine.features <= PLAIN and FEWEST_TOTALS <= len(firsts) <= MOST_TOTALS and (lasts - firsts >= 2).all()):
        return None
    gaps = np.flatnonzero(np.diff(amounts.indices) != 1) + 1
    curvature = numbers[firsts[0] : firsts[0] + 3] @ [0.5, -1, 0.5]
    if not (curvature and np.isin(gaps, amounts.indptr).all()):
        return None
    # Each table is curvature * (place - centre)**2 plus a constant, and twice its centre is a whole number.
    centres = np.rint(2 * firsts + 1 - (numbers[firsts + 1] - numbers[firsts]) / curvature)
    for first, last, centre in set(zip(firsts.tolist(), lasts.tolist(), centres.tolist(), strict=True)):
        slopes = curvature * (2 * np.arange(first, last) + 1 - centre)
        if not np.allclose(np.diff(numbers[first : last + 1]), slopes, 1e-12, 1e-9 * abs(curvature)):
            return None
    is_small = (lasts - firsts) @ (abs(2 * firsts - centres) + 3 * (lasts - firsts)) < 2**31
    return {"curvature": curvature, "centres": centres} if is_small else None
