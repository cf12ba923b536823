"""Whether a cell's seeds fall into two groups, such as those stuck at the floor and those that escaped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from cganalysis.stats.estimates import ALPHA, CannotEstimate, Maybe, estimator, require
from cganalysis.stats.multiplicity import holm
from cganalysis.stats.resampling import make_generator
from cganalysis.stats.samples import Sample, by_seed, drop_missing, exceeds_rounding

MIN_GAP = 0.05
"""Groups of seeds closer than five points are not a floor and an escape, however cleanly they split."""
NULL_VALUES = 500_000
LONG_TAIL = 1.1
"""The sigma of the most skewed lognormal that still counts as one hump."""


@dataclass(frozen=True)
class Bimodality:
    bimodal: bool
    """Whether p is below 5% and the groups are at least five points apart."""
    p: float
    """How often scores from one hump split as cleanly, by simulation. It does not depend on the unit."""
    lower: float
    upper: float
    """The two groups' means."""
    n_upper: int
    n: int
    published_delta_bic: float
    """The statistic of Henry (2026), on scores in percent. Five normal scores pass his 6 about half the time."""


@estimator
def bimodality(sample: Sample) -> Bimodality:
    """Test whether one cell's scores fall into two groups, against the null of one hump, flat or skewed."""
    values = np.sort(drop_missing(sample))
    if len(values) < 4:
        raise CannotEstimate("telling two groups from one takes at least four seeds")
    if not exceeds_rounding(values.std(), values):
        raise CannotEstimate("every seed has the same score")
    explained, cut = find_best_split(values)
    nulls = _simulate_nulls(len(values))
    as_clean = max(len(null) - int(np.searchsorted(null, explained - 1e-12)) for null in nulls)
    p = (1 + as_clean) / (1 + len(nulls[0]))
    lower, upper = float(values[:cut].mean()), float(values[cut:].mean())
    bimodal = p < ALPHA and upper - lower >= MIN_GAP
    return Bimodality(
        bimodal, p, lower, upper, len(values) - int(cut), len(values), _compute_delta_bic(100 * values, int(cut))
    )


@estimator
def bimodality_audit(frame: pd.DataFrame, metric: str, factors: Sequence[str]) -> dict[Any, Maybe[Bimodality]]:
    """Test `metric` in each cell of `factors` in a table of runs. Return Holm-corrected tests by their levels."""
    table = require(by_seed(frame, metric, factors))
    results = {cell if len(factors) > 1 else (cell,): bimodality(scores) for cell, scores in table.items()}
    tested = {cell: result for cell, result in results.items() if isinstance(result, Bimodality)}
    for (cell, result), p in zip(tested.items(), holm([result.p for result in tested.values()]), strict=True):
        results[cell] = replace(result, p=p, bimodal=result.bimodal and p < ALPHA)
    return results


def find_best_split(
    values: Float[np.ndarray, "*batch seed"],
) -> tuple[Float[np.ndarray, "*batch"], Int[np.ndarray, "*batch"]]:
    """Return the most variance that two groups of sorted values explain, as a fraction, and the lower group's size."""
    n = values.shape[-1]
    centred, sizes = values - values.mean(axis=-1, keepdims=True), np.arange(1, n)
    between = centred.cumsum(axis=-1)[..., :-1] ** 2 * n / (sizes * (n - sizes))
    return between.max(axis=-1) / (centred**2).sum(axis=-1), between.argmax(axis=-1) + 1


@cache
def _simulate_nulls(n: int) -> list[Float[np.ndarray, " draw"]]:
    """Return the variance explained in the single humps that split best: the flattest, and a long-tailed one."""
    random, shape = make_generator(), (max(NULL_VALUES // n, 5000), n)
    humps = random.random_sample(shape), random.lognormal(0, LONG_TAIL, shape)
    return [np.sort(find_best_split(np.sort(draws, axis=1))[0]) for draws in humps]


def _compute_delta_bic(values: Float[np.ndarray, " seed"], cut: int) -> float:
    """One Gaussian against two, fitted by EM from the best split with scikit-learn's default floor and tolerance."""
    n, floor, previous = len(values), 1e-6, -math.inf
    belonging = np.stack([np.arange(n) < cut, np.arange(n) >= cut]).astype(float)
    for _ in range(100):
        counts = belonging.sum(axis=1, keepdims=True) + 1e-15
        squares = (values - belonging @ values[:, None] / counts) ** 2
        variances = (belonging * squares).sum(axis=1, keepdims=True) / counts + floor
        joint = np.log(counts / n) - (np.log(2 * np.pi * variances) + squares / variances) / 2
        each = np.logaddexp(*joint)
        belonging, two = np.exp(joint - each), float(each.sum())
        if two - previous < 1e-3 * n:
            break
        previous = two
    variance = values.var() + floor
    one = -n / 2 * (math.log(2 * math.pi * variance) + values.var() / variance)
    return float(2 * (two - one) - 3 * math.log(n))
