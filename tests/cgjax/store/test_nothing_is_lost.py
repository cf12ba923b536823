"""What is current in a store follows from its runs and the grid, whatever the order of the commands."""

import json
import os
import random
import shutil
import time

import numpy as np
import pandas as pd
import pytest

import cganalysis
import cgjax
from cganalysis.analyses.standard import notices, tuning
from cganalysis.results import grids
from cganalysis.store import layout
from cgjax.planning.prepare import PreparedCell
from tests.support.projects import DIVERGES, rows, score
from tests.support.reports import report_of

RATE = "train.learning_rate"
POOLS, RANGES = (20, 21, 22), ((0.1, 0.2), (0.1, 0.2, 0.3), (0.2, 0.3))
CONTRAST = """
sweep."select.n_unique" = [12, 16]
[[analysis]]
kind = "sequential"
contrasts = [{ of = { n_unique = 16 }, against = { n_unique = 12 } }]
margin = 0.01
max_seeds = 5
"""
BENCHMARK = """
from pathlib import Path
from cgjax.data import Benchmark

class Mine(Benchmark):
    def splits(self):
        files = {"train": "train.tsv", "gen": "eval.tsv"}
        texts = {split: Path(__file__).with_name(name).read_text() for split, name in files.items()}
        return {split: [line.split("\\t") for line in text.splitlines()] for split, text in texts.items()}
"""


def keys(frame):
    """Each run's pool size, learning rate and seed."""
    return set(zip(frame["n_unique"], frame[RATE], frame["seed"], strict=True))


def stored(store):
    return keys(cganalysis.open_store(store).results()) if layout.run_folders(store) else set()


def current(store):
    return keys(cganalysis.load_results(store).frame) if layout.run_folders(store) else set()


def best(pool, rates, seeds):
    return max(rates, key=lambda rate: np.mean([score("dev", pool, rate, seed) for seed in seeds]))


def assert_as_one_clean_launch(store, pool, rates):
    """The grid's chapter has the winner on dev over every stored seed, with all of its scores."""
    seeds = sorted({seed for size, rate, seed in stored(store) if size == pool and rate in rates})
    winner = best(pool, rates, seeds)
    chapter = report_of(store).chapters[0]
    shown = chapter.frame[(chapter.frame["n_unique"] == pool) & chapter.frame[RATE].isin(rates)]
    expected = [(winner, seed, score("gen", pool, winner, seed)) for seed in seeds]
    assert sorted(zip(shown[RATE], shown["seed"], shown["em"], strict=True)) == expected


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 20))])
def test_any_sequence_of_commands(project, tmp_path, seed):
    rng, store, backups = random.Random(seed), project.store, []
    pool, rates, launched = POOLS[0], RANGES[0], None
    analysis = '[[analysis]]\nkind = "cells"' if seed % 2 else ""
    project.write(pool, rates, analysis)
    project.launch("--seeds", "1")
    for step in range(14):
        before, shown_before = stored(store), current(store)
        action = rng.choice(
            ["launch"] * 3 + ["edit", "edit", "retune", "interrupt", "backup", "merge", "other", "prune"]
        )
        seeds = rng.sample(range(1, 5), rng.randint(1, 3))
        if action in ("edit", "retune"):  # An edit may well be a return to what the file was.
            pool, rates = (rng.choice(POOLS), rates) if action == "edit" else (pool, rng.choice(RANGES))
            project.write(pool, rates, analysis)
        elif action == "interrupt":
            project.launch("--seeds", ",".join(map(str, seeds)), finishing=rng.randint(0, 2))
            launched = None
        elif action == "launch":
            seeds = {*seeds} | _incomplete_seeds(before, pool, rates)
            said = project.launch("--seeds", ",".join(map(str, seeds)))
            assert ("supersedes" in said) == bool(shown_before - current(store))
            launched = pool, rates
        elif action == "backup":
            backups.append(shutil.copytree(store, tmp_path / f"backup{step}"))
        elif action == "merge" and backups:
            source = rng.choice(backups)
            project.command("merge", source, "--out", store)
            assert current(store) >= shown_before - {run for run in shown_before if run[0] != pool}
        elif action == "other":  # Another machine takes some seeds.
            project.launch("--seeds", ",".join(map(str, seeds)), out=(source := tmp_path / f"other{step}"))
            project.command("merge", source, "--out", store)
            launched = launched if launched == (pool, rates) else None
        elif action == "prune":
            project.command("prune", store, "--yes")
            assert current(store) == shown_before

        after, shown = stored(store), current(store)
        assert {run for run in before | after if run[0] == pool} <= shown, action
        assert before <= after or action == "prune"
        for _, rate, run_seed in (before | after) - shown:
            assert any(run[1:] == (rate, run_seed) for run in shown), action
        list(tuning.sections(report_of(store).chapters))
        if launched == (pool, rates) and not _incomplete_seeds(after, pool, rates):
            assert_as_one_clean_launch(store, pool, rates)


