"""Statistics across data sets, as Agarwal and others (2021) define them for rliable.

Scores come as a sample of seeds for each data set, and each data set weighs the same.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy
from jaxtyping import Float
from scipy.special import stdtrit

from cganalysis.stats.estimates import (
    ALPHA,
    NO_VARIANCE,
    ONE_SEED,
    Estimate,
    Interval,
    NotEstimable,
    estimator,
    make_point_estimate,
    make_t_estimate,
)
from cganalysis.stats.intervals import clopper_pearson, is_proportion
from cganalysis.stats.resampling import make_generator
from cganalysis.stats.samples import Sample, drop_missing, exceeds_rounding

RESAMPLES = 2000
MAX_DRAWS = 2_000_000
"""The resampled scores that are in memory at once."""
TRIMMED = 0.25
NOT_A_TEST = NotEstimable("a profile is not a test")


@estimator
def interquartile_mean(data_sets: Sequence[Sample], *, share: bool | None = None) -> Estimate:
    """Return the mean of the middle half of all the runs' scores, with a 95% interval.

    The stratified bootstrap's percentiles are too narrow with few seeds, so its spread goes into a t interval.
    """
    samples, method = [drop_missing(sample) for sample in data_sets], "t, on the stratified bootstrap's spread"
    n, pooled = min(map(len, samples)), np.concatenate(samples)
    value = float(_average_middle_half(samples))
    if n < 2:
        return make_point_estimate(value, n, method, ONE_SEED)
    se = _bootstrap_middle_means(samples).std()
    if not exceeds_rounding(se, pooled):
        return make_point_estimate(value, n, method, NO_VARIANCE)
    # The middle half may come from a single data set, so the degrees of freedom are one's.
    found = make_t_estimate(value, se * math.sqrt(n / (n - 1)), n - 1, n, method)
    return found.within(0, 1) if is_proportion(samples, share) else found


@estimator
def probability_of_improvement(a: Sequence[Sample], b: Sequence[Sample]) -> Estimate:
    """Return the chance that a run of `a` beats one of `b` on a data set picked at random. A tie counts half.

    The p is against one half. The interval is Newcombe's score interval, which holds when every run of one side wins.
    """
    pairs = [(drop_missing(x), drop_missing(y)) for x, y in zip(a, b, strict=True)]
    value = float(np.mean([_estimate_chance_of_beating(x, y) for x, y in pairs]))
    n, method = min(len(sample) for pair in pairs for sample in pair), "score interval"
    if n < 2:
        return make_point_estimate(value, n, method, ONE_SEED)

    def se(chance: float) -> float:
        shape = (1 - chance) / (2 - chance) + chance / (1 + chance)
        sizes = sum((1 + ((len(x) + len(y)) / 2 - 1) * shape) / (len(x) * len(y)) for x, y in pairs)
        return math.sqrt(chance * (1 - chance) * sizes) / len(pairs)

    df = sum(len(x) + len(y) - 2 for x, y in pairs)
    quantile = stdtrit(df, 1 - ALPHA / 2)
    low, high = (_find_root(lambda chance: abs(value - chance) - quantile * se(chance), value, end) for end in (0, 1))
    p = make_t_estimate(value - 0.5, se(0.5), df, n, method).p
    return Estimate(value, n, method, Interval(low, high), p, se(value), df)


@estimator
def performance_profile(data_sets: Sequence[Sample], thresholds: Sequence[float]) -> list[Estimate]:
    """Return the fraction of runs that score above each threshold, with Clopper and Pearson's interval at each."""
    samples = [drop_missing(sample) for sample in data_sets]
    n = min(map(len, samples))
    effective_runs = len(samples) ** 2 / sum(1 / len(sample) for sample in samples)
    profile = []
    for threshold in thresholds:
        fraction = float(np.mean([(sample > threshold).mean() for sample in samples]))
        interval = clopper_pearson(fraction * effective_runs, effective_runs)
        profile.append(Estimate(fraction, n, "Clopper-Pearson", interval, NOT_A_TEST, NOT_A_TEST, NOT_A_TEST))
    return profile


def _estimate_chance_of_beating(x: Float[np.ndarray, " seed"], y: Float[np.ndarray, " other"]) -> float:
    """Return Mann and Whitney's U over the number of pairs."""
    ordered = np.sort(y)
    beaten, beaten_or_tied = np.searchsorted(ordered, x, "left"), np.searchsorted(ordered, x, "right")
    return float((beaten + beaten_or_tied).mean() / 2 / len(y))


def _bootstrap_middle_means(samples: Sequence[Float[np.ndarray, " seed"]]) -> Float[np.ndarray, " draw"]:
    random, batch = make_generator(), max(MAX_DRAWS // sum(map(len, samples)), 1)
    sizes = [min(batch, RESAMPLES - start) for start in range(0, RESAMPLES, batch)]
    return np.concatenate(
        [_average_middle_half([random.choice(sample, (size, len(sample))) for sample in samples]) for size in sizes]
    )


def _average_middle_half(samples: Sequence[Float[np.ndarray, "*draw seed"]]) -> Float[np.ndarray, "*draw"]:
    """With equal numbers of seeds this is SciPy's `trim_mean`, which rounds the trimmed runs down to a whole number."""
    values = np.concatenate(samples, axis=-1)
    total = values.shape[-1]
    weights = np.concatenate([np.full(each.shape[-1], total / len(samples) / each.shape[-1]) for each in samples])
    order, cut = values.argsort(axis=-1), int(TRIMMED * total)
    ends = weights[order].cumsum(axis=-1)
    kept = np.clip(ends, cut, total - cut) - np.clip(ends - weights[order], cut, total - cut)
    return (np.take_along_axis(values, order, axis=-1) * kept).sum(axis=-1) / (total - 2 * cut)


def _find_root(excess: Callable[[float], float], inside: float, end: float) -> float:
    """Return the probability between `inside` and `end` at which `excess` is zero."""
    if math.isclose(inside, end):
        return end
    return float(scipy.optimize.brentq(excess, np.clip(inside, 1e-9, 1 - 1e-9), end))
