"""The schedule of eliminating sites one by one, for graphs of small width."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from isaxc.analysis.exact import orders
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.exact.network import ContractionPlan, Network
from isaxc.analysis.rows import packed
from isaxc.model.objects import Bools, Ints

SECONDS_PER_ENTRY = 25e-9
SECONDS_PER_SITE = 60e-6  # to order and schedule it
SECONDS_PER_LISTED, NUMBERS_PER_LISTED = 20e-9, 3  # to list the place in the pool of one entry of one term
LISTED_AT_ONCE = 2**18
FEWEST_TRIES, MOST_TRIES = 24, 200  # past the fewest, tries go on only while they keep gaining
MOST_SECONDS_ORDERING = 8.0
MOST_COUNTED = 200  # sites, up to which an order is finished however large it turns out
HOPELESS = 1e4  # times the limit
LARGEST_BATCHED = 2**12  # a larger step gains nothing from a batch, and reads its tables as slices


@dataclass(frozen=True)
class EliminationPlan(ContractionPlan):
    kernel = "Elimination"
    network: Network
    order: list[int]
    entries: float
    found_by: str

    @property
    def seconds(self) -> float:
        return self.entries * SECONDS_PER_ENTRY + len(self.order) * SECONDS_PER_SITE + self._listed * SECONDS_PER_LISTED

    @cached_property
    def _listed(self) -> float:
        """Terms that share a table are listed one by one, with the values that their sites have left."""
        sizes = self.network.allowed.sum(axis=1).astype(float)
        return sum(float(sizes[table.uses[1]].prod(axis=0).sum()) for table in self.network.tables)

    @property
    def numbers(self) -> float:
        """The pool of messages, and the few copies of the largest step that NumPy holds at once."""
        if self.entries > 2**36 or len(self.order) < np.count_nonzero(self.network.allowed.sum(axis=1) > 1):
            return self.entries
        listed = NUMBERS_PER_LISTED * (self._listed + self.network.entry_count)
        return self._buckets.pool + 4 * self._buckets.largest + listed

    @property
    def width(self) -> int:
        return self._buckets.width

    @cached_property
    def arrays(self) -> dict[str, Ints]:
        return self._buckets.arrays()

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        yield "schedule", [f"variable elimination of width {self.width}; order: {self.found_by}"]

    @property
    def unrolled_steps(self) -> int:
        return len(self.order)

    @property
    def seconds_in_stack(self) -> float:
        """Without the cost of each step's own call, which all examples share."""
        return self.entries * SECONDS_PER_ENTRY

    @cached_property
    def _buckets(self) -> _Buckets:
        return _Buckets(self.network, self.order)


def plan_elimination(network: Network, limit: float, like: EliminationPlan | None = None) -> EliminationPlan | None:
    """The best order found in a time that is small beside the contraction's own, if any. `limit` is in entries."""
    sizes = network.allowed.sum(axis=1)
    free, bits = np.flatnonzero(sizes > 1), np.log2(sizes).tolist()
    pairs = orders.neighbour_pairs(network)
    graph = orders.neighbour_sets(pairs, free.tolist())
    if like and (entries := orders.entries_along(graph, bits, like.order, limit)) <= 2 * like.entries:
        return EliminationPlan(network, like.order, entries, like.found_by)
    if len(free) > MOST_COUNTED:
        narrowest = math.log2(sizes[free].min())
        width = orders.least_width(graph, math.ceil(math.log2(HOPELESS * limit) / narrowest))
        if (least := 2 ** min((width + 1) * narrowest, 1000)) > limit:
            return EliminationPlan(network, [], least, "no order")
    # Counting goes on well past the limit, so that a refusal can say how far off it is.
    cap = math.inf if len(free) <= MOST_COUNTED else HOPELESS * limit
    seconds = effort().left * (0.4 if network.rules else 0.9)  # rules may leave small bonds, which are tried next
    order, entries, spent = orders.greedy_order(graph, bits, 0, cap, seconds)
    is_cut_short = len(order) < len(free) and entries <= cap
    best = EliminationPlan(network, order, math.inf if is_cut_short else entries, "least fill")
    if best.entries * SECONDS_PER_ENTRY > 4 * len(free) * SECONDS_PER_SITE:
        linked = pairs[:, (sizes[pairs] > 1).all(axis=0)]
        lines = [("along the axes", line) for line in orders.axis_orders(network.numbering)]
        for name, line in lines + [("by breadth", line) for line in orders.graph_orders(linked, len(sizes))]:
            order = line[sizes[line] > 1].tolist()
            if (entries := orders.entries_along(graph, bits, order, min(best.entries, cap))) < min(best.entries, cap):
                best = EliminationPlan(network, order, entries, name)
    last_gain, one_try = 0, max(spent, len(free) * SECONDS_PER_SITE)
    for seed in range(1, MOST_TRIES):
        worth = min(0.4 * min(best.entries, limit) * SECONDS_PER_ENTRY, seconds, MOST_SECONDS_ORDERING)
        if spent + one_try > worth or best.entries > 300 * limit or seed > FEWEST_TRIES + 3 * last_gain:
            break
        order, entries, work = orders.greedy_order(graph, bits, seed, best.entries, seconds - spent)
        spent += work
        if len(order) == len(free) and entries < best.entries:
            best, last_gain = EliminationPlan(network, order, entries, f"least fill, best of {seed + 1} tries"), seed
    effort().spent += spent
    return best if best.entries < math.inf else None


class _Buckets:
    """Tables over the same sites share a place in the pool. Their axes follow the order, so nothing is transposed."""

    def __init__(self, network: Network, order: list[int]) -> None:
        self.network, self.order = network, order
        self.place = np.full(network.numbering.count, -1)
        self.place[order] = np.arange(len(order))
        self.left = network.allowed.sum(axis=1)  # values of each site
        self.sizes: list[int] = self.left[order].tolist()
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
        dtype = np.int32 if max(self.pool, allowed.size + network.entry_count) < 2**31 else np.int64
        for table, starts in zip(network.tables, self.table_starts, strict=True):
            (rows, columns), size = table.uses, math.prod(table.sizes)
            for first in range(0, len(rows), step := max(LISTED_AT_ONCE // size, 1)):
                own = slice(first, first + step)
                possible, cells = self._cells(columns[:, own], table.sizes, rank)
                entries = (allowed.size + network.starts[table] + rows[own, None] * size) + np.arange(size)
                moves.append((entries[possible].astype(dtype), (starts[own, None] + cells)[possible].astype(dtype)))
        parts: list[Any] = [
            np.array(self.pool),
            *(np.concatenate(part, dtype=dtype) for part in zip(*moves, strict=True)),
            np.argsort(~allowed, axis=1, kind="stable"),
        ]
        del moves
        for (_, _, shapes), steps in sorted(self.batches.items()):
            parts += [np.array(shapes), *(np.array(column).T for column in zip(*steps, strict=True))]
        return packed("elimination.steps", parts, dtype)

    def _cells(self, columns: Ints, sizes: tuple[int, ...], rank: Ints) -> tuple[Bools, Ints]:
        """For each term and choice of values: whether it is possible, and its cell in the term's place."""
        places, left = self.place[columns], self.left[columns]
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
        return possible.reshape(len(possible), -1), cells.reshape(len(cells), -1)
