"""Raising the length of runs that are stored."""

import json
import shutil

import numpy as np
import pytest

import cganalysis
from cgjax.planning import continuation
from cgjax.store.writer import StoreWriter
from tests.support.small_study import fingerprints
from tests.support.studies import crash_at, resumed


def lasting(updates, *settings):
    settings = "select.n_unique=20", f"train.updates={updates}", *settings
    return [word for setting in settings for word in ("--set", setting)]


def updates_left(study, out, *arguments):
    return json.loads(study.launch(out, *arguments, "--dry-run", "--json").stdout)["updates_left"]


@pytest.fixture
def short(study, tmp_path):
    """A store whose two runs ended within a chunk, at update 37."""
    stored = study.folder / "short"
    if not stored.exists():
        study.launch(stored, *lasting(37))
    return shutil.copytree(stored, tmp_path / "short")


@pytest.mark.parametrize("curves", ["train.curve_points=3", "train.curve_spacing=log"])
def test_a_continued_run_equals_one_that_was_that_long_from_the_start(study, tmp_path, curves):
    study.launch(tmp_path / "whole", *lasting(70, curves), "--keep-weights")
    study.launch(tmp_path / "parts", *lasting(37, curves))
    shorter = fingerprints(tmp_path / "parts")
    assert updates_left(study, tmp_path / "parts", *lasting(70, curves)) == 2 * 33
    _, chunks = resumed(study, tmp_path / "parts", *lasting(70, curves), "--keep-weights")
    assert chunks[0] == (2, 37)
    assert fingerprints(tmp_path / "parts") == shorter | fingerprints(tmp_path / "whole")
    assert updates_left(study, tmp_path / "parts", *lasting(80, curves)) == 2 * 10


def test_a_continuation_survives_a_crash_beside_a_new_seed_and_a_shorter_length(study, short, tmp_path):
    arguments = *lasting("[30, 60, 75]"), "--seeds", "2,3", "--checkpoint-minutes", 0
    assert updates_left(study, short, *arguments) == 30 + (75 - 37) + 75
    crash_at(study, short, 60, *arguments)
    study.launch(short, *arguments)
    study.launch(tmp_path / "whole", *arguments)
    assert fingerprints(tmp_path / "whole").items() <= fingerprints(short).items()


def test_a_point_that_the_shorter_run_did_not_take_is_replaced_by_its_nearest(study, tmp_path):
    study.launch(tmp_path / "parts", *lasting(110))
    printed, _ = resumed(study, tmp_path / "parts", *lasting(200))
    study.launch(tmp_path / "whole", *lasting(200))
    parts, whole = (cganalysis.open_store(tmp_path / name) for name in ("parts", "whole"))
    assert "nearest" in printed
    for run, record in whole.records.items():
        assert whole.curves(run)["update"].tolist() == [75, 150, 200]
        assert parts.curves(run)["update"].tolist() == [50, 150, 200]
        assert parts.curves(run)[1:].equals(whole.curves(run)[1:])
        assert parts.records[run]["scores"] == record["scores"]
        np.testing.assert_array_equal(parts.train_loss(run), whole.train_loss(run))


@pytest.mark.parametrize("setting", ["train.schedule=cosine", "train.warmup=0.2", "train.restore_best=true"])
def test_a_recipe_that_depends_on_the_length_starts_again_and_says_why(study, tmp_path, setting):
    study.launch(tmp_path, *lasting(10, setting), "--keep-weights")
    assert updates_left(study, tmp_path, *lasting(20, setting)) == 2 * 20
    printed = study.launch(tmp_path, *lasting(20, setting), "--dry-run").stdout.splitlines()[1]
    assert "2 runs" in printed
    assert setting.partition("=")[0] in printed
    assert not (tmp_path / "states").exists()


@pytest.mark.parametrize("change", ["train.learning_rate=0.1", "train.dropout=0.2", "train.curve_spacing=log"])
def test_another_experiment_or_other_curves_start_from_the_beginning(study, short, change):
    assert updates_left(study, short, *lasting(70, change)) == 2 * 70


def test_a_large_grids_states_are_saved_only_on_request(study, tmp_path, monkeypatch):
    monkeypatch.setattr(continuation, "MAX_BYTES_SAVED_UNASKED", 1000)
    study.launch(tmp_path, *lasting(10))
    assert updates_left(study, tmp_path, *lasting(20)) == 2 * 20
    assert "--keep-weights" in study.launch(tmp_path, *lasting(20), "--keep-weights").stdout.splitlines()[1]
    assert updates_left(study, tmp_path, *lasting(30)) == 2 * 10


def test_a_damaged_state_is_passed_over(study, short):
    largest = max((path for path in short.glob("states/**/*") if path.is_file()), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    printed, chunks = resumed(study, short, *lasting(50))
    assert "damaged" in printed
    assert chunks[0] == (2, 0)


def test_a_state_is_merged_and_removed_with_its_runs(study, short, tmp_path):
    assert study.command("merge", short, "--out", tmp_path / "merged").returncode == 0
    assert updates_left(study, tmp_path / "merged", *lasting(50)) == 2 * 13
    store, left = StoreWriter(short), []
    for run in store.runs():
        store.remove_run(run)
        left.append(len(list(store.final_states)))
    assert left == [1, 0]
