"""Times to a threshold, against SciPy's censored estimators and against enumeration."""

from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy import stats as scipy_stats

from cganalysis.stats import NotEstimable
from cganalysis.stats.survival import Times, find_first_stay, kaplan_meier, log_rank


def draw(random, seeds, scale=10):
    """Times with ties, some of which are censored, at updates of their own."""
    times, ends = np.ceil(random.exponential(scale, seeds)), random.integers(5, 25, seeds).astype(float)
    return Times(np.minimum(times, ends), times <= ends)


def censored(times):
    return scipy_stats.CensoredData.right_censored(times.updates, ~times.reached)


@pytest.mark.parametrize(
    ("curve", "hold", "first"),
    [
        ("0101111", None, 3),
        ("0111110", None, None),
        ("0111110", 3, 1),
        ("0110111", 3, 4),
        ("0110001", 3, 6),
        ("", 1, None),
    ],
)
def test_a_curve_must_stay(curve, hold, first):
    assert find_first_stay(np.array([point == "1" for point in curve], bool), hold) == first


@pytest.mark.parametrize("seed", range(10))
def test_the_curve_is_scipys(seed):
    times = draw(np.random.default_rng(seed), 12)
    theirs, ours = scipy_stats.ecdf(censored(times)).cdf, kaplan_meier(times)
    assert [step.update for step in ours.steps] == theirs.quantiles.tolist()
    assert [step.fraction for step in ours.steps] == pytest.approx(theirs.probabilities)
    assert ours.median == next(iter(theirs.quantiles[theirs.probabilities >= 0.5 - 1e-12]), None)
    assert all(step.interval.low <= step.fraction <= step.interval.high for step in ours.steps)


def test_a_seed_that_never_gets_there_is_not_dropped():
    fit = kaplan_meier(Times(np.array([10, 20, 30, 40, 50, 60, 99, 99, 99, 99.0]), np.arange(10) < 6))
    assert (fit.seeds, fit.reached, fit.median, fit.median_interval) == (10, 6, 50, (20, None))
    assert fit.steps[-1].interval == pytest.approx(scipy_stats.binomtest(6, 10).proportion_ci())


def test_the_medians_interval_is_that_of_the_sign_test():
    times = np.random.default_rng(0).permutation(np.arange(1.0, 21))
    theirs = scipy_stats.quantile_test(times).confidence_interval()
    assert kaplan_meier(Times(times, np.ones(20, bool))).median_interval == (theirs.low, theirs.high)
    assert isinstance(kaplan_meier(Times(times[:5], np.ones(5, bool))).median_interval, NotEstimable)


def observed_minus_expected(updates, reached, in_a):
    total = 0.0
    for update in set(updates[reached]):
        waiting, events = updates >= update, reached & (updates == update)
        total += (events & in_a).sum() - events.sum() * (waiting & in_a).sum() / waiting.sum()
    return total


@pytest.mark.parametrize("seed", range(5))
def test_the_p_counts_the_splits_with_as_large_a_log_rank_statistic(seed):
    random = np.random.default_rng(seed)
    a, b = draw(random, 4, scale=4), draw(random, 5)
    updates, reached = np.concatenate([a.updates, b.updates]), np.concatenate([a.reached, b.reached])
    splits = [observed_minus_expected(updates, reached, np.isin(range(9), own)) for own in combinations(range(9), 4)]
    found = log_rank(a, b)
    excess = np.abs(splits) - abs(splits[0])
    assert found.p == pytest.approx(np.mean(excess > 1e-9) + np.mean(abs(excess) <= 1e-9) / 2)
    assert np.sign(found.difference) == np.sign(scipy_stats.logrank(censored(a), censored(b)).statistic)


def test_with_many_seeds_the_p_is_close_to_scipys():
    random = np.random.default_rng(1)
    a, b = draw(random, 150, scale=8), draw(random, 150)
    assert log_rank(a, b).p == pytest.approx(scipy_stats.logrank(censored(a), censored(b)).pvalue, abs=0.015)


@pytest.mark.parametrize(
    ("seeds", "reached", "can_differ"), [(3, 3, False), (4, 4, True), (10, 2, False), (10, 4, True)]
)
def test_the_least_p_allows_for_ties(seeds, reached, can_differ):
    there = np.arange(seeds) < reached
    sooner = Times(np.where(there, np.arange(seeds), 100.0), there)
    found = log_rank(sooner, Times(np.full(seeds, 100.0), np.zeros(seeds, bool)))
    assert found.p == found.least_p == pytest.approx(comb(seeds, reached) / comb(2 * seeds, reached))
    assert (found.p < 0.05) == can_differ


def test_one_seed_is_not_compared():
    many = Times(np.arange(10.0, 30), np.ones(20, bool))
    assert isinstance(log_rank(Times(np.ones(1), np.ones(1, bool)), many), NotEstimable)


def test_two_cells_that_never_get_there_are_not_compared():
    never = Times(np.full(5, 100.0), np.zeros(5, bool))
    assert isinstance(log_rank(never, never), NotEstimable)
