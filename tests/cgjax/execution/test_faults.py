"""What a launch does when it is stopped, when its files are damaged, and when its machine runs out."""

import json
import resource
import shutil
import signal
import threading
import time
from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np
import pytest

from cganalysis.store import layout
from cgjax.engine.compiling import compiled_bytes
from cgjax.execution import training
from cgjax.store import folders
from tests.support.studies import (
    OFTEN,
    Crash,
    assert_close,
    assert_identical,
    before_chunks,
    crash_at,
    records,
    resumed,
)


@contextmanager
def crashing_before_save(number):
    """Yields the saves that were tried."""
    publish, tried = folders.publish, []

    def fatal(target, *rest):
        tried.append(target)
        if len(tried) == number:
            raise Crash
        publish(target, *rest)

    with mock.patch.object(folders, "publish", fatal):
        yield tried


@pytest.mark.parametrize("minutes", [0, 10])
def test_a_crash_before_any_save_resumes_with_the_same_neighbours_and_bits(study, tmp_path, minutes):
    """Each launch gets one save further than the last, so every gap between two saves is hit."""
    study.whole  # noqa: B018
    crashes = 0
    with before_chunks(lambda _: None) as chunks:
        while True:
            try:
                with crashing_before_save(2):
                    study.launch(tmp_path, "--checkpoint-minutes", minutes)
                break
            except Crash:
                crashes += 1
    runs, final_states, checkpoints = 8, 2, 0 if minutes else 5 + 4
    assert crashes == runs + final_states + checkpoints - 1
    assert {lanes for lanes, _ in chunks} == {2}
    assert_identical(tmp_path, study.whole)
    assert not list(tmp_path.glob("checkpoints/*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_a_checkpoint_and_loses_no_update(study, tmp_path, number):
    def interrupt(group):
        if group.update == 50:
            signal.pthread_kill(threading.main_thread().ident, number)
            while signal.getsignal(signal.SIGINT) is not handler:
                time.sleep(0.01)

    handler = signal.getsignal(signal.SIGINT)
    with before_chunks(interrupt):
        assert str(tmp_path) in study.launch(tmp_path, status=128 + number).stderr
    found = json.loads(study.command("status", tmp_path, "--json").stdout)
    assert [found[state] for state in ("done", "running", "interrupted", "waiting")] == [2, 0, 2, 4]
    _, chunks = resumed(study, tmp_path)
    assert chunks[0] == (2, 75)
    assert_identical(tmp_path, study.whole)


def test_a_launch_resumes_on_another_number_of_devices(study, tmp_path):
    crash_at(study, tmp_path, 75, *OFTEN)
    study.devices = 4
    _, chunks = resumed(study, tmp_path)
    assert sorted(chunks) == [(2, update) for update in (0, 13, 25, 50, 75, 100)]
    assert_close(tmp_path, study.whole)
    assert not list(tmp_path.glob("checkpoints/*"))


def test_checkpoints_come_at_intervals_and_two_are_kept(study, tmp_path):
    crash_at(study, tmp_path / "rare", 100)
    crash_at(study, tmp_path / "often", 100, *OFTEN)
    assert not list(tmp_path.glob("rare/checkpoints/*"))
    assert sorted(int(path.name[17:]) for path in tmp_path.glob("often/checkpoints/*")) == [75, 100]


def truncate(checkpoint):
    for path in checkpoint.rglob("d/*"):
        path.write_bytes(path.read_bytes()[:-100])


def flip_a_bit(checkpoint):
    weights = layout.read_arrays(checkpoint)["leaf_0"].tobytes()
    (path,) = (path for path in checkpoint.rglob("d/*") if weights in path.read_bytes())
    path.write_bytes(path.read_bytes().replace(weights, bytes([weights[0] ^ 1]) + weights[1:]))


def empty_the_record(checkpoint):
    (checkpoint / layout.RECORD).write_bytes(b"")


@pytest.mark.parametrize(
    ("damage", "damaged", "start"),
    [(truncate, "*-75", 50), (flip_a_bit, "*-75", 50), (empty_the_record, "*-75", 50), (truncate, "*", 0)],
)
def test_a_torn_checkpoint_is_named_and_the_last_good_one_used(study, tmp_path, damage, damaged, start):
    crash_at(study, tmp_path, 75, *OFTEN)
    paths = list(tmp_path.glob(f"checkpoints/{damaged}"))
    for path in paths:
        damage(path)
    printed, chunks = resumed(study, tmp_path)
    assert all(str(path) in printed for path in paths)
    assert chunks[0] == (2, start)
    assert_identical(tmp_path, study.whole)
    assert not list(tmp_path.glob("checkpoints/*"))


def test_a_full_disk_ends_the_launch_with_a_message_and_the_last_good_checkpoint(study, tmp_path):
    study.whole  # noqa: B018
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(group):
        if group.update == 75:
            resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))

    try:
        with before_chunks(fill):
            done = study.launch(tmp_path, *OFTEN, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (message,) = done.stderr.splitlines()
    assert f"{tmp_path}: File too large" in message
    assert not list(tmp_path.glob("workers/*"))
    assert resumed(study, tmp_path)[1][0] == (2, 75)
    assert_identical(tmp_path, study.whole)


def test_running_out_of_memory_goes_on_from_the_checkpoint_with_fewer_runs(study, tmp_path):
    def exhaust(group):
        if len(group.lanes) > fitting and group.update == 50:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 byte.")

    with before_chunks(exhaust) as chunks:
        fitting = 1
        assert "memory" in study.launch(tmp_path, *OFTEN).stdout
        assert chunks[:4] == [(2, 0), (2, 25), (1, 50), (1, 75)]
        assert {lanes for lanes, _ in chunks[2:]} == {1}
        fitting = 0
        refusal = study.launch(tmp_path / "none", status=1).stderr
    assert all(name in refusal for name in ("n_unique=20", "train.batch_size"))
    assert_close(tmp_path, study.whole)


def test_a_program_that_compiles_too_large_is_narrowed_before_it_runs(study, tmp_path, monkeypatch):
    def each_takes_three_gigabytes(program, arguments, stop):
        assert compiled_bytes(program, arguments, stop) > sum(4 * leaf.size for leaf in jax.tree.leaves(arguments[1]))
        return 3e9

    monkeypatch.setattr("cgjax.engine.cores.count", lambda: 2)
    monkeypatch.setattr("cgjax.engine.block.compiled_bytes", each_takes_three_gigabytes)
    assert "memory" in study.launch(tmp_path).stdout
    assert {record["layout"]["lanes"] for record in records(tmp_path).values()} == {1}


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("cgjax.store.checkpoints.Checkpoints.save", ValueError("RESOURCE_EXHAUSTED: No space left on device")),
        ("cgjax.store.claims.Worker._write", OSError(28, "No space left on device")),
    ],
)
def test_a_full_disk_is_taken_neither_for_a_full_device_nor_for_bad_input(study, tmp_path, target, error):
    with mock.patch(target, side_effect=error):
        done = study.launch(tmp_path, *OFTEN, status=1)
    assert "No space left on device" in done.stderr
    assert "memory" not in done.stdout


