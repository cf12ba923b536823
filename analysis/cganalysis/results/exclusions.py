"""Leaves out the stored runs that would bias an analysis: those added by a sequential rule, and tuning's losers."""

from collections.abc import Collection
from dataclasses import replace

from cganalysis.results import columns
from cganalysis.results.grouping import count_cells
from cganalysis.results.runs import Runs
from cganalysis.store.reader import ADDED
from cganalysis.store.tuning import CHOSEN, TUNED


def drop_uncounted(runs: Runs) -> Runs:
    """Leave out both kinds, but for tuning's losers if the user asked for them."""
    if not runs.keeps_tuning_losers:
        runs = keep_best_on_dev(runs)
    return drop_added_runs(runs)


def drop_added_runs(runs: Runs) -> Runs:
    """Leave out the runs that a sequential rule added, since their number depends on the scores."""
    added = columns.is_flagged(runs.frame, ADDED)
    if not (columns.is_from_cgjax(runs.frame) and added.any()):
        return runs
    return runs.only(~added).with_notes(
        f"Runs that a sequential rule added: {added.sum():,}. Only the report's section on that rule counts them, as "
        "no other interval or p would be valid with them."
    )


def keep_best_on_dev(runs: Runs, untuned: Collection[str] = ()) -> Runs:
    """Keep the winner of each search. Its tuned settings then no longer tell cells apart.

    `untuned` are cells that a grid asked for as they are, even if another grid's search has them too.
    """
    if not (columns.is_from_cgjax(runs.frame) and TUNED in runs.frame):
        return runs
    searched = runs.frame[TUNED].notna() & ~runs.frame["cell"].isin(untuned)
    if not searched.any():
        return runs
    best = runs.only(~searched | columns.is_flagged(runs.frame, CHOSEN))
    keys = {key for text in runs.frame[TUNED][searched] for key in text.split(", ")}
    other_settings = [name for name in runs.settings if name not in keys]
    combinations = best.frame.drop_duplicates([name for name in other_settings if name != "cell"])
    if len(combinations) == count_cells(best):  # Otherwise, only a tuned setting tells some cells apart.
        best = replace(best, settings=tuple(other_settings))
    return best.with_notes(
        f"Runs left out because another value of {' or '.join(sorted(keys))} did better on the dev set: "
        f"{len(runs.frame) - len(best.frame):,}. To keep them, add --where chosen=true,false."
    )
