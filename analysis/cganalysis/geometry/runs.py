"""Results as the frame that the scaling analysis reads, for the command and the report."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from cganalysis.store import metrics

CONTEXTS = ("n_unique", "contexts", "k")
EPISODES = ("episodes", "select.budget")
COUNTS = (*CONTEXTS, *EPISODES, "select.n_unique")


def scaling_runs(
    frame: pd.DataFrame,
    metric: str,
    curves: Sequence[str],
    numbers: Callable[[str], pd.Series],
    name: Callable[[str, Any], str],
    seen: str = "",
) -> pd.DataFrame:
    """`numbers` reads a column of `frame`, and `name` words a column's level. Some column must count the contexts."""
    contexts = next(column for column in CONTEXTS if column in frame)
    runs = frame.filter(["run", "seed"]).assign(error=1 - numbers(metric), contexts=numbers(contexts))
    runs["episodes"] = runs["contexts"]
    for column in reversed(EPISODES):
        if column in frame:
            runs["episodes"] = numbers(column).fillna(runs["episodes"])
    for key, columns in (("curve", curves), ("method", [column for column in curves if column not in COUNTS])):
        rows = (levels.dropna().items() for _, levels in frame.filter(list(columns)).iterrows())
        runs[key] = [", ".join(name(str(column), level) for column, level in row) for row in rows]
    if (seen := seen or f"seen_{metric}") in frame:
        runs["seen_error"] = 1 - numbers(seen)
    # `examples` counts the whole of the main evaluation set.
    if "examples" in frame and not metrics.parse(metric).grouping and not metric.startswith(("test_", "seen_")):
        runs["trials"] = numbers("examples")
    flags = frame.reindex(columns=["radius_saturated"])["radius_saturated"]
    return runs.assign(saturated=flags.astype(str).str.lower().isin(["true", "1", "1.0"]))
