"""A plan as a picture: which statements read which variables, and then its blocks or its bonds."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import matplotlib
import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.native.terms import NativeTerms
from isaxc.analysis.sampling.layouts.graph import GraphLayout
from isaxc.analysis.sampling.layouts.incidence import incidences
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.layouts.layout import Layout
from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.compilation import Compilation
from isaxc.diagnostics import Span, plural
from isaxc.model import Model
from isaxc.model.expr import Site, walk
from isaxc.model.objects import Ints, Variable
from isaxc.output.plots import canvas
from isaxc.output.tables import word

MOST_LINES = 14
MOST_BLOCKS = 16
MOST_NODES = 400
PATCH = 12  # sites along a side


def plan_figure(compilation: Compilation) -> Figure:
    panels = compilation.method.panels(compilation.plan)
    return canvas.figure_of([partial(_statements, compilation.model.declared), *panels], (5.4, 4.4))


def native_panels(engine: NativeTerms) -> list[canvas.Panel]:
    names = [plural(engine.arrays["site_count"], "site"), *engine.kinds()]
    return [partial(_blocks, names, [(0, k) for k in range(1, len(names))])]


def layout_panels(layout: Layout) -> list[canvas.Panel]:
    if isinstance(layout, NativeLayout):
        return native_panels(layout.engine)
    if isinstance(layout, GraphLayout):
        return [partial(_blocks, *_graph_blocks(layout))]
    if not isinstance(layout, LatticeLayout):
        return [partial(_blocks, ["one site at a time"], [])]
    sizes = [sum(math.prod(map(len, block)) for block in blocks) for blocks in layout.colours]
    names = [f"colour {k}\n{plural(size, 'site')}" for k, size in enumerate(sizes)]
    return [partial(_blocks, names, layout.links), partial(_patch, layout)]


def contraction_panels(schedule: Any, label: str) -> list[canvas.Panel]:
    curves = schedule.bond_sizes(label)
    return [partial(_bonds, curves) if curves else partial(_elimination, getattr(schedule, "core", schedule))]


def window_panels(window: Sequence[tuple[int, int, int]]) -> list[canvas.Panel]:
    return [partial(_window, window)]


def _window(window: Sequence[tuple[int, int, int]], axes: Axes) -> None:
    rows, columns, slots = np.array(window).T
    axes.scatter(columns + 0.1 * slots, rows, s=200, c=_tints(slots.max() + 1)[slots], edgecolors="0.3")
    axes.set(xlabel="column", ylabel="row", title="the sites that a cell sees")
    axes.set(xlim=(columns.min() - 0.5, 0.5 + 0.1 * slots.max()), ylim=(0.5, rows.min() - 0.5))
    for axis in axes.xaxis, axes.yaxis:
        canvas.whole_ticks(axis)


def _statements(model: Model, axes: Axes) -> None:
    reads: dict[Span, set[Variable]] = {}
    for term in model.terms:
        sites = (part for part in walk(term.body) if isinstance(part, Site))
        reads.setdefault(term.span, set()).update(site.variable for site in sites)
    for seen in model.observations:
        reads.setdefault(seen.span, set()).add(seen.variable)
    rules = {term.span for term in model.terms if term.hard} | {seen.span for seen in model.observations}
    spans, variables = list(reads)[:MOST_LINES], model.variables[:MOST_LINES]
    heights = {variable: (k + 0.5) / len(variables) for k, variable in enumerate(variables)}
    for variable, y in heights.items():
        name = word(variable.name, 8) + word(str(list(variable.shape)), 14) * bool(variable.shape)
        axes.text(0.22, y, name, ha="right", va="center", size=9, bbox={"boxstyle": "round", "fc": canvas.LIGHT})
    for k, span in enumerate(spans):
        y, colour = (k + 0.5) / len(spans), canvas.ACCENT if span in rules else canvas.DARK
        axes.text(0.39, y, f"{span.line}: {span.summary(38)}", va="center", size=8, color=colour, in_layout=False)
        for variable in reads[span] & heights.keys():
            axes.plot([0.23, 0.38], [heights[variable], y], color=colour, linewidth=0.8)
    left_out = max(len(reads), len(model.variables)) > MOST_LINES
    axes.set(
        xlim=(0, 1),
        ylim=(1, 0),
        title="the first " * left_out + "variables and statements" + "; rules in red" * bool(rules),
    )
    axes.set_axis_off()


def _tints(count: int) -> Any:
    return matplotlib.colormaps["Set3"](np.arange(count) % 12)


def _blocks(names: Sequence[str], links: Sequence[tuple[int, int]], axes: Axes) -> None:
    shown = min(len(names), MOST_BLOCKS)
    angles = 2 * np.pi * np.arange(shown) / max(shown, 1)
    places = np.column_stack([-np.cos(angles), np.sin(angles)]) * (shown > 1)
    axes.add_collection(LineCollection([places[[a, b]] for a, b in links if max(a, b) < shown], colors="0.6", lw=0.8))
    for name, (x, y), tint in zip(names, places, _tints(shown), strict=False):
        box = {"boxstyle": "round", "fc": tint, "ec": "0.3"}
        axes.text(x, y, name, ha="center", va="center", size=9 if shown <= 10 else 6, bbox=box)
    some = f" ({shown} of {len(names)})" * (shown < len(names))
    axes.set(xlim=(-1.35, 1.35), ylim=(-1.25, 1.25))
    axes.set_title(f"the sets of sites that are redrawn in turn{some}\na line joins two that share a term")
    axes.set_axis_off()


def _graph_blocks(layout: GraphLayout) -> tuple[list[str], list[tuple[int, int]]]:
    families = dict.fromkeys(family for incidence in layout.incidences for family in incidence.families)
    names: list[str] = []
    block_of: dict[Variable, Ints] = {}
    for variable, placement in layout.placements.items():
        first, name = len(names), word(variable.name, 10)
        names += [f"{name}, colour {k}\n{plural(size, 'site')}" for k, size in enumerate(placement.colour_sizes)]
        is_coloured = placement.colours >= 0
        alone = ~is_coloured & (placement.rows < sum(group.sites.size for group in placement.groups))
        block_of[variable] = np.select([is_coloured, alone], [first + placement.colours, len(names)], -1)
        names += [f"{name}, one by one\n{plural(int(alone.sum()), 'site')}"] * bool(alone.any())
    links = set()
    for terms in incidences(list(families))[1]:
        columns = [block_of[variable][sites] for variable, sites in zip(terms.variables, terms.sites, strict=True)]
        for a, b in combinations(columns, 2):
            keys = np.unique((a * len(names) + b)[(np.minimum(a, b) >= 0) & (np.maximum(a, b) < MOST_BLOCKS)])
            links |= {divmod(key, len(names)) for key in keys.tolist()}
    return names, sorted((a, b) for a, b in links if a != b)


def _patch(layout: LatticeLayout, axes: Axes) -> None:
    """The far corner of the first plane, where any seam is."""
    window = [range(1)] * (len(layout.shape) - 2) + [range(max(0, n - PATCH), n) for n in layout.shape[-2:]]
    cells = np.zeros(list(map(len, window)), int)
    for colour, blocks in enumerate(layout.colours):
        for block in blocks:
            cells[np.ix_(*([site in own for site in seen] for seen, own in zip(window, block, strict=True)))] = colour
    rows, columns = [range(1), *window][-2:]
    plane = cells.reshape(len(rows), len(columns))
    extent = (columns[0] - 0.5, columns[-1] + 0.5, rows[-1] + 0.5, rows[0] - 0.5)
    axes.imshow(_tints(len(layout.colours))[plane], extent=extent, interpolation="nearest")
    for (row, column), colour in np.ndenumerate(plane):
        axes.text(columns[column], rows[row], str(colour), ha="center", va="center", size=8, color="0.3")
    axes.set_title("the colours in a corner of the lattice")
    for axis in axes.xaxis, axes.yaxis:
        canvas.whole_ticks(axis)


def _bonds(curves: Mapping[str, Any], axes: Axes) -> None:
    for k, (label, sizes) in enumerate(curves.items()):
        starts = np.arange(0, len(sizes), -(-len(sizes) // canvas.MOST_PIXELS))
        axes.plot(starts, np.maximum.reduceat(sizes, starts), label=label, linewidth=1.2 if k else 2.5)
    axes.set(xlabel="bond", ylabel="size", title="the bonds of the contraction")
    if max(map(np.max, curves.values())) > 30:
        axes.set_yscale("log")
        canvas.plain_log_ticks(axes.yaxis)
    else:
        axes.set_ylim(bottom=0)
        canvas.whole_ticks(axes.yaxis)
    canvas.whole_ticks(axes.xaxis)
    axes.legend()


def _elimination(plan: EliminationPlan, axes: Axes) -> None:
    """The sites that go last, which make the largest tables."""
    steps = {site: step for step, site in list(enumerate(plan.order))[-MOST_NODES:]}
    pairs = plan.scopes.pairs
    graph = nx.empty_graph(steps)
    graph.add_edges_from(pairs[:, np.isin(pairs, list(steps)).all(axis=0)].T.tolist())
    some = f"the last {len(steps)} of " * (len(steps) < len(plan.order))
    axes.set_title(f"{some}{plural(len(plan.order), 'free site')}, eliminated with width {plan.width}")
    axes.set_axis_off()
    if not steps:
        return
    places = nx.kamada_kawai_layout(graph) if nx.is_connected(graph) else nx.spring_layout(graph, seed=0)
    axes.add_collection(LineCollection([(places[a], places[b]) for a, b in graph.edges], colors="0.75", lw=0.7))
    x, y = np.array([places[site] for site in steps]).T
    dots = axes.scatter(x, y, c=list(steps.values()), s=float(np.clip(6000 / len(steps), 14, 120)), zorder=2)
    canvas.whole_ticks(axes.figure.colorbar(dots, label="step", shrink=0.7).ax.yaxis)
    for site in steps if len(steps) <= 30 else ():
        name = word(plan.network.numbering.name(site), 16)
        axes.annotate(name, places[site], (0, 8), textcoords="offset points", ha="center", size=8)
    axes.margins(0.12)
