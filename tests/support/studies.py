"""A study small enough to launch many times, in this process or in others."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np
import pandas as pd
import pytest

import cganalysis
from cganalysis.store import layout
from cgjax import cli
from cgjax.engine.group import Group
from cgjax.execution.training import TaskCache
from cgjax.planning.hardware import Hardware
from tests.support.small_study import fingerprints, write_study

TASKS, MADE = {}, {}
OFTEN = "--checkpoint-minutes", 0
LAUNCH = [sys.executable, "-m", "cgjax.launch"]


@dataclass
class Study:
    """2 sizes by 2 exposures by 2 seeds: two jobs of two lanes, with two runs in each lane."""

    folder: Path
    devices: int = 1

    @property
    def grid(self):
        return self.folder / "mine.toml"

    def command(self, *arguments):
        """`cgjax ARGUMENTS` in this process."""
        out, err = io.StringIO(), io.StringIO()
        with (
            mock.patch.object(sys, "argv", ["cgjax", *map(str, arguments)]),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            cli.main()
        return SimpleNamespace(returncode=ended.value.code, stdout=out.getvalue(), stderr=err.getvalue())

    def launch(self, out, *arguments, status=0):
        done = self.command("launch", "--grid", self.grid, "--out", out, *arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def start(self, out, *arguments, devices=1):
        """A launch in a process of its own."""
        command = [*LAUNCH, "--grid", self.grid, "--out", out, *map(str, arguments)]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    @property
    def whole(self):
        """The store of an uninterrupted launch."""
        if not (out := self.folder / "whole").exists():
            self.launch(out)
        return out


@pytest.fixture
def study(tmp_path_factory, monkeypatch):
    """Launches in this process share their tasks, and so their programs, and write no report.

    They see `study.devices` of the simulated devices.
    """
    if not MADE:
        MADE["folder"] = write_study(tmp_path_factory.mktemp("study")).parent
    study, make = Study(MADE["folder"]), TaskCache.get

    def shared(tasks, cell):
        key = repr(
            (
                cell.prepared.hashes,
                cell.prepared.recipe.batch_size,
                cell.task_key[1:],
                cell.prepared.cell.settings.model,
                cell.prepared.cell.settings.data.eval_limit,
            )
        )
        return TASKS.get(key) or TASKS.setdefault(key, make(tasks, cell))

    monkeypatch.setattr(TaskCache, "get", shared)
    monkeypatch.setattr("cgjax.commands.shared.launching.keep_freed_memory", lambda _: None)
    monkeypatch.setattr(Hardware, "detect", lambda: Hardware(tuple(jax.devices()[: study.devices]), 4 * 10**9))
    monkeypatch.setattr(Hardware, "matmul_rate", lambda *_: 1e11)
    monkeypatch.setattr(cganalysis, "write_report", lambda _, out: out / layout.REPORT, raising=False)
    return study


@contextlib.contextmanager
def before_chunks(action):
    """Call `action(group)` before each chunk of updates. Yields the (lanes, update) of every chunk."""
    advance, chunks = Group._advance, []

    def watched(group, count):
        action(group)
        chunks.append((len(group.lanes), group.update))
        advance(group, count)

    with mock.patch.object(Group, "_advance", watched):
        yield chunks


class Crash(Exception):
    pass


def crash_at(study, out, update, *arguments):
    """A launch that dies in its first job, before the chunk from this update."""

    def crash(group):
        if group.update >= update:
            raise Crash

    with before_chunks(crash), pytest.raises(Crash):
        study.launch(out, *arguments)


def resumed(study, out, *arguments, status=0):
    """What a launch printed, and the (lanes, update) of its chunks."""
    with before_chunks(lambda _: None) as chunks:
        done = study.launch(out, *arguments, status=status)
    return done.stdout + done.stderr, chunks


def status(study, out):
    return json.loads(study.command("status", out, "--json").stdout)


@pytest.fixture
def copied(study, tmp_path):
    return shutil.copytree(study.whole, tmp_path / "out")


def run(*arguments, cwd=None, command=LAUNCH, **environment):
    command = [*command, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=900)


def results(folder):
    return pd.read_csv(folder / "results.csv")


def records(folder):
    return cganalysis.open_store(folder).records


def assert_identical(found, expected):
    assert fingerprints(layout.locate(found)) == fingerprints(expected) != {}


def assert_close(found, expected):
    """The same runs, up to the rounding that other neighbours bring."""
    found, expected = cganalysis.open_store(found), cganalysis.open_store(expected)
    assert found.records.keys() == expected.records.keys()
    for run, record in expected.records.items():
        np.testing.assert_allclose(found.train_loss(run), expected.train_loss(run), rtol=2e-3)
        assert found.records[run]["scores"]["gen"]["loss"] == pytest.approx(record["scores"]["gen"]["loss"], rel=2e-3)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"
