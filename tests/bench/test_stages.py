"""The stages of `bench.accelerator` end at their deadlines, and keep the results that they have written."""

import os
import time

import psutil

from bench.accelerator.stages import Stage

OVERRUN = """
import json, subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
open(sys.argv[1], "w").write(json.dumps(child.pid))
time.sleep(600)
"""


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_stage_that_overruns_is_ended_with_its_children_and_keeps_its_results(tmp_path):
    record = tmp_path / "record.json"
    with Stage(["-c", OVERRUN, record], record, os.environ) as stage:
        while not (record.exists() and record.read_text()):
            time.sleep(0.05)
        outcome = stage.finish(time.monotonic() + 0.1)
    assert outcome["status"] == "out of time"
    deadline = time.monotonic() + 10
    while is_running(outcome["results"]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(outcome["results"])


def test_a_stage_gives_its_status(tmp_path):
    for code, status in ((0, "passed"), (1, "failed")):
        with Stage(["-c", f"import sys; sys.exit({code})"], tmp_path / "none", os.environ) as stage:
            outcome = stage.finish(time.monotonic() + 60)
        assert (outcome["status"], outcome["results"]) == (status, None)
