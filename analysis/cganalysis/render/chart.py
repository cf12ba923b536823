"""Draws the figure that a user asks for, in their matplotlib style, and lists the numbers that it shows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cganalysis.analyses.chart import UPDATE, Chart
from cganalysis.analyses.plots import DotPlot, Scale, Seeds
from cganalysis.analyses.values import Value
from cganalysis.io import numerals
from cganalysis.io.errors import InputError
from cganalysis.render import plots
from cganalysis.render.axes import (
    POINTS_PER_INCH,
    add_legend,
    add_title,
    choose_colours,
    fit_legend,
    get_font_size,
    label_axes,
    measure_surroundings,
    name_axis,
    shorten_upright_names,
    wrap,
)
from cganalysis.render.tables import escape_latex
from cganalysis.results.wording import first_few, format_level, name_column, natural_order
from cganalysis.stats.estimates import label

MAX_COLUMNS = 3
MIN_PANEL_WIDTH = 1.5
ASPECT = 0.6
"""The height of a panel's axes over the panel's width, where the height is free."""


@dataclass(frozen=True)
class Look:
    """The arguments of `cganalysis.plot` that say how to draw."""

    orders: Mapping[str, Sequence[Any] | None]
    """The levels to show in each role, in order."""
    labels: Mapping[Any, str]
    xlabel: str | None
    ylabel: str | None
    title: str | None
    seeds: Seeds | None
    log_x: bool | None
    log_y: bool
    width: float | None
    height: float | None


def select_points(chart: Chart, look: Look) -> tuple[pd.DataFrame, dict[str, list[Any]]]:
    """Return the points to draw, and the levels of each role in order."""
    points, levels = chart.points, {}
    for role, column in chart.columns.items():
        present = sorted(chart.points[role].unique().tolist(), key=natural_order)
        wanted = look.orders.get(role)
        levels[role] = list(dict.fromkeys(_find_level(column, present, x) for x in wanted)) if wanted else present
        points = points[points[role].isin(levels[role])]
    if points.empty:
        raise InputError("No run has a level from each of the orders. Name more of them.")
    ranks = {role: {level: rank for rank, level in enumerate(own)} for role, own in levels.items()}
    roles = [role for role in ("col", "hue", "x") if role in levels]
    return points.sort_values(roles, key=lambda column: column.map(ranks[str(column.name)]), kind="stable"), levels


def list_numbers(chart: Chart, look: Look) -> pd.DataFrame:
    """Return a row for each seed at each point, with the point's mean and interval, in the units that are drawn."""
    points, _ = select_points(chart, look)
    unit = " (%)" if chart.metric.is_share else ""
    table = {column: points[role] for role, column in chart.columns.items()}
    table |= {"seed": points["seed"], f"{chart.metric.name}{unit}": chart.metric.scale * points["value"]}
    numbers = [mean.numbers if isinstance(mean, Value) else [] for mean in points["mean"]]
    estimates = pd.DataFrame(numbers, points.index).reindex(columns=range(3))
    return pd.DataFrame(table).join(estimates.set_axis([f"{name}{unit}" for name in ("mean", "low", "high")], axis=1))


def draw_chart(chart: Chart, look: Look, axes: Axes | None) -> Figure:
    points, levels = select_points(chart, look)
    scale = _choose_scale(chart, look, levels)
    if look.log_y and (points["value"] <= 0).any():
        raise InputError(f"A log y axis cannot show {chart.metric.name}, which is {points['value'].min():g} in a run.")
    names = {role: _name_levels(chart.columns[role], own, look.labels) for role, own in levels.items()}
    if scale != "category":
        del names["x"]
    points = points.assign(**{role: points[role].map(own) for role, own in names.items()})
    series = list(names["hue"].values()) if "hue" in names else [""]
    plot = DotPlot(
        points,
        "x",
        chart.metric._replace(name="value"),
        "hue" if "hue" in names else "",
        scale=scale,
        seeds=look.seeds or ("lines" if chart.columns["x"] == UPDATE else "dots"),
        log_y=look.log_y,
        levels=list(names["x"].values()) if "x" in names else levels["x"],
        colours=_take_colours(axes, series) if axes else choose_colours(series),
    )
    titles = {role: look.labels.get(name, _escape(_name_column(name))) for role, name in chart.columns.items()}
    titles["y"] = _escape(name_axis(chart.metric))
    titles |= {role: text for role, text in {"x": look.xlabel, "y": look.ylabel}.items() if text is not None}
    if axes:
        return _draw_on_axes(axes, plot, titles, look)
    if "col" in names:
        return _draw_panels(plot, list(names["col"].values()), titles, look)
    figure, (axes,) = _make_figure(1, look)
    _draw_panel(axes, plot, titles, look.title)
    return _finish(figure, grows=look.width is not None and look.height is None)


