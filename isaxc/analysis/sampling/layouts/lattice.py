"""Lattices: terms that are the same offsets at every place, coloured from the unit cell.

Nothing here grows with the number of sites.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any

lazy import networkx as nx

from isaxc.analysis.sampling.layouts.layout import Layout
from isaxc.analysis.terms.clauses import Clause
from isaxc.analysis.terms.families import Family, Opaque
from isaxc.analysis.terms.simplify import points_of
from isaxc.diagnostics import plural
from isaxc.model.algebra import affine, substitute
from isaxc.model.expr import Expr, Index, Site, volume
from isaxc.model.objects import Variable

MOST_BLOCKS = 81  # each is compiled on its own
MOST_AXES = 6
MOST_IN_CELL = 8
MOST_UNROLLED = 32
SHORTEST_ROW = 8  # a shorter row of a block wastes the vector unit, which chains can fill instead
LARGE = 2**18  # from this many sites, listing them costs more than short rows do

Offset = tuple[int, ...]


@dataclass(frozen=True)
class Stencil:
    """A family whose first site fills a box of the lattice, and whose others follow at fixed offsets."""

    family: Family
    axes: tuple[Index | None, ...]  # the family's index along each axis of the lattice
    origin: Offset
    offsets: tuple[Offset, ...]

    @property
    def extent(self) -> Offset:
        return tuple(axis.size if axis else 1 for axis in self.axes)


@dataclass(frozen=True)
class LatticeLayout(Layout):
    name, chain_axis, skips_observed = "lattice", 0, False

    shape: Offset
    periodic: tuple[bool, ...]
    period: Offset
    reach: Offset
    stencils: tuple[Stencil, ...]
    colours: tuple[tuple[tuple[range, ...], ...], ...]  # the blocks of each colour, as a range on each axis
    links: tuple[tuple[int, int], ...]  # the pairs of colours that share a term

    def neighbourhood(self, variable: Variable) -> list[tuple[Sequence[Family], int]]:
        counts = [([s.family], sum(site.variable is variable for site in s.family.sites)) for s in self.stencils]
        return [(members, count) for members, count in counts if count]

    def visits(self, variable: Variable) -> list[tuple[Family, int]]:
        return [(members[0], count * variable.size) for members, count in self.neighbourhood(variable)]

    def calls(self, variables: int) -> int:
        return 3 * sum(map(len, self.colours)) * variables

    def launches(self, variables: int) -> int:
        seams = sum(
            wraps and n % step > 0 for n, step, wraps in zip(self.shape, self.period, self.periodic, strict=True)
        )
        return (1 + 2 * seams) * sum(map(len, self.colours)) * variables

    def describe(self) -> Iterator[str]:
        blocks_in_all = plural(sum(map(len, self.colours)), "block")
        cell = " x ".join(map(str, self.period))
        yield f"{plural(len(self.colours), 'colour')} in {blocks_in_all}, from a unit cell of {cell}"
        for colour, blocks in enumerate(self.colours):
            sites = sum(math.prod(map(len, block)) for block in blocks)
            others = [str(a + b - colour) for a, b in self.links if colour in (a, b)]
            yield (f"colour {colour}: {plural(sites, 'site')}" + f", next to {', '.join(others)}" * bool(others))


def lattice_layout(variables: Sequence[Variable], interactions: Sequence[Family], insist: bool) -> LatticeLayout | str:
    """The layout, or the reason why there is none."""
    shape, periodic = variables[0].shape, variables[0].periodic
    if any((variable.shape, variable.periodic) != (shape, periodic) for variable in variables):
        return "the variables differ in shape"
    if not 1 <= len(shape) <= MOST_AXES:
        return "the sites form no lattice"
    stencils: list[Stencil] = []
    for family in interactions:
        found = stencils_of(family)
        if found is None:
            return f"line {family.span.line} is not the same offsets at every site"
        stencils += found
    gaps = [
        (a.variable is b.variable, tuple(y - x for x, y in zip(here, there, strict=True)))
        for stencil in stencils
        for (a, here), (b, there) in permutations(zip(stencil.family.sites, stencil.offsets, strict=True), 2)
    ]
    # An axis over the sites of a unit cell, which every term subscripts with constants, is all period and has no halo.
    in_cell = [k > 0 and n <= MOST_IN_CELL and {s.axes[k] for s in stencils} == {None} for k, n in enumerate(shape)]
    reach = tuple(max((abs(gap[k]) for _, gap in gaps if not in_cell[k]), default=0) for k in range(len(shape)))
    if any(wraps and length <= 2 * far for length, wraps, far in zip(shape, periodic, reach, strict=True)):
        return "a periodic axis is so short that terms meet round it"
    conflicts = {gap for same, gap in gaps if same}
    periods = [
        [n] if own else range(1, min(2 * far + 1, 9) + 1) for n, own, far in zip(shape, in_cell, reach, strict=True)
    ]
    period, ranges = _unit_cell(shape, periodic, reach, periods, conflicts)
    if not period or math.prod(map(len, ranges)) * len(variables) > MOST_BLOCKS:
        return "the unit cell is too large"
    last = max(k for k, own in enumerate(in_cell) if not own)
    if not insist and shape[last] < SHORTEST_ROW * period[last] and math.prod(shape) < LARGE:
        return "the rows are short, so chains fill the vector unit better"
    return LatticeLayout(
        shape, periodic, period, reach, tuple(stencils), *_coloured(ranges, shape, periodic, conflicts)
    )


def stencils_of(family: Family) -> list[Stencil] | None:
    if isinstance(family, Opaque | Clause):
        return None
    if stencil := _stencil(family):
        return [stencil]
    # An index over a few directions, as in `s[i] * s[i + d] for d in {1, 2}`, is one stencil for each.
    by_size = sorted(family.axes, key=lambda axis: axis.size)
    for count in range(1, len(by_size) + 1):
        if volume(few := tuple(by_size[:count])) > MOST_UNROLLED:
            break
        found = [_stencil(_at(family, point)) for point in points_of(few)]
        if all(found):
            return [stencil for stencil in found if stencil]
    return None


def _at(family: Family, point: dict[Index, Expr]) -> Family:
    def fixed(expr: Expr) -> Expr:
        return substitute(expr, point)

    changes: dict[str, Any] = {name: fixed(value) for name, value in vars(family).items() if isinstance(value, Expr)}
    sites = tuple(site for site in map(fixed, family.sites) if isinstance(site, Site))
    return replace(family, axes=tuple(axis for axis in family.axes if axis not in point), sites=sites, **changes)


def _stencil(family: Family) -> Stencil | None:
    reads = [[part for subscript in site.subscripts if (part := affine(subscript))] for site in family.sites]
    variable = family.sites[0].variable
    axes = tuple(index for index, _ in reads[0])
    used = [axis for axis in axes if axis]
    if len(axes) < len(variable.shape) or any(tuple(index for index, _ in read) != axes for read in reads):
        return None
    if len(set(family.sites)) < len(family.sites) or sorted(map(family.axes.index, used)) != list(
        range(len(family.axes))
    ):
        return None
    origin = tuple(offset for _, offset in reads[0])
    for axis, start, length, wraps in zip(axes, origin, variable.shape, variable.periodic, strict=True):
        extent = axis.size if axis else 1
        if extent > length or not (wraps or 0 <= start <= length - extent):
            return None
    offsets = tuple(tuple(offset - start for (_, offset), start in zip(read, origin, strict=True)) for read in reads)
    return Stencil(family, axes, origin, offsets)


def _axis_ranges(length: int, wraps: bool, reach: int, period: int) -> list[range]:
    """Where the period does not divide a ring, its last few sites form a seam of single sites."""
    bulk = (length - reach) // period * period if wraps and length % period else length
    classes = [range(first, bulk, period) for first in range(min(period, bulk))]
    return classes + [range(site, site + 1, period) for site in range(bulk, length)]


def _unit_cell(
    shape: Offset, periodic: tuple[bool, ...], reach: Offset, periods: Sequence[Sequence[int]], conflicts: set[Offset]
) -> tuple[Offset, list[list[range]]]:
    """The period with the fewest blocks under which no two sites of a term fall in the same one."""
    best: tuple[tuple[int, int], Offset, list[list[range]]] = (MOST_BLOCKS + 1, 0), (), []
    if max(reach) > 4096:
        return best[1:]
    for period in product(*periods):
        if math.prod(period) > best[0][0] or any(
            all(d % p == 0 for d, p in zip(gap, period, strict=True)) for gap in conflicts
        ):
            continue
        ranges = list(map(_axis_ranges, shape, periodic, reach, period, strict=True))
        best = min(best, ((math.prod(map(len, ranges)), period[-1]), period, ranges), key=lambda option: option[0])
    return best[1:]


def _coloured(
    ranges: list[list[range]], shape: Offset, periodic: tuple[bool, ...], conflicts: set[Offset]
) -> tuple[tuple[tuple[tuple[range, ...], ...], ...], tuple[tuple[int, int], ...]]:
    def touched(axis: int, sites: range, step: int) -> list[range]:
        # Only the ends of a range can step into anything that its middle does not.
        ends = {*sites[: abs(step) + 2], *sites[-abs(step) - 2 :]}
        reached = {(site + step) % shape[axis] if periodic[axis] else site + step for site in ends}
        return [other for other in ranges[axis] if any(site in other for site in reached)]

    blocks = list(product(*ranges))
    graph = nx.empty_graph(len(blocks))
    for (k, block), gap in product(enumerate(blocks), sorted(conflicts)):
        neighbours = product(*map(touched, range(len(shape)), block, gap, strict=True))
        graph.add_edges_from((k, blocks.index(other)) for other in neighbours)
    assert nx.number_of_selfloops(graph) == 0, "a block interacts with itself"
    colour = nx.greedy_color(graph, "DSATUR")
    colours = tuple(
        tuple(block for k, block in enumerate(blocks) if colour[k] == c) for c in range(max(colour.values()) + 1)
    )
    return colours, tuple(sorted({(min(colour[a], colour[b]), max(colour[a], colour[b])) for a, b in graph.edges}))
