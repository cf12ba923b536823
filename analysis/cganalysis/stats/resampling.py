"""The bootstrap, the jackknife and permutation tests. The same data always gives the same answer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from jaxtyping import Float

from cganalysis.stats.contrasts import t_over_seeds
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
)
from cganalysis.stats.samples import Sample, aligned, finite, is_noise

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


@dataclass(frozen=True)
class Spearman:
    """A rank correlation between `n` pairs of values."""

    rho: float
    p: float
    """Two-sided, by permutation."""
    n: int


def generator() -> np.random.RandomState:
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
    rows = finite(sample) if np.ndim(sample) == 1 else np.asarray(sample)
    if len(rows) < 2:
        raise CannotEstimate(ONE_SEED.reason)
    counts = generator().multinomial(len(rows), np.full(len(rows), 1 / len(rows)), resamples)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = statistic(counts / len(rows) @ rows)
    if not np.isfinite(values).all():
        raise CannotEstimate("the statistic is undefined in some resamples")
    if not is_noise(np.ptp(values), values):
        raise CannotEstimate(NO_VARIANCE.reason)
    return Interval(*np.quantile(values, [ALPHA / 2, 1 - ALPHA / 2]).tolist())


def jackknife(statistic: Callable[[np.ndarray], np.ndarray], rows: Float[np.ndarray, "seed *rest"]) -> list[Estimate]:
    """Return an estimate for each value of `statistic(rows)`, with a t interval from leaving out one row at a time.

    Each row is a seed. The statistic must be smooth, and may give NaN for a subset of the rows.
    """
    values, n, method = np.atleast_1d(statistic(rows)), len(rows), "jackknife over seeds"
    others = [estimator(statistic)(np.delete(rows, seed, axis=0)) for seed in range(n)] if n > 1 else [values]
    table = np.array([values * np.nan if isinstance(other, NotEstimable) else np.atleast_1d(other) for other in others])
    return [
        t_over_seeds(value, (n - 1) * left_out, method, left_out)
        if n == 1 or np.isfinite(left_out).all()
        else bare_estimate(value, n, method, NotEstimable("the fit fails when one seed is left out"))
        for value, left_out in zip(values, table.T, strict=True)
    ]


@estimator
def permutation_test(a: Sample, b: Sample, resamples: int = RESAMPLES) -> Permutation:
    """Test, two-sided and on the difference of means, whether the scores `a` and `b` have one distribution.

    Every split is tried if there are at most 200,000, and otherwise `resamples` random ones.
    """
    return permutation_tests([(finite(a), finite(b))], resamples)[0]


def permutation_tests(pairs: Sequence[tuple[Sample, Sample]], resamples: int) -> list[Permutation]:
    """Test several pairs of finite samples, all with the same two sizes, so that the splits are listed only once."""
    a, b = (np.array(side, float) for side in zip(*pairs, strict=True))
    pooled, size = np.hstack([a, b]), a.shape[1]
    pooled -= pooled.mean(axis=1, keepdims=True)
    # A split that falls short of the observed one by rounding alone is a tie, so the statistic is capped there.
    observed = np.abs(pooled[:, :size].sum(axis=1)) - 1e3 * ROUNDING * np.abs(pooled).max(axis=1)

    def statistic(first: np.ndarray, *_: np.ndarray, axis: int) -> np.ndarray:
        return np.minimum(np.abs(first[..., :size].sum(axis)), observed)

    exact = math.comb(pooled.shape[1], size) <= MAX_ENUMERATED
    if 1 in (size, b.shape[1]):  # SciPy refuses a sample of one, whose splits are the scores themselves.
        ps = np.mean(np.abs(pooled) >= observed[:, None], axis=1)
    else:
        ps = _p_value(np.hsplit(pooled, [size]) if exact else [pooled], statistic, math.inf if exact else resamples)
    least = least_p(size, b.shape[1]) if exact else 1 / (resamples + 1)
    return [Permutation(float(x.mean() - y.mean()), float(p), least, exact) for x, y, p in zip(a, b, ps, strict=True)]


def least_p(n_a: int, n_b: int) -> float:
    """Return the smallest p of an exact test. With equal sizes, a split and its mirror image are equally extreme."""
    return (1 + (n_a == n_b)) / math.comb(n_a + n_b, n_a)


@estimator
def spearman(x: Sample, y: Sample) -> Spearman:
    """Return Spearman's rank correlation between the paired values `x` and `y`, with its permutation p."""
    ranks = scipy.stats.rankdata(aligned([x, y]), axis=0)
    if len(ranks) < 3:
        raise CannotEstimate("a rank correlation needs at least three points")
    if not ranks.std(axis=0).all():
        raise CannotEstimate("one of the two quantities is constant")
    first, second = ((ranks - ranks.mean(axis=0)) / ranks.std(axis=0)).T
    rho = float(np.clip(first @ second / len(ranks), -1, 1))
    resamples = math.inf if math.factorial(len(ranks)) <= MAX_ENUMERATED else RESAMPLES
    p = _p_value([first], lambda order, axis: np.minimum(abs(order @ second) / len(ranks), abs(rho) - 1e-9), resamples)
    return Spearman(rho, float(p), len(ranks))


def _p_value(samples: Sequence[np.ndarray], statistic: Callable[..., np.ndarray], resamples: float) -> np.ndarray:
    """The chance of so large a statistic when one sample is reordered, or when two are pooled and split again."""
    return scipy.stats.permutation_test(
        samples,
        statistic,
        permutation_type="pairings" if len(samples) == 1 else "independent",
        n_resamples=resamples,
        batch=RESAMPLES,
        alternative="greater",
        axis=-1,
        random_state=generator(),
    ).pvalue
