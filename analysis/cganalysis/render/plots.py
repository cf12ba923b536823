"""Draws each kind of plot on given axes, in matplotlib's current style and with no pyplot state."""

from collections.abc import Iterable, Mapping, Sequence
from functools import singledispatch
from itertools import accumulate, cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, Transform

from cganalysis.analyses import plots
from cganalysis.analyses.values import Value
from cganalysis.render.axes import (
    GREY,
    LINE_HEIGHT,
    MIN_FONT_SIZE,
    POINTS_PER_INCH,
    add_legend,
    choose_colours,
    get_font_size,
    include_zero,
    is_geometric,
    label_axes,
    make_y_logarithmic,
    measure_axes,
    measure_text,
    name_axis,
    name_series,
    tick_categories,
    tick_numbers,
    tick_rows,
    wrap,
)
from cganalysis.results.wording import format_level, format_number, name_column
from cganalysis.stats.samples import UNSET
from cganalysis.store.layout import COLOURS

MARKERS = "osD^vPXh"
DASHED: Any = {"linestyle": "--", "color": GREY, "linewidth": 1}
MAX_BARS = 12
"""A series with more means than this has a band for their intervals, and no marks."""
FEW_SEEDS = 5
EPISODES_ACROSS = 3
PITCH = np.array([1.06, 1.2])
"""From one episode's frame to the next, on a table of side 1."""


@singledispatch
def draw(plot: object, axes: Axes) -> None:
    raise TypeError(f"{type(plot).__name__} is not a kind of plot.")


# Seeds and their means


@draw.register
def _draw_dots(plot: plots.DotPlot, axes: Axes) -> None:
    frame = plot.frame.dropna(subset=[plot.x, plot.y.name])
    table = pd.DataFrame({"x": frame[plot.x].to_numpy(), "y": plot.y.scale * frame[plot.y.name].to_numpy(float)})
    table["mean"] = frame["mean"].to_numpy()
    table["series"] = frame[plot.series].astype(object).fillna(UNSET).to_numpy() if plot.series else ""
    if plot.seeds == "lines":
        table["seed"] = frame["seed"].to_numpy()
    levels = list(plot.levels) or _sort_levels(table["x"])
    names = _sort_levels(table["series"])
    colours = plot.colours or choose_colours(names, ordered=not _has_text(names))
    scale = _choose_scale(plot.scale, levels)
    if scale == "category":
        _draw_along_categories(axes, table, levels, colours, plot)
        tick_categories(axes, [format_level(plot.x, level) for level in levels])
    else:
        axes.set_xscale(scale)
        _draw_along_numbers(axes, table, levels, colours, plot)
        if plot.fit is not None:
            axes.plot(plot.fit, **DASHED)
        tick_numbers(axes, levels)
    if plot.floor >= 0.01:
        axes.axhline(100 * plot.floor, color=GREY, linestyle=":", linewidth=1, label="best constant output")
    if plot.log_y:
        make_y_logarithmic(axes)
    elif plot.y.is_share:
        include_zero(axes)
    label_axes(axes, _name_column(plot.x), name_axis(plot.y))
    add_legend(axes, _name_column(plot.series))


def _choose_scale(asked: plots.Scale, levels: Sequence[Any]) -> str:
    if asked != "auto":
        return asked
    if len(levels) < 2 or _has_text(levels):
        return "category"
    return "log" if is_geometric(levels) else "linear"


def _draw_along_categories(
    axes: Axes, table: pd.DataFrame, levels: Sequence[Any], colours: Mapping[Any, Any], plot: plots.DotPlot
) -> None:
    """The series that a category has stand side by side, centred on its name."""
    place = table["x"].map({level: index for index, level in enumerate(levels)}).astype(float)
    series = table["series"].map({name: index for index, name in enumerate(colours)}).astype(int).groupby(place)
    neighbours = series.transform("nunique")
    width = 0.6 / max(neighbours, default=1)
    table = table.assign(x=place + width * (series.rank(method="dense") - (neighbours + 1) / 2))
    for name, style in _make_styles(colours).items():
        rows = table[table["series"] == name]
        if len(rows):
            _draw_seeds(axes, rows, rows["x"] + width * _fan_out(rows), plot.seeds, {"color": style["color"]})
            style |= {"linestyle": "", "label": name_series(_name_level(plot.series, name))}
            _draw_means(axes, _get_means(rows), style, bars=True)