# Levels and their names


def _find_level(column: str, levels: Sequence[Any], wanted: Any) -> Any:
    for level in levels:
        if _is_written_as(level, wanted):
            return level
    raise InputError(f"No run has {column} = {wanted}. Choose from: {first_few(map(label, levels), 20)}.")


def _is_written_as(level: Any, wanted: Any) -> bool:
    """The command line gives numbers as text, and a store has whole numbers as floats."""
    if label(level).casefold() == label(wanted).casefold():
        return True
    return isinstance(wanted, str) and isinstance(level, int | float) and numerals.parse(wanted, ".") == level


def _name_levels(column: str, levels: Sequence[Any], labels: Mapping[Any, str]) -> dict[Any, str]:
    """Return what to call each level: the user's label, which may be mathematics, or else its value as plain text."""
    texts = [format_level(column, level) if isinstance(level, str) else label(level) for level in levels]
    if len(set(texts)) < len(texts):  # Files of one name.
        texts = [label(level) for level in levels]
    names = {}
    for level, text in zip(levels, texts, strict=True):
        given = [name for key, name in labels.items() if _is_written_as(level, key) or key == text]
        names[level] = given[0] if given else _escape(text)
    if len(set(names.values())) < len(names):
        raise InputError(f"The labels give two values of {column} one name, which would pool them. Rename one.")
    return names


def _name_column(column: str) -> str:
    return "" if column == "cell_name" else name_column(column)


def _escape(text: str) -> str:
    """Keep text from the results from being read as mathematics, or as LaTeX if the style uses that."""
    if rcParams["text.usetex"]:
        return escape_latex(text)
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text


def _choose_scale(chart: Chart, look: Look, levels_by_role: Mapping[str, list[Any]]) -> Scale:
    """Numbers become categories if the user reordered them, or gave them names."""
    column, levels = chart.columns["x"], levels_by_role["x"]
    is_numeric = not any(isinstance(level, str | bool) for level in levels)
    if look.log_x:
        if not (is_numeric and min(levels) > 0):
            raise InputError(f"A log x axis needs positive numbers, and {column} has {first_few(map(label, levels))}.")
        if levels != sorted(levels):
            raise InputError(f"A log x axis has its own order. Give the values of {column} from the least.")
        return "log"
    others = [*levels_by_role.get("hue", ()), *levels_by_role.get("col", ())]
    keys = [key for key in look.labels if not any(_is_written_as(level, key) for level in others)]
    is_named = any(_is_written_as(level, key) for level in levels for key in keys)
    if not is_numeric or column == "seed" or levels != sorted(levels) or is_named:
        return "category"
    return "auto" if look.log_x is None and len(levels) > 1 else "linear"


def _take_colours(axes: Axes, series: Sequence[str]) -> dict[str, Any]:
    """Go on with the axes' own cycle, so that a second plot on them gets other colours."""
    colours = {}
    for name in series:
        (line,) = axes.plot([], [])
        colours[name] = line.get_color()
        line.remove()
    return colours if len({str(colour) for colour in colours.values()}) == len(series) else choose_colours(series)


# Layout


