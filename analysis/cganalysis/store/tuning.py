"""Which of the cells that differ only in tuned settings the analyses use. Nothing but dev scores has a say."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

TUNED, CHOSEN = "tuned", "chosen"
"""The columns of a store with tuning: a run's tuned keys, and whether its cell won its search."""


def with_choices(frame: pd.DataFrame, launches: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Add the columns `tuned` and `chosen`, if any launch has a search. They are empty for a cell that is in none."""
    keys, chosen = dict[str, str](), set()
    for launch in launches:
        for search in launch.get("tuning", ()):
            keys |= dict.fromkeys(search["cells"], ", ".join(search["keys"]))
            chosen |= set(ranking(search, frame[frame["run"].isin(launch["runs"])]).index[:1])
    if not keys:
        return frame
    columns: Any = {TUNED: frame["cell"].map(keys), CHOSEN: frame["cell"].map({cell: cell in chosen for cell in keys})}
    return frame.assign(**columns)


def ranking(search: Mapping[str, Any], planned: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's mean dev `score` and `loss`, and its `failed` runs, with the best cell first.

    Only seeds that every cell has run count, and so not those that a sequential rule added later. A cell with fewer
    failed runs always comes first, and the loss settles a tie. It is empty until a seed has been run in every cell.
    """
    rows = planned[planned["cell"].isin(search["cells"])]
    rows = rows[rows.groupby("seed")["cell"].transform("nunique") == len(search["cells"])]
    dev = rows.reindex(columns=[f"dev_{search['metric']}", "dev_loss"]).set_axis(["score", "loss"], axis=1)
    means = dev.astype(float).groupby(rows["cell"]).mean()
    means["failed"] = dev["score"].isna().groupby(rows["cell"]).sum()
    # Means of equal counts can differ in their last bits.
    score = means["score"].round(12) * (-1 if search["higher_is_better"] else 1)
    return means.iloc[np.lexsort([means["loss"], score, means["failed"]])]
