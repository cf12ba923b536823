"""How a cell's settings and data decide its updates and its identity."""

import json
import math
from dataclasses import replace

import pandas as pd
import pytest
from pydantic import create_model

import cganalysis
from cgjax.config import grid
from cgjax.config.settings import Train
from cgjax.planning.prepare import prepare
from tests.support.grids import BASE, load
from tests.support.paths import FIXTURES, ROOT


@pytest.mark.parametrize(("n", "exposure", "batch"), [(100, 100, 32), (100, 0.07, 7), (64, 2, 32), (5, 0, 8)])
def test_exposure_gives_the_updates(n, exposure, batch):
    overrides = [f"select.n_unique={n}", f"train.exposure={exposure}", f"train.batch_size={batch}"]
    (cell,) = prepare(grid.load("smoke", overrides=overrides))
    assert cell.recipe.updates == math.ceil(round(n * exposure) / batch)


def test_identity_follows_content_and_settings_but_not_place(tmp_path):
    def identity(name, text, *overrides, precision="fp32"):
        (tmp_path / name).write_bytes(text)
        files = [f"data.{key}={tmp_path / name}" for key in ("train", "eval")] + ["data.overlap=keep"]
        return prepare(load(tmp_path, BASE, overrides=[*files, *overrides]))[0].identity(precision)

    text = b"a\tb\nc\td\n"
    base = identity("a.tsv", text)
    assert identity("b.tsv", text.replace(b"\n", b"\r\n"), "select.n_unique=2", "train.clip=1") == base
    others = (
        identity("a.tsv", text + b"e\tf\n"),
        identity("a.tsv", text, "train.clip=2"),
        identity("a.tsv", text, precision="bf16"),
    )
    assert len({base, *others}) == 4


def identities(*arguments, **options):
    """As on a CPU, where the automatic precision is fp32."""
    cells = prepare(grid.load(*arguments, **options))
    return [each.identity(each.cell.settings.train.precision.replace("auto", "fp32")) for each in cells]


def test_a_new_setting_counts_only_away_from_its_default():
    prepared = prepare(grid.load("smoke"))[0]
    settings = prepared.cell.settings
    later_train = create_model("LaterTrain", __base__=Train, momentum=(float, 0.0))

    def identity(**keys):
        train = later_train(**settings.train.to_dict(defaults=False), **keys)
        cell = replace(prepared.cell, settings=settings.model_copy(update={"train": train}))
        return replace(prepared, cell=cell).identity("fp32")

    assert identity() == identity(momentum=0.0) == prepared.identity("fp32") != identity(momentum=0.5)


def test_a_file_of_metrics_is_no_part_of_a_cell(tmp_path):
    (tmp_path / "metrics.py").write_text("def length(output, example):\n    return len(output)")
    with_metrics = grid.load("smoke", overrides=[f"data.metrics={tmp_path / 'metrics.py'}"]).cells[0].settings
    assert with_metrics.data.metrics == str(tmp_path / "metrics.py")
    assert (with_metrics.flat(), with_metrics.files()) == (grid.load("smoke").cells[0].settings.flat(), set())


@pytest.mark.parametrize("model", ["subclass", "t5_style"])
def test_a_released_store_keeps_its_identity(model):
    stored = cganalysis.open_store(FIXTURES / "release" / "finished" / model).records.values()
    assert set(identities(str(FIXTURES / "release" / "study" / f"{model}.toml"))) == {run["cell"] for run in stored}


@pytest.mark.real_data
@pytest.mark.parametrize("folder", sorted(path.parent.name for path in ROOT.glob("results/*/results.csv")))
def test_committed_results_keep_their_identities(real_data, folder):
    planned = set()
    for path in (ROOT / "results" / folder).glob("grids/*.json"):
        record = json.loads(path.read_text())
        own_file = ROOT / "results" / folder / record["source"]
        source = str(own_file) if own_file.is_file() else record["source"]
        planned |= set(identities(source, record["scale"], record["overrides"]))
    stored = set(pd.read_csv(ROOT / "results" / folder / "results.csv", dtype={"cell": str})["cell"])
    assert stored <= planned
