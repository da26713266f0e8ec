"""An order of elimination as the arrays that its kernel reads."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from isaxc.analysis.exact.scopes import Scopes
from isaxc.analysis.rows import distinct_rows, packed
from isaxc.model.objects import Ints

BARREN, SUMMED, QUERIED = range(3)  # as in `kernels.exact.elimination`
LISTED_AT_ONCE = 2**18
LARGEST_BATCHED = 2**12  # a larger step gains nothing from a batch, and reads its tables as slices
SMALLEST_SHARED = 2**8  # entries of a table

type Input = tuple[tuple[int, ...], int]  # its axes, as places in the order, and its start in the pool


def shared_kinds(scopes: Scopes, number: int, places: Ints | None = None) -> tuple[Ints, Ints] | None:
    """One term of each kind and the kind of each term, if those of a large table are mostly the same but for their
    sites. `places` has the places of the terms' sites in the order.
    """
    table, terms, joined = scopes.network.tables[number], scopes.terms[number], scopes.joined[number]
    if math.prod(table.sizes) < SMALLEST_SHARED or len(terms) < 4:
        return None
    rows, sites = (part[..., terms] for part in table.uses)
    allowed = scopes.network.allowed
    patterns = distinct_rows(np.packbits(allowed, axis=1).T.astype(int), len(allowed))[1]
    columns = [rows, *patterns[sites], *(joined < 0)]
    if places is not None:  # a site of the cutset has no place, and is known by its number
        columns += [np.sign(a - b) for k, a in enumerate(places) for b in places[:k]]
        columns += [*np.where(places < 0, joined, -1)]
    first, kinds = distinct_rows(columns, len(terms))
    return (first, kinds) if 2 * len(first) <= len(terms) else None


class Buckets:
    """Tables over the same sites share a place in the pool. Their axes follow the order, so nothing is transposed."""

    def __init__(self, scopes: Scopes, order: Sequence[int], roles: Sequence[int], cutset: Sequence[int]) -> None:
        self.scopes, self.network, self.cutset = scopes, scopes.network, np.array(cutset, int)
        self.place = np.full(len(scopes.sizes) + 1, -1)  # the last is for a site of -1
        self.place[list(order)] = np.arange(len(order))
        self.sizes: list[int] = scopes.sizes[list(order)].tolist()
        self.starts: dict[tuple[int, ...], int] = {(): 0}
        self.buckets: list[list[Input]] = [[] for _ in order]
        self.pool, self.largest, self.width = 1, 1, 0
        shared = [self._share(number) for number in range(len(scopes.joined))]
        self.shared = self.pool
        self.site_starts = np.array([self._start((k,)) for k in range(len(order))] + [0])
        # For each table: the terms that are listed, and their starts.
        self.listed = [own or self._list(number) for number, own in enumerate(shared)]
        self.batches: dict[Any, list[tuple[list[int], int, list[int]]]] = defaultdict(list)
        depth = [0] * len(order)
        for k, (inputs, role) in enumerate(zip(self.buckets, roles, strict=True)):
            axes = sorted(set().union(*(scope for scope, _ in inputs)))
            inputs.sort(key=lambda each: (self._size(each[0]), each))
            shapes = tuple(tuple(self.sizes[axis] if axis in scope else 1 for axis in axes) for scope, _ in inputs)
            size, starts = self._size(axes), [start for _, start in inputs]
            self.largest, self.width = max(self.largest, size), max(self.width, (len(axes) - 1) * (role != BARREN))
            step = starts, 0 if role == BARREN else self._start(tuple(axes[1:])), [order[axis] for axis in axes]
            kind = k if size > LARGEST_BATCHED else -1, shapes, tuple(start < self.shared for start in starts)
            self.batches[role, depth[k], *kind].append(step)
            for axis in axes[1 : None if role == BARREN else 2]:
                depth[axis] = max(depth[axis], depth[k] + 1)

    @property
    def listed_entries(self) -> float:
        left = np.append(self.scopes.sizes, 1.0)
        pairs = zip(self.scopes.joined, self.listed, strict=True)
        return sum(float(left[joined[:, terms]].prod(axis=0).sum()) for joined, (terms, _) in pairs)

    def _size(self, scope: Sequence[int]) -> int:
        return math.prod(self.sizes[axis] for axis in scope)

    def _start(self, scope: tuple[int, ...]) -> int:
        if scope not in self.starts:
            self.starts[scope] = self.pool
            self.buckets[scope[0]].append((scope, self.pool))
            self.pool += self._size(scope)
        return self.starts[scope]

    def _scopes(self, number: int) -> list[tuple[int, ...]]:
        return [tuple(sorted(set(each) - {-1})) for each in self.place[self.scopes.joined[number]].T.tolist()]

    def _list(self, number: int) -> tuple[Ints, Ints]:
        starts = np.array(list(map(self._start, self._scopes(number))), np.int64)
        return np.arange(len(starts)), starts

    def _share(self, number: int) -> tuple[Ints, Ints] | None:
        """Lists one term of each kind, and lets the steps of the others read that."""
        if not (found := shared_kinds(self.scopes, number, self.place[self.scopes.joined[number]])):
            return None
        (first, kinds), scopes = found, self._scopes(number)
        starts = self.pool + np.cumsum([0, *(self._size(scopes[term]) for term in first)])
        self.pool, kinds_starts = int(starts[-1]), starts[kinds].tolist()
        for scope, start in zip(scopes, kinds_starts, strict=True):
            if scope:
                self.buckets[scope[0]].append((scope, start))
        constant = np.flatnonzero([not scope for scope in scopes])  # these go straight into log Z
        first = np.setdiff1d(first, constant)
        return np.append(first, constant), np.append(starts[kinds[first]], 0 * constant)

    def arrays(self, name: str) -> dict[str, Ints]:
        allowed = self.network.allowed
        dtype = np.int32 if max(self.pool, allowed.size + self.network.entry_count) < 2**31 else np.int64
        choices = np.argsort(~allowed, axis=1, kind="stable")
        sites, values = np.nonzero(allowed & self.scopes.included[:, None])
        ranks, places = (allowed.cumsum(axis=1) - 1)[sites, values], self.place[sites]
        needs = np.where(sites == self.cutset[:, None], ranks, -1)
        moves = [(sites * allowed.shape[1] + values, self.site_starts[places] + ranks * (places >= 0), needs)]
        for number in range(len(self.listed)):
            moves += [tuple(part.astype(dtype) for part in each) for each in self._entries(number, choices)]  # type: ignore[misc]
        sources, targets, needs = (np.concatenate(part, axis=-1, dtype=dtype) for part in zip(*moves, strict=True))
        del moves
        parts: list[Any] = [np.array([self.pool, self.shared]), sources, targets, choices]
        for (role, _, _, shapes, _), steps in sorted(self.batches.items()):
            parts += [np.array(role), np.array(shapes), *(np.array(column).T for column in zip(*steps, strict=True))]
        cases: list[Any] = [self.cutset, self.scopes.sizes[self.cutset], needs]
        return packed(f"{name}.steps", parts, dtype) | packed(f"{name}.steps.cases", cases, np.int32)

    def _entries(self, number: int, choices: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        """The entries of a table's terms that their sites have left, their cells, and the cases that they need."""
        table, (terms, starts), left = self.network.tables[number], self.listed[number], np.append(self.scopes.sizes, 1)
        size, spread = math.prod(table.sizes), (slice(None), *[None] * len(table.sizes))
        for first in range(0, len(terms), step := max(LISTED_AT_ONCE // size, 1)):
            own = terms[first : first + step]
            rows, columns = (part[..., self.scopes.terms[number][own]] for part in table.uses)
            joined = self.scopes.joined[number][:, own]
            places, counts = self.place[joined], left[joined]
            repeats = np.array([(joined[:k] == each).any(axis=0) & (each >= 0) for k, each in enumerate(joined)])
            grids = [grid[None] for grid in np.indices(counts.max(axis=1).tolist(), sparse=True)]
            entries = (self.network.allowed.size + self.network.starts[table] + rows * size)[spread]
            cells, possible = starts[first : first + step][spread], np.array(True)
            needs = np.full((len(self.cutset), 1, *[1] * len(grids)), -1)
            for k, grid in reversed(list(enumerate(grids))):  # from the last axis, so that NumPy's inner loops are long
                values = choices[columns[k][spread], grid]
                entries = entries + values * math.prod(table.sizes[k + 1 :])
                possible = possible & ((grid < counts[k][spread]) & (values < table.sizes[k]))
                for j in range(k) if repeats[k].any() else ():
                    possible = possible & ((joined[j] != joined[k])[spread] | (grids[j] == grid))
                stride = np.where((places > places[k]) & ~repeats, counts, 1).prod(axis=0)
                cells = cells + grid * (stride * (~repeats[k] & (places[k] >= 0)))[spread]
                needs = np.where((joined[k] == self.cutset[:, None])[:, *spread], grid, needs)
            kept = np.flatnonzero(possible)
            yield entries.take(kept), cells.take(kept), needs.reshape(len(needs), possible.size).take(kept, axis=1)
