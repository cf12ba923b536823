"""The Python interface."""

import sys
import tomllib
import warnings

import numpy as np
import pandas as pd
import pytest

import cganalysis
import cgjax
from tests.support.paths import ROOT
from tests.support.studies import records, results, run


def test_the_python_interface_gives_the_grids_rows(study, copied):
    settings = {"select.n_unique": np.array([10]), "train.exposure": 22, "data.eval": study.folder / "eval.tsv"}
    table = cgjax.run(cgjax.load_grid(study.grid, settings=settings, seeds=range(1, 5)), copied)
    assert table[["n_unique", "updates", "seed"]].to_numpy().tolist() == [[10, 55, seed] for seed in range(1, 5)]
    assert len(records(copied)) == 10
    with pytest.raises(cgjax.InputError, match=r"Did you mean 'train\.updates'"):
        cgjax.load_grid("smoke", settings={"train.update": 3})
    with pytest.raises(cgjax.InputError, match="a seed occurs twice"):
        cgjax.load_grid("smoke", seeds=[1, 1])


@pytest.mark.slow
def test_the_example_learns_its_own_benchmark_with_its_own_model(tmp_path):
    done = run(ROOT / "examples" / "study.py", tmp_path, command=[sys.executable])
    assert done.returncode == 0, done.stderr
    few, many = (runs for _, runs in results(tmp_path).groupby("n_unique"))
    assert few["em"].max() < 0.2 < 0.6 < many["em"].mean()
    assert (many["same_words"] >= many["em"]).all()


def test_bad_input_is_refused_before_jax_is_imported():
    script = """
import sys, cgjax
try:
    cgjax.run(cgjax.load_grid("smoke", settings={"select.n_unique": 20000}))
except cgjax.InputError:
    print({"jax", "pandas"} & sys.modules.keys())
"""
    assert run(script, command=[sys.executable, "-c"]).stdout == "set()\n"


def test_a_dict_with_frames_is_the_grid_of_its_files_and_a_changed_frame_is_other_data(study, copied, monkeypatch):
    monkeypatch.chdir(study.folder)
    grid = tomllib.loads(study.grid.read_text()) | {"name": "mine"}
    train, heldout = (pd.read_csv(name, sep="\t", header=None) for name in ("train.tsv", "eval.tsv"))
    grid["data"] |= {"train": train, "eval": heldout.set_axis(["input", "output", "category"], axis=1)}
    assert set(cgjax.run(grid, copied)["run"]) == set(records(study.whole))

    grid |= {"name": "frames", "sweep": {"select.n_unique": [10], "train.exposure": [5]}, "seeds": range(7, 8)}
    cgjax.run(grid, copied)
    grid["data"]["eval"] = heldout[1:]
    (run,) = cgjax.run(grid, copied, keep_weights=True)["run"]
    assert (len(records(copied)), len(cganalysis.open_store(copied).superseded)) == (10, 0)

    with pytest.raises(cgjax.InputError, match="trust_code=True"):
        cgjax.load_model(copied, run)
    examples = cganalysis.open_store(copied).examples(run)
    with warnings.catch_warnings(action="ignore"):
        outputs = cgjax.load_model(copied, run, trust_code=True).predict(examples["source"])
    assert all(output.startswith(stored) for output, stored in zip(outputs, examples["prediction"], strict=True))
    scored = cgjax.evaluate(copied, heldout[1:], "again", trust_code=True).set_index("run").loc[run]
    assert scored["again_loss"] == pytest.approx(scored["loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "../up"}, "names files"),
        ({"train": {"update": 3}}, "Did you mean 'train.updates'"),
        ({"data": {"train": pd.DataFrame({"source": ["a", 1], "target": "b"})}}, "data.train: the data frame"),
    ],
)
def test_a_bad_dict_is_refused(change, message):
    with pytest.raises(cgjax.InputError, match=message):
        cgjax.load_grid({"data": {"name": "scan"}, "model": {"name": "tiny"}, "train": {"updates": 1}} | change)
