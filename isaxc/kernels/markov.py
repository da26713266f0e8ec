"""Contraction of chains whose terms join only neighbours. A step is a matrix, and rows go side by side."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from isaxc.kernels.arrays import (
    Tensor,
    add_at,
    chosen,
    compiled_on_jax,
    is_traced,
    largest,
    namespace,
    scan,
    set_at,
    unpacked,
)
from isaxc.kernels.contraction import Beliefs, Factors
from isaxc.kernels.sweeps import Step, sweep_back, sweep_forward, walk_forward


class Bonds(NamedTuple):
    """A state is the value of the site before. A step is a site's number along the chain, and its field."""

    pairs: Tensor  # [1 or bonds, 1 or rows, values, values]

    def at(self, site: Tensor) -> Tensor:
        return namespace(self.pairs).where(site > 0, self.pairs[(site - 1) % len(self.pairs)], 0)

    def logs(self, step: Step, after: Tensor) -> Tensor:
        return self.at(step[0]) + (step[1] + after)[:, None]

    def arrivals(self, step: Step, flow: Tensor) -> Tensor:
        return flow.sum(axis=1)

    def credit(self, step: Step, flow: Tensor, uses: Tensor) -> Tensor:
        flow = flow if uses.shape[1] > 1 else flow.sum(axis=0, keepdims=True)
        return add_at(uses, (step[0] - 1) % len(uses), flow * (step[0] > 0))

    def follow(self, step: Step, after: Tensor, states: Tensor, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        pairs = self.at(step[0])
        rows = np.arange(len(states))[:, None] % len(pairs)
        values = chosen(pairs[rows, states] + (step[1] + after)[:, None], uniforms).astype(np.int32)
        return values, values


@compiled_on_jax
def scaled_beliefs(
    fields: Tensor, pair: Tensor, *, rows: int, pieces: int, with_tables: bool
) -> tuple[Beliefs, Tensor, Tensor]:
    """Forward and backward in plain weights; whether the pieces agreed; and whether nothing underflowed.

    Each row is cut into pieces that go side by side, which turns steps into matrix products. A piece starts from
    a guess, run in on its neighbour. That is exact to rounding if the neighbour then ends on the same message.
    """
    xp, (sites, size), top = namespace(fields), fields.shape, largest(pair.ravel(), 0)[0]
    length = -(-sites // rows // pieces)
    fields = xp.pad(fields.reshape(rows, -1, size), ((0, 0), (0, length * pieces - sites // rows), (0, 0)))
    fields, step, steps = fields.reshape(rows * pieces, length, size), xp.exp(pair - top), np.arange(length)
    piece = xp.tile(xp.arange(pieces), rows)[:, None]
    ones = xp.ones_like(fields[:, 0])

    def absorbed(message: Tensor, at: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The message times a site's weights, the message at the next site, and the log of its scale."""
        shift, real = largest(fields[:, at], -1), piece * length + at < sites // rows
        weighted = message * xp.exp(fields[:, at] - shift)
        total = weighted.sum(axis=-1, keepdims=True)
        weighted = xp.where(real, weighted * (1 / total), 0)
        return weighted, xp.where(real, weighted @ matrix, message), xp.where(real, xp.log(total) + shift, 0)

    def handed_on(ends: Tensor, way: int) -> Tensor:
        return xp.where(piece == (0 if way > 0 else pieces - 1), ones, xp.roll(ends, way, axis=0))

    def run_in(matrix: Tensor, way: int) -> Tensor:
        last = steps[::way][-512:]
        return (
            ones
            if pieces == 1
            else handed_on(scan(lambda m, at: (absorbed(m, *at, matrix)[1], None), ones, (last,))[0], way)
        )

    def least(so_far: Tensor, message: Tensor) -> Tensor:
        return xp.minimum(so_far, xp.where(message == 0, 1, message.real))

    def back(carry: tuple[Tensor, ...], at: Step) -> Any:
        after, low, stored = carry
        return (absorbed(after, *at, step.T)[1], least(low, after), set_at(stored, (slice(None), *at), after)), None

    def forward(carry: tuple[Tensor, ...], at: Step) -> Any:
        before, low, stored, previous, logs, uses = carry
        arrived, ahead, scale = absorbed(before, *at, step)
        joint = arrived * stored[:, at[0]]
        joint = joint * (1 / xp.where(arrived.any(axis=-1), joint.sum(axis=-1), 1))[:, None]
        uses = uses + previous.T @ (joint / xp.where(before == 0, 1, before)) if with_tables else uses
        return (ahead, least(low, before), set_at(stored, (slice(None), *at), joint), arrived, logs + scale, uses), None

    after, before = run_in(step.T, -1), run_in(step, 1)
    (first, low, stored), _ = scan(back, (after, ones.real, xp.zeros_like(fields)), (steps[::-1],))
    carry = before, low, stored, 0 * ones, 0 * ones[:, :1], 0 * step
    (last, low, marginals, arrived, logs, uses), _ = scan(forward, carry, (steps,))
    if with_tables and pieces > 1:  # the bonds between pieces
        uses += xp.where(piece > 0, xp.roll(arrived, 1, axis=0), 0).T @ (
            marginals[:, 0] / xp.where(before == 0, 1, before)
        )
    guesses, ends = xp.stack([after, before]), xp.stack([handed_on(first, -1), handed_on(last, 1)])
    agreed = xp.allclose(guesses.real, ends.real, 1e-13, 0) & xp.allclose(
        guesses.imag, ends.imag, 0, 1e-13 * abs(ends.imag).max()
    )
    log_z = logs.sum() + top * (sites - rows)
    marginals = marginals.reshape(rows, -1, size)[:, : sites // rows].reshape(sites, size)
    return (
        Beliefs(log_z, marginals, (step * uses)[None, None] if with_tables else None),
        agreed & (abs(log_z) < np.inf),
        low.min(),
    )


@compiled_on_jax
def lost_nothing(fields: Tensor, pair: Tensor, least_message: Tensor) -> Tensor:
    """Whether every product in the scaled sweeps was either a true 0 or far from underflow."""
    xp = namespace(fields)
    field, bond = (
        xp.where(logs == -np.inf, 0, logs).min()
        for logs in (fields.real - largest(fields, -1), pair.real - pair.real.max())
    )
    return 2 * xp.log(least_message) + field + bond > -650


class Markov(NamedTuple):
    shape: tuple[int, ...]  # the variable's; its last axis is the chain
    tables: list[np.ndarray]  # for each: its start, whether its two sites are swapped, and its shape

    @staticmethod
    def read(arrays: Any) -> Markov:
        shape, *tables = unpacked(arrays, "markov.steps")
        return Markov(tuple(shape.tolist()), tables)

    @property
    def suits_numpy(self) -> bool:
        return self.shape[-1] <= 1000 and prod(self.shape) <= 20_000

    def log_z(self, factors: Factors) -> Tensor:
        return self.beliefs(factors).log_z

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        pairs = self._pairs(factors)

        def in_logs() -> Beliefs:
            xp, steps, (first, shifts, messages) = namespace(pairs), *self._back(factors, pairs, best=False)
            reach, uses = xp.ones_like(first) / first.shape[1], xp.zeros_like(pairs) if with_tables else None
            _, uses, marginals = sweep_forward(Bonds(pairs), steps, messages, reach, uses)
            return Beliefs(shifts + first[:, 0].sum(), marginals.swapaxes(0, 1).reshape(factors.sites.shape), uses)

        found = self._scaled(factors, pairs[0, 0], with_tables, in_logs) if pairs.shape[:2] == (1, 1) else in_logs()
        return Beliefs(found.log_z + factors.constant, found.sites, self._uses(found.tables) if with_tables else None)

    def _scaled(self, factors: Factors, pair: Tensor, with_tables: bool, otherwise: Callable[[], Beliefs]) -> Beliefs:
        rows, length = prod(self.shape[:-1]), self.shape[-1]
        attempt = partial(scaled_beliefs, factors.sites, pair, rows=rows, with_tables=with_tables)
        # Where any value can follow any other, what underflows can never matter again.
        mixes = pair.real.min() > pair.real.max() - 200
        if is_traced(factors):
            found, finite, least = attempt(pieces=1)
            kept: Beliefs = lax.cond(
                finite & (mixes | lost_nothing(factors.sites, pair, least)), lambda: found, otherwise
            )
            return kept
        most = min(100 // rows, length // 200)
        for pieces in dict.fromkeys(
            (next((n for n in range(most, most // 2, -1) if length % n == 0), max(most, 1)), 1)
        ):
            found, agreed, least = attempt(pieces=pieces)
            if agreed:
                return found if mixes or lost_nothing(factors.sites, pair, least) else otherwise()
        return otherwise()

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        pairs, count = self._pairs(factors), 1 if uniforms is None else uniforms.shape[1]
        steps, (first, shifts, messages) = self._back(factors, pairs, best=uniforms is None)
        own = None if uniforms is None else uniforms.reshape(len(first), -1, count).swapaxes(0, 1)
        states = namespace(pairs).zeros((len(first), count), np.int32)
        _, values = walk_forward(Bonds(pairs), steps, messages, states, own)
        return shifts + first[:, 0].sum() + factors.constant, values.swapaxes(0, 1).reshape(-1, count)

    def _back(self, factors: Factors, pairs: Tensor, best: bool) -> tuple[Step, tuple[Tensor, Tensor, Tensor]]:
        fields = factors.sites.reshape(-1, self.shape[-1], factors.sites.shape[1]).swapaxes(0, 1)
        steps = np.arange(len(fields)), fields
        return steps, sweep_back(Bonds(pairs), steps, namespace(fields).zeros_like(fields[0]), best=best, keep=True)

    def _pairs(self, factors: Factors) -> Tensor:
        """The sum of the tables, as `Bonds` wants it."""
        xp, size = namespace(factors.sites), factors.sites.shape[1]
        pairs = xp.zeros((1,) * len(self.shape) + (size, size), factors.sites.dtype)
        for start, swapped, *shape in map(np.ndarray.tolist, self.tables):
            table = factors.tables[start : start + prod(shape)].reshape(shape)
            pairs = pairs + (table.swapaxes(-1, -2) if swapped else table)
        if prod(pairs.shape[:-3]) > 1:
            pairs = xp.broadcast_to(pairs, self.shape[:-1] + pairs.shape[-3:])
        return pairs.reshape(-1, *pairs.shape[-3:]).swapaxes(0, 1)

    def _uses(self, uses: Tensor) -> Tensor:
        """The inverse of `_pairs`, for the uses of each pair of values."""
        rows = self.shape[:-1] if uses.shape[1] > 1 else (1,) * (len(self.shape) - 1)
        uses = uses.swapaxes(0, 1).reshape(*rows, len(uses), *uses.shape[-2:])
        parts = [namespace(uses).zeros(1, uses.dtype)]
        for _, swapped, *shape in self.tables:
            own = uses.sum(axis=tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)
            parts.append((own.swapaxes(-1, -2) if swapped else own).ravel())
        return namespace(uses).concatenate(parts)
