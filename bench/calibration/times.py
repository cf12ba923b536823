"""The error rates of the test that compares two cells' times to a threshold, beside two other ways to find its p."""

from typing import NamedTuple

import numpy as np
import scipy

from bench.calibration.populations import Random
from cganalysis.stats.estimates import ALPHA, require
from cganalysis.stats.resampling import permutation_test
from cganalysis.stats.survival import Times, log_rank, score_seeds

MEDIAN_UPDATE = 1000
SIGMA = 0.5
"""The SD of the logarithm of a seed's time."""
FIRST_POINT, CURVE_POINTS = 10, 100


class Rates(NamedTuple):
    """The fraction of studies in which each test finds a difference."""

    mid_p: float
    permutation: float
    chi_square: float


def draw_times(random: Random, seeds: int, median: float, last_update: float) -> Times:
    """Draw lognormal times, read at logarithmic curve points, and censored at the last of those."""
    points = np.geomspace(FIRST_POINT, last_update, CURVE_POINTS)
    places = np.searchsorted(points, median * random.lognormal(0, SIGMA, seeds))
    return Times(points[np.minimum(places, CURVE_POINTS - 1)], places < CURVE_POINTS)


def measure(seeds: int, slowdown: float, last_update: float, repeats: int) -> Rates:
    """Return the rates when one cell's times are `slowdown` times the other's."""
    random, found = Random(seeds), np.zeros(len(Rates._fields))
    for _ in range(repeats):
        cells = [draw_times(random, seeds, median, last_update) for median in (MEDIAN_UPDATE, slowdown * MEDIAN_UPDATE)]
        ours = log_rank(*cells)
        if ours:
            plain = require(permutation_test(*score_seeds(*cells)))
            theirs = scipy.stats.logrank(*(scipy.stats.CensoredData.right_censored(t, ~there) for t, there in cells))
            found += np.array([ours.p, plain.p, theirs.pvalue]) < ALPHA
    return Rates(*found / repeats)
