"""The update at which seeds reach a threshold. A seed that never does is censored at its last update."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import bdtr

from cganalysis.stats.estimates import ALPHA, ONE_SEED, CannotEstimate, Interval, Maybe, NotEstimable, estimator
from cganalysis.stats.intervals import clopper_pearson
from cganalysis.stats.resampling import Permutation, Splits, list_splits


class Times(NamedTuple):
    """For each seed of a cell, the update at which it reached the threshold, or else its last update."""

    updates: Float[np.ndarray, " seed"]
    reached: Bool[np.ndarray, " seed"]


@dataclass(frozen=True)
class Step:
    """The fraction of seeds that have reached the threshold by an update."""

    update: float
    fraction: float
    interval: Interval
    """Clopper and Pearson's. A seed that stopped earlier counts as short of it at one end, and past it at the other."""


@dataclass(frozen=True)
class Survival:
    """Kaplan and Meier's estimate of when a cell's seeds reach the threshold. None stands for "after `last_update`"."""

    seeds: int
    reached: int
    last_update: float
    """The latest of the `Times`."""
    steps: tuple[Step, ...]
    median: float | None
    """The first update by which half of the seeds have reached the threshold."""
    median_interval: Maybe[tuple[float, float | None]]
    """At least 95%, between two of the seeds' own times."""


def find_first_stay(passes: Bool[np.ndarray, " point"], hold: int | None = None) -> int | None:
    """Return the index of the first point from which a curve passes to its end, or None if there is none.

    With `hold`, it is enough to pass at that many points in a row.
    """
    for start in np.flatnonzero(passes).tolist():
        stop = None if hold is None else start + hold
        if passes[start:stop].all():
            return start
    return None


@estimator
def kaplan_meier(times: Times) -> Survival:
    """Return the fraction of seeds that have reached the threshold by each of their updates, and the median update."""
    updates, reached = times
    seeds = len(updates)
    if not seeds:
        raise CannotEstimate("no run has a curve")
    steps, waiting = [], 1.0
    for update in np.unique(updates).tolist():
        waiting *= 1 - _estimate_hazard(times, update)
        surely_there = int(np.sum(reached & (updates <= update)))
        stopped_earlier = int(np.sum(~reached & (updates < update)))
        low = clopper_pearson(surely_there, seeds).low
        high = clopper_pearson(surely_there + stopped_earlier, seeds).high
        steps.append(Step(update, round(1 - waiting, 12), Interval(low, high)))
    median = next((step.update for step in steps if step.fraction >= 0.5), None)
    return Survival(seeds, int(reached.sum()), steps[-1].update, tuple(steps), median, _find_median_interval(times))


@estimator
def log_rank(a: Times, b: Times) -> Permutation:
    """Test whether two cells' seeds reach the threshold equally soon. `difference` is positive if `a`'s are sooner.

    The p is the mid-p of a permutation test. With few seeds, the usual chi-square p is too small. The plain permutation
    p is too large, because the seeds that never get there all tie. See docs/calibration.md.
    """
    fewest_seeds = min(len(a.updates), len(b.updates))
    if fewest_seeds == 0:
        raise CannotEstimate("one of the two cells has no curve")
    if fewest_seeds == 1:
        raise CannotEstimate(ONE_SEED.reason)
    if not (a.reached.any() or b.reached.any()):
        raise CannotEstimate("no seed of either cell reaches the threshold")
    of_a, of_b = score_seeds(a, b)
    splits = list_splits(of_a, of_b)
    p, least_p = _compute_mid_p(splits, splits.observed), _compute_mid_p(splits, splits.gaps.max())
    return Permutation(float(of_a.mean() - of_b.mean()), p, min(p, least_p), splits.exact)


def score_seeds(a: Times, b: Times) -> tuple[Float[np.ndarray, " a"], Float[np.ndarray, " b"]]:
    """Return each seed's log-rank score: its one event, if it had it, minus those expected of it while it waited."""
    both = Times(np.concatenate([a.updates, b.updates]), np.concatenate([a.reached, b.reached]))
    scores = both.reached.astype(float)
    for update in np.unique(both.updates[both.reached]):
        scores[both.updates >= update] -= _estimate_hazard(both, update)
    return scores[: len(a.updates)], scores[len(a.updates) :]


def _compute_mid_p(splits: Splits, gap: float) -> float:
    """Return the fraction of the splits with a larger gap. One with the same gap counts half."""
    if gap <= splits.tolerance:
        return 1.0
    gaps = splits.gaps if splits.exact else np.append(splits.gaps, splits.observed)
    larger = np.count_nonzero(gaps > gap + splits.tolerance)
    tied = np.count_nonzero(abs(gaps - gap) <= splits.tolerance)
    return float((larger + tied / 2) / len(gaps))


def _estimate_hazard(times: Times, update: float) -> float:
    """Return the fraction of the seeds that were still waiting which reach the threshold at this update."""
    return float(np.sum(times.reached & (times.updates == update)) / np.sum(times.updates >= update))


def _find_median_interval(times: Times) -> Maybe[tuple[float, float | None]]:
    """Return the sign test's interval. A censored seed counts as early for its low end, and as never for its high."""
    seeds = len(times.updates)
    rank = int(np.sum(bdtr(np.arange(seeds), seeds, 0.5) <= ALPHA / 2))
    if not rank:
        return NotEstimable("an interval for a median needs six seeds")
    low = float(np.sort(times.updates)[rank - 1])
    high = float(np.sort(np.where(times.reached, times.updates, math.inf))[-rank])
    return low, high if math.isfinite(high) else None
