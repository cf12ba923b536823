"""A store in a bucket, which is played by objects in memory."""

import fsspec
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

from cganalysis.store import layout
from tests.support.studies import OFTEN, assert_close, assert_identical, crash_at, records, resumed, status


class Bucket(MemoryFileSystem):
    """Objects in memory, with no rename and no folder that holds nothing."""

    protocol, root_marker, store, pseudo_dirs = "gcs", "", {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("gs://").strip("/")

    def mv(self, *_, **__):
        raise AssertionError("a bucket cannot rename")


@pytest.fixture
def bucket(monkeypatch):
    """Every `gs://` path goes to `Bucket`, and no client for the real service is made."""
    objects = Bucket(skip_instance_cache=True)
    objects.store.clear()
    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: Bucket)
    monkeypatch.setattr(backend._FileSystemSpecBackend, "_get_filesystem", lambda *_: objects)
    monkeypatch.setattr("etils.epath.gpath._is_tf_installed", lambda: False)
    return objects


def test_a_store_in_a_bucket_resumes_past_cut_uploads_and_merges_to_a_disk(study, bucket, tmp_path):
    out = "gs://bucket/out"
    crash_at(study, out, 75, *OFTEN)
    run = min(records(out))
    for cut in (*bucket.glob(f"{out}/checkpoints/*-75"), f"{out}/runs/{run}"):
        bucket.rm(f"{cut}/{layout.COMMIT}")
    assert [status(study, out)[state] for state in ("done", "interrupted")] == [1, 2]
    assert (2, 50) in resumed(study, out)[1]
    assert_close(out, study.whole)
    assert not bucket.find(f"{out}/checkpoints") + bucket.find(f"{out}/workers")
    assert study.command("merge", out, "--out", tmp_path).returncode == 0
    assert_identical(out, tmp_path)