def _draw_along_numbers(
    axes: Axes, table: pd.DataFrame, levels: Sequence[float], colours: Mapping[Any, Any], plot: plots.DotPlot
) -> None:
    """Marks keep their true x, and each series is moved aside by a few points so that none hides another."""
    scale = axes.xaxis.get_transform()
    places = scale.transform(np.array(levels, float))
    span = places[-1] - places[0] or 1
    width = min(0.45 * np.diff(places).min(initial=span) / len(colours), span / (6 + 8 * len(colours)))
    bars = len(levels) <= MAX_BARS
    points_aside = measure_axes(axes)[0] * width / span if bars else 0
    for index, (name, style) in enumerate(_make_styles(colours).items()):
        rows = table[table["series"] == name].astype({"x": float})
        if len(rows):
            aside = _shift(axes, points_aside * (index - (len(colours) - 1) / 2))
            fanned = scale.inverted().transform(scale.transform(rows["x"].to_numpy()) + width * _fan_out(rows))
            _draw_seeds(axes, rows, fanned, plot.seeds, {"color": style["color"], "transform": aside})
            style |= {"label": name_series(_name_level(plot.series, name)), "transform": aside}
            if plot.fit is not None:
                style["linestyle"] = ""
            _draw_means(axes, _get_means(rows), style, bars=bars)
    # Matplotlib does not scale the axes to marks that were moved.
    ends = scale.inverted().transform(places[[0, -1]] + width * len(colours) * np.array([-0.5, 0.5]))
    axes.update_datalim([(end, 1) for end in ends], updatey=False)
    axes.autoscale()


def _shift(axes: Axes, points: float) -> Transform:
    if not points:
        return axes.transData
    return axes.transData + ScaledTranslation(points / POINTS_PER_INCH, 0, axes.figure.dpi_scale_trans)


def _fan_out(rows: pd.DataFrame) -> np.ndarray:
    """Return an offset between -0.3 and 0.3 for each row, which spreads the seeds at each x evenly."""
    at_x = rows.groupby("x")["x"]
    return 0.6 * ((at_x.cumcount().to_numpy() + 0.5) / at_x.transform("size").to_numpy() - 0.5)


def _get_means(rows: pd.DataFrame) -> list[tuple[float, Any]]:
    firsts = rows.drop_duplicates("x").sort_values("x")
    return list(zip(firsts["x"], firsts["mean"], strict=True))


def _draw_seeds(axes: Axes, rows: pd.DataFrame, fanned: Any, seeds: plots.Seeds, style: dict[str, Any]) -> None:
    if seeds == "none":
        return
    if seeds == "dots":
        diameter = rcParams["lines.markersize"] * (0.55 if rows["x"].nunique() <= MAX_BARS else 0.35)
        # A mean's mark would hide one of a few seeds, and many seeds would hide the mark.
        zorder = 4 if rows["x"].value_counts().max() <= FEW_SEEDS else 1
        axes.scatter(fanned, rows["y"], diameter**2, alpha=0.5, linewidths=0, zorder=zorder, **style)
    else:
        for _, own in rows.sort_values("x").groupby("seed"):
            axes.plot(own["x"], own["y"], "-", linewidth=0.4 * rcParams["lines.linewidth"], alpha=0.4, **style)
    axes.update_datalim(rows[["x", "y"]].to_numpy(float))


