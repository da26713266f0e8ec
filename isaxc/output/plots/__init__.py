"""Pictures of results and plans: which ones are drawn, and under what names."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from isaxc.compilation import Compilation
from isaxc.model.objects import Variable
from isaxc.output.plots import canvas, density, lattices, plans, progress, reports, series, tracks
from isaxc.output.plots.canvas import STYLE, point_name
from isaxc.results import Result
from isaxc.stored.files import atomically

MOST_POINTS = 64  # of a scan, to draw one by one
MOST_VARIABLES = 12
LONGEST_NAME = 40

Named = Iterator[tuple[str, Figure | None]]


def save_plots(folder: Path, results: Sequence[Result], scanned: Sequence[str]) -> list[str]:
    """Gives the names of the files."""
    return _saved(folder, _figures(results, scanned) if results else ())


def save_plan_plot(folder: Path, compilation: Compilation) -> str:
    return _saved(folder, (("plan", plans.plan_figure(each)) for each in [compilation]))[0]


def _saved(folder: Path, figures: Iterable[tuple[str, Figure | None]]) -> list[str]:
    """The figures must be made as they are asked for, under this style."""
    names: dict[str, str] = {}
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        for stem, figure in figures:
            if figure is None:
                continue
            while stem.casefold() in names:  # some file systems cannot tell `s` from `S`
                stem += "_"
            names[stem.casefold()] = name = f"{stem}.png"
            with atomically(folder / name) as file:
                figure.savefig(file, format="png", dpi=120, pil_kwargs={"compress_level": 3})
    return list(names.values())


def _figures(results: Sequence[Result], scanned: Sequence[str]) -> Named:
    if any(result.times is not None for result in results):
        yield from series.figures(results, scanned)
        results = [result if result.times is None else result.at(-1) for result in results]
    elif len(results) > 1:
        yield "scan", reports.scan_figure(results, scanned)
    yield "density", density.density_figure(results, scanned)
    if averaged := [result for result in results if result.by_sample]:
        yield "samples", reports.samples_figure(averaged[-1], point_name(averaged[-1], scanned))
    for point in range(0, len(results), -(-len(results) // MOST_POINTS)):
        result, title = results[point], point_name(results[point], scanned)
        if result.best and result.query:  # only a variable that was queried whole can be drawn
            state, variables = result.best.state, result.variables
            whole = {n: v for n, v in variables.items() if n in state and v.domain.positions_of(state[n]).min() >= 0}
            result = replace(result, variables=whole)
        # Along a scan, marginals are drawn only where they are the answer.
        with_marginals = len(results) == 1 or ((result.converged or result.approximate) and not result.reports)
        for variable in [v for v in result.variables.values() if v.shape][:MOST_VARIABLES]:
            safe = re.sub(r"\W", "_", variable.name[:LONGEST_NAME])
            for kind, figure in _of_variable(result, variable, title, with_marginals):
                yield f"{kind}-{safe}-{point}", figure
        if result.best or with_marginals:
            yield f"sites-{point}", tracks.lone_sites_figure(result, title)
    if len(results) == 1:
        yield "examples" if results[0].examples else "reports", reports.reports_figure(results[0])
        yield from progress.figures(results[0])


def _of_variable(result: Result, variable: Variable, title: str, with_marginals: bool) -> Named:
    name, is_line = variable.name, len(variable.shape) == 1
    if name in result.unconverged_marginals:
        shown, heading = replace(result, marginals=result.unconverged_marginals), canvas.titled("NOT CONVERGED", title)
        yield "unconverged", (tracks if is_line else lattices).marginals_figure(shown, variable, heading)
    if name in result.failed_sites and (with_marginals or result.refusal):
        yield "failed", lattices.failed_figure(result, variable, title)
    if name in result.marginals and with_marginals:
        doubt = "approximate" if result.approximate else "not converged" * (not result.converged)
        heading = ", ".join(filter(None, [title, doubt]))
        yield "marginals", (tracks if is_line else lattices).marginals_figure(result, variable, heading)
    elif result.best:
        yield "best", (tracks if is_line else lattices).best_figure(result, variable, title)
    if name in result.final and not result.best and not (is_line and name in result.marginals and with_marginals):
        yield "snapshot", (tracks if is_line else lattices).snapshot_figure(result, variable, title)
