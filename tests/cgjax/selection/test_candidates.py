from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy import stats

from cgjax.commands.terminal.selection_table import selection_lines
from cgjax.config.grid import expand_overrides
from cgjax.errors import InputError
from cgjax.selection.manifest import choose
from cgjax.selection.manipulation import describe
from cgjax.selection.request import Request
from cgjax.selection.settings import Select
from tests.cgjax.selection.test_selection import dataset_of
from tests.support.grids import load

PLAIN = [(f"{row} the" + " long" * (row % 2), "x", "plain") for row in range(40)]
MAYBE = [("red cat", "x", "maybe"), ("red dog", "x", "maybe"), ("blue cat", "x", "maybe too"), ("a | b", "x", "odd")]
DATA = dataset_of(PLAIN + MAYBE, [("red bird", "x"), ("blue cat sat", "x")])


def sources(seed=0, dataset=DATA, **keys):
    return [dataset.splits["train"][row].source for row in choose(dataset, Select(**keys), seed).rows]


def names(dataset=DATA, **keys):
    return Request(dataset, Select(strategy="halves", **keys)).candidates.names


def test_each_candidate_is_in_half_of_the_manifests_independently_and_other_rows_are_in_all():
    manifests = [choose(DATA, Select(strategy="halves", candidates="maybe*"), seed) for seed in range(800)]
    for manifest in manifests:
        assert manifest.rows.tolist() == [*range(40), *(40 + np.flatnonzero(manifest.included)), 43]
    patterns = np.bincount([manifest.included @ [1, 2, 4] for manifest in manifests])
    assert len(patterns) == 8
    assert stats.chisquare(patterns).pvalue > 0.01
    assert manifests[3].arrays["candidates"].tolist() == manifests[3].included.tolist()


def test_a_seeds_candidates_never_change():
    select = Select(strategy="halves", candidates="maybe", decoys=4, background=3)
    assert choose(DATA, select, 42).rows.tolist() == [0, 1, 11, 15, 27, 29, 37, 40]


def test_unset_every_row_is_a_candidate_and_no_manifest_is_empty():
    assert len(names()) == 44
    pair = dataset_of([("a", "x"), ("b", "x")], [("c", "x")])
    assert {tuple(sources(seed, pair, strategy="halves")) for seed in range(40)} == {("a",), ("b",), ("a", "b")}


def test_an_exact_category_is_no_pattern_and_copies_are_one_candidate():
    assert names(candidates="maybe") == ["red cat", "red dog"]
    dataset = dataset_of([("a", "x", "*"), ("a", "x", "*"), ("a", "y", "*"), ("b", "x", "7")], [("c", "x")])
    assert names(dataset, candidates="*") == ["a", "a (2)"]
    assert names(dataset, candidates=7) == ["b"]
    assert sources(0, dataset, strategy="fixed", candidates="*", leave_out="a (2)") == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("unit", "candidates", "left_out", "lost"),
    [
        ("word", ("red", "cat"), "cat", {"red cat", "blue cat"}),
        ("pair", ("red", "cat"), "red", {"red cat", "red dog"}),
        ("category", None, "maybe", {"red cat", "red dog"}),
        ("row", "odd", ("a | b",), {"a | b"}),
    ],
)
def test_leaving_a_group_out_removes_all_of_its_rows(unit, candidates, left_out, lost):
    kept = sources(strategy="fixed", unit=unit, candidates=candidates, leave_out=left_out)
    assert {row[0] for row in PLAIN + MAYBE} - set(kept) == lost


def test_the_background_and_decoys_are_short_fixed_and_apart():
    design = {"candidates": "maybe", "decoys": 5, "background": 10, "max_words": 2}
    dataset = replace(DATA, required=np.array([1]))
    manifests = [set(sources(seed, dataset, strategy="halves", **design)) for seed in range(30)]
    always, ever = set.intersection(*manifests), set.union(*manifests)
    assert (len(always), len(ever - always)) == (11, 7)
    assert {source for source in ever if len(source.split()) > 2} == {"1 the long"} <= always
    assert set(sources(0, dataset, strategy="fixed", **design)) == ever
    assert Request(dataset, Select(strategy="halves", **design)).n_unique == round(11 + 7 / 2)


