import math

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from pytest import approx  # noqa: PT013
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_ind, ttost_paired

from cganalysis import stats
from tests.support.samples import sample


@pytest.mark.parametrize(
    ("difference", "t", "n", "p", "interval", "tost_p"),
    [(-0.39, -0.61, 5, 0.5588, (-1.579, 0.799), 0.00176), (-0.07, -0.07, 4, 0.9465, (-2.013, 1.873), 0.01314)],
)
def test_the_published_equivalence_tests(difference, t, n, p, interval, tost_p):
    sd = difference / t * math.sqrt(n / 2)
    result = stats.tost(sample(30 + difference, sd, n), sample(30, sd, n), 3)
    assert (result.difference.df, result.verdict) == (approx(2 * n - 2), "equivalent")
    assert result.difference.p == approx(p, abs=5e-5)
    assert result.interval == approx(interval, abs=5e-4)
    assert result.p == approx(tost_p, abs=5e-6)


@pytest.mark.parametrize("seed", range(5))
def test_two_samples_agree_with_scipy_and_statsmodels(seed):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(1, 1, 5), random.normal(0, 3, 7), random.normal(0, 1, 5)
    for ours, theirs in [
        (stats.mean(a), scipy.stats.ttest_1samp(a, 0)),
        (stats.contrast(a, b), scipy.stats.ttest_ind(a, b, equal_var=False)),
        (stats.contrast(pd.Series(a), pd.Series(c).iloc[::-1], paired=True), scipy.stats.ttest_rel(a, c)),
        (stats.jackknife(np.mean, a)[0], scipy.stats.ttest_1samp(a, 0)),
    ]:
        assert (ours.p, ours.df, *ours.interval) == approx((theirs.pvalue, theirs.df, *theirs.confidence_interval()))
    assert stats.tost(a, b, 2).p == approx(ttost_ind(a, b, -2, 2, usevar="unequal")[0])
    assert stats.tost(a, c, 2, paired=True).p == approx(ttost_paired(a, c, -2, 2)[0])

    exact = scipy.stats.permutation_test(
        (a, b), lambda x, y, axis: abs(x.mean(axis) - y.mean(axis)), alternative="greater"
    )
    assert stats.permutation_test(a, b).p == approx(exact.pvalue)
    assert stats.spearman(a.round(), c).rho == approx(scipy.stats.spearmanr(a.round(), c)[0])
    ps = random.random(6) ** 3
    assert stats.holm(ps) == approx(multipletests(ps, method="holm")[1])
    bootstrap = scipy.stats.bootstrap((b,), np.mean, method="percentile", random_state=0).confidence_interval
    assert stats.bootstrap_interval(b) == approx(bootstrap, abs=0.05 * b.std())


@pytest.mark.parametrize("d", [-24.8, -0.7, 0, 0.55, 3.95, 300])
def test_cohens_d_inverts_the_noncentral_t(d):
    result = stats.cohens_d(sample(d, 1, 5), sample(0, 1, 4))
    unit = math.sqrt(1 / 5 + 1 / 4)
    assert result.value == approx(d)
    assert scipy.stats.nct.cdf(d / unit, 7, np.array(result.interval) / unit) == approx([0.975, 0.025], abs=3e-5)


@pytest.mark.parametrize(
    ("shift", "sd", "verdict"), [(0.5, 0.01, "equivalent"), (9, 1, "different"), (0.5, 9, "inconclusive")]
)
def test_a_large_p_is_not_equivalence(shift, sd, verdict):
    assert stats.tost(sample(shift, sd, 5), sample(0, sd, 5), 3).verdict == verdict
