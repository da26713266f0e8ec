"""The schedule of eliminating sites one by one, for graphs of small width."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isaxc.analysis.exact import orders
from isaxc.analysis.exact.network import Network
from isaxc.analysis.rows import packed
from isaxc.model.objects import Ints

SECONDS_PER_ENTRY = 25e-9
SECONDS_PER_SITE = 60e-6  # to order and schedule it
NUMBERS_PER_LISTED = 8  # to schedule one entry of a table
MOST_TRIES = 200
LARGEST_BATCHED = 2**12  # a larger step gains nothing from a batch, and reads its tables as slices


@dataclass(frozen=True)
class EliminationPlan:
    network: Network
    order: list[int]
    entries: float
    found_by: str

    @property
    def seconds(self) -> float:
        return self.entries * SECONDS_PER_ENTRY + len(self.order) * SECONDS_PER_SITE

    @property
    def numbers(self) -> float:
        """The pool of messages, and the few copies of the largest step that NumPy holds at once."""
        if self.entries > 2**36 or len(self.order) < np.count_nonzero(self.network.allowed.sum(axis=1) > 1):
            return self.entries
        return self._schedule.pool + 4 * self._schedule.largest + NUMBERS_PER_LISTED * self.network.entry_count

    @property
    def width(self) -> int:
        return self._schedule.width

    @cached_property
    def arrays(self) -> dict[str, Ints]:
        return self._schedule.arrays()

    @cached_property
    def _schedule(self) -> _Schedule:
        return _Schedule(self.network, self.order)


def plan_elimination(network: Network, limit: float, like: EliminationPlan | None = None) -> EliminationPlan:
    """The best order found in a time that is small beside the contraction's own. `limit` is in entries."""
    sizes = network.allowed.sum(axis=1)
    free, bits = np.flatnonzero(sizes > 1), np.log2(sizes).tolist()
    pairs = orders.neighbour_pairs(network)
    graph = orders.neighbour_sets(pairs, free.tolist())
    if like and (entries := orders.entries_along(graph, bits, like.order, limit)) <= 2 * like.entries:
        return EliminationPlan(network, like.order, entries, like.found_by)
    # Counting goes on well past the limit, so that a refusal can say how far off it is.
    cap = math.inf if len(free) <= 200 else 1e4 * limit
    order, entries = orders.greedy_order(graph, bits, 0, cap)
    best = EliminationPlan(network, order, entries, "least fill")
    one_try = len(free) * SECONDS_PER_SITE * 4
    if best.entries * SECONDS_PER_ENTRY > one_try:
        linked = pairs[:, (sizes[pairs] > 1).all(axis=0)]
        lines = [("along the axes", line) for line in orders.axis_orders(network.numbering)]
        for name, line in lines + [("by breadth", line) for line in orders.graph_orders(linked, len(sizes))]:
            order = line[sizes[line] > 1].tolist()
            if (entries := orders.entries_along(graph, bits, order, min(best.entries, cap))) < min(best.entries, cap):
                best = EliminationPlan(network, order, entries, name)
    for seed in range(1, MOST_TRIES):
        if seed * one_try > min(0.4 * min(best.entries, limit) * SECONDS_PER_ENTRY, 8) or best.entries > 300 * limit:
            break
        order, entries = orders.greedy_order(graph, bits, seed, best.entries)
        if entries < best.entries:
            best = EliminationPlan(network, order, entries, f"least fill, best of {seed + 1} tries")
    return best


