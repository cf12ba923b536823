"""Lays out a report's figures in its own style, and saves them as PNG and PDF."""

import io
import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from PIL import Image

from cganalysis.analyses.plots import DotPlot, HeatMap, Plot
from cganalysis.render import plots
from cganalysis.render.axes import GREY, POINTS_PER_INCH, add_title, measure_surroundings, wrap

DPI = 200
PAGE_COLOURS = 256
MAX_COLUMNS = 3
WIDTH, HEIGHT = 4.6, 3.3
"""Of a panel, in inches. It grows to hold many categories, a tall legend or long names."""
NAME_ROOM = 0.17
MAX_INCHES = 11
MIN_AXES_HEIGHT = 2.1
NOTICE_SIZE = 9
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
    width: int = 0
    height: int = 0
    """In pixels, as the width is."""

    @property
    def is_wide(self) -> bool:
        """Whether its text would be too small in a column of the page."""
        return self.width > 1.25 * WIDTH * DPI


def render(panels: Mapping[str, Plot], notice: str) -> Picture:
    """Draw plots side by side under their titles, with `notice` in the corner."""
    # The user's own matplotlibrc is set aside, as `text.usetex` there would run their text through LaTeX.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return _save(lay_out(panels, notice))


def lay_out(panels: Mapping[str, Plot], notice: str) -> Figure:
    rows = math.ceil(len(panels) / MAX_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    widths, heights = zip(*map(choose_size, panels.values()), strict=True)
    width, axes_height = columns * max(widths), max(heights)
    figure = Figure((width, rows * HEIGHT * axes_height / MIN_AXES_HEIGHT), DPI)
    FigureCanvasAgg(figure)
    all_axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for axes, (title, plot) in zip(all_axes, panels.items(), strict=True):
        plots.draw(plot, axes)
        if title:
            add_title(axes, title, loc="left", weight="bold")
    notice_height = 0.0
    if notice:
        text = wrap(notice, NOTICE_SIZE, 0.96 * POINTS_PER_INCH * width)
        label = figure.text(0.99, 0.01, text, ha="right", va="bottom", size=NOTICE_SIZE, color=GREY)
        notice_height = label.get_window_extent().height / DPI + 0.04
    needed = rows * (axes_height + max(map(measure_surroundings, all_axes))) + notice_height
    figure.set_figheight(max(figure.get_figheight(), needed))
    _freeze_ticks(figure)
    # A colour bar's room shrinks with its heat map, so its label needs the layout again.
    has_colour_bar = len(figure.axes) > len(panels)
    for _ in range(2 if has_colour_bar else 1):
        figure.tight_layout(pad=0.4, h_pad=1, w_pad=1, rect=(0, notice_height / figure.get_figheight(), 1, 1))
    figure.set_layout_engine(None)
    return figure


def _freeze_ticks(figure: Figure) -> None:
    """The layout does not iterate, for speed. So the ticks that it makes room for must not change with its size."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if not isinstance(axis.get_major_locator(), FixedLocator):
                low, high = sorted(axis.get_view_interval())
                axis.set_major_locator(FixedLocator([x for x in axis.get_majorticklocs() if low <= x <= high]))


def choose_size(plot: Plot) -> tuple[float, float]:
    """Return a panel's width, and the least height of its axes, in inches. Each name along an axis needs some room."""
    if isinstance(plot, DotPlot):
        names = _count_names(plot.frame[plot.x].unique())
        return min(max(WIDTH, 1 + NAME_ROOM * names), MAX_INCHES), MIN_AXES_HEIGHT
    if isinstance(plot, HeatMap) and _count_names(plot.values.index):
        rows, columns = plot.values.shape
        return min(WIDTH + 1.5 * NAME_ROOM * columns, MAX_INCHES), min(
            max(MIN_AXES_HEIGHT, NAME_ROOM * rows), MAX_INCHES
        )
    return WIDTH, MIN_AXES_HEIGHT


def _count_names(levels: Iterable[Any]) -> int:
    return sum(isinstance(level, str) for level in levels)


def _save(figure: Figure) -> Picture:
    canvas: Any = figure.canvas
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(physical=True), canvas.buffer_rgba()).convert("RGB")
    png, pdf, preview = io.BytesIO(), io.BytesIO(), io.BytesIO()
    image.save(png, "png", dpi=(DPI, DPI), compress_level=3)
    _reduce_colours(image).save(preview, "png", compress_level=4)
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(png.getvalue(), pdf.getvalue(), preview.getvalue(), *image.size)


def _reduce_colours(image: Image.Image) -> Image.Image:
    """The quantizer blends white with the palest edges, so the colour of the corner is made white again."""
    reduced = image.quantize(PAGE_COLOURS, Image.Quantize.FASTOCTREE)
    palette, background = reduced.getpalette() or [], 3 * int(np.asarray(reduced.crop((0, 0, 1, 1))).item())
    palette[background : background + 3] = (255, 255, 255)
    reduced.putpalette(palette)
    return reduced
