"""The best of two assignments of spins, region by region.

Where two good assignments differ, they do so in regions that share no coupling, and each region can be taken from
whichever does better there. On a large sparse graph this adds up what many chains have found in different places.
"""

from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array

from isaxc.model.objects import Ints

MOST_NEIGHBOURS = 16  # on average; with more, the sites that differ are all one region


class Crossover:
    def __init__(self, couplings: Any) -> None:
        edges = couplings.tocoo()
        once = edges.row < edges.col
        self.first, self.second, self.weights = edges.row[once], edges.col[once], edges.data[once]
        self.starts = np.searchsorted(self.first, np.arange(couplings.shape[0] + 1))
        self.is_useful = 0 < couplings.nnz <= MOST_NEIGHBOURS * couplings.shape[0]

    def __call__(self, spins: Ints, other: Ints) -> Ints:
        """At least as good as either. The last spin stays at 1."""
        differs = spins != other
        inside = differs[self.first] == differs[self.second]
        # A border is turned into a loop, which joins nothing and keeps the rows where they are.
        links = csr_array((self.weights, np.where(inside, self.second, self.first), self.starts), (len(spins),) * 2)
        count, regions = csgraph.connected_components(links, directed=False)
        first, second, weights = (part[~inside] for part in (self.first, self.second, self.weights))
        ends, bonds = regions[np.stack([first, second])], weights * spins[first] * spins[second]
        side, flipped = np.bincount(regions, differs, count) > 0, np.zeros(count, bool)
        noise = 1e-12 * np.abs(weights).sum()
        # Regions of one side share no border, so all of them can be decided at once.
        for turn in (True, False, True, False):
            held = np.where(flipped[ends[0]] != flipped[ends[1]], -bonds, bonds)
            flipped ^= (side == turn) & (np.bincount(ends.ravel(), np.tile(held, 2), count) < -noise)
        return np.where(flipped[regions] != flipped[regions[-1]], -spins, spins)
