"""Channel shortening (Rusek and Prlja, 2012): squares of long sums along lines, as pairs that reach only a few sites.

Each value stands for one number. If those numbers had a Gaussian prior, the shortened model would give them the same
posterior means as the squares do, and the same covariances between near sites.
"""

from typing import Any

import numpy as np
lazy from scipy.linalg import cho_solve_banded, cholesky_banded
lazy from scipy.sparse import diags_array, eye_array, kron

from isaxc.analysis.native.pairwise import PairLinks, PairModel, Squares, reaches
from isaxc.model.objects import Floats

RIDGE = 1e-12  # so that rounding leaves the precision positive, however small the noise is
CORRELATION = 0.7  # of neighbours under that prior; anything from 0.4 to 0.8 proposes about as well


def shortened(pairs: PairModel, squares: Squares, axis: int, memory: int) -> PairModel | None:
    """`pairs` with the squares added. None unless they are penalties on sums that keep to the lines along an axis."""
    variable, (sites, size) = pairs.variable, pairs.fields.shape
    order = np.moveaxis(np.arange(sites).reshape(variable.shape), axis, -1).ravel()
    effects = squares.amounts.tobsr((1, size)).data[:, 0]
    levels, length = np.linalg.eigh(effects.T @ effects).eigenvectors[:, -1], variable.shape[axis]
    design = (squares.amounts @ kron(eye_array(sites), levels[:, None])).tocsc()[:, order]
    scaled = diags_array(-2 * squares.scales) @ design
    precision = (design.T @ scaled).tocoo()
    if (squares.scales > 0).any() or np.delete(
        reaches(variable, order[precision.row], order[precision.col]), axis
    ).any():
        return None
    if variable.periodic[axis] or (band := int(abs(precision.row - precision.col).max(initial=0))) <= memory:
        return None
    prior = np.pad(np.tile(_prior_precision(length), sites // length) / levels.var(), ((0, band - 1), (0, 0)))
    bands = prior + [np.pad(precision.diagonal(-lag), (0, lag)) for lag in range(band + 1)]
    bands[0] *= 1 + RIDGE
    factor = cholesky_banded(bands, lower=True)
    means = cho_solve_banded((factor, True), -squares.offsets @ scaled)
    short = _short_precision(factor.reshape(band + 1, -1, length), memory).reshape(memory + 1, sites)
    slopes = _symmetric(short) @ means
    couplings = -(_symmetric(short - prior[: memory + 1])).tocoo()
    fields, is_pair = pairs.fields.copy(), couplings.row != couplings.col
    fields[order] += np.outer(slopes, levels) + np.outer(couplings.diagonal(), levels**2 / 2)
    own, other = order[couplings.row[is_pair]], order[couplings.col[is_pair]]
    links = PairLinks(own, other, couplings.data[is_pair], np.zeros(len(own), int), np.outer(levels, levels))
    return PairModel(variable, fields, pairs.links.plus(links))


def _prior_precision(length: int) -> Floats:
    """The diagonal and the one below it, for an autoregression of variance 1."""
    bands = np.outer([1 + CORRELATION**2, -CORRELATION], np.ones(length))
    bands[0, [0, -1]], bands[1, -1] = 1, 0
    return bands / (1 - CORRELATION**2)


def _short_precision(factor: Floats, memory: int) -> Floats:
    """That of the autoregression which has the same covariances up to `memory`. Both arrays are [lag, line, place].

    The covariances come from the Cholesky factor by Takahashi's recurrence.
    """
    width, lines, length = factor.shape
    covariance, found = np.tile(np.eye(width), (lines, 1, 1)), np.zeros((memory + 1, lines, length + memory))
    for place in reversed(range(length)):
        slopes, later = -(factor[1:, :, place] / factor[0, :, place]).T, covariance[:, :-1, :-1].copy()
        covariance[:, 1:, 1:] = later
        covariance[:, 0, 1:] = covariance[:, 1:, 0] = np.matvec(later, slopes)
        covariance[:, 0, 0] = factor[0, :, place] ** -2 + np.vecdot(slopes, covariance[:, 0, 1:])
        row = np.linalg.inv(covariance[:, : memory + 1, : memory + 1])[:, 0]
        for lag in range(memory + 1):
            found[lag, :, place : place + memory + 1 - lag] += row[:, lag:] * row[:, : memory + 1 - lag] / row[:, :1]
    return found[..., :length]


def _symmetric(bands: Floats) -> Any:
    lags = range(1 - len(bands), len(bands))
    return diags_array([bands[abs(lag), : bands.shape[1] - abs(lag)] for lag in lags], offsets=lags)