def test_random_and_greedy_add_that_many_candidates():
    design = {"candidates": ("maybe*", "odd"), "n_candidates": 1}
    assert len({sources(seed, **design)[-1] for seed in range(40)}) == 4
    assert {len(sources(seed, **design)) for seed in range(5)} == {41}
    assert {sources(seed, strategy="greedy", cover="pool", **design)[-1] for seed in range(5)} == {"a | b"}
    aimed = {sources(seed, strategy="greedy", cover="reference", **design)[-1] for seed in range(20)}
    assert aimed == {"red cat", "blue cat"}


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"candidates": "maybe"}, "select.candidates.*halves"),
        ({"strategy": "halves", "n_unique": 5}, "select.n_unique"),
        ({"strategy": "halves", "seed": 5}, "select.seed"),
        ({"strategy": "halves", "budget": 50}, "select.budget"),
        ({"strategy": "halves", "leave_out": "a"}, "select.leave_out.*fixed"),
        ({"strategy": "halves", "decoys": 5}, "select.decoys.*select.candidates"),
        ({"strategy": "halves", "unit": "word"}, "select.candidates"),
        ({"strategy": "halves", "unit": "category", "decoys": 1}, "select.decoys.*select.unit"),
        ({"strategy": "halves", "candidates": " "}, "select.candidates"),
        ({"n_candidates": 2, "n_unique": 5}, "select.n_unique.*select.n_candidates"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(keys, named):
    with pytest.raises(ValidationError, match=named):
        Select(**keys)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"strategy": "halves", "candidates": "mabye"}, "'mabye'.*'maybe'"),
        ({"strategy": "halves", "candidates": "maybe", "background": 43}, "43.*42"),
        ({"strategy": "halves", "candidates": "*", "unit": "word"}, "background"),
        ({"strategy": "fixed", "candidates": "maybe", "leave_out": "blue cat"}, "select.leave_out.*'blue cat'"),
        ({"strategy": "fixed", "leave_out": "*"}, "select.leave_out"),
        ({"candidates": "maybe", "n_candidates": 3}, "at most 2"),
    ],
)
def test_a_design_that_the_pool_cannot_give_is_refused(keys, named):
    with pytest.raises(InputError, match=named):
        describe([("cell", DATA, Select(**keys), [1])])


def test_a_later_strategy_drops_the_keys_of_the_earlier(tmp_path):
    start = '[data]\nname = "scan"\n[model]\nname = "tiny"\n[train]\nupdates = 1\n[select]\n'
    sized = load(
        tmp_path, start + 'strategy = "random"\nn_unique = 5\nbudget = 9', overrides=["select.strategy=halves"]
    )
    assert sized.cells[0].settings.select == Select(strategy="halves")
    halves = start + 'strategy = "halves"\ncandidates = ["b", "a"]'
    assert load(tmp_path, halves, overrides=["select.strategy=random"]).cells[0].settings.select == Select()
    some = load(tmp_path, halves, overrides=["select.strategy=random", "select.n_candidates=1"])
    assert some.cells[0].settings.select == Select(candidates=("a", "b"), n_candidates=1)
    (settings,) = expand_overrides(["data.name=scan", "select.strategy=halves", "select.candidates=3"])
    assert settings.select.candidates == "3"


def test_the_dry_run_says_what_the_runs_can_find():
    select = Select(strategy="halves", candidates="maybe")
    few, some, many = (describe([("cell", DATA, select, range(runs))]) for runs in (5, 40, 400))
    assert few.values[0]["detectable_effect"] is None
    assert f"--num-seeds {few.values[0]['runs_for_strong_effect']}" in selection_lines(few)[-1]
    effect = some.values[0]["detectable_effect"]
    assert effect == pytest.approx(10**0.5 * many.values[0]["detectable_effect"], abs=0.06)
    assert f"{100 * effect:.0f} points" in selection_lines(some)[-1]
