"""The layout of irregular models: each colour is cut into tiles, and tiles of one shape share a loop.

Sites are bucketed by degree, so that a hub pads no one else. Buckets never move at once, so each is coloured apart,
which takes fewer and fuller tiles. A site under a wide term is a tile of its own.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from isaxc.analysis.rows import ranks
from isaxc.analysis.sampling.layouts.colouring import among, colours, conflicts, evened
from isaxc.analysis.sampling.layouts.incidence import Incidence, incidences, is_dense, is_tabulated
from isaxc.analysis.sampling.layouts.layout import Layout
from isaxc.analysis.terms.clauses import Clause
from isaxc.analysis.terms.families import Family, General, Opaque
from isaxc.diagnostics import plural
from isaxc.model.objects import Bools, Floats, Ints, Variable

# Costs, in units of one neighbour of one site.
DRAW_COST = 10.0
GENERAL_COST = 6.0
SELECT_COST = 0.3
GROUP_SHARE = 0.06  # a further shape of tile must save this much of a sweep to be worth compiling
GROUP_COST = 2000.0
DENSE_TILE = 32
SUM_CHUNK = 8  # longer sums are added in chunks


@dataclass(frozen=True)
class Tiling:
    overhead: float  # the cost of a tile, however few its sites
    tallest: int  # on a CPU, what one tile reads should stay in cache
    is_uniform: bool = False  # whether all tiles must have one shape


BYTE_TILES = {"cpu": Tiling(250, 2**9), "gpu": Tiling(3e5, 2**22)}
WORD_TILES = {"cpu": Tiling(5000, 2**12, is_uniform=True), "gpu": Tiling(3e6, 2**22, is_uniform=True)}


@dataclass(frozen=True)
class Group:
    """Tiles of one shape. `sites` is [tiles, rows], with -1 for each pad."""

    first_row: int
    sites: Ints
    sequential: bool


@dataclass(frozen=True)
class Placement:
    """Where a variable's sites are stored: tile after tile, and then the observed ones."""

    groups: tuple[Group, ...]
    rows: Ints  # of each site
    row_count: int
    colours: Ints  # of each site, or -1 where it is observed or has no colour
    in_turn: bool = False  # whether the sites of a tile are coupled, by a matrix

    @property
    def colour_sizes(self) -> list[int]:
        return list(map(int, np.bincount(self.colours + 1)[1:]))

    @property
    def sequential_count(self) -> int:
        return sum(group.sites.size for group in self.groups if group.sequential)

    @property
    def has_tall_tiles(self) -> bool:
        return self.in_turn or all(group.sites.shape[1] >= DENSE_TILE // 4 for group in self.groups)


@dataclass(frozen=True)
class GraphLayout(Layout):
    name, chain_axis, skips_observed = "graph", -1, True

    placements: Mapping[Variable, Placement]
    incidences: tuple[Incidence, ...]
    opaque: tuple[Opaque, ...] = ()

    def neighbourhood(self, variable: Variable) -> list[tuple[Sequence[Family], int]]:
        own = (incidence for incidence in self.incidences if incidence.variable is variable)
        listed = [(incidence.families, int(np.bincount(incidence.own).max(initial=0))) for incidence in own]
        return [*listed, *(([family], 1) for family in self._opaque_on(variable))]

    def visits(self, variable: Variable) -> list[tuple[Family, int]]:
        listed = [(each.families[0], len(each.own)) for each in self.incidences if each.variable is variable]
        return [*listed, *((family, variable.size) for family in self._opaque_on(variable))]

    def _opaque_on(self, variable: Variable) -> list[Opaque]:
        return [family for family in self.opaque if any(site.variable is variable for site in family.sites)]

    def calls(self, variables: int) -> int:
        return sum(len(group.sites) for placement in self.placements.values() for group in placement.groups)

    def launches(self, variables: int) -> int:
        in_turn = sum(placement.row_count for placement in self.placements.values() if placement.in_turn)
        return 3 * (self.calls(variables) + in_turn)

    @property
    def most_parts(self) -> int:
        return max((len(group.sites) for each in self.placements.values() for group in each.groups), default=1)

    def describe(self) -> Iterator[str]:
        for variable, placement in self.placements.items():
            parts = []
            if sizes := placement.colour_sizes:
                listed = ", ".join(f"{size:,}" for size in sizes[:8]) + ", ..." * (len(sizes) > 8)
                tiles = sum(len(group.sites) for group in placement.groups if not group.sequential)
                parts.append(f"{plural(len(sizes), 'colour')} ({listed}) in {plural(tiles, 'tile')}")
            if placement.in_turn:
                parts.append(f"dense, so {plural(len(placement.groups[0].sites), 'tile')} with a matrix product each")
            if placement.sequential_count:
                parts.append(f"{plural(placement.sequential_count, 'site')} in sequence, under a wide term")
            yield (f"{variable.name}: {'; '.join(parts) or 'observed'}")


def graph_layout(
    free: Mapping[Variable, Bools], interactions: Sequence[Family], tiling: Tiling, in_turn: bool = False
) -> GraphLayout:
    """With `in_turn`, densely coupled sites are not coloured, since every colour would hold only a few."""
    opaque = tuple(family for family in interactions if isinstance(family, Opaque))
    found, neighbours = incidences(interactions)
    placements = {}
    for variable, is_free in free.items():
        own = [incidence for incidence in found if incidence.variable is variable]
        alone = np.full(variable.size, any(site.variable is variable for f in opaque for site in f.sites))
        costly = np.zeros(variable.size, bool)
        for incidence in own:
            costly[incidence.own] |= isinstance(incidence.families[0], General | Clause)
        inner = [each for each in own if variable in each.terms.variables]
        if in_turn and len(inner) == 1 and is_dense(inner[0]) and is_free.any() and not (alone | costly).any():
            placements[variable] = _in_rows(is_free)
            continue
        # A few sites under a general term must not make every other tile evaluate it.
        classes = [is_free & ~alone & ~costly, is_free & ~alone & costly, is_free & alone]
        cost = site_costs(variable, own)
        cost[:] = cost.max() if tiling.is_uniform else cost
        placements[variable] = _placement(conflicts(variable, neighbours, is_free & ~alone), cost, classes, tiling)
    return GraphLayout(placements, tuple(found), opaque)


def site_costs(variable: Variable, own: Sequence[Incidence]) -> Floats:
    cost = np.full(variable.size, DRAW_COST)
    for incidence in own:
        family = incidence.families[0]
        weight = GENERAL_COST if isinstance(family, General | Clause) else 1
        if is_tabulated(incidence):
            weight = SELECT_COST * math.prod(site.variable.domain.size for site in family.sites) / len(family.sites)
        cost += weight * max(len(incidence.terms.sites), 1) * np.bincount(incidence.own, minlength=variable.size)
    return cost


def tile_arrays(layout: GraphLayout, incidence: Incidence, group: Group) -> dict[str, Ints]:
    """`terms` is [tiles, degree, rows], with -1 for each pad; `sites` is [tiles, sites of a term, degree, rows]."""
    rows = layout.placements[incidence.variable].rows[incidence.own] - group.first_row
    inside = (rows >= 0) & (rows < group.sites.size)
    tile, row = np.divmod(rows, group.sites.shape[1])
    rank = ranks(incidence.own)
    is_short = all(each.row_count < 2**16 for each in layout.placements.values())  # half as much to keep in cache
    terms, at = incidence.terms, (tile[inside], rank[inside], row[inside])
    numbers = np.full(
        (len(group.sites), padded_width(int(at[1].max(initial=-1)) + 1), group.sites.shape[1]), -1, np.int32
    )
    numbers[at] = terms.numbers[inside]
    sites: Ints = np.zeros((len(numbers), len(terms.sites), *numbers.shape[1:]), np.uint16 if is_short else np.uint32)
    for k, (variable, column) in enumerate(zip(terms.variables, terms.sites, strict=True)):
        sites[:, k][at] = layout.placements[variable].rows[column[inside]]
    return {"terms": numbers, "sites": sites}


def padded_width(width: int) -> int:
    """The least width from here that splits evenly into sums of over half of `SUM_CHUNK`, and at most all of it."""
    sizes = range(SUM_CHUNK // 2 + 1, SUM_CHUNK + 1)
    return width if width <= SUM_CHUNK else min(width + -width % size for size in sizes)


def _placement(pairs: Ints, cost: Floats, classes: list[Bools], tiling: Tiling) -> Placement:
    """The last of the classes of free sites is updated one site at a time."""
    free, degrees = np.logical_or.reduce(classes), np.bincount(pairs.ravel(), minlength=len(cost))
    groups: list[Group] = []
    rows, row_count, colour = np.zeros(len(free), np.int64), 0, np.full(len(free), -1)
    for chosen, overhead in zip(classes, (tiling.overhead, 2 * tiling.overhead, tiling.overhead), strict=True):
        sequential = chosen is classes[-1]
        for sites in _buckets(np.flatnonzero(chosen), cost, degrees, overhead):
            tiles = sites[:, None]
            if not sequential:
                inner = among(sites, pairs, len(free))
                own = evened(colours(inner, len(sites)), inner)
                tiles = _tiled(sites, own, _height(np.bincount(own), cost[sites].max(), tiling.tallest, overhead))
                colour[sites] = colour.max() + 1 + own
            rows[tiles[tiles >= 0]] = row_count + np.flatnonzero(tiles >= 0)
            groups.append(Group(row_count, tiles, sequential))
            row_count += tiles.size
    observed = np.flatnonzero(~free)
    rows[observed] = row_count + np.arange(len(observed))
    return Placement(tuple(groups), rows, row_count + len(observed), colour)


def _in_rows(free: Bools) -> Placement:
    sites = np.flatnonzero(free)
    count = -(-len(sites) // DENSE_TILE)
    tiles = _tiled(sites, np.zeros_like(sites), -(-len(sites) // count))
    rows = np.where(free, np.cumsum(free), tiles.size + np.cumsum(~free)) - 1
    row_count = tiles.size + int((~free).sum())
    return Placement((Group(0, tiles, False),), rows, row_count, np.full(len(free), -1), in_turn=True)


def _tiled(sites: Ints, colour: Ints, height: int) -> Ints:
    order = np.argsort(colour, kind="stable")
    firsts = np.concatenate([[0], np.cumsum(-(-np.bincount(colour) // height) * height)])
    tiles = np.full(firsts[-1], -1)
    tiles[firsts[colour[order]] + ranks(colour[order])] = sites[order]
    return tiles.reshape(-1, height)


def _height(sizes: Ints, cost: float, tallest: int, overhead: float) -> int:
    """The best one cuts some colour into equal tiles."""
    parts = np.arange(8)[:, None] + -(-sizes // tallest)
    heights = np.unique(-(-sizes // parts))
    return int(heights[((-(-sizes // heights[:, None])).sum(axis=1) * (heights * cost + overhead)).argmin()])


def _buckets(sites: Ints, cost: Floats, degrees: Ints, overhead: float) -> list[Ints]:
    """The split by cost that makes a sweep cheapest. A bucket's colours are guessed from the edges within it."""
    if not len(sites):
        return []
    levels = np.unique(np.ceil(np.log(cost[sites]) / np.log(1.08)), return_inverse=True)[1]
    np.maximum.at(widest := np.zeros(levels.max() + 1), levels, cost[sites])
    counts, ends = (np.cumsum([0, *np.bincount(levels, weights)]) for weights in (None, degrees[sites]))
    penalty = GROUP_COST + GROUP_SHARE * cost[sites].sum()
    best: list[tuple[float, list[int]]] = [(0.0, [0])]
    for stop in range(1, len(counts)):
        count = counts[stop] - counts[:stop]
        inner_degree = (ends[stop] - ends[:stop]) ** 2 / max(degrees.sum(), 1) / count
        work = count * widest[stop - 1] + np.minimum(2 + inner_degree / 2, count) * overhead + [w for w, _ in best]
        best.append((work.min() + penalty, [*best[work.argmin()][1], stop]))
    return [sites[(low <= levels) & (levels < high)] for low, high in pairwise(best[-1][1])]
