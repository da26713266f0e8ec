"""One pass of cross along the line, which fits exp(beta * log A / 2) in the norm that the prior weights.

At each bond it evaluates the likelihood at every chosen prefix, value and chosen suffix. Rows and columns of
that table are scaled by the posterior mass that they stand for, so its singular values are errors of the
posterior, and maxvol picks the next prefixes where the mass is. Passes alternate in direction.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu

from isaxc.kernels.common.arrays import log_sum
from isaxc.kernels.exact.hybrid import Transitions
from isaxc.kernels.exact.ranked import Ranked, reduced_by
from isaxc.model.objects import Bools, Floats, Ints
from isaxc.runtime.approximate.target import OutOfTime, Target, first_of_each, raised

MAXVOL_SLACK, MOST_SWAPS = 1.05, 200
LEAST_EXTRA_MASS = np.log(0.02)  # beside the heaviest column
WIDEST_RATIO = 300.0  # in logarithms, so that a core's entries and their squares are floats
BEAM, NOISE = 8, 1e-11  # so many ranks are kept however light, since a higher exponent may make them heavy
NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Pivots:
    """The stretches of sites chosen at a bond, from its own end of the line inward."""

    points: Ints  # [ranks, sites]
    masses: Floats  # [states, ranks]: the log prior mass of all that each stands for

    def joined(self, other: Pivots) -> Pivots:
        return Pivots(np.vstack([self.points, other.points]), np.hstack([self.masses, other.masses]))

    def only(self, kept: Ints) -> Pivots:
        return Pivots(self.points[kept], self.masses[:, kept])


@dataclass(frozen=True)
class PassSettings:
    """A pass can raise a rank by as many suffixes as it tries besides the last pass's pivots."""

    extra_points: Ints  # legal points, whose suffixes are tried
    spares: float  # how many of the last pass's spares are tried, for each pivot
    rank: int
    cutoff: float  # the relative error of one bond
    deadline: float


@dataclass(frozen=True)
class Fit:
    """`cores` give exp((beta * log A - shift) / 2)."""

    cores: list[Floats]
    shift: float
    pivots: list[Pivots]  # after each site, in the order of the pass
    spares: list[Pivots]  # the candidates that were not chosen
    backward: bool
    maxvol_converged: bool
    capped: bool  # whether the limit on the rank cut anything off
    peaks: Ints

    @property
    def ranks(self) -> list[int]:
        return [1, *(core.shape[2] for core in self.cores)]


def maxvol(basis: Floats) -> tuple[Ints, bool]:
    """Rows of a tall matrix in terms of which every other has small coefficients, and whether they were found."""
    rank = basis.shape[1]
    rows = np.argsort(lu(basis, p_indices=True, check_finite=False)[0])[:rank]
    coefficients = np.linalg.solve(basis[rows].T, basis.T).T
    for _ in range(MOST_SWAPS):
        row, column = divmod(int(abs(coefficients).argmax()), rank)
        if abs(largest := coefficients[row, column]) <= MAXVOL_SLACK:
            return rows, True
        rows[column] = row
        coefficients -= np.outer(coefficients[:, column], (coefficients[row] - (np.arange(rank) == column)) / largest)
    return rows, False


def cross_pass(
    target: Target, beta: float, last: Fit | None, settings: PassSettings, random: np.random.Generator
) -> Fit:
    backward = bool(last and not last.backward)
    way = slice(None, None, -1 if backward else 1)
    line = [moves.flipped() if backward else moves for moves in target.line[way]]
    extra_points = settings.extra_points[:, way].astype(target.dtype)
    extra_masses = _suffix_masses(line, extra_points)
    gram, prefixes = Ranked.ones(1, born=True), np.zeros((1, 0), target.dtype)
    cores, pivots, spares, peaks, converged, capped = [], [], [], [], True, False
    for k, moves in enumerate(line):
        if time.perf_counter() > settings.deadline:
            raise OutOfTime
        columns, known = Pivots(extra_points[:, :k:-1], extra_masses[k + 1]), 0
        if last and k + 1 < len(line):
            earlier = _retried(last, len(line) - k - 2, settings.spares, random)
            columns, known = earlier.joined(columns), len(earlier.points)
        kept = first_of_each(columns.points)
        columns, is_extra = columns.only(kept), kept >= known
        live, candidates = _candidates(moves, Pivots(prefixes, 2 * gram.scales))
        rows, weights = candidates.points, _joint_masses(candidates.masses, columns.masses)
        suffixes = np.tile(columns.points[:, ::-1], (len(rows), 1))
        points = np.hstack([np.repeat(rows, len(kept), axis=0), suffixes])[:, way]
        table = raised(target.log_likelihood(points), beta).reshape(weights.shape)
        peaks.append(points[(table + weights).argmax()])
        if k + 1 < len(line):
            coefficients, chosen, settled, cut = _skeleton(table, weights, is_extra, settings.rank, settings.cutoff)
            converged, capped = converged and settled, capped or cut
        else:
            shift = float(np.nan_to_num(table.max(), neginf=0))
            shift = max(float(table.flat[(table + weights).argmax()]), shift - 2 * WIDEST_RATIO)
            coefficients, chosen = np.exp((table - shift) / 2), np.zeros(1, int)
        core = np.zeros((len(prefixes) * moves.shape[1], coefficients.shape[1]))
        core[live] = coefficients
        cores.append(core.reshape(len(prefixes), moves.shape[1], -1))
        gram, prefixes = moves.advance(gram, cores[-1]), rows[chosen]
        pivots.append(Pivots(prefixes, 2 * gram.scales))
        spares.append(candidates.only(np.setdiff1d(np.arange(len(rows)), chosen)))
    cores = [core.T if backward else core for core in cores[way]]
    return Fit(cores, shift, pivots, spares, backward, converged, capped, np.array(peaks))