def _draw_panel(axes: Axes, plot: DotPlot, titles: Mapping[str, str], title: str | None) -> None:
    plots.draw(plot, axes)
    label_axes(axes, titles["x"], titles["y"])
    add_legend(axes, titles.get("hue", ""))
    if title:
        add_title(axes, title)


def _draw_on_axes(axes: Axes, plot: DotPlot, titles: Mapping[str, str], look: Look) -> Figure:
    """Leave the user's layout alone, unless it has no engine and would cut text off."""
    figure: Any = axes.figure.figure  # The root, if the axes are in a subfigure.
    _draw_panel(axes, plot, titles, look.title)
    shorten_upright_names(axes, 0.45 * POINTS_PER_INCH * axes.bbox.height / figure.dpi)
    extent: Any = axes.get_tightbbox()
    is_cut_off = not all(figure.bbox.contains(*corner) for corner in extent.get_points())
    if is_cut_off and figure.get_layout_engine() is None and axes.get_subplotspec():
        figure.tight_layout(pad=0.4)
    return figure


def _make_figure(panels: int, look: Look) -> tuple[Figure, list[Axes]]:
    """Text is fitted before the layout runs, so the axes start at about the size that they will end with."""
    usual_width, usual_height = rcParams["figure.figsize"]
    width = look.width or usual_width
    columns = min(panels, MAX_COLUMNS, max(int(width / MIN_PANEL_WIDTH), 1))
    rows = math.ceil(panels / columns)
    if look.height or (panels == 1 and not look.width):
        height = look.height or usual_height
    else:
        height = rows * max(ASPECT * width / columns, 1.1) + 0.5
    em = get_font_size("axes.labelsize") / POINTS_PER_INCH
    margins = {"left": min(5 * em / width, 0.5), "right": 0.98, "bottom": min(4 * em / height, 0.4), "top": 0.95}
    figure = pyplot.figure(figsize=(width, height), layout="none")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False, gridspec_kw=margins | {"wspace": 0.12})
    for spare in grid.flat[panels:]:
        spare.remove()
    return figure, list(grid.flat[:panels])


def _draw_panels(plot: DotPlot, panels: Sequence[str], titles: Mapping[str, str], look: Look) -> Figure:
    """The panels share their y axis, and one legend below them."""
    figure, all_axes = _make_figure(len(panels), look)
    handles: dict[str, Any] = {}
    for axes, name in zip(all_axes, panels, strict=True):
        title = name if name in look.labels.values() else f"{titles['col']} {name}".strip()
        plots.draw(plot._replace(frame=plot.frame[plot.frame["col"] == name]), axes)
        place: Any = axes.get_subplotspec()
        label_axes(axes, titles["x"], titles["y"] if place.is_first_col() else "")
        handles |= {str(handle.get_label()).strip(): handle for handle in axes.get_legend_handles_labels()[0]}
        legend = axes.get_legend()
        if legend:
            legend.remove()
        add_title(axes, title, size=get_font_size("axes.labelsize"))
    width = 0.95 * POINTS_PER_INCH * figure.get_figwidth()
    if handles:
        names = [name for name in plot.colours or () if name in handles]
        options = fit_legend(names, titles["hue"], width)
        figure.legend(handles=[handles[name] for name in names], loc="outside lower center", **options)
    if look.title:
        figure.suptitle(wrap(look.title, get_font_size("figure.titlesize"), width))
    return _finish(figure, grows=look.height is None)


def _finish(figure: Figure, *, grows: bool) -> Figure:
    """Make room for the text round the axes: by a taller figure if it `grows`, or else by shorter names."""
    rows, _ = figure.axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
    if grows:
        legends = sum(legend.get_window_extent().height for legend in figure.legends) / figure.dpi
        text_height = rows * max(map(measure_surroundings, figure.axes)) + legends
        figure.set_figheight(figure.get_figheight() - 0.5 + text_height)
    else:
        for axes in figure.axes:
            shorten_upright_names(axes, 0.3 * POINTS_PER_INCH * figure.get_figheight() / rows)
    figure.set_layout_engine("constrained")
    return figure
