"""The error rates of the test that compares two cells' times to a threshold, beside SciPy's chi-square one."""

from typing import NamedTuple

import numpy as np
import scipy

from bench.calibration.populations import Random
from cganalysis.stats.estimates import ALPHA
from cganalysis.stats.survival import Times, log_rank

MEDIAN_UPDATE = 1000
SIGMA = 0.5
"""The SD of the logarithm of a seed's time."""
FIRST_POINT, CURVE_POINTS = 10, 100


class Rates(NamedTuple):
    """The fraction of studies in which each test finds a difference."""

    permutation: float
    chi_square: float


def draw_times(random: Random, seeds: int, median: float, last_update: float) -> Times:
    """Draw lognormal times, read at logarithmic curve points, and censored at the last of those."""
    points = np.geomspace(FIRST_POINT, last_update, CURVE_POINTS)
    places = np.searchsorted(points, median * random.lognormal(0, SIGMA, seeds))
    return Times(points[np.minimum(places, CURVE_POINTS - 1)], places < CURVE_POINTS)


def measure(seeds: int, slowdown: float, last_update: float, repeats: int) -> Rates:
    """Return the rates when one cell's times are `slowdown` times the other's."""
    random, by_permutation, by_chi_square = Random(seeds), 0, 0
    for _ in range(repeats):
        cells = [draw_times(random, seeds, median, last_update) for median in (MEDIAN_UPDATE, slowdown * MEDIAN_UPDATE)]
        ours = log_rank(*cells)
        if ours:
            theirs = scipy.stats.logrank(*(scipy.stats.CensoredData.right_censored(t, ~there) for t, there in cells))
            by_permutation += int(ours.p < ALPHA)
            by_chi_square += int(theirs.pvalue < ALPHA)
    return Rates(by_permutation / repeats, by_chi_square / repeats)
