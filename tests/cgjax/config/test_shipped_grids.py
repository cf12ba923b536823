import json
import math
import re
from collections import Counter
from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest

import cganalysis
from cganalysis.results import columns
from cgjax.commands.shared import launching
from cgjax.config import grid
from cgjax.config.settings import Train
from cgjax.models.settings import Model
from cgjax.planning.hardware import Hardware
from cgjax.planning.options import Options
from cgjax.planning.requests import RequestLoader
from cgjax.selection.manipulation import describe
from cgjax.selection.strategies import STRATEGIES
from cgjax.text import packing

SCALES = ("full", "cpu")
STUDIES = sorted(grid.list_shipped().keys() - {"quickstart", "smoke"})
MICRO = """
from cgjax.models.architecture import from_scratch

ARCHITECTURE = from_scratch(layers=1, width=16, heads=1, hidden=16)
"""

load = cache(grid.load)


def runs(name, scale="full"):
    return {(cell.settings, seed) for cell in load(name, scale).cells for seed in cell.seeds}


@pytest.mark.parametrize(
    ("name", "count"),
    [("e1", 12), ("e2", 12), ("e3", 12), ("e4", 35), ("e5", 180), ("e6", 40), ("tier2a", 155), ("power", 160)],
)
def test_a_grid_has_the_papers_number_of_runs(name, count):
    assert sum(len(cell.seeds) for cell in load(name, "full").cells) == count


@pytest.mark.parametrize("scale", SCALES)
def test_all_has_every_study_and_counts_a_shared_run_once(scale):
    each = [runs(name, scale) for name in STUDIES if name != "all"]
    assert runs("all", scale) == set.union(*each)
    assert sum(len(cell.seeds) for cell in load("all", scale).cells) == len(set.union(*each))


@pytest.mark.parametrize(
    ("first", "second", "full", "cpu"),
    [
        ("e1", "e2", 6, 6),
        ("e1", "e4", 3, 3),
        ("e6", "tier3", 10, 6),
        ("tier2a", "power", 40, 40),
        ("e5", "tails", 15, 0),
    ],
)
def test_grids_share_the_runs_that_their_designs_have_in_common(first, second, full, cpu):
    assert [len(runs(first, scale) & runs(second, scale)) for scale in SCALES] == [full, cpu]


@pytest.mark.parametrize("name", STUDIES)
def test_a_header_gives_the_commands_and_the_true_cost(name):
    header = grid.list_shipped()[name].read_text().partition("\n\n")[0]
    assert f"--grid {name}\n" in header
    assert f"--grid {name} --scale cpu\n" in header
    stated = re.search(r"Cost: (\S+) runs and (\S+)M example passes; at the cpu scale, (\S+) runs and (\S+)M", header)
    for scale, (count, millions) in zip(SCALES, np.reshape(stated.groups(), (2, 2)), strict=True):
        assert count == f"{len(runs(name, scale)):,}"
        recipes = [(settings.train, settings.select.n_unique) for settings, _ in runs(name, scale)]
        # Passes over a whole pool cannot be counted without the data.
        if all((train.updates or size) and train.batch_size != "all" for train, size in recipes):
            passes = sum(
                (train.updates or math.ceil(size * train.exposure / train.batch_size)) * train.batch_size
                for train, size in recipes
            )
            assert millions == f"{passes / 1e6:,.1f}"


@pytest.mark.real_data
def test_every_selection_is_feasible_at_both_scales():
    requests = RequestLoader()
    cells = [cell for scale in SCALES for cell in load("all", scale).cells if cell.settings.select.n_unique]
    bound = [(cell, requests.load(cell.settings)) for cell in cells]
    found = describe((cell.name, request.dataset, request.settings, cell.seeds) for cell, request in bound)
    screened = [design.values for design in found.designs if design.request.settings.strategy == "screened"]
    assert len(screened) == 12
    assert all(values["typical"] == 1 for values in screened)


@pytest.mark.real_data
def test_the_dry_run_shows_the_manipulation(tmp_path, capsys):
    launching.dry_run(load("e3", "cpu"), tmp_path, Options(), as_json=True)
    printed = capsys.readouterr()
    plan = json.loads(printed.out)
    assert (plan["cells"], plan["runs"], plan["example_passes"]) == (4, 12, 12 * 2000 * 16)
    high, low = plan["selection"][:2]
    assert high["coverage_ceiling"] == pytest.approx(0.979, abs=5e-4)
    assert low["coverage"] < 0.53 < 0.59 < high["coverage"]
    assert 0.025 < high["acceptance_rate"] < 0.06
    assert "reads the evaluation set" in printed.err


def shrunk(cell, model):
    """One seed and three updates, with a small model in place of any encoder-decoder."""
    settings, model = cell.settings, Model(name=str(model))
    if settings.data.name == "tabletop":
        model = Model(name="policy-state")
    changes = {
        "data": settings.data.model_copy(update={"eval_limit": 2}),
        "model": settings.model if settings.model.name == "bert-tiny" else model,
        "train": Train(updates=3, batch_size=2, warmup=0, dropout=0.0, curve_points=0),
    }
    return replace(cell, settings=settings.model_copy(update=changes), seeds=(42,))


@pytest.fixture
def few_quick_programs(monkeypatch):
    """One device and one batch shape, compiled without optimization: compiling is nearly all of the cost."""
    monkeypatch.setattr(Hardware, "detect", lambda: Hardware((jax.devices()[0],), 4 * 10**9))
    monkeypatch.setattr(packing, "MIN_BUCKET_FRACTION", 0.999)
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.real_data
@pytest.mark.usefixtures("few_quick_programs")
def test_every_shipped_grid_trains_on_the_real_files(tmp_path):
    """Other data needs other programs, so each grid trains on whichever of its data the most grids share.

    It trains a cell of each of its [cells] tables that has that data. All are in one launch.
    """

    def data(cell):
        return cell.settings.data, cell.settings.intervene

    (model := tmp_path / "micro.py").write_text(MICRO)
    parts = [load(name, "cpu").files[-1] for name in grid.list_shipped()]
    grids = [[shrunk(cell, model) for cell in part.own_cells] for part in parts if part.own_cells]
    users = Counter(each for own in grids for each in set(map(data, own)))
    cells = {}
    for own in grids:
        commonest = max(map(data, own), key=users.get)
        tables = {cell.name: cell for cell in own if data(cell) == commonest}
        cells |= {cell.settings: cell for cell in tables.values()}
    together = replace(load("all", "cpu"), cells=tuple(cells.values()), files=())

    results = launching.launch(together, tmp_path / "out", Options(runs_per_program=1))

    assert len(results) == len(cells)
    assert set(results["status"]) == {"done"}
    assert set(results["updates"]) == {3}
    assert np.isfinite(results["loss"]).all()
    assert set(results["dataset"]) == {cell.settings.data.name for cell in load("all", "cpu").cells}
    assert set(results["select.strategy"]) == {*STRATEGIES, "halves"}
    store = cganalysis.open_store(tmp_path / "out")
    facts = {name for record in store.records.values() for name in record["manifest"]}
    assert facts == set(filter(columns.MANIFEST_STATISTIC.fullmatch, results.columns))
    for run in results[results["dataset"] != "tabletop"].itertuples():
        assert 0 < run.coverage <= run.coverage_ceiling <= 1
        assert len(store.manifest(run.run)) == run.manifest_size
        scores = store.records[run.run]["scores"]["gen"]
        assert sum(group["examples"] for group in scores["groups"]["partition"].values()) == scores["examples"]
