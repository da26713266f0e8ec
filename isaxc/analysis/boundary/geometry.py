"""Whether a model's terms lie within small windows of a two-dimensional lattice, and if so where each one goes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar

import numpy as np

from isaxc.analysis.exact.network import Network
from isaxc.analysis.exact.tables import Numbering, Table
from isaxc.analysis.problem import Unsuitable
from isaxc.analysis.rows import distinct_rows
from isaxc.model.objects import Ints

type Place = tuple[int, int, int]  # a row and a column, relative to some cell, and a slot

MOST_SLOTS, LONGEST_REACH, MOST_STENCILS = 12, 3, 512
MOST_CONFIGURATIONS, MOST_BOND_VALUES = 2**13, 64
MOST_SHARED_VALUES = 4  # of the bond between columns, if the window is widened so that rows share their terms evenly
TRIED_WIDTHS, FEWEST_LISTED = 3, 32  # any few sites in a line could pass for a lattice
STEPS = (0, 1, -1)


@dataclass(frozen=True)
class Group:
    """Terms of one table whose sites lie alike."""

    places: tuple[Place, ...]  # relative to the cell of the first site
    strides: Ints
    first_sites: Ints
    starts: Ints


@dataclass(frozen=True)
class Geometry:
    where: Ints  # [3, sites]: each one's row, column and slot
    sizes: tuple[int, ...]  # of the slots
    sides: tuple[int, int]
    wraps: tuple[bool, bool]
    groups: tuple[Group, ...]

    kernel: ClassVar[str] = "CellGrid"

    @cached_property
    def shifts(self) -> list[tuple[int, int]]:
        """How far each slot is moved, so that the window is small. Which cell owns an edge's site is a convention."""
        shifts = [(0, 0)] * len(self.sizes)
        for slot in [*range(1, len(shifts))] * 2:
            tries = ([*shifts[:slot], shift, *shifts[slot + 1 :]] for shift in product(STEPS, STEPS))
            shifts = min([shifts, *tries], key=lambda each: self._values(self._least_window(each)))
        return shifts

    @cached_property
    def window(self) -> list[Place]:
        """A term that two rows share evenly weighs alike on both sides of a cut, which spares the train much rank."""
        least = self._least_window(self.shifts)
        boxes = [
            (row, column, slot)
            for slot in range(len(self.sizes))
            for row in range(min(i for i, _, k in least if k == slot), 1)
            for column in range(min(j for _, j, k in least if k == slot), 1)
        ]
        carried = self._values([place for place in boxes if place[1]])
        return boxes if carried ** (1 + self.wraps[1]) <= MOST_SHARED_VALUES else least  # a ring carries two bonds

    @property
    def configurations(self) -> int:
        return self._values(self.window)

    @property
    def bond_sizes(self) -> tuple[int, int]:
        """Between rows, and between columns."""
        return (
            self._values([place for place in self.window if place[0] and not place[1]]),
            self._values([place for place in self.window if place[1]]),
        )

    @cached_property
    def shape(self) -> tuple[int, int]:
        """With the empty cells at the end of an open axis."""
        rows, columns = (
            self.sides[axis]
            + (not self.wraps[axis])
            * int(np.ptp([shift[axis] for shift in self.shifts]) - min(place[axis] for place in self.window))
            for axis in (0, 1)
        )
        return rows, columns

    @property
    def arrays(self) -> dict[str, Any]:
        """By the names of `kernels.boundary.vertices.CellGrid`."""
        shifts, window, slots = np.array(self.shifts), self.window, self.where[2]
        cells = (self.where[:2].T + (shifts - shifts.min(axis=0))[slots]) % self.shape
        sites = np.full((*self.shape, len(self.sizes)), -1, np.int32)
        sites[*cells.T, slots] = np.arange(len(slots))
        terms: list[tuple[Any, ...]] = [
            (np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.int64), np.zeros((0, len(window)), np.int32))
        ]
        for group in self.groups:
            places, count = _anchored(group.places, self.shifts), len(group.starts)
            moves = product(range(LONGEST_REACH + 3), repeat=2)
            tries = ([(i - down, j - right, k) for i, j, k in places] for down, right in moves)
            views = [seen for seen in tries if set(seen) <= set(window)]
            for seen in views:
                strides = np.bincount(list(map(window.index, seen)), group.strides, len(window)).astype(np.int32)
                viewers = np.ravel_multi_index((cells[group.first_sites] - seen[0][:2]).T, self.shape, mode="wrap")
                shares = np.full(count, 1 / len(views))
                terms.append((viewers.astype(np.int32), shares, group.starts, np.tile(strides, (count, 1))))
        found = {"sites": sites, "sizes": self.sizes, "window": window, "periodic": self.wraps}
        names = ("term_cells", "term_shares", "term_starts", "term_strides")
        found |= dict(zip(names, map(np.concatenate, zip(*terms, strict=True)), strict=True))
        return {f"grid.{name}": np.asarray(array) for name, array in found.items()}

    @cached_property
    def _stencils(self) -> set[tuple[Place, ...]]:
        return {group.places for group in self.groups}

    def _values(self, places: Sequence[Place]) -> int:
        return math.prod(self.sizes[slot] for _, _, slot in places)

    def _least_window(self, shifts: Sequence[tuple[int, int]]) -> list[Place]:
        """A site reaches a term by going down its own column, and then along the term's last row."""
        found = {(0, 0, slot) for slot in range(len(self.sizes))}
        for row, column, slot in {place for places in self._stencils for place in _anchored(places, shifts)}:
            found |= {(i, 0, slot) for i in range(row, 0)} | {(row, j, slot) for j in range(column, 0)}
        return sorted(found)


