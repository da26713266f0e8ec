"""Forward-backward in scaled weights (Rabiner, 1989), with no exponential in the loop. It says when it is right.

A message that would underflow is rounded up to a floor, and never down to 0, so every message is an upper bound. What
that adds to Z at a site is at most the floor over the *overlap* of the two messages there, which is easy to check.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, compiled_on_jax, full_precision, largest, namespace, scan


class Passed(NamedTuple):
    """What each row gives, along the first axis."""

    marginals: Tensor  # [rows, sites, values]
    log_z: Tensor
    uses: Tensor  # [rows, values, values], if they were asked for
    is_trusted: Tensor


class ScaledMatrix(NamedTuple):
    """A matrix of log weights as weights, of which the largest is 1."""

    exact: Tensor
    raised: Tensor  # so that no product with a message underflows
    shift: Tensor
    floor: Tensor  # of the messages

    @staticmethod
    def of(pair: Tensor) -> ScaledMatrix:
        xp, shift, tiny = namespace(pair), largest(pair.ravel(), 0)[0], float(np.finfo(pair.dtype).tiny)
        exact, is_allowed = xp.exp(pair - shift), pair.real != -np.inf
        raised = xp.where(is_allowed & (exact.real < tiny**0.5), tiny**0.5, exact)
        return ScaledMatrix(exact, raised, shift, 2 * tiny / xp.where(is_allowed, raised.real, 1).min())

    def least_overlap(self, sites: int) -> Tensor:
        """At which the floors of a whole row add less than rounding does."""
        return self.floor * (len(self.exact) * sites / float(np.finfo(self.exact.dtype).eps))


@compiled_on_jax
def scaled_rows(fields: Tensor, pair: Tensor, lengths: Tensor, *, with_tables: bool) -> Passed:
    """`fields` is [rows, sites, values]. From its length on, the sites of a row have no bonds."""
    xp, moves, logs = namespace(fields), ScaledMatrix.of(pair), fields.swapaxes(0, 1)
    tops, sites = largest(logs, -1), xp.arange(len(logs))[:, None, None]
    marked = xp.where(logs.real == -np.inf, -1, xp.exp(logs - tops))  # the weights, with -1 for a true 0
    leads_on, is_joined = sites + 1 < lengths[:, None], (sites > 0) & (sites < lengths[:, None])

    def move(matrix: Tensor, arriving: Tensor, site: tuple[Tensor, Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        message = xp.where((arriving * site[0]).real < moves.floor, moves.floor, arriving * site[0])
        moved = xp.matmul(xp.where((site[0].real < 0) | (arriving == 0), 0, message), matrix, **full_precision(matrix))
        return xp.where(site[1], moved[:, :-1] * (1 / moved[:, -1:]), 1), (arriving, moved[:, -1:])

    # A last column of ones gives each message's total, which is quicker than a sum.
    forward, backward = (xp.pad(each, ((0, 0), (0, 1)), constant_values=1) for each in (moves.raised, moves.raised.T))
    ones, weights = xp.ones_like(marked[0]), xp.where(marked.real < 0, 0, marked)
    ahead, totals = scan(partial(move, forward), ones, (marked, leads_on))[1]
    behind, scales = scan(partial(move, backward), ones, (marked, is_joined), reverse=True)[1]
    log_z = (xp.log(totals) + tops + moves.shift * is_joined).sum(axis=(0, 2))
    overlaps, uses = (ahead * weights * behind).sum(axis=-1, keepdims=True), xp.zeros((len(fields), 0, 0))
    ahead = ahead * weights * (1 / overlaps)
    if with_tables:
        later = weights * behind * xp.where(is_joined, 1 / scales, 0)
        uses = moves.exact * xp.einsum("tri,trj->rij", ahead[:-1], later[1:], optimize=True, **full_precision(later))
    is_trusted = (overlaps.real > moves.least_overlap(len(logs))).all(axis=(0, 2))
    return Passed((ahead * behind).swapaxes(0, 1), log_z, uses, is_trusted)
