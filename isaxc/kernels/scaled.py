"""Forward and backward in plain weights, with no exponential in the loop. It says when it cannot be trusted."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import lax

from isaxc.kernels.arrays import Tensor, compiled_on_jax, largest, namespace, scan, set_at
from isaxc.kernels.contraction import Beliefs


def column(array: Tensor, at: Tensor) -> Tensor:
    return lax.dynamic_index_in_dim(array, at, 1, keepdims=False) if isinstance(array, jax.Array) else array[:, at]


def with_column(array: Tensor, at: Tensor, values: Tensor) -> Tensor:
    if isinstance(array, jax.Array):
        return lax.dynamic_update_index_in_dim(array, values, at, 1)
    return set_at(array, (slice(None), at), values)


def likely_run_in(pair: np.ndarray) -> int:
    """Steps until a message has forgotten its start, judged without the fields, which mostly hasten that."""
    with np.errstate(all="ignore"):
        later = np.linalg.matrix_power(np.exp(pair - pair.max()), 16)
        left = np.ptp(later / later.sum(axis=1, keepdims=True), axis=0).max()
    return next((16 * spans for spans in (2, 4, 6, 10) if left**spans < 1e-14), 256)


@compiled_on_jax
def scaled_beliefs(
    fields: Tensor, pair: Tensor, *, rows: int, pieces: int, run_in: int, watched: bool, with_tables: bool
) -> tuple[Beliefs, Tensor, Tensor]:
    """The beliefs of some chains; whether their pieces agreed; and, if `watched`, whether nothing underflowed.

    Each row is cut into pieces that go side by side, which turns steps into matrix products. A piece starts from
    a guess, run in on its neighbour. That is exact to rounding if the neighbour then ends on the same message.
    """
    xp, size, sites = namespace(fields), fields.shape[1], len(fields) // rows
    tops, top, length = largest(fields, -1), largest(pair.ravel(), 0)[0], -(-sites // pieces)
    weights = xp.exp(fields - tops).reshape(rows, sites, size)
    weights = xp.pad(weights, ((0, 0), (0, length * pieces - sites), (0, 0)), constant_values=1).reshape(
        -1, length, size
    )
    step, steps, ones = xp.exp(pair - top), np.arange(length, dtype=np.uint32), xp.ones_like(weights[:, 0])
    piece = xp.tile(xp.arange(pieces), rows)[:, None]

    def real(at: Tensor, value: Tensor, otherwise: Any) -> Tensor:
        """The last piece may run past the end of its row."""
        return xp.where(piece * length + at < sites, value, otherwise) if sites % pieces else value

    def moved(message: Tensor, at: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The message at the next site, this one times its site's weights, and the sum of that."""
        weighted = message * column(weights, at)
        total = weighted.sum(axis=-1, keepdims=True)
        return real(at, weighted @ matrix * (1 / total), message), weighted, total

    def handed_on(ends: Tensor, way: int) -> Tensor:
        return xp.where(piece == (0 if way > 0 else pieces - 1), ones, xp.roll(ends, way, axis=0))

    def guess(matrix: Tensor, way: int) -> Tensor:
        last = (steps[::way][-run_in:],)
        return handed_on(scan(lambda m, at: (moved(m, at[0], matrix)[0], None), ones, last)[0], way) if run_in else ones

    def least(so_far: Tensor, message: Tensor) -> Tensor:
        return xp.minimum(so_far, xp.where(message == 0, 1, message.real)) if watched else so_far

    def bond(previous: Tensor, marginal: Tensor, before: Tensor) -> Tensor:
        return previous.T @ (marginal / xp.where(before == 0, 1, before))

    def back(carry: tuple[Tensor, ...], item: tuple[Tensor]) -> Any:
        (after, low, stored), (at,) = carry, item
        return (moved(after, at, step.T)[0], least(low, after), with_column(stored, at, after)), None

    def forward(carry: tuple[Tensor, ...], item: tuple[Tensor]) -> Any:
        (before, low, stored, logs, previous, uses), (at,) = carry, item
        ahead, weighted, total = moved(before, at, step)
        joint = weighted * column(stored, at)
        marginal = joint * (1 / joint.sum(axis=-1, keepdims=True))
        if with_tables:
            previous, uses = weighted / total, uses + bond(previous, real(at, marginal, 0), before)
        return (
            ahead,
            least(low, before),
            with_column(stored, at, marginal),
            logs + real(at, xp.log(total), 0),
            previous,
            uses,
        ), None

    after, before = guess(step.T, -1), guess(step, 1)
    (first, low, stored), _ = scan(back, (after, ones.real, xp.zeros_like(weights)), (steps[::-1],))
    (last, low, stored, logs, previous, uses), _ = scan(
        forward, (before, low, stored, 0 * ones[:, :1], 0 * ones, 0 * step), (steps,)
    )
    uses = step * (uses + bond(xp.where(piece > 0, xp.roll(previous, 1, axis=0), 0), stored[:, 0], before))
    log_z = logs.sum() + tops.sum() + top * (sites - 1) * rows
    marginals = stored.reshape(rows, -1, size)[:, :sites].reshape(fields.shape)

    guesses, ends = xp.stack([after, before]), xp.stack([handed_on(first, -1), handed_on(last, 1)])
    agreed = xp.allclose(guesses.real, ends.real, 1e-13, 0) & (abs(log_z) < np.inf)
    agreed &= xp.allclose(guesses.imag, ends.imag, 0, 1e-13 * abs(ends.imag).max())
    # Then every product was either a true 0 or far from underflow.
    floors = (xp.where(logs == -np.inf, 0, logs).min() for logs in ((fields - tops).real, (pair - top).real))
    lossless = watched and 2 * xp.log(low.min()) + sum(floors) > -650
    return Beliefs(log_z, marginals, uses[None, None] if with_tables else None), agreed, lossless
