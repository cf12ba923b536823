"""Which metrics a table of runs has, which of them to show first, and why one is missing."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from cganalysis.io.errors import suggest
from cganalysis.results import columns
from cganalysis.results.columns import LENGTH_UNIT
from cganalysis.results.runs import Runs
from cganalysis.store import metrics
from cganalysis.store.metrics import Metric


def find_main_metric(runs: Runs, preferred: str = "em") -> str:
    """Return the name of the task's main metric, or `preferred` if the task declares that.

    Exact match is only the default, and so does not displace a task's own main metric.
    """
    if not columns.is_from_cgjax(runs.sources.frame):
        return columns.find_main_score(runs.sources.frame, preferred)
    mains = [task[0].name if task else preferred for task in runs.tasks]
    others = [metric.name for task in runs.tasks for metric in task if metric.name != "em"]
    if not mains or preferred in (*mains, *others):
        return preferred
    return mains[0]


def list_measured(runs: Runs) -> list[str]:
    """Return the columns that were measured, not set: the main metric, then the other proportions, then the rest."""
    main = find_main_metric(runs)
    skipped = {*runs.settings, *columns.BOOKKEEPING}
    names = [name for name in runs.frame.select_dtypes("number").columns if name not in skipped]
    if columns.is_from_cgjax(runs.frame):
        names = [name for name in names if not name.startswith(columns.SECTIONS)]

    def rank(name: str) -> int:
        if name == main:
            return 0
        return 1 if runs.metric(name).is_share and "coverage" not in name else 2

    return sorted(names, key=rank) or [main]


@lru_cache(maxsize=16)
def find_manifest_columns(runs: Runs) -> frozenset[str]:
    """Return the columns that describe a run's manifest, and not what it learned."""
    names: set[str] = set()
    if LENGTH_UNIT in runs.frame:
        names.update(name for name in runs.frame.columns if columns.MANIFEST_STATISTIC.fullmatch(name))
    for run in runs.frame["run"].tolist():
        names.update(runs.sources.records.get(run, {}).get("manifest", ()))
    return frozenset(names)


@lru_cache(maxsize=16)
def choose_metric(runs: Runs) -> Metric:
    """Return what to show when no analysis names a metric: the first score that is there and is not always zero."""
    measured = list_measured(runs)
    # A benchmark that has a semantic exact match is scored by that, and not by the literal one.
    candidates = ["sem", *measured] if LENGTH_UNIT in runs.frame else measured
    present = [name for name in candidates if has_metric(runs, name)]
    main, of_manifest = find_main_metric(runs), find_manifest_columns(runs)
    for name in present:
        is_score = name == main or (runs.metric(name).is_share and name not in of_manifest)
        if is_score and runs.values(name).any():
            return runs.metric(name)
    return runs.metric((present or measured)[0])


def has_metric(runs: Runs, metric: str) -> bool:
    """Return whether any finished run has a value of the metric."""
    return not np.isnan(runs.array(metric)).all()


def may_be_proportion(runs: Runs, metric: Metric) -> bool:
    """A store says which of its metrics are proportions. Another trainer's column may be one under any name."""
    return metric.is_share or not columns.is_from_cgjax(runs.frame)


def explain_missing(runs: Runs, metric: str, by: Iterable[str] = ()) -> str:
    """Say why these runs give no statistic of the metric by those columns. The text is empty if they give one."""
    if runs.done.empty:
        return "every run failed" if len(runs.frame) else "the results have no such run"
    for column in by:
        if not runs.levels(column):
            return f"these runs have no {column}"
    if has_metric(runs, metric):
        return ""
    column, grouping, labels = metrics.parse(metric)
    hint = "" if column in runs.done else suggest(column, list_measured(runs))
    if grouping and not hint:
        groups = runs.sources.groups
        known = groups["label"][groups["grouping"] == grouping].unique().tolist()
        unknown = [name for name in labels if name not in known]
        if known and unknown:
            hint, metric = suggest(unknown[0], known), f"{grouping} '{unknown[0]}'"
    return f"these runs have no {metric} ({hint})" if hint.startswith("Did") else f"these runs have no {metric}"
