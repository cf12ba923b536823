"""A scope's runs with the measures of their manifests, and how a score is set against those."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cganalysis.geometry.collapse import Collapse, Predictor
from cganalysis.geometry.runs import scaling_runs
from cganalysis.report import plots
from cganalysis.report.content import Table, capital, value
from cganalysis.report.scope import Scope, describe, level_text
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.signatures import PAPER, Manifests
from cganalysis.stats.wording import Unit
from cganalysis.store import metrics

MEAN = "mean distance"
MARKS = "A mark is a run, and a line joins the means of a curve's cells."
ABLATIONS = {
    "atoms alone": "radius_mean_atoms",
    "pairs alone": "radius_mean_pairs",
    "no distractors": "radius_mean_task",
    "no instruction": "radius_mean_layout",
}
"""The mean distance under narrower contexts."""
COLUMNS = {
    "episodes": "episodes",
    "N_unique": "n_unique",
    "pair coverage": "coverage",
    "signatures": "signatures",
    "radius": "radius",
    "D_eff": "d_eff",
    MEAN: "radius_mean",
    **ABLATIONS,
}


def measured_runs(scope: Scope, curves: list[str]) -> pd.DataFrame:
    """The finished runs, with the columns that `scaling` reads and one for every measure."""
    ordered = pd.concat(curve.done for _, curve in scope.split([name for name in curves if name in scope.runs]))
    done = ordered[scope.values(scope.metric)[ordered.index].notna()]
    runs = scaling_runs(done, scope.metric, curves, lambda name: scope.values(name)[done.index], _name)
    runs = runs.assign(**{name: scope.values(name) for name in (*COLUMNS.values(), "dimension") if name not in runs})
    if all(run in scope.study.records for run in runs["run"]):
        measures = [scope.study.store_of(run).manifest_measures(run) for run in runs["run"]]
        if all(PAPER.keys() <= one.keys() for one in measures):
            runs["signatures"] = Manifests(measures).signatures(PAPER)
        if all("nearest" in one for one in measures):
            runs["nearest"] = pd.Series([(one["nearest_rows"], one["nearest"]) for one in measures], runs.index)
    return runs


def say(estimate: Estimate, unit: Unit) -> str:
    return str(value(estimate, percent=bool(unit), signed=unit == "pp"))


def ranking(table: str, collapse: Maybe[Collapse], label: str) -> Iterator[Table]:
    if isinstance(collapse, NotEstimable):
        return
    header = ["measure", "RMSE", "behind the best", "over seed noise", "curves"]
    rows: list[dict[str, Any]] = []
    for name, found in collapse.predictors.items():
        cells: list[Any] = [found] * 4
        if isinstance(found, Predictor):
            behind = value(found.behind, percent=True, signed=True) if rows else None
            cells = [value(found.rmse, percent=True), behind, value(found.over_noise), found.verdict]
        rows.append(dict(zip(header, [name, *cells], strict=True)))
    rows.append({"measure": "a constant", "RMSE": value(collapse.constant, percent=True)})
    caption = (
        f"How far a monotone curve in each measure misses the {label} of a {collapse.held_out} that it was not fitted "
        "to. The 95% intervals are over seeds, for these cells."
    )
    yield Table(table, caption, pd.DataFrame(rows))


def marks(axes: Axes, runs: pd.DataFrame, name: str, y: pd.Series) -> None:
    """A mark a run, and a line through each curve's cell means."""
    percent = metrics.is_share(COLUMNS[name])
    x = runs[COLUMNS[name]] * (100 if percent else 1)
    for index, (curve, colour) in enumerate(plots.colours(runs["curve"].unique().tolist()).items()):
        own = runs["curve"] == curve
        marker = plots.MARKERS[index % len(plots.MARKERS)]
        label = plots.keyed(curve) if curve else None
        axes.scatter(x[own], y[own], 16, colour, marker=marker, alpha=0.7, linewidths=0, label=label, clip_on=False)
        cells = [runs["contexts"][own], runs["episodes"][own]]
        axes.plot(x[own].groupby(cells).mean(), y[own].groupby(cells).mean(), color=colour, linewidth=0.9)
    if name in ("N_unique", "episodes") and x.nunique() > 1:
        plots.log_axis(axes, sorted(x.unique()))
    elif not percent and 0 < 10 * x.min() < x.max():
        axes.set_xscale("log")
        plots.decades(axes.xaxis)
    axes.set_xlabel((name if "_" in name else capital(name)) + " (%)" * percent)
    plots.legend(axes)


def _name(setting: str, level: Any) -> str:
    """A number comes with its setting's name."""
    return level_text(setting, level) if isinstance(level, str) else describe([setting], [level])
