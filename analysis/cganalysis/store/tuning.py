"""Chooses the winner of each hyperparameter search.

A search is a set of cells that differ only in tuned settings. Their dev scores alone choose the one to analyse.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cganalysis.store.layout import cell_of

if TYPE_CHECKING:
    import pandas as pd

TUNED, CHOSEN = "tuned", "chosen"
"""The columns of a store with tuning: a run's tuned keys, and whether its cell won its search."""
UNCOUNTED = ["added", "superseded"]
"""The columns that mark a run which counts for no choice."""


def list_searches(launches: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the launches' searches. Those of one grid over the same thing are one, whichever stores they are from."""
    by_grid: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for launch in launches:
        by_grid.setdefault((launch["grid"], launch["scale"]), []).extend(launch.get("tuning", ()))
    return [search for own in by_grid.values() for search in _join_searches(own)]


def list_subjects(search: Mapping[str, Any]) -> set[str]:
    """Return the search's cells, and the hash of what they have in common. Searches that share one are rivals."""
    return {*search["cells"], *search.get("of", ())}


def _join_searches(searches: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Make one search of those that tune the same keys of the same thing, by the same score, over other values."""
    joined: dict[int, dict[str, Any]] = {}
    index_of: dict[tuple[str, str], int] = {}  # Which of `joined` has a subject, for each kind of search.
    for index, search in enumerate(searches):
        kind = repr((sorted(search["keys"]), search["metric"]))
        rivals = sorted({index_of[kind, name] for name in list_subjects(search) if (kind, name) in index_of})
        parts = [*(joined.pop(rival) for rival in rivals), search]
        joined[index] = dict(search)
        for key in ("cells", "of"):
            joined[index][key] = list(dict.fromkeys(name for part in parts for name in part.get(key, ())))
        index_of |= {(kind, name): index for name in list_subjects(joined[index])}
    return list(joined.values())


def with_choices(frame: "pd.DataFrame", launches: Collection[Mapping[str, Any]]) -> "pd.DataFrame":
    """Set the columns `tuned` and `chosen`, if any launch has a search.

    They are empty for a cell that is in no search, or in one with no finished run. A cell that a grid asks for outside
    any search never loses, so they are empty for that too, unless it wins.
    """
    searches = list_searches(launches)
    if not searches:
        return frame
    keys: dict[str, str] = {}
    winners = set()
    for search in searches:
        ranked = rank_cells(search, frame)
        if len(ranked):
            keys |= dict.fromkeys(search["cells"], ", ".join(search["keys"]))
            winners.add(ranked.index[0])
    for cell in {cell for launch in launches for cell in _find_untuned_cells(launch)} - winners:
        keys.pop(cell, None)
    chosen = {cell: cell in winners for cell in keys}
    columns: Any = {TUNED: frame["cell"].map(keys), CHOSEN: frame["cell"].map(chosen)}
    return frame.assign(**columns)


def _find_untuned_cells(launch: Mapping[str, Any]) -> set[str]:
    """Return the cells that a launch plans outside its own searches."""
    own = (search["cells"] for search in launch.get("tuning", ()) if not search.get("earlier"))
    return set(map(cell_of, launch["runs"])).difference(*own)


def select_compared_runs(search: Mapping[str, Any], frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return the runs that make a search's choice: all that are stored, whichever launch trained them.

    A seed that was run with only one of the values compares nothing, and counts only while there is no other.
    """
    rows = frame[frame["cell"].isin(search["cells"])]
    for column in rows.columns.intersection(UNCOUNTED):
        rows = rows[rows[column].astype(str).str.casefold() != "true"]  # It may have been read as text.
    shared = rows[rows.duplicated("seed", keep=False)]
    return shared if len(shared) else rows


def rank_cells(search: Mapping[str, Any], frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return each cell's mean dev `score` and `loss`, and its numbers of `runs` and of `failed` ones, the best first.

    A cell with a smaller fraction of failed runs always comes first, and the loss settles a tie. It is empty until some
    run has finished.
    """
    rows = select_compared_runs(search, frame)
    if not rows["status"].eq("done").any():
        rows = rows[:0]
    dev = rows.reindex(columns=[f"dev_{search['metric']}", "dev_loss"]).set_axis(["score", "loss"], axis=1)
    means = dev.astype(float).groupby(rows["cell"]).mean()
    means["runs"] = rows.groupby("cell").size()
    means["failed"] = dev["score"].isna().groupby(rows["cell"]).sum()
    # Means of equal counts can differ in their last bits.
    score = means["score"].round(12)
    lower_is_better = -score if search["higher_is_better"] else score
    failed_fraction = means["failed"] / means["runs"]
    return means.iloc[np.lexsort([means["loss"], lower_is_better, failed_fraction])]  # The last key sorts first.
