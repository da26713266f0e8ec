"""A lattice of short-range terms as a vertex model.

Each cell sees a window of sites: its own, and some above it and to its left. Their values are the cell's
configuration. Neighbouring cells must agree on the sites that pass between them, which are their bond.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from isaxc.kernels.boundary.gauge import balanced_logs, never_stop
from isaxc.kernels.exact.contraction import Factors

TERM_ENTRIES = 2**20  # that are looked up at once
UNDEFINED_LOG = 1e250  # stands for NaN, so that a forbidden value beside it stays forbidden


class Vertices(NamedTuple):
    """A batch of lattices. A state is an array of configurations, whose last axes are rows and columns."""

    logs: Any  # [batch, rows, columns, configurations]: log weights
    up: Any  # [configurations]: the value that each gives to this bond
    left: Any
    down: Any
    right: Any

    @property
    def bond_sizes(self) -> tuple[int, int]:
        """Between rows, and between columns."""
        return int(max(self.up.max(), self.down.max())) + 1, int(max(self.left.max(), self.right.max())) + 1

    def turned(self, view: int) -> Vertices:
        """The same lattices, on the axes of `in_view`."""
        up, left, down, right = self[1:] if view < 2 else (self.left, self.up, self.right, self.down)
        logs = np.moveaxis(in_view(np.moveaxis(self.logs, -1, 0), view), 0, -1)
        return Vertices(logs, down, right, up, left) if view % 2 else Vertices(logs, up, left, down, right)

    def cell_scores(self, state: Any) -> Any:
        """In the first lattice."""
        return np.take_along_axis(self.logs[0], state[..., None], axis=-1)[..., 0]

    def crossover(self, state: Any, other: Any) -> Any:
        """Each connected region in which two legal states differ, from the one that scores better there."""
        cells, bonds = np.arange(state.size).reshape(state.shape), enumerate((self.down, self.right))
        links = np.hstack([np.stack([cells, np.roll(cells, -1, k)])[:, own[state] != own[other]] for k, own in bonds])
        graph = coo_array((np.ones(links.shape[1]), links), shape=(state.size, state.size))
        regions = csgraph.connected_components(graph, directed=False)[1].reshape(state.shape)
        gains = np.bincount(regions.ravel(), (self.cell_scores(other) - self.cell_scores(state)).ravel())
        return np.where(gains[regions] > 0, other, state)


def in_view(cells: Any, view: int) -> Any:
    """An array over rows and columns: as it is, turned half round, transposed, or both. Each undoes itself."""
    cells = cells.swapaxes(-1, -2) if view >= 2 else cells
    return cells[..., ::-1, ::-1] if view % 2 else cells


class CellGrid(NamedTuple):
    """Where the sites and the terms lie. An open axis ends in empty cells, so that every lattice is a torus."""

    sites: Any  # [rows, columns, slots], with -1 for none
    sizes: Any  # [slots]
    window: Any  # [places, 3]: a row and a column, neither above 0, and a slot
    periodic: Any  # [2]: whether any term goes round each axis
    term_cells: Any  # [terms]; a term is listed for each cell that sees all its sites
    term_shares: Any
    term_starts: Any  # in `Factors.tables`
    term_strides: Any  # [terms, places]

    @staticmethod
    def read(arrays: Mapping[str, Any]) -> CellGrid:
        return CellGrid(*(np.asarray(arrays[f"grid.{name}"]) for name in CellGrid._fields))

    def vertex_model(self, factors: Factors) -> VertexModel:
        digits = np.indices(self.sizes[self.window[:, 2]]).reshape(len(self.window), -1)
        logs = self.cell_logs(factors, digits)
        is_used = (logs > -np.inf).any(axis=(0, 1)) | ~digits.any(axis=0)
        logs, digits = logs[..., is_used], digits[:, is_used]
        at = dict(zip(map(tuple, self.window.tolist()), digits, strict=True))
        from_above = {(i, j, k): (at[i, j, k], at[i + 1, j, k]) for i, j, k in at if (i + 1, j, k) in at}
        up, down = bond_values([pair for place, pair in from_above.items() if place[1] == 0], len(digits.T))
        left, right = bond_values([(at[i, j, k], at[i, j + 1, k]) for i, j, k in at if j < 0], len(digits.T))
        above, below = bond_values(list(from_above.values()), len(digits.T))
        own = np.stack([at[0, 0, slot] for slot in range(len(self.sizes))], axis=1).astype(np.int16)
        tops = np.nan_to_num(logs.max(axis=-1, keepdims=True), neginf=0)
        lattice = Vertices((logs - tops)[None], up, left, down, right)
        constant, overlaps = float(factors.constant + tops.sum()), np.stack([above, left, below, right])
        return VertexModel(self, lattice, constant, own, overlaps, is_used)

    def cell_logs(self, factors: Factors, digits: Any) -> Any:
        """Each term is shared evenly among the cells that see it. `digits` is [places, configurations]."""
        logs, count = np.zeros((*self.sites.shape[:2], len(digits.T))), len(digits.T)
        fields, tables = (np.where(part < np.inf, part, UNDEFINED_LOG) for part in map(np.asarray, factors[:2]))
        fields = np.vstack([fields, np.where(np.arange(fields.shape[1]), -np.inf, 0)])  # the last is for no site
        for (row, column, slot), own in zip(self.window, digits, strict=True):
            seen = np.roll(self.sites[..., slot], (-row, -column), axis=(0, 1))
            logs += fields[seen][..., own] / np.count_nonzero(self.window[:, 2] == slot)
        step = max(TERM_ENTRIES // count, 1)
        for part in (slice(start, start + step) for start in range(0, len(self.term_cells), step)):
            # A table may lack the last values of a site, which a field then forbids.
            entries = tables.take(self.term_starts[part, None] + self.term_strides[part] @ digits, mode="clip")
            np.add.at(logs.reshape(-1, count), self.term_cells[part], self.term_shares[part, None] * entries)
        return logs


def bond_values(sites: Sequence[Any], configurations: int) -> Any:
    """Numbers for the joint values of some sites, each given as it comes into a cell and as it leaves."""
    digits = np.array([np.zeros((2, configurations), int), *sites]).reshape(len(sites) + 1, -1)
    return np.unique(digits, axis=1, return_inverse=True)[1].reshape(2, configurations)


class VertexModel(NamedTuple):
    grid: CellGrid
    lattice: Vertices  # a batch of one
    constant: float  # the log weight that its cells leave out
    own: Any  # [configurations, slots]: the positions of the cell's own sites
    overlaps: Any  # see `balanced_logs`
    is_used: Any  # for each joint value of the window, whether it is one of the configurations

    @property
    def spread(self) -> float:
        """How far a typical cell's log weights vary, which makes a scale of temperature. It is 0 for rules alone."""
        logs = self.lattice.logs[0]
        spreads = np.ma.masked_invalid(logs).std(axis=-1).filled(0)
        return float(np.median(spreads[spreads > 0])) if spreads.any() else 0.0

    def balanced(self, rank: int, beta: float = 1.0, check: Callable[[], None] = never_stop) -> Vertices:
        """The lattice with its logs times beta. The messages cost a fraction of a contraction at this rank."""
        logs = balanced_logs(beta * self.lattice.logs[0], self.overlaps, rank**2, check)
        return self.lattice._replace(logs=logs[None])

    def positions(self, states: Any) -> Any:
        """[count, rows, columns] configurations as [sites, count] positions."""
        sites = self.grid.sites
        cells, slots = np.divmod(np.argsort(sites, axis=None)[np.count_nonzero(sites < 0) :], sites.shape[2])
        return self.own[states.reshape(len(states), -1).T[cells], slots[:, None]]

    def legal_state(self, positions: Any) -> Any:
        """One assignment's positions as [rows, columns] configurations, or None if it is not legal."""
        grid, own = self.grid, np.append(positions, 0)[self.grid.sites]
        digits = [np.roll(own[..., slot], (-row, -column), axis=(0, 1)) for row, column, slot in grid.window]
        joint = np.ravel_multi_index(digits, grid.sizes[grid.window[:, 2]])
        state = np.cumsum(self.is_used)[joint] - 1
        return state if self.is_used[joint].all() and self.lattice.cell_scores(state).min() > -np.inf else None
