"""Leaves out the runs that a store holds, and that an ordinary analysis must not count."""

from collections.abc import Collection
from dataclasses import replace

from cganalysis.results import columns
from cganalysis.results.grouping import count_cells
from cganalysis.results.runs import Runs
from cganalysis.store.reader import ADDED
from cganalysis.store.tuning import CHOSEN, TUNED


def fixed_sample(runs: Runs) -> Runs:
    """Leave out the runs that a sequential rule added, since their number depends on the scores."""
    added = columns.is_flagged(runs.frame, ADDED)
    if not (columns.is_ours(runs.frame) and added.any()):
        return runs
    return runs.only(~added).noting(
        f"Runs that a sequential rule added: {added.sum():,}. Only the report's section on that rule counts them, as "
        "no other interval or p would be valid with them."
    )


def best_on_dev(runs: Runs, untuned: Collection[str] = ()) -> Runs:
    """Keep the winner of each search. Its tuned settings then no longer tell cells apart.

    `untuned` are cells that a grid asked for as they are, even if another grid's search has them too.
    """
    if not (columns.is_ours(runs.frame) and TUNED in runs.frame):
        return runs
    searched = runs.frame[TUNED].notna() & ~runs.frame["cell"].isin(untuned)
    if not searched.any():
        return runs
    best = runs.only(~searched | columns.is_flagged(runs.frame, CHOSEN))
    keys = {key for text in runs.frame[TUNED][searched] for key in text.split(", ")}
    rest = [name for name in runs.settings if name not in keys]
    if len(best.frame.drop_duplicates([name for name in rest if name != "cell"])) == count_cells(best):
        best = replace(best, settings=tuple(rest))
    return best.noting(
        f"Runs left out because another value of {' or '.join(sorted(keys))} did better on the dev set: "
        f"{len(runs.frame) - len(best.frame):,}. To keep them, add --where chosen=true,false."
    )