def _draw_means(axes: Axes, means: Sequence[tuple[float, Any]], style: dict[str, Any], *, bars: bool) -> None:
    """Draw each x's `Value` with its interval, as marks with bars or else a line in a band. Others leave a gap."""
    x = np.array([place for place, _ in means], float)
    numbers = np.full((len(means), 3), np.nan)
    for row, (_, mean) in enumerate(means):
        if isinstance(mean, Value):
            numbers[row] = mean.numbers  # With no interval, all three are the value.
    centre, low, high = numbers.T
    shared = {key: style[key] for key in ("color", "transform") if key in style}
    if bars:
        axes.vlines(x, low, high, linewidth=0.6 * rcParams["lines.linewidth"], zorder=2.5, **shared)
        axes.plot(x, centre, markersize=0.8 * rcParams["lines.markersize"], mfc=axes.get_facecolor(), zorder=3, **style)
    else:
        axes.fill_between(x, low, high, alpha=0.2, linewidth=0, **shared)
        unmarked: dict[str, Any] = style | {"marker": ""}
        axes.plot(x, centre, zorder=3, **unmarked)
    axes.update_datalim(np.column_stack([np.tile(x, 2), np.concatenate([low, high])]))


@draw.register
def _draw_mean_curves(plot: plots.MeanPlot, axes: Axes) -> None:
    sizes = sorted({x for curve in plot.curves.values() for x, _ in curve}) if plot.x_label == "N_unique" else []
    if sizes:
        axes.set_xscale("log")
    for name, style in _make_styles(choose_colours(list(plot.curves))).items():
        curve = plot.curves[name]
        if curve:
            _draw_means(axes, curve, style | {"label": name_series(name)}, bars=len(curve) <= MAX_BARS)
    tick_numbers(axes, sizes)
    include_zero(axes)
    label_axes(axes, plot.x_label, name_axis(plot.y))
    add_legend(axes)


@draw.register
def _draw_strips(plot: plots.StripPlot, axes: Axes) -> None:
    for place, (name, colour) in enumerate(choose_colours(list(plot.strips)).items()):
        values, reference = plot.strips[name]
        axes.scatter(place + np.linspace(-0.25, 0.25, len(values)), values, 12, color=colour, alpha=0.7, linewidths=0)
        if reference:
            axes.plot(place, reference.numbers[0], "D", color="black", markerfacecolor="white")
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    tick_categories(axes, list(plot.strips))
    label_axes(axes, "", plot.y_label)


# Scatter plots


@draw.register
def _draw_scatter(plot: plots.ScatterPlot, axes: Axes) -> None:
    frame, x = plot.frame, plot.frame["x"]
    is_count = plot.x.name in ("n_unique", "episodes") and x.nunique() > 1
    if is_count or (not plot.x.is_share and 0 < 10 * x.min() < x.max()):
        axes.set_xscale("log")
    for curve, style in _make_styles(choose_colours(frame["curve"].unique().tolist())).items():
        own = frame[frame["curve"] == curve]
        axes.scatter(own["x"], own["y"], 16, **style, alpha=0.7, linewidths=0, label=name_series(curve))
        means = own.groupby("cell")[["x", "y"]].mean()
        axes.plot(means["x"], means["y"], color=style["color"], linewidth=0.9)
    if plot.fit is not None:
        axes.plot(plot.fit, **DASHED)
    if plot.from_zero:
        include_zero(axes)
    if axes.get_xscale() == "log":
        tick_numbers(axes, sorted(x.unique()) if is_count else [])
    label_axes(axes, name_axis(plot.x), name_axis(plot.y))
    add_legend(axes)


@draw.register
def _draw_agreement(plot: plots.AgreementPlot, axes: Axes) -> None:
    frame = plot.frame if "series" in plot.frame else plot.frame.assign(series="")
    for name, style in _make_styles(choose_colours(frame["series"].unique().tolist())).items():
        own = frame[frame["series"] == name]
        if "low" in own:
            axes.vlines(own["x"], own["low"], own["high"], color=style["color"], linewidth=0.7, alpha=0.5)
        axes.scatter(own["x"], own["y"], 16, **style, alpha=0.7, linewidths=0, label=name_series(str(name)))
    limits = (*axes.get_xlim(), *axes.get_ylim())
    ends = min(limits), max(limits)
    axes.plot(ends, ends, **DASHED, zorder=0)
    axes.set(xlim=ends, ylim=ends)
    label_axes(axes, plot.x_label, plot.y_label)
    add_legend(axes)


