"""Scoring saved models again, and training stored runs again for their weights."""

import json
import math
import shutil

import pytest

import cganalysis
import cgjax
from cganalysis.commands.tost import tost
from cganalysis.store import layout
from cgjax.inference.saved_model import SavedModel
from tests.support.commands import invoke
from tests.support.reports import sections_of, table
from tests.support.studies import before_chunks, records


@pytest.fixture
def saved(study, tmp_path):
    made = study.folder / "kept"
    if not made.exists():
        study.launch(made, "--keep-weights")
    return shutil.copytree(made, tmp_path / "kept")


def evaluate(study, store, file="eval.tsv", name="again", *flags, status=0):
    done = study.command("evaluate", store, "--eval", study.folder / file, "--name", name, "--trust-code", *flags)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_launchs_own_rows_get_its_numbers_everywhere_and_a_second_call_resumes(study, saved, tmp_path):
    assert "4 runs to score" in evaluate(study, saved, "eval.tsv", "again", "--where", "seed=1")
    assert "4 runs to score, 4 already done" in evaluate(study, saved)
    store = cganalysis.open_store(saved)
    results = store.results()
    for score in ("em", "ta", "loss"):
        assert results[f"again_{score}"].tolist() == pytest.approx(results[score].tolist(), rel=1e-5)
    assert all(store.predictions(run, "again") == store.predictions(run) for run in results["run"])
    assert "token accuracy on again" in table(sections_of(saved), "scores")
    first, second = (
        invoke(tost, saved, "--between", "n_unique", "--where", "exposure=22", "--metric", metric, "--json").stdout
        for metric in ("ta[category=c0]", "again_ta[category=c0]")
    )
    assert json.loads(first)[0]["means"] == json.loads(second)[0]["means"]
    assert study.command("merge", saved, "--out", tmp_path / "merged").returncode == 0
    assert records(tmp_path / "merged") == records(saved)


def test_training_examples_in_the_file_are_counted_and_flagged(study, saved):
    assert "seen_before_trained_on" in evaluate(study, saved, "train.tsv", "seen_before")
    results = cganalysis.open_store(saved).results()
    assert results["seen_before_trained_on"].tolist() == results["n_unique"].tolist()


def test_an_example_with_an_unknown_word_is_wrong_and_counted_and_the_others_keep_their_scores(study, saved):
    known = [row.split("\t")[:2] for row in (study.folder / "eval.tsv").read_text().splitlines()[:4]]
    rows = [known[0], [f"fly {known[1][0]}", known[1][1]], [known[2][0], "I_FLY"], known[3]]
    (study.folder / "new.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in rows))
    assert "new.tsv, line 2." in evaluate(study, saved, "new.tsv", "new", "--where", "seed=1")
    store = cganalysis.open_store(saved)
    results = store.results().query("seed == 1")
    assert results["new_unknown_words"].tolist() == [2] * 4
    for run, accuracy in zip(results["run"], results["new_ta"], strict=True):
        new, launched = store.examples(run, "new"), store.examples(run)
        assert new["prediction"][[0, 1, 3]].tolist() == [launched["prediction"][0], "", launched["prediction"][3]]
        assert new[["em", "ta"]].loc[[1, 2]].to_numpy().tolist() == [[False, 0]] * 2
        assert accuracy == pytest.approx(launched["ta"][[0, 3]].sum() / 4)
        guess = math.log(len(SavedModel.read(saved / layout.WEIGHTS / run).tokenizer().pieces))
        expected = [launched["loss"][0], guess, guess, launched["loss"][3]]
        assert new["loss"].tolist() == pytest.approx(expected, rel=1e-4)


def test_bad_input_is_refused_with_nothing_stored(study, saved, tmp_path):
    (study.folder / "odd.tsv").write_text("jump twice\tI_JUMP I_JUMP\nlook twice\t\n")
    assert "odd.tsv, line 2" in evaluate(study, saved, "odd.tsv", status=2)
    assert "nothing.tsv" in evaluate(study, saved, "nothing.tsv", status=2)
    assert "eval_test" in evaluate(study, saved, name="test", status=2)
    assert "--name ../up" in evaluate(study, saved, name="../up", status=2)
    assert "--trust-code" in study.command("evaluate", saved, "--eval", study.folder / "eval.tsv", "--name", "x").stderr
    (tmp_path / "faulty.py").write_text('METRICS = {"size": lambda output, example: output}')
    assert "'size'" in evaluate(study, saved, "eval.tsv", "again", "--metrics", tmp_path / "faulty.py", status=2)
    assert not layout.evaluations(saved)
    evaluate(study, saved, "eval.tsv", "again", "--where", "seed=1", "--where", "n_unique=10")
    assert "--name" in evaluate(study, saved, "train.tsv", status=2)


def test_runs_without_weights_are_counted_and_trained_again_with_their_scores_kept(study, copied, saved):
    assert "--keep-weights" in evaluate(study, copied, status=2)
    changed = next(iter(records(copied)))
    path = copied / layout.RUNS / changed / layout.RECORD
    stored = json.loads(path.read_text())
    stored["custom_metadata"]["scores"]["gen"]["ta"] = 0.987
    path.write_text(json.dumps(stored))
    before = records(copied)
    done = study.launch(copied, "--keep-weights", "--seeds", 1 + changed.endswith("2"))
    assert "4 stored runs will be trained again" in done.stderr
    assert (done.stdout.count("Trained again"), f"Trained again, {changed}" in done.stdout) == (1, True)
    assert ", not 0.987. The stored scores stay" in done.stdout
    assert records(copied) == before
    assert "saved model: 4 runs" in evaluate(study, copied)
    study.launch(copied, "--keep-weights")
    with before_chunks(lambda _: None) as chunks:
        study.launch(copied, "--keep-weights")
    assert (chunks, len(layout.whole_folders(copied / layout.WEIGHTS))) == ([], 8)


def test_scores_by_beam_search_are_those_of_predict_and_are_kept_apart_and_labelled(study, saved, tmp_path):
    other = shutil.copytree(saved, tmp_path / "other")
    only = "--where", "seed=1", "--where", "n_unique=20", "--where", "exposure=22"
    evaluate(study, saved, "eval.tsv", "wide", "--beams", 3, *only)
    store = cganalysis.open_store(saved)
    (row,) = store.results().dropna(subset="wide_em").itertuples()
    examples = store.examples(row.run, "wide").query("not cut")
    model = cgjax.load_model(saved, row.run, trust_code=True)
    assert len(examples)
    assert model.predict(examples["source"], beams=3) == examples["prediction"].tolist()
    assert store.predictions(row.run, "wide") != store.predictions(row.run)
    assert (row.wide_decoding, row.wide_loss) == ("beam search with 3 beams", pytest.approx(row.loss, rel=1e-5))
    assert any("3 beams" in heading for heading in table(sections_of(saved), "scores"))
    assert "3 beams" in evaluate(study, saved, "eval.tsv", "wide", status=2)
    assert "--beams" in evaluate(study, saved, "eval.tsv", "none", "--beams", 0, status=2)
    evaluate(study, other, "eval.tsv", "wide", *only)
    assert study.command("merge", saved, other, "--out", tmp_path / "merged").returncode == 2
