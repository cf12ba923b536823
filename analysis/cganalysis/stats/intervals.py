"""The arithmetic of every interval and verdict over seeds. See docs/analysis.md.

Each function takes the seeds along the last axis. So one study and thousands of simulated ones, as in a power analysis,
are judged by the same code.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Shaped
from scipy.special import betaincinv, stdtrit

from cganalysis.stats.estimates import ALPHA, Interval

Scores: TypeAlias = Float[np.ndarray, "*study seed"]
PerStudy: TypeAlias = Float[np.ndarray, "*study"]
Verdicts: TypeAlias = Shaped[np.ndarray, "*study"]

DEFAULT_EXAMPLES = 1000
"""The size that an evaluation set is taken to have where the results do not give it."""
NEAR_LIMIT = 0.05
"""A cell whose median is this close to 0, to 1 or to the best constant output is at the floor or the ceiling."""
AT_FLOOR, AT_CEILING = "both at the floor", "both at the ceiling"
WITHIN_MARGIN = ("equivalent", AT_FLOOR, AT_CEILING)
"""The verdicts on a difference that passes both one-sided tests."""


class TStatistic(NamedTuple):
    """A weighted sum of means, with its standard error and degrees of freedom."""

    value: PerStudy
    se: PerStudy
    df: PerStudy

    def half_width(self, level: float = 1 - ALPHA) -> PerStudy:
        return stdtrit(self.df, (1 + level) / 2) * self.se


def is_proportion(cells: Sequence[np.ndarray], share: bool | None) -> bool:
    """With `share` unset, scores are taken for proportions if they all lie between 0 and 1."""
    if share is not None:
        return share
    return all(np.nanmin(cell, initial=0) >= 0 and np.nanmax(cell, initial=1) <= 1 for cell in cells)


def minimum_sd(proportion: bool, examples: float) -> float:
    """Return the smallest SD between seeds to assume: for a proportion, what half an example is worth.

    Seeds that tie on a finite evaluation set are not known to agree more closely than that. Without this limit, a cell
    whose seeds all score 0 would have an interval of no width.
    """
    return 0.5 / examples if proportion else 0.0


def t_statistic(
    cells: Sequence[Scores], weights: Sequence[float], min_sd: float, *, paired: bool = False
) -> TStatistic:
    """Return Welch's t for a weighted sum of the cells' means or, if `paired`, the t of each seed's own sum.

    No cell's SD counts as less than `min_sd`. Where nothing varies, the standard error is 0 and the df are NaN.
    """
    terms = [weight * cell for weight, cell in zip(weights, cells, strict=True)]
    min_variances = [(weight * min_sd) ** 2 for weight in weights]
    if paired:
        terms, min_variances = [np.sum(terms, axis=0)], [sum(min_variances)]
    squared_errors = [
        np.maximum(term.var(axis=-1, ddof=1), min_variance) / term.shape[-1]
        for term, min_variance in zip(terms, min_variances, strict=True)
    ]
    total = np.sum(squared_errors, axis=0)
    with np.errstate(invalid="ignore"):  # The Welch-Satterthwaite equation. With one term it gives n - 1.
        inverse_df = [
            (squared_error / total) ** 2 / (term.shape[-1] - 1)
            for squared_error, term in zip(squared_errors, terms, strict=True)
        ]
    value = np.sum([term.mean(axis=-1) for term in terms], axis=0)
    return TStatistic(value, se=np.sqrt(total), df=1 / np.sum(inverse_df, axis=0))


def bernoulli_variance(cell: Scores, min_sd: float) -> PerStudy:
    """Return p(1 - p) at the cell's mean.

    Wilson's interval divides by it, so p is kept from 0 and 1 by what one example of one seed adds to the mean.
    """
    one_example = min(2 * min_sd / cell.shape[-1], 0.5)
    proportion = np.clip(cell.mean(axis=-1), one_example, 1 - one_example)
    return proportion * (1 - proportion)


def wilson(
    mean: PerStudy | float, half_width: PerStudy | float, variance: PerStudy | float
) -> tuple[PerStudy, PerStudy]:
    """Return Wilson's interval of a mean proportion, at the effective sample size that its standard error implies.

    That size is `variance` over the squared standard error, and the quantile is the one in t's `half_width`.
    """
    mean = np.clip(mean, 0, 1)
    z2_over_n = half_width**2 / variance  # The z^2 / n of the textbook formula.
    centre = mean + z2_over_n / 2
    half = np.sqrt(z2_over_n * mean * (1 - mean) + z2_over_n**2 / 4)
    low = (centre - half) / (1 + z2_over_n)
    high = (centre + half) / (1 + z2_over_n)
    return np.clip(low, 0, mean), np.clip(high, mean, 1)


def clopper_pearson(successes: float, trials: float) -> Interval:
    """Return the exact 95% interval of a binomial proportion."""
    failures = trials - successes
    low = float(betaincinv(successes, failures + 1, ALPHA / 2)) if successes > 0 else 0.0
    high = float(betaincinv(successes + 1, failures, 1 - ALPHA / 2)) if failures > 0 else 1.0
    return Interval(low, high)


def name_equivalence(cells: Sequence[Scores], constant: float) -> Verdicts:
    """Return what to call cells of proportions that are within a margin of each other.

    At a floor or a ceiling they may differ in rare seeds that leave it, so they are not called equivalent. One cell
    must be within `NEAR_LIMIT` of it, and the other within twice that. `constant` is the best constant output's score.
    """
    medians = np.array([np.median(cell, axis=-1) for cell in cells])

    def are_at(limit: float) -> np.ndarray:
        distances = abs(medians - limit).round(12)  # In floating point, 1 - 0.95 is over 0.05.
        return (distances.min(axis=0) <= NEAR_LIMIT) & (distances.max(axis=0) <= 2 * NEAR_LIMIT)

    return np.select([are_at(1), are_at(0) | are_at(constant)], [AT_CEILING, AT_FLOOR], "equivalent")


def judge(
    difference: TStatistic, margin: float, equivalent: Verdicts | str = "equivalent", alpha: float = ALPHA
) -> Verdicts:
    """Read the verdict off the intervals: within the margin, or else `higher`, `lower` or `inconclusive`.

    `equivalent` is the verdict for a difference within the margin. With a margin of 0, none is.
    """
    # Both one-sided tests reject at alpha exactly when the 1 - 2 alpha interval is within the margin.
    is_within = abs(difference.value) + difference.half_width(1 - 2 * alpha) < margin
    half_width = difference.half_width(1 - alpha)
    is_higher = difference.value > half_width
    is_lower = difference.value < -half_width
    return np.select([is_within, is_higher, is_lower], [equivalent, "higher", "lower"], "inconclusive")
