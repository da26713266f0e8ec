"""Metropolis walks on the true distribution, which lead into any region next to a train's that it has left out.

A sharp likelihood leaves such regions: where it fixes a sum, say, a train knows only the partial sums that it
has met. The walks only check the train. No answer is estimated from them.
"""

from __future__ import annotations

import numpy as np

from isaxc.model.objects import Ints
from isaxc.runtime.cross.target import Target

STEPS = 12  # for each walker, of those that the prior lets through
TRIES = 8  # for each of those, at most


def visited(target: Target, starts: Ints, random: np.random.Generator) -> Ints:
    """Where the walkers were in the second half of their walks."""
    points, stops, evaluated = starts.copy(), [], 0
    prior, likelihood = target.log_prior(points), target.log_likelihood(points)
    for tried in range(1, STEPS * TRIES + 1):
        moved = _neighbours(points, np.array(target.sizes), random)
        new_prior, thresholds = target.log_prior(moved), -random.exponential(size=(2, len(points)))
        # The prior's test comes first, since it costs no evaluation.
        rows = np.flatnonzero((new_prior - prior > thresholds[0]) & (moved != points).any(axis=1))
        new_likelihood = target.log_likelihood(moved[rows])
        taken = new_likelihood - likelihood[rows] > thresholds[1, rows]
        evaluated, rows = evaluated + len(rows), rows[taken]
        points[rows], prior[rows], likelihood[rows] = moved[rows], new_prior[rows], new_likelihood[taken]
        progress = max(evaluated / len(points), tried / TRIES) / STEPS
        if progress >= 0.5 + len(stops) / 6:
            stops.append(points.copy())
        if progress >= 1:
            break
    return np.vstack(stops)


def _neighbours(points: Ints, sizes: Ints, random: np.random.Generator) -> Ints:
    """Symmetric proposals: swap two sites, reverse a stretch, or redraw one site or two."""
    count, length = points.shape
    rows, places = np.arange(count), np.arange(length)
    kind, (first, second) = random.integers(6, size=count), random.integers(length, size=(2, count))
    low, high = np.minimum(first, second)[:, None], np.maximum(first, second)[:, None]
    ends, inside = (places == low) | (places == high), (low <= places) & (places <= high)
    mirrored = np.where(kind[:, None] < 2, ends, inside & (kind[:, None] < 4))
    moved = np.take_along_axis(points, np.where(mirrored, low + high - places, places), axis=1)
    for sites, redrawn in (first, kind >= 4), (second, kind == 5):
        moved[rows[redrawn], sites[redrawn]] = random.integers(sizes[sites[redrawn]])
    return np.where((moved < sizes).all(axis=1, keepdims=True), moved, points)
