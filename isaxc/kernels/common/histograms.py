"""Histograms in which values share a bin only if rounding alone can have parted them."""

from collections.abc import Sequence

import numpy as np
lazy from jax import Array


def bins_of(values: np.ndarray, relative: float, absolute: float) -> tuple[np.ndarray, np.ndarray]:
    """The value of each bin, and the bin of each value, whose error is `relative * abs(value) + absolute`."""
    levels, places = np.unique(values + 0.0, return_inverse=True)
    if not (relative or absolute):
        return levels, places
    errors = np.where(np.isfinite(levels), relative * np.abs(np.nan_to_num(levels)) + absolute, 0)
    starts = np.append(True, ~(np.diff(levels) <= errors[1:] + errors[:-1]))[: len(levels)]
    shortest = list(map(shortest_within, levels[starts].tolist(), errors[starts].tolist(), strict=True))
    return np.array(shortest, float), (starts.cumsum() - 1)[places]


def shortest_within(value: float, error: float) -> float:
    """A shorter decimal if there is one within the error, such as 0.3 for 0.1 + 0.2."""
    rounded = round(value, -int(np.ceil(np.log10(2 * error)))) + 0.0 if error else value
    return rounded if abs(rounded - value) <= error else value


def histogram(samples: Array, relative: float = 0, absolute: float = 0) -> dict[float, np.ndarray]:
    """How often each value was seen. The errors are those of float64, and grow with a narrower type."""
    coarser = float(np.finfo(samples.dtype).eps / np.finfo(float).eps)
    support, bins = bins_of(np.asarray(samples, float), coarser * relative, coarser * absolute)
    return {value: (bins == k).mean(axis=0) for k, value in enumerate(support.tolist())}


def joint_bins(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """From what `bins_of` gives for each part: a row for each combination that occurs, and the row of each value."""
    rows, bins = np.zeros((1, 0)), np.zeros((), int)
    for support, own in parts:
        pairs, bins = np.unique(bins * len(support) + own, return_inverse=True)
        rows = np.column_stack([rows[pairs // len(support)], support[pairs % len(support)]])
    return rows, bins


def joint_histogram(samples: Array, errors: Sequence[tuple[float, float]]) -> dict[tuple[float, ...], np.ndarray]:
    """How often each combination was seen. The last axis runs over the parts, and each has its errors."""
    coarser = float(np.finfo(samples.dtype).eps / np.finfo(float).eps)
    parts = zip(np.unstack(np.asarray(samples, float), axis=-1), coarser * np.array(errors), strict=True)
    rows, bins = joint_bins([bins_of(values, *error) for values, error in parts])
    return {tuple(row): (bins == k).mean(axis=0) for k, row in enumerate(rows.tolist())}
