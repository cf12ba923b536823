"""Targets of one length, which have no end token, and scores on a run's own manifest."""

from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

import cgjax
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.inference import saved_model
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END
from tests.support.builders import MICRO, compilations, make_task, scores_of, teacher_forced


class FixedLength(Benchmark):
    fixed_length_targets = True


def sums(words=1, tokens="words", modulus=5):
    """Return the workload of all sums of two residues, each written `words` times."""
    pairs = [(a, b) for a in range(modulus) for b in range(modulus)]
    examples = [Example(f"{a} {b}", " ".join([str((a + b) % modulus)] * words)) for a, b in pairs]
    dataset = Dataset.of(FixedLength(), {"train": examples, "gen": examples})
    return Seq2SeqWorkload.of(dataset, open_model(Model(name="tiny", layers=1, width=8, heads=1, tokens=tokens)))


def random_runs(task, lanes):
    params = jax.jit(jax.vmap(task.init_params))(jax.random.split(jax.random.key(0), lanes))
    return params, Placement(make_mesh(jax.devices()[:1]), lanes)


def plain_pass(task, params, lane, examples):
    """Return the logits and the gold of one padded, teacher-forced pass."""
    source, inputs, gold = teacher_forced(task.corpus, examples)
    variables = {"params": jax.tree.map(lambda leaf: np.asarray(leaf)[lane], params)}
    return jax.jit(task.model.apply)(variables, source, inputs), gold.tokens


def test_the_source_keeps_its_separator_and_the_target_has_no_end_token():
    corpus = sums().corpus
    assert np.unique(corpus.sizes, axis=0).tolist() == [[3, 1]]
    assert corpus.source.row(7)[-1] == END
    assert END not in corpus.target.tokens


def test_targets_whose_tokens_differ_in_number_keep_their_end_token():
    corpus = sums(tokens="characters", modulus=11).corpus
    assert corpus.tokenizer.target_length is None
    assert np.unique(corpus.target.lengths).tolist() == [2, 3]


@pytest.fixture(scope="module")
def one_token():
    task = make_task(sums().corpus, replace(MICRO, tied=False))
    return task, *random_runs(task, 3)


def test_a_one_token_answer_is_scored_by_its_argmax_and_its_loss_alone(one_token):
    task, params, placement = one_token
    point, outcomes = task.measure_curve_point(params, placement), task.score(params, placement, range(3))
    for lane, outcome in enumerate(outcomes):
        logits, gold = plain_pass(task, params, lane, task.sets.scored["gen"])
        scores, choices = scores_of(outcome), np.asarray(logits.argmax(-1))
        assert scores.em.tolist() == (choices == gold).ravel().tolist()
        assert point["gen_em"][lane] == scores.em.mean()
        assert not scores.cut.any()
        np.testing.assert_allclose(
            scores.loss, optax.softmax_cross_entropy_with_integer_labels(logits, gold)[:, 0], 1e-4
        )
    assert 0 < point["gen_em"].mean() < 1


def test_each_lane_is_scored_on_its_own_manifest_without_another_compilation(one_token):
    task, params, placement = one_token
    task.measure_curve_point(params, placement)
    manifests = [np.array([0, 0, 3, 8, 9]), np.arange(5, 25)]
    with compilations() as compiled:
        point = task.make_manifest_scorer(manifests)(params, placement)
    assert not compiled
    for lane, manifest in enumerate([*manifests, manifests[-1]]):
        logits, gold = plain_pass(task, params, lane, np.unique(manifest))
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, gold)
        assert point["train_em"][lane] == pytest.approx(np.mean(np.argmax(np.asarray(logits), -1) == gold))
        assert point["train_loss"][lane] == pytest.approx(float(losses.mean()), rel=1e-4)


def test_a_gold_that_is_only_the_start_of_an_output_is_wrong():
    trained = sums(words=2).corpus
    shorter = [example._replace(target=example.target[0]) for example in trained.dataset.splits["gen"]]
    dataset = replace(trained.dataset, splits={**trained.dataset.splits, "gen": shorter})
    task = make_task(Corpus.of(dataset, trained.tokenizer), replace(MICRO, tied=False))
    params, placement = random_runs(task, 1)
    params["output_embedding"] = params["output_embedding"].at[:, : END + 1].set(0)
    scores = scores_of(task.score(params, placement, [0])[0])
    assert {len(output.split()) for output in scores.predictions} == {2}
    assert scores.ta.any()
    assert not scores.em.any()


def test_a_saved_model_writes_that_many_tokens(tmp_path, recwarn):
    workload = sums(words=2)
    network, _ = workload.family.build(workload.arch, np.float32, workload.corpus.tokenizer)
    params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, "f"), network.parameter_shapes())
    params["output_bias"][END + 4] = 1
    saved_model.write(tmp_path, workload, params)
    assert cgjax.load_model(tmp_path).predict(["1 2", "4 4"]) == ["3 3", "3 3"]
    assert not recwarn.list
