"""Evaluation rows that share a source are one example with several references."""

import json
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cganalysis
from cganalysis.results.examples import sampled_scores
from cgjax.config.frames import to_toml_value
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from cgjax.execution.records import build_set_record
from cgjax.store.writer import StoreWriter
from cgjax.tasks.seq2seq.metrics import constant_exact_match, constant_token_accuracy, score_outputs, token_accuracy
from cgjax.tasks.workload import ScoredSet
from tests.support.saved_models import MICRO

ROWS = [("a", "x"), ("b", "y"), ("a", "x x"), ("c", "z"), ("a", "x"), ("c", "y")]


def dataset_of(rows, **fields):
    return Dataset(
        "rows", {"train": [Example("t", "x")], "gen": [Example(*row) for row in rows]}, np.arange(1), **fields
    )


def saved(path, rows):
    path.write_text("\n".join(json.dumps({"source": source, "target": target}) for source, target in rows))
    return str(path)


def test_rows_are_grouped_by_source_and_sampled_as_whole_examples():
    dataset = dataset_of(ROWS)
    assert dataset.subset("gen", None).tolist() == dataset.subset("gen", 3).tolist() == [0, 1, 3]
    assert set(dataset.subset("gen", 2)) < {0, 1, 3}
    assert [dataset.reference_rows("gen", row) for row in (0, 1, 3)] == [[0, 2], [1], [3, 5]]
    assert dataset.texts("gen", [0, 1]) == [("a", "x ||| x x", ""), ("b", "y", "")]


def test_only_a_data_set_whose_scores_change_gets_another_hash():
    published = dataset_of(ROWS, is_published=True)
    assert published.subset("gen", None).tolist() == list(range(6))
    assert published.hashes.keys() == dataset_of(ROWS[:2]).hashes.keys() == {"train", "gen"}
    assert dataset_of(ROWS).hashes.items() > published.hashes.items()


def test_each_score_is_the_best_over_the_references():
    class FirstWord(Benchmark):
        def matches(self, prediction, example):
            return {"same_first": prediction[:1] == example.target[:1]}

    references = [Example("s", "a b c d"), Example("s", "e f")]
    scores = score_outputs(["e f", "a b c x", "x f", "x"], [references] * 4, FirstWord())
    assert {name: values.tolist() for name, values in scores.items()} == {
        "em": [True, False, False, False],
        "ta": [1, 0.75, 0.5, 0],
        "same_first": [True, True, False, False],
    }


@pytest.mark.parametrize("seed", range(10))
def test_the_baselines_are_reached_by_a_constant_output(seed):
    rng = np.random.default_rng(seed)
    golds = [[" ".join(rng.choice(list("abc"), rng.integers(1, 4))) for _ in range(3)] for _ in range(6)]
    outputs = [" ".join(words) for length in (1, 2, 3) for words in product("abc", repeat=length)]
    assert constant_exact_match(golds) == max(np.mean([output in own for own in golds]) for output in outputs)
    scores = np.array([np.mean([max(token_accuracy(out, gold) for gold in own) for own in golds]) for out in outputs])
    found = constant_token_accuracy(golds)
    assert np.isclose(scores, found).any()
    assert found >= max(0.9 * scores.max(), constant_exact_match(golds))


def test_a_list_is_refused_until_its_meaning_is_set(tmp_path):
    train = saved(tmp_path / "train.jsonl", [(["one", "word"], ["1"])])
    listed = saved(tmp_path / "listed.jsonl", [("two", ["2", "zwei"])])

    def read(path, **keys):
        return load(Data(train=train, eval=path, **keys))

    with pytest.raises(InputError, match=r"listed\.jsonl, line 1: .*data\.target_lists"):
        read(listed)
    words = read(saved(tmp_path / "words.jsonl", [("two", "2 zwei")]))
    rows = read(saved(tmp_path / "rows.jsonl", [("two", "2"), ("two", "zwei")]))
    assert read(listed, target_lists="words").hashes == words.hashes
    assert read(listed, target_lists="references").hashes == rows.hashes
    nested = read(saved(tmp_path / "nested.jsonl", [("two", [["a", "b"], ["c"]])]), target_lists="references")
    assert [example.target for example in nested.splits["gen"]] == ["a b", "c"]


def targets_of(path, **keys):
    return [
        example.target for example in load(Data(train=str(path), eval=str(path), overlap="keep", **keys)).splits["gen"]
    ]


@pytest.mark.parametrize(
    "write", [str, json.dumps, lambda items: str(np.array(items))], ids=["python", "json", "numpy"]
)
def test_a_list_in_a_tables_cell_is_a_list(tmp_path, write):
    items = ["it's", "a, b", "\N{GRINNING FACE}"]
    pd.DataFrame({"source": ["s"], "target": [write(items)]}).to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match=r"rows\.csv, line 2: .*data\.target_lists"):
        targets_of(path)
    assert targets_of(path, target_lists="references") == items
    assert targets_of(path, target_lists="words") == [" ".join(items)]
    assert targets_of(path, target_lists="text") == [write(items)]


