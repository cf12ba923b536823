from dataclasses import replace
from itertools import product
from unittest import mock

import jax
import numpy as np
import optax
import pytest

from cgjax.data.dataset import Dataset
from cgjax.data.tokenizer import Tokenizer
from cgjax.engine.placement import Placement
from cgjax.tasks.seq2seq.corpus import Corpus
from cgjax.tasks.seq2seq.metrics import constant_token_accuracy, exact_match, token_accuracy
from tests.builders import MICRO, lane_params, make_task, plain_greedy, scan_corpus, teacher_forced, trained


def assert_equals_plain_greedy(task, params, scores):
    corpus, examples = task.corpus, task.sets.scored["gen"]
    limits = 2 * corpus.target.lengths[examples] + 16
    for row, ids in enumerate(plain_greedy(task, params, examples, limits)):
        output, gold, found = (
            corpus.tokenizer.decode(ids),
            corpus.examples[examples[row]].target,
            scores.predictions[row],
        )
        assert output.startswith(found) if scores.cut[row] else output == found
        assert (scores.em[row], scores.ta[row]) == (exact_match(output, gold), token_accuracy(output, gold))


@pytest.fixture(scope="module")
def half_trained():
    arch = replace(MICRO, style="bert", scale_output=False, heads=4, head_width=8, decoder_layers=2, max_length=128)
    task = make_task(scan_corpus(), arch, batch_size=16, limit=80)
    task.shapes.ladder = lambda _, rungs=task.shapes.ladder: rungs(10**4)  # One shape, which nearly all calls fit.
    options = {"batch_size": 16, "warmup": 50, "learning_rate": 6e-3, "schedule": "linear", "curve_points": 2}
    # This is the one program in the tests that runs for longer than it takes to optimise.
    optimised = (("xla_backend_optimization_level", 2),)
    with mock.patch("cgjax.engine.placement._compiler_options", return_value=optimised):
        group = trained(task, [1, 2], n_unique=2000, updates=1200, chunk=25, **options)
    return task, group, group.score()


def test_fast_evaluation_equals_plain_greedy_decoding(half_trained):
    task, group, scores = half_trained
    assert 0.15 < np.mean([run["gen"].em for run in scores]) < 0.85
    for lane, run in enumerate(scores):
        assert_equals_plain_greedy(task, lane_params(group, lane), run["gen"])


def test_losses_and_the_last_curve_point(half_trained):
    task, group, scores = half_trained
    source, inputs, gold = teacher_forced(task.corpus, task.sets.scored["gen"])
    logits = jax.jit(task.model.apply)({"params": lane_params(group)}, source, inputs)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, gold.tokens) * (gold.segments >= 0)
    found, curves = scores[0]["gen"], group.histories[0].curves
    np.testing.assert_allclose(found.loss, losses.sum(-1), rtol=1e-3, atol=1e-4)
    assert curves["update"] == [600, 1200]
    assert curves["gen_em"][-1] == found.em.mean()
    assert curves["gen_loss"][-1] == pytest.approx(found.loss.sum() / found.tokens.sum())


def test_subwords_long_outputs_and_rambling_models():
    """Random T5s over word pieces end early, ramble within one word, and outgrow their caches."""
    pieces = ["", "", " ", " I_", "WALK", "RUN", "JUMP", "LOOK", "TURN_", "LEFT", "RIGHT", "", " w"]

    def encode(word):
        if not word.startswith("I_"):
            return [2, 4 + len(word) % 4]
        return [3, *([8] if "TURN" in word else []), pieces.index(word.rpartition("_")[2])]

    scan = scan_corpus().dataset
    dataset = Dataset("pieces", {"train": scan.splits["train"][:50], "gen": scan.splits["gen"][::200]}, np.arange(50))
    task = make_task(Corpus.of(dataset, Tokenizer(pieces, encode)), replace(MICRO, tied=False))
    params = jax.jit(jax.vmap(task.draw_params))(jax.random.split(jax.random.key(3), 4))
    scores = [run["gen"] for run in task.score(params, Placement(jax.devices()[0], 4), range(4))]
    cut = np.array([run.cut for run in scores])
    assert cut.any()
    assert not cut.all()
    for lane, run in enumerate(scores):
        assert_equals_plain_greedy(task, jax.tree.map(lambda leaf, lane=lane: leaf[lane], params), run)


@pytest.mark.parametrize(
    ("output", "gold", "em", "ta"),
    [
        ("a  b", "a b", True, 1),
        ("a b c", "a b", False, 1),
        ("", "a b", False, 0),
        ("x a b", "a b", False, 0),
        ("cat ; x _ 2 )", "* cat ( x _ 1 )", False, 0),
        ("* cat ; x . 2 )", "* cat ( x _ 1 )", False, 2 / 3),
        ("( ]", "( )", False, 0.5),
    ],
)
def test_metrics(output, gold, em, ta):
    assert (exact_match(output, gold), token_accuracy(output, gold)) == (em, pytest.approx(ta))


@pytest.mark.parametrize("seed", range(5))
def test_the_constant_baseline_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    golds = [" ".join(rng.choice(list("ab("), rng.integers(1, 5))) for _ in range(8)]
    best = max(np.mean([token_accuracy(" ".join(words), gold) for gold in golds]) for words in product("ab(", repeat=4))
    assert constant_token_accuracy(golds) == pytest.approx(best)
