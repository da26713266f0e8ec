"""Pictures of the plans of belief propagation and of parity rules."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from isaxc.analysis.messages.plan import PropagationPlan
from isaxc.analysis.parity.plan import ParityPlan
from isaxc.output.plots import canvas

MOST_BARS, MOST_DOTS = 12, 20_000


def factor_panels(plan: PropagationPlan) -> list[canvas.Panel]:
    blocks = sorted(plan.blocks, key=lambda block: -block.terms)[:MOST_BARS]
    bars = [("site", plan.model.site_count), *((block.kind, block.terms) for block in blocks)]
    return [partial(_bars, bars, "the nodes of the factor graph")]


def freedom_panels(plan: ParityPlan) -> list[canvas.Panel]:
    weighed, settled = len(plan.spectrum.weighed), plan.model.site_count - plan.freedom
    bars = [("settled", settled), ("free and uniform", plan.freedom - weighed), ("free and weighed", weighed)]
    return [partial(_bars, bars, "the bits, after elimination")]


def check_panels(members: Any) -> list[canvas.Panel]:
    return [partial(_checks, members)]


def _bars(bars: list[tuple[str, int]], title: str, axes: Axes) -> None:
    names, counts = zip(*reversed(bars), strict=True)
    axes.bar_label(axes.barh(np.arange(len(bars)), counts, tick_label=names), padding=2)
    axes.set(title=title, xmargin=0.15)


def _checks(members: Any, axes: Axes) -> None:
    checks, sites = (each[:: members.nnz // MOST_DOTS + 1] for each in members.nonzero())
    axes.plot(sites, checks, ".", markersize=2)
    axes.set(title="the sites of each parity rule", xlabel="site", ylabel="rule")
    axes.invert_yaxis()
