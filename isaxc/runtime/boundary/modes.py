"""A search for probability that the trains have lost.

Truncation can drop a mode that lies behind a high barrier, and the weights of the draws then look perfect. Trains
that are pulled towards a state of that mode keep it, and so give a higher log Z.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from isaxc.kernels.boundary.beam import best_of_whole
from isaxc.kernels.boundary.patches import WholeLattice
from isaxc.kernels.boundary.vertices import VertexModel, Vertices
from isaxc.kernels.common.arrays import log_sum
from isaxc.model.objects import Floats, Ints

# Beta times the spread: where a ferromagnet has no barriers, and where a glass's trains lose nothing.
HOT, MILD = 0.4, 4.0
LEAST_WARMING = 1.25
LOW_RANK, PROBE_WIDTH, PULLED_DRAWS = 4, 16, 32
ORDERED = 0.8  # the share of cells that pass their bond on unchanged, in a state that has large domains
MOST_PHASES = 6
UNCOVERED = 5.0  # a log weight this far above log Z shows a state that the trains seldom draw


def log_mean(log_weights: Floats) -> float:
    return float(log_sum(log_weights, 0) - np.log(len(log_weights)))


class Pull(NamedTuple):
    """A gauge that makes trains keep the neighbourhood of some values of the bonds between rows."""

    ups: Ints  # [rows, columns]
    strength: float

    def on(self, lattice: Vertices, view: int = 0) -> Vertices:
        """The side of each cut that the trains sum gains for these bonds, and the other side loses as much."""
        gains = 1.0 * (lattice.up == self.ups[..., None]) - (lattice.down == np.roll(self.ups, -1, axis=0)[..., None])
        return lattice._replace(logs=lattice.logs + (-1) ** view * self.strength * gains)


def uniform_pulls(model: VertexModel) -> list[Pull]:
    lattice = model.lattice
    values = np.unique(lattice.up[lattice.up == lattice.down])[:MOST_PHASES]
    return [Pull(np.full(lattice.logs.shape[1:3], value), 2 * max(model.spread, 1)) for value in values]


@dataclass(frozen=True)
class ModeSearch:
    model: VertexModel
    lattice: Vertices  # in its gauge
    trains: Sequence[WholeLattice]
    rank: int
    random: np.random.Generator
    check: Callable[[], None]

    def estimates(self) -> Iterator[tuple[float, Pull]]:
        """Of log Z, each by pulled trains, with a pull towards the best of their draws."""
        lattice = self.lattice
        for pull, rank in self._pulls():
            pulled = WholeLattice.contracted(self.model, pull.on(lattice), 0, min(rank, self.rank), self.check)
            states, logs = pulled.weighted(self.random, PULLED_DRAWS)
            # Without the largest weights, so that a lucky draw does not pass for a mode.
            yield log_mean(np.sort(logs)[:-2]), pull._replace(ups=lattice.up[states[logs.argmax()]])

    def _pulls(self) -> Iterator[tuple[Pull, int]]:
        """Towards each uniform state, a hot draw, and the best state that milder trains find, each with a rank."""
        model, spread, up = self.model, self.model.spread, self.model.lattice.up
        view, strength = 0 if model.grid.periodic[1] else 2, 2 * max(spread, 1)
        states, logs = self.trains[0].weighted(self.random, 8)
        drawn, typical = states[logs.argmax()], np.sort(logs)[-3]
        if spread > LEAST_WARMING * HOT and (up[drawn] == model.lattice.down[drawn]).mean() > ORDERED:
            yield from ((pull, LOW_RANK) for pull in uniform_pulls(model))
            hot = WholeLattice.contracted(model, model.balanced(LOW_RANK, HOT / spread), view, LOW_RANK, self.check)
            states, logs = hot.weighted(self.random, 8)
            yield Pull(up[states[logs.argmax()]], strength), LOW_RANK
        if spread > LEAST_WARMING * MILD and typical > -np.inf:
            mild = model.balanced(2 * LOW_RANK, MILD / spread)
            good = best_of_whole(model, mild, view, 2 * LOW_RANK, PROBE_WIDTH, self.check)
            good = drawn if good is None else model.lattice.crossover(drawn, good)
            if all(each.weighted(self.random, 1, good[None])[1][0] > typical + UNCOVERED for each in self.trains):
                yield from ((Pull(up[good], each), self.rank) for each in (2.0, strength / 2))
