"""`cgjax status`, before, during and after a launch."""

import os
import sys
from unittest import mock

import pytest

import cganalysis
from cgjax.execution.status import summarize
from cgjax.store import claims
from cgjax.store.writer import StoreWriter
from tests.support.studies import before_chunks, run


def test_status_sees_a_launch_before_its_first_heartbeat_is_due(study, tmp_path):
    store = StoreWriter(tmp_path)
    with store.writing():
        (worker,) = summarize(tmp_path)["workers"]
        assert (worker["pid"], worker["seconds_left"]) == (os.getpid(), None)
        assert str(os.getpid()) in study.command("status", tmp_path).stdout
        store.worker.show({"grid": "mine", "jobs": [], "seconds_left": 600})
        store.worker.claim([])
        assert "10 min" in study.command("status", tmp_path).stdout


def test_status_during_a_launch(study, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0)

    def look(group):
        while (group.updates, group.update) == (110, 50) and not seen:
            found = summarize(tmp_path)
            if [job["update"] for job in found["workers"][0]["jobs"]] == [50]:
                seen.append(found)

    seen = []
    with before_chunks(look):
        study.launch(tmp_path)
    assert [seen[0][state] for state in ("runs", "done", "failed", "running", "waiting")] == [8, 2, 0, 2, 4]
    assert seen[0]["seconds_left"] >= 0
    with mock.patch("cgjax.execution.status.summarize", return_value=seen[0]):
        shown = study.command("status", tmp_path).stdout
    assert all(part in shown for part in ("n_unique=20 exposure=22", "50/110"))
    store = cganalysis.open_store(tmp_path)
    states = [(seed["seed"], seed["state"], seed["scored_update"]) for seed in seen[0]["seeds"]]
    assert states == [(1, "done", 25), (2, "done", 25), (1, "running", 50), (2, "running", 50)]
    for seed in seen[0]["seeds"]:
        point = store.curves(seed["run"]).set_index("update").loc[seed["scored_update"]]
        assert point.to_dict() == pytest.approx({name: seed["scores"][name] for name in point.index})
        assert f"{point['gen_loss']:.3f}" in shown
    last = seen[0]["seeds"][-1]
    assert last["scores"]["batch_loss"] == pytest.approx(store.train_loss(last["run"])[25:50].mean())
    after = summarize(tmp_path)
    assert (after["done"], after["workers"], after["seeds"]) == (8, [], [])
    assert study.command("status", tmp_path / "runs").returncode == 2


def test_status_imports_neither_jax_nor_pandas(study):
    done = run("cgjax", "status", study.whole, command=[sys.executable, "-X", "importtime", "-m"])
    assert "mine 8 8 0 0 0 0" in " ".join(done.stdout.split())
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"jax", "pandas"}
