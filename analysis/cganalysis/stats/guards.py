"""What keeps t intervals honest on scores that are skewed, or that sit at a floor or a ceiling.

Every function takes the seeds along the last axis, so that many simulated studies can be judged at once. A guard only
ever widens an interval, and leaves normal scores in the middle of their range alone. docs/analysis.md has their rates.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy
from jaxtyping import Bool, Float
from scipy.special import stdtrit

from cganalysis.stats.estimates import ALPHA

Scores: TypeAlias = Float[np.ndarray, "*study seed"]
Each: TypeAlias = Float[np.ndarray, "*study"]

LEAST_ROOM = {False: 3.5, True: 2.5}
"""A share whose mean is within this many SDs of 0 or 1 is taken to be skewed. A contrast (True) minds that less."""
LEAST_SKEW, FEWEST_FOR_SKEW = 2.5, 10
"""The skewness, in its own standard errors, and the seeds from which it is believed."""
STUCK, ESCAPE = 0.02, 0.3
"""If every seed is within `STUCK` of 0 or 1, a difference allows for unseen seeds that get `ESCAPE` away from it."""
NEAR = 0.05
"""A median this close to the floor or the ceiling makes equivalence need the distribution-free bound."""
TINY = 1e-100


class Range(NamedTuple):
    """What is known of the values that a score can take."""

    is_share: bool
    floor: float = 0
    """The share that a model gets without learning, such as the best constant output's."""


def range_of(values: Sequence[np.ndarray], share: bool | None, floor: float = 0) -> Range:
    """With `share` unset, scores are taken for shares if they all lie between 0 and 1."""
    if share is None:
        share = all(np.nanmin(each, initial=0) >= 0 and np.nanmax(each, initial=1) <= 1 for each in values)
    return Range(share, floor)


def unseen_share(seeds: int) -> float:
    """Return the largest share of all seeds that this many runs could have missed, with 95% confidence."""
    return 1 - ALPHA ** (1 / seeds)


def stretch(cells: Sequence[Scores], weights: Sequence[float], limits: Range) -> tuple[Each, Each]:
    """Return the factors on the standard error of a weighted sum of means, below the estimate and above it."""
    plain, below, above = TINY, TINY, TINY
    for weight, cell in zip(weights, cells, strict=True):
        variance = weight**2 * cell.var(axis=-1, ddof=1) / cell.shape[-1]
        down, up = _tails(cell, limits, LEAST_ROOM[len(cells) > 1])[:: 1 if weight > 0 else -1]
        plain, below, above = plain + variance, below + variance * down**2, above + variance * up**2
    return np.sqrt(below / plain), np.sqrt(above / plain)


def standard_errors(
    se: Each | float, df: Each | float, cells: Sequence[Scores], weights: Sequence[float], limits: Range
) -> tuple[Each, Each]:
    """Return the standard errors of a contrast between cells, below the estimate and above it."""
    unseen: list[np.ndarray] = [np.zeros(()), np.zeros(())]
    for weight, cell in zip(weights, cells, strict=True) if limits.is_share else ():
        allowance = (weight * ESCAPE * unseen_share(cell.shape[-1]) / stdtrit(df, 1 - ALPHA / 2)) ** 2
        unseen[int(weight > 0)] = unseen[int(weight > 0)] + allowance * (cell.max(axis=-1) <= STUCK)
        unseen[int(weight < 0)] = unseen[int(weight < 0)] + allowance * (cell.min(axis=-1) >= 1 - STUCK)
    below, above = stretch(cells, weights, limits)
    return np.sqrt((se * below) ** 2 + unseen[0]), np.sqrt((se * above) ** 2 + unseen[1])


def near_a_limit(cells: Sequence[Scores], limits: Range) -> Bool[np.ndarray, "*study"]:
    """Return whether most of some cell's seeds are at the floor or the ceiling."""
    medians = np.array([np.median(cell, axis=-1) for cell in cells])
    return np.asarray(limits.is_share & ((medians < limits.floor + NEAR) | (medians > 1 - NEAR)).any(axis=0))


def beyond_margin(cells: Sequence[Scores], weights: Sequence[float], margin: float) -> Each:
    """Return a p for a contrast of shares being at least `margin` from zero, whatever their distributions.

    This is Gaffke's bound: each cell gains one more score, the least favourable, and its scores get Dirichlet weights.
    The first three moments of that sum are exact, and a gamma distribution is fitted to them.
    """

    def tail(side: int) -> Each:
        moments = np.zeros((3, *cells[0].shape[:-1]))
        for weight, cell in zip(weights, cells, strict=True):
            worst = np.full((*cell.shape[:-1], 1), float(side * weight > 0))
            values, n = side * weight * np.concatenate([cell, worst], axis=-1), cell.shape[-1]
            third = ((values - values.mean(axis=-1, keepdims=True)) ** 3).mean(axis=-1)
            moments += [values.mean(axis=-1), values.var(axis=-1) / (n + 2), 2 * third / ((n + 2) * (n + 3))]
        sd = np.sqrt(moments[1] + TINY)
        return scipy.stats.pearson3.sf(margin, moments[2] / sd**3, moments[0], sd)

    return np.maximum(tail(1), tail(-1))


def _tails(cell: Scores, limits: Range, least_room: float) -> tuple[Each, Each]:
    """Return the factors on one cell's standard error, below its mean and above it."""
    n, mean, sd = cell.shape[-1], cell.mean(axis=-1), cell.std(axis=-1, ddof=1) + TINY
    t = stdtrit(n - 1, 1 - ALPHA / 2)
    skew = (((cell - mean[..., None]) / sd[..., None]) ** 3).mean(axis=-1)
    skew = skew * (n >= FEWEST_FOR_SKEW) * (abs(skew) > LEAST_SKEW * np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)) + TINY))
    # The first term of the t statistic's Edgeworth expansion, doubled because a sample understates its skewness.
    shift = 2 * skew * (2 * t**2 + 1) / (6 * np.sqrt(n) * t)
    factors = [1 + np.maximum(-shift, 0), 1 + np.maximum(shift, 0)]
    for side, room in enumerate([1 - mean, mean]) if limits.is_share else ():
        # The t interval of the logarithm of the distance to the bound, which ends at the other bound.
        half, room = t * sd / np.sqrt(n), np.maximum(room, TINY)
        far = np.minimum(room * np.expm1(np.minimum(half / room, 50)), 1 - room)
        factors[side] = np.maximum(factors[side], (room < np.minimum(least_room * sd, 0.5)) * far / half)
    return factors[0], factors[1]
