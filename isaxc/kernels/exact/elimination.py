"""Contraction of any graph, by eliminating one site after another.

Every table and message has a place in one pool of log weights. Steps of the same shape that do not depend on
each other run as one batch, so a large tree takes few calls.
"""

from functools import reduce
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, add_at, chosen, largest, log_sum, namespace, set_at, shares, unpacked
from isaxc.kernels.exact.beam import Beam
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.kernels.exact.counting import as_counts

BARREN = 0  # the role of a step whose sum is the same whatever its other sites are, so that it sends them nothing
SUMMED = 1
QUERIED = 2  # these steps come last, so that marginal MAP can maximise over them
SMALLEST_TRUSTED = 1e-200  # a sum of products below this may have lost terms to underflow


class Batch(NamedTuple):
    """Like steps. The first axis of a step is the site that it eliminates; the steps themselves come last."""

    role: np.ndarray
    shapes: np.ndarray  # [inputs, axes], smallest first, with 1 where an input lacks the axis
    sources: np.ndarray  # [inputs, steps]: places in the pool
    targets: np.ndarray  # [steps]
    sites: np.ndarray  # [axes, steps]

    def read(self, pool: Tensor) -> list[Tensor]:
        return [
            pool[cells(starts, prod(shape))].reshape(*shape, -1)
            for shape, starts in zip(self.shapes.tolist(), self.sources, strict=True)
        ]

    def logs_given(self, pool: Tensor, picks: Tensor) -> Tensor:
        """[steps, assignments, values], where the other sites have their picks."""
        logs = 0
        for shape, starts in zip(self.shapes.tolist(), self.sources, strict=True):
            entry = namespace(picks).zeros(picks[self.sites[0]].shape, int)
            for length, sites in zip(shape[1:], self.sites[1:], strict=True):
                entry = entry * length + picks[sites] if length > 1 else entry
            logs = logs + pool[(starts[:, None] + entry)[..., None] + prod(shape[1:]) * np.arange(shape[0])]
        return logs

    def sent(self, message: Tensor) -> tuple[Any, Tensor]:
        """The cells that a message goes to, and its entries."""
        if self.role == BARREN:
            return self.targets, message.reshape(-1, len(self.targets))[0]
        return cells(self.targets, prod(message.shape[:-1])), message.ravel()


def cells(starts: np.ndarray, size: int) -> Any:
    """The index of some tables in the pool, entry by entry."""
    return slice(starts[0], starts[0] + size) if len(starts) == 1 else (np.arange(size)[:, None] + starts).ravel()


def summed_to(array: Tensor, shape: tuple[int, ...]) -> Tensor:
    """One axis at a time, from the front, since NumPy sums slowly over scattered short axes."""
    for axis, length in enumerate(shape):
        array = array.sum(axis=axis, keepdims=True) if length < array.shape[axis] else array
    return array


def log_total(inputs: list[Tensor]) -> Tensor:
    """The sum of a step's inputs. NumPy is slow where short axes come last, so the last few are made one."""
    shape = np.broadcast_shapes(*(each.shape for each in inputs))
    lead = next((k for k in range(len(shape) - 1, 0, -1) if prod(shape[k:]) >= 64), 0)
    total = inputs[0]
    for each in inputs[1:]:
        if isinstance(each, np.ndarray) and np.broadcast_shapes(total.shape, each.shape) == shape and lead:
            total, each = (with_full_tail(part, shape, lead) for part in (total, each))
        total = total + each
    return total


def with_full_tail(array: Tensor, shape: tuple[int, ...], lead: int) -> Tensor:
    """With its entries repeated along the axes from `lead` on."""
    if array.shape[lead:] == shape[lead:] or prod(array.shape[lead:]) == 1:
        return array
    rows = array.reshape(-1, prod(array.shape[lead:]))
    places = np.broadcast_to(np.arange(rows.shape[1]).reshape(array.shape[lead:]), shape[lead:])
    return rows.take(places.ravel(), axis=1).reshape(*array.shape[:lead], *shape[lead:])


