"""Any folder name that the system allows holds a readable store."""

import os
import shutil

import numpy as np
import pytest

from cganalysis.store import layout
from cgjax.store.writer import StoreWriter

RUN = "0123456789abcdef-1"


def stored(folder):
    store = StoreWriter(folder)
    with store.writing():
        store.save_run({"run": RUN}, {"values": np.arange(3)})
    return layout.locate(folder) / layout.RUNS / RUN


@pytest.mark.parametrize("name", ["../up", "a[b]", "a*?", "a b#%20", "a\\b", "x.__lock", "é\n", os.fsdecode(b"\xff")])
def test_a_run_is_read_back(tmp_path, monkeypatch, name):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    run = stored(name)
    assert layout.read_arrays(run)["values"].tolist() == [0, 1, 2]
    assert (run / layout.ARRAYS / "manifest.ocdbt").exists()  # Orbax itself needs that.


def test_a_run_that_orbax_left_without_its_index_is_read(tmp_path):
    run = stored(tmp_path)
    (run / layout.ARRAYS / "manifest.ocdbt").unlink()
    shutil.rmtree(run / layout.ARRAYS / "d", ignore_errors=True)
    assert layout.read_arrays(run)["values"].tolist() == [0, 1, 2]
