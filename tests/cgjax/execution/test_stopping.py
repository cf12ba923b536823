"""A signal ends a launch at once, whatever it is doing. Slurm allows 30 s by default."""

import json
import os
import signal
import sys
import threading
from contextlib import contextmanager
from unittest import mock

import pytest

from cgjax.engine import block, compiling
from cgjax.engine.group import Snapshot
from cgjax.store import folders
from cgjax.store.writer import StoreWriter
from cgjax.tasks.seq2seq.scoring import Scoring
from tests.support.studies import OFTEN, Crash, assert_identical, crash_at, resumed


@contextmanager
def stuck_in(owner, name):
    """In the first call of a function, SIGTERM arrives, and it does not return until the launch has exited."""
    function, exited, calls, waited = getattr(owner, name), threading.Event(), [], []

    def stuck(*arguments, **keywords):
        calls.append(None)
        if len(calls) > 1:
            return function(*arguments, **keywords)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        waited.append(exited.wait(60))
        return None

    with mock.patch.object(owner, name, stuck), mock.patch.object(os, "_exit", sys.exit):
        yield
        assert not waited
        exited.set()


@pytest.mark.parametrize(
    ("owner", "name", "interrupted"),
    [(block.Block, "get_state", 0), (Scoring, "measure_curve_point", 4), (Scoring, "score", 4)],
    ids=["starting", "a curve point", "scoring"],
)
def test_a_signal_waits_for_no_evaluation_and_the_launch_resumes_to_the_same_bits(
    study, tmp_path, owner, name, interrupted
):
    whole = study.whole
    with stuck_in(owner, name):
        study.launch(tmp_path, status=143)
    assert json.loads(study.command("status", tmp_path, "--json").stdout)["interrupted"] == interrupted
    study.launch(tmp_path)
    assert_identical(tmp_path, whole)


def test_a_signal_waits_for_no_compilation(study, tmp_path):
    compiling._compilations.cache_clear()
    with stuck_in(compiling, "peak_bytes"):
        study.launch(tmp_path, status=143)
    compiling._compilations.cache_clear()


@pytest.mark.parametrize(("update", "kept"), [(100, 75), (75, 50)], ids=["the next", "the same again"])
def test_a_save_that_is_cut_off_leaves_the_checkpoint_before_it(study, tmp_path, update, kept):
    crash_at(study, tmp_path, 75, *OFTEN)
    checkpoints = StoreWriter(tmp_path).checkpoints
    last = checkpoints.load(newest := checkpoints.usable()[0])
    with mock.patch.object(folders, "publish", side_effect=Crash), pytest.raises(Crash):
        checkpoints.save(newest.lanes, Snapshot(update, last.leaves, last.histories))
    assert resumed(study, tmp_path)[1][0] == (2, kept)
