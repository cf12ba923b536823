"""The statistical commands, as a user runs them."""

import json
import shlex
import subprocess
import sys
from itertools import chain, cycle

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx  # noqa: PT013

from cganalysis import open_store
from cgjax.config.grid import load
from tests.support.simulated import simulate

FACTORS = "--factors", "n_unique,exposure"


def test_anova_prints_the_type_two_table(run, save, frame):
    frame = frame.drop([0, 1, 9])
    table = sm.stats.anova_lm(smf.ols("em ~ C(n_unique) * C(exposure)", frame).fit(), typ=2).to_numpy()
    expected = [
        {"term": term, "df": df, "F": approx(f), "p": approx(p), "partial_eta_sq": approx(ss / (ss + table[-1, 0]))}
        for term, (ss, df, f, p) in zip(["n_unique", "exposure", "n_unique:exposure"], table, strict=False)
    ]
    assert run("anova", save(frame), "--metric", "em", *FACTORS, "--design", "independent", "--json").data == [
        row | {"design": "independent"} for row in expected
    ]
    done = run("anova", save(frame), *FACTORS)
    assert f"N_unique 1, 15 {table[0, 2]:,.2f}" in done.text
    assert done.text.index("Repeated measures") < done.text.index("Type II,")
    gapped = save(frame.drop([2]), "gapped.csv")
    assert "too small" in run("anova", gapped, *FACTORS, "--design", "block", "--json").notes
    simple = run(
        "anova", save(frame), "--factors", "n_unique", "--by", "exposure", "--design", "independent", "--json"
    ).data
    cells = [rows["em"] for _, rows in frame.query("exposure == 400").groupby("n_unique")]
    assert (simple[1]["by"], simple[1]["p"]) == ({"exposure": 400}, approx(scipy.stats.f_oneway(*cells).pvalue))


@pytest.mark.parametrize(
    ("change", "words", "message"),
    [
        (None, ["anova", "--factors", "n_unique"], "differ in exposure (100, 400, 1600)"),
        (lambda f: pd.concat([f.assign(lr=1), f.assign(lr=2)]), ["anova", *FACTORS], "--where lr=1"),
        (lambda f: pd.concat([f, f[:1].assign(em=0.5)]), ["anova", *FACTORS], "line 26 are both seed 42"),
        (lambda f: f.assign(em=f["em"].mask(f.index == 3, 34.1)), ["anova", *FACTORS], "line 5: '34.1'"),
        (lambda f: f.replace({"em": {f["em"][3]: "34.1%"}}), ["anova", *FACTORS], "no percent sign"),
        (lambda f: f.assign(em=f["em"] * 1000), ["anova", *FACTORS], "not between 0% and 100%"),
        (lambda f: f.assign(ta=34.1), ["anova", *FACTORS], "'em (%)' or 'em (fraction)'"),
        (
            lambda f: f.assign(seed=f.index).rename(columns={"exposure": "updates"}),
            ["anova", "--factors", "n_unique"],
            "differ in updates",
        ),
        (lambda f: f.assign(status="maybe"), ["anova", *FACTORS], "line 2: the status 'maybe'"),
        (lambda f: f.assign(x=[*range(23), "oops"]), ["anova", *FACTORS, "--metric", "x"], "line 25: 'oops'"),
        (lambda f: f.drop(columns="seed"), ["anova", *FACTORS, "--design", "block"], "no column 'seed'"),
        (None, ["anova", "--factors", "n_uniq"], "Did you mean 'n_unique'?"),
        (None, ["anova", "--factors", "seed"], "--design repeated"),
        (None, ["anova", *FACTORS, "--where", "exposure=5"], "Choose from: 100, 400, 1600"),
        (None, ["tost", "--between", "exposure"], "needs 2 levels"),
        (None, ["tost", "--between", "n_unique", "--margin", "3"], "For points, write 3%"),
        (lambda f: f.assign(loss=f["em"]), ["tost", "--between", "n_unique", "--metric", "loss"], "unit of loss"),
        (None, ["decompose"], "--experiments and --between"),
        (None, ["power", "--sd", "1%"], "one of the two"),
    ],
)
def test_bad_input_names_its_cause(run, save, frame, change, words, message):
    assert message in run(words[0], save(change(frame) if change else frame), *words[1:], status=2).notes


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.assign(em=np.nan),
        lambda frame: frame.assign(status="failed"),
        lambda frame: frame.query("seed == 42"),
    ],
)
def test_the_commands_say_what_is_not_estimable(run, save, frame, change):
    path, cells = save(change(frame)), ["--between", "n_unique", "--where", "exposure=100"]
    steps = "--experiments", "exposure", "--between", "n_unique"
    for command, *flags in [
        ("anova", *FACTORS),
        ("tost", *cells),
        ("power", *cells),
        ("decompose", *steps),
        ("audit", "--metric", "em"),
    ]:
        assert "not estimable, because" in run(command, path, *flags).text
        assert "not_estimable" in json.dumps(run(command, path, *flags, "--json").data)


