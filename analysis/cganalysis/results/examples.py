"""A cell's scores on each evaluation example. Only a store has them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cganalysis.results.runs import Runs
from cganalysis.stats.sampling import ItemScores
from cganalysis.store.metrics import set_of

LIMIT = "data.eval_limit"


def is_sampled(runs: Runs) -> bool:
    """Whether some run was scored on a sample of its main evaluation set."""
    return LIMIT in runs.done and bool((runs.values("examples") >= runs.values(LIMIT)).any())


def is_stored(runs: Runs) -> bool:
    return "run" in runs.done and all(run in runs.sources.store_of for run in runs.done["run"])


def sampled_scores(cell: Runs, column: str, grouping: str = "", labels: Sequence[str] = ()) -> ItemScores | None:
    """Return what each example adds to a score, for the noise of their choice. None if that is none, or unknown.

    A group's score and a loss are ratios of two means over the examples, so they are made linear first.
    """
    if not (len(cell.done) and is_stored(cell) and cell.levels(LIMIT)):
        return None
    rows, arrays, scored = {}, None, None
    for run, seed in zip(cell.done["run"], cell.done["seed"], strict=True):
        sets = cell.sources.records[run]["scores"]
        name, score = set_of(column, sets)
        if name not in sets or score not in (arrays := cell.sources.store_of[run].example_scores(run, name)):
            return None
        scored, counted = sets[name], np.ones(len(arrays[score]))
        if grouping:
            members = np.flatnonzero(np.isin(sorted(scored["groups"].get(grouping, ())), labels))
            counted = counted * np.isin(arrays.get(f"group_{grouping}", -1), members)
        top, bottom = counted * arrays[score], counted * (arrays["tokens"] if score == "loss" else 1)
        if bottom.any():
            rows[seed] = (top - top.sum() / bottom.sum() * bottom) / bottom.mean()
    if not (rows and arrays and scored):
        return None
    # The sample is spread over the whole set, so its last example is close to the set's end.
    places = arrays.get("places", arrays["rows"])
    sampled = len(places) / (places.max() + 1)
    categories = arrays.get("group_category", np.zeros(len(arrays["rows"])))
    return ItemScores(pd.DataFrame(np.array([*rows.values()]), list(rows)), categories, sampled, scored["set"])
