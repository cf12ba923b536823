"""The control for a gain from N_unique. At equal exposure, more examples also mean more updates."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from cganalysis.analyses.comparison import Comparison
from cganalysis.results import exclusions
from cganalysis.results.columns import LENGTHS, find_varying
from cganalysis.results.runs import Runs
from cganalysis.results.sources import Sources
from cganalysis.results.wording import format_number
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

MAY_DIFFER = ("cell", "cell_name", "train.curve_points", "train.curve_spacing", *LENGTHS)
"""The columns in which a control may differ from the runs that it is for."""


@dataclass(frozen=True)
class EqualUpdatesControl:
    """What the loaded runs say about a gain from N_unique when the number of updates is held equal."""

    needed: bool
    """Whether the largest N_unique had other updates than the smallest."""
    searched: bool = False
    """Whether the loaded runs were searched for a control."""
    comparison: Comparison | None = None
    """The control, if one was found: the larger N_unique minus the smaller, at the same number of `updates`."""
    sizes: tuple[float, float] = (0, 0)
    """The larger N_unique of the comparison, and the smaller."""
    updates: float = 0

    def write_sentence(self, family: Family, where: str = "") -> str:
        """Return the sentences that follow the gain's, after a space. `where` names the data, as in " on scan"."""
        if not self.needed:
            return ""
        opening = f" More examples also meant more updates{where}"
        if not self.searched:
            return f"{opening}, and this analysis has no equal-updates comparison to tell the two apart."
        if not self.comparison:
            return f"{opening}, and the design has no equal-updates comparison to tell the two apart."
        at = f"At equal updates ({format_number(self.updates)})" if self.updates else "At equal updates"
        larger, smaller = (f"N_unique {format_number(size)}" for size in self.sizes)
        # The control may come from another grid, so its test is not counted in the family of the gain.
        finding = self.comparison.write_sentence(
            family.for_separate_test(), self.comparison.metric.label, "at", larger, smaller
        )
        return f"{opening}. {at}, {finding}"


def find_control(runs: Runs, metric: Metric, *, search: bool = True, paired: bool = False) -> EqualUpdatesControl:
    """Look among all the loaded runs for two of the sizes in `runs`, at one number of updates.

    Of several, take the widest span of sizes, and then the longest training. If the sizes have several cells each, in
    settings other than the length of training, there is no single control to `search` for.
    """
    sizes = [size for size in runs.levels("n_unique") if not isinstance(size, str)]
    if len(sizes) < 2:
        return EqualUpdatesControl(needed=False)
    lengths = _find_lengths(runs.frame)
    lengths_at_smallest = set(lengths[runs.frame["n_unique"] == sizes[0]])
    lengths_at_largest = set(lengths[runs.frame["n_unique"] == sizes[-1]])
    if lengths_at_smallest == lengths_at_largest:
        return EqualUpdatesControl(needed=False)
    if not search:
        return EqualUpdatesControl(needed=True)
    candidates = _find_matching_runs(runs, metric)
    longest_first = [rows for _, rows in candidates.groupby(_find_lengths(candidates))][::-1]
    usable = [rows for rows in longest_first if rows["n_unique"].nunique() > 1]
    if not usable:
        return EqualUpdatesControl(needed=True, searched=True)
    rows = max(usable, key=lambda rows: rows["n_unique"].max() / max(rows["n_unique"].min(), 1))
    if "seed" in rows:  # A length may be set both as an exposure and as updates. Those runs are one experiment.
        rows = rows.drop_duplicates(["n_unique", "seed"])
    ends = rows["n_unique"].max(), rows["n_unique"].min()
    high, low = (replace(runs, frame=rows[rows["n_unique"] == size]) for size in ends)
    updates = rows["updates"].max() if "updates" in rows else 0
    comparison = Comparison.of(high, low, metric, paired=paired)
    return EqualUpdatesControl(needed=True, searched=True, comparison=comparison, sizes=ends, updates=updates)


def _find_matching_runs(runs: Runs, metric: Metric) -> pd.DataFrame:
    """Return the loaded runs that count, have the metric, and differ from one of `runs` only where a control may."""
    settings = tuple(name for name in runs.settings if name in runs.sources.frame)
    held = ("dataset", *(name for name in _list_varying(runs.sources, settings) if name not in MAY_DIFFER))
    loaded = replace(runs, frame=runs.sources.frame, settings=settings)
    loaded = exclusions.drop_added_runs(exclusions.keep_best_on_dev(loaded, runs.levels("cell")))
    is_alike = _make_loaded_keys(runs.sources, held).isin(set(_make_row_keys(runs.frame, held)))
    return loaded.only(is_alike & loaded.values(metric.name).notna()).frame


@lru_cache(maxsize=4)
def _list_varying(sources: Sources, settings: tuple[str, ...]) -> list[str]:
    return find_varying(sources.frame, settings)


@lru_cache(maxsize=4)
def _make_loaded_keys(sources: Sources, columns: tuple[str, ...]) -> pd.Series:
    return _make_row_keys(sources.frame, columns)


def _make_row_keys(frame: pd.DataFrame, columns: tuple[str, ...]) -> pd.Series:
    """Return a key for each row. Rows with the same values in the columns have the same key."""
    texts = []
    for column in columns:
        codes, levels = pd.factorize(frame[column], use_na_sentinel=False)
        texts.append(np.array([format_number(level) for level in levels], object)[codes])
    return pd.Series(["\n".join(row) for row in zip(*texts, strict=True)], frame.index, dtype=object)


def _find_lengths(frame: pd.DataFrame) -> pd.Series:
    """Return each run's planned updates, or else its example passes. Where the results give neither, all are 0."""

    def read(column: str) -> np.ndarray:
        if column not in frame:
            return np.full(len(frame), np.nan)
        return np.asarray(pd.to_numeric(frame[column].to_numpy(), errors="coerce"), float)

    lengths = read("train.updates")
    for fallback in (read("updates"), read("n_unique") * read("exposure"), 0):
        lengths = np.where(np.isnan(lengths), fallback, lengths)
    return pd.Series(lengths, frame.index)