def _incomplete_seeds(runs, pool, rates):
    seeds = {seed for size, rate, seed in runs if size == pool and rate in rates}
    return {seed for seed in seeds if any((pool, rate, seed) not in runs for rate in rates)}


def test_an_edit_replaces_finished_seeds_and_a_backup_merges_in_either_order(project, tmp_path):
    project.launch()
    project.write(pool=21)
    project.launch(finishing=0)
    assert not project.opened().superseded
    assert "supersedes 4 stored runs" in project.launch("--seeds", "1,2", "--dry-run")
    project.launch("--seeds", "1,2")
    assert stored(project.store) - current(project.store) == {(20, r, s) for r in (0.1, 0.2) for s in (1, 2)}
    backup = shutil.copytree(project.store, tmp_path / "backup")
    project.write(pool=20)
    project.launch()
    expected = project.opened().results()
    for order in ((backup, project.store), (project.store, backup)):
        project.command("merge", *order, "--out", out := tmp_path / order[0].name / "merged")
        pd.testing.assert_frame_equal(cganalysis.open_store(out).results(), expected)
        assert layout.read_grids(out) == layout.read_grids(project.store)
    project.command("prune", project.store, "--yes")
    assert {run[0] for run in stored(project.store)} == {20}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("moved", [False, True])
def test_prune_keeps_the_runs_of_a_file_that_was_restored_without_a_launch(project, line_end, moved):
    project.launch()
    project.write(pool=21)
    project.launch()
    if moved:
        project.folder = project.folder.rename(project.folder.with_name("moved"))
    (project.folder / "train.tsv").write_text(rows(0, 20), newline=line_end)
    project.command("prune", project.store, "--yes")
    assert len(stored(project.store)) == 12


def test_a_failed_run_replaces_nothing(project, monkeypatch):
    project.launch()
    project.write(pool=21)
    monkeypatch.setattr("tests.support.projects.DIVERGES", 0.2)
    project.launch(status=1)
    assert stored(project.store) - current(project.store) == {(20, 0.1, seed) for seed in (1, 2, 3)}


def test_other_files_replace_nothing_and_an_edit_after_a_move_does(project):
    for name, count in {"de": 23, "fr": 24}.items():
        (project.folder / name).mkdir()
        (project.folder / name / "train.tsv").write_text(rows(0, count))
    project.launch("--set", f"data.train={project.folder}/de/train.tsv")
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.launch("--set", f"data.train={project.folder}/fr/train.tsv")
    assert not project.opened().superseded
    (project.folder / "de" / "train.tsv").write_text(rows(0, 25))
    project.launch("--set", f"data.train={project.folder}/de/train.tsv")
    assert {run[0] for run in current(project.store)} == {24, 25}


def test_runs_stay_while_another_file_still_has_their_examples(project):
    project.launch("--set", f"data.train={shutil.copy(project.folder / 'train.tsv', project.folder / 'copy.tsv')}")
    project.launch()
    project.write(pool=21)
    project.launch()
    assert not project.opened().superseded


