"""A launch on a CPU of several cores."""

import threading

import jax
import pytest

from cgjax.engine import cores
from cgjax.execution.progress import Progress
from cgjax.planning.hardware import Hardware
from tests.support.studies import assert_identical, before_chunks

DETECT = Hardware.detect


def on_cores(monkeypatch, count):
    monkeypatch.setattr(Hardware, "detect", lambda: Hardware((jax.devices()[0],), 4 * 10**9, count))


def test_jobs_share_a_cpu_with_cores_to_spare_and_give_the_same_bits(study, tmp_path, monkeypatch):
    whole, both_started = study.whole, threading.Barrier(2, timeout=60)
    on_cores(monkeypatch, 4)
    with before_chunks(lambda group: group.update == 0 and both_started.wait()):
        study.launch(tmp_path, "--runs-per-program", 2)
    assert_identical(tmp_path, whole)


def test_on_a_cpu_a_runs_bits_do_not_depend_on_its_neighbours(study, tmp_path):
    study.launch(tmp_path, "--runs-per-program", 1)
    assert_identical(tmp_path, study.whole)


@pytest.mark.parametrize(("count", "job_bytes"), [(2, 10**6), (8, 3 * 10**9)], ids=["no free core", "no free memory"])
def test_a_job_waits_for_room(study, tmp_path, monkeypatch, count, job_bytes):
    on_cores(monkeypatch, count)
    monkeypatch.setattr("cgjax.planning.cell_plan.CellPlan.job_bytes", lambda *_: job_bytes)
    track, started_beside = Progress.track, []
    monkeypatch.setattr(Progress, "track", lambda own, *job: started_beside.append(own.activities) or track(own, *job))
    study.launch(tmp_path)
    assert started_beside == [[], []]


def test_simulated_devices_are_kept_and_share_the_cores(monkeypatch):
    monkeypatch.setattr(cores, "count", lambda: 16)
    hardware = DETECT()
    assert (hardware.devices, hardware.cores) == (tuple(jax.devices()), 2)
