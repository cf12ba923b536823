"""A short run of the simulations whose full table is in docs/analysis.md."""

import pytest
from scipy.stats import binom

from bench.calibration import BOUNDS, SCENARIOS, simulate

SLOW = {"factorial": 250, "decomposition": 600, "dose": 250, "escape": 250, "trends": 100}


@pytest.mark.parametrize(
    "scenario", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in SCENARIOS]
)
def test_the_defaults_hold_their_level_and_cover(scenario):
    repeats = SLOW.get(scenario, 600)
    for check, rate in simulate(scenario, repeats).items():
        low, high = BOUNDS[check.kind]
        if check.default:
            assert binom.ppf(0.01, repeats, low) <= round(rate * repeats) <= binom.ppf(0.99, repeats, high), check
        elif check.statistic == "delta BIC > 6":
            assert rate == pytest.approx(0.5, abs=0.07)
        elif check.statistic == "mean, percentile bootstrap":
            assert rate == pytest.approx(0.83, abs=0.05)
