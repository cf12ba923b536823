"""The marks that the report's figures share. Each function draws on given axes, and uses no pyplot state."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.ticker import LogLocator, NullLocator

from cganalysis.report.content import Value, capital, clipped, mean, number
from cganalysis.report.scope import heading, level_text
from cganalysis.store import metrics

SIZE = (4.6, 3.3)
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
OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
BLUE, RED, GREY = OKABE_ITO[0], OKABE_ITO[1], "#595959"
MARKERS = "osD^vPXh"
DOTS = "A dot is a seed; an open mark is the mean, with its 95% t interval."
LINE = 54
"""The characters of small text that fit across a figure."""


def colours(levels: Sequence[Any]) -> dict[Any, str]:
    """Numbers get ordered shades and names get distinct hues. Colour-blind readers can tell either apart."""
    if len(levels) <= 2 or (len(levels) <= len(OKABE_ITO) and any(isinstance(level, str) for level in levels)):
        return dict(zip(levels, OKABE_ITO, strict=False))
    shades = np.linspace(0.82, 0, len(levels))
    return {level: to_hex(colormaps["viridis"](shade)) for level, shade in zip(levels, shades, strict=True)}


def axis_label(metric: str) -> str:
    return textwrap.fill(capital(metrics.label(metric)) + " (%)" * metrics.is_share(metric), 34, max_lines=2)


def unit(metric: str) -> int:
    return 100 if metrics.is_share(metric) else 1


def legend(axes: Axes, title: str = "") -> None:
    """Above the axes, where it hides no mark and takes no width."""
    handles, labels = axes.get_legend_handles_labels()
    if not handles:
        return
    labels = [textwrap.fill(label.strip(), LINE - 10, max_lines=2) for label in labels]
    fit = max(LINE // (max(map(len, labels)) + 6), 1)
    columns = -(-len(labels) // -(-len(labels) // fit))
    spacing: Any = {"columnspacing": 1, "handlelength": 1.5, "handletextpad": 0.4, "labelspacing": 0.25, "borderpad": 0}
    place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "alignment": "left"}
    axes.legend(handles, labels, title=title or None, ncols=columns, **place, **spacing)


def keyed(text: str) -> str:
    """A legend's label. Matplotlib leaves out one that starts with an underscore."""
    return f" {text}"


def marker(axes: Axes, x: Sequence[float], values: Sequence[Any], **style: Any) -> None:
    """Means with their intervals. What is not a `Value` leaves a gap."""
    numbers = [found.numbers if isinstance(found, Value) else [np.nan] for found in values]
    centre, low, high = np.array([(found * 3)[:3] for found in numbers]).T
    usual: dict[str, Any] = {"marker": "o", "markersize": 5, "markerfacecolor": "white", "elinewidth": 0.9, "zorder": 3}
    axes.errorbar(x, centre, np.abs([centre - low, high - centre]), **usual | style)


def dots(axes: Axes, frame: pd.DataFrame, x: str, y: str, series: str | None = None, *, join: bool = True) -> None:
    """A dot a seed, and the mean with its t interval. Sizes go on a log axis; other levels keep the frame's order."""
    frame = frame.dropna(subset=[x, y])
    levels = _levels(frame[x])
    log = len(levels) > 1 and all(not isinstance(level, str | bool) and level >= 1 for level in levels)
    places = dict(zip(levels, np.log(levels) if log else range(len(levels)), strict=True))
    gap = np.diff(list(places.values())).min(initial=1)
    keys = frame[series].astype(object).where(frame[series].notna(), "unset") if series else pd.Series("", frame.index)
    names = _levels(keys)
    back = np.exp if log else np.asarray
    for index, (name, colour) in enumerate(colours(names).items()):
        # Series, and the seeds within them, are moved apart a little so that they do not hide each other.
        width = (0.45 if log else 0.6) * gap / len(names)
        shift = width * (index - (len(names) - 1) / 2)
        rows = frame[keys.to_numpy() == name]
        cells = {level: rows[y][rows[x] == level] for level in levels if (rows[x] == level).any()}
        spread = [places[level] + shift + width * _fan(len(values)) for level, values in cells.items()]
        scores = unit(y) * pd.concat(cells.values())
        axes.scatter(back(np.concatenate(spread)), scores, 12, colour, alpha=0.5, linewidths=0, clip_on=False)
        style = {"color": colour, "marker": MARKERS[index % len(MARKERS)], "linestyle": "-" if log and join else ""}
        label = keyed(level_text(series, name)) if series else None
        centres = back([places[level] + shift for level in cells]).tolist()
        marker(axes, centres, [mean(values, y) for values in cells.values()], label=label, **style)
    if log:
        log_axis(axes, levels)
    else:
        categories(axes, [level_text(x, level) for level in levels])
    axes.set(xlabel="" if x == "cell_name" else heading(x).strip(), ylabel=axis_label(y))
    if metrics.is_share(y):
        share_axis(axes, frame[y])
    legend(axes, heading(series).strip() if series and series != "cell_name" else "")


