"""The targets that docs/calibration.md's rates must meet, on shorter simulations."""

import numpy as np
import pytest
from scipy.stats import binom

from bench.calibration import designs, populations, rates, times
from bench.calibration.rates import CONTRAST, DIFFERENT, EQUIVALENT, MARGIN, TOST, Studies
from cganalysis import stats
from cganalysis.stats.planning import judge_trials

POWER = {3: 0.3, 5: 0.6, 10: 0.8, 20: 0.88}


@pytest.fixture(scope="module")
def shapes():
    return populations.simulate_shapes()


def test_the_simulation_judges_as_the_public_functions_do(shapes):
    for population in shapes.values():
        trials = Studies(3, 10).draw(population, population + 0.001).clip(0, 1)
        intervals = np.transpose(rates.mean_intervals(trials[..., 0]))
        assert intervals == pytest.approx(np.array([stats.mean(trial[:, 0]).interval for trial in trials]))
        signs = [stats.contrast(*trial.T).sign for trial in trials]
        assert [*judge_trials(CONTRAST, trials, True)] == [("inconclusive", "higher", "lower")[x] for x in signs]


@pytest.mark.parametrize(
    "seeds", [3, pytest.param(5, marks=pytest.mark.slow), pytest.param(20, marks=pytest.mark.slow)]
)
def test_false_findings_are_rare_on_every_shape_and_a_cell_off_the_floor_is_found(shapes, seeds):
    studies = Studies(seeds, 5000)
    for name, one in shapes.items():
        assert studies.rate(CONTRAST, one, one, DIFFERENT) <= 0.06, name
        assert studies.rate(TOST, one, populations.shift_inward(one, MARGIN), EQUIVALENT) <= 0.06, name
    assert studies.power(np.random.default_rng(0).normal(0.2, 0.03, 5000), shapes[populations.FLOOR]) >= 0.95


@pytest.mark.real_data
@pytest.mark.parametrize("seeds", POWER)
def test_both_errors_on_real_seeds(real_data, seeds):
    real = populations.read_mccoy(real_data / "seed-scores/mccoy2020.csv")
    found = rates.measure_real(real, Studies(seeds, 2000))
    assert len(found.coverage) == 57
    assert (
        max(found.false_findings.mean(), found.false_equivalence.max(), found.false_equivalence_of_pairs.max()) <= 0.06
    )
    assert found.power.mean() >= max(POWER[seeds], found.welch_power.mean() - 0.03)
    assert found.coverage.mean() >= (0.92 if seeds >= 10 else 0.89)


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [*designs.WITH_TESTS, *designs.INTERVALS_ONLY])
def test_the_other_defaults_hold_their_level_find_effects_and_cover(scenario):
    repeats = 100
    null = designs.simulate(scenario, 0, repeats) if scenario in designs.WITH_TESTS else {}
    for check, rate in designs.simulate(scenario, 1, repeats).items():
        if check.default and check.effect:
            assert null[check] <= binom.ppf(0.999, repeats, 0.06) / repeats, check
            assert rate > 0.15, check
        elif check.default:
            assert rate >= binom.ppf(0.001, repeats, 0.93) / repeats, check


@pytest.mark.slow
def test_the_test_of_times_holds_its_level_and_keeps_its_power_when_seeds_are_censored():
    false = times.measure(5, 1, 10 * times.MEDIAN_UPDATE, 1000)
    assert false.mid_p <= binom.ppf(0.999, 1000, 0.05) / 1000 < false.chi_square
    censored = times.measure(6, 2, times.MEDIAN_UPDATE, 200)
    assert censored.mid_p > 0.2 > censored.permutation
    assert times.measure(10, 2, 10 * times.MEDIAN_UPDATE, 100).mid_p > 0.65
