import math

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from pytest import approx  # noqa: PT013
from statsmodels.stats.power import TTestIndPower, TTestPower

from cganalysis import stats


def test_the_published_power():
    question = stats.Question("tost", 0, margin=3)
    assert [stats.power(question, [1.6, 1.6], seeds) for seeds in (3, 5, 10)] == approx([0.32, 0.71, 0.98], abs=0.015)
    assert stats.seeds_from_sd(question, 1.6).by_formula == 6


@pytest.mark.parametrize(("effect", "seeds"), [(0.3, 50), (1, 5), (2, 3), (3, 2)])
def test_power_agrees_with_statsmodels(effect, seeds):
    independent, paired = stats.Question("contrast", effect), stats.Question("contrast", effect, paired=True)
    assert stats.power(independent, [1, 1], seeds) == approx(TTestIndPower().power(effect, seeds, 0.05), abs=5e-4)
    assert stats.power(paired, [1], seeds) == approx(TTestPower().power(effect, seeds, 0.05), abs=5e-4)


def test_seeds_by_formula_and_by_resampling_agree_on_a_normal_pilot():
    pilot = scipy.stats.norm.ppf((np.arange(20) + 0.5) / 20)
    pilot /= pilot.std(ddof=1)
    result = stats.seeds_from_pilot(stats.Question("contrast", 0.8), pilot, 5 + pilot)
    assert result.by_formula == math.ceil(TTestIndPower().solve_power(0.8, power=0.8, alpha=0.05)) == 26
    assert abs(result.by_resampling - 26) <= 2
    assert result.cautious > 30
    result = stats.seeds_from_pilot(stats.Question("tost", 0, 0.6, paired=True), pilot, 2 * pilot)
    assert abs(result.by_resampling - result.by_formula) <= 2


@pytest.mark.parametrize(("comparisons", "seeds"), [(1, 4), (6, 5), (10, 6)])
def test_no_slope_difference_is_found_with_too_few_permutations(comparisons, seeds):
    assert stats.seeds_from_sd(stats.Question("slope", 1000, comparisons=comparisons), 1).by_formula == seeds
