"""Lays out a report's figures in its own style, and saves them as PNG and PDF."""

import io
import math
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.style
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from cganalysis.analyses.plots import DotPlot, Plot
from cganalysis.render import plots
from cganalysis.render.axes import GREY, POINTS_PER_INCH, add_title, wrap

DPI = 200
PAGE_COLOURS = 256
MAX_COLUMNS = 3
WIDTH, HEIGHT = 4.6, 3.3
"""Of a panel, in inches. It grows to hold many categories, a tall legend or long names."""
CATEGORY_WIDTH, MAX_WIDTH = 0.17, 9
MIN_AXES_HEIGHT = 2.1
STAMP_SIZE = 9
OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Colours that colour-blind readers can tell apart."""
STYLE: Any = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 11.5,
    "axes.prop_cycle": cycler(color=OKABE_ITO),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11.5,
    "figure.subplot.left": 0.15,
    "figure.subplot.right": 0.98,
    "legend.fontsize": 10.5,
    "xtick.labelsize": 10.5,
    "ytick.labelsize": 10.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


class Picture(NamedTuple):
    png: bytes
    pdf: bytes
    preview: bytes
    """A PNG with a palette, for the page. It takes a third of the room."""


def render(panels: Mapping[str, Plot], stamp: str) -> Picture:
    """Draw plots side by side under their titles, with `stamp` in the corner."""
    # The user's own matplotlibrc is set aside, as `text.usetex` there would run their text through LaTeX.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return _save(lay_out(panels, stamp))


def lay_out(panels: Mapping[str, Plot], stamp: str) -> Figure:
    rows = math.ceil(len(panels) / MAX_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    width = columns * max(map(_choose_width, panels.values()))
    figure = Figure((width, rows * HEIGHT), DPI)
    FigureCanvasAgg(figure)
    all_axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for axes, (title, plot) in zip(all_axes, panels.items(), strict=True):
        plots.draw(plot, axes)
        if title:
            add_title(axes, title, loc="left", weight="bold")
    stamp_height = 0.0
    if stamp:
        text = wrap(stamp, STAMP_SIZE, 0.96 * POINTS_PER_INCH * width)
        label = figure.text(0.99, 0.01, text, ha="right", va="bottom", size=STAMP_SIZE, color=GREY)
        stamp_height = label.get_window_extent().height / DPI + 0.04
    needed = rows * (MIN_AXES_HEIGHT + max(map(measure_surroundings, all_axes))) + stamp_height
    figure.set_figheight(max(figure.get_figheight(), needed))
    figure.tight_layout(pad=0.4, h_pad=1, w_pad=1, rect=(0, stamp_height / figure.get_figheight(), 1, 1))
    figure.set_layout_engine(None)
    return figure


def measure_surroundings(axes: Axes) -> float:
    """Return the inches of height that the legend, the title and the names along x take."""
    parts = [axes.get_legend(), axes.title, axes.xaxis.label, max(axes.get_xticklabels(), key=_measure, default=None)]
    return sum(_measure(part) for part in parts if part) / axes.figure.dpi + 0.25


def _measure(artist: Any) -> float:
    return artist.get_window_extent().height


def _choose_width(plot: Plot) -> float:
    if not isinstance(plot, DotPlot):
        return WIDTH
    names = sum(isinstance(level, str) for level in plot.frame[plot.x].unique())
    return min(max(WIDTH, 1 + CATEGORY_WIDTH * names), MAX_WIDTH)


def _save(figure: Figure) -> Picture:
    canvas: Any = figure.canvas
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(physical=True), canvas.buffer_rgba()).convert("RGB")
    png, pdf, preview = io.BytesIO(), io.BytesIO(), io.BytesIO()
    image.save(png, "png", dpi=(DPI, DPI), compress_level=3)
    image.quantize(PAGE_COLOURS, Image.Quantize.FASTOCTREE).save(preview, "png")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(png.getvalue(), pdf.getvalue(), preview.getvalue())
