"""Means, differences between cells, equivalence and Cohen's d.

`share` says whether the scores are proportions. Left unset, it is true if all of them lie between 0 and 1. `examples`
is the number of examples that each proportion is of.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

import numpy as np
from scipy.special import nctdtr, stdtr

from cganalysis.stats import intervals
from cganalysis.stats.estimates import (
    ALPHA,
    NO_VARIANCE,
    ONE_SEED,
    CannotEstimate,
    Estimate,
    Interval,
    Maybe,
    NotEstimable,
    estimator,
    make_point_estimate,
    make_t_estimate,
    require,
)
from cganalysis.stats.intervals import DEFAULT_EXAMPLES, is_proportion, minimum_sd
from cganalysis.stats.samples import Sample, align_by_seed, drop_missing, exceeds_rounding


@dataclass(frozen=True)
class Mean(Estimate):
    """A cell's mean over seeds, with the standard deviation between them."""

    sd: Maybe[float]
    bernoulli_variance: float | None = field(default=None, kw_only=True, repr=False)
    """p(1 - p), for a proportion. Its intervals are then Wilson's."""

    def interval_for(self, half_width: float) -> Interval:
        if self.bernoulli_variance is None:
            return super().interval_for(half_width)
        low, high = intervals.wilson(self.value, half_width, self.bernoulli_variance)
        return self._clip(Interval(float(low), float(high)))


Verdict = Literal["different", "equivalent", "both at the floor", "both at the ceiling", "inconclusive"]


@dataclass(frozen=True)
class Equivalence:
    """The result of two one-sided tests (TOST) of whether a difference lies within a margin of zero."""

    difference: Estimate
    margin: float
    interval: Interval
    """The t interval at 90%. It lies within the margin exactly when both one-sided t tests reject at 5%."""
    p: float
    """The larger of the two one-sided p values."""
    near_a_limit: bool
    """Whether the cells are at the floor or the ceiling, where they are not called equivalent."""
    verdict: Verdict = "inconclusive"
    """A difference that is surely within the margin is `equivalent`, even if it is surely not zero."""
    verdict_within_margin: Verdict = field(default="equivalent", repr=False)
    """What the verdict is if both one-sided tests pass."""

    @property
    def within_margin(self) -> bool:
        return self.verdict in intervals.WITHIN_MARGIN

    def verdict_at(self, alpha: float) -> Verdict:
        """Return the verdict of the intervals for another level than 5%."""
        estimate = self.difference
        statistic = intervals.TStatistic(np.asarray(estimate.value), np.asarray(estimate.se), np.asarray(estimate.df))
        verdict = str(intervals.judge(statistic, self.margin, self.verdict_within_margin, alpha))
        return "different" if verdict in ("higher", "lower") else cast(Verdict, verdict)


@estimator
def mean(sample: Sample, *, share: bool | None = None, examples: float = DEFAULT_EXAMPLES) -> Mean:
    """Return the mean of one cell's scores over seeds. Its 95% interval is Wilson's for a proportion, or else t's."""
    values = drop_missing(sample)
    proportion = is_proportion([values], share)
    min_sd = minimum_sd(proportion, examples)
    estimate = _estimate_weighted_sum([values], [1], min_sd, "Wilson" if proportion else "t")
    result = Mean(**vars(estimate), sd=float(values.std(ddof=1)) if len(values) > 1 else ONE_SEED)
    if not (proportion and result.se):
        return result
    # So far the interval is t's. With this variance, `interval_at` gives Wilson's.
    result = replace(result, bernoulli_variance=float(intervals.bernoulli_variance(values, min_sd)))
    return replace(result, interval=result.interval_at(1 - ALPHA))


def contrast(
    a: Sample, b: Sample, *, paired: bool = False, share: bool | None = None, examples: float = DEFAULT_EXAMPLES
) -> Maybe[Estimate]:
    """Return the mean of the scores `a` minus that of `b`, by Welch's t or, if `paired` by seed, the paired t."""
    return combination([a, b], [1, -1], paired=paired, share=share, examples=examples)


@estimator
def combination(
    samples: Sequence[Sample],
    weights: Sequence[float] | np.ndarray,
    *,
    paired: bool = False,
    share: bool | None = None,
    examples: float = DEFAULT_EXAMPLES,
) -> Estimate:
    """Return the sum of the samples' means times their weights, with its 95% t interval.

    If `paired`, only the seeds that finished in every cell count.
    """
    cells = list(align_by_seed(samples).T) if paired else [drop_missing(sample) for sample in samples]
    proportion = is_proportion(cells, share)
    method = "paired t" if paired else "Welch t"
    estimate = _estimate_weighted_sum(cells, [*weights], minimum_sd(proportion, examples), method, paired=paired)
    if not proportion:
        return estimate
    # Each mean is from 0 to 1, so a difference, for example, is from -1 to 1.
    return estimate.within(np.minimum(weights, 0).sum(), np.maximum(weights, 0).sum())


