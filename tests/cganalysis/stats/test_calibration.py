"""A short run of the simulations whose full tables are in docs/calibration.md."""

import pytest

from bench.calibration.__main__ import SCENARIOS
from bench.calibration.checks import simulate, within_bounds

QUICK = {"two_cells": 300, "mixture": 300, "unlike_cells": 60, "sampled_sets": 150}
SLOW = {"decomposition": 400, "dose": 200, "escape": 200, "factorial": 200, "many_findings": 300, "means": 300}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in SCENARIOS]
)
def test_the_defaults_hold_their_level_and_cover(name):
    repeats = (QUICK | SLOW).get(name, 80)
    for check, rate in simulate(SCENARIOS[name], 5, repeats).items():
        if check.default:
            assert within_bounds(check, rate, repeats), (check, rate)
        elif check.statistic == "delta BIC > 6":
            assert rate == pytest.approx(0.5, abs=0.09)
        elif check.statistic == "mean, percentile bootstrap":
            assert rate == pytest.approx(0.83, abs=0.06)
