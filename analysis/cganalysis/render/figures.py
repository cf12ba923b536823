"""Draws a figure, and saves it as PNG and PDF."""

import io
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.figure
import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from cganalysis.analyses.blocks import Figure
from cganalysis.render import plots
from cganalysis.render.axes import GREY, LINE

DPI = 200
PAGE_COLOURS = 256
ACROSS = 3
SIZE = (4.6, 3.3)
LEGEND_ROOM = 0.6
"""The inches of a panel's height that its legend may take. A taller legend makes the figure taller."""
STYLE: Any = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 11.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11.5,
    "legend.frameon": False,
    "legend.fontsize": 10.5,
    "legend.title_fontsize": 10.5,
    "xtick.labelsize": 10.5,
    "ytick.labelsize": 10.5,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


def render(panels: Mapping[str, Figure], stamp: str) -> dict[str, bytes]:
    """Draw figures side by side under their titles, with `stamp` in the corner. Return the files by their endings."""
    rows = -(-len(panels) // ACROSS)
    columns = -(-len(panels) // rows)
    # The user's own matplotlibrc is set aside, as `text.usetex` there would run their text through LaTeX.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        size = SIZE[0] * columns, SIZE[1] * rows
        figure = matplotlib.figure.Figure(size, DPI, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        for place, (title, panel) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            plots.draw(panel.plot, axes)
            inches = key.get_window_extent().height / DPI if (key := axes.get_legend()) else 0
            figure.set_figheight(max(figure.get_figheight(), rows * (SIZE[1] + inches - LEGEND_ROOM)))
            if title:
                above = 72 * inches + 4 if key else 0
                axes.set_title(textwrap.fill(title, LINE - 12), loc="left", weight="bold", pad=6 + above)
        if stamp:
            figure.supxlabel(textwrap.fill(stamp, 75 * columns), x=0.99, ha="right", size=9, color=GREY)
        # Laying out is most of the cost, and `savefig` would repeat it for each format.
        canvas.draw()
        figure.set_layout_engine(None)
        png, pdf = io.BytesIO(), io.BytesIO()
        Image.frombuffer("RGBA", canvas.get_width_height(physical=True), canvas.buffer_rgba()).convert("RGB").save(
            png, "png", dpi=(DPI, DPI), compress_level=3
        )
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def for_the_page(png: bytes) -> bytes:
    """Return a figure's PNG with a palette, which takes a third of the room."""
    Image.open(io.BytesIO(png)).quantize(PAGE_COLOURS, Image.Quantize.FASTOCTREE).save(small := io.BytesIO(), "png")
    return small.getvalue()
