"""The bootstrap, the jackknife and permutation tests. The same data always gives the same answer."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from cganalysis.stats.contrasts import estimate_over_seeds
from cganalysis.stats.estimates import (
    ALPHA,
    NO_VARIANCE,
    ONE_SEED,
    ROUNDING,
    CannotEstimate,
    Estimate,
    Interval,
    NotEstimable,
    estimator,
    make_point_estimate,
)
from cganalysis.stats.samples import Sample, align_by_seed, drop_missing, exceeds_rounding

RESAMPLES = 10_000
MAX_ENUMERATED = 200_000
"""Enough for every split of 10 seeds against 10, and every order of 8 levels."""


@dataclass(frozen=True)
class Permutation:
    """The result of a permutation test of the difference between two means."""

    difference: float
    p: float
    least_p: float
    """The smallest p that so many seeds can give."""
    exact: bool
    """Whether every split was tried, not a sample of them."""


class Splits(NamedTuple):
    """How far apart two groups' means are under each split of their scores, in a unit of its own."""

    gaps: Float[np.ndarray, " split"]
    observed: float
    tolerance: float
    """Two gaps that are closer than this differ by rounding alone, and tie."""
    exact: bool


@dataclass(frozen=True)
class Spearman:
    """A rank correlation between `n` pairs of values."""

    rho: float
    p: float
    """Two-sided, by permutation."""
    n: int


def make_generator() -> np.random.RandomState:
    """Return a seeded generator whose numbers, unlike `default_rng`'s, are the same in every version of NumPy."""
    return np.random.RandomState(0)


@estimator
def bootstrap_interval(
    sample: Sample | Float[np.ndarray, "seed column"],
    statistic: Callable[[np.ndarray], np.ndarray] = np.asarray,
    resamples: int = RESAMPLES,
) -> Interval:
    """Return the 95% percentile interval of a sample's mean, or of a vectorised `statistic` of its columns' means.

    With five seeds it covers about 83%, not 95%: show it only beside a t interval.
    """
    rows = drop_missing(sample) if np.ndim(sample) == 1 else np.asarray(sample)
    if len(rows) < 2:
        raise CannotEstimate(ONE_SEED.reason)
    counts = make_generator().multinomial(len(rows), np.full(len(rows), 1 / len(rows)), resamples)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = statistic(counts / len(rows) @ rows)
    if not np.isfinite(values).all():
        raise CannotEstimate("the statistic is undefined in some resamples")
    if not exceeds_rounding(np.ptp(values), values):
        raise CannotEstimate(NO_VARIANCE.reason)
    return Interval(*np.quantile(values, [ALPHA / 2, 1 - ALPHA / 2]).tolist())


def jackknife(statistic: Callable[[np.ndarray], np.ndarray], rows: Float[np.ndarray, "seed *rest"]) -> list[Estimate]:
    """Return an estimate for each value of `statistic(rows)`, with a t interval from leaving out one row at a time.

    Each row is a seed. The statistic must be smooth, and may give NaN for a subset of the rows.
    """
    values, seeds, method = np.atleast_1d(statistic(rows)), len(rows), "jackknife over seeds"
    if seeds == 1:
        return [make_point_estimate(value, seeds, method, ONE_SEED) for value in values]
    without_seed = np.full((seeds, len(values)), np.nan)
    for seed in range(seeds):
        with suppress(CannotEstimate):
            without_seed[seed] = statistic(np.delete(rows, seed, axis=0))
    estimates = []
    for value, others in zip(values, without_seed.T, strict=True):
        if np.isfinite(others).all():
            estimates.append(estimate_over_seeds(value, (seeds - 1) * others, method, others))
        else:
            why = NotEstimable("the fit fails when one seed is left out")
            estimates.append(make_point_estimate(value, seeds, method, why))
    return estimates


@estimator
def permutation_test(a: Sample, b: Sample, resamples: int = RESAMPLES) -> Permutation:
    """Test, two-sided and on the difference of means, whether the scores `a` and `b` have one distribution.

    Every split is tried if there are at most 200,000, and otherwise `resamples` random ones.
    """
    a, b = drop_missing(a), drop_missing(b)
    splits = list_splits(a, b, resamples)
    p = _compute_p(splits.gaps >= splits.observed - splits.tolerance, splits.exact)
    least = compute_least_p(len(a), len(b)) if splits.exact else 1 / (resamples + 1)
    return Permutation(float(a.mean() - b.mean()), p, least, splits.exact)


def list_splits(a: Float[np.ndarray, " a"], b: Float[np.ndarray, " b"], resamples: int = RESAMPLES) -> Splits:
    """Deal the scores to two groups of these sizes in every way or, if there are too many, in `resamples` ways."""
    pooled = np.concatenate([a, b])
    pooled -= pooled.mean()  # Now a split's difference of means is proportional to the sum of either side.
    exact = math.comb(len(pooled), len(a)) <= MAX_ENUMERATED
    if exact:
        sums = _list_subset_sums(pooled, min(len(a), len(b)))
    else:
        sums = pooled[draw_orders(len(pooled), resamples)[:, : len(a)]].sum(axis=1)
    return Splits(np.abs(sums), abs(pooled[: len(a)].sum()), 1e3 * ROUNDING * np.abs(pooled).max(), exact)


def compute_least_p(n_a: int, n_b: int) -> float:
    """Return the smallest p of an exact test. With equal sizes, a split and its mirror image are equally extreme."""
    most_extreme = 2 if n_a == n_b else 1
    return most_extreme / math.comb(n_a + n_b, n_a)


@estimator
def spearman(x: Sample, y: Sample) -> Spearman:
    """Return Spearman's rank correlation between the paired values `x` and `y`, with its permutation p."""
    ranks = pd.DataFrame(align_by_seed([x, y])).rank().to_numpy()
    if len(ranks) < 3:
        raise CannotEstimate("a rank correlation needs at least three points")
    if not ranks.std(axis=0).all():
        raise CannotEstimate("one of the two quantities is constant")
    first, second = ((ranks - ranks.mean(axis=0)) / ranks.std(axis=0)).T
    rho = float(np.clip(first @ second / len(ranks), -1, 1))
    exact = math.factorial(len(ranks)) <= MAX_ENUMERATED
    orders = _list_orders(len(ranks)) if exact else draw_orders(len(ranks), RESAMPLES)
    permuted_rhos = first[orders] @ second / len(ranks)
    return Spearman(rho, _compute_p(np.abs(permuted_rhos) >= abs(rho) - 1e-9, exact), len(ranks))


@cache
def _list_orders(length: int) -> Int[np.ndarray, "order length"]:
    return np.array(list(permutations(range(length))))


def _list_subset_sums(values: Float[np.ndarray, " value"], size: int) -> Float[np.ndarray, " subset"]:
    """Return the sum of every subset of `size` of the values."""
    sums = [np.zeros(1)] + [np.empty(0)] * size  # At index k, those of the subsets of k of the values so far.
    for value in values:
        for count in range(size, 0, -1):
            sums[count] = np.concatenate([sums[count], sums[count - 1] + value])
    return sums[size]


def draw_orders(length: int, count: int) -> Int[np.ndarray, "count length"]:
    """Return `count` random permutations of range(length)."""
    return make_generator().random_sample((count, length)).argsort(axis=1)


def _compute_p(as_extreme: Bool[np.ndarray, " draw"], exact: bool) -> float:
    """Return a permutation p. Among sampled permutations, the observed one counts too."""
    return float(as_extreme.mean() if exact else (as_extreme.sum() + 1) / (len(as_extreme) + 1))
