"""Draws from a train, weighted against the true likelihood.

A train can be 0 where the truth is not, and its own draws would never show that. So a fifth of the draws come
from wider distributions: the train blurred, an earlier stage, and the prior, which leaves out nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isaxc.kernels.common.arrays import log_sum, shares
from isaxc.kernels.exact.hybrid import Cancellation, Swept, Transitions
from isaxc.kernels.exact.ranked import entries_of
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.approximate.target import Target, raised

SHARES = np.array([0.8, 0.1, 0.05, 0.05])  # of the train, its blur, the stage before and the prior


class Born:
    """The distribution C g^2 / Z."""

    def __init__(self, line: Sequence[Transitions], cores: Sequence[Floats]) -> None:
        self.swept = Swept.of(line, cores, born=True)
        if not np.isfinite(self.swept.log_z):
            raise Cancellation

    @staticmethod
    def prior(line: Sequence[Transitions]) -> Born:
        return Born(line, [np.ones((1, moves.shape[1], 1)) for moves in line])

    def blurred(self) -> Born:
        """With about one site in a draw changed at random."""
        cores = self.swept.cores
        leaks = [1 / np.sqrt(2 * len(cores) * core.shape[1]) for core in cores]
        return Born(
            self.swept.line, [c + leak * c.sum(axis=1, keepdims=True) for c, leak in zip(cores, leaks, strict=True)]
        )

    def log_density(self, points: Ints) -> Floats:
        """Over the prior's weight."""
        return np.asarray(2 * entries_of(self.swept.cores, points)[1] - self.swept.log_z)

    @cached_property
    def marginals(self) -> list[Floats]:
        return [flow.sum(axis=0) for flow in self.swept.flows()]


@dataclass(frozen=True)
class Weighted:
    points: Ints
    likelihoods: Floats  # as are the next two, logarithms over the prior's weight
    fitted: Floats
    proposed: Floats

    def __len__(self) -> int:
        return len(self.points)

    def joined(self, other: Weighted) -> Weighted:
        return Weighted(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def log_weights(self, beta: float) -> Floats:
        return raised(self.likelihoods, beta) - self.proposed

    def weights(self, beta: float) -> Floats:
        return np.asarray(shares(self.log_weights(beta), 0))

    @property
    def controls(self) -> Floats:
        """The weights that would give the train's own answers, which are known exactly."""
        return np.asarray(shares(self.fitted - self.proposed, 0))

    def effective_size(self, beta: float) -> float:
        squares = float((self.weights(beta) ** 2).sum())
        return 1 / squares if squares else 0.0

    def residuals(self, beta: float) -> Floats:
        """They add up to the square of |sqrt(p) - sqrt(q)|, the train's relative error."""
        return np.asarray((np.sqrt(self.weights(beta)) - np.sqrt(self.controls)) ** 2)

    def log_z(self, beta: float) -> tuple[float, float]:
        """As a ratio to the train's own, so that an exact train leaves no noise."""
        value = log_sum(self.log_weights(beta), 0) - log_sum(self.fitted - self.proposed, 0)
        return float(value), float(self._error(((self.weights(beta) - self.controls) ** 2).sum()))

    def marginals(self, beta: float, of_train: Sequence[Floats]) -> tuple[list[Floats], list[Floats]]:
        """The train's own, corrected by how the true weights move the draws' counts, and their errors."""
        weights, controls, values, errors = self.weights(beta), self.controls, [], []
        for column, own in zip(self.points.T, of_train, strict=True):
            true, fitted, *squares = (
                np.bincount(column, each, len(own))
                for each in (weights, controls, weights**2, weights * controls, controls**2)
            )
            # The sum over draws of (weight * (hit - true) - control * (hit - fitted))^2, by hits and misses.
            pairs = zip((1, -2, 1), (true, true, fitted), (true, fitted, fitted), squares, strict=True)
            variance = sum(n * (hits * (1 - a) * (1 - b) + (hits.sum() - hits) * a * b) for n, a, b, hits in pairs)
            corrected = own + true - fitted
            corrected = np.where(corrected < 0, true, corrected)
            values.append(corrected / corrected.sum())
            errors.append(self._error(np.maximum(variance, 0)))
        return values, errors

    def _error(self, variance: Floats | float) -> Floats:
        """What no draw has shown may still be as likely as one draw."""
        return np.asarray(np.sqrt(variance + 1 / len(self) ** 2))


class Proposal:
    def __init__(self, target: Target, train: Born, earlier: Born, prior: Born) -> None:
        self.target, self.train = target, train
        try:
            blurred = train.blurred()
        except Cancellation:
            blurred = train
        self.parts: dict[Born, float] = {}
        for part, share in zip((train, blurred, earlier, prior), SHARES, strict=True):
            self.parts[part] = self.parts.get(part, 0) + share

    def at(self, points: Ints) -> Weighted:
        densities = np.array([part.log_density(points) for part in self.parts])
        proposed = log_sum(densities + np.log(list(self.parts.values()))[:, None], 0)
        return Weighted(points, self.target.log_likelihood(points), densities[0], proposed)

    def draw(self, count: int, random: np.random.Generator) -> Weighted:
        """Independent draws, in random order."""
        counts = zip(self.parts, random.multinomial(count, list(self.parts.values())), strict=True)
        points = np.hstack([part.swept.draws(random.random((len(self.target.line), n))) for part, n in counts if n])
        return self.at(random.permutation(points.T.astype(self.target.dtype)))
