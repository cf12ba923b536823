"""What is stored about a run."""

import numpy as np
import pytest

import cganalysis
from cganalysis.store.metrics import Metric
from cgjax.execution.records import find_plateau_update
from cgjax.tasks.seq2seq.metrics import token_accuracy


def test_the_scores_follow_from_the_stored_examples(study):
    store = cganalysis.open_store(study.whole)
    row, groups = store.results().iloc[-1], store.groups()
    examples = store.examples(row["run"])
    assert row["em"] == pytest.approx((examples["prediction"] == examples["target"]).mean())
    assert row["ta"] == pytest.approx(np.mean(list(map(token_accuracy, examples["prediction"], examples["target"]))))
    assert examples["tokens"].tolist() == [len(target.split()) + 1 for target in examples["target"]]
    assert row["loss"] == pytest.approx(np.average(examples["loss"], weights=examples["tokens"]))
    assert row["test_ta"] == pytest.approx(store.examples(row["run"], "test")["ta"].mean())
    found = groups[(groups["run"] == row["run"]) & (groups["set"] == "gen") & (groups["grouping"] == "category")]
    assert found["ta"].tolist() == pytest.approx(examples.groupby("category")["ta"].mean().tolist())
    assert store.curves(row["run"])["update"].tolist() == [50, 100, 110]
    assert len(set(store.manifest(row["run"]))) == 20
    losses = store.train_loss(row["run"])
    assert len(losses) == 110
    assert losses[-10:].mean() < 0.8 * losses[:3].mean()


def test_orbax_reads_what_the_analysis_reads(study):
    from orbax.checkpoint import v1 as ocp

    store = cganalysis.open_store(study.whole)
    name, record = next(iter(store.records.items()))
    arrays = ocp.load_checkpointables(study.whole / "runs" / name)["arrays"]
    assert np.array_equal(arrays["train_loss"], store.train_loss(name))
    assert (record["format_version"], record["settings"]["train.precision"]) == (1, "fp32")
    assert {"jax", "cgjax"} <= record["versions"].keys()
    assert record["hashes"]["data"].keys() == {"train", "gen", "dev", "test"}


@pytest.mark.parametrize(
    ("metric", "update"),
    [
        (Metric("success", "success"), 50),
        (Metric("errors", "error rate", higher_is_better=False), 75),
        (Metric("errors", "errors", is_share=False, higher_is_better=False), None),
        (Metric("em", "exact match"), None),
    ],
)
def test_the_plateau_is_where_the_main_metric_came_within_a_point_of_its_best(metric, update):
    curves = {"update": [25, 50, 75, 100], "dev_success": [0.1, 0.795, 0.7, 0.8], "dev_errors": [0.9, 0.5, 0.205, 0.2]}
    assert find_plateau_update(curves, metric) == update
