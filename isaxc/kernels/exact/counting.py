"""The exact number of solutions, by the cheapest arithmetic that log Z shows to be enough."""

from math import exp, log
from typing import Any

import numpy as np

from isaxc.kernels.exact.contraction import Factors

ROUNDED_BITS = 24  # up to which log Z gives every digit
WRAPPED_BITS = 88  # up to which it gives all but the last 64 bits


def solution_count(schedule: Any, factors: Factors, log_z: float) -> int:
    """Every log weight must be 0 or -inf."""
    if log_z < ROUNDED_BITS * log(2):
        return round(exp(log_z))
    factors = Factors(*map(np.asarray, factors))
    if log_z > WRAPPED_BITS * log(2):
        return int(schedule.solutions(factors, object))
    with np.errstate(over="ignore"):
        low = int(schedule.solutions(factors, np.uint64)) % 2**64
    return low + 2**64 * round((exp(log_z) - low) / 2**64)


def as_counts(legal: Any, dtype: Any) -> np.ndarray:
    """Ones and zeros, as machine words or as Python's integers."""
    return np.asarray(legal).astype(np.uint8).astype(dtype)
