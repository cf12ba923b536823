"""The noise that comes from scoring a sample of the evaluation set, which more seeds do not reduce."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import stdtrit

from cganalysis.stats.estimates import ALPHA, AnEstimate, Interval


class ItemScores(NamedTuple):
    """A cell's scores on each example of a sample that is stratified by category."""

    scores: pd.DataFrame
    """A row for each seed, and a column for each example."""
    categories: np.ndarray
    sampled: float
    """The fraction of the whole set that the sample is."""
    name: str = ""
    """Equal for cells that were scored on the same examples."""


def compute_item_margin(cells: Sequence[ItemScores], weights: Sequence[float], *, paired: bool = False) -> float:
    """Return the half-width at 95% that the choice of examples gives to a weighted sum of the cells' means.

    Cells that were scored on the same examples are combined example by example, so what they have in common cancels.
    """
    squared = 0.0
    for name in dict.fromkeys(cell.name for cell in cells):
        on_set = [(weight, cell) for weight, cell in zip(weights, cells, strict=True) if cell.name == name]
        terms = [weight * cell.scores for weight, cell in on_set]
        if paired:
            terms = [sum(terms[1:], terms[0]).dropna()]
        _, first = on_set[0]
        squared += _square_margin([term.to_numpy() for term in terms], first.categories) * (1 - first.sampled)
    return math.sqrt(squared)


def _square_margin(terms: Sequence[Float[np.ndarray, "seed example"]], categories: np.ndarray) -> float:
    """Return the squared half-width for a sum of terms on one sample, which is stratified by category."""
    examples = len(categories)
    _, strata, sizes = np.unique(categories, return_inverse=True, return_counts=True)
    df = examples - len(sizes)
    if df < 1:  # With one example a category, the sample counts as unstratified.
        strata, sizes, df = np.zeros_like(strata), np.array([examples]), max(examples - 1, 1)
    example_means, seed_noise = np.zeros(examples), 0.0
    for scores in terms:
        stratum_means = np.array([np.bincount(strata, seed) / sizes for seed in scores])
        centred = scores - stratum_means[:, strata]
        example_means += centred.mean(axis=0)
        if len(scores) > 1:
            seed_noise += centred.var(axis=0, ddof=1).sum() / len(scores)
    between_examples = max(float(example_means @ example_means - seed_noise), 0) / df
    return stdtrit(df, 1 - ALPHA / 2) ** 2 * between_examples / examples


def add_item_margin(estimate: AnEstimate, margin: float) -> AnEstimate:
    """Give an estimate over seeds a second interval, which adds the `compute_item_margin` of the same cells."""
    if not (margin and isinstance(estimate.interval, Interval)):
        return estimate
    return replace(estimate, interval_with_sampling=estimate.interval_for(math.hypot(estimate.half_width(), margin)))
