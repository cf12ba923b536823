import numpy as np
import pandas as pd
from pytest import approx  # noqa: PT013

from cganalysis import stats
from tests.support.samples import sample


def test_a_mixture_is_found_whatever_the_unit():
    scores = np.array([0.0006, 0.291, 0.297, 0.302, 0.3072])
    found = stats.bimodality(scores)
    assert (found.bimodal, found.lower, found.upper, found.n_upper) == (True, 0.0006, approx(0.2993), 4)
    assert found.published_delta_bic > 6
    tiny = stats.bimodality(scores / 100)
    assert (tiny.p, tiny.bimodal) == (found.p, False)
    cells = pd.DataFrame({"seed": [*range(5)] * 2, "n": [1] * 5 + [2] * 5, "em": [*scores, *sample(0.3, 0.1, 5)]})
    audited = stats.bimodality_audit(cells, "em", ["n"])
    assert (audited[1,].p, audited[1,].bimodal, audited[2,].bimodal) == (approx(2 * found.p), True, False)
