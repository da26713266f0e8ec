"""Metropolis walks on the true distribution, which lead into any region next to a train's that it has left out.

A sharp likelihood leaves such regions: where it fixes a sum, say, a train knows only the partial sums that it
has met. The walks only check the train. No answer is estimated from them.
"""

import time

import numpy as np

from isaxc.model.objects import Ints
from isaxc.runtime.approximate.target import Target, distinct_points

STEPS = 12  # for each walker, of those that the prior lets through
TRIES = 8  # for each of those, at most
CLIMBS = 3  # passes over the sites


def visited(target: Target, starts: Ints, random: np.random.Generator) -> Ints:
    """Where the walkers were in the second half of their walks."""
    points, stops, evaluated = starts.copy(), list[Ints](), 0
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


def summits(target: Target, starts: Ints, deadline: float) -> Ints:
    """Each point, improved a site at a time. A narrow peak that no gentle stage gives any mass is found so."""
    points = starts.copy()
    for _ in range(CLIMBS):
        before = points.copy()
        for site, size in enumerate(target.sizes):
            if time.perf_counter() > deadline:
                return points
            options = np.repeat(points, size, axis=0)
            options[:, site] = np.tile(np.arange(size), len(points))
            scores = target.log_prior(options)
            scores[scores > -np.inf] += target.log_likelihood(options[scores > -np.inf])
            points[:, site] = scores.reshape(-1, size).argmax(axis=1)
        if (points == before).all():
            break
        points = distinct_points(points)
    return points


def _neighbours(points: Ints, sizes: Ints, random: np.random.Generator) -> Ints:
    """Symmetric proposals: swap the ends of a stretch, reverse it, shift its values, or redraw one end or both."""
    count, length = points.shape
    places, kind = np.arange(length), random.choice(5, (count, 1), p=[0.25, 0.25, 0.25, 0.125, 0.125])
    first, second = random.integers(-(length // 8), length + length // 8, (2, count, 1)).clip(0, length - 1)
    low, high = np.minimum(first, second), np.maximum(first, second)
    ends, inside = (places == low) | (places == high), (low <= places) & (places <= high)
    mirrored = np.select([kind == 0, kind == 1], [ends, inside], False)
    moved = np.take_along_axis(points, np.where(mirrored, low + high - places, places), axis=1)
    shifts = random.integers(1, sizes.max(initial=2), (count, 1)) * random.choice([-1, 1], (count, 1))
    moved = np.where((kind == 2) & inside, (moved + shifts) % sizes, moved)
    redrawn = np.select([kind == 3, kind == 4], [places == first, ends], False)
    moved = np.where(redrawn, random.integers(sizes, size=points.shape), moved)
    return np.where((moved < sizes).all(axis=1, keepdims=True), moved, points).astype(points.dtype)
