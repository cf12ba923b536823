"""The scaling analysis of a table of runs: power laws, curve collapse, the two-way ablation and saturation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cganalysis.geometry.collapse import Collapse, collapse
from cganalysis.geometry.powerlaw import MIN_LEVELS, PowerLaw, power_law
from cganalysis.geometry.transfer import binomial_interval
from cganalysis.stats.contrasts import mean
from cganalysis.stats.estimates import CannotEstimate, Estimate, Interval, Maybe, NotEstimable, estimator, label
from cganalysis.stats.intervals import DEFAULT_EXAMPLES

CELL = ["curve", "contexts", "episodes"]
HIGH_SEEN_ERROR = 0.05
FLAT = 0.01
"""A change in error, for a doubling of the episodes, that is too small to matter."""


@dataclass(frozen=True)
class Cell:
    curve: str
    contexts: float
    episodes: float
    error: Maybe[Estimate]
    """The mean error, with its interval over seeds."""
    binomial: Maybe[Interval]
    """The uncertainty from the size of the evaluation set, which all seeds share."""


@dataclass(frozen=True)
class Scaling:
    cells: list[Cell]
    laws: dict[str, Maybe[PowerLaw]]
    collapse: Maybe[Collapse]
    more_repeats: Maybe[Estimate]
    """The change in error for a doubling of the episodes on the same number of contexts."""
    more_contexts: Maybe[Estimate]
    """The same for a doubling of the contexts, with the same number of episodes."""
    saturation: Maybe[list[str]]
    """Signs that seen error is not yet at its floor, so that coverage is not what limits unseen error."""


@estimator
def scaling(runs: pd.DataFrame, axes: Mapping[str, pd.Series]) -> Scaling:
    """Fit power laws, test for collapse and run the two-way ablation on a table with a row for each run.

    `runs` has the columns `error` and `contexts`, and any of `episodes`, `curve`, `seed`, `seen_error` and `trials`.
    `axes` holds what error is set against, with the same index. Runs without an error are left out. The ablation
    compares the cells of a curve, or those of a `method` if curves are also told apart by their counts.
    """
    runs = runs[runs["error"].notna()]
    runs = runs.assign(curve=runs.get("curve", ""), episodes=runs.get("episodes", runs["contexts"]))
    runs = runs.assign(method=runs.get("method", runs["curve"]))
    if runs.empty:
        raise CannotEstimate("no run has a score")
    if not (runs[CELL[1:]] > 0).all(axis=None):
        raise CannotEstimate("some runs have no positive count of contexts or episodes")
    cells = runs.groupby(CELL, dropna=False)
    runs = runs.assign(seed=runs["seed"] if "seed" in runs else cells.cumcount())
    twice = runs.duplicated([*CELL, "seed"])
    if twice.any():
        run = runs[twice].iloc[0]
        raise CannotEstimate(
            f"seed {label(run['seed'])} occurs twice on one curve with {label(run['contexts'])} contexts and "
            f"{label(run['episodes'])} episodes: those runs are duplicates, or differ in some other setting"
        )
    values = {name: axis[runs.index].to_numpy(float) for name, axis in axes.items()}
    few = NotEstimable(f"a power law with a floor needs {MIN_LEVELS} cells, and there are {cells.ngroups}")
    return Scaling(
        [_summarize_cell(cell) for _, cell in cells],
        {
            name: power_law(x, runs["error"], runs["seed"]) if cells.ngroups >= MIN_LEVELS else few
            for name, x in values.items()
        },
        collapse(values, runs["error"], cells.ngroup(), pd.factorize(runs["curve"])[0], runs["seed"]),
        _estimate_change_per_doubling(runs, "error", "episodes", "contexts"),
        _estimate_change_per_doubling(runs, "error", "contexts", "episodes"),
        _find_signs_of_no_saturation(runs),
    )


def _summarize_cell(runs: pd.DataFrame) -> Cell:
    first, error = runs.iloc[0], float(runs["error"].mean())
    binomial: Maybe[Interval] = NotEstimable("the number of evaluation contexts is not known")
    trials = DEFAULT_EXAMPLES
    if "trials" in runs and (runs["trials"] >= 1).all():
        trials = int(runs["trials"].min())
        binomial = binomial_interval(error, trials)
    over_seeds = mean(runs["error"], examples=trials)
    return Cell(first["curve"], float(first["contexts"]), float(first["episodes"]), over_seeds, binomial)


def _estimate_change_per_doubling(runs: pd.DataFrame, metric: str, varied: str, fixed: str) -> Maybe[Estimate]:
    """Return the mean over seeds of the metric's slope on log2 `varied`, among runs that differ in nothing else."""
    steps = pd.Series(np.log2(runs[varied].to_numpy(float)), runs.index)
    steps -= steps.groupby([runs[name] for name in ("seed", "method", fixed)], dropna=False).transform("mean")
    spread = (steps**2).groupby(runs["seed"]).sum()
    varies = spread > 1e-12
    if not varies.any():
        return NotEstimable(f"no two cells differ only in their {varied}")
    return mean((steps * runs[metric]).groupby(runs["seed"]).sum()[varies] / spread[varies], share=False)


def _find_signs_of_no_saturation(runs: pd.DataFrame) -> Maybe[list[str]]:
    if "seen_error" not in runs or runs["seen_error"].isna().all():
        return NotEstimable("the runs have no score on seen contexts")
    runs = runs[runs["seen_error"].notna()]
    signs = []
    means = runs.groupby(CELL, dropna=False)["seen_error"].mean()
    high = int((means > HIGH_SEEN_ERROR).sum())
    if high:
        signs.append(f"it is above {HIGH_SEEN_ERROR:.0%} in {high} of {len(means)} cells, up to {means.max():.1%}")
    rank = runs.groupby(["method", "contexts"], dropna=False)["episodes"].rank("dense", ascending=False)
    last = _estimate_change_per_doubling(runs[rank <= 2], "seen_error", "episodes", "contexts")
    if isinstance(last, Estimate) and last.value < -FLAT and (last.sign or not last.interval):
        signs.append(f"at the most repeats it still falls by {-100 * last.value:.1f} points for each doubling")
    return signs
