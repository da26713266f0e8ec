"""Variables with two or more axes, as images of their first plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from isaxc.model.objects import Variable
from isaxc.output.plots import canvas
from isaxc.output.tables import word
from isaxc.results import Result

MOST_EXAMPLES = 12
MOST_IN_CELL = 4
MOST_WRITTEN = 25  # along a side of a grid whose cells show their values
MOST_MARKS = 400  # along a side; a failed site of a larger lattice is drawn wider, so that it shows
FAILURES = LinearSegmentedColormap.from_list("failures", [canvas.LIGHT, canvas.ACCENT])
SHARES = LinearSegmentedColormap.from_list("shares", [canvas.DARK, canvas.LIGHT])


def snapshot_figure(result: Result, variable: Variable, title: str) -> Figure:
    planes = [(name, each.final[variable.name][0]) for name, each in canvas.first_examples(result, MOST_EXAMPLES)]
    return _values_figure(variable, planes, canvas.titled(f"a state of {_plane_name(variable)}", title), False)


def best_figure(result: Result, variable: Variable, title: str) -> Figure:
    examples = canvas.first_examples(result, MOST_EXAMPLES)
    planes = [(name, each.best.state[variable.name]) for name, each in examples if each.best]
    return _values_figure(variable, planes, canvas.titled(f"the best {_plane_name(variable)}", title), True)


def marginals_figure(result: Result, variable: Variable, title: str) -> Figure:
    """What each site probably is and, unless there are many examples to show, how sure that is."""
    examples, domain = canvas.first_examples(result, MOST_EXAMPLES), variable.domain
    planes = [_plane(variable, each.marginals[variable.name]) for _, each in examples]
    figure, panels = _panels(planes[0].shape, len(planes)) if result.examples else _panels(planes[0].shape, 2, 4.2)
    for axes, (name, _), shares in zip(panels, examples, planes, strict=False):
        if domain.size == 2:
            shown = canvas.image(axes, canvas.thinned(shares)[..., 1], shares.shape[:2], cmap=SHARES, vmin=0, vmax=1)
        else:
            canvas.value_image(axes, domain, np.where(shares.sum(-1) > 0, domain.numbers[shares.argmax(-1)], np.nan))
        axes.set_title(name)
    if domain.size == 2:
        what = f"P({_plane_name(variable)} = {word(domain.members[1], canvas.SHORT)})"
        figure.colorbar(shown, ax=panels[: len(planes)], shrink=0.8)
    else:
        what = f"the most probable {_plane_name(variable)} at each site"
        canvas.value_key(figure, domain, panels[: len(planes)], on_left=True)
    if result.examples:
        figure.suptitle(canvas.titled(what, title))
    else:
        figure.suptitle(title)
        panels[0].set_title(what)
        _uncertainty(figure, panels[1], planes[0])
    _name_axes(panels, variable)
    return figure


def failed_figure(result: Result, variable: Variable, title: str) -> Figure:
    """With more than two axes, a place is marked if it failed in any plane."""
    failed = result.failed_sites[variable.name]
    what = f"{failed.sum():,} of {failed.size:,} sites of {word(variable.name, canvas.SHORT)} did not converge"
    plane = _plane(variable, failed) if _has_unit_cells(variable) else np.atleast_2d(failed)
    plane = plane.any(axis=tuple(range(plane.ndim - 2)))
    figure, (axes,) = _panels(plane.shape, 1, 5)
    shown = maximum_filter(plane, [-(-side // MOST_MARKS) for side in plane.shape])
    canvas.image(axes, canvas.thinned(shown), plane.shape, cmap=FAILURES, vmin=0, vmax=1)
    axes.set_title(canvas.titled(what, title))
    axes.yaxis.set_visible(failed.ndim > 1)
    return figure


def _uncertainty(figure: Figure, axes: Axes, shares: NDArray[Any]) -> None:
    few = canvas.thinned(shares)
    entropy = -(few * np.log2(np.where(few > 0, few, 1))).sum(axis=-1)
    shown = canvas.image(axes, entropy, shares.shape[:2], cmap="magma", vmin=0, vmax=np.log2(max(few.shape[-1], 2)))
    figure.colorbar(shown, shrink=0.8)
    axes.set_title("uncertainty, in bits")


def _values_figure(variable: Variable, named: Sequence[tuple[str, NDArray[Any]]], title: str, write: bool) -> Figure:
    planes, domain = [_plane(variable, values) for _, values in named], variable.domain
    figure, panels = _panels(planes[0].shape, len(planes), 5 if len(planes) == 1 else 2.4)
    longest = max(len(word(member)) for member in domain.members[:1000])
    write = (
        write and len(planes) == 1 and domain.size > 2 and max(planes[0].shape) * max(longest, 2) <= 2 * MOST_WRITTEN
    )
    for axes, (name, _), plane in zip(panels, named, planes, strict=True):
        canvas.value_image(axes, domain, plane, alpha=0.4 if write else 1)
        axes.set_title(name)
    for (row, column), k in np.ndenumerate(domain.positions_of(planes[0])) if write else ():
        size = min(16, 260 / max(planes[0].shape) / max(longest, 2) * 1.4)
        panels[0].text(column, row, word(domain.members[k]) * int(k >= 0), ha="center", va="center", fontsize=size)
    if not write:
        canvas.value_key(figure, domain, panels)
    figure.suptitle(title)
    _name_axes(panels, variable)
    return figure


def _panels(shape: Sequence[int], count: int, side: float = 2.4) -> tuple[Figure, list[Axes]]:
    """As wide as the plane is, within reason."""
    stretch = float(np.clip(shape[1] / shape[0], 0.5, 2)) ** 0.5
    return canvas.panels(count, (side * stretch + 0.8, side / stretch + 0.2), 4)


def _plane(variable: Variable, array: NDArray[Any]) -> NDArray[Any]:
    if _has_unit_cells(variable):
        return array.reshape(len(array), -1, *array.shape[3:])
    return np.asarray(array[(0,) * (len(variable.shape) - 2)])


def _has_unit_cells(variable: Variable) -> bool:
    """Whether it is a plane of cells with a few sites in each, which are then drawn side by side."""
    shape = variable.shape
    return len(shape) == 3 and shape[2] <= MOST_IN_CELL < min(shape[:2]) and not any(variable.axis_domains)


def _plane_name(variable: Variable) -> str:
    name, skipped = word(variable.name, canvas.SHORT), variable.axis_domains[:-2]
    firsts = "".join(f"{word(axis.members[0], canvas.SHORT) if axis else 0}, " for axis in skipped)
    return f"{name}[{firsts}:, :]" if skipped and not _has_unit_cells(variable) else name


def _name_axes(panels: Sequence[Axes], variable: Variable) -> None:
    for axes in panels:
        canvas.name_ticks(axes.yaxis, variable.axis_domains[-2])
        canvas.name_ticks(axes.xaxis, variable.axis_domains[-1])
