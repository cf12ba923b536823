"""Turns arrays and data frames into the finite scores of each cell, lined up by seed."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float

from cganalysis.stats.estimates import ROUNDING, CannotEstimate, estimator, label

Sample: TypeAlias = Sequence[float] | Float[np.ndarray, " seed"] | pd.Series
"""One cell's scores. A Series is indexed by seed; otherwise the position stands for the seed."""

UNSET = "unset"


def drop_missing(sample: Sample) -> Float[np.ndarray, " seed"]:
    """Return the scores without any that are missing."""
    values = np.asarray(sample, float)
    finite = np.isfinite(values)
    if not finite.any():
        raise CannotEstimate("a cell has no finished run")
    return values[finite]


def align_by_seed(samples: Sequence[Sample]) -> Float[np.ndarray, "seed cell"]:
    """Return the scores of the seeds that have one in every sample, with a column for each sample."""
    series = [sample for sample in samples if isinstance(sample, pd.Series)]
    if len(series) == len(samples) and not all(sample.index.equals(series[0].index) for sample in series):
        if not all(sample.index.is_unique for sample in series):
            raise CannotEstimate("a seed occurs twice in one cell")
        table = pd.concat(series, axis=1).to_numpy(float)
    elif len({len(sample) for sample in samples}) > 1:
        raise CannotEstimate("the cells have different numbers of runs and no seeds to pair them by")
    else:
        table = np.column_stack([np.asarray(sample, float) for sample in samples])
    complete = np.isfinite(table).all(axis=1)
    if not complete.any():
        raise CannotEstimate("no seed finished in every cell")
    return table[complete]


def exceeds_rounding(spread: float, values: np.ndarray) -> bool:
    """Return whether a spread is real variation, and not just the floating-point error of these values."""
    return bool(spread > ROUNDING * np.abs(values).max())


@estimator
def by_seed(frame: pd.DataFrame, metric: str, factors: Sequence[str]) -> pd.DataFrame:
    """Pivot a table of runs to the values of `metric`, with a row a seed and a column for each cell of `factors`.

    A failed or missing run is NaN, and several factors give a MultiIndex. A factor's missing value is the level
    `unset`. With no `seed` column, no two runs share a row.
    """
    for name in (metric, *factors):
        if name not in frame:
            raise CannotEstimate(f"there is no column '{name}'")
    scores = pd.to_numeric(frame[metric], errors="coerce").to_numpy(float, na_value=np.nan)
    kept = np.isfinite(scores)
    if not kept.any():
        raise CannotEstimate(f"no run has a value of {metric}")
    seeds = frame["seed"].to_numpy()[kept] if "seed" in frame else np.arange(kept.sum())
    if pd.isna(seeds).any():
        raise CannotEstimate("some runs have no seed")
    rows, seed_names = pd.factorize(seeds, sort=True)
    codes, levels = zip(*(_factorize(frame[name].to_numpy()[kept]) for name in factors), strict=True)
    cells, columns = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    header: pd.Index = pd.MultiIndex(levels, cells.T.tolist(), names=list(factors), verify_integrity=False)
    if len(factors) == 1:
        header = pd.Index(levels[0], name=factors[0])
    places = rows * len(cells) + columns.ravel()
    counts = np.bincount(places)
    if counts.max() > 1:
        row, column = divmod(int(counts.argmax()), len(cells))
        raise CannotEstimate(
            f"seed {label(seed_names[row])} occurs {counts.max()} times where {', '.join(factors)} = "
            f"{label(header[column])}: those runs are duplicates, or differ in some other setting"
        )
    table = np.full((len(seed_names), len(cells)), np.nan)
    table.flat[places] = scores[kept]
    return pd.DataFrame(table, pd.Index(seed_names, name="seed"), header)


def average_cells(table: Float[np.ndarray, "seed cell"]) -> Float[np.ndarray, " cell"]:
    if np.isnan(table).all(axis=0).any():
        raise CannotEstimate("a cell has too few finished runs")
    return np.nanmean(table, axis=0)


def read_doses(levels: pd.Index) -> Float[np.ndarray, " level"]:
    """Return the levels as positive numbers, so that their logarithms can be taken."""
    values = pd.to_numeric(levels.to_series(), errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        raise CannotEstimate(f"{levels.name} is not a number in every run")
    if values.min() <= 0:
        raise CannotEstimate(f"{levels.name} = {label(values.min())} has no logarithm")
    return values


def _factorize(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return each value's place among the sorted levels, and the levels. A missing value is the last, `unset`."""
    codes, levels = pd.factorize(values, sort=True)
    if (codes >= 0).all():
        return codes, levels.tolist()
    return np.where(codes < 0, len(levels), codes), [*levels.tolist(), UNSET]