def floor(axes: Axes, constant: float) -> None:
    """The score of the best constant output, if it is high enough to see."""
    if (level := 100 * constant) >= 1:
        axes.axhline(level, color=GREY, linestyle=":", linewidth=1)
        axes.set_ylim(top=max(axes.get_ylim()[1], 1.12 * level))
        place: Any = {"ha": "right", "va": "bottom", "transform": axes.get_yaxis_transform()}
        axes.text(1, level, "best constant output", color=GREY, size=10, **place)


def log_axis(axes: Axes, levels: Sequence[float]) -> None:
    """Tick the levels, leaving out any that would overlap."""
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


def share_axis(axes: Axes, shares: pd.Series) -> None:
    """From zero, and not so far that the wide interval of two seeds flattens the rest."""
    axes.set_ylim(0, max(min(axes.get_ylim()[1], 160 * shares.max(), 102), 1))


def heat(axes: Axes, values: pd.DataFrame, texts: pd.DataFrame, label: str, top: float | None = None) -> None:
    """A shaded grid with a text in each square. The frame's index and columns name the axes."""
    shades, words = values.to_numpy(float), texts.to_numpy(object)
    top = top or max(np.nanmax(shades), 1e-9)
    mesh = axes.pcolormesh(shades, cmap="viridis", vmin=0, vmax=top, edgecolors="white", linewidth=1)
    size = min(10.5, 390 / shades.shape[1] / max(*map(len, words.flat), 4), 150 / shades.shape[0])
    for (row, column), shade in np.ndenumerate(shades) if size >= 6 else ():
        colour = "white" if shade < 0.55 * top else "black"
        axes.text(column + 0.5, row + 0.5, words.item(row, column), ha="center", va="center", color=colour, size=size)
    for axis, levels in ((axes.xaxis, values.columns), (axes.yaxis, values.index)):
        step = 1 + len(levels) // (8 if axis is axes.xaxis else 16)
        axis.set_ticks(np.arange(len(levels))[::step] + 0.5, [number(level) for level in levels[::step]])
        axis.set_label_text(heading(str(levels.name)))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.figure.colorbar(mesh, ax=axes, label=label, pad=0.02).outline.set_visible(False)


def lines(axes: Axes, curves: Mapping[str, Sequence[pd.Series]], shades: Sequence[str], title: str) -> None:
    """Thin lines, in a colour for each name."""
    for (name, found), colour in zip(curves.items(), shades, strict=True):
        for index, curve in enumerate(found):
            label = keyed(name) if name and not index else None
            axes.plot(curve, color=colour, linewidth=0.9, alpha=0.8, marker="." if len(curve) < 4 else "", label=label)
    legend(axes, title)


def _levels(column: pd.Series) -> list[Any]:
    found = column.unique().tolist()
    return found if any(isinstance(level, str) for level in found) else sorted(found)


def _fan(count: int) -> np.ndarray:
    return 0.6 * ((np.arange(count) + 0.5) / count - 0.5)
