"""Which of the cells that differ only in tuned settings the analyses use. Nothing but dev scores has a say."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.store.layout import cell_of
from cganalysis.store.searches import join_searches

TUNED, CHOSEN = "tuned", "chosen"
"""The columns of a store with tuning: a run's tuned keys, and whether its cell won its search."""
NO_SAY = ["added", "superseded"]
"""The columns that mark a run which counts for no choice."""


def searches_of(launches: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return the launches' searches. Those of one grid over the same thing are one, whichever stores they are from."""
    by_grid: dict[tuple[str, str], list[Mapping[str, Any]]] = {}
    for launch in launches:
        by_grid.setdefault((launch["grid"], launch["scale"]), []).extend(launch.get("tuning", ()))
    return [search for own in by_grid.values() for search in join_searches(own)]


def with_choices(frame: pd.DataFrame, launches: Collection[Mapping[str, Any]]) -> pd.DataFrame:
    """Set the columns `tuned` and `chosen`, if any launch has a search.

    They are empty for a cell that is in no search, or in one with no finished run. A cell that a grid asks for outside
    any search never loses, so they are empty for that too, unless it wins.
    """
    searches = searches_of(launches)
    if not searches:
        return frame
    keys, winners = dict[str, str](), set()
    for search in searches:
        ranked = ranking(search, frame)
        if len(ranked):
            keys |= dict.fromkeys(search["cells"], ", ".join(search["keys"]))
            winners.add(ranked.index[0])
    for cell in {cell for launch in launches for cell in _untuned(launch)} - winners:
        keys.pop(cell, None)
    chosen = {cell: cell in winners for cell in keys}
    columns: Any = {TUNED: frame["cell"].map(keys), CHOSEN: frame["cell"].map(chosen)}
    return frame.assign(**columns)


def _untuned(launch: Mapping[str, Any]) -> set[str]:
    """Return the cells that a launch plans outside its own searches."""
    own = (search["cells"] for search in launch.get("tuning", ()) if not search.get("earlier"))
    return set(map(cell_of, launch["runs"])).difference(*own)


def compared_runs(search: Mapping[str, Any], frame: pd.DataFrame) -> pd.DataFrame:
    """Return the runs that make a search's choice: all that are stored, whichever launch trained them.

    A seed that was run with only one of the values compares nothing, and counts only while there is no other.
    """
    rows = frame[frame["cell"].isin(search["cells"])]
    for column in rows.columns.intersection(NO_SAY):
        rows = rows[rows[column].astype(str).str.casefold() != "true"]  # It may have been read as text.
    shared = rows[rows.duplicated("seed", keep=False)]
    return shared if len(shared) else rows


def ranking(search: Mapping[str, Any], frame: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's mean dev `score` and `loss`, and its numbers of `runs` and of `failed` ones, the best first.

    A cell with a smaller fraction of failed runs always comes first, and the loss settles a tie. It is empty until some
    run has finished.
    """
    rows = compared_runs(search, frame)
    if not rows["status"].eq("done").any():
        rows = rows[:0]
    dev = rows.reindex(columns=[f"dev_{search['metric']}", "dev_loss"]).set_axis(["score", "loss"], axis=1)
    means = dev.astype(float).groupby(rows["cell"]).mean()
    means["runs"] = rows.groupby("cell").size()
    means["failed"] = dev["score"].isna().groupby(rows["cell"]).sum()
    # Means of equal counts can differ in their last bits.
    score = means["score"].round(12) * (-1 if search["higher_is_better"] else 1)
    return means.iloc[np.lexsort([means["loss"], score, means["failed"] / means["runs"]])]
