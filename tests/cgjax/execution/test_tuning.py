"""Tuning on the dev set, and early stopping that follows a dev score."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import cganalysis
from cganalysis.commands.tost import tost
from cganalysis.store.tuning import rank_cells
from cgjax.engine.recipe import Recipe
from tests.support.commands import invoke
from tests.support.reports import sections_of, small_files, table
from tests.support.studies import OFTEN, assert_identical, crash_at

RATES = [1e-7, 0.003, 1e30]
TUNED = "--set", "train.exposure=22", "--set", f"tune.train.learning_rate={RATES}"
OVERFIT = [
    word
    for each in ("select.n_unique=10", "train.exposure=100", "train.learning_rate=0.3", "train.curve_points=10")
    for word in ("--set", each)
]


def test_each_cell_gets_the_value_that_is_best_on_dev_and_the_analyses_use_no_other(study, tmp_path):
    done = study.launch(tmp_path, *TUNED, status=1)
    results = cganalysis.open_store(tmp_path).results()
    for _, runs in results.groupby("n_unique"):
        dev = runs.groupby("train.learning_rate")[["dev_em", "dev_loss"]].mean()
        best = dev.sort_values(["dev_em", "dev_loss"], ascending=[False, True]).index[0]
        assert runs["chosen"].tolist() == (runs["train.learning_rate"] == best).tolist()
    assert "largest" not in done.stdout
    chosen = results[results["chosen"]].groupby("n_unique")["loss"].mean()
    for path in (tmp_path, small_files(tmp_path, tmp_path / "copy")):
        found = invoke(tost, path, "--between", "n_unique", "--metric", "loss", "--margin", "1", "--json")
        assert json.loads(found.stdout)[0]["difference"]["value"] == pytest.approx(chosen[10] - chosen[20])
        sections = sections_of(path)
        assert [mean.value for mean in table(sections, "scores")["loss"]] == pytest.approx(chosen.tolist())
        assert table(sections, "tuning")["chosen"].tolist() == ["", "yes", ""] * 2
        assert not [column for column in table(sections, "tuning") if column in ("loss", "exact match")]
    losers = "--where", "chosen=false", "--where", "learning_rate=1e-7", "--metric", "loss", "--margin", "1"
    assert "Two cells" in invoke(tost, tmp_path, "--between", "n_unique", *losers).stdout

    narrowed = study.launch(tmp_path, *TUNED[:3], f"tune.train.learning_rate={RATES[:2]}")
    assert re.search(r"learning_rate 0\.003\b.*largest", narrowed.stdout)


def test_a_seed_of_one_value_alone_does_not_count_and_a_failure_loses():
    runs = pd.DataFrame({"cell": [*"aabbbcc"], "seed": [1, 2, 1, 2, 3, 1, 2], "dev_loss": 1.0, "status": "done"})
    runs["dev_em"] = [0.5, 0.5, 0.4, 0.4, 1.0, 0.9, np.nan]
    search = {"cells": [*"abc"], "metric": "em", "higher_is_better": True}
    assert rank_cells(search, runs).index.tolist() == [*"abc"]
    assert rank_cells(search, runs[:2]).index.tolist() == ["a"]
    assert rank_cells(search, runs.assign(status="failed")).empty


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data.holdout=0"], "data.holdout"),
        (["tune.select.n_unique=[5, 10]"], "select.n_unique"),
        (["train.monitor=em"], "train.monitor"),
        (["train.monitor=success", "train.patience=2"], "'em' or 'loss'"),
    ],
)
def test_what_cannot_be_tuned_or_watched_is_refused(study, tmp_path, settings, message):
    done = study.launch(tmp_path / "out", *TUNED, *(word for each in settings for word in ("--set", each)), status=2)
    assert (message in done.stderr, (tmp_path / "out").exists()) == (True, False), done.stderr


def test_the_best_point_is_by_the_score_and_then_by_the_loss():
    curves = {"dev_em": [0.1, 0.5, 0.5, 0.4], "dev_loss": [3, 2, 1.5, 1]}
    recipes = (Recipe(1, 1, 1, 0, "constant", 0, 0, 1, None, monitor=name) for name in ("em", "loss"))
    assert [recipe.best_point(curves) for recipe in recipes] == [2, 3]


@pytest.mark.parametrize("patience", [[], ["--set", "train.patience=3"]])
def test_the_best_point_is_scored_and_kept_and_survives_a_crash(study, tmp_path, patience):
    flags = *OVERFIT, *patience, "--set", "train.restore_best=true", "--keep-weights", *OFTEN
    study.launch(tmp_path / "best", *flags)
    store = cganalysis.open_store(tmp_path / "best")
    for run in store.results().itertuples():
        curve = store.curves(run.run).set_index("update")["dev_loss"]
        assert run.scored_update == curve.idxmin()
        assert run.dev_loss == pytest.approx(curve.min(), rel=1e-5)
    assert store.results().eval("scored_update < updates").any()
    crash_at(study, tmp_path / "resumed", 75, *flags)
    study.launch(tmp_path / "resumed", *flags)
    assert_identical(tmp_path / "resumed", tmp_path / "best")
    scored = study.command(
        "evaluate", tmp_path / "best", "--eval", study.folder / "eval.tsv", "--name", "again", "--trust-code"
    )
    results = cganalysis.open_store(tmp_path / "best").results()
    assert results["again_loss"].tolist() == pytest.approx(results["loss"].tolist(), rel=1e-5), scored.stderr
