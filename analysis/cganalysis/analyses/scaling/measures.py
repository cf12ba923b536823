"""Runs as the frame that `geometry.scaling` reads, with the measures of their manifests."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses.plots import ScatterPlot
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import describe, level_text
from cganalysis.stats.signatures import PAPER, Manifests
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric

CONTEXTS = ("n_unique", "contexts", "k")
EPISODES = ("episodes", "select.budget")
COUNTS = (*CONTEXTS, *EPISODES, "select.n_unique")
MEAN = "mean distance"
MARKS = "A mark is a run, and a line joins the means of a curve's cells."
ABLATIONS = {
    "atoms alone": "radius_mean_atoms",
    "pairs alone": "radius_mean_pairs",
    "no distractors": "radius_mean_task",
    "no instruction": "radius_mean_layout",
}
"""The mean distance under narrower contexts."""
COLUMNS = {"episodes": "episodes", "N_unique": "n_unique", "pair coverage": "coverage", "signatures": "signatures"}
COLUMNS |= {"radius": "radius", "D_eff": "d_eff", MEAN: "radius_mean", **ABLATIONS}


def error_frame(
    runs: RunSubset, metric: Metric, curves: Sequence[str], name: Callable[[str, Any], str], seen: str = ""
) -> pd.DataFrame:
    """The runs that have the metric, with their error, counts and curve. `name` words a level of a `curves` column."""
    runs = runs.only(runs.values(metric.name).notna())
    frame, contexts = runs.frame, next(column for column in CONTEXTS if column in runs.frame)
    found = frame.filter(["run", "seed"]).assign(error=1 - metric.oriented(runs.values(metric.name)))
    found["contexts"] = found["episodes"] = runs.values(contexts)
    for column in reversed(EPISODES):
        found["episodes"] = runs.values(column).fillna(found["episodes"])
    for key, columns in (("curve", curves), ("method", [column for column in curves if column not in COUNTS])):
        rows = (levels.dropna().items() for _, levels in frame.filter(list(columns)).iterrows())
        found[key] = [", ".join(name(str(column), level) for column, level in row) for row in rows]
    found["seen_error"] = 1 - metric.oriented(runs.values(seen or f"seen_{metric.name}"))
    # `examples` counts the whole of the main evaluation set.
    if "[" not in metric.name and not metric.name.startswith(("test_", "seen_")):
        found["trials"] = runs.values("examples")
    flags = frame.reindex(columns=["radius_saturated"])["radius_saturated"]
    return found.assign(saturated=flags.astype(str).str.lower().isin(["true", "1", "1.0"]))


def measured_frame(runs: RunSubset, metric: Metric, curves: list[str]) -> pd.DataFrame:
    """The `error_frame` in the order of its curves, with a column for every measure."""
    runs = replace(runs, frame=pd.concat(each.done for each in runs.parts([c for c in curves if c in runs.frame])))
    frame, stores = error_frame(runs, metric, curves, _name), runs.sources.store_of
    frame = frame.assign(**{name: runs.values(name) for name in (*COLUMNS.values(), "dimension") if name not in frame})
    if all(run in stores for run in frame["run"]):
        measures = [stores[run].manifest_measures(run) for run in frame["run"]]
        if all(PAPER.keys() <= one.keys() for one in measures):
            frame["signatures"] = Manifests(measures).signatures(PAPER)
        if all("nearest" in one for one in measures):
            frame["nearest"] = pd.Series([(one["nearest_rows"], one["nearest"]) for one in measures], frame.index)
    return frame


def scatter(frame: pd.DataFrame, measure: str, shares: pd.Series, label: str) -> ScatterPlot:
    """Each run's share against one of the measures."""
    x = metrics.describe(COLUMNS[measure])._replace(label=measure)
    cells = frame.groupby(["contexts", "episodes"]).ngroup()
    return ScatterPlot(
        frame[["curve"]].assign(cell=cells, x=x.scale * frame[x.name], y=100 * shares), x, Metric("y", label)
    )


def _name(setting: str, level: Any) -> str:
    """A level as part of a curve's name. A number comes with its setting's name."""
    return level_text(setting, level) if isinstance(level, str) else describe([setting], [level])
