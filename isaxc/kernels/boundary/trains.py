"""The rows below each row of a vertex model, summed into a tensor train of bounded rank.

Every lattice here is open: the cells at its edges allow only one value of each outer bond.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.boundary.gauge import relative_weights
from isaxc.kernels.boundary.vertices import Vertices

NEGLIGIBLE_SINGULAR_VALUE = 1e-15


def unit_matrices(matrices: Any) -> Any:
    """Each of a batch over its largest entry. One of zeros stays as it is."""
    return matrices / (np.abs(matrices).max(axis=(1, 2), keepdims=True) + 1e-300)


def row_transfers(lattice: Vertices, row: int) -> Any:
    """Each cell's weights, as [columns, batch, up, left, right, down]."""
    vertical, horizontal = lattice.bond_sizes
    found = np.zeros((vertical, horizontal, horizontal, vertical, lattice.logs.shape[2], len(lattice.logs)))
    np.add.at(found, (lattice.up, lattice.left, lattice.right, lattice.down), relative_weights(lattice.logs[:, row]).T)
    return np.ascontiguousarray(found.transpose(4, 5, 0, 1, 2, 3))


def times_core(transfer: Any, core: Any) -> Any:
    """A cell on top of a [batch, down, rank, rank] core, as [batch, up, left and rank, right and rank]."""
    (batch, vertical, horizontal), (before, after) = transfer.shape[:3], core.shape[2:]
    product = transfer.reshape(batch, -1, vertical) @ core.reshape(batch, vertical, -1)
    product = product.reshape(batch, vertical, horizontal, horizontal, before, after).swapaxes(3, 4)
    return product.reshape(batch, vertical, horizontal * before, horizontal * after)


def with_row(train: list[Any], transfers: Any, rank: int) -> list[Any]:
    """A train with one more row summed in, up to a factor. A pass of QR makes each SVD of the way back the best."""
    cores = list(map(times_core, transfers, train, strict=True))
    batch, vertical, horizontal = transfers.shape[1:4]
    triangles = [np.ones((batch, 1, horizontal))]
    for core in cores[:-1]:
        stacked = (triangles[-1][:, None] @ core).reshape(batch, -1, core.shape[-1])
        triangles.append(unit_matrices(np.linalg.qr(stacked, mode="r")))
    found, carried = [], np.ones((batch, horizontal, 1))
    for core, triangle in zip(cores[::-1], triangles[::-1], strict=True):
        matrix = (core @ carried[:, None]).swapaxes(1, 2).reshape(batch, core.shape[2], -1)
        _, values, vectors = np.linalg.svd(triangle @ matrix, full_matrices=False)
        needed = np.count_nonzero((values > NEGLIGIBLE_SINGULAR_VALUE * values[:, :1]).any(axis=0))
        vectors = vectors[:, : min(rank, max(needed, 1))]
        found.append(vectors.reshape(*vectors.shape[:2], vertical, -1).swapaxes(1, 2))
        carried = unit_matrices(matrix @ vectors.mT)
    return found[::-1]


def padded_train(train: list[Any]) -> Any:
    """As [batch, columns, down, rank, rank], with a multiple of 4 as its rank. Its ends read a vector's first entry."""
    rank = -(-max(core.shape[-1] for core in train) // 4) * 4
    found = np.zeros((len(train[0]), len(train), train[0].shape[1], rank, rank))
    for column, core in enumerate(train):
        found[:, column, :, : core.shape[2], : core.shape[3]] = core
    return found


class Boundary(NamedTuple):
    """For each row, the weight of everything below it, as a train over its cells' `down` bonds."""

    lattice: Vertices
    trains: list[Any]
    check: Callable[[], None]  # is called at each row

    @staticmethod
    def contracted(lattice: Vertices, rank: int, check: Callable[[], None]) -> Boundary:
        batch, rows, columns, _ = lattice.logs.shape
        train = [np.ones((batch, lattice.bond_sizes[0], 1, 1))] * columns
        trains = [padded_train(train)]
        for row in range(rows - 1, 0, -1):
            check()
            train = with_row(train, row_transfers(lattice, row), rank)
            trains.append(padded_train(train))
        return Boundary(lattice, trains[::-1], check)

    @property
    def outer_bonds(self) -> tuple[Any, Any]:
        """Those above the first row, as [batch, columns], and those left of the first column, as [batch, rows]."""
        logs = self.lattice.logs
        return self.lattice.up[logs[:, 0].argmax(axis=-1)], self.lattice.left[logs[:, :, 0].argmax(axis=-1)]
