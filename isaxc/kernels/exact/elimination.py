"""Contraction of any graph, by eliminating one site after another.

Every table and message has a place in one pool of log weights. Steps of the same shape that do not depend on
each other run as one batch, so a large tree takes few calls.
"""

from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, add_at, chosen, log_sum, namespace, set_at, shares, unpacked
from isaxc.kernels.exact.contraction import Beliefs, Factors


class Batch(NamedTuple):
    """Like steps. The first axis of a step is the site that it eliminates; the steps themselves come last."""

    shapes: np.ndarray  # [inputs, axes], smallest first, with 1 where an input lacks the axis
    sources: np.ndarray  # [inputs, steps]: places in the pool
    targets: np.ndarray  # [steps]
    sites: np.ndarray  # [axes, steps]

    def read(self, pool: Tensor) -> list[Tensor]:
        return [
            pool[cells(starts, prod(shape))].reshape(*shape, -1)
            for shape, starts in zip(self.shapes.tolist(), self.sources, strict=True)
        ]


def cells(starts: np.ndarray, size: int) -> Any:
    """The index of some tables in the pool, entry by entry."""
    return slice(starts[0], starts[0] + size) if len(starts) == 1 else (np.arange(size)[:, None] + starts).ravel()


def summed_to(array: Tensor, shape: tuple[int, ...]) -> Tensor:
    """One axis at a time, from the front, since NumPy sums slowly over scattered short axes."""
    for axis, length in enumerate(shape):
        array = array.sum(axis=axis, keepdims=True) if length < array.shape[axis] else array
    return array


class Elimination(NamedTuple):
    size: int  # of the pool, whose first cell gathers log Z
    sources: np.ndarray  # entries of `Factors`, sites first, and
    targets: np.ndarray  # the cells that they are added to
    choices: np.ndarray  # [sites, values]: the positions that each site has left
    batches: list[Batch]

    @staticmethod
    def read(arrays: Any) -> Elimination:
        size, sources, targets, choices, *parts = unpacked(arrays, "elimination.steps")
        return Elimination(
            int(size), sources, targets, choices, [Batch(*batch) for batch in zip(*[iter(parts)] * 4, strict=True)]
        )

    @property
    def suits_numpy(self) -> bool:
        return True

    def log_z(self, factors: Factors) -> Tensor:
        return self._eliminated(factors, best=False)[0] + factors.constant

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        xp, pool = namespace(factors.sites), self._eliminated(factors, best=False)
        log_z = pool[0] + factors.constant
        # Going back, each table's log weights are replaced by its probabilities, which the steps before it read.
        pool = set_at(pool, 0, 1)
        for batch in reversed(self.batches):
            inputs = batch.read(pool)
            sums = list(accumulate(inputs))
            separator = pool[cells(batch.targets, prod(sums[-1].shape[1:-1]))].reshape(sums[-1].shape[1:])
            belief = shares(sums[-1], 0) * separator
            for table, partial, starts in reversed(list(zip(inputs, sums, batch.sources, strict=True))):
                belief = summed_to(belief, partial.shape)
                pool = set_at(pool, cells(starts, prod(table.shape[:-1])), summed_to(belief, table.shape).ravel())
        uses = add_at(xp.zeros(factors.sites.size + len(factors.tables), pool.dtype), self.sources, pool[self.targets])
        return Beliefs(log_z, uses[: factors.sites.size].reshape(factors.sites.shape), uses[factors.sites.size :])

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        xp, pool = namespace(factors.sites), self._eliminated(factors, best=uniforms is None)
        picks = xp.zeros((len(factors.sites), 1 if uniforms is None else uniforms.shape[1]), int)
        for batch in reversed(self.batches):
            logs = 0
            for shape, starts in zip(batch.shapes.tolist(), batch.sources, strict=True):
                entry = xp.zeros_like(picks[batch.sites[0]])
                for length, sites in zip(shape[1:], batch.sites[1:], strict=True):
                    entry = entry * length + picks[sites] if length > 1 else entry
                logs = logs + pool[(starts[:, None] + entry)[..., None] + prod(shape[1:]) * np.arange(shape[0])]
            picks = set_at(picks, batch.sites[0], chosen(logs, None if uniforms is None else uniforms[batch.sites[0]]))
        return pool[0] + factors.constant, xp.take_along_axis(xp.asarray(self.choices), picks, axis=1)

    def _eliminated(self, factors: Factors, best: bool) -> Tensor:
        xp = namespace(factors.sites)
        entries = xp.concatenate([factors.sites.ravel(), factors.tables])
        pool = add_at(xp.zeros(self.size, entries.dtype), self.targets, entries[self.sources])
        for batch in self.batches:
            first, *rest = batch.read(pool)
            logs: Tensor = sum(rest, first)
            message = logs.max(axis=0) if best else log_sum(logs, 0)
            pool = add_at(pool, cells(batch.targets, prod(message.shape[:-1])), message.ravel())
        return pool
