"""Contraction of chains whose terms join only neighbours. A step is a matrix, and rows go side by side."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
lazy import jax.numpy as jnp
lazy from jax import lax

from isaxc.kernels.common.arrays import (
    Tensor,
    add_at,
    chosen,
    full_precision,
    in_every_example,
    is_traced,
    namespace,
    unpacked,
)
from isaxc.kernels.exact.beam import Beam
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.kernels.exact.counting import as_counts
from isaxc.kernels.exact.passes import Step, sweep_back, sweep_forward, walk_forward
from isaxc.kernels.exact.scaled import Passed, scaled_rows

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


class RuleStates(NamedTuple):
    """Under rules, a state of the chain is a value beside the state of each rule's automaton."""

    values: np.ndarray  # of each state
    starts: np.ndarray
    ends: np.ndarray
    follows: np.ndarray

    def fields(self, fields: Tensor, length: Tensor) -> Tensor:
        """Past the end there is only the first state."""
        xp, sites = namespace(fields), np.arange(fields.shape[1])[:, None]
        is_legal = ((sites > 0) | (self.starts > 0)) & ((sites < length - 1) | (self.ends > 0))
        own = xp.where(is_legal, fields if self._are_values(fields.shape[-1]) else fields[..., self.values], -np.inf)
        return xp.where(sites < length, own, xp.where(np.arange(len(self.values)) > 0, -np.inf, xp.zeros_like(own)))

    def pairs(self, pairs: Tensor) -> Tensor:
        return namespace(pairs).where(self.follows > 0, pairs[..., self.values[:, None], self.values], -np.inf)

    def by_value(self, shares: Tensor, size: int) -> Tensor:
        """Sums over the states of each value, along the last axis."""
        if self._are_values(size):
            return shares
        return namespace(shares).matmul(shares, np.eye(size, dtype=shares.dtype)[self.values], **full_precision(shares))

    def _are_values(self, size: int) -> bool:
        return np.array_equal(self.values, range(size))


