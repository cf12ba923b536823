"""Labels, units, direction and the default metric come from what a run's task declares."""

import json

import pytest
from pytest import approx  # noqa: PT013

from cganalysis import load_results
from cganalysis.store import layout
from cganalysis.store.metrics import Metric, describe
from cgjax.config import grid
from tests.support.reports import report_of, sections_of, small_files, table
from tests.support.simulated import simulate

MASKED = [Metric("em", "masked-word accuracy"), Metric("loss", "loss", False, False)]
SPEECH = [Metric("wer", "word error rate", higher_is_better=False), Metric("f1", "mean pitch", is_share=False)]
GRID = """
seeds = [1, 2, 3, 4]
data.name = "scan"
model.name = "tiny"
train.updates = 100
sweep."select.n_unique" = [500, 1000, 2000, 4000]
"""


def steadily_rising(settings, random):
    return 0.34 / (1 + (400 / settings["select.n_unique"]) ** 1.7) * random.normal(1, 0.01)


def declaring(folder, declared, text=GRID, overrides=()):
    """Add a grid to a simulated store, with the declarations in its records. Its `wer` is one less its `em`."""
    (path := folder / "mine.toml").write_text(text)
    before = set(folder.glob(f"store/runs/*/{layout.RECORD}"))
    store = simulate(grid.load(str(path), overrides=overrides), folder / "store", steadily_rising)
    launch = layout.read_grid(store / "grids/mine.json")
    for file in set(store.glob(f"runs/*/{layout.RECORD}")) - before:
        record = layout.read_record(file.parent) | {"metrics": [metric._asdict() for metric in declared]}
        record["scores"]["gen"] |= {"wer": 1 - record["scores"]["gen"]["em"], "f1": 200.0 + record["seed"]}
        file.write_text(json.dumps({"custom_metadata": record}))
        launch.setdefault("metrics", {})[record["cell"]] = record["metrics"]
    (store / "grids/mine.json").write_text(json.dumps(launch))
    return store


@pytest.mark.parametrize(
    ("name", "tasks", "expected"),
    [
        ("em", [], ("exact match", True, True)),
        ("test_loss", [()], ("in-distribution loss", False, False)),
        ("train_em", [MASKED], ("training masked-word accuracy", True, True)),
        ("train_loss", [], ("training loss", False, False)),
        ("weight_norm", [MASKED], ("weight norm", False, True)),
        ("val_acc", [], ("val_acc", True, True)),
        ("test_em[category=a|b]", [MASKED], ("in-distribution masked-word accuracy on a and b", True, True)),
        ("em", [(), MASKED], ("exact match or masked-word accuracy", True, True)),
        ("test_wer", [(), MASKED, SPEECH], ("in-distribution word error rate", True, False)),
        ("f1", [SPEECH], ("mean pitch", False, True)),
    ],
)
def test_a_metric_is_as_declared_or_else_as_its_name_suggests(name, tasks, expected):
    assert describe(name, tasks) == (name, *expected)


def test_a_masked_models_score_has_its_own_name_beside_another_tasks(tmp_path):
    store = declaring(tmp_path, MASKED)
    assert "exact match" not in str([(s.findings, s.blocks) for s in sections_of(store)]).lower()
    declaring(tmp_path, [Metric("em", "exact match")], overrides=["model.name=t5-small"])
    report = report_of(store)
    findings = {section.runs.title: section.findings[0] for section in report.of_kinds(["dose"])}
    assert findings["tiny"].startswith("Masked-word accuracy is ")
    assert findings["t5-small"].startswith("Exact match is ")
    filled = table(report.sections(), "scores").set_index("model")[["exact match", "masked-word accuracy"]].notna()
    assert filled.groupby("model").mean().to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_store_and_its_small_files_give_the_default_metric_its_unit_and_its_direction(tmp_path, run):
    store = declaring(tmp_path, SPEECH, GRID + '[[analysis]]\nkind = "dose"\ntargets = [0.75]')
    for path in (store, small_files(store, tmp_path / "copy")):
        assert "Word error rate is lower in" in run("tost", path, "--between", "n_unique=4000,1000").text
        assert load_results(path).frame["f1"].min() == 201
        (dose,) = report_of(path).of_kinds(["dose"])
        assert dose.findings[0].startswith("Word error rate is lower at N_unique 4,000")
        assert table([dose], "needed")["attested"].tolist() == [1000]
        for command, field in (
            ("scaling", lambda data: data[0]["scaling"]["cells"][0]["error"]["value"]),
            ("audit", lambda data: data["trends"]["scan"]["closed_headroom"]["value"]),
        ):
            on_errors, on_successes = (run(command, path, *flags, "--json").data for flags in ((), ("--metric", "em")))
            assert field(on_errors) == approx(field(on_successes))
