"""How good a train is, where it is worst, and whether its weighted draws can be believed.

Weights cannot show what no draw has reached. Three things can: the most probable points ever evaluated, walks
on the true distribution, and the log Z that the stages before lead one to expect.
"""

import math
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isaxc.kernels.common.arrays import log_sum
from isaxc.model.objects import Bools, Floats, Ints
from isaxc.runtime.approximate.target import Target, distinct_points, raised
from isaxc.runtime.approximate.weighted_draws import Proposal, Weighted
from isaxc.runtime.estimates.statistics import SMALLEST_ESS

LEAST_EFFECTIVE_SHARE = 0.1  # below this, weights are too uneven for their own scatter to be believed
LARGEST_WEIGHT = 0.02
MOST_OVERLOOKED = 0.02
MOST_SUSPECTS = 1000
WALK_STEPS = 12  # for each walker, of those that the prior lets through
TRIES = 8  # for each of those, at most
ASCENT_PASSES = 3  # over the sites


@dataclass(frozen=True)
class Forecast:
    """log Z as a product of ratios, each from the draws of the stage before, which the later train cannot mislead."""

    log_z: float
    variance: float = 0.0
    bias: float = 0.0

    def moved(self, check: Check, beta: float) -> Forecast:
        draws = check.draws
        return Forecast(
            self.log_z + draws.log_z(beta)[0] - draws.log_z(check.beta)[0],
            self.variance + float(((draws.weights(beta) - draws.weights(check.beta)) ** 2).sum()),
            self.bias + min(check.error, 0.5) ** 2,
        )

    @property
    def least(self) -> float:
        return self.log_z - self.bias - 4 * math.sqrt(self.variance) - 0.05


@dataclass(frozen=True)
class Check:
    beta: float
    proposal: Proposal
    draws: Weighted
    peaks: Weighted
    forecast: Forecast
    walked: Weighted | None = None

    @cached_property
    def _peak_shares(self) -> tuple[Floats, Floats]:
        """The probability of each peak, truly and under the train."""
        prior = self.proposal.target.log_prior(self.peaks.points)
        true = prior + raised(self.peaks.likelihoods, self.beta)
        log_z = np.fmax(self.draws.log_z(self.beta)[0], log_sum(true, 0))
        return np.exp(true - log_z), np.exp(prior + self.peaks.fitted)

    def _is_beyond(self, points: Weighted) -> Bools:
        """Whether each would weigh clearly more than any draw did."""
        return points.log_weights(self.beta) > float(self.draws.log_weights(self.beta).max()) + math.log(2)

    @cached_property
    def overlooked(self) -> float:
        """About how much probability lies where the draws do not reach."""
        known = self._peak_shares[0][self._is_beyond(self.peaks)].sum()
        walked = self._is_beyond(self.walked).mean() if self.walked else 0
        return float(max(known, walked, -np.expm1(self.draws.log_z(self.beta)[0] - self.forecast.least)))

    @cached_property
    def _residuals(self) -> tuple[Floats, Floats]:
        true, fitted = self._peak_shares
        return (np.sqrt(true) - np.sqrt(fitted)) ** 2, self.draws.residuals(self.beta)

    @cached_property
    def error(self) -> float:
        """An estimate of |sqrt(p) - sqrt(q)|, for the true distribution p and the train's q."""
        known, sampled = self._residuals
        return math.sqrt(max(known.sum(), sampled.sum() + self.overlooked))

    def suspects(self, random: np.random.Generator) -> Ints:
        """Legal points, in a random order that favours large residuals. The very worst would share one fault."""
        parts = list(zip((self.peaks, self.draws), self._residuals, strict=True))
        if walked := self.walked:
            ratios = walked.fitted - raised(walked.likelihoods, self.beta) + self.draws.log_z(self.beta)[0]
            parts.append((walked, np.expm1(np.minimum(ratios, 0) / 2) ** 2 / len(walked)))
        points = np.vstack([each.points[each.likelihoods > -np.inf] for each, _ in parts])
        residuals = np.concatenate([own[each.likelihoods > -np.inf] for each, own in parts])
        order = np.argsort(-np.log(residuals + 1e-300) - random.gumbel(size=len(residuals)))
        return distinct_points(points[order[:MOST_SUSPECTS]])

    @property
    def unseen(self) -> float:
        """The walks find only part of what is overlooked, and nothing rarer than one of their own stops.

        Where weights have a long tail, about twice as much lies beyond the largest as in it.
        """
        tail = float((self.draws.weights(self.beta) - self.draws.controls).max())
        return 2 * max(self.overlooked + (1 / len(self.walked) if self.walked else 0), tail)

    @property
    def log_z(self) -> tuple[float, float]:
        value, error = self.draws.log_z(self.beta)
        return value, math.hypot(error, self.unseen)

    @property
    def marginals(self) -> tuple[list[Floats], list[Floats]]:
        values, errors = self.draws.marginals(self.beta, self.proposal.train.marginals)
        return values, [np.hypot(error, self.unseen / 3) for error in errors]

    def complaint(self) -> str | None:
        draws, effective = self.draws, self.draws.effective_size(self.beta)
        if effective < max(SMALLEST_ESS, LEAST_EFFECTIVE_SHARE * len(draws)):
            return f"{len(draws):,} weighted draws have an effective sample size of {effective:.0f}"
        if (largest := draws.weights(self.beta).max()) > LARGEST_WEIGHT:
            return f"one of {len(draws):,} draws has {largest:.0%} of their weight"
        if self.overlooked > MOST_OVERLOOKED:
            return f"its draws overlook about {self.overlooked:.0%} of the probability"
        return None


def visited(target: Target, starts: Ints, random: np.random.Generator) -> Ints:
    """Where some Metropolis walks on the true distribution were in their second half.

    They lead into any region next to a train's that it has left out. A sharp likelihood leaves such regions: where it
    fixes a sum, say, a train knows only the partial sums that it has met. No answer is estimated from the walks.
    """
    points, stops, evaluated = starts.copy(), list[Ints](), 0
    prior, likelihood = target.log_prior(points), target.log_likelihood(points)
    for tried in range(1, WALK_STEPS * TRIES + 1):
        moved = _neighbours(points, np.array(target.sizes), random)
        new_prior, thresholds = target.log_prior(moved), -random.exponential(size=(2, len(points)))
        # The prior's test comes first, since it costs no evaluation.
        rows = np.flatnonzero((new_prior - prior > thresholds[0]) & (moved != points).any(axis=1))
        new_likelihood = target.log_likelihood(moved[rows])
        taken = new_likelihood - likelihood[rows] > thresholds[1, rows]
        evaluated, rows = evaluated + len(rows), rows[taken]
        points[rows], prior[rows], likelihood[rows] = moved[rows], new_prior[rows], new_likelihood[taken]
        progress = max(evaluated / len(points), tried / TRIES) / WALK_STEPS
        if progress >= 0.5 + len(stops) / 6:
            stops.append(points.copy())
        if progress >= 1:
            break
    return np.vstack(stops)


def local_maxima(target: Target, starts: Ints, deadline: float) -> Ints:
    """Each point, improved a site at a time. A narrow peak that no gentle stage gives any mass is found so."""
    points = starts.copy()
    for _ in range(ASCENT_PASSES):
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
