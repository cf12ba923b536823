"""Which runs a launch trains, and what it saves of them."""

import json

import numpy as np
import pandas as pd
import pytest

import cganalysis
from tests.support.studies import (
    assert_close,
    before_chunks,
    records,
    run,
)


def test_a_run_scored_from_a_longer_one_equals_that_run_trained_alone(study, tmp_path):
    for exposure in (5, 22):
        study.launch(tmp_path, "--set", f"train.exposure={exposure}")
    assert_close(tmp_path, study.whole)
    alone, shared = cganalysis.open_store(tmp_path), cganalysis.open_store(study.whole)
    for name, record in shared.records.items():
        pd.testing.assert_frame_equal(alone.curves(name), shared.curves(name), rtol=1e-4)
        assert alone.records[name]["prefix_of"] is None
        if longer := shared.records.get(record["prefix_of"]):
            assert [longer[key] for key in ("seed", "n_unique", "exposure")] == [record["seed"], record["n_unique"], 22]
        assert bool(longer) == (record["exposure"] == 5)


def test_more_seeds_train_only_those_seeds_and_a_finished_grid_nothing(study, copied):
    plan = json.loads(study.launch(copied, "--seeds", "1,2,3,4", "--dry-run", "--json").stdout)
    assert [plan[key] for key in ("cells", "runs", "runs_done", "example_passes")] == [4, 16, 8, 4 * 4 * 203]
    before = records(copied)
    with before_chunks(lambda group: seeds.update(lane.seed for lane in group.lanes)):
        seeds = set()
        study.launch(copied)
        assert not seeds
        study.launch(copied, "--seeds", "1,2,3,4")
    assert seeds == {3, 4}
    assert len(after := records(copied)) == 16
    assert before.items() <= after.items()


def test_changed_settings_and_files_give_new_runs_beside_the_old(study, copied, tmp_path):
    before = records(copied)
    study.launch(copied, "--set", "train.warmup=6")
    edited = tmp_path / "train.tsv"
    edited.write_text((study.folder / "train.tsv").read_text().replace("c0", "c1", 1).replace("walk", "run", 1))
    plan = json.loads(study.launch(copied, "--set", f"data.train={edited}", "--dry-run", "--json").stdout)
    assert (plan["runs_done"], len(after := records(copied))) == (0, 16)
    assert before.items() <= after.items()


def test_no_updates_scores_the_untouched_model(study, tmp_path):
    study.launch(tmp_path, "--set", "train.updates=[0, 13]", "--set", "select.n_unique=10")
    store = cganalysis.open_store(tmp_path)
    for row in store.results().itertuples():
        assert store.curves(row.run)["update"].tolist() == [row.updates]
        assert len(store.train_loss(row.run)) == row.updates
    untouched, trained = (runs["loss"] for _, runs in store.results().groupby("updates"))
    words = {word for name in ("train", "eval") for word in (study.folder / f"{name}.tsv").read_text().split()}
    assert untouched.tolist() == pytest.approx([np.log(len(words))] * 2, abs=0.15)
    assert trained.max() < untouched.min()


def test_weights_are_kept_on_request_as_they_were_at_each_runs_end(study, copied, tmp_path):
    study.launch(tmp_path / "kept", "--keep-weights", "--deterministic")
    weights = {path.parent.name: path.read_bytes() for path in tmp_path.glob("kept/weights/*/weights.safetensors")}
    assert weights.keys() == records(copied).keys()
    assert len(set(weights.values())) == 8
    assert {record["layout"]["deterministic"] for record in records(tmp_path / "kept").values()} == {True}
    assert {record["layout"]["deterministic"] for record in records(copied).values()} == {False}
    assert "8 stored runs" in study.launch(copied, "--keep-weights").stderr


@pytest.mark.real_data
@pytest.mark.reference
def test_pretrained_t5_trains_on_cogs(tmp_path):
    settings = (
        "data.pool=easy",
        "select.n_unique=4",
        "train.updates=4",
        "train.batch_size=4",
        "train.warmup=0",
        "data.eval_limit=2",
    )
    arguments = [part for setting in settings for part in ("--set", setting)]
    done = run("--grid", "e5", "--num-seeds", 2, "--out", tmp_path, *arguments)
    assert done.returncode == 0, done.stderr
    store = cganalysis.open_store(tmp_path)
    assert [store.train_loss(name)[-1] < 0.8 * store.train_loss(name)[0] for name in store.records] == [True, True]
