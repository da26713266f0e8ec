"""Blocks of like factors, and their messages. They work on NumPy's arrays and on JAX's.

A *cavity* is what a site believes without one factor's message. Cavities and messages are logs, as [values, sites of a
term, terms]. A factor's `logs` score each of its *outcomes*, as [outcomes, terms]. `reduce` adds up an axis of logs for
sum-product, and takes its largest for max-product.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, namespace, scan

LONGEST_SPELT_OUT = 8


class TableFactors(NamedTuple):
    """Any function of a few sites. An outcome is an assignment of them."""

    sites: Tensor
    logs: Tensor  # [*sizes, terms], or one table for all

    @property
    def value_count(self) -> int:
        return int(max(self.logs.shape[:-1]))

    def outcomes(self, positions: Tensor) -> Tensor:
        return np.ravel_multi_index(tuple(positions), self.logs.shape[:-1], mode="clip")

    def priors(self, cavities: Tensor) -> Tensor:
        """The log weight that the cavities alone give to each outcome."""
        return namespace(cavities).reshape(sum(self.spread(cavities)), (prod(self.logs.shape[:-1]), -1))

    def messages(self, cavities: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
        xp, spread, found = namespace(cavities), self.spread(cavities), []
        for place, size in enumerate(self.logs.shape[:-1]):
            joint = xp.moveaxis(sum(spread[:place] + spread[place + 1 :], self.logs), place, 0)
            message = reduce(joint.reshape(size, -1, joint.shape[-1]), 1)
            found.append(xp.pad(message, ((0, len(cavities) - size), (0, 0)), constant_values=-np.inf))
        return xp.stack(found, axis=1)

    def spread(self, cavities: Tensor) -> list[Any]:
        """Each site's cavity along its own axis of the table."""
        sizes = self.logs.shape[:-1]
        return [cavities[:size, k].reshape(size, *[1] * (len(sizes) - k - 1), -1) for k, size in enumerate(sizes)]


class PottsFactors(NamedTuple):
    """Two sites differ, or agree. A message takes time linear in the number of values."""

    sites: Tensor
    logs: Tensor
    values: Tensor  # 0, 1, 2 and so on

    @property
    def value_count(self) -> int:
        return len(self.values)

    def outcomes(self, positions: Tensor) -> Tensor:
        return (positions[0] == positions[1]).astype(int)

    def priors(self, cavities: Tensor) -> Tensor:
        first, second = cavities[:, 0], cavities[:, 1]
        return log_add(first + namespace(first).stack([all_but_each(second, log_add), second]), 1)

    def messages(self, cavities: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
        other = cavities[:, ::-1]
        return reduce(namespace(other).stack([self.logs[0] + all_but_each(other, reduce), self.logs[1] + other]), 0)


class CountFactors(NamedTuple):
    """A function of a total, to which each site adds an amount. A message takes time linear in the number of sites.

    The last outcome stands for all larger totals too, so a clause has only two. A cyclic total, such as a parity, wraps
    round instead.
    """

    sites: Tensor
    logs: Tensor
    amounts: Tensor  # [sites of a term, values, terms]
    is_cyclic: Tensor

    @property
    def value_count(self) -> int:
        return int(self.amounts.shape[1])

    def outcomes(self, positions: Tensor) -> Tensor:
        return self.wrapped(np.take_along_axis(np.asarray(self.amounts), positions[:, None], 1).sum(axis=(0, 1)))

    def priors(self, cavities: Tensor) -> Tensor:
        return self.forward(cavities, log_add)[0]

    def messages(self, cavities: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
        xp = namespace(cavities)
        totals = xp.arange(len(self.logs))[:, None, None]

        def step(after: Tensor, item: Any) -> tuple[Tensor, Tensor]:
            before, cavity, amounts = item
            ahead = xp.take_along_axis(after[:, None], self.wrapped(totals + amounts), 0)
            return reduce(ahead + cavity, 1), reduce(ahead + before[:, None], 0)

        items = self.forward(cavities, reduce)[1], cavities.swapaxes(0, 1), self.amounts
        return scan(step, self.logs, items, reverse=True)[1].swapaxes(0, 1)

    def forward(self, cavities: Tensor, reduce: Callable[..., Tensor]) -> tuple[Tensor, Tensor]:
        """The log weight of each total after all sites, and before each."""
        xp, last = namespace(cavities), len(self.logs) - 1
        totals = xp.arange(last + 1)[:, None, None]

        def step(before: Tensor, item: Any) -> tuple[Tensor, Tensor]:
            cavity, amounts = item
            behind = xp.take_along_axis(before[:, None], (totals - amounts) % (last + 1), 0)
            behind = xp.where(self.is_cyclic | (totals >= amounts), behind, -np.inf)
            reaching = reduce(xp.where(totals + amounts >= last, before[:, None], -np.inf), 0)
            return reduce(xp.where(self.is_cyclic | (totals < last), behind, reaching) + cavity, 1), before

        start = xp.where(totals[:, 0] == 0, xp.zeros_like(self.logs), -np.inf)
        found: tuple[Tensor, Tensor] = scan(step, start, (cavities.swapaxes(0, 1), self.amounts))
        return found

    def wrapped(self, totals: Tensor) -> Tensor:
        xp = namespace(totals)
        return xp.where(self.is_cyclic, totals % len(self.logs), xp.minimum(totals, len(self.logs) - 1))


def log_max(logs: Tensor, axis: int) -> Tensor:
    return spelt_out(namespace(logs).maximum, logs, axis)


def log_add(logs: Tensor, axis: int) -> Tensor:
    xp = namespace(logs)
    top = xp.maximum(log_max(logs, axis), np.finfo(float).min)
    return top + xp.log(spelt_out(xp.add, xp.exp(logs - xp.expand_dims(top, axis)), axis))


def spelt_out(operation: Any, array: Tensor, axis: int) -> Tensor:
    """XLA vectorises and fuses a short reduction only if it is spelt out."""
    if isinstance(array, np.ndarray) or array.shape[axis] > LONGEST_SPELT_OUT:
        return array.sum(axis=axis) if operation.__name__ == "add" else array.max(axis=axis)
    first, *rest = namespace(array).unstack(array, axis=axis)
    for each in rest:
        first = operation(first, each)
    return first


def all_but_each(logs: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
    """The first axis reduced without each entry in turn. Only the largest could cancel, so it is left out afresh."""
    xp = namespace(logs)
    is_top = xp.arange(len(logs)).reshape(-1, *[1] * (logs.ndim - 1)) == logs.argmax(axis=0)
    whole = reduce(logs, 0)
    others = whole if reduce is log_max else whole + xp.log1p(-xp.exp(xp.where(logs > -np.inf, logs - whole, logs)))
    return xp.where(is_top, reduce(xp.where(is_top, -np.inf, logs), 0), others)
