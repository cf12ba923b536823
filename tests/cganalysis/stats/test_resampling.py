from itertools import combinations

import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from pytest import approx  # noqa: PT013

from cganalysis import stats
from tests.support.samples import sample


def test_a_permutation_test_has_a_least_p_and_samples_large_designs():
    result = stats.permutation_test(sample(9, 1, 5), sample(0, 1, 5))
    assert (result.p, result.least_p, result.exact) == (approx(2 / 252), approx(0.0079, abs=5e-5), True)
    a, b = np.random.default_rng(0).normal([[0.5], [0]], 1, (2, 30))
    result = stats.permutation_test(a, b)
    assert not result.exact
    assert result.p == approx(scipy.stats.ttest_ind(a, b).pvalue, abs=0.015)


@pytest.mark.parametrize(("n_a", "n_b"), [(1, 4), (3, 1), (4, 4), (3, 6)])
def test_an_exact_permutation_p_counts_ties_that_rounding_would_break(n_a, n_b):
    for whole in np.random.default_rng(0).integers(0, 4, (20, n_a + n_b)):
        gaps = [abs(sum(some) * len(whole) - whole.sum() * n_a) for some in combinations(whole, n_a)]
        scores = 0.7 + whole / 10
        assert stats.permutation_test(scores[:n_a], scores[n_a:]).p == np.mean(np.array(gaps) >= gaps[0])


def test_a_sampled_permutation_p_is_the_same_in_every_release():
    a, b = np.sin(np.arange(15)) + 0.3, np.cos(np.arange(15))
    assert (stats.permutation_test(a, b).p, stats.spearman(a, b + np.arange(15) % 3).p) == (2913 / 10001, 5159 / 10001)
