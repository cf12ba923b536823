"""Means, differences between cells, equivalence and Cohen's d."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy
from scipy.special import nctdtr, stdtr

from cganalysis.stats.estimates import (
    ALPHA,
    NO_VARIANCE,
    ONE_SEED,
    CannotEstimate,
    Estimate,
    Interval,
    Maybe,
    NotEstimable,
    bare_estimate,
    estimator,
    require,
    t_estimate,
    t_interval,
)
from cganalysis.stats.samples import Sample, aligned, finite, is_noise


@dataclass(frozen=True)
class Mean(Estimate):
    """A cell's mean over seeds, with the standard deviation between them."""

    sd: Maybe[float]


@dataclass(frozen=True)
class Equivalence:
    """The result of two one-sided tests (TOST) of whether a difference lies within a margin of zero."""

    difference: Estimate
    margin: float
    interval: Interval
    """At 90%. It lies within the margin exactly when both one-sided tests reject at 5%."""
    p: float
    """The larger of the two one-sided p values."""
    verdict: Literal["different", "equivalent", "inconclusive"]
    """A difference that is surely within the margin is `equivalent`, even if it is surely not zero."""


@estimator
def mean(sample: Sample) -> Mean:
    """Return the mean of one cell's scores over seeds, with its 95% t interval."""
    values = finite(sample)
    estimate = t_over_seeds(values.mean(), [values], "t", values)
    return Mean(**vars(estimate), sd=float(values.std(ddof=1)) if len(values) > 1 else ONE_SEED)


def contrast(a: Sample, b: Sample, *, paired: bool = False) -> Maybe[Estimate]:
    """Return the mean of the scores `a` minus that of `b`, by Welch's t or, if `paired` by seed, the paired t."""
    return combination([a, b], [1, -1], paired=paired)


@estimator
def combination(samples: Sequence[Sample], weights: Sequence[float] | np.ndarray, *, paired: bool = False) -> Estimate:
    """Return the sum of the samples' means times their weights, with its 95% t interval.

    If `paired`, only the seeds that finished in every cell count.
    """
    weights = np.asarray(weights, float)
    if paired:
        terms = aligned(samples) * weights
        return t_over_seeds(terms.sum(axis=1).mean(), [terms.sum(axis=1)], "paired t", terms)
    cells = [weight * finite(sample) for weight, sample in zip(weights, samples, strict=True)]
    return t_over_seeds(sum(cell.mean() for cell in cells), cells, "Welch t", np.concatenate(cells))


def t_over_seeds(value: float, samples: Sequence[np.ndarray], method: str, scores: np.ndarray) -> Estimate:
    """Give a t interval to a value that varies as the sum of the means of independent `samples` does.

    A spread that is only the rounding error of the `scores` that they came from counts as none.
    """
    sizes = np.array([len(values) for values in samples])
    if (n := int(sizes.min())) < 2:
        return bare_estimate(value, n, method, ONE_SEED)
    parts = [values.var(ddof=1) for values in samples] / sizes
    if not is_noise(se := math.sqrt(parts.sum()), scores):
        return bare_estimate(value, n, method, NO_VARIANCE)
    return t_estimate(value, se, 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum(), n, method)


@estimator
def tost(a: Sample, b: Sample, margin: float, *, paired: bool = False) -> Equivalence:
    """Test whether the means of the scores `a` and `b` are within `margin` of each other, by two one-sided tests."""
    return require(equivalence(require(contrast(a, b, paired=paired)), margin))


@estimator
def equivalence(difference: Estimate, margin: float) -> Equivalence:
    """Test whether an estimate with a t interval is within `margin` of zero, by two one-sided tests."""
    if not 0 < margin < math.inf:
        raise CannotEstimate("the margin is not a positive number")
    se, df = require(difference.se), require(difference.df)
    p = float(stdtr(df, (abs(difference.value) - margin) / se))
    interval = t_interval(difference.value, se, df, 1 - 2 * ALPHA)
    if p < ALPHA:
        return Equivalence(difference, margin, interval, p, "equivalent")
    return Equivalence(difference, margin, interval, p, "different" if difference.sign else "inconclusive")


@estimator
def cohens_d(a: Sample, b: Sample) -> Estimate:
    """Return the mean of `a` minus that of `b` in pooled standard deviations, with its noncentral t interval."""
    a, b = finite(a), finite(b)
    n, df = min(len(a), len(b)), len(a) + len(b) - 2
    if n < 2:
        raise CannotEstimate(ONE_SEED.reason)
    sd = math.sqrt((len(a) * a.var() + len(b) * b.var()) / df)
    if not is_noise(sd, np.concatenate([a, b])):
        raise CannotEstimate(NO_VARIANCE.reason)
    d, unit = float(a.mean() - b.mean()) / sd, math.sqrt(1 / len(a) + 1 / len(b))
    t = abs(d) / unit

    def bound(tail: float) -> float:
        def excess(shift: float) -> float:
            below = nctdtr(df, shift, t)
            return (float(shift < t) if math.isnan(below) else below) - tail  # SciPy gives NaN far out in a tail.

        return math.copysign(unit, d) * scipy.optimize.brentq(excess, -5, 3 * t + 5)

    interval: Maybe[Interval] = NotEstimable("the noise is too small beside the difference for d to mean anything")
    if t < 1e4:
        interval = Interval(*sorted([bound(ALPHA / 2), bound(1 - ALPHA / 2)]))
    se = math.sqrt(unit**2 + d**2 / (2 * df))
    return Estimate(d, n, "noncentral t", interval, float(2 * stdtr(df, -t)), se, float(df))
