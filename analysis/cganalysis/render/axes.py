"""The colours, ticks, labels and legends that the plots share.

Fonts and sizes come from matplotlib's current style. Text is measured, in points, and fitted to the axes that it is on.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from cganalysis.results.wording import capitalize, format_number
from cganalysis.store.metrics import Metric

GREY = "#595959"
POINTS_PER_INCH = 72
MIN_FONT_SIZE = 7
LINE_HEIGHT = 1.25
"""In font sizes."""
MAX_TICKED_LEVELS = 12
MAX_LABEL_LENGTH = 200
"""In points. A longer name of a category or a series is shortened."""
LEGEND_SPACING: Any = {
    "columnspacing": 1,
    "handlelength": 1.5,
    "handletextpad": 0.4,
    "labelspacing": 0.25,
    "borderpad": 0,
    "borderaxespad": 0.3,
    "frameon": False,
}


# Colours


def choose_colours(levels: Sequence[Any], *, ordered: bool = False) -> dict[Any, Any]:
    """Give each level a colour of the style's cycle, or a shade of its colour map if `ordered` or too many."""
    cycle = rcParams["axes.prop_cycle"].by_key().get("color", [rcParams["lines.color"]])
    if len(levels) <= len(cycle) and not (ordered and len(levels) > 2):
        return dict(zip(levels, cycle, strict=False))
    shades = colormaps[rcParams["image.cmap"]](np.linspace(0.82, 0, len(levels)))
    return {level: tuple(shade) for level, shade in zip(levels, shades, strict=True)}


# Measuring text


def get_font_size(key: str) -> float:
    """Return the points of one of the style's sizes, such as `xtick.labelsize`, which may be a word like "small"."""
    style: Any = rcParams
    return FontProperties(size=style[key]).get_size_in_points()


def measure_axes(axes: Axes) -> tuple[float, float]:
    """Return the width and height of the axes, in points."""
    scale = POINTS_PER_INCH / axes.figure.dpi
    return scale * axes.bbox.width, scale * axes.bbox.height


def measure_text(text: str, size: float) -> float:
    """Return the width of the longest line."""
    font = FontProperties(size=10)
    return size / 10 * max(_measure_line(line, font) for line in text.split("\n"))


@lru_cache(maxsize=4096)
def _measure_line(line: str, font: FontProperties) -> float:
    return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]


def wrap(text: str, size: float, width: float) -> str:
    """Break the text at spaces and after underscores. A word that is too wide stays whole, and so does mathematics."""
    if "$" in text or measure_text(text, size) <= width:
        return text
    first, *words = re.split(r"(?<=[ _])", text)
    lines = [first]
    for word in words:
        if measure_text((lines[-1] + word).strip(), size) <= width:
            lines[-1] += word
        else:
            lines.append(word)
    return "\n".join(line.strip() for line in lines)


def shorten(text: str, size: float, width: float) -> str:
    """Leave out as much of the text's middle as it takes to fit. Names often differ only in their ends."""
    shown = text
    kept = min(len(text), int(len(text) * width / max(measure_text(text, size), 1))) // 2
    while measure_text(shown, size) > width and kept > 0:
        shown = f"{text[:kept]}\N{HORIZONTAL ELLIPSIS}{text[-kept:]}"
        kept -= 1
    return shown


# Labels and legends


def name_axis(metric: Metric) -> str:
    label = capitalize(metric.label)
    return f"{label} (%)" if metric.is_share else label


def label_axes(axes: Axes, x_label: str, y_label: str) -> None:
    width, height = measure_axes(axes)
    size = get_font_size("axes.labelsize")
    axes.set_xlabel(wrap(x_label, size, width))
    axes.set_ylabel(wrap(y_label, size, 0.9 * height))


def name_series(text: str) -> str:
    """Return the label of a series' artist. Matplotlib leaves one that starts with an underscore out of legends."""
    return f" {text}" if text.startswith("_") else text


def fit_legend(labels: Sequence[str], title: str, width: float) -> dict[str, Any]:
    """Return the keywords of a legend that is no wider than `width`, with as few rows as that allows."""
    size = get_font_size("legend.fontsize")
    handle = size * (LEGEND_SPACING["handlelength"] + LEGEND_SPACING["handletextpad"])
    gap = size * LEGEND_SPACING["columnspacing"]
    labels = [wrap(label, size, width - handle) for label in labels]
    labels = ["\n".join(shorten(line, size, width - handle) for line in label.split("\n")) for label in labels]
    widths = np.array([handle + measure_text(label, size) + gap for label in labels])
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        if sum(column.max() for column in np.array_split(widths, columns)) - gap <= width:
            break
    fitted = {"labels": labels, "ncols": columns, "title": wrap(title, size, width) or None, "title_fontsize": size}
    return fitted | LEGEND_SPACING


def add_legend(axes: Axes, title: str = "", extra: Sequence[Artist] = ()) -> None:
    """Put the legend above the axes, where it hides no mark and takes no width."""
    handles = [*axes.get_legend_handles_labels()[0], *extra]
    if handles:
        options = fit_legend([str(handle.get_label()) for handle in handles], title, measure_axes(axes)[0])
        axes.legend(handles=handles, loc="lower left", bbox_to_anchor=(0, 1), alignment="left", **options)


def add_title(axes: Axes, title: str, **style: Any) -> None:
    """Put a title above the axes and above their legend."""
    pad = rcParams["axes.titlepad"]
    legend = axes.get_legend()
    if legend:
        pad += POINTS_PER_INCH * (legend.get_window_extent().y1 - axes.bbox.y1) / axes.figure.dpi
    size = style.get("size", get_font_size("axes.titlesize"))
    axes.set_title(wrap(title, size, 0.9 * measure_axes(axes)[0]), pad=pad, **style)


