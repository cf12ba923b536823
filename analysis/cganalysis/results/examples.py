"""A cell's scores on each evaluation example. Only a store has them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cganalysis.results.runs import Runs
from cganalysis.stats.sampling import ItemScores
from cganalysis.store.metrics import split_column

LIMIT = "data.eval_limit"


def is_sampled(runs: Runs) -> bool:
    """Whether some run was scored on a sample of its main evaluation set."""
    return LIMIT in runs.done and bool((runs.values("examples") >= runs.values(LIMIT)).any())


def is_stored(runs: Runs) -> bool:
    return "run" in runs.done and all(run in runs.sources.store_of for run in runs.done["run"])


def sampled_scores(cell: Runs, column: str, grouping: str = "", labels: Sequence[str] = ()) -> ItemScores | None:
    """Return what each example adds to a score, from which `stats.sampling` finds the noise of having sampled them.

    The result is None if the whole set was scored, or if the examples' scores are not at hand.
    """
    if np.isnan(cell.array(LIMIT)).all() or not is_stored(cell):
        return None
    contributions = {}
    for run, seed in zip(cell.done["run"], cell.done["seed"], strict=True):
        sets = cell.sources.records[run]["scores"]
        set_name, score = split_column(column, sets)
        if set_name not in sets:
            return None
        arrays = cell.sources.store_of[run].example_scores(run, set_name)
        if score not in arrays:
            return None
        included = np.ones(len(arrays[score]))
        if grouping:
            codes = np.flatnonzero(np.isin(sorted(sets[set_name]["groups"].get(grouping, ())), labels))
            included = np.where(np.isin(arrays.get(f"group_{grouping}", -1), codes), included, 0)
        # A group's score and a loss are ratios of two means over the examples, so the ratio is linearized.
        numerators = included * arrays[score]
        denominators = included * arrays["tokens"] if score == "loss" else included
        if denominators.any():
            ratio = numerators.sum() / denominators.sum()
            contributions[seed] = (numerators - ratio * denominators) / denominators.mean()
    if not contributions:
        return None
    # The sample is spread over the whole set, so its last example is close to the set's end.
    places = arrays.get("places", arrays["rows"])
    sampled_fraction = len(places) / (places.max() + 1)
    categories = arrays.get("group_category", np.zeros(len(arrays["rows"])))
    scores = pd.DataFrame(np.array(list(contributions.values())), list(contributions))
    return ItemScores(scores, categories, sampled_fraction, sets[set_name]["set"])
