"""The Python interface."""

import sys

import numpy as np
import pytest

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
