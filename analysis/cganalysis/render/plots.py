"""Draws each kind of plot on given axes, with no pyplot state."""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from itertools import accumulate, cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from cganalysis.analyses import plots
from cganalysis.analyses.values import Value
from cganalysis.render.axes import (
    BLUE,
    GREY,
    RED,
    axis_label,
    categories,
    colours,
    decades,
    legend,
    log_axis,
    share_axis,
)
from cganalysis.results.wording import heading, level_text, number
from cganalysis.stats.samples import UNSET
from cganalysis.store.layout import COLOURS

MARKERS = "osD^vPXh"
DASHED: Any = {"linestyle": "--", "color": GREY, "linewidth": 1}
EPISODES_ACROSS = 3
PITCH = np.array([1.06, 1.2])
"""From one episode's frame to the next, on a table of side 1."""


@singledispatch
def draw(plot: object, axes: Axes) -> None:
    raise TypeError(f"{type(plot).__name__} is not a kind of plot.")


@draw.register
def _dots(plot: plots.DotPlot, axes: Axes) -> None:
    """Sizes go on a log axis, and other levels keep the frame's order."""
    x, y, series = plot.x, plot.y.name, plot.series
    frame = plot.frame.dropna(subset=[x, y])
    levels = _levels(frame[x])
    log = len(levels) > 1 and all(not isinstance(level, str | bool) and level >= 1 for level in levels)
    places = dict(zip(levels, np.log(levels) if log else range(len(levels)), strict=True))
    keys = frame[series].astype(object).where(frame[series].notna(), UNSET) if series else pd.Series("", frame.index)
    names, back = _levels(keys), np.exp if log else np.asarray
    # Series, and the seeds within them, are moved apart a little so that they do not hide each other.
    found = set(zip(frame[x], keys, strict=True))
    beside = {level: [name for name in names if (level, name) in found] for level in levels}
    gap = np.diff(list(places.values())).min(initial=1)
    width = (0.45 if log else 0.6) * gap / max(map(len, beside.values()), default=1)
    for name, style in _styles(names):
        rows = frame[keys.to_numpy() == name]
        steps = {level: there.index(name) - (len(there) - 1) / 2 for level, there in beside.items() if name in there}
        at = {level: places[level] + width * step for level, step in steps.items()}
        cells = {level: rows[y][rows[x] == level] for level in at}
        spread = [at[level] + width * _fan(len(values)) for level, values in cells.items()]
        scores = plot.y.scale * pd.concat(cells.values())
        axes.scatter(back(np.concatenate(spread)), scores, 12, style["color"], alpha=0.5, linewidths=0, clip_on=False)
        style |= {"linestyle": "-" if log and plot.fit is None else "", "label": _key(level_text(series, name))}
        means = [rows["mean"][rows[x] == level].iloc[0] for level in cells]
        _error_bars(axes, back(list(at.values())).tolist(), means, style)
    if log:
        log_axis(axes, levels)
    else:
        categories(axes, [level_text(x, level) for level in levels])
    axes.set(xlabel="" if x == "cell_name" else heading(x).strip(), ylabel=axis_label(plot.y))
    if plot.y.is_share:
        share_axis(axes, 100 * frame[y].max())
    legend(axes, "" if series == "cell_name" else heading(series).strip())
    if plot.fit is not None:
        axes.plot(plot.fit, **DASHED)
    if (floor := 100 * plot.floor) >= 1:
        axes.axhline(floor, color=GREY, linestyle=":", linewidth=1)
        axes.set_ylim(top=max(axes.get_ylim()[1], 1.12 * floor))
        place: Any = {"ha": "right", "va": "bottom", "transform": axes.get_yaxis_transform()}
        axes.text(1, floor, "best constant output", color=GREY, size=10, **place)


@draw.register
def _scatter(plot: plots.ScatterPlot, axes: Axes) -> None:
    frame, x = plot.frame, plot.frame["x"]
    for curve, style in _styles(frame["curve"].unique().tolist()):
        own = frame[frame["curve"] == curve]
        axes.scatter(own["x"], own["y"], 16, **style, alpha=0.7, linewidths=0, label=_key(curve), clip_on=False)
        axes.plot(*own.groupby("cell")[["x", "y"]].mean().to_numpy().T, color=style["color"], linewidth=0.9)
    if plot.x.name in ("n_unique", "episodes") and x.nunique() > 1:
        log_axis(axes, sorted(x.unique()))
    elif not plot.x.is_share and 0 < 10 * x.min() < x.max():
        axes.set_xscale("log")
        decades(axes.xaxis)
    axes.set(xlabel=axis_label(plot.x), ylabel=axis_label(plot.y))
    legend(axes)
    if plot.fit is not None:
        axes.plot(plot.fit, **DASHED)
    if plot.from_zero:
        share_axis(axes, frame["y"].max())


@draw.register
def _means(plot: plots.MeanPlot, axes: Axes) -> None:
    for name, style in _styles(list(plot.curves)):
        if curve := plot.curves[name]:
            _error_bars(axes, [x for x, _ in curve], [mean for _, mean in curve], style | {"label": _key(name)})
    points = [point for curve in plot.curves.values() for point in curve]
    if plot.x_label == "N_unique":
        log_axis(axes, sorted({x for x, _ in points}))
    axes.set(xlabel=plot.x_label, ylabel=axis_label(plot.y))
    share_axis(axes, max((mean.numbers[0] for _, mean in points if mean), default=0))
    legend(axes)