def measure_surroundings(axes: Axes) -> float:
    """Return the inches of height that the legend, the title and the text along x take."""
    names = [name.get_window_extent().height for name in axes.get_xticklabels()]
    texts = [axes.get_title(place) for place in ("left", "center")] + [axes.get_xlabel()]
    lines = sum(text.count("\n") + 1 for text in texts if text)
    legend = axes.get_legend()
    pixels = max(names, default=0) + (legend.get_window_extent().height if legend else 0)
    return pixels / axes.figure.dpi + (lines * LINE_HEIGHT * get_font_size("axes.labelsize") + 18) / POINTS_PER_INCH


# Ticks


def is_geometric(levels: Sequence[float]) -> bool:
    """Whether sorted numbers are positive, and spaced more evenly on a log axis than on a linear one."""
    if len(levels) < 3 or levels[0] <= 0 or levels[-1] < 4 * levels[0]:
        return False
    gaps, log_gaps = np.diff(levels), np.diff(np.log(levels))
    return bool(log_gaps.std() / log_gaps.mean() < gaps.std() / gaps.mean())


def tick_numbers(axes: Axes, levels: Sequence[float] = ()) -> None:
    """Tick x at the levels if they are few, or else at round numbers, leaving out any that would overlap.

    The scale and the data must be in place.
    """
    low, high = sorted(axes.get_xlim())
    if 0 < len(levels) <= MAX_TICKED_LEVELS:
        ticks = {level: format_number(float(f"{level:.6g}")) for level in levels}
    else:
        if axes.get_xscale() == "log":
            locator: Any = _make_log_locator(low, high)
        else:
            locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=all(float(x).is_integer() for x in levels))
        values = [float(f"{x:.6g}") for x in locator.tick_values(low, high) if low <= x <= high]
        in_thousands = EngFormatter(sep="", usetex=False, useMathText=False)
        ticks = {x: in_thousands.format_data(x) if high >= 10_000 and x >= 1 else format_number(x) for x in values}
    size, scale = get_font_size("xtick.labelsize"), axes.xaxis.get_transform()
    start, end = scale.transform(np.array([low, high]))
    places = measure_axes(axes)[0] * (scale.transform(np.array(list(ticks), float)) - start) / (end - start)
    kept, right_edge = {}, -math.inf
    for (value, text), place in zip(ticks.items(), places, strict=True):
        half = measure_text(text, size) / 2
        if place - half >= right_edge + 0.3 * size:
            kept[value], right_edge = text, place + half
    axes.set_xticks(list(kept), list(kept.values()))
    axes.xaxis.set_minor_locator(NullLocator())


def make_y_logarithmic(axes: Axes) -> None:
    """Label it in plain numbers. Matplotlib's own labels are markup, which a report's figures do not read."""
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(_make_log_locator(*axes.get_ylim()))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())


def _make_log_locator(low: float, high: float) -> LogLocator:
    if high < 4 * low:
        return LogLocator(subs="all", numticks=8)
    return LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=8)


def include_zero(axes: Axes) -> None:
    """Make y span at least 0 to 1, as a percentage should. It still grows to hold every mark and interval."""
    axes.update_datalim([(1, 0), (1, 1)], updatex=False)
    axes.autoscale(axis="y")


def tick_categories(axes: Axes, names: Sequence[str]) -> None:
    """Name the places 0, 1, ... of x. Names that do not fit side by side are wrapped, made smaller or set upright."""
    axes.set_xlim(-0.6, len(names) - 0.4)
    slot = measure_axes(axes)[0] / (len(names) + 0.2)
    usual = get_font_size("xtick.labelsize")
    for size in (usual, max(0.85 * usual, min(usual, MIN_FONT_SIZE))):
        width = slot - 0.4 * size
        wrapped = [wrap(name, size, width) for name in names]
        if all(measure_text(text, size) <= width and text.count("\n") < 3 for text in wrapped):
            axes.set_xticks(range(len(names)), wrapped, size=size)
            return
    _stack_names(axes.xaxis, names, slot, size)
    axes.tick_params(axis="x", labelrotation=90)


def tick_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the places 0, 1, ... of y."""
    width, height = measure_axes(axes)
    size = get_font_size("ytick.labelsize")
    _stack_names(axes.yaxis, names, height / len(names), size, 0.6 * width)


def _stack_names(axis: Axis, names: Sequence[str], slot: float, size: float, length: float = MAX_LABEL_LENGTH) -> None:
    """Give each name a slot as deep as its text. If that takes too small a font, only every so many get a tick."""
    size = min(size, max(slot / LINE_HEIGHT, MIN_FONT_SIZE))
    step = math.ceil(1.05 * size / slot)
    texts = []
    for name in names[::step]:
        wrapped = wrap(name, size, min(length, MAX_LABEL_LENGTH / 2))
        lines = wrapped.split("\n") if LINE_HEIGHT * size * (wrapped.count("\n") + 1) <= slot else [name]
        texts.append("\n".join(shorten(line, size, length) for line in lines))
    axis.set_ticks(range(0, len(names), step), texts, size=size)


def shorten_upright_names(axes: Axes, length: float) -> None:
    """Shorten the names that `tick_categories` set upright, for a figure whose height cannot grow."""
    labels = axes.get_xticklabels()
    if labels and labels[0].get_rotation() == 90:
        size = float(labels[0].get_fontsize())
        lines = [[shorten(line, size, length) for line in label.get_text().split("\n")] for label in labels]
        axes.set_xticks(axes.get_xticks(), ["\n".join(own) for own in lines])
