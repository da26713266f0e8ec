"""Each chain's own counted stream of random numbers, and the Metropolis test."""

import math
from typing import Any, Protocol

import numpy as np

from isaxc.kernels.native.chain import Chain
from isaxc.kernels.native.compiling import inlined
from isaxc.kernels.native.features import HAS_WIDE_RULES, HAS_WIDE_SCORES

LOGISTIC_QUANTILES = np.r_[-np.inf, np.log(np.arange(1, 1024) / np.arange(1023, 0, -1)), np.inf]


class Stream(Protocol):
    counter: int


@inlined
def next_word(chain: Stream) -> Any:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    chain.counter -= 0x61C8864680B583EB
    word = np.uint64(chain.counter)
    word = (word ^ word >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> np.uint64(31)


@inlined
def next_uniform(chain: Stream) -> float:
    return (float(np.int64(next_word(chain) >> np.uint64(12))) + 0.5) * 2.0**-52


@inlined
def next_below(chain: Stream, count: int) -> Any:
    return np.int64(next_word(chain) >> np.uint64(32)) * count >> 32


@inlined
def log_weight_change(chain: Chain, gain: float, harm: float) -> float:
    """`harm` is what a move adds to the violations. The penalty may be infinite."""
    return chain.beta * gain - (chain.penalty * harm if harm != 0 else 0.0)


@inlined
def is_below(point: float, log_ratio: float) -> bool:
    """Metropolis's test of a uniform point, which NaN fails. A bound on the exponential settles most points."""
    if log_ratio >= 0:
        return True
    return point * (1 - log_ratio * (1 - log_ratio * (0.5 - log_ratio / 6))) < 1 and point < math.exp(log_ratio)


@inlined
def is_drawn(point: float, log_odds: float) -> bool:
    """The Gibbs sampler's test of a uniform point, which NaN fails. A table of quantiles settles nearly all points."""
    quantile = int(1024 * point)
    is_above = bool(log_odds > LOGISTIC_QUANTILES[quantile + 1])
    if is_above != (log_odds > LOGISTIC_QUANTILES[quantile]):
        return point * (1 + math.exp(-log_odds)) < 1
    return is_above


@inlined
def passes(chain: Chain, log_ratio: float) -> bool:
    return log_ratio >= 0 or is_below(next_uniform(chain), log_ratio)


@inlined
def is_hopeless(chain: Chain, point: float, gain: float) -> bool:
    """Whether a move would fail even if it mended every rule, which saves looking at them."""
    if HAS_WIDE_RULES and not HAS_WIDE_SCORES:
        return not is_below(point, log_weight_change(chain, gain, -chain.violations))
    return False
