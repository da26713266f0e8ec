"""A rectangle of a lattice as an open lattice of its own, with the bonds that leave it held at their values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.boundary.draws import weighted_draws
from isaxc.kernels.boundary.trains import Boundary
from isaxc.kernels.boundary.vertices import VertexModel, Vertices, in_view

PATCH_TRIES = 48  # draws from each contraction, which cost little beside it
START_ATTEMPTS = 6
PATCH_VIEWS = (0, 2, 1, 3)  # each crosses the last


class Patch(NamedTuple):
    view: int
    rows: Any  # their numbers in that view
    columns: Any
    is_ring: bool  # whether it closes round a periodic axis, so that a loop that winds round it can change

    @staticmethod
    def at_random(model: VertexModel, view: int, height: int, width: int, random: np.random.Generator) -> Patch:
        """As large as these sides and the lattice allow."""
        sides, periodic = (
            in_view(model.lattice.logs[0, ..., 0], view).shape,
            model.grid.periodic[:: -1 if view >= 2 else 1],
        )
        lines = []
        for side, wanted, wrapping in zip(sides, (height, width), periodic, strict=True):
            length = min(side, wanted)
            first = random.integers(side) if wrapping else random.integers(-length // 2, side - length // 2 + 1)
            lines.append(((first if wrapping else np.clip(first, 0, side - length)) + np.arange(length)) % side)
        return Patch(view, lines[0], lines[1], bool(periodic[1] and width >= sides[1]))

    def cut_from(self, lattice: Vertices, states: Any, seams: tuple[Any, Any] | None = None) -> Vertices:
        """One lattice for each state. `seams` replaces the bonds above and below, and None among those frees them."""
        turned, own = lattice.turned(self.view), self.cells_of(states)
        logs = turned.logs[:, self.rows[:, None], self.columns].repeat(len(states), axis=0)
        top, bottom = seams or (turned.up[own[:, 0]], turned.down[own[:, -1]])
        edges = [(logs[:, 0], turned.up, top), (logs[:, -1], turned.down, bottom)]
        if not self.is_ring:
            edges += [(logs[:, :, 0], turned.left, turned.left[own[:, :, 0]])]
            edges += [(logs[:, :, -1], turned.right, turned.right[own[:, :, -1]])]
        for edge, bond, held in edges:
            if held is not None:
                edge[bond != held[..., None]] = -np.inf
        return opened_ring(turned._replace(logs=logs)) if self.is_ring else turned._replace(logs=logs)

    def cells_of(self, states: Any) -> Any:
        return in_view(states, self.view)[..., self.rows[:, None], self.columns]

    def inside(self, lattice: Vertices, states: Any) -> Any:
        """States of the whole lattice as states of the one that is cut from it."""
        own, turned = self.cells_of(states), lattice.turned(self.view)
        if not self.is_ring:
            return own
        seam, size, count = turned.left[own[..., :1]], turned.bond_sizes[1], len(turned.left)
        return np.concatenate([size * count + seam, seam * count + own, size * count + size + seam], axis=-1)

    def pasted(self, lattice: Vertices, states: Any, inside: Any) -> Any:
        """The reverse of `inside`, with the rest from `states`."""
        found = np.array(np.broadcast_to(states, (*inside.shape[:-2], *states.shape[-2:])))
        own = inside[..., 1:-1] % len(lattice.left) if self.is_ring else inside
        in_view(found, self.view)[..., self.rows[:, None], self.columns] = own
        return found


def opened_ring(ring: Vertices) -> Vertices:
    """A new first column picks each row's bond at the seam, every cell passes that on, and a last column checks it."""
    (batch, rows, columns, count), size = ring.logs.shape, ring.bond_sizes[1]
    logs = np.full((batch, rows, columns + 2, size * (count + 2)), -np.inf)
    logs[:, :, 1:-1, : size * count] = np.tile(ring.logs, size)
    logs[:, :, 0, size * count : -size] = logs[:, :, -1, -size:] = 0
    seam, none, same = np.arange(size)[:, None] * size, np.zeros(size, int), np.arange(size) * (size + 1)
    up, down = (np.concatenate([np.tile(bond, size), none, none]) for bond in (ring.up, ring.down))
    left = np.concatenate([(seam + ring.left).ravel(), none, same])
    return Vertices(logs, up, left, down, np.concatenate([(seam + ring.right).ravel(), same, none]))


