"""The audit's steps, each of which compares data sets: counts, bucket sweeps, null calibration and pairwise tests."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cganalysis.stats.contrasts import contrast
from cganalysis.stats.estimates import ALPHA, CannotEstimate, Estimate, Maybe, NotEstimable, estimator, require
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.resampling import RESAMPLES, Permutation, permutation_test
from cganalysis.stats.trends import Slope

ONE_DATA_SET = NotEstimable("a comparison needs two data sets")


@dataclass(frozen=True)
class Cardinality:
    """How many distinct templates, or signatures, a manifest holds."""

    counts: dict[str, dict[float, float]]
    """By data set and N_unique, the mean over runs."""
    growth: dict[str, float]
    """The count at the largest N_unique over that at the smallest."""
    common_n: Maybe[float]
    """The largest N_unique that all the data sets have."""
    spread: Maybe[float]
    """The largest count over the smallest, at `common_n`."""
    published_spread: Maybe[float]
    """The same at each data set's own largest N_unique, as Henry (2026) takes it."""


@dataclass(frozen=True)
class SchemeSweep:
    """Slopes per signature under other buckets or definitions. Where one is undefined, no order counts as kept."""

    slopes: dict[str, dict[str, Maybe[float]]]
    """By data set and scheme."""
    ranking: tuple[str, ...]
    """The data sets that have a slope under the paper's scheme, steepest first."""
    ranking_kept: Maybe[float]
    """The fraction of the schemes that give the same order."""
    pairs_kept: dict[tuple[str, str], float]
    """The same for each pair, the steeper first."""


@dataclass(frozen=True)
class NullCalibration:
    """Splits the spread in closed headroom between data sets: observed = from_gain x from_baseline."""

    largest: str
    smallest: str
    observed: float
    """The ratio of those two data sets' closed headroom."""
    from_gain: float
    from_baseline: float
    baseline_share: Maybe[float]
    """On the log scale. It is negative if the baselines narrow the spread."""
    published_null: float
    """Henry's: the spread if every data set, flat ones too, had the same gain."""
    published_share: float
    """His `published_null` over `observed`, which is 1 / observed even when the baselines are equal."""


@dataclass(frozen=True)
class Pair:
    """The comparison of two data sets' slopes."""

    difference: Estimate
    """Between the means of the seeds' slopes, by Welch's t."""
    permutation: Permutation
    p_holm: float
    """The permutation test's, corrected for the number of pairs."""
    least_p_holm: float
    """The smallest corrected p that this many seeds can give."""
    distinguishable: bool
    """Whether the permutation test and Welch's both reject after correction. The first alone rejects too often when
    two data sets have equal slopes and unequal noise."""


@estimator
def compare_counts(counts: Mapping[str, dict[float, float]]) -> Cardinality:
    """Compare `counts`, which hold each data set's mean count at each N_unique."""
    if any(count <= 0 for levels in counts.values() for count in levels.values()):
        raise CannotEstimate("a count is not positive")
    growth = {name: levels[max(levels)] / levels[min(levels)] for name, levels in counts.items()}
    own = [levels[max(levels)] for levels in counts.values()]
    if len(counts) < 2:
        return Cardinality(dict(counts), growth, ONE_DATA_SET, ONE_DATA_SET, ONE_DATA_SET)
    shared = set.intersection(*map(set, counts.values()))
    if not shared:
        apart = NotEstimable("the data sets share no level of n_unique")
        return Cardinality(dict(counts), growth, apart, apart, max(own) / min(own))
    common = [levels[max(shared)] for levels in counts.values()]
    return Cardinality(dict(counts), growth, max(shared), max(common) / min(common), max(own) / min(own))


def compare_rankings(default: Mapping[str, float], slopes: dict[str, dict[str, Maybe[float]]]) -> SchemeSweep:
    """Return how often the data sets keep the order of their `default` slopes under the other schemes' `slopes`."""
    ranking = tuple(sorted(default, key=lambda name: -default[name]))
    table = pd.DataFrame(slopes).apply(pd.to_numeric, errors="coerce")

    def measure_kept(order: tuple[str, ...]) -> float:
        return float((np.diff(table[list(order)]) < 0).all(axis=1).mean())

    whole = measure_kept(ranking) if len(ranking) > 1 else NotEstimable("a ranking needs two data sets with a slope")
    return SchemeSweep(slopes, ranking, whole, {pair: measure_kept(pair) for pair in combinations(ranking, 2)})


@estimator
def null_calibration(ends: Mapping[str, tuple[float, float]], flat: Collection[str] = ()) -> NullCalibration:
    """Return how much of the spread between data sets comes from their baselines, and how much from their gains.

    `ends` holds each data set's scores at its smallest and largest N_unique. Those named in `flat` have no gain.
    """
    room = {name: 1 - low for name, (low, _) in ends.items() if low < 1}
    gain = {name: high - low for name, (low, high) in ends.items() if name in room and high > low and name not in flat}
    if len(gain) < 2:
        raise CannotEstimate("fewer than two data sets surely gain from more unique examples")
    smallest, *_, largest = sorted(gain, key=lambda name: gain[name] / room[name])
    from_gain, from_baseline = gain[largest] / gain[smallest], room[smallest] / room[largest]
    observed, null = from_gain * from_baseline, max(room.values()) / min(room.values())
    baseline_part: Maybe[float] = NotEstimable("the closed headroom is the same everywhere")
    if not math.isclose(observed, 1):
        baseline_part = math.log(from_baseline) / math.log(observed)
    return NullCalibration(largest, smallest, observed, from_gain, from_baseline, baseline_part, null, null / observed)


def compare_slopes(
    slopes: Mapping[str, Maybe[Slope]], resamples: int = RESAMPLES
) -> dict[tuple[str, str], Maybe[Pair]]:
    """Test every pair of data sets for a difference in slope. Each key names the steeper first."""
    steepness = {name: slope.estimate.value if slope else -math.inf for name, slope in slopes.items()}
    steepest_first = sorted(slopes, key=lambda name: -steepness[name])
    tests = {(a, b): _test_slopes(slopes[a], slopes[b], resamples) for a, b in combinations(steepest_first, 2)}
    tested = [test for test in tests.values() if not isinstance(test, NotEstimable)]
    welch_family = Family(difference.p for difference, _ in tested)
    permutation_family = Family(permutation.p for _, permutation in tested)
    pairs: dict[tuple[str, str], Maybe[Pair]] = {}
    for names, test in tests.items():
        if isinstance(test, NotEstimable):
            pairs[names] = test
            continue
        difference, permutation = test
        p_holm = require(permutation_family.corrected(permutation.p))
        least_p_holm = min(1.0, permutation.least_p * len(tested))
        distinguishable = p_holm < ALPHA and welch_family.survives(difference.p)
        pairs[names] = Pair(difference, permutation, p_holm, least_p_holm, distinguishable)
    return pairs


@estimator
def _test_slopes(a: Maybe[Slope], b: Maybe[Slope], resamples: int) -> tuple[Estimate, Permutation]:
    """Return Welch's test and the permutation test of two data sets' seeds' slopes."""
    first, second = require(require(a).seeds), require(require(b).seeds)
    difference = require(contrast(first, second, share=False))
    require(difference.p)
    return difference, require(permutation_test(first, second, resamples))