# Curves against the update


@draw.register
def _draw_lines(plot: plots.LinePlot, axes: Axes) -> None:
    if plot.log_x:
        axes.set_xscale("log", nonpositive="mask")
    dashed = plot.dashed or {}
    for name, colour in choose_colours(list(plot.curves), ordered=bool(plot.key)).items():
        style: dict[str, Any] = {"color": colour, "linewidth": 0.9, "alpha": 0.8}
        if plot.steps:
            style = {"color": colour, "drawstyle": "steps-post"}
        for curve in dashed.get(name, ()):
            axes.plot(curve, **style, linestyle="--")
        for index, curve in enumerate(plot.curves[name]):
            marker = "." if len(curve) < 4 and not plot.steps else ""
            axes.plot(curve, **style, marker=marker, label="" if index else name_series(name))
    if plot.threshold is not None:
        axes.axhline(plot.threshold, color=GREY, linestyle=":", linewidth=1, label="threshold")
    values = pd.concat(curve for curves in (*plot.curves.values(), *dashed.values()) for curve in curves)
    if not plot.y.is_share and 0 < 20 * values.min() < values.max():
        make_y_logarithmic(axes)
    else:
        include_zero(axes)
    if plot.steps and plot.y.is_share:
        axes.set_ylim(-5, 105)
    if not plot.log_x:
        axes.set_xlim(left=0)
    tick_numbers(axes)
    label_axes(axes, "update", name_axis(plot.y))
    solid_name, dashed_name = plot.line_names
    samples = [Line2D([], [], color=GREY, linewidth=1, label=solid_name), Line2D([], [], label=dashed_name, **DASHED)]
    add_legend(axes, plot.key, samples if dashed else ())


# Heat maps, bars and pictures


@draw.register
def _draw_heat_map(plot: plots.HeatMap, axes: Axes) -> None:
    shades = plot.values.to_numpy(float)
    rows, columns = shades.shape
    top = plot.top or np.nanmax(abs(shades), initial=1e-9)
    colouring: Any = {"cmap": "RdBu_r", "vmin": -top} if plot.signed else {"cmap": "viridis", "vmin": 0}
    if max(rows, columns) <= 30:
        colouring |= {"edgecolors": "white", "linewidth": 1}
    axes.set_facecolor("#e8e8e8")
    mesh = axes.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, shades, vmax=top, **colouring)
    bar = axes.figure.colorbar(mesh, ax=axes, fraction=0.06, pad=0.02)
    bar.set_label(wrap(name_axis(plot.shade), get_font_size("axes.labelsize"), 0.9 * measure_axes(axes)[1]))
    bar.outline.set_visible(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    tick_rows(axes, [format_number(level) for level in plot.values.index])
    if _has_text(plot.values.index):  # Long names take room from the squares, which the layout does only later.
        names_width = max(name.get_window_extent().width for name in axes.get_yticklabels())
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((left, bottom, width + 0.08 - names_width / axes.figure.bbox.width, height), which="active")
    tick_categories(axes, [format_number(level) for level in plot.values.columns])
    axes.set_xlim(-0.5, columns - 0.5)
    label_axes(axes, name_column(str(plot.values.columns.name or "")), name_column(str(plot.values.index.name or "")))
    if plot.texts is not None:
        _write_in_squares(axes, plot.texts.to_numpy(object), mesh.to_rgba(shades))


def _write_in_squares(axes: Axes, texts: np.ndarray, backgrounds: Any) -> None:
    """Write at the largest size that fits, on two lines if need be. Leave the texts out if none is legible."""
    width, height = np.array(measure_axes(axes)) / texts.shape[::-1]
    usual = get_font_size("xtick.labelsize")
    fits = []
    for lines in (1, 2):
        shown = [text.replace(" ", "\n", lines - 1) for text in texts.flat]
        widest = max(measure_text(text, 1) for text in shown) or 1
        fits.append((min(usual, 0.85 * width / widest, height / (LINE_HEIGHT * lines)), -lines, shown))
    size, _, shown = max(fits)
    if size < MIN_FONT_SIZE:
        return
    for (row, column), text in zip(np.ndindex(texts.shape), shown, strict=True):
        *rgb, opacity = backgrounds[row, column]
        is_dark = opacity and np.dot(to_rgb(rgb), [0.3, 0.59, 0.11]) < 0.5
        colour = "white" if is_dark else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=size, in_layout=False)


