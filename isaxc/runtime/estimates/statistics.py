"""Errors and convergence from batch means, so that memory does not grow with the length of a run.

R-hat is the split one, and the autocorrelation time is Geyer's initial monotone sum across chains, both as in
Stan. They are computed here because ArviZ needs every draw in memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from isaxc.model.objects import Bools, Floats, Ints

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
WIDE_ROW, SHORT_SERIES = 1024, 32  # numbers in one measurement; and batches


@dataclass(frozen=True)
class Batches:
    """Consecutive batches of each chain. Both arrays are [batches, chains, ...]."""

    sizes: Ints
    means: Floats
    variances: Floats  # within each batch
    independent: bool = False  # whether the measurements are known to be

    @staticmethod
    def joined(parts: Sequence[Batches], independent: bool = False) -> Batches:
        means, variances = (
            np.concatenate(arrays, axis=1) for arrays in zip(*((p.means, p.variances) for p in parts), strict=True)
        )
        return Batches(parts[0].sizes, means, variances, independent)

    @property
    def count(self) -> int:
        return int(self.sizes.sum()) * int(self.means.shape[1])

    @property
    def weights(self) -> Floats:
        """Each batch's share of all the measurements."""
        return (self.sizes / self.count).reshape(-1, *[1] * (self.means.ndim - 1))

    def mean(self) -> Floats:
        first = self.means[0, 0]  # so that a constant comes out exactly
        return np.asarray(first + (self.weights * (self.means - first)).sum(axis=(0, 1)))

    def variance(self) -> Floats:
        return np.asarray((self.weights * (self.variances + (self.means - self.mean()) ** 2)).sum(axis=(0, 1)))

    def without_each(self, moment: str) -> Floats:
        """The mean or the variance with one batch left out, for each batch in turn."""
        weights, offsets = self.weights, self.means - self.mean()
        moved = -weights * offsets / (1 - weights)
        if moment == "expect":
            return self.mean() + moved
        return (self.variance() - weights * (self.variances + offsets**2)) / (1 - weights) - moved**2

    def error(self) -> Floats:
        return self.error_of((self.means - self.mean()) * self.weights * self.means.shape[0] * self.means.shape[1])

    def error_of(self, series: Floats) -> Floats:
        """Of the mean of a number for each batch."""
        return standard_error(np.concatenate(series)[None] if self.independent else series)

    def between_halves(self) -> Floats:
        """The variance of the half chains' means."""
        middle = len(self.sizes) // 2
        if not middle:
            return np.full(self.means.shape[2:], np.nan)
        offsets = self.means - self.mean()
        halves = [np.average(offsets[part], 0, self.sizes[part]) for part in (slice(middle), slice(middle, None))]
        return np.asarray(np.concatenate(halves).var(axis=0, ddof=1))


