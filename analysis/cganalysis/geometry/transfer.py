"""The nearest-neighbour check: does error rise with the distance to the nearest training context, and how fast?"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr

from cganalysis.io.errors import InputError
from cganalysis.stats.estimates import ALPHA, Interval, Maybe, NotEstimable
from cganalysis.stats.resampling import Spearman

MAX_BINS = 8
MIN_IN_BIN = 20


@dataclass(frozen=True)
class Bin:
    distance: float
    error: float
    interval: Interval
    contexts: int


@dataclass(frozen=True)
class Transfer:
    bins: list[Bin]
    correlation: Maybe[Spearman]
    """The rank correlation of distance with error."""
    error: float
    seen_error: float
    """The larger of the one given, and that of any contexts at distance zero."""
    lipschitz: float
    """The least L for which every bin's error is at most seen_error + L x its distance."""
    bound: float
    """seen_error + L x radius. From 1 up, it says nothing."""
    mean_bound: float
    """seen_error + L x mean distance. Here both hold by construction: what matters is how near they come."""


def binomial_interval(share: float, trials: int) -> Interval:
    """Return Wilson's 95% interval for a proportion of `trials`. Count contexts, not their dependent rollouts."""
    weight = float(ndtri(1 - ALPHA / 2)) ** 2 / trials
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    centre = share + weight / 2
    return Interval(max((centre - half) / (1 + weight), 0), min((centre + half) / (1 + weight), 1))


def transfer(distances: ArrayLike, errors: ArrayLike, seen_error: float = 0) -> Transfer:
    """Relate each evaluation context's error, from 0 to 1, to its distance from the nearest training context.

    `seen_error` is the error on the training contexts. Return the binned errors, a rank correlation and two bounds.
    """
    distances, errors = np.asarray(distances, float), np.asarray(errors, float)
    all_errors = np.append(errors, seen_error)
    if distances.shape != errors.shape or not len(errors) or not ((all_errors >= 0) & (all_errors <= 1)).all():
        raise InputError("Give one error for each distance, and give errors as fractions from 0 to 1.")
    # One context's outcome is too noisy to take a slope from. Equal distances share a bin, and zero has its own.
    count = min(MAX_BINS, max(int(np.count_nonzero(distances)) // MIN_IN_BIN, 1))
    tops = np.quantile(distances[distances > 0], np.arange(1, count) / count) if count > 1 else []
    places = np.searchsorted([0, *tops], distances)
    bins = []
    for place in np.unique(places):
        members = places == place
        error, size = float(errors[members].mean()), int(members.sum())
        bins.append(Bin(float(distances[members].mean()), error, binomial_interval(error, size), size))
    floor = max([seen_error, *(each.error for each in bins if not each.distance)])
    lipschitz = max([0.0, *((each.error - floor) / each.distance for each in bins if each.distance)])
    bound = floor + lipschitz * float(distances.max())
    mean_bound = floor + lipschitz * float(distances.mean())
    return Transfer(
        bins, _correlate_ranks(distances, errors), float(errors.mean()), floor, lipschitz, bound, mean_bound
    )


def _correlate_ranks(distances: np.ndarray, errors: np.ndarray) -> Maybe[Spearman]:
    if len(errors) < MIN_IN_BIN:
        return NotEstimable(f"there are fewer than {MIN_IN_BIN} evaluation contexts")
    if not np.ptp(distances) or not np.ptp(errors):
        return NotEstimable(f"the {'error' if np.ptp(distances) else 'distance'} is the same in every context")
    # This is SciPy's spearmanr, whose module takes longer to import than the whole command to run.
    rho, df = float(np.corrcoef(pd.Series(distances).rank(), pd.Series(errors).rank())[0, 1]), len(errors) - 2
    t = abs(rho) * math.sqrt(df / (1 - rho**2)) if abs(rho) < 1 else math.inf
    return Spearman(rho, float(2 * stdtr(df, -t)), len(errors))
