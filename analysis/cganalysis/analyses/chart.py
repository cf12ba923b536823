"""The numbers of a figure that a user asks for: a metric against a setting, a grouping of examples or the update."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.values import to_score
from cganalysis.io.errors import InputError, suggest
from cganalysis.results import checks
from cganalysis.results.columns import is_from_cgjax
from cganalysis.results.curves import load_curves
from cganalysis.results.measured import explain_missing, find_main_metric
from cganalysis.results.runs import Runs, find_column
from cganalysis.stats.intervals import DEFAULT_EXAMPLES
from cganalysis.stats.samples import UNSET
from cganalysis.store.metrics import Metric, split_column

UPDATE = "update"
MAX_LEVELS = {"hue": 20, "col": 12}


class Chart(NamedTuple):
    """What a figure shows. Its roles are `x` and, if the user named them, `hue` (the series) and `col` (the panels)."""

    points: pd.DataFrame
    """A row for each seed at each point: its level in each role, `seed`, `value`, and the point's `mean`."""
    columns: Mapping[str, str]
    """The column or grouping that has each role."""
    metric: Metric
    notes: tuple[str, ...]


def tabulate(runs: Runs, y: str | None, names: Mapping[str, str]) -> Chart:
    """Gather the metric `y` by the names that the user gave each role. Runs of different cells are never pooled."""
    columns = {role: _resolve(runs, name) for role, name in names.items()}
    if len(set(columns.values())) < len(columns):
        raise InputError(f"{' and '.join(columns)} must name different columns, but are {', '.join(columns.values())}.")
    within_a_run = [column for column in columns.values() if column not in runs.frame]
    if len(within_a_run) > 1:
        raise InputError(f"A run has no score by both {' and '.join(within_a_run)}. Plot one of them.")
    y = y or find_main_metric(runs)
    is_curve = within_a_run == [UPDATE]
    runs, metric = checks.find_metric(runs, find_main_metric(runs) if is_curve else y)
    factors = [column for column in columns.values() if column in runs.frame]
    runs = checks.check_cells(runs, factors)
    if is_curve:
        scores, metric = _read_curves(runs, y)
    elif within_a_run:
        scores = _read_groups(runs, metric, within_a_run[0])
    else:
        scores = runs.values(metric.name).to_frame("value")
    scores = scores[np.isfinite(scores["value"].astype(float))]
    if scores.empty:
        raise InputError(f"There is nothing to plot, because {explain_missing(runs, metric.name) or 'no run has it'}.")
    scores = scores.join(runs.done[factors])
    points = pd.DataFrame({role: _read_levels(scores[column]) for role, column in columns.items()})
    points["seed"] = runs.done.get("seed", runs.done.index.to_series()).loc[scores.index].to_numpy()
    points["value"] = scores["value"].to_numpy(float)
    for role, limit in MAX_LEVELS.items():
        if role in points and points[role].nunique() > limit:
            raise InputError(
                f"{role} = {columns[role]} has {points[role].nunique():,} values, and the limit is {limit}. Put it on "
                "x, or keep fewer runs with --where."
            )
    points["mean"] = _estimate_means(runs, metric, scores, points[list(columns)])
    return Chart(points, columns, metric, runs.notes)


def _resolve(runs: Runs, name: str) -> str:
    """Return the column that a user means, or else the grouping of examples, or `update`."""
    if name == "cell" and is_from_cgjax(runs.frame) and any(runs.levels("cell_name")):
        return "cell_name"
    if name not in runs.frame and runs.sources.metadata:
        others = [UPDATE, *runs.sources.groups["grouping"].unique()]
        if name in others:
            return name
        if suggest(name, [*others, *runs.frame.columns]) in {suggest(other, others) for other in others}:
            raise InputError(f"The results have no column '{name}'. {suggest(name, others)}")
    return find_column(runs, name)


def _read_curves(runs: Runs, y: str) -> tuple[pd.DataFrame, Metric]:
    """Return `update` and `value` at each curve point, indexed as its run is. A bare `em` is that of the main set."""
    curves = load_curves(runs.only(runs.frame["status"] == "done"))
    if curves.empty:
        raise InputError("These results have no learning curves. Name the store of a launch with train.curve_points.")
    column = y if y in curves else f"gen_{y}"
    if column not in curves:
        raise InputError(f"The curves have no '{y}'. {suggest(y, curves.columns.drop(['run', UPDATE]))}")
    scores = pd.DataFrame({UPDATE: curves[UPDATE], "value": curves[column]})
    return scores.set_axis(_find_rows(runs, curves["run"])), runs.metric(column.removeprefix("gen_"))


def _read_groups(runs: Runs, metric: Metric, grouping: str) -> pd.DataFrame:
    """Return the label, `examples` and `value` of each group of examples, indexed as its run is."""
    groups = runs.sources.groups
    evaluation_set, column = split_column(metric.name, groups["set"].unique())
    rows = groups[(groups["set"] == evaluation_set) & (groups["grouping"] == grouping)]
    rows = rows[rows["run"].isin(runs.done["run"])]
    if column not in rows or rows.empty:
        known = ", ".join(groups.columns[list(groups.columns).index("examples") + 1 :])
        raise InputError(f"These runs have no {metric.name} by {grouping}. Groups of examples have: {known}.")
    scores = pd.DataFrame({grouping: rows["label"], "examples": rows["examples"], "value": rows[column]})
    return scores.set_axis(_find_rows(runs, rows["run"]))


def _find_rows(runs: Runs, names: pd.Series) -> pd.Index:
    return runs.done.index[pd.Index(runs.done["run"]).get_indexer(pd.Index(names))]


def _read_levels(column: pd.Series) -> np.ndarray:
    """Return a column's values. Labels that are all numbers, as lengths are, become numbers. A gap is a level too."""
    if pd.api.types.is_string_dtype(column):
        numbers = pd.to_numeric(column, errors="coerce")
        if np.isfinite(numbers.astype(float)).all() and numbers.nunique() == column.nunique():
            return numbers.to_numpy()
    return column.astype(object).where(column.notna() & (column != ""), UNSET).to_numpy()


def _estimate_means(runs: Runs, metric: Metric, scores: pd.DataFrame, levels: pd.DataFrame) -> np.ndarray:
    """Return, for each row, the mean of its point with the interval that the report's tables give."""
    values = scores["value"].to_numpy(float)
    means: Any = np.empty(len(values), object)
    for rows in levels.groupby(list(levels.columns), sort=False).indices.values():
        if "examples" in scores:
            examples = float(scores["examples"].iloc[rows].median())
        elif UPDATE in scores:
            examples = DEFAULT_EXAMPLES
        else:
            examples = estimating.count_examples(runs.only(pd.Series(True, scores.index[rows])), metric)
        means[rows] = to_score(estimating.estimate_mean_of(values[rows], None, metric, examples), metric)
    return means
