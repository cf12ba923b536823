"""Means, differences between cells, equivalence and Cohen's d.

`share` says whether the scores lie between 0 and 1 by nature, so that the guards for a floor and a ceiling apply. Left
unset, it is true if all of them do lie there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import scipy
from scipy.special import nctdtr, stdtr

from cganalysis.stats import guards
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
)
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.stats.samples import Sample, aligned, finite, is_noise


@dataclass(frozen=True)
class Mean(Estimate):
    """A cell's mean over seeds, with the standard deviation between them."""

    sd: Maybe[float]
    unseen: float
    """The largest share of all seeds that could behave otherwise, such as by escaping a floor, and not be in these."""


Verdict = Literal["different", "equivalent", "inconclusive"]


@dataclass(frozen=True)
class Equivalence:
    """The result of two one-sided tests (TOST) of whether a difference lies within a margin of zero."""

    difference: Estimate
    margin: float
    interval: Interval
    """The t interval at 90%. It lies within the margin exactly when both one-sided t tests reject at 5%."""
    p: float
    """The larger of the two one-sided p values. Near a floor or a ceiling, that of the bound if it is larger."""
    near_a_limit: bool
    """Whether a cell is at the floor or the ceiling, so that a distribution-free bound had to agree."""
    verdict: Verdict = "inconclusive"
    """A difference that is surely within the margin is `equivalent`, even if it is surely not zero."""

    def judged(self, family: Family = UNCORRECTED) -> "Equivalence":
        """Return the result with the verdict that it has as one of a family of tests."""
        if family.holds(self.p):
            return replace(self, verdict="equivalent")
        return replace(self, verdict="different" if family.holds(self.difference.p) else "inconclusive")


@estimator
def mean(sample: Sample, *, share: bool | None = None) -> Mean:
    """Return the mean of one cell's scores over seeds, with its 95% t interval. A share's stays within 0 and 1."""
    values = finite(sample)
    estimate, limits = t_over_seeds(values.mean(), [values], "t", values), guards.range_of([values], share)
    if estimate.se:
        estimate = estimate.stretched(*map(float, guards.stretch([values], [1], limits)))
    sd = float(values.std(ddof=1)) if len(values) > 1 else ONE_SEED
    found = Mean(**vars(estimate), sd=sd, unseen=guards.unseen_share(len(values)))
    return found.within(0, 1) if limits.is_share else found


def contrast(a: Sample, b: Sample, *, paired: bool = False, share: bool | None = None) -> Maybe[Estimate]:
    """Return the mean of the scores `a` minus that of `b`, by Welch's t or, if `paired` by seed, the paired t."""
    return combination([a, b], [1, -1], paired=paired, share=share)


@estimator
def combination(
    samples: Sequence[Sample], weights: Sequence[float] | np.ndarray, *, paired: bool = False, share: bool | None = None
) -> Estimate:
    """Return the sum of the samples' means times their weights, with its 95% t interval.

    If `paired`, only the seeds that finished in every cell count.
    """
    cells = list(aligned(samples).T) if paired else [finite(sample) for sample in samples]
    terms = [weight * cell for weight, cell in zip(weights, cells, strict=True)]
    parts, method = ([np.sum(terms, axis=0)], "paired t") if paired else (terms, "Welch t")
    plain = t_over_seeds(sum(part.mean() for part in parts), parts, method, np.concatenate(terms))
    if not plain.se:
        return plain
    limits = guards.range_of(cells, share)
    below, above = guards.standard_errors(plain.se, require(plain.df), cells, [*weights], limits)
    found = plain.stretched(float(below) / plain.se, float(above) / plain.se)
    return found.within(np.minimum(weights, 0).sum(), np.maximum(weights, 0).sum()) if limits.is_share else found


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
def tost(
    a: Sample, b: Sample, margin: float, *, paired: bool = False, share: bool | None = None, floor: float = 0
) -> Equivalence:
    """Test whether the means of the scores `a` and `b` are within `margin` of each other, by two one-sided tests.

    `floor` is the share that a model gets without learning anything.
    """
    difference = require(contrast(a, b, paired=paired, share=share))
    return require(equivalence(difference, margin, [a, b], share=share, floor=floor))


@estimator
def equivalence(
    difference: Estimate, margin: float, cells: Sequence[Sample] = (), *, share: bool | None = None, floor: float = 0
) -> Equivalence:
    """Test whether an estimate with a t interval is within `margin` of zero, by two one-sided tests.

    `cells` are the two samples that it is the difference of. Without them there is no guard at a floor or a ceiling.
    """
    if not 0 < margin < math.inf:
        raise CannotEstimate("the margin is not a positive number")
    p, scores = max(difference.p_beyond(margin, 1), difference.p_beyond(-margin, -1)), [*map(finite, cells)]
    if near := bool(scores and guards.near_a_limit(scores, guards.range_of(scores, share, floor))):
        p = max(p, float(guards.beyond_margin(scores, [1, -1], margin)))
    return Equivalence(difference, margin, difference.t_interval(1 - 2 * ALPHA), p, near).judged()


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