def _estimate_weighted_sum(
    cells: Sequence[np.ndarray], weights: Sequence[float], min_sd: float, method: str, *, paired: bool = False
) -> Estimate:
    terms = [weight * cell for weight, cell in zip(weights, cells, strict=True)]
    value = sum(term.mean() for term in terms)
    n = min(map(len, cells))
    if n < 2:
        return make_point_estimate(value, n, method, ONE_SEED)
    statistic = intervals.t_statistic(cells, weights, min_sd, paired=paired)
    se, df = float(statistic.se), float(statistic.df)
    if not exceeds_rounding(se, np.concatenate(terms)):
        return make_point_estimate(value, n, method, NO_VARIANCE)
    return make_t_estimate(value, se, df, n, method)


def estimate_over_seeds(value: float, sample: np.ndarray, method: str, scores: np.ndarray) -> Estimate:
    """Give a t interval to a value that varies as the mean of `sample` does.

    A spread that is only the rounding error of the `scores` that it came from counts as none.
    """
    n = len(sample)
    if n < 2:
        return make_point_estimate(value, n, method, ONE_SEED)
    se = math.sqrt(sample.var(ddof=1) / n)
    if not exceeds_rounding(se, scores):
        return make_point_estimate(value, n, method, NO_VARIANCE)
    return make_t_estimate(value, se, n - 1, n, method)


@estimator
def tost(
    a: Sample,
    b: Sample,
    margin: float,
    *,
    paired: bool = False,
    share: bool | None = None,
    floor: float = 0,
    examples: float = DEFAULT_EXAMPLES,
) -> Equivalence:
    """Test whether the means of the scores `a` and `b` are within `margin` of each other, by two one-sided tests.

    `floor` is the proportion that a model gets without learning anything.
    """
    difference = require(contrast(a, b, paired=paired, share=share, examples=examples))
    return require(equivalence(difference, margin, [a, b], share=share, floor=floor))


@estimator
def equivalence(
    difference: Estimate, margin: float, cells: Sequence[Sample] = (), *, share: bool | None = None, floor: float = 0
) -> Equivalence:
    """Test whether an estimate with a t interval is within `margin` of zero, by two one-sided tests.

    `cells` are the two samples that it is the difference of. Without them, a floor or a ceiling goes unnoticed.
    """
    if not 0 < margin < math.inf:
        raise CannotEstimate("the margin is not a positive number")
    p = max(difference.one_sided_p(margin, 1), difference.one_sided_p(-margin, -1))
    scores = [drop_missing(cell) for cell in cells]
    if_within: Verdict = "equivalent"
    if scores and is_proportion(scores, share):
        if_within = cast(Verdict, str(intervals.name_equivalence(scores, floor)))
    interval = difference.interval_at(1 - 2 * ALPHA)
    near_a_limit = if_within != "equivalent"
    test = Equivalence(difference, margin, interval, p, near_a_limit, verdict_within_margin=if_within)
    return replace(test, verdict=test.verdict_at(ALPHA))


@estimator
def cohens_d(a: Sample, b: Sample) -> Estimate:
    """Return the mean of `a` minus that of `b` in pooled standard deviations, with its noncentral t interval."""
    a, b = drop_missing(a), drop_missing(b)
    n = min(len(a), len(b))
    df = len(a) + len(b) - 2
    if n < 2:
        raise CannotEstimate(ONE_SEED.reason)
    sd = math.sqrt((len(a) * a.var() + len(b) * b.var()) / df)
    if not exceeds_rounding(sd, np.concatenate([a, b])):
        raise CannotEstimate(NO_VARIANCE.reason)
    d = float(a.mean() - b.mean()) / sd
    d_per_t = math.sqrt(1 / len(a) + 1 / len(b))
    t = abs(d) / d_per_t
    interval: Maybe[Interval] = NotEstimable("the noise is too small beside the difference for d to mean anything")
    if t < 1e4:
        ends = [math.copysign(d_per_t, d) * _find_noncentrality(t, df, tail) for tail in (ALPHA / 2, 1 - ALPHA / 2)]
        interval = Interval(min(ends), max(ends))
    se = math.sqrt(d_per_t**2 + d**2 / (2 * df))
    return Estimate(d, n, "noncentral t", interval, p=float(2 * stdtr(df, -t)), se=se, df=float(df))


def _find_noncentrality(t: float, df: int, tail: float) -> float:
    """Return the noncentrality at which the chance of a statistic below `t` is `tail`.

    This is plain bisection, because importing `scipy.optimize` would take a sixth of a command's time.
    """
    low, high = -5.0, 3 * t + 5
    for _ in range(40):
        middle = (low + high) / 2
        below = nctdtr(df, middle, t)
        is_too_low = middle < t if math.isnan(below) else below > tail  # SciPy gives NaN far out in a tail.
        if is_too_low:
            low = middle
        else:
            high = middle
    return (low + high) / 2
