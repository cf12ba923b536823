"""`cgjax status`, before, during and after a launch."""

import sys
from unittest import mock

from cgjax.execution.status import summarize
from cgjax.store import claims
from cgjax.store.writer import StoreWriter
from tests.support.studies import before_chunks, run


def test_status_sees_a_launch_before_its_first_heartbeat_is_due(study, tmp_path):
    store = StoreWriter(tmp_path)
    with store.writing():
        assert "A launch is starting" in study.command("status", tmp_path).stdout
        store.worker.show({"grid": "mine", "jobs": [], "seconds_left": 600})
        store.worker.claim([])
        assert "About 10 min left" in study.command("status", tmp_path).stdout


def test_status_during_a_launch(study, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0)

    def look(group):
        while (group.updates, group.update) == (110, 50) and not seen:
            found = summarize(tmp_path)
            seen.extend([found] * ([job["update"] for job in found["workers"][0]["jobs"]] == [50]))

    seen = []
    with before_chunks(look):
        study.launch(tmp_path)
    assert [seen[0][state] for state in ("runs", "done", "failed", "running", "waiting")] == [8, 2, 0, 2, 4]
    assert seen[0]["seconds_left"] >= 0
    with mock.patch("cgjax.execution.status.summarize", return_value=seen[0]):
        shown = study.command("status", tmp_path).stdout
    assert "device 0: n_unique=20 exposure=22, 2 runs, training, update 50/110" in shown
    assert "Every run has ended" in study.command("status", tmp_path).stdout
    assert study.command("status", tmp_path / "runs").returncode == 2


def test_status_imports_neither_jax_nor_pandas(study):
    done = run("cgjax", "status", study.whole, command=[sys.executable, "-X", "importtime", "-m"])
    assert "Every run has ended" in done.stdout
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"jax", "pandas"}
