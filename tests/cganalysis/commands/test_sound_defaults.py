"""What the commands and the report conclude from scores that would mislead plain tests."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy
from statsmodels.stats.anova import AnovaRM

from cgjax.config.grid import load
from tests.support.reports import sections_of, small_files
from tests.support.simulated import simulate


def design(seeds, **levels):
    return pd.DataFrame(product(*levels.values(), range(seeds)), columns=[*levels, "seed"])


def findings(path):
    return " ".join(finding for section in sections_of(path) for finding in section.findings)


def test_json_has_repeated_measures_where_cells_share_seeds(run, save, frame):
    first, *_ = run("anova", save(frame), "--factors", "n_unique,exposure", "--json").data
    expected = AnovaRM(frame, "em", "seed", ["n_unique", "exposure"]).fit().anova_table.iloc[0]
    assert (first["design"], first["F"], first["p"]) == (
        "repeated",
        pytest.approx(expected.iloc[0]),
        pytest.approx(expected.iloc[3]),
    )
    apart = save(frame.assign(seed=range(len(frame))))
    assert run("anova", apart, "--factors", "n_unique,exposure", "--json").data[0]["design"] == "independent"


def test_any_numeric_column_can_be_the_metric(run, save):
    runs = design(5, optimiser=["adam", "sgd"], size=["s", "l"])
    path = save(runs.assign(steps=np.random.default_rng(0).choice([500, 700, 900, 1100, 1300], 20)))
    assert len(run("anova", path, "--factors", "optimiser,size", "--metric", "steps", "--json").data) == 3
    arguments = path, "--between", "optimiser", "--where", "size=s", "--metric", "steps"
    assert run("tost", *arguments, "--margin", "5000", "--json").data[0]["equivalence"]["verdict"] == "equivalent"
    assert "in its own unit" in run("power", *arguments, status=2).notes


def test_two_cells_at_the_floor_are_not_called_equivalent(run, save):
    path = save(design(5, m="ab").assign(em=np.array([2, 1, 3, 4, 2, 1, 2, 2, 3, 1]) / 420))
    (found,) = run("tost", path, "--between", "m", "--json").data
    assert (found["equivalence"]["verdict"], len(found["cautions"])) == ("both at the floor", 1)
    assert "equivalent" not in run("tost", path, "--between", "m").text
    planned = run("power", path, "--between", "m", "--test", "tost", "--json")
    assert planned.data["fewer_seeds"]["verdict"] == "both at the floor"
    assert "both at the floor" in planned.notes


def test_power_plans_for_three_points_whatever_the_pilots_difference(run, save):
    noise = np.random.default_rng(0).normal(0.4, 0.03, 8)
    pilots = (save(design(4, m="ab").assign(em=noise + shift * (np.arange(8) < 4))) for shift in (0.001, 0.2))
    first, second = (run("power", path, "--between", "m", "--json").data["seeds"] for path in pilots)
    assert first["question"]["effect"] == 0.03
    assert first["recommended"] == second["recommended"] >= first["cautious"] > first["by_formula"]


def test_what_the_report_looked_for_by_itself_has_no_verdict(save):
    runs = design(5, method=[f"m{number}" for number in range(12)], n_unique=[200, 2000])
    path = save(runs.assign(em=np.random.default_rng(3).normal(0.4, 0.03, len(runs))))
    said = findings(path)
    assert not any(claim in said for claim in (" is higher", " is lower", "depends on", "no clear"))
    assert all(section.exploratory for section in sections_of(path) if section.title == "Dose-response")


def test_one_skewed_hump_is_neither_two_groups_nor_an_escape(save):
    runs = design(100, n_unique=[200, 2000], exposure=[10, 20])
    assert "escape" not in findings(save(runs.assign(em=np.random.default_rng(0).beta(2, 3, len(runs)))))


def test_a_gain_from_more_updates_alone_vanishes_beside_it(run, save):
    runs = design(5, n_unique=[500, 2000], exposure=[4, 16]).eval("updates = n_unique * exposure / 16")
    runs["em"] = runs["ta"] = np.log2(runs["updates"]) / 20 + np.random.default_rng(0).normal(0, 0.01, len(runs))
    high, low = (runs.query(f"updates == 500 and n_unique == {size}")["em"] for size in (2000, 500))
    assert scipy.stats.ttest_ind(high, low, equal_var=False).pvalue > 0.05
    expected = "At equal updates (500), the seeds show no clear difference"
    assert findings(save(runs)).count("At equal updates (500), ") == 2
    assert expected in run("tost", save(runs), "--between", "n_unique", "--where", "exposure=16").text
    assert expected in run("audit", save(runs), "--json").data["notes"][-1]
    assert "the design has no equal-updates comparison" in findings(save(runs.query("exposure == 4")))
    assert "more updates" not in findings(save(runs.query("updates == 500").drop(columns="exposure")))


def test_the_control_grid_is_shown_beside_tier2a(tmp_path):
    for name in ("tier2a-cfq", "tier2a-updates"):
        simulate(load(name, "cpu"), tmp_path)
    assert "At equal updates (2,000), " in findings(small_files(tmp_path, tmp_path / "copy"))


def test_variance_finds_the_seeds_of_another_trainers_file(run, save):
    random, names = np.random.default_rng(0), ["select.seed", "train.init_seed", "train.order_seed"]
    runs = pd.DataFrame(product(range(6), repeat=3), columns=names)
    runs["em"] = 0.5 + 0.03 * (runs["select.seed"] - 2.5) + random.normal(0, 0.01, len(runs))
    (found,) = run("variance", save(runs), "--json").data
    assert list(found["variance"]["components"]) == [*names, "interactions"]
    assert found["variance"]["components"]["select.seed"]["share"] == pytest.approx(0.97, abs=0.01)
    assert "from the manifest" in run("variance", save(runs)).text
    assert "Sweep two or more" in run("variance", save(design(5, m="ab").assign(em=0.5)), status=2).notes


@pytest.mark.parametrize("name", ["variance", "architectures"])
def test_a_shipped_grid_declares_its_analysis(run, tmp_path, name):
    store = simulate(load(name, "cpu"), tmp_path, lambda _, random: random.uniform(0.3, 0.6))
    said = run({"architectures": "aggregate"}.get(name, name), store).text
    assert {"variance": "from the initial weights", "architectures": "best interquartile mean"}[name] in said
    assert sections_of(store)[name == "architectures"].findings[0][:16] in said


def test_aggregate_compares_methods_on_the_data_sets_that_all_have(run, save):
    runs = design(5, method=["new", "old"], dataset=["x", "y", "z"])[:-5]
    runs["em"] = np.random.default_rng(0).uniform(0.2, 0.5, len(runs)) + 0.2 * (runs["method"] == "new")
    found = run("aggregate", save(runs), "--json").data
    new = runs.query("method == 'new' and dataset != 'z'")["em"]
    assert found["data_sets"] == ["x", "y"]
    assert found["interquartile_mean"]["method new"]["value"] == pytest.approx(scipy.stats.trim_mean(new, 0.25))
    assert found["improvement"][0]["of"] == "method new"


@pytest.mark.parametrize(("margin", "words"), [("1%", " 1 point"), ("1.5%", " 1.5 points")])
def test_a_margins_unit_agrees_with_its_number(run, save, margin, words):
    path = save(design(3, m="ab").assign(em=[0.4, 0.5, 0.6, 0.42, 0.5, 0.57]))
    for command in (["tost"], ["power", "--test", "tost"]):
        text = " ".join(run(*command, path, "--between", "m", "--margin", margin).text.split())
        assert words in text
        assert " 1 points" not in text
