"""Means, differences between cells, equivalence and Cohen's d."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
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
    sd: Maybe[float]


@dataclass(frozen=True)
class Equivalence:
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
    """With a t interval."""
    values = finite(sample)
    estimate = _welch([values], np.ones(1), "t")
    return Mean(**vars(estimate), sd=float(values.std(ddof=1)) if len(values) > 1 else ONE_SEED)


def contrast(a: Sample, b: Sample, *, paired: bool = False) -> Maybe[Estimate]:
    """The mean of `a` less that of `b`, by Welch's t or the paired t."""
    return combination([a, b], [1, -1], paired=paired)


@estimator
def combination(samples: Sequence[Sample], weights: Sequence[float] | np.ndarray, *, paired: bool = False) -> Estimate:
    """A weighted sum of cell means. Pairing uses only the seeds that finished in every cell."""
    weights = np.asarray(weights, float)
    if not paired:
        return _welch([finite(sample) for sample in samples], weights, "Welch t")
    table = aligned(samples)
    sums = table @ weights
    if len(sums) > 1 and not is_noise(sums.std(), table * weights):
        return bare_estimate(sums.mean(), len(sums), "paired t", NO_VARIANCE)
    return _welch([sums], np.ones(1), "paired t")


def _welch(samples: Sequence[np.ndarray], weights: np.ndarray, method: str) -> Estimate:
    sizes = np.array([len(values) for values in samples])
    value, n = float(weights @ [values.mean() for values in samples]), int(sizes.min())
    if n < 2:
        return bare_estimate(value, n, method, ONE_SEED)
    parts = weights**2 * [values.var(ddof=1) for values in samples] / sizes
    if not is_noise(se := math.sqrt(parts.sum()), np.concatenate(samples) * np.abs(weights).max()):
        return bare_estimate(value, n, method, NO_VARIANCE)
    return t_estimate(value, se, 1 / ((parts / parts.sum()) ** 2 / (sizes - 1)).sum(), n, method)


@estimator
def tost(a: Sample, b: Sample, margin: float, *, paired: bool = False) -> Equivalence:
    """Two one-sided tests of whether the means are within `margin` of each other."""
    return require(equivalence(require(contrast(a, b, paired=paired)), margin))


@estimator
def equivalence(difference: Estimate, margin: float) -> Equivalence:
    """The two one-sided tests, for any estimate with a t interval."""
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
    """The difference in pooled standard deviations, with the exact interval from the noncentral t."""
    from scipy.optimize import brentq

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

        return math.copysign(unit, d) * brentq(excess, -5, 3 * t + 5)

    interval: Maybe[Interval] = NotEstimable("the noise is too small beside the difference for d to mean anything")
    if t < 1e4:
        interval = Interval(*sorted([bound(ALPHA / 2), bound(1 - ALPHA / 2)]))
    se = math.sqrt(unit**2 + d**2 / (2 * df))
    return Estimate(d, n, "noncentral t", interval, float(2 * stdtr(df, -t)), se, float(df))
