"""The one method of means, differences and verdicts, against SciPy and statsmodels."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy
from pytest import approx  # noqa: PT013
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from cganalysis import stats
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.planning import Question, judge_trials
from cganalysis.stats.sequential import pocock_level
from tests.support.samples import sample

FLOOR = np.array([2, 1, 3, 4, 2]) / 420, np.array([1, 2, 2, 3, 1]) / 420


def random_cells(count):
    """Pairs of cells on floors, at ceilings, skewed and with two humps, often with ties."""
    random = np.random.default_rng(0)
    for _ in range(count):
        shapes = random.choice([0.05, 0.5, 3, 40], (2, 2))
        yield [random.beta(*shape, random.integers(2, 12)).round(random.choice([2, 4])) for shape in shapes]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0.21, 0.18, 0.2], [0, 0.02, 0]),
        ([0.08, 0.09, 0.1, 0.085, 0.095], [0] * 5),
        ([1] * 5, [0] * 5),
        ([1, 1], [0, 0]),
    ],
)
@pytest.mark.parametrize("paired", [False, True])
def test_a_cell_clear_of_the_floor_is_different_from_one_on_it(a, b, paired):
    found = stats.tost(a, b, 0.03, paired=paired)
    assert (found.verdict, found.difference.sign) == ("different", 1)
    assert found.difference.interval.high <= 1


def test_a_difference_is_welchs_with_no_sd_under_half_an_example():
    for a, b in random_cells(100):
        moments = [x for cell in (a, b) for x in (cell.mean(), max(cell.std(ddof=1), 0.5 / 200), len(cell))]
        expected = scipy.stats.ttest_ind_from_stats(*moments, equal_var=False)
        assert stats.contrast(a, b, examples=200).p == approx(expected.pvalue)
    assert not stats.contrast([5, 5], [3, 3]).interval


@pytest.mark.parametrize(("mean", "sd", "seeds"), [(0.014, 0.021, 3), (0.4, 0.03, 5), (0.97, 0.02, 10), (0.5, 0.3, 2)])
def test_a_mean_proportion_has_wilsons_interval_at_the_effective_n(mean, sd, seeds):
    n = mean * (1 - mean) / (sd**2 / seeds)
    alpha = 2 * scipy.stats.norm.sf(scipy.stats.t.ppf(0.975, seeds - 1))
    found = stats.mean(sample(mean, sd, seeds), share=True)
    assert (found.method, found.interval) == ("Wilson", approx(proportion_confint(mean * n, n, alpha, "wilson")))


def test_a_cell_at_a_limit_has_an_interval_that_shrinks_with_its_examples():
    few, many = (stats.mean([0] * 5, examples=examples).interval for examples in (100, 10_000))
    assert few.low == many.low == 0 < many.high < few.high < 0.03
    assert stats.mean([1] * 5, examples=100).interval == approx((1 - few.high, 1))
    assert stats.mean([0.003, 0, 0.036]).interval.high < 0.25
    assert stats.mean([0.1, 0.0, 0.2], share=False).interval.low < 0


def test_every_verdict_is_that_of_its_interval():
    for a, b in random_cells(300):
        found, mean = stats.tost(a, b, 0.05), stats.mean(a)
        low, high = found.difference.interval
        assert 0 <= mean.interval.low <= mean.value <= mean.interval.high <= 1
        assert -1 <= low <= high <= 1
        assert (found.difference.p < 0.05) == (low > 0 or high < 0)
        assert found.within_margin == (max(map(abs, found.interval)) < 0.05) == (found.p < 0.05)
        assert found.within_margin or (found.verdict == "different") == (low > 0 or high < 0)


@pytest.mark.parametrize(
    ("level", "constant", "verdict"),
    [
        (0, 0, "both at the floor"),
        (0.98, 0, "both at the ceiling"),
        (0.37, 0.37, "both at the floor"),
        (0.37, 0, "equivalent"),
        (0.41, 0.6, "equivalent"),
    ],
)
def test_only_cells_near_a_limit_are_said_to_be_at_it(level, constant, verdict):
    found = stats.tost(*(cell + level for cell in FLOOR), 0.03, floor=constant)
    assert (found.verdict, found.near_a_limit) == (verdict, verdict != "equivalent")


def test_one_cell_on_the_floor_does_not_put_the_other_there():
    assert stats.tost(FLOOR[0] + 0.2, FLOOR[1], 0.3).verdict == "equivalent"
    assert stats.tost(*FLOOR, 0.03, share=False).verdict == "equivalent"


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("seeds", [3, 12])
def test_power_plans_with_the_verdicts_of_tost(seeds, paired):
    random = np.random.default_rng(0)
    trials = random.beta(0.7, random.choice([3, 30, 3000], (60, 1, 2)), (60, seeds, 2)).round(2)
    found = judge_trials(Question("tost", 0, 0.1, paired, examples=100), trials, True)
    expected = [stats.tost(*trial.T, 0.1, paired=paired, examples=100).verdict for trial in trials]
    assert [name.replace("higher", "different").replace("lower", "different") for name in found] == expected


@pytest.mark.parametrize(("design", "paired"), [(None, False), ("repeated", True)])
def test_an_anova_of_two_cells_is_their_contrast(design, paired):
    for a, b in random_cells(20):
        runs = pd.DataFrame({"a": pd.Series(a), "b": pd.Series(b)}).rename_axis("seed").melt(ignore_index=False)
        (term,) = stats.anova(runs.reset_index(), "value", ["variable"], design).terms
        assert term.p == approx(stats.contrast(pd.Series(a), pd.Series(b), paired=paired).p)


def test_a_family_is_holms_and_never_passes_off_another_p_as_corrected():
    ps = np.random.default_rng(0).uniform(0, 0.05, 9).tolist()
    family = Family([*ps, stats.NotEstimable("it is missing")])
    assert [*map(family.corrected, ps)] == approx(multipletests(ps, method="holm")[1])
    assert "9 comparisons" in family.caveat(max(ps))
    with pytest.raises(KeyError):
        family.corrected(0.04)


@pytest.mark.parametrize(("looks", "level"), [(1, 0.05), (2, 0.0294), (3, 0.0221), (5, 0.0158), (10, 0.0106)])
def test_pococks_published_levels(looks, level):
    assert pocock_level(tuple(range(5, 5 * looks + 1, 5)), 0.05) == approx(level, abs=1e-4)


@pytest.mark.parametrize("shape", [(2, 2), (1, 1), (1, 6)])
def test_one_hump_of_any_shape_is_not_two_groups(shape):
    assert not stats.bimodality(np.random.default_rng(0).beta(*shape, 300)).bimodal


def test_a_difference_of_shares_stays_within_100_points():
    found = stats.tost([0.05, 0.6], [0.5, 0.1], 0.03, paired=True)
    assert found.difference.interval == found.interval == (-1, 1)
    assert stats.contrast([5, 60], [50, 10], paired=True).interval.high > 100


@pytest.mark.slow
def test_the_aggregates_of_many_runs_take_little_memory():
    a, b = np.random.default_rng(0).random((2, 10_000)).round(3)
    tracemalloc.start()
    middle, chance = stats.interquartile_mean([a]), stats.probability_of_improvement([a], [b])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert middle.value == approx(scipy.stats.trim_mean(a, 0.25))
    assert chance.value == approx(scipy.stats.mannwhitneyu(a, b).statistic / a.size / b.size)
