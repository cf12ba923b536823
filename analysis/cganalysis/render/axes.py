"""The colours, axes and legends that the plots share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.ticker import LogLocator, NullLocator

from cganalysis.results.wording import capital, clipped, number
from cganalysis.store.metrics import Metric

OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
BLUE, RED, GREY = OKABE_ITO[0], OKABE_ITO[1], "#595959"
LINE = 54
"""The characters of small text that fit across a figure."""


def colours(levels: Sequence[Any]) -> dict[Any, str]:
    """Numbers get ordered shades and names get distinct hues. Colour-blind readers can tell either apart."""
    if len(levels) <= 2 or (len(levels) <= len(OKABE_ITO) and any(isinstance(level, str) for level in levels)):
        return dict(zip(levels, OKABE_ITO, strict=False))
    shades = np.linspace(0.82, 0, len(levels))
    return {level: to_hex(colormaps["viridis"](shade)) for level, shade in zip(levels, shades, strict=True)}


def axis_label(metric: Metric) -> str:
    return textwrap.fill(capital(metric.label) + " (%)" * metric.is_share, 34, max_lines=2)


def legend(axes: Axes, title: str = "") -> None:
    """Put the legend above the axes, where it hides no mark and takes no width."""
    handles, labels = axes.get_legend_handles_labels()
    if not handles:
        return
    labels = [textwrap.fill(label.strip(), LINE - 10, max_lines=2) for label in labels]
    fit = max(LINE // (max(map(len, labels)) + 6), 1)
    columns = -(-len(labels) // -(-len(labels) // fit))
    spacing: Any = {"columnspacing": 1, "handlelength": 1.5, "handletextpad": 0.4, "labelspacing": 0.25, "borderpad": 0}
    place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "alignment": "left"}
    axes.legend(handles, labels, title=title or None, ncols=columns, **place, **spacing)


def log_axis(axes: Axes, levels: Sequence[float]) -> None:
    """Make x logarithmic, and tick the levels, leaving out any that would overlap."""
    ticks: list[float] = []
    for level in levels:
        room = (len(number(level)) + 0.6) / LINE * np.log(levels[-1] / levels[0])
        if not ticks or np.log(level / ticks[-1]) >= room:
            ticks.append(level)
    axes.set_xscale("log")
    axes.set_xticks(ticks, [number(level) for level in ticks])
    axes.minorticks_off()


def decades(axis: Axis) -> None:
    """Label a log axis in plain numbers. Matplotlib's own labels are markup, which these figures do not read."""
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def categories(axes: Axes, names: Sequence[str]) -> None:
    width = (LINE - 6) // len(names) - 1
    if all(len(word) <= width for name in names for word in name.replace("_", " ").split()):
        spaced = [name if len(name) <= width else name.replace("_", "_ ") for name in names]
        axes.set_xticks(range(len(names)), [textwrap.fill(name, width).replace("_ ", "_") for name in spaced])
    else:
        slanted: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(names)), [clipped(name, 24) for name in names], **slanted)
    axes.set_xlim(-0.6, len(names) - 0.4)


def share_axis(axes: Axes, largest: float) -> None:
    """Start y at zero, and end it before the wide interval of two seeds flattens the rest. `largest` is in percent."""
    axes.set_ylim(0, max(min(axes.get_ylim()[1], 1.6 * largest, 102), 1))