class Markov(NamedTuple):
    shape: tuple[int, ...]  # the variable's; its last axis is the chain
    tables: list[np.ndarray]  # for each: its start, whether its two sites are swapped, and its shape
    rules: RuleStates | None = None
    length: Tensor | None = None  # if the chain ends early: from there on, its sites have no bonds
    pass_rows: Callable[..., Passed] | None = None  # a quicker `scaled_rows`, for arrays that have values

    @staticmethod
    def read(arrays: Any) -> Markov:
        shape, *tables = unpacked(arrays, "markov.steps")
        rules = RuleStates(*unpacked(arrays, "product.steps")) if "product.steps" in arrays else None
        return Markov(tuple(shape.tolist()), tables, rules)

    @property
    def suits_numpy(self) -> bool:
        pairs = max((prod(table[-2:].tolist()) for table in self.tables), default=1)  # NumPy lists these for each row
        return self.shape[-1] <= 1000 and prod(self.shape) <= 20_000 and prod(self.shape[:-1]) * pairs <= 2**21

    def log_z(self, factors: Factors) -> Tensor:
        return self.beliefs(factors).log_z

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        if self.pass_rows and not is_traced(factors):
            factors = Factors(*map(np.asarray, factors))
        fields, pairs, size = self.fields(factors), self.pairs(factors), factors.sites.shape[1]

        def in_logs() -> Beliefs:
            # Only JAX is quick along a long chain.
            own = fields if self.suits_numpy else jnp.asarray(fields)
            xp, steps, (first, shifts, messages) = namespace(own), *self._back(own, pairs, best=False)
            reach, uses = xp.ones_like(first) / first.shape[1], xp.zeros_like(pairs) if with_tables else None
            _, uses, marginals = sweep_forward(self._bonds(pairs), steps, messages, reach, uses)
            return Beliefs(shifts + first[:, 0].sum(), marginals.swapaxes(0, 1), uses)

        def summed(rows: Passed) -> Beliefs:
            return Beliefs(rows.log_z.sum(), rows.marginals, rows.uses.sum(axis=0)[None, None] if with_tables else None)

        lengths = np.zeros(len(fields), np.int32) + self._length
        if pairs.shape[:2] != (1, 1):
            found = in_logs()
        elif is_traced(factors):
            rows = scaled_rows(fields, pairs[0, 0], lengths, with_tables=with_tables)
            found = lax.cond(in_every_example(rows.is_trusted.all()), lambda: summed(rows), in_logs)
        else:
            rows = (self.pass_rows or scaled_rows)(fields, pairs[0, 0], lengths, with_tables=with_tables)
            found = summed(rows) if rows.is_trusted.all() else in_logs()
        sites, uses = self.by_value(found.sites, size).reshape(-1, size), found.tables
        return Beliefs(found.log_z + factors.constant, sites, self.entries(uses, size) if with_tables else None)

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        pairs, count = self.pairs(factors), 1 if uniforms is None else uniforms.shape[1]
        steps, (first, shifts, messages) = self._back(self.fields(factors), pairs, best=uniforms is None)
        own = None if uniforms is None else uniforms.reshape(len(first), -1, count).swapaxes(0, 1)
        states = namespace(first).zeros((len(first), count), np.int32)
        _, values = walk_forward(self._bonds(pairs), steps, messages, states, own)
        return shifts + first[:, 0].sum() + factors.constant, self.positions(values.swapaxes(0, 1).reshape(-1, count))

    def best_few(self, factors: Factors, count: int) -> tuple[Tensor, Tensor]:
        """The best scores, and their [sites, count] positions."""
        pairs, length = self.pairs(factors), self.shape[-1]
        (_, fields), (first, shifts, messages) = self._back(self.fields(factors), pairs, best=True)
        bonds, beam, starts = (
            self._bonds(np.asarray(pairs)),
            Beam.start(len(factors.sites), count),
            np.arange(len(first)),
        )
        for site, (field, after) in enumerate(zip(np.asarray(fields), np.asarray(messages), strict=True)):
            sites = starts * length + site
            beam.branch(sites, bonds.logs_from((site, field), after, beam.picks[sites - 1]))
        scores, states = beam.finished(shifts + first[:, 0].sum() + factors.constant)
        return scores, self.positions(states)

    def solutions(self, factors: Factors, dtype: Any) -> int:
        """With few values, matrices are multiplied in pairs, so that few of the products are of long integers."""
        legal = (self.fields(factors) > -np.inf).swapaxes(0, 1)[: self.length, :, None]
        values, pairs = legal.shape[-1], self.pairs(factors)[: max(len(legal) - 1, 1)] > -np.inf
        matrices: Any = (as_counts(pairs[k % len(pairs)] & own, dtype) for k, own in enumerate(legal[1:]))
        if values <= MOST_PAIRED_VALUES:
            matrices = as_counts(pairs & legal[1:], dtype)
            while (count := len(matrices)) > 1:
                matrices = np.concatenate([matrices[: count - 1 : 2] @ matrices[1::2], matrices[count // 2 * 2 :]])
        return prod(reduce(np.matmul, matrices, as_counts(legal[0], dtype)).sum(axis=(1, 2)).tolist())

    @property
    def _length(self) -> Tensor:
        return self.shape[-1] if self.length is None else self.length

    def _bonds(self, pairs: Tensor) -> Bonds:
        return Bonds(pairs, self._length)

    def _back(self, fields: Tensor, pairs: Tensor, best: bool) -> tuple[Step, tuple[Tensor, Tensor, Tensor]]:
        fields = fields.swapaxes(0, 1)
        steps = np.arange(len(fields)), fields
        return steps, sweep_back(
            self._bonds(pairs), steps, namespace(fields).zeros_like(fields[0]), best=best, keep=True
        )

    def fields(self, factors: Factors) -> Tensor:
        """[rows, sites, states]"""
        fields = factors.sites.reshape(-1, self.shape[-1], factors.sites.shape[1])
        return self.rules.fields(fields, self._length) if self.rules else fields

    def by_value(self, shares: Tensor, size: int) -> Tensor:
        return self.rules.by_value(shares, size) if self.rules else shares

    def positions(self, states: Tensor) -> Tensor:
        return namespace(states).asarray(self.rules.values)[states] if self.rules else states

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
        pairs = pairs.reshape(-1, *pairs.shape[-3:]).swapaxes(0, 1)
        return self.rules.pairs(pairs) if self.rules else pairs

    def entries(self, uses: Tensor, size: int) -> Tensor:
        """The inverse of `pairs`, for the uses of each pair of values."""
        uses = self.by_value(self.by_value(uses, size).mT, size).mT
        rows = self.shape[:-1] if uses.shape[1] > 1 else (1,) * (len(self.shape) - 1)
        uses = uses.swapaxes(0, 1).reshape(*rows, len(uses), *uses.shape[-2:])
        parts = [namespace(uses).zeros(1, uses.dtype)]
        for _, swapped, *shape in self.tables:
            own = uses.sum(axis=tuple(axis for axis, length in enumerate(shape) if length == 1), keepdims=True)
            parts.append((own.swapaxes(-1, -2) if swapped else own).ravel())
        return namespace(uses).concatenate(parts)
