import json
from itertools import product

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from statsmodels.stats.proportion import proportion_confint
from typer.testing import CliRunner

import cganalysis.store.reader
from bench.simulated import simulate
from cganalysis.commands.scaling import scaling as scaling_command
from cganalysis.commands.shared.app import new_app
from cganalysis.geometry import findings
from cganalysis.geometry.collapse import collapse
from cganalysis.geometry.powerlaw import power_law
from cganalysis.geometry.scaling import scaling
from cganalysis.geometry.transfer import binomial_interval, transfer
from cganalysis.io.errors import InputError
from cganalysis.report.content import Figure, Table
from cganalysis.report.sections.scaling import sections as report_sections
from cganalysis.report.study import Study
from cganalysis.results import load_results
from cganalysis.stats.wording import with_interval
from cganalysis.store.reader import Store
from cgjax.config import grid

SIZES = np.geomspace(16, 2048, 8)


def simulated(seed=0, seeds=5, repeats=(1,), noise=0.004, sizes=(16, 64, 256, 1024, 4096)):
    """Error follows the radius alone, in two dimensions. Farthest-first reaches 0.6 of the random radius."""
    random = np.random.default_rng(seed)
    keys = product(["random", "farthest"], sizes, repeats, range(seeds))
    runs = pd.DataFrame(keys, columns=["curve", "contexts", "repeats", "seed"])
    factor = np.where(runs["curve"] == "random", 1, 0.6) * np.exp(0.02 * random.normal(size=len(runs)))
    runs = runs.assign(episodes=runs["contexts"] * runs["repeats"], radius=factor * runs["contexts"] ** -0.5)
    error = 0.05 + 2 * runs["radius"] + noise * random.normal(size=len(runs))
    return runs.assign(d_eff=runs["radius"] ** -2, error=error)


def analysed(runs, axes=("episodes", "contexts", "d_eff")):
    return scaling(runs, {name: runs[name] for name in axes})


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


def test_curves_collapse_against_the_axis_that_drives_them_and_no_other():
    found = analysed(simulated(seeds=10, repeats=(1, 4, 16), noise=0.008))
    assert found.laws["d_eff"].exponent.value == pytest.approx(-0.5, abs=0.02)
    verdicts = {name: predictor.verdict for name, predictor in found.collapse.predictors.items()}
    assert list(verdicts.items()) == [("d_eff", "collapse"), ("contexts", "no collapse"), ("episodes", "no collapse")]
    (sentence,) = findings.best_predictor(found.collapse, with_interval)
    assert "held-out curve is d_eff" in sentence
    assert "clearly ahead" in sentence
    assert findings.collapses(found.collapse, "contexts", with_interval).startswith("The curves do not collapse")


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


def test_noise_is_no_collapse_and_twins_are_a_tie():
    runs = simulated()
    noise = analysed(runs.assign(error=np.random.default_rng(0).normal(0.5, 0.02, len(runs)))).collapse
    assert {predictor.verdict for predictor in noise.predictors.values()} == {"inconclusive"}
    assert "not clearly better than predicting a constant" in next(findings.best_predictor(noise, with_interval))
    twins = analysed(runs.assign(saturated=1.0), ["radius", "d_eff", "saturated"]).collapse
    best, flat = findings.best_predictor(twins, with_interval)
    assert "cannot be told apart" in best
    assert "saturated is not estimable, because it is 1 in every run" in flat


def test_few_seeds_or_one_curve_give_an_order_but_no_verdict():
    alone = analysed(simulated(seeds=1).drop(columns="seed")).collapse
    assert next(iter(alone.predictors)) == "d_eff"
    assert "may be chance" in next(findings.best_predictor(alone, with_interval))
    assert not alone.predictors["d_eff"].verdict
    single = analysed(simulated().query("curve == 'random'")).collapse
    assert (single.held_out, single.predictors["d_eff"].verdict.reason) == ("cell", "there is only one curve")
    assert "occurs twice" in analysed(simulated().drop(columns="curve")).reason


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


def test_seen_error_that_is_high_or_still_falls_is_a_warning():
    runs = simulated(repeats=(1, 4, 16))
    jitter = np.random.default_rng(0).random(len(runs)) / 1000
    assert "no score on seen" in findings.saturation(analysed(runs))
    assert "at most 5% in every cell" in findings.saturation(analysed(runs.assign(seen_error=0.01 + jitter)))
    warning = findings.saturation(analysed(runs.assign(seen_error=0.395 / runs["repeats"] + jitter)))
    assert "above 5% in 20 of 30 cells" in warning
    assert "still falls by 3.7 points" in warning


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