class Elimination(NamedTuple):
    size: int  # of the pool, whose first cell gathers log Z
    shared: int  # the cells below this hold large tables that many steps read, and none writes to
    sources: np.ndarray  # entries of `Factors`, sites first, and
    targets: np.ndarray  # the cells that they are added to
    choices: np.ndarray  # [sites, values]: the positions that each site has left
    batches: list[Batch]

    @staticmethod
    def read(arrays: Any, name: str = "elimination") -> Elimination:
        sizes, sources, targets, choices, *parts = unpacked(arrays, f"{name}.steps")
        batches = [Batch(*batch) for batch in zip(*[iter(parts)] * 5, strict=True)]
        return Elimination(int(sizes[0]), int(sizes[1]), sources, targets, choices, batches)

    @property
    def suits_numpy(self) -> bool:
        return True

    def log_z(self, factors: Factors) -> Tensor:
        return self._eliminated(factors, {})[0] + factors.constant

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        """Those of barren sites are 0. If no site is barren, `factors` may have a last axis over examples."""
        matrices: dict[int, Any] = {}
        xp, pool = namespace(factors.sites), self._eliminated(factors, matrices)
        log_z, shared = pool[0] + factors.constant, xp.zeros_like(pool[: self.shared])
        # Going back, each table's log weights are replaced by its probabilities, which the steps before it read.
        pool = set_at(pool, 0, 1)
        for batch in reversed(self.batches):
            inputs, shape = batch.read(pool), (*batch.shapes.max(axis=0)[1:].tolist(), -1)
            separator = 0 if batch.role == BARREN else pool[cells(batch.targets, prod(shape[:-1]))].reshape(shape)
            if not with_tables and (product := self._as_product(batch, inputs, matrices)):
                weights, matrix, totals, _ = product
                belief = weights * (matrix @ (np.ravel(separator) / totals))
                for starts in batch.sources[:-1]:
                    pool[cells(starts, len(belief))] = belief
                continue
            sums = list(accumulate(inputs, lambda total, each: log_total([total, each])))
            belief = shares(sums[-1], 0) * separator
            for table, so_far, starts in reversed(list(zip(inputs, sums, batch.sources, strict=True))):
                belief, own = summed_to(belief, so_far.shape), cells(starts, prod(table.shape[:-1]))
                if starts[0] >= self.shared:
                    pool = set_at(pool, own, summed_to(belief, table.shape).reshape(-1, *pool.shape[1:]))
                elif with_tables:
                    shared = add_at(shared, own, summed_to(belief, table.shape).reshape(-1, *pool.shape[1:]))
        pool = set_at(pool, slice(1, self.shared), shared[1:])
        count = prod(factors.sites.shape[:2])
        uses = xp.zeros((count + len(factors.tables), *pool.shape[1:]), pool.dtype)
        uses = add_at(uses, self.sources, pool[self.targets])
        return Beliefs(log_z, uses[:count].reshape(factors.sites.shape), uses[count:])

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        xp, pool = namespace(factors.sites), self._eliminated(factors, {}, SUMMED if uniforms is None else None)
        picks = xp.zeros((len(factors.sites), 1 if uniforms is None else uniforms.shape[1]), int)
        for batch in reversed(self.batches):
            own = None if uniforms is None else uniforms[batch.sites[0]]
            picks = set_at(picks, batch.sites[0], chosen(batch.logs_given(pool, picks), own))
        return pool[0] + factors.constant, xp.take_along_axis(xp.asarray(self.choices), picks, axis=1)

    def best_few(self, factors: Factors, count: int, role: int = SUMMED) -> tuple[Tensor, Tensor]:
        """The best scores, and their [sites, count] positions. The sites of any earlier role are summed out."""
        pool, beam = self._eliminated(factors, {}, role), Beam.start(len(factors.sites), count)
        for batch in reversed(self.batches):
            if batch.role >= role:
                beam.branch(batch.sites[0], batch.logs_given(pool, beam.picks))
        scores, picks = beam.finished(pool[0] + factors.constant)
        return scores, np.take_along_axis(self.choices, picks, axis=1)

    def solutions(self, factors: Factors, dtype: Any) -> Any:
        pool = np.ones(self.size, np.uint8)
        pool[self.targets[np.append(factors.sites, factors.tables)[self.sources] == -np.inf]] = 0
        pool = as_counts(pool, dtype)
        for batch in self.batches:
            own, message = batch.sent(reduce(np.multiply, batch.read(pool)).sum(axis=0))
            if isinstance(own, slice):
                pool[own] *= message
            else:
                np.multiply.at(pool, own, message)
            for shape, starts in zip(batch.shapes.tolist(), batch.sources, strict=True):
                if dtype is object and starts[0] >= self.shared:  # long integers would fill the memory
                    pool[cells(starts, prod(shape))] = 0
        return pool[0]

    def _eliminated(self, factors: Factors, matrices: dict[int, Any], maximised: int | None = None) -> Tensor:
        """The pool. Steps maximise from the role `maximised` on."""
        xp, examples = namespace(factors.sites), factors.tables.shape[1:]
        entries = xp.concatenate([factors.sites.reshape(-1, *examples), factors.tables])
        pool = add_at(xp.zeros((self.size, *examples), entries.dtype), self.targets, entries[self.sources])
        for batch in self.batches:
            inputs = batch.read(pool)
            if maximised is not None and batch.role >= maximised:
                message = log_total(inputs).max(axis=0)
            elif product := self._as_product(batch, inputs, matrices):
                message = (np.log(product[2]) + product[3])[:, None]
            else:
                message = log_sum(log_total(inputs), 0)
            own, message = batch.sent(message)
            pool = add_at(pool, own, message.reshape(-1, *examples))
        return pool

    def _as_product(self, batch: Batch, inputs: list[Tensor], matrices: dict[int, Any]) -> tuple[Tensor, ...] | None:
        """A step that is a vector times a shared matrix, in plain weights: both, their product, and its log scale."""
        *vectors, table = inputs
        start, is_plain = int(batch.sources[-1, 0]), isinstance(table, np.ndarray) and np.isrealobj(table)
        if not (start < self.shared and is_plain and len(batch.targets) == 1 and batch.role != BARREN):
            return None
        if batch.sources[:-1].min() < self.shared or any(each.size > len(table) for each in vectors):
            return None
        if start not in matrices:
            top = largest(table := table.reshape(len(table), -1), 0)
            matrices[start] = np.exp(table - top), top[0]
        (matrix, scales), logs = matrices[start], sum(each.ravel() for each in vectors)
        totals = (weights := np.exp(logs - (top := largest(logs, 0)))) @ matrix
        return (weights, matrix, totals, scales + top) if totals.min() > SMALLEST_TRUSTED else None