def _anchored(places: Sequence[Place], shifts: Sequence[tuple[int, int]]) -> list[Place]:
    """Relative to the last row and the last column among them."""
    moved = [(row + shifts[slot][0], column + shifts[slot][1], slot) for row, column, slot in places]
    bottom, right = max(place[0] for place in moved), max(place[1] for place in moved)
    return [(row - bottom, column - right, slot) for row, column, slot in moved]


def require_lattice_shapes(numbering: Numbering) -> None:
    """What can be told without listing any term."""
    if len(numbering.variables) > 1 or len(numbering.variables[0].shape) != 1:
        if flat := next((variable for variable in numbering.variables if len(variable.shape) < 2), None):
            raise Unsuitable(f"`{flat.name}` does not have two axes")
        if (depth := _slot_count(numbering)) > MOST_SLOTS:
            raise Unsuitable(f"each cell would hold {depth:,} sites")


def require_few_neighbours(table: Table, numbering: Numbering) -> None:
    """A quick test of the busiest site, which a dense model fails."""
    if not (sites := table.uses[1]).size:
        return
    around = np.unique(sites[:, (sites == np.bincount(sites.ravel()).argmax()).any(axis=0)])
    if len(around) > (2 * LONGEST_REACH + 1) ** 2 * _slot_count(numbering):
        raise Unsuitable(f"line {table.term.span.line} joins one site to {len(around) - 1:,} others")


def _slot_count(numbering: Numbering) -> int:
    return sum(math.prod(sorted(variable.shape)[:-2]) for variable in numbering.variables)


def geometry(network: Network) -> Geometry:
    """Rows run round a cylinder, or else the short way. Raises `Unsuitable`."""
    tables = [table for table in network.factors if isinstance(table, Table)]
    found, why = [], Unsuitable("its sites do not form a two-dimensional lattice")
    for where, sizes in _placings(network.numbering, tables):
        try:
            found.append(own := _placed(network, tables, where, sizes))
            if (own.wraps[0], own.sides[1]) > (own.wraps[1], own.sides[0]):
                found[-1] = _placed(network, tables, where[[1, 0, 2]], sizes)
        except Unsuitable as reason:
            why = reason
    if not found:
        raise why
    best = min(found, key=lambda each: (each.configurations, sum(each.wraps)))
    if best.configurations > MOST_CONFIGURATIONS or max(best.bond_sizes) > MOST_BOND_VALUES:
        raise Unsuitable(f"the sites that a cell's terms read have {best.configurations:,} joint values")
    return best


def _placings(numbering: Numbering, tables: Sequence[Table]) -> Iterator[tuple[Ints, tuple[int, ...]]]:
    """A variable's two longest axes are the lattice's. A lone line of sites may be a lattice listed row by row."""
    if len(numbering.variables[0].shape) == 1:
        gaps = [np.abs(np.diff(table.uses[1], axis=0)).ravel() for table in tables]
        counts, sites = np.bincount(np.concatenate([[0, 1], *gaps])), np.arange(numbering.count)
        for width in np.argsort(-counts[2:], stable=True)[:TRIED_WIDTHS] + 2:
            if 4 * counts[width] >= numbering.count >= FEWEST_LISTED:
                yield np.stack([*np.divmod(sites, width), 0 * sites]), (numbering.widest,)
        return
    parts, sizes = [], list[int]()
    for variable in numbering.variables:
        shape, indices = np.array(variable.shape), np.indices(variable.shape).reshape(len(variable.shape), -1)
        order = np.argsort(-shape, stable=True)
        slots = np.ravel_multi_index((0 * indices[0], *indices[order[2:]]), (1, *shape[order[2:]]))
        parts.append(np.vstack([indices[np.sort(order[:2])], slots + len(sizes)]))
        sizes += [variable.domain.size] * int(shape[order[2:]].prod())
    yield np.hstack(parts), tuple(sizes)


def _placed(network: Network, tables: Sequence[Table], where: Ints, sizes: tuple[int, ...]) -> Geometry:
    sides, wraps, groups = where[:2].max(axis=1) + 1, np.zeros(2, bool), list[Group]()
    for table in tables:
        rows, sites = table.uses
        plain = where[:2, sites] - where[:2, sites[:1]]
        # An axis is taken to wrap only if some term is far shorter that way.
        around = (plain + sides[:, None, None] // 2) % sides[:, None, None] - sides[:, None, None] // 2
        is_long = np.ptp(plain, axis=1, keepdims=True) > np.maximum(np.ptp(around, axis=1, keepdims=True), 1)
        offsets, wraps = np.where(is_long, around, plain), wraps | is_long.any(axis=(1, 2))
        if np.ptp(offsets, axis=1).max(initial=0) > LONGEST_REACH:
            raise Unsuitable(f"line {table.term.span.line} joins sites that lie over {LONGEST_REACH} cells apart")
        places = np.concatenate([offsets, where[2:, sites]])
        examples, kinds = (
            distinct_rows(places.reshape(-1, len(rows)) + LONGEST_REACH, len(rows)) if len(rows) else ((), rows)
        )
        if len(examples) > MOST_STENCILS:
            raise Unsuitable(f"the terms of line {table.term.span.line} have too many shapes")
        starts, strides = network.starts[table] + rows * table.choices, table.choices // np.cumprod(table.sizes)
        for kind, example in enumerate(examples):
            own = tuple((i, j, k) for i, j, k in places[..., example].T.tolist())
            groups.append(Group(own, strides, sites[0, kinds == kind], starts[kinds == kind]))
    return Geometry(where, sizes, (int(sides[0]), int(sides[1])), (bool(wraps[0]), bool(wraps[1])), tuple(groups))