def test_a_diverged_run_is_failed_at_its_update_and_its_neighbour_untouched(study, tmp_path):
    def poison(group):
        if (group.updates, group.update) == (110, 50):
            group.snapshot().leaves[0][0] = np.nan  # The lanes go on from these very arrays.

    expected = records(study.whole)
    with before_chunks(poison):
        assert "update 51" in study.launch(tmp_path, status=1).stdout
    found = records(tmp_path)
    (failed,) = (name for name, record in found.items() if record["scores"] != expected[name]["scores"])
    assert [found[failed][key] for key in ("status", "seed", "updates", "scores")] == ["failed", 1, 51, {}]
    assert failed in study.command("status", tmp_path).stdout
    assert resumed(study, tmp_path, status=1)[1] == []


def test_a_lane_that_stops_early_leaves_its_program_and_a_resumed_launch_does_the_same(study, tmp_path, monkeypatch):
    settings = "train.updates=400", "train.curve_points=16", "train.patience=[1, 99]", "train.learning_rate=0.1"
    arguments = [*OFTEN, "--seeds", 1, *(f"--set={each}" for each in (*settings, "select.n_unique=10"))]
    assert {lanes for lanes, _ in resumed(study, tmp_path / "wide", *arguments)[1]} == {2}
    monkeypatch.setattr(training, "CPU_RECOMPILE_COST", 0)
    _, chunks = resumed(study, tmp_path / "narrow", *arguments)
    stop, end = sorted(record["updates"] for record in records(tmp_path / "narrow").values())
    assert (stop < 300, end) == (True, 400)
    assert chunks == [(2 if update < stop else 1, update) for update in range(0, 400, 25)]
    assert_close(tmp_path / "narrow", tmp_path / "wide")
    for update in (stop, stop + 25):
        crash_at(study, tmp_path / "broken", update, *arguments)
    assert resumed(study, tmp_path / "broken", *arguments)[1] == chunks[stop // 25 + 1 :]
    assert_identical(tmp_path / "broken", tmp_path / "narrow")


def test_a_deleted_run_is_trained_again_alone(study, tmp_path):
    out = shutil.copytree(study.whole, tmp_path / "out")
    (name,) = (n for n, record in records(out).items() if (record["updates"], record["seed"]) == (25, 2))
    shutil.rmtree(out / "runs" / name)
    assert resumed(study, out)[1] == [(1, 0)]
    assert_close(out, study.whole)