@pytest.mark.parametrize("targets", [["[1, 2]", "[3]"], ["[ a b ]", "[ c ]"], ["['a', 'b']", "c"]])
def test_other_brackets_are_text(tmp_path, targets):
    pd.DataFrame({"source": ["s", "t"], "target": targets}).to_csv(path := tmp_path / "rows.csv", index=False)
    assert targets_of(path) == targets


def test_answers_as_objects_are_a_list_and_no_chat(tmp_path):
    path = saved(tmp_path / "rows.jsonl", [("s", [{"text": "a", "answer_start": 1}, {"text": "b", "answer_start": 5}])])
    with pytest.raises(InputError, match=r"data\.target_lists"):
        targets_of(path)
    assert targets_of(path, target_lists="references") == ["a", "b"]
    assert targets_of(path, target_lists="text") == ['["a", "b"]']


def test_answers_in_other_contexts_are_no_references(tmp_path):
    (path := tmp_path / "rows.csv").write_text("story,question,answer\nin hall,where,hall\nin yard,where,yard\n")
    with pytest.raises(InputError, match=r"story\+question, answer"):
        targets_of(path)
    dataset = load(Data(train=str(path), eval=str(path), overlap="keep", columns="story+question, answer"))
    assert len(dataset.subset("gen", None)) == 2


def test_a_shuffled_frame_needs_no_names():
    frame = pd.DataFrame([("a", "x"), ("b", "y"), ("c", "z")]).iloc[[2, 0, 1]]
    assert targets_of(to_toml_value(frame, "data.train")) == ["z", "x", "y"]


@pytest.mark.parametrize(("limit", "fraction"), [(50, 0.5), (100, 1)])
def test_the_sampled_fraction_is_of_examples(tmp_path, limit, fraction):
    dataset = dataset_of([(f"s{source}", target) for source in range(100) for target in "xyz"])
    rows, ones = dataset.subset("gen", limit), np.ones(limit)
    scored = ScoredSet(rows, {"em": ones}, ones, ones, {}, {})
    scores, arrays = build_set_record(StoreWriter(tmp_path), dataset, "gen", scored, {})
    store = SimpleNamespace(example_scores=lambda *_: arrays)
    sources = SimpleNamespace(store_of={"run": store}, records={"run": {"scores": {"gen": scores}}})
    done = pd.DataFrame({"run": ["run"], "seed": 1})
    cell = SimpleNamespace(done=done, sources=sources, array=lambda _: np.array([limit]))
    assert sampled_scores(cell, "em").sampled == pytest.approx(fraction, abs=0.03)


def test_a_holdout_takes_a_source_with_all_its_references():
    train = [Example(f"s{source}", target) for source in range(6) for target in "xy"]
    dataset = replace(dataset_of(ROWS), splits={"train": train, "gen": train[:1]}, pool=np.arange(12)).hold_out(2)
    parts = [[train[row] for row in dataset.pool], dataset.splits["dev"], dataset.splits["test"]]
    assert [(len(rows), len({row.source for row in rows})) for rows in parts] == [(4, 2)] * 3
    assert len(dataset.subset("dev", None)) == 2


@pytest.mark.slow
def test_a_model_that_is_always_right_scores_everything(study, tmp_path):
    train = [("a", "x y z"), ("b", "y"), ("c", "z x")]
    several = [("a", "x"), ("b", "y x z z"), ("a", "x y z"), ("b", "y"), ("c", "z"), ("c", "z x"), ("b", "x")]
    for name, rows in {"train": train, "several": several, "dev": several[::-1]}.items():
        saved(tmp_path / f"{name}.jsonl", rows)
    (tmp_path / "micro.py").write_text(MICRO.replace("width=8", "width=16", 1))
    (tmp_path / "g.toml").write_text(
        'seeds = [1]\nmodel = {name = "micro.py"}\n'
        'data = {train = "train.jsonl", eval = "several.jsonl", dev = "dev.jsonl", overlap = "keep"}\n'
        "train = {updates = 200, batch_size = 3, learning_rate = 0.02, warmup = 5, dropout = 0.0, curve_points = 1}"
    )
    done = study.command("launch", "--grid", tmp_path / "g.toml", "--out", out := tmp_path / "out", "--keep-weights")
    assert done.returncode == 0, done.stderr
    lists = saved(tmp_path / "lists.jsonl", [(s, [t for other, t in several if other == s]) for s in "abc"])
    flags = "--eval", lists, "--name", "again", "--trust-code"
    assert study.command("evaluate", out, *flags).returncode == 2
    for _ in range(2):
        assert study.command("evaluate", out, *flags, "--target-lists", "references").returncode == 0
    store = cganalysis.open_store(out)
    row = store.results().iloc[0]
    assert row[["em", "ta", "dev_em", "again_em", "examples", "again_trained_on"]].tolist() == [1, 1, 1, 1, 3, 3]
    assert row["constant_em"] == pytest.approx(2 / 3)
    curves = store.curves(row["run"]).iloc[-1]
    assert (curves["gen_em"], curves["dev_em"]) == (1, 1)
    assert [curves["gen_loss"], row["dev_loss"], row["again_loss"]] == pytest.approx([row["loss"]] * 3, rel=1e-4)
    examples = store.examples(row["run"])
    assert examples["prediction"].tolist() == ["x y z", "y", "z x"]
    assert examples["tokens"].tolist() == [6, 9, 5]
