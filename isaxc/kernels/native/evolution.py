"""Tabu search on the children of two parents, for colourings: the HEAD algorithm of Moalic and Gondran (2018)."""

from typing import Any

import numpy as np

from isaxc.kernels.native.search import TABU
from isaxc.kernels.native.searcher import Searcher
from isaxc.kernels.native.strategies import take_steps

CHILD_SWEEPS = 1500
ERA = 10  # generations


def partition_crossover(first: Any, second: Any, size: int) -> Any:
    """The parents take turns to give their largest class of sites that have no value yet. The rest get -1."""
    child = np.full(len(first), -1)
    for value in range(size):
        parent = second if value % 2 else first
        child[(child < 0) & (parent == np.bincount(parent[child < 0], minlength=size).argmax())] = value
    return child


def evolve(searcher: Searcher, share: float) -> None:
    """After each era, the best child of the era before takes one parent's place, so that the two stay apart."""
    end, size = min(searcher.spent() + share, 1), int(searcher.sizes[0])
    searcher.advance(TABU, 1)  # to learn its pace
    parents = list(searcher.random.integers(size, size=(2, len(searcher.sizes))))
    elder, children = parents[0], []
    best = searcher.outcome(), searcher.arrays["best"].copy()
    while not searcher.is_over() and searcher.spent() < end - 1e-12:
        if (partition_crossover(parents[0], parents[1], size) >= 0).all():  # they have become the same
            parents[1] = searcher.random.integers(size, size=len(searcher.sizes))
        for start in (
            partition_crossover(parents[0], parents[1], size),
            partition_crossover(parents[1], parents[0], size),
        ):
            if not searcher.is_over():
                searcher.restart(start)
            take_steps(searcher, min(end - searcher.spent(), CHILD_SWEEPS / searcher.total_sweeps(TABU)), TABU, 0.6)
            children.append((searcher.outcome(), searcher.arrays["best"].copy()))
        parents, fittest = [values for _, values in children[-2:]], max(children, key=lambda child: child[0])
        best = max(best, fittest, key=lambda child: child[0])
        if len(children) == 2 * ERA:
            parents[0], elder, children = elder, fittest[1], []
    searcher.restart(best[1])
