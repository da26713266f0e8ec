"""The interaction graph of one variable's sites, coloured so that no term holds two of a colour."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
lazy import networkx as nx

from isaxc.analysis.sampling.layouts.incidence import Listing
from isaxc.model.objects import Bools, Ints, Variable

MOST_EVENING = 2**24  # steps of work; past it, the pads of a few tiles hardly count


class _Adjacency:
    """As much of a graph as `greedy_color` reads. A networkx graph costs a dictionary for every edge."""

    def __init__(self, sources: Ints, targets: Ints, count: int) -> None:
        self.starts = np.concatenate([[0], np.cumsum(np.bincount(sources, minlength=count))]).tolist()
        self.targets = targets[np.argsort(sources, kind="stable")].data

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, node: int) -> Iterable[int]:
        return self.targets[self.starts[node] : self.starts[node + 1]]


def conflicts(variable: Variable, listings: Iterable[Listing], together: Bools) -> Ints:
    """[2, pairs] of sites that share a term. Only the sites marked `together` may be redrawn at once."""
    pairs: list[Ints] = [np.zeros((2, 0), np.int32)]
    for terms in listings:
        columns = [sites for sites, own in zip(terms.sites, terms.variables, strict=True) if own is variable]
        pairs += [np.stack([a, b])[:, (a != b) & together[a] & together[b]] for a, b in combinations(columns, 2)]
    return np.concatenate(pairs, axis=1)


def among(sites: Ints, pairs: Ints, count: int) -> Ints:
    """The pairs within some sites, numbered by their places there."""
    place = np.full(count, -1, np.int32)
    place[sites] = np.arange(len(sites))
    renumbered = place[pairs]
    return renumbered[:, (renumbered >= 0).all(axis=0)]


def colours(pairs: Ints, count: int) -> Ints:
    first, second = pairs
    degrees = np.bincount(first, minlength=count) + np.bincount(second, minlength=count)
    order = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)]
    rank = np.zeros(count, np.int32)
    rank[order] = np.arange(len(order))
    # Greedy colouring looks only at neighbours that have a colour already.
    later, earlier = np.maximum(rank[first], rank[second]), np.minimum(rank[first], rank[second])
    found = nx.greedy_color(_Adjacency(later, earlier, len(order)), lambda graph, _: range(len(graph)))
    colour = np.zeros(count, np.int64)
    colour[order] = np.fromiter(found.values(), np.int64, len(order))
    assert (colour[first] != colour[second]).all(), "two sites of one term share a colour"
    return colour


def evened(colour: Ints, pairs: Ints) -> Ints:
    """As many colours, about equally large, so that tiles of one height fit them all."""
    sizes = np.bincount(colour)
    if len(sizes) ** 2 * (pairs.size + len(colour)) > MOST_EVENING:
        return colour
    colour, even, ends = colour.copy(), -(-len(colour) // len(sizes)), np.hstack([pairs, pairs[::-1]])
    for target in np.argsort(sizes).tolist() * 2:
        for source in np.flatnonzero(sizes > even)[::-1] if sizes[target] < even else ():
            can_move = colour == source
            can_move[ends[0, colour[ends[1]] == target]] = False
            moved = np.flatnonzero(can_move)[: min(sizes[source] - even, even - sizes[target])]
            colour[moved], sizes[source], sizes[target] = target, sizes[source] - len(moved), sizes[target] + len(moved)
    return colour
