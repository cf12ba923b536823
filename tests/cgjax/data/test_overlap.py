"""Held-out means held out."""

import pytest

from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from cgjax.planning.prepare import prepare
from tests.support import grids

FILES = {"train": "a x\tA\nb x\tB\nb  x\tB\nc x\tC\nd x\tD\n", "eval": "b x\tB\nc x\tother\n", "test": "d x\tD\n"}


@pytest.fixture
def paths(tmp_path):
    for name, text in FILES.items():
        (tmp_path / f"{name}.tsv").write_text(text)
    return {name: str(tmp_path / f"{name}.tsv") for name in FILES}


def test_evaluation_rows_leave_the_pool_and_rows_with_another_target_stay(paths):
    dataset = load(Data(**paths))
    assert (dataset.pool.tolist(), tuple(dataset.overlap)) == ([0, 3], (3, 0, 1))
    kept = load(Data(**paths, overlap="keep"))
    assert (len(kept.pool), tuple(kept.overlap)) == (5, (0, 3, 1))
    with pytest.raises(InputError, match=r"train\.tsv.*data\.overlap"):
        load(Data(train=paths["train"], eval=paths["train"]))


def test_a_benchmark_file_loses_its_overlap_too(tmp_path):
    splits = '{"train": [("a", "A"), ("b", "B")], "gen": [("b", "B")]}'
    code = f"from cgjax.data import Benchmark\nclass Mine(Benchmark):\n    def splits(self): return {splits}"
    (tmp_path / "mine.py").write_text(code)
    assert load(Data(name=str(tmp_path / "mine.py"))).pool.tolist() == [0]


def test_only_a_run_that_lost_rows_gets_another_identity(paths, tmp_path):
    def identity(*overrides):
        files = [f"data.{key}={paths[key]}" for key in ("train", "eval")]
        (cell,) = prepare(grids.load(tmp_path, grids.BASE, overrides=[*files, "select.n_unique=2", *overrides]))
        return cell.identity("fp32")

    assert identity() != identity("data.overlap=keep")
    (tmp_path / "eval.tsv").write_text("e x\tE\n")
    assert identity() == identity("data.overlap=keep")