@draw.register
def _draw_waterfall(plot: plots.Waterfall, axes: Axes) -> None:
    *steps, total = (bar.numbers[0] for bar in plot.bars.values())
    ends = list(accumulate(steps))
    starts = [0, *ends[:-1], 0]
    places = np.arange(len(plot.bars))
    colours = choose_colours(["gain", "loss"])
    shades = [colours["gain" if step >= 0 else "loss"] for step in steps] + ["#8c8c8c"]
    axes.bar(places, [*steps, total], 0.6, starts, color=shades, edgecolor=shades)
    axes.hlines(ends, places[:-1] + 0.3, places[1:] - 0.3, GREY, linewidth=0.8)
    for place, (start, bar) in enumerate(zip(starts, plot.bars.values(), strict=True)):
        end, *interval = (start + x for x in bar.numbers)
        axes.plot([place] * len(interval), interval, color="black", linewidth=1, marker="_")
        highest = max(start, end, *interval)
        axes.annotate(bar.value_text, (place, highest), (0, 4), textcoords="offset points", ha="center")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(y=0.1)
    tick_categories(axes, list(plot.bars))
    label_axes(axes, "", plot.y_label)


@draw.register
def _draw_episodes(plot: plots.Episodes, axes: Axes) -> None:
    episodes, count = plot.arrays, len(plot.arrays["frame"])
    for index in range(count):
        row, column = divmod(index, EPISODES_ACROSS)
        corner = PITCH * (column, -row)
        x, y = corner
        axes.imshow(episodes["frame"][index], origin="lower", extent=(x, x + 1, y, y + 1), interpolation="nearest")
        path = corner + episodes["gripper"][index]
        for step, holding in enumerate(episodes["holding"][index][1:]):
            axes.plot(*path[step : step + 2].T, color="gold" if holding else "white", linewidth=1)
        outcome = "done" if episodes["success"][index] else "failed"
        axes.text(x, y + 1.02, f"{COLOURS[episodes['instruction'][index]]}: {outcome}", size=10.5, va="bottom")
    last_row = (count - 1) // EPISODES_ACROSS
    axes.set(xlim=(0, PITCH[0] * EPISODES_ACROSS), ylim=(-PITCH[1] * last_row, PITCH[1]))
    axes.set_axis_off()


# Levels and their looks


def _make_styles(colours: Mapping[Any, Any]) -> dict[Any, dict[str, Any]]:
    """Give each series a marker beside its colour, so that they differ in black and white too."""
    markers = cycle(MARKERS)
    return {name: {"color": colour, "marker": next(markers)} for name, colour in colours.items()}


def _has_text(levels: Iterable[Any]) -> bool:
    return any(isinstance(level, str | bool) for level in levels)


def _sort_levels(column: pd.Series) -> list[Any]:
    levels = column.unique().tolist()
    return levels if any(isinstance(level, str) for level in levels) else sorted(levels)


def _name_column(column: str) -> str:
    """Cells' names speak for themselves, and a column that is named by white space has no title."""
    return "" if column == "cell_name" else name_column(column).strip()


def _name_level(column: str, level: Any) -> str:
    return format_level(column, level) if column else ""
