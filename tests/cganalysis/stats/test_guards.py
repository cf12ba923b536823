import numpy as np
import pytest
import scipy
from statsmodels.stats.multitest import multipletests

from cganalysis import stats
from cganalysis.stats import guards
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.planning import Question, limits_of, verdicts

FLOOR = np.array([2, 1, 3, 4, 2]) / 420, np.array([1, 2, 2, 3, 1]) / 420


@pytest.mark.parametrize("flip", [lambda x: x, lambda x: 1 - x])
def test_two_cells_at_a_limit_are_not_equivalent_on_five_seeds(flip):
    a, b = map(flip, FLOOR)
    assert stats.tost(a, b, 0.03, share=False).verdict == "equivalent"
    assert (stats.tost(a, b, 0.03).verdict, stats.tost(a, b, 0.03).near_a_limit) == ("inconclusive", True)
    assert stats.tost(np.tile(a, 40), np.tile(b, 40), 0.03).verdict == "equivalent"
    assert stats.contrast(flip(FLOOR[0] + 0.3), b).sign


def test_the_floor_may_be_the_constant_outputs_score():
    a, b = (cell + 0.37 for cell in FLOOR)
    assert [stats.tost(a, b, 0.03, floor=floor).verdict for floor in (0, 0.37)] == ["equivalent", "inconclusive"]


@pytest.mark.parametrize("seeds", [3, 10, 100])
def test_the_bound_is_gaffkes(seeds):
    random = np.random.default_rng(seeds)
    a, b = random.beta(1, 40, (2, seeds))
    draws = random.dirichlet(np.ones(seeds + 1), (2, 100_000))
    margin = max(np.quantile(draws[0] @ [*x, 1] - draws[1] @ [*y, 0], 0.95) for x, y in ((a, b), (b, a)))
    assert guards.beyond_margin([a, b], [1, -1], margin) == pytest.approx(0.05, abs=0.008)


def test_a_shares_interval_holds_the_t_interval_as_far_as_0_and_1_allow():
    random = np.random.default_rng(0)
    for _ in range(200):
        scores = random.beta(*random.uniform(0.2, 5, 2), random.integers(2, 40))
        low, high = scipy.stats.ttest_1samp(scores, 0).confidence_interval()
        found = stats.mean(scores).interval
        assert 0 <= found.low <= max(low, 0) + 1e-12
        assert min(high, 1) - 1e-12 <= found.high <= 1
    assert stats.mean([0.1, 0.0, 0.2], share=False).interval.low < 0
    assert stats.mean([0.3] * 5).unseen == pytest.approx(scipy.stats.beta.ppf(0.95, 1, 5))


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("seeds", [4, 12, 60])
def test_many_verdicts_at_once_are_those_of_tost(seeds, paired):
    random = np.random.default_rng(0)
    trials = random.beta(0.7, random.choice([3, 30, 300], (60, 1, 2)), (60, seeds, 2))
    question = Question("tost", 0, 0.1, paired)
    found = verdicts(question, trials, limits_of(question, *trials[0].T))
    each = [stats.tost(*trial.T, 0.1, paired=paired) for trial in trials]
    assert [name.replace("higher", "different").replace("lower", "different") for name in found] == [
        x.verdict for x in each
    ]
    assert all((test.difference.p < 0.05) == bool(test.difference.sign) for test in each)


def test_a_family_is_holms_and_a_test_with_a_margin_counts_until_both_its_hypotheses_fall():
    ps = np.random.default_rng(0).uniform(0, 0.05, 9).tolist()
    family = Family.of([p] for p in ps)
    assert [*map(family.corrected, ps)] == pytest.approx(multipletests(ps, method="holm")[1])
    assert Family.of([[0.001, 0.9], [0.03]]).corrected(0.03) == pytest.approx(0.06)
    assert Family.of([[0.001, 0.002], [0.03]]).corrected(0.03) == pytest.approx(0.03)
    assert Family.of([[0.04, 0.9]]).holds(0.04)


@pytest.mark.parametrize("shape", [(2, 2), (1, 1), (1, 6)])
def test_one_hump_of_any_shape_is_not_two_groups(shape):
    assert not stats.bimodality(np.random.default_rng(0).beta(*shape, 300)).bimodal


def test_a_difference_of_shares_stays_within_100_points():
    found = stats.tost([0.05, 0.6], [0.5, 0.1], 0.03, paired=True)
    assert found.difference.interval == found.interval == (-1, 1)
    assert stats.contrast([5, 60], [50, 10], paired=True).interval.high > 100
