"""Merging stores."""

import shutil

from tests.support.studies import OFTEN, assert_close, crash_at, records, resumed, status


def test_shards_with_stores_of_their_own_merge_into_the_whole(study, tmp_path):
    folders = [tmp_path / str(shard) for shard in range(3)]
    for shard, folder in enumerate(folders):
        assert "The other shards have" in study.launch(folder, "--shard", f"{shard}/3").stdout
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
    assert "is not a cgjax store" in study.command("merge", tmp_path, "--out", out).stderr
