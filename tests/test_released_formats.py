"""What release b98fc48 stored still opens, resumes and predicts, and its runs keep their identities.

That release wrote `fixtures/release/`, from the two grids in `study/`. `finished/` is a whole launch with
`--keep-weights`, and what `predict` gave for its first seed. `interrupted/` was killed after its first checkpoint.
Dropout is on, so the losses also pin the Flax module paths that salt its masks.
"""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import cganalysis
import cgjax
from tests.support.paths import FIXTURES

RELEASE = FIXTURES / "release"
SAVED_AT = 25
COMPARED = 40
"""Rounding grows with training, so only the early losses are compared closely."""

pytestmark = pytest.mark.parametrize("model", ["subclass", "t5_style"])


def losses(folder):
    store = cganalysis.open_store(folder)
    return {run: store.train_loss(run) for run in store.records}


def assert_same_runs(found, released):
    assert found.keys() == released.keys()
    for run, expected in released.items():
        np.testing.assert_allclose(found[run][:COMPARED], expected[:COMPARED], rtol=1e-3)
        assert len(found[run]) == len(expected)


def test_retraining_gives_the_same_identities_and_losses(model, tmp_path):
    cgjax.run(RELEASE / "study" / f"{model}.toml", tmp_path)
    assert_same_runs(losses(tmp_path), losses(RELEASE / "finished" / model))


def test_a_checkpoint_resumes(model, tmp_path, capsys):
    out = shutil.copytree(RELEASE / "interrupted" / model, tmp_path / "store")
    cgjax.run(RELEASE / "study" / f"{model}.toml", out)
    assert f"update {SAVED_AT}" in capsys.readouterr().out
    found, released = losses(out), losses(RELEASE / "finished" / model)
    assert_same_runs(found, released)
    assert all(np.array_equal(found[run][:SAVED_AT], released[run][:SAVED_AT]) for run in released)


def test_a_saved_model_predicts_the_same(model):
    store = RELEASE / "finished" / model
    arguments = store, "--input", RELEASE / "study" / "eval.tsv", "--trust-code", "--json"
    printed = subprocess.check_output([sys.executable, "-m", "cgjax", "predict", *arguments], text=True)
    expected = (store / "predictions.jsonl").read_text()
    assert list(map(json.loads, printed.splitlines())) == list(map(json.loads, expected.splitlines()))