def test_an_edit_to_what_a_model_imports_replaces_its_runs(project):
    model = "from cgjax.models.architecture import from_scratch\nfrom sizes import WIDTH\n"
    (project.folder / "model.py").write_text(model + "ARCHITECTURE = from_scratch(1, WIDTH, 2, 16)\n")
    for width in (16, 320):
        (project.folder / "sizes.py").write_text(f"WIDTH = {width}\n")
        project.launch("--set", f"model.name={project.folder / 'model.py'}")
    assert len(project.opened().superseded) == 6
    (project.folder / "sizes.py").write_text("WIDTH = 16\n")
    assert not project.opened().superseded


def test_each_data_frame_is_a_data_set_of_its_own(project):
    def frame(first, count):
        return pd.DataFrame([line.split("\t") for line in rows(first, count).splitlines()])

    for count in (20, 21, 22):
        data = {"train": frame(0, count), "eval": frame(100, 8)}
        cgjax.run({"data": data, "model": {"name": "tiny"}, "train": {"updates": 5}, "seeds": [1]}, project.store)
    (chapter,) = report_of(project.store).chapters
    assert (sorted(chapter.frame["n_unique"]), chapter.frame["cell"].nunique()) == ([20, 21, 22], 3)


def as_without_a_log(store, superseded=()):
    """Make the store as a release without the log wrote it, a minute ago."""
    shutil.rmtree(store / layout.LAUNCHES)
    for path in store.glob(f"runs/*/{layout.RECORD}"):
        path.write_text(
            json.dumps(json.loads(path.read_text()) | {"commit_timestamp_nsecs": time.time_ns() - 6 * 10**10})
        )
    path = store / "grids" / "mine.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"superseded": sorted(superseded)}))


@pytest.mark.parametrize("logged", [True, False])
def test_runs_to_which_a_fix_gives_new_ids_stay_and_are_cells_apart(project, monkeypatch, logged):
    project.launch()
    if not logged:
        as_without_a_log(project.store)
    hashes = PreparedCell.hashes.fget

    def fixed(cell):
        return hashes(cell) | {"data": hashes(cell)["data"] | {"new": "0"}, "revisions": {"fix": 1}}

    monkeypatch.setattr(PreparedCell, "hashes", property(fixed))
    assert "supersedes" not in project.launch()
    project.command("prune", project.store, "--yes")
    runs = grids.identify_cells(cganalysis.load_results(project.store))
    assert [len(cell.frame) for cell in runs.cells()] == [3] * 4
    assert (runs.frame["chosen"].sum(), set(runs.frame["model.content"])) == (6, {"", "fix.1"})


def test_a_store_without_a_log_keeps_its_superseded_runs_and_follows_later_edits(project):
    project.launch()
    project.write(pool=21)
    project.launch()
    expected = project.opened().results()
    as_without_a_log(project.store, project.opened().superseded)
    pd.testing.assert_frame_equal(project.opened().results(), expected)
    project.command("prune", project.store, "--yes")  # The file is newer than its runs, so it may have been restored.
    assert len(stored(project.store)) == 12
    project.write(pool=22)
    project.launch()
    project.command("prune", project.store, "--yes")
    assert {run[0] for run in stored(project.store)} == {22}


@pytest.mark.parametrize("second", [(0.2, 0.3), (0.3, 0.4)])
def test_the_best_value_of_two_stores_wins(project, tmp_path, second):
    project.launch(out=tmp_path / "a")
    project.write(rates=second)
    project.launch(out=tmp_path / "b")
    project.command("merge", tmp_path / "a", tmp_path / "b", "--out", project.store)
    rates = sorted({0.1, 0.2, *second})
    assert_as_one_clean_launch(project.store, 20, rates)
    (search,) = tuning.find_searches(report_of(project.store).chapters[0])
    assert sorted(search.ranked[RATE]) == rates


