"""The noise that comes from scoring a sample of the evaluation set, which more seeds do not reduce."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cganalysis.stats.estimates import ALPHA, AnEstimate, Interval


class ItemScores(NamedTuple):
    """A cell's scores on each example of a sample that is stratified by category."""

    scores: pd.DataFrame
    """A row for each seed, and a column for each example."""
    categories: np.ndarray
    sampled: float
    """The share of the whole set that the sample is."""
    name: str = ""
    """Equal for cells that were scored on the same examples."""


def item_margin(cells: Sequence[ItemScores], weights: Sequence[float], *, paired: bool = False) -> float:
    """Return the half-width at 95% that the choice of examples gives to a weighted sum of the cells' means.

    Cells that were scored on the same examples are combined example by example, so what they share cancels.
    """
    squared = 0.0
    for name in dict.fromkeys(cell.name for cell in cells):
        own = [(weight, cell) for weight, cell in zip(weights, cells, strict=True) if cell.name == name]
        terms, first = [weight * cell.scores for weight, cell in own], own[0][1]
        tables = [term.to_numpy() for term in ([sum(terms[1:], terms[0]).dropna()] if paired else terms)]
        codes, sizes = np.unique(first.categories, return_inverse=True, return_counts=True)[1:]
        if (df := len(codes) - len(sizes)) < 1:
            codes, sizes, df = np.zeros_like(codes), np.array([len(codes)]), max(len(codes) - 1, 1)
        profile, noise = np.zeros(len(codes)), 0.0
        for table in tables:
            centred = table - np.array([np.bincount(codes, row) / sizes for row in table])[:, codes]
            profile += centred.mean(axis=0)
            noise += centred.var(axis=0, ddof=1).sum() / len(table) if len(table) > 1 else 0
        between_items = max(float(profile @ profile - noise), 0) / df
        squared += stdtrit(df, 1 - ALPHA / 2) ** 2 * between_items / len(codes) * (1 - first.sampled)
    return math.sqrt(squared)


def with_item_margin(estimate: AnEstimate, margin: float) -> AnEstimate:
    """Give an estimate over seeds a second interval, which adds the `item_margin` of the same cells."""
    if not (margin and isinstance(estimate.interval, Interval)):
        return estimate
    return replace(estimate, interval_with_sampling=estimate.interval_for(math.hypot(estimate.half_width(), margin)))
