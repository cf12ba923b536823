"""Variance components, the noise of a sampled set, and rliable's statistics."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf

from cganalysis import stats
from cganalysis.stats.sampling import ItemScores, compute_item_margin
from cganalysis.stats.sequential import Rule


def crossed(sizes, sds, noise):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(product(*map(range, sizes)), columns=[*"abc"][: len(sizes)])
    effects = [scipy.stats.zscore(random.normal(size=size), ddof=1) * sd for size, sd in zip(sizes, sds, strict=True)]
    scores = sum(effect[frame[name]] for name, effect in zip(frame, effects, strict=True))
    return frame.assign(y=scores + random.normal(0, noise, len(frame)))


def test_planted_components_are_recovered_and_a_failed_run_costs_one_level():
    frame = crossed([12, 10, 8], [0.5**0.5, 0.3**0.5, 0], 0.2**0.5)
    found = stats.variance_components(frame, "y", [*"abc"])
    assert [part.share for part in found.components.values()] == pytest.approx([0.5, 0.3, 0, 0.2], abs=0.03)
    gapped = stats.variance_components(frame[1:], "y", [*"abc"])
    assert (gapped.levels, gapped.left_out) == ({"a": 11, "b": 10, "c": 8}, 79)
    assert "not crossed" in stats.variance_components(frame.query("a == b"), "y", [*"abc"]).reason


def test_two_sources_give_the_textbook_estimates():
    frame = crossed([6, 5], [1, 2], 1)
    a, b, residual = sm.stats.anova_lm(smf.ols("y ~ C(a) + C(b)", frame).fit())["mean_sq"]
    found = stats.variance_components(frame, "y", ["a", "b"]).components
    assert [part.variance for part in found.values()] == pytest.approx(
        [(a - residual) / 5, (b - residual) / 6, residual]
    )


def test_a_samples_margin_comes_from_the_mean_squares_and_vanishes_on_the_whole_set():
    random = np.random.default_rng(0)
    scores = pd.DataFrame(random.normal(size=(4, 30)) + random.normal(size=30))
    long = scores.stack().rename_axis(["seed", "item"]).reset_index(name="y")
    _, item, residual = sm.stats.anova_lm(smf.ols("y ~ C(seed) + C(item)", long).fit())["mean_sq"]
    sample = ItemScores(scores, np.zeros(30), 0.0)
    assert compute_item_margin([sample], [1]) == pytest.approx(
        scipy.stats.t.ppf(0.975, 29) * np.sqrt((item - residual) / 120)
    )
    assert compute_item_margin([sample._replace(sampled=1.0)], [1]) == 0
    assert compute_item_margin([sample, sample._replace(scores=scores + 1)], [1, -1], paired=True) == pytest.approx(0)


def test_a_rule_doubles_the_seeds_and_tests_at_pococks_level():
    assert (Rule(5, 30).looks, Rule(4, 4).looks) == ([5, 10, 20, 30], [4])
    assert Rule(5, 40).level == Rule(4, 32, 2).level == pytest.approx(0.016, abs=1e-4)
    a, b = [0.30, 0.32, 0.34, 0.31], [0.27, 0.30, 0.28, 0.29]
    test, welch = stats.tost(a, b, 0.03), scipy.stats.ttest_ind(a, b, equal_var=False)
    look = Rule(4, 32).look(4, test)
    assert (test.verdict, look.verdict) == ("different", "inconclusive")
    assert look.interval == pytest.approx(tuple(welch.confidence_interval(1 - Rule(4, 32).level)))


@pytest.mark.reference
@pytest.mark.parametrize(("seeds", "games"), [(3, 1), (5, 3), (10, 7)])
def test_the_aggregates_are_rliables(seeds, games):
    from rliable import metrics

    a, b = np.random.default_rng(seeds).random((2, seeds, games)).round(1)
    assert stats.interquartile_mean(a.T).value == pytest.approx(metrics.aggregate_iqm(a))
    assert stats.probability_of_improvement(a.T, b.T).value == pytest.approx(metrics.probability_of_improvement(a, b))
    assert [point.value for point in stats.performance_profile(a.T, [0, 0.5, 1])] == pytest.approx(
        [(a > x).mean() for x in (0, 0.5, 1)]
    )


def test_each_data_set_weighs_the_same_however_many_seeds_it_has():
    few, many = [0.1, 0.2], [0.8, 0.9] * 10
    assert stats.interquartile_mean([few, many]).value == pytest.approx(0.5)
    assert stats.performance_profile([few, many], [0.5])[0].value == 0.5
    won = stats.probability_of_improvement([many], [few])
    assert won.interval.low < won.value == won.interval.high == 1