def test_scores_that_are_all_zero_are_both_at_the_floor_and_no_pilot(run, save, frame):
    path, cells = save(frame.assign(em=0)), ["--between", "n_unique", "--where", "exposure=100"]
    assert run("tost", path, *cells, "--json").data[0]["equivalence"]["verdict"] == "both at the floor"
    assert "not_estimable" in run("power", path, *cells, "--json").data["seeds"]
    assert "not_estimable" in run("anova", path, *FACTORS, "--json").data[0]


def test_tost_gives_a_verdict_in_the_margins_unit(run, save, frame):
    words = "tost", save(frame), "--between", "exposure=400,100", "--where", "n_unique=500"
    answers = [run(*words, "--margin", margin, "--json").data for margin in ("3%", "3pp", "0.03")]
    assert answers[0] == answers[1] == answers[2]
    assert run(*words, "--json").data[0]["equivalence"]["verdict"] == "equivalent"
    a, b = (frame.query(f"n_unique == 500 and exposure == {exposure}")["em"] for exposure in (400, 100))
    assert run(*words, "--paired", "--json").data[0]["difference"]["p"] == approx(scipy.stats.ttest_rel(a, b).pvalue)


@pytest.mark.parametrize(("other", "confounded"), [("", False), ("train.patience = 3", True)])
def test_a_rotary_setting_does_not_confound_the_positions(run, tmp_path, other, confounded):
    cells = f'[cells.a]\nmodel.positions = "learned"\n[cells.b]\nmodel.positions = "rotary"\n{other}'
    (tmp_path / "grid.toml").write_text(f'data.name = "scan"\nmodel.name = "tiny"\ntrain.updates = 100\n{cells}')
    store = simulate(load(str(tmp_path / "grid.toml")), tmp_path / "store")
    notes = run("tost", store, "--between", "positions=learned,rotary").notes
    assert ("rotary_theta" in notes, "also differ in" in notes) == (False, confounded)


def test_decompose_finds_a_cell_that_two_grids_share(run, arc):
    means = open_store(arc).results().query("`data.pool` == 'easy'").groupby(["grid", "cell_name"])["em"].mean()
    result = run("decompose", arc, "--json").data
    assert result["diversity"]["value"] == approx(means["e1", "high_easy"] - means["e2", "high_easy"])
    assert result["coverage"]["value"] == approx(means["e3", "high_easy"] - means["e3", "low_easy"])
    assert "by construction" in run("decompose", arc).text
    assert "on 12 runs" in run("anova", arc, "--factors", "strategy,pool", "--where", "grid=e2").text
    assert "also differ in n_unique" in run("anova", arc, "--factors", "strategy,pool", "--where", "grid=e1").notes
    assert "differ in n_unique (200, 4000)" in run("anova", arc, "--factors", "strategy,pool", status=2).notes