def test_a_launch_of_some_cells_or_of_one_value_leaves_the_choices_alone(project):
    project.write(more='sweep."select.n_unique" = [10, 15]')
    project.launch()
    expected = project.opened().results()
    project.launch("--set", "select.n_unique=10", "--seeds", "2")
    winner = best(10, (0.1, 0.2), (1, 2, 3))
    project.launch("--set", "select.n_unique=10", "--set", f"{RATE}={winner}")
    pd.testing.assert_frame_equal(project.opened().results(), expected)
    loser = 0.1 if winner == 0.2 else 0.2
    project.launch("--set", "select.n_unique=10", "--set", f"{RATE}={loser}")
    assert (10, loser, 1) in keys(report_of(project.store).chapters[0].frame)


def test_each_grid_makes_its_own_choice(project):
    rates = sorted((0.1, 0.2, 0.3), key=lambda rate: sum(score("dev", 20, rate, seed) for seed in (1, 2, 3)))
    for name, own in {"worse": rates[:2], "better": rates[1:]}.items():
        project.write(rates=own, more='[[analysis]]\nkind = "cells"')
        (project.folder / "mine.toml").rename(project.folder / f"{name}.toml")
        project.launch(grid=f"{name}.toml")
    found = {chapter.grid.name: chapter.levels(RATE) for chapter in report_of(project.store).chapters}
    assert (found["worse"], found["better"]) == ([rates[1]], [rates[2]])


def test_a_sequential_rule_with_tuning_survives_fewer_seeds_and_a_merge(project, tmp_path):
    project.write(more=CONTRAST)
    project.launch()
    expected = project.opened().results()
    assert expected["added"].any()
    assert len(cgjax.run(cgjax.load_grid(project.folder / "mine.toml", seeds=[2]), project.store)) == len(expected)
    pd.testing.assert_frame_equal(project.opened().results(), expected)
    project.launch("--seeds", "7,8", out=tmp_path / "other")
    project.command("merge", tmp_path / "other", "--out", project.store)
    (chapter,) = report_of(project.store).chapters
    found = tuning.find_searches(chapter)
    assert [each.ranked[RATE].iloc[0] for each in found] == [best(n, (0.1, 0.2), (1, 2, 3, 7, 8)) for n in (12, 16)]


def test_a_search_in_which_every_run_fails_chooses_nothing_and_hides_no_failure(project):
    project.write(rates=(DIVERGES, 2 * DIVERGES))
    project.launch(status=1)
    (chapter,) = report_of(project.store).chapters
    assert (len(chapter.frame), len(chapter.done), list(tuning.sections([chapter]))) == (6, 0, [])


@pytest.mark.parametrize(
    ("dev", "choosing", "status"),
    [
        (rows(100, 40), (), 2),
        (rows(130, 4), (), 2),
        (rows(100, 40), ("--set", f"{RATE}=0.1", "--set", "train.restore_best=true"), 2),
        (rows(100, 40), ("--set", f"{RATE}=0.1"), 0),
        (rows(139, 20), (), 0),
    ],
)
def test_a_dev_set_that_chooses_cannot_be_the_evaluation_set(project, dev, choosing, status):
    (project.folder / "eval.tsv").write_text(rows(100, 40))
    (project.folder / "dev.tsv").write_text(dev)
    said = project.launch(*choosing, status=status)
    assert project.store.exists() == (status == 0)
    assert not status or ("dev.tsv" in said and "eval.tsv" in said)


