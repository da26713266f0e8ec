"""Contraction of chains whose terms join only neighbours. A step is a matrix, and rows go side by side."""

from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from isaxc.kernels.common.arrays import Tensor, add_at, chosen, is_traced, namespace, unpacked
from isaxc.kernels.exact.beam import Beam
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.kernels.exact.counting import as_counts
from isaxc.kernels.exact.lanes import Lanes
from isaxc.kernels.exact.passes import Step, sweep_back, sweep_forward, walk_forward
from isaxc.kernels.exact.scaled import Passed, is_trusted, scaled_pass, trusted_rows

MOST_PAIRED_VALUES = 5


class Bonds(NamedTuple):
    """A state is the value of the site before. A step is a site's number along the chain, and its field."""

    pairs: Tensor  # [1 or bonds, 1 or rows, values, values]
    length: Tensor

    def joins(self, site: Tensor) -> Tensor:
        return (site > 0) & (site < self.length)

    def at(self, site: Tensor) -> Tensor:
        return namespace(self.pairs).where(self.joins(site), self.pairs[(site - 1) % len(self.pairs)], 0)

    def logs(self, step: Step, after: Tensor) -> Tensor:
        return self.at(step[0]) + (step[1] + after)[:, None]

    def arrivals(self, step: Step, flow: Tensor) -> Tensor:
        return flow.sum(axis=1)

    def credit(self, step: Step, flow: Tensor, uses: Tensor) -> Tensor:
        flow = flow if uses.shape[1] > 1 else flow.sum(axis=0, keepdims=True)
        return add_at(uses, (step[0] - 1) % len(uses), flow * self.joins(step[0]))

    def follow(self, step: Step, after: Tensor, states: Tensor, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        values = chosen(self.logs_from(step, after, states), uniforms).astype(np.int32)
        return values, values

    def logs_from(self, step: Step, after: Tensor, states: Tensor) -> Tensor:
        pairs = self.at(step[0])
        return pairs[np.arange(len(states))[:, None] % len(pairs), states] + (step[1] + after)[:, None]


class Markov(NamedTuple):
    shape: tuple[int, ...]  # the variable's; its last axis is the chain
    tables: list[np.ndarray]  # for each: its start, whether its two sites are swapped, and its shape
    length: Tensor | None = None  # if the chain ends early: from there on, its sites have no bonds

    @staticmethod
    def read(arrays: Any) -> Markov:
        shape, *tables = unpacked(arrays, "markov.steps")
        return Markov(tuple(shape.tolist()), tables)

    @property
    def suits_numpy(self) -> bool:
        pairs = max((prod(table[-2:].tolist()) for table in self.tables), default=1)  # NumPy lists these for each row
        return self.shape[-1] <= 1000 and prod(self.shape) <= 20_000 and prod(self.shape[:-1]) * pairs <= 2**21

    def log_z(self, factors: Factors) -> Tensor:
        return self.beliefs(factors).log_z

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        pairs = self.pairs(factors)

        def in_logs() -> Beliefs:
            xp, steps, (first, shifts, messages) = namespace(factors.sites), *self._back(factors, pairs, best=False)
            reach, uses = xp.ones_like(first) / first.shape[1], xp.zeros_like(pairs) if with_tables else None
            _, uses, marginals = sweep_forward(self._bonds(pairs), steps, messages, reach, uses)
            return Beliefs(shifts + first[:, 0].sum(), marginals.swapaxes(0, 1).reshape(factors.sites.shape), uses)

        def summed(rows: Passed) -> Beliefs:
            uses = rows.uses.sum(axis=0)[None, None] if with_tables else None
            return Beliefs(rows.log_z.sum(), rows.marginals.reshape(factors.sites.shape), uses)

        if pairs.shape[:2] != (1, 1) or self.length is not None:
            found = in_logs()
        elif is_traced(factors):
            rows = self._scaled_whole(factors.sites, pairs[0, 0], with_tables)
            found = lax.cond(is_trusted(rows, pairs), lambda: summed(rows), in_logs)
        else:
            lengths = np.full(prod(self.shape[:-1]), self.shape[-1], np.int32)
            scaled = trusted_rows(factors.sites, pairs[0, 0], lengths, with_tables)
            found = summed(scaled) if scaled else in_logs()
            factors = factors._replace(constant=np.asarray(factors.constant))  # NumPy adds it sooner
        return Beliefs(found.log_z + factors.constant, found.sites, self.entries(found.tables) if with_tables else None)

    def _scaled_whole(self, fields: Tensor, pair: Tensor, with_tables: bool) -> Passed:
        """Under a transformation no second attempt can follow a look at the first, so rows are not cut."""
        starts = np.arange(0, len(fields), length := self.shape[-1], dtype=np.int32)
        lanes = Lanes(starts, starts, starts + length)
        found: Passed = scaled_pass(fields, pair, lanes, length=length, run_in=1, watched=True, with_tables=with_tables)
        return found

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        pairs, count = self.pairs(factors), 1 if uniforms is None else uniforms.shape[1]
        steps, (first, shifts, messages) = self._back(factors, pairs, best=uniforms is None)
        own = None if uniforms is None else uniforms.reshape(len(first), -1, count).swapaxes(0, 1)
        states = namespace(first).zeros((len(first), count), np.int32)
        _, values = walk_forward(self._bonds(pairs), steps, messages, states, own)
        return shifts + first[:, 0].sum() + factors.constant, values.swapaxes(0, 1).reshape(-1, count)

    def best_few(self, factors: Factors, count: int) -> tuple[Tensor, Tensor]:
        """The best scores, and their [sites, count] positions."""
        pairs, length = self.pairs(factors), self.shape[-1]
        (_, fields), (first, shifts, messages) = self._back(factors, pairs, best=True)
        bonds, beam, starts = (
            self._bonds(np.asarray(pairs)),
            Beam.start(len(factors.sites), count),
            np.arange(len(first)),
        )
        for site, (field, after) in enumerate(zip(np.asarray(fields), np.asarray(messages), strict=True)):
            sites = starts * length + site
            beam.branch(sites, bonds.logs_from((site, field), after, beam.picks[sites - 1]))
        return beam.finished(shifts + first[:, 0].sum() + factors.constant)

    def solutions(self, factors: Factors, dtype: Any) -> int:
        """With few values, matrices are multiplied in pairs, so that few of the products are of long integers."""
        values, pairs = factors.sites.shape[1], self.pairs(factors) > -np.inf
        legal = (factors.sites > -np.inf).reshape(-1, self.shape[-1], 1, values).swapaxes(0, 1)
        matrices: Any = (as_counts(pairs[k % len(pairs)] & own, dtype) for k, own in enumerate(legal[1:]))
        if values <= MOST_PAIRED_VALUES:
            matrices = as_counts(pairs & legal[1:], dtype)
            while (count := len(matrices)) > 1:
                matrices = np.concatenate([matrices[: count - 1 : 2] @ matrices[1::2], matrices[count // 2 * 2 :]])
        return prod(reduce(np.matmul, matrices, as_counts(legal[0], dtype)).sum(axis=(1, 2)).tolist())

    def _bonds(self, pairs: Tensor) -> Bonds:
        return Bonds(pairs, self.shape[-1] if self.length is None else self.length)

    def _back(self, factors: Factors, pairs: Tensor, best: bool) -> tuple[Step, tuple[Tensor, Tensor, Tensor]]:
        fields = factors.sites.reshape(-1, self.shape[-1], factors.sites.shape[1]).swapaxes(0, 1)
        steps = np.arange(len(fields)), fields
        return steps, sweep_back(
            self._bonds(pairs), steps, namespace(fields).zeros_like(fields[0]), best=best, keep=True
        )

    def pairs(self, factors: Factors) -> Tensor:
        """The sum of the tables, as `Bonds` wants it."""
        tables = factors.tables if is_traced(factors) else np.asarray(factors.tables)
        xp, size = namespace(tables), factors.sites.shape[1]
        pairs = xp.zeros((1,) * len(self.shape) + (size, size), factors.sites.dtype)
        for start, swapped, *shape in map(np.ndarray.tolist, self.tables):
            table = tables[start : start + prod(shape)].reshape(shape)
            pairs = pairs + (table.swapaxes(-1, -2) if swapped else table)
        if prod(pairs.shape[:-3]) > 1:
            pairs = xp.broadcast_to(pairs, self.shape[:-1] + pairs.shape[-3:])
        return pairs.reshape(-1, *pairs.shape[-3:]).swapaxes(0, 1)

    def entries(self, uses: Tensor) -> Tensor:
        """The inverse of `pairs`, for the uses of each pair of values."""
        rows = self.shape[:-1] if uses.shape[1] > 1 else (1,) * (len(self.shape) - 1)
        uses = uses.swapaxes(0, 1).reshape(*rows, len(uses), *uses.shape[-2:])
        parts = [namespace(uses).zeros(1, uses.dtype)]
        for _, swapped, *shape in self.tables:
            own = uses.sum(axis=tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)
            parts.append((own.swapaxes(-1, -2) if swapped else own).ravel())
        return namespace(uses).concatenate(parts)
