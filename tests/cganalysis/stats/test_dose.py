import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from pytest import approx  # noqa: PT013

from cganalysis import stats


def sweep(means, noise=(-0.01, 0, 0.01)):
    rows = [(n, seed, mean * (1 + shift)) for n, mean in means.items() for seed, shift in enumerate(noise)]
    return pd.DataFrame(rows, columns=["n_unique", "seed", "em"])


def test_the_published_dose_response():
    means = {50: 0.0071, 200: 0.0787, 1000: 0.2763, 4000: 0.3318}
    result = stats.dose_response(sweep(means), "em")
    assert 100 * result.logistic.ceiling.value == approx(33.87, abs=0.005)
    assert result.logistic.inflection.value == approx(410, abs=0.5)
    assert (result.spearman.rho, result.spearman.p) == approx((1, 2 / 24))

    def curve(n, ceiling, inflection, steepness):
        return ceiling / (1 + np.exp(-steepness * np.log10(n / inflection)))

    sizes = np.array(list(means), float)
    best = scipy.optimize.curve_fit(curve, sizes, list(means.values()), [0.3, 400, 3])[0]
    assert result.logistic.steepness.value == approx(best[2], rel=1e-4)
    assert result.logistic.predict(sizes) == approx(curve(sizes, *best), rel=1e-4)


def test_the_dose_for_a_target_is_never_extrapolated():
    frame = sweep({100: 0.26, 200: 0.1, 800: 0.3, 1600: 0.32, 3200: 0.4}, noise=(-0.1, 0, 0.1))
    needed = stats.dose_needed(frame, "em", 0.25)
    assert (needed.attested, needed.interpolated, needed.assured) == (800, approx(200 * 4**0.75), 800)
    assert stats.dose_needed(frame, "em", 0.26).assured == 1600
    assert "3200" in stats.dose_needed(frame, "em", 0.5).attested.reason
    assert "less may do" in stats.dose_needed(frame, "em", 0.05).interpolated.reason


@pytest.mark.parametrize(
    ("means", "reason"),
    [
        ([0.01, 0.02, 0.04, 0.085], "still rising"),
        ([0.05, 0.12, 0.35, 0.62, 0.92], "still rising"),
        ([0.03, 0.15, 0.5, 0.87, 0.99], "above 100%"),
    ],
)
def test_a_curve_that_has_not_levelled_off_has_no_ceiling(means, reason):
    frame = sweep({100 * 2**level: mean for level, mean in enumerate(means)})
    result = stats.dose_response(frame, "em")
    assert reason in result.logistic.reason
    slopes = [np.polyfit(np.log(rows["n_unique"]), rows["em"], 1)[0] for _, rows in frame.groupby("seed")]
    plain = stats.dose_response(frame, "em", share=False).slope
    assert plain.interval == approx(scipy.stats.ttest_1samp(slopes, 0).confidence_interval())
    assert result.slope.interval.low <= plain.interval.low < plain.interval.high <= result.slope.interval.high
