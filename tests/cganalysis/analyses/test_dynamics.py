"""The `dynamics` analysis and command, on copies of a store whose curves are planted."""

import numpy as np
import pandas as pd
import pytest

import cganalysis
import cgjax
from cganalysis.analyses import validate
from cganalysis.analyses.blocks import Figure
from cganalysis.io.errors import InputError
from cganalysis.stats import NotEstimable
from cgjax.config import grid
from tests.support.manual import blocks
from tests.support.reports import axes_of, sections_of, small_files, table
from tests.support.simulated import simulate

GRID = """
seeds = [0, 1, 2, 3, 4, 5]
data.name = "scan"
model.name = "tiny"
train.updates = 4096
cells.decay.train.weight_decay = 1.0
cells.none.train.weight_decay = 0.0

[[analysis]]
kind = "dynamics"
"""
LOG_POINTS = 2 ** np.arange(13)
TIMES = {"decay": [64, 64, 128, 128, 256, 256], "none": [512, 1024, 2048, np.inf, np.inf, np.inf]}


def make_store(folder, text=GRID, scorer=lambda *_: 0.5):
    (folder / "grid.toml").write_text(text)
    return simulate(grid.load(str(folder / "grid.toml")), folder / "store", scorer)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("dynamics"))


def plant(store, folder, times=TIMES, points=None):
    """Copy the store's small files, with curves that memorize at update 16 and generalize at the given times."""
    copy, frames = small_files(store, folder / "copy"), []
    for run, name, seed in pd.read_csv(copy / "results.csv")[["run", "cell_name", "seed"]].to_numpy():
        updates = (points or {}).get(name, LOG_POINTS)
        held_out = np.where(updates >= times[name][seed], 1, 0.1)
        columns = {"gen_em": held_out, "gen_loss": 3 - 2 * held_out, "train_em": 1.0 * (updates >= 16)}
        frames.append(pd.DataFrame({"run": run, "update": updates, **columns}))
    pd.concat(frames).to_csv(copy / "curves.csv", index=False)
    return copy


def test_each_seed_has_its_times_and_none_is_dropped(store, tmp_path):
    section = sections_of(plant(store, tmp_path))[0]
    seeds, cells = table([section], "seed-times"), table([section], "times")
    assert seeds["memorized at"].tolist() == [16] * 12
    assert seeds["generalized at"].tolist() == [*TIMES["decay"], 512, 1024, 2048, *["not by 4,096"] * 3]
    assert cells["got there"].tolist() == [6, 6, 6, 3]
    assert cells["median update"].tolist() == [16, 128, 16, 2048]
    (contrast,) = table([section], "time-contrasts").to_dict("records")
    assert (contrast["of"], contrast["verdict"], contrast["p"].value) == ("decay", "sooner", pytest.approx(1 / 924))
    assert "sooner in “decay” than in “none”" in section.findings[0]


def test_a_cell_that_is_there_from_update_zero_is_the_soonest(store, tmp_path):
    points = dict.fromkeys(TIMES, np.append(0, LOG_POINTS))
    section = sections_of(plant(store, tmp_path, {"decay": [64] * 6, "none": [0] * 6}, points))[0]
    assert table([section], "times")["median update"].tolist() == [16, 64, 16, 0]
    assert table([section], "time-contrasts")["verdict"].tolist() == ["later"]


@pytest.mark.parametrize(("points", "scale"), [(LOG_POINTS, "log"), (np.arange(256, 4097, 256), "linear")])
def test_the_figures_have_every_seed_on_the_points_own_scale(store, tmp_path, points, scale):
    section = sections_of(plant(store, tmp_path, points=dict.fromkeys(TIMES, points)))[0]
    curves, fractions, *_ = (block for block in section.blocks if isinstance(block, Figure))
    assert [len(own) for lines in (curves.plot.curves, curves.plot.dashed) for own in lines.values()] == [6] * 4
    assert curves.plot.threshold == 90
    assert axes_of(curves).get_xscale() == axes_of(fractions).get_xscale() == scale
    (line,) = fractions.plot.curves["none"]
    assert line[[512, 1024, 2048, 4096]].tolist() == pytest.approx([100 / 6, 100 / 3, 50, 50])


def test_finer_points_do_not_make_a_cell_sooner(store, tmp_path, run):
    same = dict.fromkeys(TIMES, (600,) * 6)
    copy = plant(store, tmp_path, same, {"decay": np.arange(128, 4097, 128), "none": np.arange(1024, 4097, 1024)})
    found = run("dynamics", copy, "--json").data[0]["dynamics"]
    assert [cell["generalized"]["median"] for cell in found["cells"]] == [640, 1024]
    assert found["contrasts"][0]["comparison"]["log_rank"]["p"] == 1


def test_a_longer_run_does_not_make_a_cell_sooner(store, tmp_path, run):
    copy = plant(store, tmp_path, dict.fromkeys(TIMES, (8, *[2048] * 5)), {"none": LOG_POINTS[:10]})
    comparison = run("dynamics", copy, "--json").data[0]["dynamics"]["contrasts"][0]["comparison"]
    assert (comparison["last_update"], comparison["log_rank"]["p"]) == (512, 1)


