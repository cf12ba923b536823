"""Writing folders that are either whole or absent."""

import shutil
import time

import numpy as np
import pytest
from etils import epath

from cganalysis.store import layout
from cgjax.store import folders
from cgjax.store.saving import save_checkpoint


def test_a_store_is_never_laid_over_other_files_or_a_newer_format(study, copied, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "results.csv" in study.launch(tmp_path, status=2).stderr
    (copied / "store.json").write_text('{"format_version": 99}')
    assert "version 99" in study.launch(copied, status=2).stderr


def test_a_folder_that_was_swept_while_it_was_written_is_not_published(tmp_path):
    def write(folder):
        shutil.rmtree(tmp_path / "scratch")
        folder.mkdir(parents=True)

    with pytest.raises(FileNotFoundError):
        folders.publish(tmp_path / "run", write, tmp_path / "scratch")
    assert not (tmp_path / "run").exists()


def test_a_save_is_whole_on_a_file_system_that_is_slow_to_make_folders(tmp_path, monkeypatch):
    kind = type(epath.Path(tmp_path))
    exists = kind.exists
    monkeypatch.setattr(kind, "exists", lambda path: time.sleep(0.2 * ("arrays" in path.name)) or exists(path))
    save_checkpoint(tmp_path / "saved", {}, {"values": np.arange(3)})
    assert layout.read_arrays(tmp_path / "saved")["values"].tolist() == [0, 1, 2]
