"""States drawn cell by cell, with the trains standing in for the rows below, and their exact importance weights.

See Frias-Perez, Marien, Perez-Garcia, Banuls and Iblisdir, "Collective Monte Carlo updates through tensor network
renormalization" (2023).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from isaxc.kernels.boundary.gauge import relative_weights
from isaxc.kernels.boundary.trains import Boundary
from isaxc.kernels.boundary.vertices import Vertices

BLIND_SHARE = 1e-4  # about this share of the draws ignore the trains at some cell, so that no legal state is impossible
DRAW_LANES = 256  # draws that go side by side


def row_loop[F: Callable[..., Any]](function: F) -> F:
    loop: F = numba.njit(function, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    return loop


class Wiring(NamedTuple):
    """A vertex model's configurations, as the loops read them. An exit is a joint value of `down` and `right`."""

    exits: Any  # [exits, 2]: down and right
    links: Any  # [links, 2]: each left bond and exit that some configuration joins
    options: Any  # [up, left, options]: the configurations with these bonds, and then -1
    exit_of: Any  # [configurations]
    link_of: Any

    @staticmethod
    def of(lattice: Vertices) -> Wiring:
        exits, exit_of = np.unique(np.stack([lattice.down, lattice.right], axis=1), axis=0, return_inverse=True)
        links, link_of = np.unique(np.stack([lattice.left, exit_of], axis=1), axis=0, return_inverse=True)
        ups, lefts = np.indices(lattice.bond_sizes)[..., None]
        fits = (lattice.up == ups) & (lattice.left == lefts)
        options = np.argsort(~fits, axis=-1, stable=True)[..., : fits.sum(axis=-1).max()]
        options = np.where(np.take_along_axis(fits, options, axis=-1), options, -1)
        return Wiring(*map(np.ascontiguousarray, (exits, links, options, exit_of, link_of)))

    def link_weights(self, lattice: Vertices, weights: Any) -> Any:
        """From [..., configurations] to [..., links, up]."""
        found = np.zeros((len(self.links), len(self.options), *weights.shape[:-1]))
        np.add.at(found, (self.link_of, lattice.up), np.moveaxis(weights, -1, 0))
        return np.ascontiguousarray(np.moveaxis(found, (0, 1), (-2, -1)))


@row_loop
def multiply(matrix: Any, vectors: Any, products: Any) -> None:
    """For a rank that is a multiple of 4. Here and below, the last axis runs over draws, and is the one vectorised."""
    for a in range(len(matrix)):
        for n in range(vectors.shape[1]):
            products[a, n] = 0.0
        for b in range(0, len(matrix), 4):
            m0, m1, m2, m3 = matrix[a, b], matrix[a, b + 1], matrix[a, b + 2], matrix[a, b + 3]
            for n in range(vectors.shape[1]):
                products[a, n] += (
                    m0 * vectors[b, n] + m1 * vectors[b + 1, n] + m2 * vectors[b + 2, n] + m3 * vectors[b + 3, n]
                )


@row_loop
def rescale(vectors: Any, scales: Any) -> None:
    for n in range(len(scales)):
        scales[n] = 1e-300
    for a in range(len(vectors)):
        for n in range(len(scales)):
            scales[n] += abs(vectors[a, n])
    for n in range(len(scales)):
        scales[n] = 1 / scales[n]
    for a in range(len(vectors)):
        for n in range(len(scales)):
            vectors[a, n] *= scales[n]


@row_loop
def look_ahead(cores: Any, link_weights: Any, wiring: Wiring, ups: Any, ahead: Any) -> None:
    """Fills [columns, exits, rank, draws]: the weight of all that follows a cell, by the train's bond to its left."""
    (columns, _, rank, draws), horizontal = ahead.shape, wiring.options.shape[1]
    flat, factors = np.zeros((horizontal * rank, draws)), np.zeros(draws)
    for right in range(horizontal):
        for n in range(draws):
            flat[right * rank, n] = 1.0
    for column in range(columns - 1, -1, -1):
        for k in range(len(wiring.exits)):
            down, right = wiring.exits[k, 0], wiring.exits[k, 1]
            multiply(cores[column, down], flat[right * rank : (right + 1) * rank], ahead[column, k])
        flat.fill(0.0)
        for k in range(len(wiring.links)):
            for n in range(draws):
                factors[n] = link_weights[column, k, ups[column, n]]
            first, way_out = wiring.links[k, 0] * rank, wiring.links[k, 1]
            for a in range(rank):
                for n in range(draws):
                    flat[first + a, n] += factors[n] * ahead[column, way_out, a, n]
        rescale(flat, factors)


