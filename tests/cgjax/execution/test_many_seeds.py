"""Pinned seeds, sequential rules and the analyses that read each example's score, on real launches."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cganalysis
from cganalysis import stats
from cganalysis.analyses import estimating
from cganalysis.analyses.items import Tally, expected_by_chance
from cganalysis.analyses.standard.notices import describe_sampling
from cganalysis.commands.items import items
from cganalysis.commands.tost import tost
from cganalysis.results.grids import identify_cells
from cgjax.commands.shared.launching import launch
from cgjax.config.grid import load
from cgjax.execution import runner
from cgjax.planning.options import Options
from tests.support.commands import invoke
from tests.support.reports import sections_of, small_files, table
from tests.support.studies import Crash, before_chunks

PINS = ("select.seed", "train.init_seed", "train.order_seed", "train.dropout_seed")
RULE = """
[[analysis]]
kind = "sequential"
metric = "loss"
contrasts = [
    { name = "large", of = { "train.learning_rate" = 0.05 }, against = { "train.learning_rate" = 1e-6 } },
    { name = "small", of = { "train.learning_rate" = 2e-6 }, against = { "train.learning_rate" = 3e-6 } },
]
margin = 1e-6
max_seeds = 12
"""
RATES = ["select.n_unique=32", "train.exposure=5", "train.learning_rate=[1e-6, 2e-6, 3e-6, 0.05]"]


def sets(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def test_pinning_all_four_sources_gives_that_seeds_run_and_each_pin_matters(study, tmp_path):
    one = sets("select.n_unique=20", "train.exposure=5", "train.dropout=0.1")

    def losses(name, seed, pins):
        study.launch(tmp_path / name, *one, "--seeds", seed, *sets(*(f"{key}=7" for key in pins)))
        store = cganalysis.open_store(tmp_path / name)
        return store.train_loss(*store.records).tolist()

    own = losses("own", 7, ())
    assert losses("all", 1, PINS) == own
    assert all(losses(free, 1, set(PINS) - {free}) != own for free in PINS)


@pytest.fixture
def ruled(study, tmp_path):
    (path := study.folder / "ruled.toml").write_text(study.grid.read_text() + RULE)
    return load(str(path), overrides=RATES, seeds=[1, 2, 3])


def seeds_by_rate(results):
    return results.groupby("train.learning_rate")["seed"].apply(sorted).tolist()


def test_a_rule_stops_a_large_effect_goes_on_with_a_small_one_and_resumes(ruled, tmp_path):
    def crash(group):
        if 1025 in [lane.seed for lane in group.lanes]:
            raise Crash

    with before_chunks(crash), pytest.raises(Crash):
        launch(ruled, tmp_path, Options())
    stored = len(cganalysis.open_store(tmp_path).records)
    with before_chunks(lambda _: None) as chunks:
        results = launch(ruled, tmp_path, Options())
    first, every = [1, 2, 3], [1, 2, 3, 42, 123, 456, 789, *range(1024, 1029)]
    assert seeds_by_rate(results) == [first, every, every, first]
    assert sum(lanes for lanes, update in chunks if not update) == 30 - stored < 18
    with before_chunks(crash) as chunks:
        assert (len(launch(ruled, tmp_path, Options())), chunks) == (30, [])

    for path in (tmp_path, small_files(tmp_path, tmp_path / "copy")):
        sections = sections_of(path)
        assert re.search(r"large.*\b3 seeds.*lower.*small.*\b12 seeds", sections[0].findings[0])
        assert table(sections, "looks")["seeds"].tolist() == [3, 3, 6, 12]
        assert set(table(sections, "scores")["seeds"]) == {"3"}
    done = invoke(tost, tmp_path, "--between", "learning_rate=2e-6,3e-6", "--metric", "loss", "--margin", "1", "--json")
    assert json.loads(done.stdout)[0]["difference"]["n"] == 3
    assert re.search(r"sequential.*\b18\b", done.stderr)


def test_workers_share_the_rounds_and_train_no_run_twice(ruled, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "POLL_SECONDS", 0.2)
    with before_chunks(lambda _: None) as chunks, ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(lambda host: launch(ruled, tmp_path, Options(hosts=2, host=host)), range(2)))
    assert [len(results) for results in tables] == [30, 30]
    assert sum(lanes for lanes, update in chunks if not update) == 30


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("= 0.05 }", "= 0.5 }"), "'large': `of`"),
        (('{ "train.learning_rate" = 0.05 }', "{ n_unique = 32 }"), "train.learning_rate"),
        (('"loss"', '"accuracy"'), "accuracy"),
    ],
)
def test_a_rule_that_cannot_be_followed_is_refused_before_training(study, tmp_path, change, message):
    (path := study.folder / "wrong.toml").write_text(study.grid.read_text() + RULE.replace(*change))
    done = study.command("launch", "--grid", path, "--out", tmp_path, *sets(*RATES))
    assert (done.returncode, message in done.stderr, (tmp_path / "runs").exists()) == (2, True, False), done.stderr


def test_a_sampled_set_gives_a_store_second_intervals_and_its_small_files_say_that_they_have_none(study, tmp_path):
    study.launch(
        tmp_path,
        *sets("select.n_unique=32", "train.exposure=22", "train.learning_rate=0.05", "data.eval_limit=6"),
        "--num-seeds",
        4,
    )
    runs = cganalysis.load_results(tmp_path)
    counted, plain = estimating.estimate_mean(runs, runs.metric("loss")), stats.mean(runs.values("loss"))
    assert counted.interval == plain.interval
    assert (
        counted.interval_with_sampling.low
        < plain.interval.low
        < plain.interval.high
        < counted.interval_with_sampling.high
    )
    assert "count that noise" in describe_sampling(runs)[0]
    copy = cganalysis.load_results(small_files(tmp_path, tmp_path / "copy"))
    assert "those examples alone" in describe_sampling(copy)[0]


def test_items_counts_what_the_store_holds(study):
    store = cganalysis.open_store(study.whole)
    results = store.results().query("exposure == exposure.max()")
    where = "--where", f"exposure={results['exposure'].max()}"
    (found,) = json.loads(invoke(items, study.whole, "--between", "n_unique", *where, "--json").stdout)
    for cell, (_, runs) in zip(found["cells"], results.groupby("n_unique"), strict=True):
        examples = [store.examples(run) for run in runs["run"]]
        assert [each["right"] for each in cell["examples"]] == sum(each["em"] for each in examples).tolist()
        written = {each["prediction"][0] for each in examples if not each["em"][0]}
        assert {text.removesuffix(" …") for text in cell["examples"][0]["wrong_outputs"]} == written
        assert sum(cell["counts"].values()) == sum(sum(list(row.values())[1:]) for row in cell["categories"]) == 12
    assert "not simply right or wrong" in invoke(items, study.whole, "--metric", "loss").stdout


def test_the_changes_that_chance_gives_are_those_of_dealing_the_runs_anew(study):
    runs = identify_cells(cganalysis.load_results(study.whole))
    a, b = (Tally(cell, runs.metric("em")) for cell in runs.cells()[:2])
    random = np.random.default_rng(0)
    correct = random.random((9, 50)) < random.random(50)
    a.seeds, a.right, b.seeds, b.right = 4, correct[:4].sum(0), 5, correct[4:].sum(0)
    dealt = (correct[random.permutation(9)] for _ in range(4000))
    expected = np.mean([(abs(each[:4].mean(0) - each[4:].mean(0)) >= 0.5).sum() for each in dealt])
    assert expected_by_chance(a, b, 0.5) == pytest.approx(expected, rel=0.03)
