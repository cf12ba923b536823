"""Real launches, merges and prunes of a user's project, with made-up scores in place of training."""

import json
import signal
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import cganalysis
from cganalysis.store import layout
from cgjax.execution import records, runner
from cgjax.store.writer import StoreWriter
from cgjax.tasks.workload import Outcome
from tests.support.studies import Study

GRID = """
seeds = [1, 2, 3]
data = {{ train = "train.tsv", eval = "eval.tsv", dev = "dev.tsv" }}
model.name = "tiny"
train.updates = 5
tune."train.learning_rate" = {rates}
"""
DIVERGES = 1000.0
"""Any run with at least this learning rate fails."""


def rows(first, count):
    return "".join(f"w{row % 7} v{row}\tW{row % 7}\n" for row in range(first, first + count))


def score(split, pool, rate, seed):
    """The made-up exact match of a run whose training file has `pool` rows."""
    return zlib.crc32(repr((split, pool, rate, seed)).encode()) / 2**32


@dataclass
class Project:
    folder: Path
    finishing: int | None = None
    """The number of runs after which the next launch is interrupted."""

    @property
    def store(self):
        return self.folder / "store"

    def write(self, pool=20, rates=(0.1, 0.2), more=""):
        self.folder.mkdir(exist_ok=True)
        for name, text in {"train": rows(0, pool), "eval": rows(100, 8), "dev": rows(200, 8)}.items():
            (self.folder / f"{name}.tsv").write_text(text)
        (self.folder / "mine.toml").write_text(GRID.format(rates=list(rates)) + more)

    def command(self, *arguments, status=0):
        """Return all that `cgjax ARGUMENTS` prints."""
        done = Study(self.folder).command(*arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    def launch(self, *arguments, out=None, grid="mine.toml", finishing=None, status=0):
        self.finishing = finishing
        out, status = out or self.store, status if finishing is None else 130
        return self.command("launch", "--grid", self.folder / grid, "--out", out, *arguments, status=status)

    def opened(self):
        return cganalysis.open_store(self.store)


@pytest.fixture
def project(study, tmp_path, monkeypatch):
    """Its launches write no report."""
    made = Project(tmp_path / "project")
    made.write()

    def run(plan, _):
        if not plan.adds_seeds:
            records.save_grid(plan)
        for each in [each for each in plan.runs if each in plan.pending][: made.finishing]:
            prepared = each.cell.prepared
            outcome = None if prepared.recipe.learning_rate >= DIVERGES else Outcome({}, {})
            history = SimpleNamespace(losses=[1.0], curves={})
            records.save_run(plan, each, prepared.manifest(each.seed), history, outcome, {"seconds": 0})
        if made.finishing is not None:
            raise runner.Interrupted(signal.SIGINT, SimpleNamespace(left_work_running=False))

    def save_run(store, record, _):
        for split in ("gen", "dev") if record["status"] == "done" else ():
            em = score(split, record["n_unique"], record["settings"]["train.learning_rate"], record["seed"])
            numbers = {"em": em, "ta": em, "loss": 1 - em, "examples": 8}
            record["scores"][split] = numbers | {"set": split, "groups": {}}
        content = json.dumps({"custom_metadata": record}).encode()
        layout.write_file(store.folder / layout.RUNS / record["run"] / layout.RECORD, content)

    monkeypatch.setattr(runner, "run", run)
    monkeypatch.setattr(StoreWriter, "save_run", save_run)
    return made
