from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from pytest import approx  # noqa: PT013
from statsmodels.stats.weightstats import ttost_ind, ttost_paired

from cganalysis import stats


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("test", ["contrast", "tost"])
def test_fewer_seeds_are_judged_as_scipy_and_statsmodels_judge_each_subset(test, paired):
    random = np.random.default_rng(3)
    a, b = random.normal([[0.5], [0.0]], [[1.0], [0.6]], (2, 8))

    def verdict(x, y):
        within = ttost_paired(x, y, -1.2, 1.2)[0] if paired else ttost_ind(x, y, -1.2, 1.2, "unequal")[0]
        if test == "tost" and within < 0.05:
            return "equivalent"
        result = scipy.stats.ttest_rel(x, y) if paired else scipy.stats.ttest_ind(x, y, equal_var=False)
        return "inconclusive" if result.pvalue >= 0.05 else "higher" if result.statistic > 0 else "lower"

    # Seeds are matched by name, and one that a cell lacks is left out.
    samples = pd.Series([*a, 9.0]), pd.Series(b)[::-1]
    found = stats.fewer_seeds(stats.Question(test, 0, 1.2, paired), *samples)
    assert (found.seeds, found.verdict, [some.seeds for some in found.subsets]) == (8, verdict(a, b), [3, 5])
    for some in found.subsets:
        chosen = [list(members) for members in combinations(range(8), some.seeds)]
        verdicts = pd.Series([verdict(a[members], b[members]) for members in chosen])
        assert (some.count, some.exact) == (56, True)
        assert {name: share for name, share in some.verdicts.items() if share} == approx(
            verdicts.value_counts(normalize=True).to_dict()
        )
        assert some.disagree == approx((verdicts != found.verdict).mean())
        assert some.reversed == approx(np.mean([(a - b)[members].mean() * (a - b).mean() < 0 for members in chosen]))
    assert any(0 < some.disagree < 1 for some in found.subsets)


def test_fewer_seeds_that_do_not_vary_are_inconclusive_unless_they_are_proportions():
    cells = [0.3, 0.3, 0.3, 0.31], [0.1] * 4
    assert stats.fewer_seeds(stats.Question("contrast", 0), *cells).subsets[0].verdicts["higher"] == 1
    (three,) = stats.fewer_seeds(stats.Question("contrast", 0, share=False), *cells).subsets
    assert (three.verdicts["inconclusive"], three.verdicts["higher"], three.reversed) == (0.25, 0.75, 0)
    assert stats.fewer_seeds(stats.Question("contrast", 0), [0.3], [0.1]).subsets == ()