@draw.register
def _lines(plot: plots.LinePlot, axes: Axes) -> None:
    shades = colours(range(len(plot.curves)) if plot.key else list(plot.curves)).values()
    for (name, found), colour in zip(plot.curves.items(), shades, strict=True):
        for index, curve in enumerate(found):
            label = None if index else _key(name)
            axes.plot(curve, color=colour, linewidth=0.9, alpha=0.8, marker="." if len(curve) < 4 else "", label=label)
    legend(axes, plot.key)
    axes.set(xlabel="update", ylabel=axis_label(plot.y), xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    values = pd.concat(curve for found in plot.curves.values() for curve in found)
    if not plot.y.is_share and 0 < 20 * values.min() < values.max():
        axes.set_yscale("log")
        decades(axes.yaxis)
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))


@draw.register
def _strips(plot: plots.StripPlot, axes: Axes) -> None:
    for place, (name, colour) in enumerate(colours(list(plot.strips)).items()):
        values, reference = plot.strips[name]
        axes.scatter(place + np.linspace(-0.25, 0.25, len(values)), values, 12, colour, alpha=0.7, linewidths=0)
        if reference:
            axes.plot(place, reference.numbers[0], "D", color="black", markerfacecolor="white", markersize=6)
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    categories(axes, list(plot.strips))
    axes.set_ylabel(plot.y_label)


@draw.register
def _heat_map(plot: plots.HeatMap, axes: Axes) -> None:
    shades, words = plot.values.to_numpy(float), plot.texts.to_numpy(object)
    top = plot.top or max(np.nanmax(shades), 1e-9)
    mesh = axes.pcolormesh(shades, cmap="viridis", vmin=0, vmax=top, edgecolors="white", linewidth=1)
    size = min(10.5, 390 / shades.shape[1] / max(*map(len, words.flat), 4), 150 / shades.shape[0])
    for (row, column), shade in np.ndenumerate(shades) if size >= 6 else ():
        colour = "white" if shade < 0.55 * top else "black"
        axes.text(column + 0.5, row + 0.5, words.item(row, column), ha="center", va="center", color=colour, size=size)
    for axis, levels in ((axes.xaxis, plot.values.columns), (axes.yaxis, plot.values.index)):
        step = 1 + len(levels) // (8 if axis is axes.xaxis else 16)
        axis.set_ticks(np.arange(len(levels))[::step] + 0.5, [number(level) for level in levels[::step]])
        axis.set_label_text(heading(str(levels.name)))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.figure.colorbar(mesh, ax=axes, label=axis_label(plot.shade), pad=0.02).outline.set_visible(False)


@draw.register
def _waterfall(plot: plots.Waterfall, axes: Axes) -> None:
    *steps, total = (bar.numbers[0] for bar in plot.bars.values())
    ends, places = list(accumulate(steps)), np.arange(len(plot.bars))
    starts, shades = [0, *ends[:-1], 0], [*(BLUE if step >= 0 else RED for step in steps), "#8c8c8c"]
    axes.bar(places, [*steps, total], 0.6, starts, color=shades, edgecolor=shades)
    axes.hlines(ends, places[:-1] + 0.3, places[1:] - 0.3, GREY, linewidth=0.8)
    for place, (start, bar) in enumerate(zip(starts, plot.bars.values(), strict=True)):
        levels = [start + x for x in bar.numbers]
        axes.plot([place] * len(levels[1:]), levels[1:], color="black", linewidth=1, marker="_")
        axes.annotate(bar.parts[0], (place, max(start, *levels)), (0, 4), textcoords="offset points", ha="center")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(y=0.1)
    categories(axes, list(plot.bars))
    axes.set_ylabel(plot.y_label)


@draw.register
def _episodes(plot: plots.Episodes, axes: Axes) -> None:
    episodes, count = plot.arrays, len(plot.arrays["frame"])
    for index in range(count):
        x, y = corner = PITCH * (index % EPISODES_ACROSS, -(index // EPISODES_ACROSS))
        axes.imshow(episodes["frame"][index], origin="lower", extent=(x, x + 1, y, y + 1), interpolation="nearest")
        path = corner + episodes["gripper"][index]
        for step, holding in enumerate(episodes["holding"][index][1:]):
            axes.plot(*path[step : step + 2].T, color="gold" if holding else "white", linewidth=1)
        outcome = "done" if episodes["success"][index] else "failed"
        axes.text(x, y + 1.02, f"{COLOURS[episodes['instruction'][index]]}: {outcome}", size=10.5, va="bottom")
    axes.set(xlim=(0, PITCH[0] * EPISODES_ACROSS), ylim=(-PITCH[1] * ((count - 1) // EPISODES_ACROSS), PITCH[1]))
    axes.set_axis_off()


def _styles(names: Sequence[Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    for (name, colour), marker in zip(colours(names).items(), cycle(MARKERS)):
        yield name, {"color": colour, "marker": marker}


def _key(text: str) -> str | None:
    """A legend's label. It starts with a space, as Matplotlib leaves out one that starts with an underscore."""
    return f" {text}" if text else None


def _error_bars(axes: Axes, x: Sequence[float], means: Sequence[Any], style: dict[str, Any]) -> None:
    """What is not a `Value` leaves a gap."""
    numbers = [found.numbers if isinstance(found, Value) else [np.nan] for found in means]
    centre, low, high = np.array([(found * 3)[:3] for found in numbers]).T
    usual: dict[str, Any] = {"markersize": 5, "markerfacecolor": "white", "elinewidth": 0.9, "zorder": 3}
    axes.errorbar(x, centre, np.abs([centre - low, high - centre]), **usual | style)


def _levels(column: pd.Series) -> list[Any]:
    found = column.unique().tolist()
    return found if any(isinstance(level, str) for level in found) else sorted(found)


def _fan(count: int) -> np.ndarray:
    return 0.6 * ((np.arange(count) + 0.5) / count - 0.5)
