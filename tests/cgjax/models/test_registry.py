"""A model family takes one module and one entry in the registry, and a model is recognised by its config.json."""

import json
import subprocess
import sys

import pytest

import cganalysis
import cgjax
from cgjax.commands.export import export
from cgjax.commands.predict import predict
from cgjax.errors import InputError
from cgjax.inference.saved_model import opened
from cgjax.models import registry
from cgjax.models.settings import Model
from cgjax.models.weights import hub
from tests.support.recurrent import RecurrentFamily
from tests.support.saved_models import run

PAIRS = {"a": "X", "b": "Y Y", "c": "Z X Y", "a b": "Y X", "b c": "Z Z"}
GRID = """
seeds = [1, 2]
data = {train = "train.tsv", eval = "eval.tsv", overlap = "keep"}
model.name = "elman"
train = {learning_rate = 0.03, warmup = 0, batch_size = 5, curve_points = 1}
sweep."train.updates" = [25, 100]
"""
OWN_KEY = """
import sys
from cgjax.models import protocol, registry

class Settings(protocol.FamilySettings):
    gates: int = 3

registry.FAMILIES["gated"] = type("Gated", (protocol.TextFamily,), {"Settings": Settings, "names": ("gated",)})

from cgjax.config import grid

cells = grid.load("smoke", overrides=["model.name=[gated,tiny]", "model.gates=[3,4]"]).cells
print(sorted({(cell.settings.model.name, cell.settings.model.gates) for cell in cells}), "jax" in sys.modules)
"""


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(registry.FAMILIES, "elman", RecurrentFamily)


def test_a_new_family_runs_from_grid_to_report_and_predicts(registered, tmp_path):
    rows = "".join(f"{source}\t{target}\n" for source, target in PAIRS.items())
    (tmp_path / "train.tsv").write_text(rows)
    (tmp_path / "eval.tsv").write_text(rows + "a c\tX X X X\n")
    (tmp_path / "grid.toml").write_text(GRID)
    results = cgjax.run(tmp_path / "grid.toml", out := tmp_path / "out", keep_weights=True)
    _, long = results[results["seed"] == 1].sort_values("updates")["run"]
    assert results[results["updates"] == 100]["em"].tolist() == pytest.approx([5 / 6] * 2)
    assert "elman" in (out / "report.html").read_text()

    printed = run(predict, out, *PAIRS, "a c", "--run", long).stdout.splitlines()
    assert printed[:-1] == list(PAIRS.values())
    assert printed[-1].startswith(cganalysis.open_store(out).examples(long)["prediction"].iloc[-1])
    with opened(str(out), long) as saved:
        assert json.loads((saved.folder / "model.json").read_text())["family"] == "elman"
    with pytest.raises(InputError, match="transformers cannot load"):
        run(export, out, "--run", long, "--out", tmp_path / "exported")
    del registry.FAMILIES["elman"]
    with pytest.raises(InputError, match="the family 'elman', which this cgjax lacks"):
        run(predict, out, "a", "--run", long)


def test_a_familys_own_key_is_a_key_of_the_grid_and_makes_no_cell_of_another_model():
    printed = subprocess.check_output([sys.executable, "-c", OWN_KEY], text=True)
    assert printed == "[('gated', 3), ('gated', 4), ('tiny', 3)] False\n"


@pytest.mark.parametrize(("kind", "family"), [("t5", "t5"), ("elman", "elman")])
def test_a_folder_is_recognised_by_its_config(registered, tmp_path, kind, family):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    assert type(registry.open_model(Model(name=str(tmp_path)))) is registry.FAMILIES[family]


def test_an_unknown_kind_is_refused_by_name_after_fetching_only_its_config(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"model_type": "mamba"}')
    fetched = []
    monkeypatch.setattr(hub, "find", lambda _, name, **__: fetched.append(name) or tmp_path / name)
    with pytest.raises(InputError, match=r"of type 'mamba', which cgjax cannot train.*of type t5"):
        registry.open_model(Model(name="someone/model"))
    assert fetched == ["config.json"]


def test_a_key_that_a_model_does_not_use_is_dropped():
    assert Model(name="policy-state", pretrained=False, image_encoder="nowhere") == Model(name="policy-state")
    assert Model(name="policy-resnet", pretrained=False, image_encoder="a/b").image_encoder != "a/b"
    assert Model(name="someone/model", vocabulary="task").vocabulary == "task"
