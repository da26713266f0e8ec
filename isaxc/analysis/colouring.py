"""The interaction graph of one variable's sites, coloured so that no term holds two of a colour."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations

import networkx as nx
import numpy as np

from isaxc.analysis.incidence import Listing
from isaxc.model.objects import Bools, Ints, Variable


class _Adjacency:
    """As much of a graph as `greedy_color` reads. A networkx graph costs a dictionary for every edge."""

    def __init__(self, sources: Ints, targets: Ints, count: int) -> None:
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=count))]).tolist()
        self.targets = memoryview(targets[np.argsort(sources, kind="stable")])  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, node: int) -> Iterable[int]:
        return self.targets[self.starts[node] : self.starts[node + 1]]


def colours(variable: Variable, listings: Iterable[Listing], together: Bools) -> Ints:
    """A colour for each site. Only the sites marked `together` may be redrawn at once, so only they count."""
    pairs: list[Ints] = [np.zeros((2, 0), np.int32)]
    for terms in listings:
        columns = [sites for sites, own in zip(terms.sites, terms.variables, strict=True) if own is variable]
        pairs += [np.stack([a, b])[:, (a != b) & together[a] & together[b]] for a, b in combinations(columns, 2)]
    first, second = np.concatenate(pairs, axis=1)
    degrees = np.bincount(first, minlength=variable.size) + np.bincount(second, minlength=variable.size)
    order = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]
    rank = np.zeros(variable.size, np.int32)
    rank[order] = np.arange(len(order))
    # Greedy colouring looks only at neighbours that have a colour already.
    later, earlier = np.maximum(rank[first], rank[second]), np.minimum(rank[first], rank[second])
    found = nx.greedy_color(_Adjacency(later, earlier, len(order)), lambda graph, _: range(len(graph)))
    colour = np.zeros(variable.size, np.int64)
    colour[order] = np.fromiter(found.values(), np.int64, len(order))
    assert (colour[first] != colour[second]).all(), "two sites of one term share a colour"
    return colour
