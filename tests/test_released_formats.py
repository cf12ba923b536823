"""What earlier releases stored still opens, resumes and predicts, and its runs keep their identities.

Release b98fc48 wrote `fixtures/release/`, from the two grids in `study/`. `finished/` is a whole launch with
`--keep-weights`, and what `predict` gave for its first seed. `interrupted/` was killed after its first checkpoint,
and so was `interrupted-9f9ea02/`, a launch of that later release.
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
from cganalysis.store import layout
from tests.support.paths import FIXTURES
from tests.support.studies import before_chunks

RELEASE = FIXTURES / "release"
SAVED_AT = 25
COMPARED = 40
"""Rounding grows with training, so only the early losses are compared closely."""

each_model = pytest.mark.parametrize("model", ["subclass", "t5_style"])


def losses(folder):
    store = cganalysis.open_store(folder)
    return {run: store.train_loss(run) for run in store.records}


def assert_same_runs(found, released):
    assert found.keys() == released.keys()
    for run, expected in released.items():
        np.testing.assert_allclose(found[run][:COMPARED], expected[:COMPARED], rtol=1e-3)
        assert len(found[run]) == len(expected)


@each_model
def test_retraining_gives_the_same_identities_and_losses(model, tmp_path):
    cgjax.run(RELEASE / "study" / f"{model}.toml", tmp_path)
    assert_same_runs(losses(tmp_path), losses(RELEASE / "finished" / model))


@pytest.mark.parametrize("store", ["interrupted/subclass", "interrupted/t5_style", "interrupted-9f9ea02/t5_style"])
def test_a_checkpoint_resumes_under_the_same_ids(store, tmp_path):
    model = store.partition("/")[2]
    out = shutil.copytree(RELEASE / store, tmp_path / "store")
    (checkpoint,) = out.glob("checkpoints/*")
    saved_losses = layout.read_arrays(checkpoint)["train_loss"]
    with before_chunks(lambda _: None) as chunks:
        cgjax.run(RELEASE / "study" / f"{model}.toml", out)
    assert chunks[0] == (2, SAVED_AT)
    found, released = losses(out), losses(RELEASE / "finished" / model)
    assert_same_runs(found, released)
    np.testing.assert_array_equal(np.concatenate([found[run][:SAVED_AT] for run in sorted(found)]), saved_losses)


@each_model
def test_a_saved_model_predicts_the_same(model):
    store = RELEASE / "finished" / model
    arguments = store, "--input", RELEASE / "study" / "eval.tsv", "--trust-code", "--json"
    printed = subprocess.check_output([sys.executable, "-m", "cgjax", "predict", *arguments], text=True)
    expected = (store / "predictions.jsonl").read_text()
    assert list(map(json.loads, printed.splitlines())) == list(map(json.loads, expected.splitlines()))
