"""The analysis package, on the stores that are kept as fixtures: one for each format version."""

import shutil

import numpy as np
import pytest

import cganalysis
from cganalysis.store import layout
from tests.support.paths import FIXTURES

STORES = FIXTURES / "stores"


@pytest.mark.parametrize("version", range(1, layout.FORMAT_VERSION + 1))
def test_a_store_of_every_version_opens_whole(version):
    """Each was written by `--grid smoke --set select.n_unique=32`."""
    store = cganalysis.open_store(STORES / f"v{version}")
    results = store.results()
    assert results[["n_unique", "updates", "seed", "status"]].to_numpy().tolist() == [
        [32, 25, s, "done"] for s in (42, 123)
    ]
    for run in results.itertuples():
        examples = store.examples(run.run)
        assert (len(examples), len(store.manifest(run.run)), len(store.train_loss(run.run))) == (16, 32, 25)
        assert run.ta == pytest.approx(examples["ta"].mean())
        assert run.loss == pytest.approx(np.average(examples["loss"], weights=examples["tokens"]))
        assert store.curves(run.run)["gen_loss"].tolist() == [pytest.approx(run.loss)]
    assert set(store.groups()["set"]) == {"gen", "test"}


def test_stored_runs_keep_their_identity():
    from cgjax.config import grid
    from cgjax.planning import prepare

    (cell,) = prepare.prepare(grid.load("smoke", overrides=["select.n_unique=32"]))
    assert set(cganalysis.open_store(STORES / "v1").results()["cell"]) == {cell.identity("fp32")}


def test_a_report_shows_missing_runs_and_copes_with_one_seed_or_none(tmp_path):
    folder = shutil.copytree(STORES / "v1", tmp_path / "store")
    for missing, run in enumerate(layout.run_folders(folder), start=1):
        shutil.rmtree(run)
        page = cganalysis.write_report(cganalysis.open_store(folder), folder).read_text()
        assert f"{missing} of the 2 runs planned" in page
        assert "nan<" not in page


def test_a_damaged_run_is_named(tmp_path):
    run = layout.run_folders(shutil.copytree(STORES / "v1", tmp_path / "store"))[0]
    (run / "_CHECKPOINT_METADATA").write_text("")
    with pytest.raises(cganalysis.InputError, match=run.name):
        cganalysis.open_store(tmp_path / "store").results()