def test_cells_with_unrelated_points_are_not_compared(store, tmp_path, run):
    copy = plant(store, tmp_path, points={"decay": np.arange(100, 4000, 100), "none": np.arange(97, 4000, 97)})
    comparison = run("dynamics", copy, "--json").data[0]["dynamics"]["contrasts"][0]["comparison"]
    assert "train.curve_points" in comparison["not_estimable"]


def test_a_diverged_seed_never_gets_there(tmp_path, run):
    scores = iter([None, None, None, None, 1, 1, *[0.5] * 6])
    copy = plant(make_store(tmp_path, scorer=lambda *_: next(scores)), tmp_path)
    curves, results = pd.read_csv(copy / "curves.csv"), pd.read_csv(copy / "results.csv")
    failed = curves["run"].isin(results["run"][results["status"] == "failed"])
    curves[~failed | (curves["update"] < 8)].to_csv(copy / "curves.csv", index=False)
    decay = run("dynamics", copy, "--where", "cell_name=decay", "--json").data[0]["dynamics"]["cells"][0]
    assert (decay["generalized"]["seeds"], decay["generalized"]["median"]) == (6, None)
    assert decay["generalized"]["steps"][-1]["fraction"] == pytest.approx(2 / 6)


def test_a_loss_needs_a_threshold_and_must_fall_to_it(store, tmp_path, run):
    copy = plant(store, tmp_path)
    assert "not_estimable" in run("dynamics", copy, "--metric", "loss", "--json").data[0]["dynamics"]
    found = run("dynamics", copy, "--metric", "loss", "--threshold", "1.5", "--between", "weight_decay=0,1", "--json")
    assert sorted(cell["generalized"]["median"] for cell in found.data[0]["dynamics"]["cells"]) == [128, 2048]
    assert found.data[0]["dynamics"]["contrasts"][0]["comparison"]["log_rank"]["difference"] < 0


def test_saved_curves_give_a_copy_the_stores_answer(store, tmp_path, run):
    copy = small_files(store, tmp_path)
    assert isinstance(sections_of(copy)[0].data, NotEstimable)
    flags = "--metric", "dev_em", "--threshold", "80%", "--json"
    from_store = run("dynamics", store, *flags, "--save-curves", copy / "curves.csv").data
    assert run("dynamics", copy, *flags).data == from_store
    opened = cganalysis.open_store(store)
    curve = opened.curves(next(iter(opened.records)))
    assert from_store[0]["dynamics"]["cells"][0]["reached"]["median"] == round(
        curve["update"][curve["dev_em"] >= 0.8].min()
    )


@pytest.mark.parametrize(("points", "shown"), [(10, False), (200, True)])
def test_a_grid_of_dense_curves_needs_no_declaration(tmp_path, points, shown):
    text = GRID.partition("[[")[0] + f"train.curve_points = {points}"
    first = sections_of(plant(make_store(tmp_path, text), tmp_path))[0]
    assert any(getattr(block, "name", "") == "seed-times" for block in first.blocks) == shown


def test_bad_input_is_refused_by_name(store, tmp_path, run):
    copy = plant(store, tmp_path)
    assert "--threshold" in run("dynamics", copy, "--threshold", "90", status=2).notes
    assert "missing" in run("dynamics", copy, "--save-curves", tmp_path / "missing/curves.csv", status=2).notes
    lines = (copy / "curves.csv").read_text().splitlines()
    (copy / "curves.csv").write_text("\n".join([*lines[:3], lines[2]]))
    assert "line 4" in run("dynamics", copy, status=2).notes
    for key, wrong in {"threshold": 90, "hold": 0, "metric": "em[category=a]"}.items():
        with pytest.raises(InputError, match="group" if key == "metric" else key):
            validate({"kind": "dynamics", key: wrong}, "grid.toml")


def test_the_manuals_length_study_leads_with_its_figure(tmp_path):
    (tmp_path / "grid.toml").write_text(blocks("dynamics.md", "toml")[1])
    store = simulate(grid.load(str(tmp_path / "grid.toml")), tmp_path / "store", categories=("1", "10", "2", "20"))
    plot = sections_of(small_files(store, tmp_path / "copy"))[0].blocks[0].plot
    assert (plot.frame[plot.x].unique().tolist(), plot.frame[plot.series].nunique()) == ([1, 2, 10, 20], 3)


@pytest.mark.slow
def test_the_manuals_grokking_study_gives_the_times_of_its_real_curves(tmp_path, run):
    (tmp_path / "grok.toml").write_text(blocks("dynamics.md", "toml")[0])
    settings = {"train.updates": 200, "train.weight_decay": 1.0}
    cgjax.run(cgjax.load_grid(tmp_path / "grok.toml", seeds=[0, 1], settings=settings), tmp_path / "store")
    store = cganalysis.open_store(tmp_path / "store")
    (cell,) = run("dynamics", tmp_path / "store", "--json").data[0]["dynamics"]["cells"]
    assert len(cell["seeds"]) == 2
    for seed in cell["seeds"]:
        curve = store.curves(seed["run"]).set_index("update")["train_em"]
        last_below = curve.index[curve < 0.9].max()
        assert seed["memorized"] == {"update": curve.index[curve.index > last_below].min(), "reached": True}
        assert seed["generalized"] == {"update": 200, "reached": False}
