import math
from itertools import product

import numpy as np
import pandas as pd
import scipy.optimize
import scipy.special
import scipy.stats
import statsmodels.api as sm
from pytest import approx  # noqa: PT013

from cganalysis import stats
from cganalysis.stats.escapes import compute_log_boundary


def test_the_published_escape_boundary():
    intercept = -(3.73 * math.log(885) + 1.06 * math.log(100))
    assert np.exp(compute_log_boundary(intercept, 3.73, 1.06, np.array([100, 6400]))) == approx([885, 271.4], abs=0.05)


def escape_grid(escaped):
    frame = pd.DataFrame(
        product(range(5), [100, 200, 500, 1000, 2000, 4000], [100, 400, 1600, 6400]),
        columns=["seed", "n_unique", "exposure"],
    )
    return frame.assign(em=0.02 + 0.3 * escaped(frame))


def test_the_escape_logistic_maximises_firths_likelihood():
    def escaped(frame):
        odds = 3.73 * np.log(frame["n_unique"] / 885) + 1.06 * np.log(frame["exposure"] / 100)
        return np.random.default_rng(1).logistic(size=len(frame)) < odds

    frame = escape_grid(escaped)
    result = stats.escape(frame, "em")
    x, y = sm.add_constant(np.log(frame[["n_unique", "exposure"]].to_numpy())), escaped(frame).to_numpy(float)
    assert result.threshold == approx(0.17)
    assert result.model.published == approx(sm.Logit(y, x).fit(disp=0).params[1:])

    def penalised(fit):
        chance = scipy.special.expit(x @ fit)
        return -sm.Logit(y, x).loglike(fit) - np.linalg.slogdet(x.T * (chance * (1 - chance)) @ x)[1] / 2

    ours = [result.model.intercept, result.model.log_n.value, result.model.log_exposure.value]
    assert ours == approx(scipy.optimize.minimize(penalised, np.zeros(3), tol=1e-9).x, rel=1e-3)
    assert result.model.probability(result.model.boundaries[400].value, 400) == approx(0.5)


def test_perfect_separation_leaves_the_penalised_fit_and_the_exposure_floors():
    result = stats.escape(escape_grid(lambda frame: frame["n_unique"] ** 2 * frame["exposure"] >= 4e8), "em")
    assert "separates" in result.model.published.reason
    assert result.model.log_n.sign == 1
    assert "6400" in result.exposure_floors[200].reason
    assert [result.exposure_floors[n] for n in (500, 1000, 2000)] == [1600, 400, 100]
    assert (result.counts[500, 400], result.counts[500, 1600]) == ((0, 5), (5, 5))
