"""Messages over the ranks of a signed train: a vector for each row or, in Born form, a symmetric matrix.

Every row and rank has its own exponent. A rule may leave only the state, and a core only the rank, that
was smallest by a factor that no float can hold.
"""

from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, largest

SAFE_SPREAD = 600.0  # of logarithms, within which a product of floats cannot underflow


def reduced_by(operation: Any, items: Tensor, groups: Tensor, count: int, empty: float) -> Tensor:
    """A ufunc's reduction of the items of each group."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    found = np.full((count, *items.shape[1:]), empty, items.dtype)
    found[groups[order[starts]]] = operation.reduceat(items[order], starts)
    return found


class Ranked(NamedTuple):
    """An entry is its mantissa times the exponential of the scale of each of its ranks."""

    mantissas: Tensor  # [rows, ranks] or [rows, ranks, ranks]
    scales: Tensor  # [rows, ranks]

    @staticmethod
    def ones(rows: int, born: bool) -> Ranked:
        return Ranked(np.ones((rows, 1, 1) if born else (rows, 1)), np.zeros((rows, 1)))

    @property
    def power(self) -> int:
        return int(self.mantissas.ndim - 1)

    def at(self, rows: Tensor) -> Ranked:
        return Ranked(self.mantissas[rows], self.scales[rows])

    def times(self, factors: Tensor) -> Tensor:
        """The mantissas, with a factor for each row and rank."""
        return self.mantissas * (factors if self.power == 1 else factors[:, :, None] * factors[:, None])

    def normalised(self) -> Ranked:
        sizes = abs(self.mantissas) if self.power == 1 else np.sqrt(abs(self.mantissas.diagonal(axis1=1, axis2=2)))
        sizes = np.where(sizes < 1e-300 ** (1 / self.power), 0, sizes)
        return Ranked(self.times(np.where(sizes == 0, 0, 1 / sizes)), self.scales + np.log(sizes))

    def through(self, core: Tensor, rows: Tensor, values: Tensor) -> Ranked:
        """Each listed row, times the core's matrix for the value listed with it."""
        sizes, top = np.log(abs(core)), largest(self.scales, 1)
        below, entries = self.scales - top, sizes[core != 0]
        spread = abs(entries).max(initial=0) - below.min(where=below > -np.inf, initial=0)
        if self.power == 1 and spread < SAFE_SPREAD:
            moved = (self.times(np.exp(below)) @ core.reshape(len(core), -1)).reshape(-1, *core.shape[1:])
            return Ranked(moved[rows, values], top[rows]).normalised()
        terms = sizes.swapaxes(0, 1)[values] + self.scales[rows, :, None]
        top = largest(terms, 1)
        matrices = np.sign(core).swapaxes(0, 1)[values] * np.exp(terms - top)
        if self.power == 1:
            return Ranked((self.mantissas[rows, None] @ matrices)[:, 0], top[:, 0]).normalised()
        return Ranked(matrices.swapaxes(1, 2) @ self.mantissas[rows] @ matrices, top[:, 0]).normalised()

    def summed(self, logs: Tensor, groups: Tensor, count: int) -> Ranked:
        """The weighted sum of each group of rows."""
        scales = self.scales + logs[:, None] / self.power
        top = np.nan_to_num(reduced_by(np.maximum, scales.real, groups, count, 0), neginf=0)
        return Ranked(reduced_by(np.add, self.times(np.exp(scales - top[groups])), groups, count, 0), top).normalised()

    def joined(self, other: Ranked, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's inner product with a row of a message from the other side: a mantissa and its logarithmic scale.

        A vector meets a matrix from both sides.
        """
        scales = self.scales + other.scales[rows]
        top = largest(scales, 1)
        own = self.times(np.exp(scales - top))
        if self.power == other.power:
            sums = (own * other.mantissas[rows]).reshape(len(own), -1).sum(axis=1)
        elif own.size * own.shape[1] < 2000 * len(other.scales):
            sums = (own[:, None] @ other.mantissas[rows] @ own[:, :, None])[:, 0, 0]
        else:  # many share each matrix, so one product for each beats a copy for each
            sums, order = np.zeros(len(own)), np.argsort(rows)
            for alike in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
                sums[alike] = (own[alike] @ other.mantissas[rows[alike[0]]] * own[alike]).sum(axis=1)
        return sums, other.power * top[:, 0]


def entries_of(cores: Any, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The sign and the log of the size of a train's entry for each row of positions."""
    rows, message = np.arange(len(positions)), Ranked.ones(len(positions), born=False)
    with np.errstate(all="ignore"):
        for core, values in zip(cores, positions.T, strict=True):
            message = message.through(core, rows, values)
    return np.sign(message.mantissas[:, 0]), message.scales[:, 0]
