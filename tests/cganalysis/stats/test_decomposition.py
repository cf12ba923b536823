import math

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special
import scipy.stats
from pytest import approx  # noqa: PT013

from cganalysis import stats
from tests.support.samples import sample


def test_the_published_decomposition():
    low = sample(0.0786, 0.004, 3)
    e1, e2, e3 = sample(0.3410, 0.01, 3), sample(0.0390, 0.02, 3), sample(0.0631, 0.01, 3)
    result = stats.decompose(e1, low, e2, low, e3, sample(0.0594, 0.01, 3), share=False)
    parts = result.apparent, result.diversity, result.typicality, result.coverage
    assert [100 * part.value for part in parts] == approx([26.24, 30.20, -4.33, 0.37])
    # The low cell is the same runs in E1 and E2, so it cancels.
    assert result.diversity.interval == approx(scipy.stats.ttest_ind(e1, e2, equal_var=False).confidence_interval())
    assert result.typicality.se == approx(math.sqrt((0.02**2 + 0.004**2 + 2 * 0.01**2) / 3))
    assert result.equivalence.verdict == "equivalent"


def test_a_paired_decomposition_uses_one_set_of_seeds():
    cells = [pd.Series(scores, [5, 6, 7, 8]) for scores in np.random.default_rng(0).random((6, 4))]
    cells[4] = cells[4].drop(6).iloc[::-1]
    result = stats.decompose(*cells, paired=True)
    assert result.diversity.value + result.typicality.value + result.coverage.value == approx(result.apparent.value)
    assert result.diversity.p == approx(
        scipy.stats.ttest_1samp((cells[0] - cells[1] - cells[2] + cells[3]).drop(6), 0)[1]
    )
