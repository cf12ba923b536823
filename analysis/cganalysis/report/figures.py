"""Draws a figure, and saves it as PNG and PDF."""

import io
import textwrap
import warnings
from collections.abc import Mapping

import matplotlib.figure
import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from cganalysis.report import plots
from cganalysis.report.content import Figure

DPI = 200
ACROSS = 3


def render(panels: Mapping[str, Figure], stamp: str) -> dict[str, bytes]:
    """The files by their endings. The stamp stays with a figure that is used away from the page."""
    rows = -(-len(panels) // ACROSS)
    columns = -(-len(panels) // rows)
    # The user's own matplotlibrc is set aside, as `text.usetex` there would run their text through LaTeX.
    with matplotlib.style.context(["default", plots.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        size = plots.SIZE[0] * columns, plots.SIZE[1] * rows
        figure = matplotlib.figure.Figure(size, DPI, layout="constrained")
        canvas = FigureCanvasAgg(figure)
        for place, (title, panel) in enumerate(panels.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            panel.draw(axes)
            if title:
                key = axes.get_legend()
                above = key.get_window_extent().height * 72 / DPI + 4 if key else 0
                axes.set_title(textwrap.fill(title, plots.LINE - 12), loc="left", weight="bold", pad=6 + above)
        if stamp:
            figure.supxlabel(textwrap.fill(stamp, 75 * columns), x=0.99, ha="right", size=9, color=plots.GREY)
        # Laying out is most of the cost, and `savefig` would repeat it for each format.
        canvas.draw()
        figure.set_layout_engine(None)
        png, pdf = io.BytesIO(), io.BytesIO()
        Image.frombuffer("RGBA", canvas.get_width_height(physical=True), canvas.buffer_rgba()).convert("RGB").save(
            png, "png", dpi=(DPI, DPI), compress_level=3
        )
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}
