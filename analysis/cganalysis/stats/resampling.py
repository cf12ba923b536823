"""The bootstrap, the jackknife and permutation tests. The same data always gives the same answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from cganalysis.stats.estimates import (
    ALPHA,
    NO_VARIANCE,
    ONE_SEED,
    ROUNDING,
    CannotEstimate,
    Estimate,
    Interval,
    NotEstimable,
    bare_estimate,
    estimator,
    t_estimate,
)
from cganalysis.stats.samples import Sample, aligned, finite, is_noise

RESAMPLES = 10_000
MOST_ENUMERATED = 200_000
"""Enough for every split of 10 seeds against 10, and every order of 8 levels."""


@dataclass(frozen=True)
class Permutation:
    difference: float
    p: float
    least_p: float
    """The smallest p that so many seeds can give."""
    exact: bool
    """Whether every split was tried, not a sample of them."""


@dataclass(frozen=True)
class Spearman:
    rho: float
    p: float
    """Two-sided, by permutation."""
    n: int


def generator() -> np.random.RandomState:
    """Unlike those of `default_rng`, its numbers are the same in every version of NumPy."""
    return np.random.RandomState(0)


@estimator
def bootstrap_interval(
    sample: Sample | Float[np.ndarray, "seed column"],
    statistic: Callable[[np.ndarray], np.ndarray] = np.asarray,
    resamples: int = RESAMPLES,
) -> Interval:
    """The percentile interval of the mean over seeds, or of a vectorised function of the columns' means.

    With five seeds it covers about 83%, not 95%: show it only beside a t interval.
    """
    rows = finite(sample) if np.ndim(sample) == 1 else np.asarray(sample)
    if len(rows) < 2:
        raise CannotEstimate(ONE_SEED.reason)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = statistic(_resample_weights(len(rows), resamples) @ rows)
    if not np.isfinite(values).all():
        raise CannotEstimate("the statistic is undefined in some resamples")
    if not is_noise(np.ptp(values), values):
        raise CannotEstimate(NO_VARIANCE.reason)
    return Interval(*np.quantile(values, [ALPHA / 2, 1 - ALPHA / 2]).tolist())


def jackknife(statistic: Callable[[np.ndarray], np.ndarray], rows: Float[np.ndarray, "seed *rest"]) -> list[Estimate]:
    """A t interval for each value of a smooth statistic, from leaving out one seed's row at a time.

    The statistic may give NaN for a subset of the rows.
    """
    values, n = np.atleast_1d(statistic(rows)), len(rows)
    others = [estimator(statistic)(np.delete(rows, seed, axis=0)) for seed in range(n)] if n > 1 else []
    table = np.array([values * np.nan if isinstance(other, NotEstimable) else np.atleast_1d(other) for other in others])

    def estimate(index: int) -> Estimate:
        if n < 2:
            why = ONE_SEED
        elif not np.isfinite(table[:, index]).all():
            why = NotEstimable("the fit fails when one seed is left out")
        elif is_noise(se := math.sqrt((n - 1) * table[:, index].var()), table[:, index]):
            return t_estimate(values[index], se, n - 1, n, "jackknife over seeds")
        else:
            why = NO_VARIANCE
        return bare_estimate(values[index], n, "jackknife over seeds", why)

    return [estimate(index) for index in range(len(values))]


@estimator
def permutation_test(a: Sample, b: Sample, resamples: int = RESAMPLES) -> Permutation:
    """Two-sided, on the difference of means. Its null hypothesis is that both samples have one distribution."""
    a, b = finite(a), finite(b)
    pooled = np.concatenate([a, b])
    pooled = pooled - pooled.mean()
    members, exact = splits(len(pooled), len(a), resamples)
    sums = np.abs(pooled[members].sum(axis=1))
    p = float(np.mean(sums >= abs(pooled[: len(a)].sum()) - 1e3 * ROUNDING * np.abs(pooled).max()))
    least = least_p(len(a), len(b)) if exact else 1 / len(members)
    return Permutation(float(a.mean() - b.mean()), p, least, exact)


def least_p(n_a: int, n_b: int) -> float:
    """Of the exact permutation test. With equal sizes, a split and its mirror image are equally extreme."""
    return (1 + (n_a == n_b)) / math.comb(n_a + n_b, n_a)


@estimator
def spearman(x: Sample, y: Sample) -> Spearman:
    ranks = pd.DataFrame(aligned([x, y])).rank().to_numpy()
    if len(ranks) < 3:
        raise CannotEstimate("a rank correlation needs at least three points")
    if not ranks.std(axis=0).all():
        raise CannotEstimate("one of the two quantities is constant")
    first, second = ((ranks - ranks.mean(axis=0)) / ranks.std(axis=0)).T
    rhos = first[_orders(len(ranks))] @ second / len(ranks)
    return Spearman(float(np.clip(rhos[0], -1, 1)), float(np.mean(np.abs(rhos) >= abs(rhos[0]) - 1e-9)), len(ranks))


@cache
def _resample_weights(n: int, resamples: int) -> Float[np.ndarray, "resample seed"]:
    return generator().multinomial(n, np.full(n, 1 / n), resamples) / n


@cache
def splits(total: int, size: int, resamples: int) -> tuple[Int[np.ndarray, "split member"], bool]:
    if math.comb(total, size) <= MOST_ENUMERATED:
        return np.array(list(combinations(range(total), size)), np.int32), True
    return _shuffles(total, resamples)[:, :size], False


@cache
def _orders(n: int) -> Int[np.ndarray, "order place"]:
    """The first is the observed order."""
    if math.factorial(n) <= MOST_ENUMERATED:
        return np.array(list(permutations(range(n))), np.int32)
    return _shuffles(n, RESAMPLES)


def _shuffles(n: int, resamples: int) -> Int[np.ndarray, "order place"]:
    """The observed order, which keeps a sampled p valid, and then random ones."""
    return np.vstack([np.arange(n), generator().random_sample((resamples, n)).argsort(axis=1)]).astype(np.int32)