def test_cells_that_differ_in_more_than_selection_are_not_decomposed(run, tmp_path):
    for name, overrides in {"e1": [], "e2": [], "e3": ["train.updates=7"]}.items():
        simulate(load(name, "cpu", [*overrides, "data.pool=easy"]), tmp_path)
    assert "six cells differ in train.updates" in run("decompose", tmp_path, status=2).notes
    assert "scale cpu" in run("tost", tmp_path, "--between", "quantile", "--where", "grid=e3").notes


def test_power_prints_the_launch_that_adds_just_the_missing_seeds(run, tmp_path):
    overrides = ["select.n_unique=[2000, 4000]", "train.exposure=400"]
    scores = chain([None], cycle([0.3, 0.33, 0.35, 0.32]))
    grid = load("e5", "cpu", overrides, [7, 8, 9, 10])
    store = simulate(grid, tmp_path / "my pilot", lambda *_: next(scores))
    done = run("power", store, "--between", "n_unique", "--where", "pool=easy", "--effect", "2%", "--json")
    needed = max(done.data["seeds"][how] for how in ("by_formula", "by_resampling", "cautious"))
    assert shlex.split(done.data["launch"][0]) == [
        *("python", "-m", "cgjax.launch", "--grid", "e5", "--out", str(store), "--scale", "cpu"),
        *("--set", overrides[0], "--set", overrides[1], "--seeds", "7,8,9,10", "--num-seeds", str(needed + 1)),
    ]
    assert "failed or did not finish: 1 of 8" in done.notes
    assert "until a result appears" in run("power", "--test", "tost", "--sd", "1.6%").text
    assert "different units" in run("power", "--test", "tost", "--sd", "1.6", status=2).notes


def test_power_says_what_fewer_of_the_pilots_seeds_would_conclude(run, save):
    scores = {(size, seed): size / 1e4 + seed / 1000 for size in (500, 2000) for seed in range(30)}
    path = save(pd.Series(scores).rename_axis(["n_unique", "seed"]).reset_index(name="em"))
    fewer = run("power", path, "--between", "n_unique", "--json").data["fewer_seeds"]
    assert (fewer["seeds"], fewer["verdict"]) == (30, "lower")
    assert [(some["count"], some["exact"]) for some in fewer["subsets"]][:3] == [(4060, 1), (142506, 1), (10001, 0)]
    assert "5 all 142,506 0.0 100.0 0.0 0.0 0.0" in run("power", path, "--between", "n_unique").text


def test_the_audit_of_a_store_keeps_unlike_sweeps_apart(run, tmp_path):
    for name in ("e5", "tier2a-scan"):
        simulate(load(name, "cpu", ["select.n_unique=[500, 2000]"], num_seeds=4), tmp_path)
    done = run("audit", tmp_path, "--resamples", "100", "--json")
    assert list(done.data["trends"]) == ["cogs (data.pool = easy)", "cogs (data.pool = hard)", "scan"]
    assert len(done.data["schemes"]["slopes"]["scan"]) == 44
    assert "Fragile claims" in run("audit", tmp_path, "--resamples", "100", "--where", "pool=easy,all").text
    assert "has 3" in run("power", tmp_path, "--test", "slope", status=2).notes
    slopes = run("power", tmp_path, "--test", "slope", "--between", "pool=easy,all", "--json").data["seeds"]
    seeds = done.data["trends"]["scan"]["per_log_n"]["seeds"]
    assert (slopes["question"]["comparisons"], slopes["sds"][1]) == (3, approx(np.std(seeds, ddof=1)))


def test_bad_flags_are_refused_before_pandas_is_imported():
    script = "import sys, cganalysis.cli as c\ntry: c.main()\nfinally: print('pandas' in sys.modules)"
    words = [sys.executable, "-c", script, "tost", "x.csv", "--between", "a", "--margin", "wide"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (2, "False")
