"""Messages of a count of many sites, in time that is about linear however large the count may be. NumPy only.

A site's *gain* is the log weight of its adding 1, less that of its adding 0. `logs` has the score of each count.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from isaxc.kernels.common.arrays import Tensor
from isaxc.kernels.messages.factors import CountFactors, log_add

NEGLIGIBLE_LOG = -40


class LongCountFactor(CountFactors):
    """One term, whose sites add 0 or 1 and whose score is concave in the count."""

    def priors(self, cavities: Tensor) -> Tensor:
        low, high, is_free, first = self.by_amount(cavities, log_add)
        found, gains = np.full(len(self.logs), -np.inf), (high - low)[is_free]
        tilt, counts, frequencies, factors = tilted_count(gains, self.logs[first : first + len(gains) + 1, 0])
        shares = (np.exp(-1j * np.outer(counts, frequencies)) @ factors.prod(axis=0)).real / len(counts)
        total = np.where(is_free, np.logaddexp(low, high + tilt), np.maximum(low, high)).sum()
        is_kept = (counts >= 0) & (counts <= len(gains)) & (shares > 0)
        found[first + counts[is_kept]] = (np.log(shares) - tilt * counts + total)[is_kept]
        return found[:, None]

    def messages(self, cavities: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
        low, high, is_free, first = self.by_amount(cavities, reduce)
        logs, gains = self.logs[first : first + is_free.sum() + 1, 0], (high - low)[is_free]
        found = np.full((2, len(low)), 0.0 if logs.max() > -np.inf else -np.inf)
        if len(gains) and logs.max() > -np.inf:
            found[:, is_free] = (summed_count_messages if reduce is log_add else best_count_messages)(gains, logs)
        return np.take_along_axis(found, self.amounts[..., 0].T, 0)[..., None]

    def by_amount(self, cavities: Tensor, reduce: Callable[..., Tensor]) -> tuple[Any, Any, Any, int]:
        """Each site's log weights of adding 0 and 1, whether it may do either, and how many must add 1."""
        low, high = (reduce(np.where(k == self.amounts[..., 0].T, cavities[..., 0], -np.inf), 0) for k in range(2))
        return low, high, np.minimum(low, high) > -np.inf, int(np.count_nonzero(low == -np.inf))


def best_count_messages(gains: Any, logs: Any) -> Any:
    """[2, sites]. The best sites to add 1 are always the first in order of gain (Tarlow, Givoni and Zemel, 2010)."""
    order, found = np.argsort(-gains), np.zeros((2, len(gains)))
    sums = np.append(0, np.cumsum(gains[order]))
    for amount, own in enumerate((logs[:-1], logs[1:])):
        later = np.append(np.maximum.accumulate((sums[1:] + own)[::-1])[-2::-1], -np.inf)
        found[amount, order] = np.maximum(np.maximum.accumulate(sums[:-1] + own), later - gains[order])
    return found


def summed_count_messages(gains: Any, logs: Any) -> Any:
    """[2, sites]. A site is left out by dividing the count's characteristic function by its own."""
    tilt, counts, frequencies, factors = tilted_count(gains, logs)
    weights = np.where((counts >= 0) & (counts < len(logs)), logs.take(counts, mode="clip") - tilt * counts, -np.inf)
    spectrum = factors.prod(axis=0) * (np.exp(weights - weights.max()) @ np.exp(-1j * np.outer(counts, frequencies)))
    sums = ((1 / factors) @ np.column_stack([spectrum, spectrum * np.exp(1j * frequencies)])).real.T
    found = np.log(np.maximum(sums, np.exp(NEGLIGIBLE_LOG) * sums.max(axis=0))) + np.array([[0], [tilt]])
    return np.where([[logs[:-1].max() > -np.inf], [logs[1:].max() > -np.inf]], found, -np.inf)


def tilted_count(gains: Any, logs: Any) -> tuple[float, Any, Any, Any]:
    """A tilt of all gains that moves the count's mean to where it matters. Few counts and few frequencies then do.

    It also gives those counts and frequencies, and each site's characteristic function at each frequency.
    """
    legal = np.flatnonzero(logs > -np.inf)
    slopes = np.concatenate([np.full(legal[0], np.inf), np.diff(logs[legal]), np.full(len(logs) - legal[-1], -np.inf)])
    reach = np.arcsinh(abs(gains).max(initial=0) + abs(np.diff(logs[legal])).max(initial=0) - 2 * NEGLIGIBLE_LOG)
    low, high = -reach, reach
    for _ in range(48):
        tilt = np.sinh(middle := (low + high) / 2)
        ones = 0.5 + 0.5 * np.tanh((gains + tilt) / 2)
        low, high = (middle, high) if slopes[int(ones.sum())] > tilt else (low, middle)
    variance = (ones * (1 - ones)).sum()
    steps = np.arange(-(half := int(10 * np.sqrt(variance)) + 20), half + 1)
    frequencies = 2 * np.pi * steps / len(steps)
    frequencies = frequencies[(variance - 0.25) * (np.cos(frequencies) - 1) > NEGLIGIBLE_LOG]
    return float(tilt), round(ones.sum()) + steps, frequencies, 1 + np.outer(ones, np.exp(1j * frequencies) - 1)
