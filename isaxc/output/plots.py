"""Pictures of results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from isaxc.diagnostics import printable
from isaxc.files import atomically
from isaxc.model.objects import Variable
from isaxc.results import Result

MOST_PIXELS = 2048  # along one side; a larger lattice is shown by every k-th site
MOST_SNAPSHOTS = 64
MOST_PANELS = 12
STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}  # a `$` in a label is text


def save_plots(folder: Path, results: Sequence[Result], scanned: Sequence[str]) -> list[str]:
    names = []
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name, figure in _figures(results, scanned):
            with atomically(folder / name) as file:
                figure.savefig(file, format="png", dpi=120, pil_kwargs={"compress_level": 1})
            names.append(name)
    return names


def _figures(results: Sequence[Result], scanned: Sequence[str]) -> Iterator[tuple[str, Figure]]:
    step = -(-len(results) // MOST_SNAPSHOTS)
    for point, result in list(enumerate(results))[::step]:
        title = ", ".join(f"{name} = {result.params[name]:g}" for name in scanned)
        for name, variable in result.variables.items():
            if len(variable.shape) >= 2 and name in result.final:
                yield f"snapshot-{name}-{point}.png", _snapshot(variable, result.final[name][0], title)
            if len(variable.shape) == 2 and name in result.marginals and result.converged and not result.reports:
                yield f"marginals-{name}-{point}.png", _marginal_maps(variable, result.marginals[name], title)
    if len(results) > 1 and (figure := _scan(results, scanned)):
        yield "scan.png", figure
    if len(results) == 1 and results[0].trace:
        yield "trace.png", _trace(results[0])


def _snapshot(variable: Variable, values: np.ndarray, title: str) -> Figure:
    plane = values[(0,) * (values.ndim - 2)]
    step = -(-max(plane.shape) // MOST_PIXELS)
    domain = variable.domain
    order = np.argsort(domain.numbers)
    positions = order[np.searchsorted(domain.numbers, plane[::step, ::step], sorter=order)]
    if domain.size <= 20:
        palette = matplotlib.colormaps["tab10" if domain.size <= 10 else "tab20"](range(domain.size))
        colours = ListedColormap(["#1f3a5f", "#f2e8cf"] if domain.size == 2 else palette)
    figure = Figure(figsize=(5.8, 5))
    axes = figure.add_axes((0.08, 0.07, 0.74, 0.85))
    image = axes.imshow(
        positions,
        cmap=colours if domain.size <= 20 else "turbo",
        vmin=-0.5,
        vmax=domain.size - 0.5,
        interpolation="nearest",
        extent=(-0.5, plane.shape[1] - 0.5, plane.shape[0] - 0.5, -0.5),
        aspect="equal" if max(plane.shape) <= 8 * min(plane.shape) else "auto",
    )
    where = f"{variable.name}[{'0, ' * (values.ndim - 2)}:, :]" if values.ndim > 2 else variable.name
    axes.set_title(f"{where} at {title}" if title else where)
    ticks = range(0, domain.size, -(-domain.size // 20))
    labels = [printable(member) if isinstance(member := domain.members[k], str) else f"{member:g}" for k in ticks]
    figure.colorbar(image, cax=figure.add_axes((0.84, 0.07, 0.03, 0.85))).set_ticks(list(ticks), labels=labels)
    return figure


def _marginal_maps(variable: Variable, shares: np.ndarray, title: str) -> Figure:
    """What each site probably is, and its entropy."""
    step = -(-max(variable.shape) // MOST_PIXELS)
    shares, last = shares[::step, ::step], variable.domain.members[-1]
    entropy = -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)
    if variable.domain.size == 2:
        first = (
            shares[..., 1],
            "gray",
            f"P({variable.name} = {printable(last) if isinstance(last, str) else f'{last:g}'})",
        )
    else:
        first = shares.argmax(axis=-1), "turbo", f"most probable value of {variable.name}, by position"
    figure, panels = _panels(2)
    for axes, (image, colours, heading) in zip(
        panels, (first, (entropy, "magma", "uncertainty, in bits")), strict=True
    ):
        figure.colorbar(axes.imshow(image, cmap=colours, vmin=0, interpolation="nearest"), shrink=0.7)
        axes.set_title(heading)
    figure.suptitle(title)
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(4.6 * columns, 3.5 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def _scan(results: Sequence[Result], scanned: Sequence[str]) -> Figure | None:
    """Each single number against the parameter with the most values, with a curve for each value of the others."""
    along = max(reversed(scanned), key=lambda name: len({result.params[name] for result in results}))
    curves: dict[str, dict[str, list[tuple[float, float, float, bool]]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        label = ", ".join(f"{name} = {result.params[name]:g}" for name in scanned if name != along)
        for name, estimate in {**result.reports, "energy": result.energy, "log Z": result.log_z}.items():
            if estimate and np.ndim(estimate.value) == 0:
                curves[name][label].append((result.params[along], estimate.value, estimate.error, result.converged))
    if not curves:
        return None
    figure, panels = _panels(min(len(curves), MOST_PANELS))
    for axes, (name, by_label) in zip(panels, curves.items(), strict=False):
        for label, points in by_label.items():
            x, y, error, converged = np.array(sorted(points)).T
            line = axes.errorbar(x, y, error, marker="o", markersize=4, capsize=2, linewidth=1, label=label)[0]
            axes.plot(
                x[converged == 0],
                y[converged == 0],
                "o",
                markersize=6,
                color=line.get_color(),
                markerfacecolor="white",
                zorder=3,
            )
        axes.set(xlabel=along, ylabel=name)
    if 1 < len(next(iter(curves.values()))) <= 10:
        panels[0].legend(frameon=False)
    if not all(result.converged for result in results):
        panels[0].set_title("open circles: not converged", fontsize="small", loc="left")
    return figure


def _trace(result: Result) -> Figure:
    figure, (axes,) = _panels(1)
    step = -(-len(result.trace["sweep"]) // 2000)
    axes.plot(result.trace["sweep"][::step], result.trace["energy"][:16, ::step].T, linewidth=0.5)
    axes.set(xlabel="sweep", ylabel="energy")
    return figure
