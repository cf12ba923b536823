"""Runs the commands of the manual's tutorials as they are shown, with less training, and the example notebook."""

import os
import re
import sys
from importlib import import_module

import jax
import pandas as pd
import pytest
from typer.testing import CliRunner

from cganalysis.commands.shared.app import build_app
from cgjax.planning.hardware import Hardware
from tests.support.manual import PAGES, blocks, command_lines
from tests.support.studies import run

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def one_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Hardware, "detect", lambda: Hardware((jax.devices()[0],), 4 * 10**9))
    monkeypatch.setattr("cgjax.commands.shared.launching.keep_freed_memory", lambda _: None)


def command(package, *words):
    done = CliRunner().invoke(build_app(import_module(f"{package}.commands"), package), words, catch_exceptions=False)
    assert (done.exit_code, bool(done.stdout)) == (0, True), done.stderr
    return done.stdout


def shortened(text):
    """The grid with few updates, and no curve."""
    return re.sub(r"(?m)^updates = \d+", "updates = 2\ncurve_points = 0", text)


def test_a_first_study(tmp_path, drafts):
    (tmp_path / "numerals.toml").write_text(shortened(*blocks("first-study.md", "toml")))
    for words in command_lines("first-study.md"):
        command(*words)
    assert (tmp_path / "train.csv").read_text().startswith(blocks("first-study.md", "")[0])
    assert list(pd.read_csv("runs/numerals/results.csv")["status"]) == ["done"] * 15


def test_your_own_data(tmp_path, drafts):
    grid = shortened(*blocks("own-data.md", "toml")).replace("holdout = 200", "holdout = 200\neval_limit = 8")
    (tmp_path / "study.toml").write_text(grid.replace("max_seeds = 12", "max_seeds = 4"))
    for words in command_lines("own-data.md"):
        if "evaluate" in words:
            pd.read_csv("doubles.csv")[:8].to_csv("doubles.csv", index=False)
        command(*words)
    results = pd.read_csv("runs/study/results.csv")
    assert (len(results), results["chosen"].sum(), results["doubles_loss"].count()) == (56, 20, 56)
    assert re.search(r"sequential rule.*seeds.* 4\b", (tmp_path / "runs/study/methods.txt").read_text())
    for name in re.findall(r"^\| `(\S+\.\w+)` \|", PAGES["own-data.md"].read_text(), re.MULTILINE):
        assert (tmp_path / "runs" / "study" / name).exists(), name
    (tmp_path / "study.toml").write_text(
        (tmp_path / "study.toml").read_text().replace("by = [", 'metrics = ["em", "doubles_em"]\nby = [')
    )
    already_done = r"\b54\b"
    assert re.search(already_done, command("cgjax", "launch", "--grid", "study.toml"))
    assert "doubles" in (tmp_path / "runs/study/tables/study-means.tex").read_text()


@pytest.mark.real_data
def test_a_pod(tmp_path, drafts):
    """A small model stands in for T5. `doctor` and `--distributed` have tests of their own."""
    small = ["model.name=tiny", "model.layers=1", "data.pool=easy", "select.n_unique=100", "train.updates=0"]
    small = [word for each in (*small, "train.curve_points=0", "data.eval_limit=2") for word in ("--set", each)]
    for words in command_lines("pod.md"):
        if not {"doctor", "--distributed"} & set(words):
            command(*(word.replace("/shared", str(tmp_path)) for word in words), *small * ("e5" in words))
    assert list(pd.read_csv(tmp_path / "e5" / "results.csv")["status"]) == ["done"] * 5


@pytest.mark.reference
def test_the_notebook(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    assert run("example", command=[sys.executable, "-m", "cgjax"], cwd=tmp_path).returncode == 0
    pd.read_csv("doubles.csv")[:8].to_csv("doubles.csv", index=False)
    notebook = nbformat.read("study.ipynb", 4)
    changes = {'"updates": 300': '"updates": 2, "curve_points": 0', '"holdout": 200': '"holdout": 200, "eval_limit": 8'}
    changes |= {
        "[30, 100, 300]": "[100]",
        '"max_seeds": 12': '"max_seeds": 4',
        '"width": 64': '"width": 8, "layers": 1',
    }
    for cell in notebook.cells:
        for shown, shorter in changes.items():
            cell.source = cell.source.replace(shown, shorter)
    monkeypatch.setenv("XLA_FLAGS", os.environ.get("XLA_FLAGS", "--xla_backend_optimization_level=0"))
    nbclient.NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    html = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert all(part in html for part in ("Seeds until decided", "Tuning", "<img", "doubles_em"))
    assert "4 seeds" in "".join(output.get("text", "") for output in outputs)
    assert outputs[-1]["data"]["text/plain"].startswith("[")
