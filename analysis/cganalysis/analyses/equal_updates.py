"""The control for a gain from N_unique. At equal exposure, more examples also mean more updates."""

from dataclasses import replace

import pandas as pd

from cganalysis.analyses.comparison import Comparison
from cganalysis.results import counted
from cganalysis.results.columns import LENGTHS
from cganalysis.results.runs import Runs
from cganalysis.results.wording import number
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

FREE = ("cell", "cell_name", "train.curve_points", *LENGTHS)
"""The columns in which a control may differ from the runs that it is for."""


class Control:
    """Looks among all the loaded runs for two of the sizes in `runs`, at one number of updates.

    It says nothing where `runs` have one N_unique, or the same updates at their least and their most. If the sizes
    have several cells each, in settings other than the length of training, there is no single control to `search` for.
    The control may come from another grid, so its test is not counted in the family of the gain.
    """

    def __init__(self, runs: Runs, metric: Metric, *, search: bool = True, paired: bool = False) -> None:
        self.metric, self.sides = metric, ("", "")
        self.comparison: Comparison | None = None
        sizes = [size for size in runs.levels("n_unique") if not isinstance(size, str)]
        ends = [set(_lengths(runs.frame[runs.frame["n_unique"] == size])) for size in sizes[:1] + sizes[-1:]]
        self.needed = len(sizes) > 1 and ends[0] != ends[1]
        self.searched = search
        if self.needed and search:
            self._search(runs, paired)

    def sentence(self, family: Family, where: str = "") -> str:
        """The sentences to set beside the gain, each after a space. `where` names the data, as in " on scan"."""
        if not self.needed:
            return ""
        opening = f" More examples also meant more updates{where}"
        if not self.searched:
            return f"{opening}, and this analysis has no equal-updates comparison to tell the two apart."
        if not self.comparison:
            return f"{opening}, and the design has no equal-updates comparison to tell the two apart."
        at = "At equal updates" + (f" ({number(self.updates)})" if self.updates else "")
        return f"{opening}. {at}, {self.comparison.sentence(family.alone(), self.metric.label, 'at', *self.sides)}"

    def _search(self, runs: Runs, paired: bool) -> None:
        """Take the widest span of sizes, and of those the longest training."""
        known = tuple(name for name in runs.settings if name in runs.sources.frame)
        loaded = replace(runs, frame=runs.sources.frame, settings=known)
        loaded = counted.fixed_sample(counted.best_on_dev(loaded, runs.levels("cell")))
        loaded = loaded.only(loaded.values(self.metric.name).notna())
        held = [name for name in known if name not in FREE]
        wanted = set(map(tuple, runs.frame[held].map(number).to_numpy()))
        kin = loaded.frame[[tuple(row) in wanted for row in loaded.frame[held].map(number).to_numpy()]]
        alike = [(length, rows) for length, rows in kin.groupby(_lengths(kin)) if rows["n_unique"].nunique() > 1]
        if not alike:
            return
        _, rows = max(
            reversed(alike), key=lambda found: found[1]["n_unique"].max() / max(found[1]["n_unique"].min(), 1)
        )
        sizes = rows["n_unique"].max(), rows["n_unique"].min()
        # A length may be set both as an exposure and as updates. Those runs are one experiment.
        rows = rows.drop_duplicates(["n_unique", "seed"]) if "seed" in rows else rows
        high, low = (replace(runs, frame=rows[rows["n_unique"] == size]) for size in sizes)
        self.comparison = Comparison.of(high, low, self.metric, paired)
        self.updates = rows.get("updates", pd.Series(0)).max()
        self.sides = f"N_unique {number(sizes[0])}", f"N_unique {number(sizes[1])}"


def _lengths(frame: pd.DataFrame) -> pd.Series:
    """Each run's planned updates, or else its example passes. Where the results give neither, all are 0."""
    known = frame.reindex(columns=["n_unique", *LENGTHS]).apply(pd.to_numeric, errors="coerce")
    return known["train.updates"].fillna(known["updates"]).fillna(known["n_unique"] * known["exposure"]).fillna(0)
