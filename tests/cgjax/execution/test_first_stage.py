"""A second stage, whose seeds start from the saved models of a first."""

import re
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file

import cganalysis
import cgjax
from tests.support.small_study import fingerprints
from tests.support.studies import OFTEN, crash_at, records


def setting(*settings):
    return [word for each in ("select.n_unique=20", *settings) for word in ("--set", each)]


@pytest.fixture
def first(study):
    if not (study.folder / "first").exists():
        study.launch(study.folder / "first", *setting("train.updates=40"), "--keep-weights")
    return study.folder / "first"


def weights_by_seed(store):
    return {
        record["seed"]: load_file(store / "weights" / run / "weights.safetensors")["embedding"]
        for run, record in records(store).items()
    }


def test_each_seed_starts_from_its_own_saved_model(study, first, tmp_path):
    study.launch(tmp_path, *setting("train.updates=0", f"train.init_from={first}"), "--keep-weights")
    for seed, weights in weights_by_seed(first).items():
        np.testing.assert_array_equal(weights_by_seed(tmp_path)[seed], weights)
    before, after = (cganalysis.open_store(store).results() for store in (first, tmp_path))
    assert after["loss"].tolist() == before["loss"].tolist()
    assert after["train.init_from"].tolist() == ["first", "first"]


def test_init_seed_starts_every_seed_from_one_model(study, first, tmp_path):
    arguments = setting("train.updates=0", f"train.init_from={first}", "train.init_seed=2")
    study.launch(tmp_path, *arguments, "--keep-weights", "--seeds", "7")
    np.testing.assert_array_equal(weights_by_seed(tmp_path)[7], weights_by_seed(first)[2])


def test_a_second_stage_resumes_and_its_identity_is_that_of_the_first_wherever_it_is(study, first, tmp_path):
    moved = shutil.copytree(first, tmp_path / "moved")
    study.launch(tmp_path / "whole", *setting("train.updates=40", f"train.init_from={first}"))
    arguments = *setting("train.updates=40", f"train.init_from={moved}"), *OFTEN, "--keep-weights"
    crash_at(study, moved, 25, *arguments)
    for _ in range(2):  # The second stage's own saved models, in the same store, are no first stage.
        study.launch(moved, *arguments)
    earlier, both = cganalysis.open_store(tmp_path / "whole"), cganalysis.open_store(moved)
    assert both.records.keys() == earlier.records.keys() | fingerprints(first).keys()
    assert len(both.records) == 4
    for run in earlier.records:
        np.testing.assert_array_equal(both.train_loss(run), earlier.train_loss(run))


def test_first_stages_can_be_swept(study, first, tmp_path):
    store = shutil.copytree(first, tmp_path / "firsts")
    study.launch(store, *setting("train.updates=5"), "--keep-weights")
    losses = cganalysis.open_store(store).results().set_index(["cell", "seed"])["loss"]
    cells, arguments = list(losses.index.levels[0]), setting("train.updates=0", f"train.init_from={store}")
    refused = study.launch(tmp_path / "out", *arguments, status=2).stderr
    assert all(name in refused for name in (*cells, "train.init_cell", "train.updates=5"))
    study.launch(tmp_path / "out", *arguments, "--set", f"train.init_cell={cells}")
    found = cganalysis.open_store(tmp_path / "out").results().set_index(["train.init_cell", "seed"])["loss"]
    assert found.to_dict() == losses.to_dict()


def test_data_with_fewer_words_is_read_with_the_first_stages_vocabulary(study, first, tmp_path):
    data = []
    for name in ("train", "eval"):
        lines = (study.folder / f"{name}.tsv").read_text().splitlines(keepends=True)
        (tmp_path / f"{name}.tsv").write_text(
            "".join(line for line in lines if "and" not in line.split()[:-1] and "JUMP" not in line)
        )
        data.append(f"data.{name}={tmp_path / name}.tsv")
    arguments = setting(*data, "select.n_unique=5", "train.updates=0", f"train.init_from={first}")
    study.launch(tmp_path / "out", *arguments, "--seeds", "1", "--keep-weights")
    before, after = cganalysis.open_store(first), cganalysis.open_store(tmp_path / "out")
    expected = before.examples(before.results()["run"][0]).set_index("source")
    found = after.examples(after.results()["run"][0]).set_index("source")
    assert 0 < len(found) < len(expected)
    np.testing.assert_allclose(found["loss"], expected["loss"][found.index], rtol=1e-5)
    assert len(cgjax.load_model(tmp_path / "out", trust_code=True).predict(["jump"])) == 1


def test_evaluation_examples_in_the_first_stages_pool_are_counted(study, first, tmp_path):
    arguments = *setting(f"train.init_from={first}"), "--dry-run"
    assert str(first) not in study.launch(tmp_path / "out", *arguments).stderr
    store = cganalysis.open_store(first)
    rows = store.manifest(min(store.records))[:3]
    trained_on = np.array((study.folder / "train.tsv").read_text().splitlines(keepends=True))[rows]
    (tmp_path / "eval.tsv").write_text((study.folder / "eval.tsv").read_text() + "".join(trained_on))
    warnings = study.launch(tmp_path / "out", *arguments, "--set", f"data.eval={tmp_path / 'eval.tsv'}").stderr
    (warning,) = (line for line in warnings.splitlines() if str(first) in line and "'gen'" in line)
    assert re.findall(r"\b\d+\b", warning)[:2] == ["3", "15"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("--seeds 1,2,77", "77"),
        ("--set model.name=tiny", "width = 16"),
        ("--set model.name=lstm", "micro.py"),
        ("--set model.tokens=characters", "model.tokens"),
        ("--set model.name={edited}", "model files"),
        ("--set data.eval={new_word}", "'ZAP'"),
        ("--set train.init_cell=nothing", "nothing"),
        ("--set train.init_from={unsaved}", "--keep-weights"),
        ("--set train.init_from={unsaved}/absent", "absent"),
    ],
)
def test_a_first_stage_that_does_not_fit_is_refused_before_anything_is_written(study, first, tmp_path, change, named):
    files = {"edited": tmp_path / "edited.py", "new_word": tmp_path / "eval.tsv", "unsaved": tmp_path / "unsaved"}
    files["edited"].write_text((study.folder / "micro.py").read_text().replace("::-1", "::1"))
    files["new_word"].write_text((study.folder / "eval.tsv").read_text() + "walk walk\tZAP\tc0\n")
    shutil.copytree(first, files["unsaved"], ignore=shutil.ignore_patterns("weights"))
    arguments = *setting(f"train.init_from={first}"), *change.format(**files).split()
    assert named in study.launch(tmp_path / "out", *arguments, status=2).stderr
    assert not (tmp_path / "out").exists()