class _Schedule:
    """Tables over the same sites share a place in the pool. Their axes follow the order, so nothing is transposed."""

    def __init__(self, network: Network, order: list[int]) -> None:
        self.network, self.order = network, order
        self.place = np.full(network.numbering.count, -1)
        self.place[order] = np.arange(len(order))
        self.sizes: list[int] = network.allowed.sum(axis=1)[order].tolist()
        self.starts: dict[tuple[int, ...], int] = {(): 0}
        self.buckets: list[list[tuple[int, ...]]] = [[] for _ in order]
        self.pool, self.largest, self.width = 1, 1, 0
        self.site_starts = np.array([self._start((k,)) for k in range(len(order))] + [0])
        self.table_starts = [
            np.array(
                [self._start(tuple(sorted(set(scope) - {-1}))) for scope in self.place[table.uses[1]].T.tolist()],
                np.int64,
            )
            for table in network.tables
        ]
        self.batches: dict[tuple[int, int, tuple[tuple[int, ...], ...]], list[tuple[list[int], int, list[int]]]] = (
            defaultdict(list)
        )
        depth = [0] * len(order)
        for k, scopes in enumerate(self.buckets):
            axes = sorted(set().union(*scopes))
            scopes.sort(key=lambda scope: (math.prod(self.sizes[axis] for axis in scope), scope))
            shapes = tuple(tuple(self.sizes[axis] if axis in scope else 1 for axis in axes) for scope in scopes)
            size = math.prod(self.sizes[axis] for axis in axes)
            self.largest, self.width = max(self.largest, size), max(self.width, len(axes) - 1)
            step = (
                [self.starts[scope] for scope in scopes],
                self._start(tuple(axes[1:])),
                [order[axis] for axis in axes],
            )
            self.batches[depth[k], k if size > LARGEST_BATCHED else -1, shapes].append(step)
            if len(axes) > 1:
                depth[axes[1]] = max(depth[axes[1]], depth[k] + 1)

    def _start(self, scope: tuple[int, ...]) -> int:
        if scope not in self.starts:
            self.starts[scope] = self.pool
            self.pool += math.prod(self.sizes[axis] for axis in scope)
            self.buckets[scope[0]].append(scope)
        return self.starts[scope]

    def arrays(self) -> dict[str, Ints]:
        network, allowed = self.network, self.network.allowed
        rank = np.where(allowed, allowed.cumsum(axis=1) - 1, -1)
        sites, values = np.nonzero(allowed)
        moves = [(sites * allowed.shape[1] + values, self.site_starts[self.place[sites]] + rank[sites, values])]
        for table, starts in zip(network.tables, self.table_starts, strict=True):
            rows, columns = table.uses
            terms, choices, cells = self._cells(columns, table.sizes, rank)
            moves.append(
                (
                    allowed.size + network.starts[table] + rows[terms] * math.prod(table.sizes) + choices,
                    starts[terms] + cells,
                )
            )
        parts = [
            np.array(self.pool),
            *map(np.concatenate, zip(*moves, strict=True)),
            np.argsort(~allowed, axis=1, kind="stable"),
        ]
        for (_, _, shapes), steps in sorted(self.batches.items()):
            parts += [np.array(shapes), *(np.array(column).T for column in zip(*steps, strict=True))]
        return packed("elimination.steps", parts)

    def _cells(self, columns: Ints, sizes: tuple[int, ...], rank: Ints) -> tuple[Ints, Ints, Ints]:
        """Each term and choice of values that is possible, and its cell in the term's place."""
        places, left = self.place[columns], self.network.allowed.sum(axis=1)[columns]
        grids = np.indices(sizes, sparse=True)
        spread = (slice(None), *[None] * len(sizes))
        repeats = [np.any(columns[:k] == columns[k], axis=0) for k in range(len(sizes))]
        possible, cells = np.ones((columns.shape[1], *sizes), bool), np.zeros((columns.shape[1], *sizes), np.int64)
        for k, (column, grid) in enumerate(zip(columns, grids, strict=True)):
            own = rank[column[spread], grid]
            possible &= own >= 0
            for j in range(k) if repeats[k].any() else ():
                possible &= (columns[j] != column)[spread] | (grids[j] == grid)
            stride = np.where((places > places[k]) & ~np.array(repeats), left, 1).prod(axis=0)
            cells += own * (stride * ~repeats[k])[spread]
        terms, choices = np.nonzero(possible.reshape(len(possible), -1))
        return terms, choices, cells.reshape(len(cells), -1)[terms, choices]