class WholeLattice(NamedTuple):
    """The trains of a lattice whose rows do not wrap. Every draw from them is independent."""

    lattice: Vertices
    patch: Patch
    boundary: Boundary

    @staticmethod
    def contracted(
        model: VertexModel, lattice: Vertices, view: int, rank: int, check: Callable[[], None]
    ) -> WholeLattice:
        empty = np.zeros((1, *lattice.logs.shape[1:3]), np.int16)
        rows, columns = map(np.arange, in_view(empty, view).shape[1:])
        patch = Patch(view, rows, columns, bool(model.grid.periodic[1]))
        return WholeLattice(lattice, patch, Boundary.contracted(patch.cut_from(lattice, empty), rank, check))

    def states_of(self, inside: Any) -> Any:
        return self.patch.pasted(self.lattice, np.zeros(self.lattice.logs.shape[1:3], np.int16), inside)

    def weighted(self, random: np.random.Generator, count: int, given: Any = None) -> tuple[Any, Any]:
        """See `weighted_draws`."""
        given = None if given is None else self.patch.inside(self.lattice, given)[None]
        (inside,), (log_weights,) = weighted_draws(self.boundary, random, count, given)
        return self.states_of(inside), log_weights


def picked_by_weight(draws: Any, log_weights: Any, random: np.random.Generator) -> tuple[Any, Any]:
    """One draw of each lattice, and which it is."""
    picked = (log_weights + random.gumbel(size=log_weights.shape)).argmax(axis=1)
    return draws[np.arange(len(draws)), picked], picked


def redrawn_patch(
    lattice: Vertices, states: Any, patch: Patch, rank: int, random: np.random.Generator, check: Callable[[], None]
) -> tuple[Any, float]:
    """A step of each chain, and the share of them that took a new draw.

    The present state competes with the new ones by weight, which leaves the distribution exact at any rank.
    """
    boundary = Boundary.contracted(patch.cut_from(lattice, states), rank, check)
    draws, log_weights = weighted_draws(boundary, random, PATCH_TRIES, patch.inside(lattice, states)[:, None])
    inside, picked = picked_by_weight(draws, log_weights, random)
    return patch.pasted(lattice, states, inside), float((picked > 0).mean())


def first_states(
    model: VertexModel,
    lattice: Vertices,
    chains: int,
    rank: int,
    random: np.random.Generator,
    check: Callable[[], None],
) -> Any:
    """Legal states that lie far apart, or fewer than were asked for. Each fills the lattice below a seam of its own.

    Seams are random or all of one value. The end of a draw with a free bottom replaces any that leads to nothing.
    """
    (_, rows, columns, _), found = lattice.logs.shape, list[Any]()
    patch = Patch(0, np.arange(rows), np.arange(columns), bool(model.grid.periodic[1]))
    empty = np.zeros((chains, rows, columns), np.int16)

    def filled(top: Any, bottom: Any) -> tuple[Any, Any]:
        boundary = Boundary.contracted(patch.cut_from(lattice, empty[: len(top)], (top, bottom)), rank, check)
        draws, log_weights = weighted_draws(boundary, random, PATCH_TRIES)
        inside = picked_by_weight(draws, log_weights, random)[0]
        return patch.pasted(lattice, empty[0], inside), log_weights.max(axis=1) > -np.inf

    for attempt in range(START_ATTEMPTS):
        if not (count := chains - len(found)):
            break
        preferences = random.random((count, 1 if attempt % 4 >= 2 else columns, len(lattice.up)))
        preferences[1::2] = preferences[1::2, :1]
        seams = lattice.up[np.where(lattice.logs[0, 0] > -np.inf, preferences, -1).argmax(axis=-1)]
        if attempt % 2:
            seams = lattice.down[filled(seams, None)[0][:, -1]]
        states, is_legal = filled(seams, seams)
        found += list(states[is_legal])
    return np.array(found, np.int16).reshape(-1, rows, columns)