def command(*arguments):
    app = new_app()
    app.command()(scaling_command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_command_analyses_another_trainers_table(tmp_path):
    path = tmp_path / "runs.csv"
    runs = simulated(repeats=(1, 4)).rename(columns={"curve": "Method", "contexts": "K"})
    table = runs.assign(**{"Success (%)": 100 - 100 * runs["error"], "seen": 0.8, "examples": 200})
    table.drop(columns=["error", "repeats"]).to_csv(path, sep=";", decimal=",", index=False)
    arguments = path, "--metric", "success", "--curves", "method"
    (found,) = json.loads(command(*arguments, "--json"))
    assert list(found["scaling"]["laws"]) == ["episodes", "k", "radius", "d_eff"]
    assert found["scaling"]["laws"]["radius"]["exponent"]["value"] == pytest.approx(1, abs=0.03)
    text = " ".join(command(*arguments, "--axes", "k,d_eff", "--seen", "seen").split())
    assert "the best predictor of a held-out curve is d_eff" in text
    assert "Warning: seen error has not saturated" in text
    assert len(json.loads(command(path, "--metric", "success", "--by", "method", "--json"))) == 2
    table.assign(test_success=0.5, seen_success=0.8).drop(columns=["error", "repeats"]).to_csv(
        other := tmp_path / "other.csv"
    )
    assert "Warning: seen error" in command(other, *arguments[1:])
    (found,) = json.loads(command(other, "--metric", "test_success", "--curves", "method", "--json"))
    assert "evaluation contexts is not known" in str(found["scaling"]["cells"][0]["binomial"])
    with pytest.raises(InputError, match="method"):
        command(path, "--metric", "success")
    with pytest.raises(InputError, match=r"line 2: k is 16, which is no share"):
        command(*arguments, "--seen", "k")


def drawn(path):
    sections = list(report_sections(Study(load_results(path), "")))
    for figure in (block for section in sections for block in section.blocks if isinstance(block, Figure)):
        figure.draw(axes := matplotlib.figure.Figure().subplots())
        assert not any("$" in label.get_text() for label in axes.get_xticklabels())
    tables = {block.name: block.frame for section in sections for block in section.blocks if isinstance(block, Table)}
    return sections, tables


def test_the_report_names_the_measure_that_was_planted(tmp_path):
    runs = simulated(seeds=4, noise=0.008).rename(columns={"curve": "select.strategy", "contexts": "n_unique"})
    runs = runs.assign(em=1 - runs["error"], coverage=runs["n_unique"] / (runs["n_unique"] + 99), dimension=2)
    runs.drop(columns=["error", "repeats", "episodes"]).to_csv(tmp_path / "runs.csv", index=False)
    (predictors, laws), tables = drawn(tmp_path / "runs.csv")
    assert "the best predictor of a held-out curve is D_eff" in predictors.findings[0]
    assert "signatures is not estimable" in predictors.findings[1]
    assert "The curves do not collapse against N_unique" in laws.findings[2]
    row = tables["laws"].set_index("against").loc["D_eff"]
    assert row["exponent"].low < row["predicted"].value == -0.5 < row["exponent"].high


def test_curves_of_equal_episodes_give_both_ablations(tmp_path):
    runs = simulated(repeats=(1, 4, 16)).query("curve == curve.iloc[0]")
    runs["success"] = 0.1 + 0.05 * np.log2(runs["contexts"]) + 0.01 * np.log2(runs["episodes"]) + 0.02 * runs["seed"]
    runs[["contexts", "episodes", "seed", "success"]].to_csv(path := tmp_path / "runs.csv", index=False)
    (found,) = json.loads(command(path, "--metric", "success", "--curves", "episodes", "--json"))
    slopes = [found["scaling"][name]["value"] for name in ("more_contexts", "more_repeats")]
    assert slopes == pytest.approx([-0.05, -0.01])


def test_the_report_sets_each_dimensions_exponent_against_its_own_prediction(tmp_path, monkeypatch):
    def success(settings, random):
        return 1 - settings["select.n_unique"] ** (-1 / settings["data.dimension"]) * random.normal(1, 0.01)

    def of_control(record):
        dimension, found = record["settings"]["data.dimension"], measured(record)
        radius = record["n_unique"] ** (-1 / dimension)
        facts = {"dimension": dimension, "radius": radius, "radius_mean": radius / 2, "d_eff": record["n_unique"]}
        return facts | {"success": found["em"], "seen_success": 1.0, "examples": 200}

    measured = cganalysis.store.reader._measured
    monkeypatch.setattr(cganalysis.store.reader, "_measured", of_control)
    monkeypatch.setattr(Store, "manifest_measures", lambda self, run: {})
    (laws,), tables = drawn(simulate(grid.load("radius-dimension", "cpu", num_seeds=4), tmp_path, success))
    for row, dimension in zip(tables["exponents"].itertuples(), (2, 4, 6), strict=True):
        assert row.curve == f"dimension {dimension}"
        assert row.error.value == pytest.approx(-1 / dimension, rel=0.15)
        assert row.predicted.value == -1 / dimension
    assert "The curves collapse against radius" in laws.findings[0]
    assert "power law misses" not in laws.findings[0]
    assert "The curves do not collapse against D_eff" in laws.findings[1]
    assert "at most 5% in every cell" in laws.findings[-1]
    assert tables["laws"].set_index("against").loc["N_unique", "predicted"] is None


@pytest.mark.slow
def test_the_selection_grid_counts_signatures_and_lines_up_the_transfer_check(tmp_path, monkeypatch):
    store = simulate(grid.load("selection", "cpu"), tmp_path)
    measures, measured = Store.manifest_measures, cganalysis.store.reader._measured
    sample = np.arange(0, 400, 2)
    nearest = {"nearest_rows": sample, "nearest": (1 + sample) / 400}
    # Every third row is scored, and the far ones are wrong.
    scored = pd.DataFrame({"rows": np.arange(0, 600, 3)}).eval("ta = rows < 200")
    monkeypatch.setattr(Store, "manifest_measures", lambda self, run: measures(self, run) | nearest)
    monkeypatch.setattr(Store, "examples", lambda self, run: scored)
    monkeypatch.setattr(cganalysis.store.reader, "_measured", lambda record: measured(record) | {"radius": 1.0})
    (predictors, _), tables = drawn(store)
    assert "The prediction from D_eff is not estimable" in predictors.findings[-1]
    assert tables["predictors"].set_index("measure").loc["signatures", "RMSE"].value > 0
    assert len(tables["transfer"]) == 15
    assert tables["transfer"]["error"][0].value == pytest.approx(np.mean(np.arange(0, 400, 6) >= 200))
    assert tables["transfer"]["rho"][0].value > 0.8
