"""Stores of simulated runs, a results file, and the command line."""

import json
import sys
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cganalysis
from cganalysis import cli
from cgjax.config import grid
from cgjax.config.grid import load
from tests.support.reports import HOSTILE, MINE, sections_of
from tests.support.simulated import simulate


@pytest.fixture(scope="session")
def mine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mine")
    (folder / "mine.toml").write_text(MINE)
    store = simulate(grid.load(str(folder / "mine.toml"), "cpu"), folder / "store", categories=HOSTILE)
    cganalysis.write_report(cganalysis.open_store(store), store)
    return store


@pytest.fixture(scope="session")
def cogs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cogs")
    for name in ("e1", "e2", "e3", "e4"):
        simulate(grid.load(name), folder, categories=HOSTILE)
    return folder, sections_of(folder)


@pytest.fixture
def run(capsys, monkeypatch):
    def command(*words, status=0):
        capsys.readouterr()  # What a launch printed before is not this command's.
        monkeypatch.setattr(sys, "argv", ["cganalysis", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        assert "nan" not in out.lower().split()
        data = json.loads(out) if "--json" in words and not status else None
        return SimpleNamespace(text=" ".join(out.split()), notes=err, data=data)

    return command


@pytest.fixture
def frame():
    rows = pd.DataFrame(
        product([500, 2000], [100, 400, 1600], [42, 123, 456, 789]), columns=["n_unique", "exposure", "seed"]
    )
    return rows.assign(em=(rows["n_unique"] / 8000 + np.random.default_rng(0).normal(0, 0.01, len(rows))).round(3))


@pytest.fixture
def save(tmp_path):
    def write(content, name="results.csv"):
        (tmp_path / name).write_text(content if isinstance(content, str) else content.to_csv(index=False), "utf-8")
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def arc(tmp_path_factory):
    """E1 to E3 in one store, where E2's low cells are stored as E1's."""
    folder = tmp_path_factory.mktemp("a store")
    for name in ("e1", "e2", "e3"):
        simulate(load(name), folder)
    return folder
