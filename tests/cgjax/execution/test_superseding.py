"""Which runs a later launch supersedes, and what a store publishes of its files."""

import re
import shutil
from pathlib import Path

import pytest

import cganalysis
from cganalysis.analyses.standard import methods
from cganalysis.analyses.standard.settings import describe_models
from cganalysis.render.tables import runs_to_csv
from cganalysis.results import checks, grids
from cganalysis.results.grouping import find_factors
from tests.support.reports import small_files
from tests.support.studies import Study

SMALL = "--set", "select.n_unique=10", "--set", "train.updates=0", "--set", "train.curve_points=0"


@pytest.fixture
def mine(study, tmp_path):
    (folder := tmp_path / "private" / "study").mkdir(parents=True)
    for path in filter(Path.is_file, study.folder.iterdir()):
        shutil.copy(path, folder)
    return Study(folder)


def edit(path):
    """Change a category, or change it back."""
    text = path.read_text()
    path.write_text(text.replace("\tc1", "\tc2") if "\tc1" in text else text.replace("\tc2", "\tc1"))


def superseded(out):
    results = cganalysis.open_store(out).results()
    return sorted(results["seed"][results["superseded"]])


def test_an_edit_supersedes_the_same_grid_seeds_and_settings_alone(mine, tmp_path):
    out = tmp_path / "out"
    mine.launch(out, *SMALL, "--seeds", "1,2")
    mine.launch(out, *SMALL, "--seeds", "1", "--set", "train.warmup=3")
    edit(mine.folder / "eval.tsv")
    shutil.copy(mine.grid, other := mine.folder / "other.toml")
    assert mine.command("launch", "--grid", other, "--out", out, *SMALL, "--seeds", "2").returncode == 0
    assert superseded(out) == []
    mine.launch(out, *SMALL, "--seeds", "1")
    assert superseded(out) == [1]
    (copy := tmp_path / "copy.csv").write_text(runs_to_csv(cganalysis.open_store(out).results()))
    for loaded in map(cganalysis.load_results, (out, copy)):
        assert len(loaded.frame) == 4
        assert re.search(r"(?i)superseded.*\b1\b|\b1 superseded", loaded.notes[0])
        with pytest.raises(cganalysis.InputError, match="would count as one cell"):
            checks.check_cells(loaded, ["train.warmup"])

    (old,) = cganalysis.open_store(out).superseded
    edit(mine.folder / "eval.tsv")
    mine.launch(out, *SMALL, "--seeds", "1")
    (new,) = cganalysis.open_store(out).superseded
    assert new != old
    assert (new in mine.command("prune", out).stdout, superseded(out)) == (True, [1])
    mine.command("prune", out, "--yes")
    assert (len(cganalysis.open_store(out).records), superseded(out)) == (4, [])


def test_a_moved_or_renamed_file_leaves_one_cell_and_no_private_path(mine, tmp_path):
    out = tmp_path / "out"
    mine.launch(out, *SMALL, "--seeds", "1")
    moved = Study(mine.folder.rename(tmp_path / "private" / "moved"))
    outside = (moved.folder / "train.tsv").rename(tmp_path / "private" / "renamed.tsv")
    moved.launch(out, *SMALL, "--seeds", "2", "--set", f"data.train={outside}")
    runs = grids.identify_cells(cganalysis.load_results(out))
    assert (len(runs.frame), find_factors(runs), runs.levels("data.eval")) == (2, [], ["eval.tsv"])
    assert len(runs.levels("dataset")) == len(runs.levels("data.train")) == 1
    published = runs_to_csv(cganalysis.open_store(out).results()) + (out / "grids" / "mine.json").read_text()
    assert "private" not in published + methods.write_paragraph(runs)


def test_a_copy_without_hashes_keeps_cells_with_other_ids_apart(study, tmp_path):
    results = cganalysis.open_store(study.whole).results()
    results = results[results["cell"] == results["cell"][0]].drop(columns=["data.content", "model.content"])
    (tmp_path / "old.csv").write_text(runs_to_csv(results.assign(cell=["a" * 16, "b" * 16])))
    assert len(grids.identify_cells(cganalysis.load_results(tmp_path / "old.csv")).cells()) == 2


@pytest.mark.slow
def test_the_results_and_the_methods_say_what_happened(mine, tmp_path):
    with (mine.folder / "train.tsv").open("a") as train:
        train.write((mine.folder / "eval.tsv").read_text())
    settings = "select.n_unique=5", "train.exposure=4000", "train.patience=1", "train.curve_points=40", "data.holdout=5"
    mine.launch(out := tmp_path / "out", "--seeds", "1", *(f"--set={each}" for each in settings))
    runs = grids.identify_cells(cganalysis.load_results(out))
    (run,) = runs.frame.to_dict("records")
    assert run["exposure"] == run["example_passes"] / 5 < 4000
    said = methods.write_paragraph(runs)
    copy = grids.identify_cells(cganalysis.load_results(small_files(out, tmp_path / "copy")))
    assert describe_models(copy) == describe_models(runs)
    assert "width 16" in describe_models(copy)[0][0]
    assert f"{run['updates']:,} updates" in said
    assert re.search(r"removed[^.]*\b12\b|\b12\b[^.]*removed", said)