class Recorder:
    """Gathers measurements into at most `most` batches, merging pairs of them whenever they are full.

    Nothing depends on how many will come, or how many at a time, so a run that is resumed adds up alike.
    """

    def __init__(self, most: int) -> None:
        self.most, self.size, self.taken = most, 1, 0
        self.sums: Floats = np.zeros(0)  # [batches, ...]

    def pieces(self, values: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Runs of the values, with the batch of each."""
        while len(values):
            if self.taken == self.most * self.size:
                self.sums[: self.most // 2] = self.sums[::2] + self.sums[1::2]
                self.sums[self.most // 2 :], self.size = 0, 2 * self.size
            piece, values = np.split(values, [self.most * self.size - self.taken])
            yield np.arange(self.taken, self.taken + len(piece)) // self.size, piece
            self.taken += len(piece)

    def means(self) -> tuple[Ints, Floats]:
        sizes = np.diff(np.minimum(np.arange(-(-self.taken // self.size) + 1) * self.size, self.taken))
        return sizes, self.sums[: len(sizes)] / sizes.reshape(-1, *[1] * (self.sums.ndim - 1))


class MomentRecorder(Recorder):
    first: Floats = np.zeros(0)

    def add(self, values: Floats) -> None:
        if not self.taken:
            self.first = values[0].copy()  # sums of differences from it keep the digits that a variance needs
            self.sums = np.zeros((self.most, 2, *values.shape[1:]))
        width = self.sums[0].size
        with np.errstate(all="ignore"):
            for batches, piece in self.pieces(values - self.first):
                if width >= WIDE_ROW:  # the same additions in the same order, with no index for each entry
                    for batch, row in zip(batches.tolist(), piece, strict=True):
                        self.sums[batch, 0] += row
                        self.sums[batch, 1] += np.square(row, out=row)
                    continue
                cells = batches[:, None] * width + np.arange(width)
                np.add.at(self.sums.reshape(-1), cells.ravel(), np.stack([piece, piece**2], axis=1).ravel())

    def result(self) -> Batches:
        with np.errstate(all="ignore"):
            sizes, means = self.means()
            return Batches(sizes, self.first + means[:, 0], np.maximum(means[:, 1] - means[:, 0] ** 2, 0))


class HistogramRecorder(Recorder):
    """The several `parts` of a joint value are one string of bytes in `support`, which NumPy sorts quickly."""

    def __init__(self, most: int, parts: int = 0) -> None:
        super().__init__(most)
        self.parts = parts
        self.support: Floats = np.zeros(0, f"V{8 * parts}" if parts else float)

    def keys_of(self, values: Floats) -> Floats:
        return np.ascontiguousarray(values + 0.0, float).view(self.support.dtype)[..., 0] if self.parts else values

    def values_of(self, keys: Floats) -> Floats:
        return keys.view(float).reshape(-1, self.parts) if self.parts else keys

    def add(self, values: Floats) -> None:
        values = self.keys_of(values)
        if not self.taken:
            self.sums = np.zeros((self.most, *values.shape[1:], 0))
        self.widen(values)
        for batches, piece in self.pieces(values):
            _, *cells = np.ix_(*map(np.arange, piece.shape))
            np.add.at(self.sums, (batches.reshape(-1, *[1] * len(cells)), *cells, self.support.searchsorted(piece)), 1)

    def widen(self, values: Floats) -> None:
        wider = np.union1d(self.support, values)
        if len(wider) > len(self.support):
            sums = np.zeros((*self.sums.shape[:-1], len(wider)))
            sums[..., wider.searchsorted(self.support)] = self.sums
            self.support, self.sums = wider, sums

    def result(self) -> Batches:
        sizes, shares = self.means()
        return Batches(sizes, shares, shares * (1 - shares))


def merged_bins(sums: Floats, bins: Ints) -> Floats:
    """Along the last axis, whose entries each go to one of the bins."""
    order = np.argsort(bins, kind="stable")
    return np.asarray(np.add.reduceat(sums[..., order], np.flatnonzero(np.diff(bins[order], prepend=-1)), axis=-1))


def spread_of_chains(series: Floats) -> Floats:
    """How far the means of [length, chains, ...] lie apart beyond what their own noise explains."""
    means, chains = series.mean(axis=0), series.shape[1]
    return np.asarray(np.sqrt(np.maximum(means.var(axis=0, ddof=1) - chains * standard_error(series - means) ** 2, 0)))


def standard_error(series: Floats) -> Floats:
    """Of the mean of [length, chains, ...], allowing for autocorrelation and for chains that disagree."""
    length = len(series) // 2
    if length < 2:
        flat = np.concatenate(series)
        return (
            np.asarray(flat.std(axis=0, ddof=1) / np.sqrt(len(flat)))
            if len(flat) > 1
            else np.full(flat.shape[1:], np.nan)
        )
    halves = np.concatenate([series[:length], series[-length:]], axis=1)
    means = halves.mean(axis=0)
    covariance = _autocovariance(halves - means)
    pooled = covariance[0] + means.var(axis=0, ddof=1)
    covariance = pooled - (covariance[0] * length / (length - 1) - covariance)
    covariance[0] = pooled
    pairs = covariance[: length // 2 * 2].reshape(length // 2, 2, *pooled.shape).sum(axis=1)
    summed = 2 * np.minimum.accumulate(np.maximum(pairs, 0), axis=0).sum(axis=0) - pooled
    count = len(series) * series.shape[1]
    return np.asarray(np.sqrt(np.maximum(summed, pooled / max(np.log10(count), 1)) / count))


def _autocovariance(series: Floats) -> Floats:
    """At each lag, averaged over the chains. Many short series are quicker without an FFT."""
    length, chains = series.shape[:2]
    if length <= SHORT_SERIES and series[0].size >= WIDE_ROW:
        lagged = (np.einsum("tc...,tc...->...", series[lag:], series[: length - lag]) for lag in range(length))
        return np.asarray(np.stack(list(lagged)) / (length * chains))
    power = np.abs(np.fft.rfft(series, 2 * length, axis=0)) ** 2
    return np.asarray(np.fft.irfft(power.mean(axis=1), 2 * length, axis=0)[:length] / length)


@dataclass(frozen=True)
class Verdict:
    """How well the chains agree on one answer. Of an array, the worst entry counts."""

    r_hat: float
    ess: float
    converged: bool
    shortfall: float = 1.0  # how many times longer the run would have to be, if the chains do move
    is_own_complaint: bool = False  # whether its name says what is wrong, since it has no figures
    failed: Bools = field(default_factory=lambda: np.array(False), compare=False)  # the entries that miss a limit


def verdict(variance: Floats, scatter_of_means: Floats, error: Floats | None, chains: int, count: int) -> Verdict:
    """With an `error`, the means are those of half chains. Without, they are of whole ones, and stand in for it."""
    parts = chains if error is None else 2 * chains
    length = count / parts
    varying = ~(variance == 0)
    if not varying.any():
        return Verdict(1.0, float(count), chains > 1 and count >= SMALLEST_ESS)
    variance, between = variance[varying], scatter_of_means[varying]
    with np.errstate(all="ignore"):
        within = np.maximum(variance - between * (parts - 1) / parts, 1e-12 * variance) * length / max(length - 1, 1e-9)
        scatter = between / within
        inverse_ess = (between / parts if error is None else error[varying] ** 2) / variance
        # The worst of many noisy figures is bad by chance alone, so it gets that much room, but their mean gets none.
        room = _chance_excess(max(parts - 1, 1), len(variance))
        limits = ((scatter, LARGEST_R_HAT**2 - 1 + 1 / length), (inverse_ess, 1 / SMALLEST_ESS))
        shortfall = np.max([max(figure.mean(), figure.max() / room) / limit for figure, limit in limits])
        passes = shortfall <= 1
        failed = np.zeros(varying.shape, bool)
        for figure, limit in limits:
            failed[varying] |= ~(figure <= limit * (room if figure.mean() <= limit else 1))
        r_hat = np.sqrt(max(1 - 1 / length + scatter.max(), 1))
        ess = np.minimum(1 / inverse_ess.max(), count * (np.log10(count) if count >= SMALLEST_ESS else 1))
    is_converged = bool(passes and chains > 1 and count >= SMALLEST_ESS)
    return Verdict(float(r_hat), float(ess), is_converged, float(shortfall), failed=failed)


def _chance_excess(freedom: int, tries: int) -> float:
    """About the largest of several variance estimates, over the true value, by Wilson and Hilferty's formula."""
    spread = 2 / (9 * freedom)
    return max(1.0, float((1 - spread + NormalDist().inv_cdf(1 - 0.5 / tries) * spread**0.5) ** 3))
