"""Splits the variance between runs among the sources of chance that were crossed to make them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from jaxtyping import Float

from cganalysis.stats.estimates import ALPHA, NO_VARIANCE, CannotEstimate, Interval, estimator, require
from cganalysis.stats.resampling import RESAMPLES, make_generator
from cganalysis.stats.samples import by_seed, exceeds_rounding

INTERACTIONS = "interactions"


@dataclass(frozen=True)
class Component:
    variance: float
    share: float
    interval: Interval
    """Of `share`, its proportion of the whole, at 95%."""


@dataclass(frozen=True)
class Variance:
    components: dict[str, Component]
    """Each source's own part, and under `interactions` what depends on several of them together."""
    sd: float
    """The standard deviation of a run whose sources are all drawn anew."""
    levels: dict[str, int]
    left_out: int
    """Finished runs that were left out, so that every combination of the remaining levels has one."""


@estimator
def variance_components(frame: pd.DataFrame, metric: str, sources: Sequence[str]) -> Variance:
    """Return each source's proportion of the variance of `metric`, given a run for each combination of levels.

    The sources are crossed random effects. The estimates come from the mean squares, and the intervals from their
    generalized pivots (Weerahandi), which take the effects to be normal.
    """
    if len(sources) < 2:
        raise CannotEstimate("it takes at least two sources of chance that vary")
    # `by_seed` makes a column of each cell, so the run's seed becomes a factor, and all the runs go in one row.
    runs = frame.assign(**{"the run's seed": frame.get("seed"), "seed": 0})
    named = ["the run's seed" if name == "seed" else name for name in sources]
    flat = require(by_seed(runs, metric, named)).iloc[0]
    scores = np.full([len(levels) for levels in flat.index.levels], np.nan)  # type: ignore[attr-defined]
    scores[tuple(flat.index.codes)] = flat  # type: ignore[attr-defined]
    scores = _drop_incomplete_levels(scores)
    if not exceeds_rounding(scores.std(), scores):
        raise CannotEstimate(NO_VARIANCE.reason)
    axes = range(scores.ndim)
    terms = [term for size in axes for term in combinations(axes, size + 1)]
    squares = np.array([_sum_squares(scores, term) for term in terms])
    df = np.array([math.prod(scores.shape[axis] - 1 for axis in term) for term in terms])
    # Each term's expected mean square is the sum of the components that contain it, each times its runs a level.
    runs_a_level = [scores.size / math.prod(scores.shape[axis] for axis in term) for term in terms]
    expected = np.array([[set(term) <= set(other) for other in terms] for term in terms]) * runs_a_level

    def solve_components(mean_squares: np.ndarray) -> np.ndarray:
        own = mean_squares @ np.linalg.inv(expected).T
        together = own[..., scores.ndim :].sum(axis=-1, keepdims=True)
        return np.maximum(np.concatenate([own[..., : scores.ndim], together], axis=-1), 0)

    best = solve_components(squares / df)
    draws = solve_components(squares / make_generator().chisquare(df, (RESAMPLES, len(df))))
    bounds = np.quantile(draws / draws.sum(axis=1, keepdims=True), [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    components = {}
    for name, variance, (low, high) in zip([*sources, INTERACTIONS], best.tolist(), bounds.T.tolist(), strict=True):
        proportion = float(variance / best.sum())
        components[name] = Component(variance, proportion, Interval(min(low, proportion), max(high, proportion)))
    levels = dict(zip(sources, scores.shape, strict=True))
    return Variance(components, math.sqrt(best.sum()), levels, left_out=len(flat) - scores.size)


def _drop_incomplete_levels(scores: Float[np.ndarray, "*source"]) -> Float[np.ndarray, "*source"]:
    """Drop the levels with the largest fraction of missing runs, one at a time, until none is missing."""
    while np.isnan(scores).any():
        missing = np.isnan(scores)
        fractions = [
            np.moveaxis(missing, axis, 0).reshape(size, -1).mean(axis=1) for axis, size in enumerate(scores.shape)
        ]
        with_spare_levels = [axis for axis, size in enumerate(scores.shape) if size > 2]
        axis = max(with_spare_levels or range(scores.ndim), key=lambda axis: fractions[axis].max())
        scores = np.delete(scores, fractions[axis].argmax(), axis)
    if min(scores.shape) < 2:
        raise CannotEstimate("the sources are not crossed: sweep each over two or more values, in every combination")
    return scores


def _sum_squares(scores: Float[np.ndarray, "*source"], term: tuple[int, ...]) -> float:
    effect = scores
    for axis in range(scores.ndim):
        means = effect.mean(axis=axis, keepdims=True)
        effect = effect - means if axis in term else means
    return float((effect**2).sum() * scores.size / effect.size)
