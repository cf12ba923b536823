"""Power laws, held-out curves, the two-way ablation and the transfer check, on planted effects."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from statsmodels.stats.proportion import proportion_confint

from cganalysis.geometry.collapse import collapse
from cganalysis.geometry.powerlaw import power_law
from cganalysis.geometry.transfer import binomial_interval, transfer
from tests.support.scaling_runs import analysed, simulated

SIZES = np.geomspace(16, 2048, 8)


@pytest.mark.parametrize(("exponent", "scale", "floor"), [(-0.5, 2, 0.05), (-1 / 6, 0.9, 0), (1, 3e-4, 0.2)])
def test_a_planted_law_is_recovered(exponent, scale, floor):
    exact = power_law(SIZES, scale * SIZES**exponent + floor)
    assert (exact.exponent.value, exact.scale, exact.floor) == pytest.approx((exponent, scale, floor), abs=1e-6)
    assert "fits exactly" in exact.exponent.interval.reason

    x, seeds = np.tile(SIZES, 5), np.repeat(range(5), 8)
    y = scale * x**exponent + floor + np.random.default_rng(0).normal(0, 0.005, 40)
    law = power_law(x, y, seeds)
    assert law.exponent.interval.low < exponent < law.exponent.interval.high
    bounds = [0, -np.inf, 0], np.inf
    oracle, _ = curve_fit(lambda x, a, b, c: a * x**b + c, x, y, [scale, exponent, floor + 0.01], bounds=bounds)
    assert (law.scale, law.exponent.value, law.floor) == pytest.approx(oracle, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exponent", "floor", "seeds"), [(-0.5, 0.05, 5), (-1 / 6, 0.05, 5), (-0.5, 0, 3), (-0.5, 0.05, 1)]
)
def test_the_exponents_interval_covers(exponent, floor, seeds):
    """Noise grows with the error, and a seed shifts all of its runs."""
    random, x, seed = np.random.default_rng(0), np.tile(SIZES, seeds), np.repeat(range(seeds), 8)
    covered = []
    for _ in range(150):
        noise = 0.05 * random.normal(size=seeds)[seed] + 0.03 * random.normal(size=len(x))
        if interval := power_law(x, (x**exponent + floor) * (1 + noise), seed).exponent.interval:
            covered.append(interval.low < exponent < interval.high)
    assert len(covered) >= 100
    assert np.mean(covered) >= 0.89


def test_a_law_that_the_data_cannot_give_says_why():
    x, seeds = np.tile(SIZES, 5), np.repeat(range(5), 8)
    flat = np.random.default_rng(1).normal(0.5, 0.01, 40)
    assert "no clear trend" in power_law(x, flat, seeds).reason
    assert "in one step" in power_law(SIZES, [0.9] + [0.1] * 7).reason
    assert "needs 4" in power_law([1, 2, 3], [0.3, 0.2, 0.1]).reason
    assert "zero" in power_law([0, 1, 2, 3], [0.1, 0.2, 0.3, 0.4]).reason
    assert "it is 1 in every run" in power_law(np.ones(40), flat).reason
    assert "the same in every run" in power_law(x, np.ones(40)).reason


def test_a_true_collapse_survives_sparse_levels_and_little_noise():
    runs = simulated(seeds=10, noise=0.001)
    runs["radius"] = runs.groupby(["curve", "contexts"])["radius"].transform("first")
    runs["error"] = 0.05 + 2 * runs["radius"] + np.random.default_rng(0).normal(0, 0.001, len(runs))
    assert analysed(runs, ["radius"]).collapse.predictors["radius"].over_noise.value < 2


def test_the_held_out_error_is_that_of_the_other_curve():
    runs = simulated()
    means = runs.groupby(["curve", "contexts"])["error"].mean()
    other = runs["curve"].map({"random": "farthest", "farthest": "random"})
    misses = means[list(zip(other, runs["contexts"], strict=True))].to_numpy() - runs["error"]
    assert analysed(runs).collapse.predictors["contexts"].rmse.value == pytest.approx(np.sqrt(np.mean(misses**2)))


@pytest.mark.slow
def test_the_held_out_intervals_cover():
    found = []
    for seed in range(100):
        runs = simulated(seed)
        axes = {name: runs[name] for name in ("contexts", "radius")}
        result = collapse(
            axes, runs["error"], runs["curve"] + runs["contexts"].astype(str), runs["curve"], runs["seed"]
        )
        found.append([result.predictors["radius"].rmse, result.predictors["contexts"].behind])
    for estimates in zip(*found, strict=True):
        centre = np.mean([estimate.value for estimate in estimates])
        assert np.mean([each.interval.low < centre < each.interval.high for each in estimates]) >= 0.89


def test_the_two_way_ablation_separates_contexts_from_repeats():
    runs = simulated(repeats=(1, 4, 16))
    runs["error"] = 0.9 - 0.05 * np.log2(runs["contexts"]) - 0.01 * np.log2(runs["episodes"]) + 0.02 * runs["seed"]
    runs.loc[3, "error"] = np.nan
    found = analysed(runs)
    assert (found.more_contexts.value, found.more_repeats.value) == pytest.approx((-0.05, -0.01))
    assert "differ only in their episodes" in analysed(simulated()).more_repeats.reason


def test_binomial_intervals_are_wilsons():
    for failures, trials in ((0, 20), (7, 50), (420, 420)):
        assert binomial_interval(failures / trials, trials) == pytest.approx(
            proportion_confint(failures, trials, method="wilson"), abs=1e-12
        )
    cell = analysed(simulated().assign(trials=200)).cells[0]
    assert cell.binomial == pytest.approx(binomial_interval(cell.error.value, 200))


def test_the_transfer_check_finds_a_planted_lipschitz_constant():
    random = np.random.default_rng(0)
    distances = np.r_[np.zeros(4000), random.uniform(0.1, 0.4, 16_000)]
    check = transfer(distances, random.random(20_000) < 0.1 + 1.5 * distances)
    assert (check.seen_error, check.lipschitz) == pytest.approx((0.1, 1.5), rel=0.12)
    assert check.correlation.rho > 0.3
    assert check.error <= check.mean_bound <= check.bound == pytest.approx(0.7, rel=0.1)
    unrelated = transfer(distances, random.random(20_000) < 0.3, seen_error=0.5)
    assert abs(unrelated.correlation.rho) < 0.02
    assert (unrelated.lipschitz, unrelated.bound) == (0, 0.5)
    assert "distance is the same" in transfer(np.ones(50), np.arange(50) % 2).correlation.reason
