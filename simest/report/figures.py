"""The look that all figures share. Layouts are fixed, since an automatic one draws each figure twice."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c6d31")
GREY = "#8a939e"
_MARKERS = "os^DvPX*"
_DASHES = ("-", "--", "-.", ":", (0, (6, 1.5)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 0.7)), (0, (8, 2, 2, 2)))
PNG_DPI = 120
WIDTH = 10.5  # inches
_DENSE = 1500  # marks past which an artist is drawn as pixels
type Panels = NDArray[Any]  # of Axes
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "simest",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.edgecolor": GREY,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.titlelocation": "left",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#333b45",
    "ytick.labelcolor": "#333b45",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
}


@contextmanager
def style() -> Iterator[None]:
    """Apply the shared look, and put the caller's own matplotlib settings back afterwards."""
    from matplotlib import rc_context

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text, in its own fonts
        yield


@cache
def _styled_figure() -> type[Figure]:
    """Return a Figure class that keeps the shared look wherever it is drawn, and shows itself in a notebook."""
    from matplotlib.figure import Figure

    class StyledFigure(Figure):
        def draw(self, renderer: Any) -> None:
            with style():
                super().draw(renderer)

        def __reduce__(self) -> tuple[Any, ...]:
            return _blank_figure, (), self.__getstate__()

        def _repr_png_(self) -> bytes:
            return png_bytes(self)

    return StyledFigure


def _blank_figure() -> Figure:
    return object.__new__(_styled_figure())


def new_figure(
    rows: int = 1, columns: int = 1, height: float = 2.6, left: float = 0.75, legend: int = 0, gap: float = 0.75
) -> tuple[Figure, Panels]:
    """Return a figure as wide as the page and its 2-D array of axes.

    `height` is a panel's, `gap` lies between rows, `left` is the margin (all in inches), and `legend` counts its lines.
    """
    top, bottom = 0.35 + 0.22 * legend, 0.55
    total = top + bottom + rows * height + (rows - 1) * gap
    panel = max((WIDTH - left - 0.2 - 0.7 * (columns - 1)) / columns, 0.3)
    figure = _styled_figure()((WIDTH, total))
    spacing = {"left": left / WIDTH, "right": 1 - 0.2 / WIDTH, "top": 1 - top / total, "bottom": bottom / total}
    spacing |= {"hspace": gap / height, "wspace": 0.7 / panel}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw=spacing)
    for panel_axes in axes.flat:
        panel_axes.locator_params(nbins=5)
    return figure, axes


def panel_grid(count: int, across: int, height: float, legend: int = 1, gap: float = 0.95) -> tuple[Figure, Panels]:
    """Return a figure and a flat array of `count` axes, in rows of `across`."""
    figure, axes = new_figure(-(-count // across), across, height, legend=legend, gap=gap)
    for panel in axes.ravel()[count:]:
        panel.remove()
    return figure, axes.ravel()[:count]


def series_look(k: int) -> dict[str, Any]:
    """Return the keywords of `plot` for the kth series, whose marker and dashes tell it apart without its colour."""
    k %= len(COLOURS)
    return {"color": COLOURS[k], "marker": _MARKERS[k], "linestyle": _DASHES[k]}


def legend_of(figure: Figure, columns: int = 4) -> None:
    """Name, once each and above the panels, all that was drawn with a `label`."""
    named: dict[str, Any] = {}
    for panel in figure.axes:
        marks, labels = panel.get_legend_handles_labels()
        named |= dict(zip(labels, marks, strict=True))
    names = [clipped(label, 150 // columns) for label in named]
    figure.legend(list(named.values()), names, loc="upper center", ncols=columns, borderaxespad=0.1)


def log_axis(panel: Axes) -> None:
    """Make the y axis logarithmic, with plain numbers. What is not positive falls off its foot."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

    panel.set_yscale("log")
    low, high = panel.get_ylim()
    steps = (1,) if high > 300 * low else (1, 3) if high > 30 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
    panel.yaxis.set(major_locator=LogLocator(subs=list(steps)), minor_locator=NullLocator())
    panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def add_legend(figure: Figure, labels: Sequence[str], columns: int = 4, shapes: bool = False, **look: Any) -> None:
    """Name the colours, in their order, above the panels. With `shapes` they are those of `series_look`."""
    from matplotlib.lines import Line2D

    plain: dict[str, Any] = {} if shapes else {"marker": "o", "linestyle": "-"}
    marks = [Line2D([], [], **series_look(k) | plain | look) for k in range(min(len(labels), len(COLOURS)))]
    names = [clipped(label, 130 // columns) for label in labels[: len(marks)]]
    figure.legend(marks, names, loc="upper center", ncols=columns, borderaxespad=0.1, handlelength=3)


def legend_columns(labels: Sequence[str], most: int = 4) -> int:
    """Return in how many columns `add_legend` shows these labels whole."""
    return max(1, min(most, len(labels), 130 // max(1, *map(len, labels))))


def clipped(text: str, length: int) -> str:
    """Return printable text short enough for a label."""
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= length else f"{text[: length - 1]}\N{HORIZONTAL ELLIPSIS}"


def png_bytes(figure: Figure) -> bytes:
    """Return a figure as PNG."""
    quick = {"compress_level": 3}
    figure.savefig(image := io.BytesIO(), format="png", dpi=PNG_DPI, metadata={"Software": None}, pil_kwargs=quick)
    return image.getvalue()


def svg_bytes(figure: Figure) -> bytes:
    """Return a figure as SVG, whose size does not grow with the number of points."""
    panels: list[Any] = figure.axes
    for axes in panels:
        marks = [(line, len(line.get_path().vertices)) for line in axes.lines if line.get_marker() not in ("None", "")]
        marks += [(own, max(len(own.get_paths()), len(own.get_offsets()))) for own in axes.collections]
        for artist, count in marks:
            if count > _DENSE:
                artist.set_rasterized(True)
    figure.savefig(image := io.BytesIO(), format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return image.getvalue()


def svg_and_png(figure: Figure) -> tuple[bytes, bytes]:
    """Return a figure as both. Placing an axis's label measures all its ticks, so that is done once at most."""
    from matplotlib.transforms import BlendedAffine2D

    axes: list[Any] = [axis for panel in figure.axes for axis in (panel.xaxis, panel.yaxis)]
    axes = [axis for axis in axes if isinstance(axis.label.get_transform(), BlendedAffine2D)]  # not placed by hand
    for axis in (axis for axis in axes if not axis.get_label_text()):
        axis.set_label_coords(0, 0)
    svg = svg_bytes(figure)
    for axis in (axis for axis in axes if axis.get_label_text()):
        along = axis.label.get_transform().transform(axis.label.get_position())
        across = np.multiply(axis.label.get_position(), figure.dpi / 72)  # an SVG is laid out in points
        place = (along[0], across[1]) if axis.axis_name == "x" else (across[0], along[1])
        axis.set_label_coords(*figure.transFigure.inverted().transform(place), figure.transFigure)
    return svg, png_bytes(figure)
