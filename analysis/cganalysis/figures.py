"""The report's figures. They use no global pyplot state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from cganalysis.summary import Panel, estimate

STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
    "svg.hashsalt": "cganalysis",
}
SIZE = (5.4, 3.7)
MARKERS = "osD^vP"
LOSS_POINTS = 80


def dose_response(panel: Panel, metric: str, label: str) -> Figure:
    """A score against N_unique: a dot a seed, and the mean with its 95% interval."""
    figure, axes = _figure()
    runs = panel.done
    sizes, lengths = (np.sort(runs["n_unique"].unique()), np.sort(runs["length"].unique()))
    gap = np.diff(np.log(sizes)).min() if len(sizes) > 1 else 1
    for index, (length, colour) in enumerate(_colours(lengths).items()):
        # Series, and the seeds within them, are moved apart a little so that they do not hide each other.
        shift = np.exp(0.45 * gap * (index - (len(lengths) - 1) / 2) / len(lengths))
        series = runs[runs["length"] == length]
        rank = (
            series.groupby("n_unique")["seed"].rank(pct=True)
            - 0.5
            - 0.5 / series.groupby("n_unique")["seed"].transform("size")
        )
        places = series["n_unique"] * shift * np.exp(0.25 * gap * rank / len(lengths))
        axes.scatter(places, 100 * series[metric], 14, colour, alpha=0.55, linewidths=0, clip_on=False)
        means = {size: estimate(100 * values) for size, values in series.groupby("n_unique")[metric]}
        axes.errorbar(
            np.array(list(means)) * shift,
            [mean.mean for mean in means.values()],
            [mean.half_width or 0 for mean in means.values()],
            color=colour,
            marker=MARKERS[index % len(MARKERS)],
            markersize=5,
            markerfacecolor="white",
            elinewidth=0.7,
            label=number(length),
        )
    if metric == "ta":
        level = 100 * runs["constant_ta"].iloc[0]
        axes.axhline(level, color="0.4", linestyle=":")
        place = axes.get_yaxis_transform()
        axes.text(1, level, "best constant output", color="0.3", size=9, ha="right", va="bottom", transform=place)
    axes.set(xscale="log", xlabel="N_unique (distinct training examples)", ylabel=f"{label} (%)")
    axes.set_xticks(sizes, [number(size) for size in sizes])
    axes.minorticks_off()
    axes.set_ylim(0, min(max(axes.get_ylim()[1], 1), 102))
    figure.legend(title=panel.length_name, loc="outside right upper", fontsize=9)
    return figure


def heat_map(panel: Panel, metric: str, label: str) -> Figure:
    """A mean score, with its standard deviation, for each N_unique and length of training."""
    figure, axes = _figure()
    sizes, lengths = (np.sort(panel.runs["n_unique"].unique()), np.sort(panel.runs["length"].unique()))
    scores = panel.done.assign(score=100 * panel.done[metric]).groupby(["n_unique", "length"])["score"]
    means, deviations = (
        table.unstack().reindex(index=sizes, columns=lengths) for table in (scores.mean(), scores.std())
    )
    top = max(np.nanmax(means.to_numpy()), 1)
    mesh = axes.pcolormesh(means.to_numpy(), cmap="viridis", vmin=0, vmax=top, edgecolors="white", linewidth=1)
    for (row, column), mean in np.ndenumerate(means.to_numpy()):
        sd = deviations.to_numpy()[row, column]
        text = "no run" if np.isnan(mean) else f"{mean:.1f}" + ("" if np.isnan(sd) else f" ± {sd:.1f}")
        colour = "white" if mean < 0.6 * top else "black"
        axes.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=min(9, 40 / len(lengths))
        )
    axes.set_xticks(np.arange(len(lengths)) + 0.5, [number(length) for length in lengths])
    axes.set_yticks(np.arange(len(sizes)) + 0.5, [number(size) for size in sizes])
    axes.set(xlabel=panel.length_name, ylabel="N_unique")
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label=f"{label} (%)")
    return figure


def learning_curves(runs: pd.DataFrame, curves: Mapping[str, pd.Series], label: str, *, log: bool = False) -> Figure:
    """A line a run, coloured by N_unique. `curves` holds each run's values, indexed by update."""
    figure, axes = _figure()
    colours = _colours(np.sort(runs["n_unique"].unique()))
    for run, size in zip(runs["run"], runs["n_unique"], strict=True):
        curve = curves[run]
        axes.plot(
            curve.index, curve, color=colours[size], linewidth=0.9, alpha=0.75, marker="." if len(curve) < 4 else ""
        )
    axes.set(xlabel="update", ylabel=label, xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if log and all((curve > 0).all() for curve in curves.values()):
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))
    handles = [Line2D([], [], color=colour, label=number(size)) for size, colour in colours.items()]
    figure.legend(handles=handles, title="N_unique", loc="outside right upper", fontsize=9)
    return figure


def smoothed(losses: np.ndarray) -> pd.Series:
    """The mean loss of each of a few stretches of updates, indexed by the stretch's last update."""
    stretches = np.array_split(losses, min(len(losses), LOSS_POINTS))
    return pd.Series([stretch.mean() for stretch in stretches], np.cumsum([len(stretch) for stretch in stretches]))


def number(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.6g}"


def _figure() -> tuple[Figure, Axes]:
    figure = Figure(figsize=SIZE, layout="constrained")
    return figure, figure.subplots()


def _colours(levels: np.ndarray) -> dict[float, str]:
    """Ordered levels get ordered colours, from a map that stays distinct to colour-blind readers."""
    shades = np.linspace(0.85, 0, len(levels)) if len(levels) > 1 else [0.3]
    return {level: to_hex(colormaps["viridis"](shade)) for level, shade in zip(levels, shades, strict=True)}