@row_loop
def draw_row(
    cores: Any, logs: Any, weights: Any, wiring: Wiring, ahead: Any, first_left: int, blind: float, uniforms: Any,
    ups: Any, states: Any, log_weights: Any,
) -> None:  # fmt: skip
    """One row of each draw, where `states` is -1. `ups` becomes the row's `down` bonds."""
    columns, exits, rank, draws = ahead.shape
    before, after = np.zeros((rank, draws)), np.zeros((rank, draws))
    futures, chances, scales = np.zeros((exits, draws)), np.zeros(wiring.options.shape[2]), np.zeros(draws)
    lefts, so_far, moved = np.full(draws, first_left), np.ones(draws), np.zeros((rank, draws))
    before[0].fill(1.0)
    for column in range(columns):
        futures.fill(0.0)
        for k in range(exits):
            for a in range(rank):
                for n in range(draws):
                    futures[k, n] += before[a, n] * ahead[column, k, a, n]
        for n in range(draws):
            up, left, guided, total = ups[column, n], lefts[n], 1e-280, 0.0
            for k in range(len(chances)):
                option = wiring.options[up, left, k]
                chances[k] = abs(futures[wiring.exit_of[option], n]) * weights[column, option] * (option >= 0)
                guided += chances[k]
            for k in range(len(chances)):
                option = wiring.options[up, left, k]
                chances[k] += blind * guided * ((option >= 0) & (logs[column, option] > -np.inf))
                total += chances[k]
            picked, rest, given = 0, uniforms[column, n] * total, states[column, n]
            for k in range(len(chances) - 1):
                rest -= chances[k]
                picked += rest >= 0
            if given >= 0:
                picked = 0
                while picked + 1 < len(chances) and wiring.options[up, left, picked] != given:
                    picked += 1
            state = max(wiring.options[up, left, picked], 0)
            states[column, n] = state
            ups[column, n], lefts[n] = wiring.exits[wiring.exit_of[state], 0], wiring.exits[wiring.exit_of[state], 1]
            if chances[picked] > 0:
                log_weights[n] += logs[column, state]
                so_far[n] *= chances[picked] / total
            else:  # a dead end
                log_weights[n] = -np.inf
            if so_far[n] < 1e-200 or column == columns - 1:
                log_weights[n], so_far[n] = log_weights[n] - np.log(so_far[n]), 1.0
        after.fill(0.0)
        for down in range(cores.shape[1]):
            multiply(cores[column, down].T, before, moved)
            for a in range(rank):
                for n in range(draws):
                    after[a, n] += moved[a, n] * (ups[column, n] == down)
        before, after = after, before
        rescale(before, scales)


def weighted_draws(boundary: Boundary, random: np.random.Generator, count: int, given: Any = None) -> tuple[Any, Any]:
    """[batch, count] states, and the logs of their weights over their chances of being drawn.

    The weights average to Z, and a draw that met a dead end has weight 0. The first few states are those `given`.
    Truncation can make a chance negative, so its size is used.
    """
    lattice, (batch, rows, columns, _) = boundary.lattice, boundary.lattice.logs.shape
    wiring, (top, lefts), lanes = Wiring.of(lattice), boundary.outer_bonds, min(count, DRAW_LANES)
    blocks, blind = -(-count // lanes), BLIND_SHARE / (rows * columns)
    states, log_weights = np.full((batch, blocks, rows, columns, lanes), -1, np.int16), np.zeros((batch, blocks, lanes))
    ups = np.tile(top[:, None, :, None], (1, blocks, 1, lanes)).astype(np.uint32)
    if given is not None:
        states[:, 0, ..., : given.shape[1]] = np.moveaxis(given, 1, -1)
    for row, trains in enumerate(boundary.trains):
        boundary.check()
        logs = np.ascontiguousarray(lattice.logs[:, row])
        ahead = np.empty((columns, len(wiring.exits), trains.shape[-1], lanes))
        link_weights = wiring.link_weights(lattice, weights := relative_weights(logs))
        for k, block in np.ndindex(batch, blocks):
            look_ahead(trains[k], link_weights[k], wiring, ups[k, block], ahead)
            known = trains[k], logs[k], weights[k], wiring, ahead, lefts[k, row], blind
            draw_row(
                *known, random.random((columns, lanes)), ups[k, block], states[k, block, row], log_weights[k, block]
            )
    states = np.moveaxis(states, -1, 2).reshape(batch, -1, rows, columns)
    return states[:, :count], log_weights.reshape(batch, -1)[:, :count]


def metropolis_chain(log_weights: Any, random: np.random.Generator) -> Any:
    """The draw at which a chain stands after each is proposed in turn. It starts at one that is picked by weight."""
    at, path = int(np.argmax(log_weights + random.gumbel(size=len(log_weights)))), []
    for k, hurdle in enumerate(log_weights + random.exponential(size=len(log_weights))):
        at = k if hurdle > log_weights[at] else at
        path.append(at)
    return np.array(path)