def _log_sums(logs: Floats, groups: Ints, count: int) -> Floats:
    found: Floats = reduced_by(np.logaddexp, logs, groups, count, -np.inf)
    return found


def _suffix_masses(line: Sequence[Transitions], points: Ints) -> list[Floats]:
    """For each bond, the [states, points] log prior weight of the rest of each point."""
    masses = [np.zeros((1, len(points)))]
    for moves, values in zip(line[::-1], points.T[::-1], strict=True):
        logs = np.where(moves.values[:, None] == values, masses[-1][moves.targets] + moves.logs[:, None], -np.inf)
        masses.append(_log_sums(logs, moves.sources, moves.shape[0]))
    return masses[::-1]


def _retried(last: Fit, bond: int, share: float, random: np.random.Generator) -> Pivots:
    """The last pass's pivots at a bond, and some of its spares."""
    pivots, spares = last.pivots[bond], last.spares[bond]
    return pivots.joined(spares.only(random.permutation(len(spares.points))[: math.ceil(share * len(pivots.points))]))


def _candidates(moves: Transitions, before: Pivots) -> tuple[Ints, Pivots]:
    """Each prefix with each value that the prior allows after it, and its row in the core."""
    _, size, states = moves.shape
    logs = before.masses[moves.sources] + moves.logs[:, None]
    masses = _log_sums(logs, moves.targets * size + moves.values, states * size)
    masses = masses.reshape(states, size, -1).swapaxes(1, 2).reshape(states, -1)
    live = np.flatnonzero(masses.max(axis=0) > -np.inf)
    points = np.column_stack([before.points[live // size], live % size]).astype(before.points.dtype)
    return live, Pivots(points, masses[:, live])


def _joint_masses(rows: Floats, columns: Floats) -> Floats:
    """The log prior mass of each prefix with each suffix, over the states in which they can meet."""
    shared = np.flatnonzero((rows.max(axis=1) > -np.inf) & (columns.max(axis=1) > -np.inf))
    found = np.full((rows.shape[1], columns.shape[1]), -np.inf)
    most = max(1, NUMBERS_AT_ONCE // found.size)
    for start in range(0, len(shared), most):
        states = shared[start : start + most]
        found = np.logaddexp(found, log_sum(rows[states, :, None] + columns[states, None], 0))
    return found


def _less(logs: Floats, others: Floats) -> Floats:
    """The log of a ratio, which is 0 where the divisor is."""
    return np.where(others == -np.inf, -np.inf, logs - others)


def _balanced(table: Floats, weights: Floats, is_extra: Bools) -> tuple[Floats, Floats]:
    """Log factors for rows and columns that give each its posterior mass. Any other scaling would raise the rank."""
    joint = table + weights
    masses = log_sum(joint, 0)
    wanted = masses - masses.max()
    wanted = np.where(is_extra & (masses > -np.inf), np.maximum(wanted, LEAST_EXTRA_MASS), wanted)
    of_rows = log_sum(joint + _less(wanted, masses), 1)
    columns = _less(wanted, masses) + log_sum(weights, 0)
    for _ in range(3):
        rows = _less(of_rows, log_sum(table + columns, 1))
        columns = _less(wanted, log_sum(table + rows[:, None], 0))
    return rows, columns


def _skeleton(
    table: Floats, weights: Floats, is_extra: Bools, most: int, cutoff: float
) -> tuple[Floats, Ints, bool, bool]:
    """Each row in terms of a few, those few, whether maxvol converged, and whether `most` was too few."""
    if not (table + weights).max() > -np.inf:  # nothing to go by; the draws will show what this pass missed
        return np.ones((len(table), 1)), np.zeros(1, int), True, False
    rows, columns = _balanced(table, weights, is_extra)
    left, singular, right = np.linalg.svd(np.exp((table + rows[:, None] + columns) / 2), full_matrices=False)
    tails = np.sqrt(np.cumsum(singular[::-1] ** 2))[::-1]
    needed = max(1, int((tails > cutoff * tails[0]).sum()))
    rank = min(max(needed, min(int((tails > NOISE * tails[0]).sum()), BEAM)), most)
    chosen, converged = maxvol(left[:, :rank])
    # Each row is fitted at its own scale, so that one with little mass is still right in proportion.
    sizes = (table + columns).max(axis=1) / 2
    shapes = np.exp(_less((table + columns) / 2, sizes[:, None])) @ right[:rank].T
    ratios = np.exp(np.minimum(sizes[:, None] - sizes[chosen], WIDEST_RATIO))
    coefficients = np.linalg.solve(shapes[chosen].T, shapes.T).T * ratios
    coefficients[chosen] = np.eye(rank)  # as they are but for rounding, which the ratios would magnify
    return coefficients, chosen, converged, needed > most
