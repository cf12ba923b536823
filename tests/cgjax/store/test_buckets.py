"""A store in a bucket, through the real gcsfs and a stand-in for the service."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from cganalysis.store import layout
from cgjax.errors import InputError
from cgjax.store.writer import StoreWriter
from tests.support.studies import OFTEN, Crash, assert_close, assert_identical, crash_at, records, resumed, status

OUT = "gs://bucket/out"


@pytest.mark.slow
def test_a_store_in_a_bucket_resumes_past_cut_uploads_and_merges_to_a_disk(study, bucket, tmp_path):
    crash_at(study, OUT, 75, *OFTEN)
    run = min(records(OUT))
    for name in bucket.names("out/"):
        if name.endswith((f"-75/{layout.COMMIT}", f"runs/{run}/{layout.COMMIT}")):
            del bucket.objects[name]
    assert [status(study, OUT)[state] for state in ("done", "interrupted")] == [1, 2]
    assert (2, 50) in resumed(study, OUT)[1]
    assert_close(OUT, study.whole)
    assert not bucket.names("out/checkpoints") + bucket.names("out/workers") + bucket.names("out/runs/uploads")
    assert not [name for name in bucket.too_fast if "workers" in name]
    assert study.command("merge", OUT, "--out", tmp_path).returncode == 0
    assert_identical(OUT, tmp_path)


def test_claims_and_shared_files_keep_to_one_write_a_second(bucket):
    first, second = StoreWriter(OUT), StoreWriter(OUT)
    with first.writing():
        assert first.worker.claim(["a"])
        assert second.worker.held() == {"a"}
        for store in (first, second):
            store.save_grid("mine", {"runs": ["a"]})
    assert (bucket.too_fast, bucket.names("out/workers")) == ([], [])


def test_a_zonal_bucket_is_refused_before_anything_is_written(bucket, monkeypatch):
    monkeypatch.setattr(layout.buckets(), "_is_zonal_bucket", mock.AsyncMock(return_value=True))
    with pytest.raises(InputError, match="zonal"), StoreWriter(OUT).writing():
        pass
    assert not bucket.objects


@pytest.fixture
def store(bucket):
    return StoreWriter(OUT)


def writing(text):
    def write(folder):
        (folder / "arrays").mkdir(parents=True)
        for name in ("arrays/first", "arrays/second", "record", f"only-in-{text}"):
            (folder / name).write_text(text)

    return write


def stored(bucket):
    return {name.removeprefix("out/runs/"): bucket.objects[name].decode() for name in bucket.names("out/runs/")}


def whole(text):
    return {f"a/{name}": text for name in ("arrays/first", "arrays/second", "record", f"only-in-{text}")} | {
        f"a/{layout.COMMIT}": ""
    }


def test_a_passing_error_is_retried(bucket, store):
    failures = [503]
    bucket.before = lambda _, name: failures.pop() if failures and name.endswith("record") else None
    store.publish(layout.RUNS, "a", writing("x"))
    assert (failures, stored(bucket)) == ([], whole("x"))


def test_an_upload_that_another_overtakes_leaves_one_whole_copy(bucket, store):
    halfway, overtaken = threading.Event(), threading.Event()

    def stall_once(method, name):
        if (method, name) == ("POST", "out/runs/a/arrays/second") and not halfway.is_set():
            halfway.set()
            overtaken.wait(30)

    bucket.before = stall_once
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(store.publish, layout.RUNS, "a", writing("x"))
        assert halfway.wait(30)
        store.publish(layout.RUNS, "a", writing("y"))
        overtaken.set()
        slow.result()
    assert stored(bucket) == whole("x")


@pytest.mark.parametrize(("step", "winner"), [("pipe_file", "y"), ("cp_file", "x")])
def test_the_next_upload_finishes_for_one_that_died(bucket, store, monkeypatch, step, winner):
    def die(*_, **__):
        raise Crash

    with monkeypatch.context() as dying:
        dying.setattr(layout.buckets(), step, die)
        with pytest.raises(Crash):
            store.publish(layout.RUNS, "a", writing("x"))
    assert not store.is_finished("a")
    store.publish(layout.RUNS, "a", writing("y"))
    assert stored(bucket) == whole(winner)
