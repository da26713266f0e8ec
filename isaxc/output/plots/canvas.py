"""What all pictures share. Users' text reaches a picture only through `word`, under `STYLE`."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from isaxc.model.objects import Domain
from isaxc.output.tables import word
from isaxc.results import Result

STYLE = {
    "text.parse_math": False,  # a `$` in a label is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.formatter.useoffset": False,
    "agg.path.chunksize": 10_000,  # a longer jagged line can overflow the renderer
    "legend.edgecolor": "none",
    "legend.fontsize": "small",
}
DARK, LIGHT, ACCENT = "#1f3a5f", "#f2e8cf", "#d1495b"
MOST_PIXELS = 2048  # along one side; a larger array is shown by every k-th entry
MOST_DISTINCT = 20  # values that get a colour and a key of their own
MOST_TICKS = 40
SHORT = 24  # characters of a label in a key or on an axis

Panel = Callable[[Axes], None]


def panels(count: int, size: tuple[float, float] = (4.6, 3.5), most_columns: int = 3) -> tuple[Figure, list[Axes]]:
    rows = -(-count // most_columns)
    columns = -(-count // rows)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def figure_of(wanted: Sequence[Panel], size: tuple[float, float]) -> Figure:
    figure, all_axes = panels(len(wanted), size)
    for axes, draw in zip(all_axes, wanted, strict=True):
        draw(axes)
    return figure


def finite(values: Any) -> Any:
    """With gaps for the infinite values."""
    return np.where(np.isfinite(values), values, np.nan)


def point_name(result: Result, scanned: Sequence[str]) -> str:
    return ", ".join(f"{word(name, SHORT)} = {result.params[name]:g}" for name in scanned)


def titled(what: str, where: str) -> str:
    return f"{what} ({where})" if where else what


def first_examples(result: Result, most: int) -> list[tuple[str, Result]]:
    """Each with its title, or else the result itself with none."""
    if not result.examples:
        return [("", result)]
    answered = (number for number in range(result.examples) if number not in result.refusals)
    return [(f"example {number}", result.example(number)) for number in islice(answered, most)]


def colours_of(domain: Domain) -> NDArray[Any]:
    """[values, RGBA]"""
    if domain.size <= 2:
        return to_rgba_array([DARK, LIGHT][: domain.size])
    if domain.size <= MOST_DISTINCT:
        return matplotlib.colormaps["tab10" if domain.size <= 10 else "tab20"](np.arange(domain.size))
    return matplotlib.colormaps["turbo"](np.linspace(0, 1, min(domain.size, 256)))


def ink_on(colour: NDArray[Any]) -> str:
    return "black" if colour[:3] @ (0.3, 0.59, 0.11) > 0.5 else "white"


def image(axes: Axes, cells: NDArray[Any], shape: Sequence[int], **style: Any) -> AxesImage:
    """`cells` is `thinned` from an array of this shape."""
    square = max(shape) <= 8 * min(shape)
    style = {"aspect": "equal" if square else "auto", "interpolation": "nearest"} | style
    for axis in axes.xaxis, axes.yaxis:
        whole_ticks(axis)
    return axes.imshow(cells, extent=(-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5), **style)


def thinned(plane: NDArray[Any]) -> NDArray[Any]:
    # An odd step keeps both colours of a chequerboard.
    down, across = (-(-length // MOST_PIXELS) | 1 for length in plane.shape[:2])
    return plane[::down, ::across]


def value_image(axes: Axes, domain: Domain, plane: NDArray[Any], **style: Any) -> None:
    """A colour for each value, and none for the padding of a short example."""
    positions = np.ma.masked_less(domain.positions_of(thinned(plane)), 0)
    shades = _shades(domain)
    image(axes, positions, plane.shape, cmap=shades.cmap, norm=shades.norm, **style)


def value_key(figure: Figure, domain: Domain, beside: Sequence[Axes], on_left: bool = False) -> None:
    if domain.size <= MOST_DISTINCT:
        patches = [Patch(facecolor=colour, edgecolor="0.5", linewidth=0.5) for colour in colours_of(domain)]
        labels = [word(domain.members[k], SHORT) for k in range(domain.size)]
        figure.legend(
            patches,
            labels,
            loc="outside left center" if on_left else "outside right center",
            ncols=1 + (domain.size > 12),
        )
    else:
        name_ticks(figure.colorbar(_shades(domain), ax=beside, shrink=0.8).ax.yaxis, domain, most=12)


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def plain_log_ticks(axis: Axis) -> None:
    """The usual labels of a logarithmic axis are formulas, which `STYLE` would show as their source."""
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())


def name_ticks(axis: Axis, domain: Domain | None, most: int = MOST_TICKS) -> None:
    """Mark an axis, which runs over positions, with the members of its domain."""
    if domain is None or (domain.counts_up and not domain.labelled):
        whole_ticks(axis)
        return
    ticks = range(0, domain.size, -(-domain.size // most))
    labels = [word(domain.members[k], SHORT) for k in ticks]
    room = 9 * axis.axes.bbox.width / axis.figure.dpi  # characters
    is_crowded = axis is axis.axes.xaxis and len(labels) * (1 + max(map(len, labels))) > room
    axis.set_ticks(list(ticks), labels, rotation=90 * is_crowded, fontsize="small" if len(labels) <= 24 else "x-small")


def _shades(domain: Domain) -> ScalarMappable:
    return ScalarMappable(Normalize(-0.5, domain.size - 0.5), ListedColormap(colours_of(domain)))