def test_one_name_is_never_two_sets(project, tmp_path):
    project.launch()
    run = min(project.opened().records)
    scores = json.dumps({"custom_metadata": {"scores": {"set": "other"}}}).encode()
    layout.write_file(layout.evaluation(project.store, "extra") / run / layout.RECORD, scores)
    (project.folder / "extra.tsv").write_text(rows(300, 5))
    both = f'data.eval=[["{project.folder}/eval.tsv", "{project.folder}/extra.tsv"]]'
    assert "'extra'" in project.launch("--set", both, status=2)
    project.launch("--set", both, out=(other := tmp_path / "other"))
    for path in other.glob(f"runs/*/{layout.RECORD}"):
        path.write_text(path.read_text().replace('"dev": {', '"extra": {'))
    assert "'extra'" in project.command("merge", other, "--out", project.store, status=2)


@pytest.mark.parametrize(("leaked", "names"), [(200, "dev"), (100, "gen")])
def test_the_report_names_the_sets_that_are_in_the_pool(project, leaked, names):
    (project.folder / "train.tsv").write_text(rows(0, 20) + rows(leaked, 3))
    project.launch("--set", "data.overlap=keep")
    (chapter,) = report_of(project.store).chapters
    (notice,) = (each for each in notices.describe_caveats(chapter) if "held out" in each)
    assert (chapter.levels("overlap_kept_of"), "dev" in notice) == ([names], names == "dev")


def test_a_refused_launch_leaves_no_store(project, tmp_path, monkeypatch):
    def refuse(*_):
        raise cgjax.InputError("There is no cluster.")

    monkeypatch.setattr("cgjax.execution.cluster._configure", lambda **_: None)
    monkeypatch.setattr("cgjax.execution.cluster._initialize", refuse)
    project.launch("--distributed", out=tmp_path / "runs" / "new", status=2)
    assert not (tmp_path / "runs").exists()
    project.launch()
    listing = sorted(os.listdir(project.store))
    project.launch("--distributed", status=2)
    assert sorted(os.listdir(project.store)) == listing


def test_stores_that_are_read_together_make_one_choice_and_hide_no_current_run(project, tmp_path):
    stores = [tmp_path / str(seed) for seed in range(1, 5)]
    for seed, store in enumerate(stores, start=1):
        project.launch("--seeds", seed, out=store)
    assert len({best(20, (0.1, 0.2), [seed]) for seed in range(1, 5)}) == 2
    frame = cganalysis.load_results(*stores).frame
    assert frame[RATE][frame["chosen"]].tolist() == [best(20, (0.1, 0.2), range(1, 5))] * 4
    backup = shutil.copytree(stores[0], tmp_path / "backup")
    project.write(pool=21)
    project.launch("--seeds", 1, out=stores[0])
    assert [len(cganalysis.load_results(*order).frame) for order in ((backup, stores[0]), (stores[0], backup))] == [
        4,
        4,
    ]


def test_an_edit_to_a_file_that_a_benchmark_reads_replaces_its_runs(project):
    (project.folder / "bench.py").write_text(BENCHMARK)
    (project.folder / "own.toml").write_text(
        'seeds = [1]\ndata.name = "bench.py"\nmodel.name = "tiny"\ntrain.updates = 5'
    )
    for pool in (20, 21):
        project.write(pool)
        project.launch(grid="own.toml")
    assert [run[0] for run in stored(project.store) - current(project.store)] == [20]


@pytest.mark.parametrize("logged", [True, False])
def test_a_declared_analysis_and_the_summary_leave_out_runs_from_before_a_fix(project, monkeypatch, logged):
    project.write(more=CONTRAST)
    project.launch()
    older = set(project.opened().records)
    if not logged:
        as_without_a_log(project.store)
    hashes = PreparedCell.hashes.fget
    monkeypatch.setattr(PreparedCell, "hashes", property(lambda cell: hashes(cell) | {"revisions": {"fix": 1}}))
    returned = cgjax.run(project.folder / "mine.toml", project.store)
    assert set(returned["run"]) == project.opened().records.keys() - older
    declared, rest = report_of(project.store).chapters
    assert (declared.frame["cell"].nunique(), older.isdisjoint(declared.frame["run"])) == (2, True)
    assert older & set(rest.frame["run"])
    list(tuning.sections([declared, rest]))
