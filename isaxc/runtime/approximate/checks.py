"""How good a train is, where it is worst, and whether its weighted draws can be believed.

Weights cannot show what no draw has reached. Three things can: the most probable points ever evaluated, walks
on the true distribution, and the log Z that the stages before lead one to expect.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isaxc.kernels.common.arrays import log_sum
from isaxc.model.objects import Bools, Floats, Ints
from isaxc.runtime.approximate.target import distinct_points, raised
from isaxc.runtime.approximate.weighted_draws import Proposal, Weighted
from isaxc.runtime.estimates.statistics import SMALLEST_ESS

LEAST_EFFECTIVE_SHARE = 0.1  # below this, weights are too uneven for their own scatter to be believed
LARGEST_WEIGHT = 0.02
MOST_OVERLOOKED = 0.02
MOST_SUSPECTS = 1000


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
