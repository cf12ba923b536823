"""A user's metrics are applied to stored outputs: any numbers, with no training and nothing lost."""

import json

import pytest

import cganalysis
from cganalysis.store import layout
from cganalysis.store.metrics import Metric, describe
from cgjax.tasks.user_metrics import MetricsFile, Reference
from tests.support.studies import before_chunks, fingerprints

METRICS = """
from cgjax import OutputMetric

def extra_words(output, example):
    return len(output.split()) - len(example.target.split())

METRICS = {
    "extra_words": OutputMetric(extra_words, label="surplus words", higher_is_better=False),
    "Größe (x100)": lambda output, example: 100 * len(example.source),
}
"""


def launch(study, store, file, text, *flags, status=0):
    """Launch with this text in the metrics file, and check that nothing is trained."""
    file.write_text(text, encoding="utf-8")
    with before_chunks(lambda _: None) as chunks:
        done = study.launch(store, "--set", f"data.metrics={file}", *flags, status=status)
    assert not chunks
    return done.stdout + done.stderr


def extra_words(examples):
    return examples["prediction"].str.split().str.len() - examples["target"].str.split().str.len()


def test_adding_and_editing_a_metric_rescores_the_stored_outputs(study, copied, tmp_path):
    before, file = fingerprints(copied), tmp_path / "mine.py"
    launch(study, copied, file, METRICS)
    store = cganalysis.open_store(copied)
    results, groups = store.results().set_index("run"), store.groups().set_index(["run", "set", "label"])
    for run in results.index:
        examples = store.examples(run)
        assert examples["extra_words"].tolist() == extra_words(examples).tolist()
        assert results.loc[run, "extra_words"] == pytest.approx(extra_words(examples).mean())
        assert results.loc[run, "test_extra_words"] == pytest.approx(extra_words(store.examples(run, "test")).mean())
        assert results.loc[run, "Größe (x100)"] == pytest.approx(100 * examples["source"].str.len().mean())
        in_c1 = extra_words(examples.query("category == 'c1'")).mean()
        assert groups["extra_words"].to_dict()[run, "gen", "c1"] == pytest.approx(in_c1)
    declared = describe("dev_extra_words", list(store.metrics.values()))
    assert declared == Metric("dev_extra_words", "surplus words on dev", False, False)

    # A launch of one seed brings the other seed up to date too, so that the column has one meaning.
    launch(study, copied, file, 'METRICS = {"extra_words": lambda output, example: -2.5}', "--seeds", 1)
    edited = cganalysis.open_store(copied).results()
    assert edited["extra_words"].tolist() == [-2.5] * 8
    assert "Größe (x100)" not in edited
    assert fingerprints(copied) == before


def test_a_metric_that_raises_on_an_output_loses_nothing(study, copied, tmp_path):
    file = tmp_path / "mine.py"
    launch(study, copied, file, METRICS)
    before = cganalysis.open_store(copied).results()
    message = launch(study, copied, file, 'METRICS = {"extra_words": lambda o, e: 1 / (o == e.target)}', status=2)
    assert all(name in message for name in ("extra_words", "ZeroDivisionError", "line 1"))
    assert cganalysis.open_store(copied).results().equals(before)


def test_evaluate_applies_the_launchs_metrics_and_a_merge_keeps_them(study, tmp_path):
    store, file = tmp_path / "store", tmp_path / "mine.py"
    file.write_text(METRICS, encoding="utf-8")
    study.launch(store, "--keep-weights", "--seeds", 1, "--set", f"data.metrics={file}")
    arguments = "--eval", study.folder / "eval.tsv", "--name", "again", "--trust-code"
    assert study.command("evaluate", store, *arguments).returncode == 0
    assert study.command("merge", store, "--out", tmp_path / "merged").returncode == 0
    results = cganalysis.open_store(tmp_path / "merged").results()
    assert results["again_extra_words"].tolist() == results["extra_words"].dropna().tolist()

    launch(study, store, file, METRICS.replace("100 *", "0 *"), "--seeds", 1)
    assert cganalysis.open_store(store).results()["again_Größe (x100)"].tolist() == [0] * 4
    assert "other code" in study.command("merge", store, "--out", tmp_path / "merged").stderr


def test_outputs_that_the_first_release_cut_short_are_not_scored(study, copied, tmp_path):
    store = cganalysis.open_store(copied)
    run = next(run for run in store.records if store.examples(run)["cut"].any())
    path = copied / layout.RUNS / run / layout.RECORD
    stored = json.loads(path.read_text())
    del stored["custom_metadata"]["overlap_kept_of"]
    path.write_text(json.dumps(stored))
    assert run in launch(study, copied, tmp_path / "mine.py", METRICS)
    assert cganalysis.open_store(copied).results().query("extra_words.isna()")["run"].tolist() == [run]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("def score(output, example): return 1", "METRICS"),
        ('METRICS = {"em": len}', "'em'"),
        ('METRICS = {"n_unique": lambda o, e: 1}', "'n_unique'"),
        ('METRICS = {"coverage": lambda o, e: 1}', "'coverage'"),
        ('METRICS = {"test_size": lambda o, e: 1}', "'test_size'"),
        ('METRICS = {"f0.5": lambda o, e: 1}', "'f0.5'"),
        ('METRICS = {"size": 3}', "'size'"),
        ('METRICS = {"size": lambda output: 1}', "TypeError"),
        ('METRICS = {"size": lambda o, e: "1"}', "'size'"),
        ('METRICS = {"size": lambda o, e: float("nan")}', "nan"),
        ('import cgjax\nMETRICS = {"f1": cgjax.OutputMetric(lambda o, e: 50, proportion=True)}', "50"),
    ],
)
def test_a_faulty_file_is_refused_before_training(study, tmp_path, text, named):
    message = launch(study, tmp_path / "store", tmp_path / "mine.py", text, status=2)
    assert named in message
    assert not (tmp_path / "store").exists()


def test_an_output_gets_its_best_value_over_the_references(tmp_path):
    (tmp_path / "mine.py").write_text(METRICS, encoding="utf-8")
    references = [[Reference("ab", "x", ""), Reference("ab", "x y z", "")]]
    scores = MetricsFile(tmp_path / "mine.py").score(["x y"], references)
    assert {name: values.tolist() for name, values in scores.items()} == {"extra_words": [-1], "Größe (x100)": [200]}
