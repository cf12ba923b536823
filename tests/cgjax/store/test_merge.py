"""Merging stores."""

import json
import shutil

import pytest

from tests.support.studies import OFTEN, assert_close, crash_at, records, resumed, status


def test_shards_with_stores_of_their_own_merge_into_the_whole(study, tmp_path):
    folders = [tmp_path / str(shard) for shard in range(3)]
    for shard, folder in enumerate(folders):
        printed = study.launch(folder, "--shard", f"{shard}/3").stdout
        assert f"{8 - len(records(folder))} runs left" in printed
    assert sorted(len(records(folder)) for folder in folders) == [2, 2, 4]
    done = study.command("merge", *folders, folders[0], "--out", tmp_path / "all")
    assert (done.returncode, "0 runs added, 2 there already" in done.stdout) == (0, True)
    assert_close(tmp_path / "all", study.whole)
    assert resumed(study, tmp_path / "all")[1] == []


def test_a_merge_unites_seeds_and_carries_unfinished_work(study, tmp_path):
    crash_at(study, tmp_path / "other", 75, *OFTEN, "--seeds", "3,4", "--keep-weights")
    out = shutil.copytree(study.whole, tmp_path / "out")
    assert study.command("merge", tmp_path / "other", "--out", out).returncode == 0
    grid = status(study, out)["grids"]["mine"]
    assert [grid[state] for state in ("runs", "done", "interrupted", "waiting")] == [16, 10, 2, 4]
    assert len(list(out.glob("weights/*/weights.safetensors"))) == 2
    assert resumed(study, out, "--seeds", "1,2,3,4")[1] == [(2, update) for update in (0, 13, 25, 50, 75, 100)]
    assert "store.json" in study.command("merge", tmp_path, "--out", out).stderr


def test_weights_that_only_a_later_store_has_are_copied(study, copied, tmp_path):
    run = min(records(copied))
    (copied / "weights" / run).mkdir(parents=True)
    (copied / "weights" / run / "model.json").write_text("{}")
    assert study.command("merge", study.whole, copied, "--out", tmp_path / "all").returncode == 0
    assert (tmp_path / "all" / "weights" / run / "model.json").exists()


@pytest.mark.parametrize(("change", "code"), [(1e-6, 0), (0.1, 2)])
def test_runs_that_differ_beyond_rounding_stop_a_merge(study, copied, tmp_path, change, code):
    path = max(copied.glob("runs/*/_CHECKPOINT_METADATA"))
    content = json.loads(path.read_text())
    content["custom_metadata"]["scores"]["gen"]["ta"] += change
    path.write_text(json.dumps(content))
    done = study.command("merge", study.whole, copied, "--out", tmp_path / "all")
    assert (done.returncode, (tmp_path / "all").exists()) == (code, not code)
    assert (path.parent.name in done.stderr) == bool(code)
