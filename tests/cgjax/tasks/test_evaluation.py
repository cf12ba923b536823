from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.engine.compiling import COMPILER_OPTIONS
from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.models.kernels.output import first_choice
from cgjax.models.transformer import NO_DROPOUT, Transformer
from cgjax.tasks.seq2seq import buckets
from cgjax.tasks.seq2seq.generation import Generate
from cgjax.tasks.seq2seq.metrics import exact_match, token_accuracy
from cgjax.tasks.seq2seq.verify import Verify
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END, Tokenizer
from tests.support.builders import (
    MICRO,
    lane_params,
    make_task,
    plain_greedy,
    scan_corpus,
    scores_of,
    teacher_forced,
    trained,
    word_corpus,
)


def assert_equals_plain_greedy(task, params, scores, name="gen"):
    """The stored prediction is the whole of the plain output, up to the limit."""
    corpus, examples = task.corpus, task.sets.scored[name]
    limits = np.maximum(2 * corpus.target.lengths[examples], corpus.target.lengths[corpus.dataset.pool].max()) + 16
    for row, ids in enumerate(plain_greedy(task, params, examples, limits)):
        output, gold = corpus.tokenizer.decode(ids), corpus.examples[examples[row]].target
        assert (scores.predictions[row], scores.cut[row]) == (output, len(ids) == limits[row])
        assert (scores.em[row], scores.ta[row]) == (exact_match(output, gold), token_accuracy(output, gold))


def random_runs(task, count, seed):
    params = jax.jit(jax.vmap(task.init_params))(jax.random.split(jax.random.key(seed), count))
    return params, [jax.tree.map(lambda leaf, lane=lane: leaf[lane], params) for lane in range(count)]


def one_lane(group, lane):
    return jax.tree.map(lambda leaf: leaf[None], lane_params(group, lane))


def record_calls(monkeypatch):
    """Return a list that gets each call's function, and the shapes of its arguments."""
    calls, compile_program = [], Placement.jit_evaluation

    def recording(placement, function, **options):
        def program(*arguments):
            leaves, structure = jax.tree.flatten(arguments)
            calls.append((function, structure, tuple(map(np.shape, leaves))))
            return compile_program(placement, function, **options)(*arguments)

        return program

    monkeypatch.setattr(Placement, "jit_evaluation", recording)
    return calls


@pytest.fixture(scope="module")
def half_trained():
    arch = replace(MICRO, style="bert", scale_output=False, heads=4, head_width=8, decoder_layers=2, max_length=128)
    task = make_task(scan_corpus(), arch, batch_size=16, limit=80)
    task.packer.buckets = lambda _, buckets=task.packer.buckets: buckets(
        10**4
    )  # One shape, which nearly all calls fit.
    options = {"batch_size": 16, "warmup": 50, "learning_rate": 6e-3, "schedule": "linear", "curve_points": 2}
    # This is the one program in the tests that runs for longer than it takes to optimise.
    optimised = (("xla_backend_optimization_level", 2), *COMPILER_OPTIONS["cpu"].items())
    with mock.patch("cgjax.engine.placement.compiler_options", return_value=optimised):
        group = trained(task, [1, 2], n_unique=2000, updates=1200, chunk=25, **options)
    return task, group, group.score()


def test_fast_evaluation_equals_plain_greedy_decoding(half_trained):
    task, group, scores = half_trained
    assert 0.15 < np.mean([scores_of(run).em for run in scores]) < 0.85
    for lane, run in enumerate(scores):
        assert_equals_plain_greedy(task, lane_params(group, lane), scores_of(run))


def test_losses_and_the_last_curve_point(half_trained):
    task, group, scores = half_trained
    source, inputs, gold = teacher_forced(task.corpus, task.sets.scored["gen"])
    logits = jax.jit(task.model.apply)({"params": lane_params(group)}, source, inputs)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, gold.tokens) * (gold.segments >= 0)
    found, curves = scores_of(scores[0]), group.histories[0].curves
    np.testing.assert_allclose(found.loss, losses.sum(-1), rtol=1e-3, atol=1e-4)
    assert curves["update"] == [600, 1200]
    assert curves["gen_em"][-1] == found.em.mean()
    assert curves["gen_loss"][-1] == pytest.approx(found.loss.sum() / found.tokens.sum())


def test_a_small_study_has_few_programs_which_its_lanes_share_across_threads(half_trained, monkeypatch):
    task, group, together = half_trained
    task, placement, calls = replace(task), Placement(make_mesh(jax.devices()[:1]), 1), record_calls(monkeypatch)

    def evaluate(lane):
        params = one_lane(group, lane)
        return task.measure_curve_point(params, placement), task.score(params, placement, [0])[0]

    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(evaluate, [0, 1, 0, 1]))
    programs = [type(function) for function, *_ in set(calls)]
    assert programs.count(Verify) == 1
    assert programs.count(Generate) in (1, 2)  # The second is for an output that outgrows its cache.
    for (point, found), expected in zip(alone, 2 * together, strict=True):
        assert point["gen_em"] == [scores_of(expected).em.mean()]
        assert scores_of(found).predictions == scores_of(expected).predictions
        np.testing.assert_allclose(scores_of(found).loss, scores_of(expected).loss, rtol=1e-4, atol=1e-5)


def test_sets_that_share_calls_keep_their_own_scores(half_trained):
    task, group, whole = half_trained
    examples, expected = task.sets.scored["gen"], scores_of(whole[1])
    parts = {"gen": slice(50, None), "test": slice(60)}
    task = replace(task, sets=task.sets._replace(scored={name: examples[part] for name, part in parts.items()}))
    (found,) = task.score(one_lane(group, 1), Placement(make_mesh(jax.devices()[:1]), 1), [0])
    for name, part in parts.items():
        assert scores_of(found, name).predictions == expected.predictions[part]
        np.testing.assert_allclose(scores_of(found, name).loss, expected.loss[part], rtol=1e-4, atol=1e-5)


def test_scoring_that_runs_out_of_memory_goes_on_in_smaller_calls(half_trained, monkeypatch):
    task, group, whole = half_trained
    compile_program, refused = Placement.jit_evaluation, set()

    def short_of_memory(placement, function):
        def program(*arguments):
            rows = function.rows if isinstance(function, Generate) else arguments[2].indices.shape[1]
            if rows > 4:
                refused.add(type(function))
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
            return compile_program(placement, function)(*arguments)

        return program

    monkeypatch.setattr(Placement, "jit_evaluation", short_of_memory)
    (found,) = replace(task).score(one_lane(group, 0), Placement(make_mesh(jax.devices()[:1]), 1), [0])
    assert refused == {Verify, Generate}
    assert scores_of(found).predictions == scores_of(whole[0]).predictions


class Summing(Transformer):
    """Has no attention. Its cache is one running sum for each row, which is right only if each token is fed once."""

    def setup(self):
        self.table = self.param("table", jax.random.normal, (3, self.arch.vocab_size, self.arch.width))

    def encode(self, source, dropout=NO_DROPOUT):
        return source

    def decode(self, target, memory, dropout=NO_DROPOUT, cache=None, start=0):
        same_source, same = (target.segments[..., None] == rows.segments[:, None] for rows in (memory, target))
        earlier = same & (target.positions[..., None] >= target.positions[:, None])
        sums = earlier @ self.table[0, target.tokens] + (0 if cache is None else cache["sum"])
        return jnp.sin(sums + same_source @ self.table[1, memory.tokens]), {"sum": sums[:, -1:]}

    def logits(self, x):
        return x @ self.table[2].T

    def empty_cache(self, rows, length):
        return {"sum": jnp.zeros((rows, 1, self.arch.width))}


def test_a_subclass_with_a_cache_of_its_own():
    task = make_task(scan_corpus(), MICRO, limit=40)
    task = replace(task, model=Summing(task.model.arch))
    params, runs = random_runs(task, 2, seed=0)
    scores = task.score(params, Placement(make_mesh(jax.devices()[:1]), 2), range(2))
    for run, found in zip(runs, scores, strict=True):
        assert 0 < scores_of(found).cut.mean() < 1
        assert_equals_plain_greedy(task, run, scores_of(found))


class Peeking(Summing):
    """Copies the next input where it can see one, as it can in a teacher-forced pass alone."""

    def decode(self, target, memory, dropout=NO_DROPOUT, cache=None, start=0):
        last = jnp.roll(target.segments, -1, 1) != target.segments
        return jnp.where(last | (cache is not None), END, jnp.roll(target.tokens, -1, 1)), cache

    def logits(self, x):
        return jax.nn.one_hot(x, self.arch.vocab_size)


def test_a_run_whose_verified_examples_do_not_decode_so_gets_its_greedy_scores():
    task = make_task(scan_corpus(), MICRO, limit=40)
    task = replace(task, model=Peeking(task.model.arch))
    params, placement = random_runs(task, 1, seed=0)[0], Placement(make_mesh(jax.devices()[:1]), 1)
    assert task.measure_curve_point(params, placement)["gen_em"] > 0.9
    assert set(scores_of(task.score(params, placement, [0])[0]).predictions) == {""}


def test_subwords_long_outputs_and_rambling_models(monkeypatch):
    """Random T5s over word pieces end early, ramble within one word, and outgrow the cache of every bucket."""
    monkeypatch.setattr(buckets, "COMPILING_FLOPS", 0)
    monkeypatch.setattr(buckets, "MIN_SAVING", 0.15)
    pieces = ["", "", " ", " I_", "WALK", "RUN", "JUMP", "LOOK", "TURN_", "LEFT", "RIGHT", "", " w"]

    def encode(word):
        if not word.startswith("I_"):
            return [2, 4 + len(word) % 4]
        return [3, *([8] if "TURN" in word else []), pieces.index(word.rpartition("_")[2])]

    scan = scan_corpus().dataset
    dataset = Dataset("pieces", {"train": scan.splits["train"][:50], "gen": scan.splits["gen"][::200]}, np.arange(50))
    task = make_task(Corpus.of(dataset, Tokenizer(pieces, encode)), replace(MICRO, tied=False))
    (params, runs), calls = random_runs(task, 4, seed=3), record_calls(monkeypatch)
    scores = [scores_of(run) for run in task.score(params, Placement(make_mesh(jax.devices()[:1]), 4), range(4))]
    programs = [type(function) for function, *_ in set(calls)]
    assert 2 <= programs.count(Verify) < programs.count(Generate)
    cut = np.array([run.cut for run in scores])
    assert cut.any()
    assert not cut.all()
    for run, found in zip(runs, scores, strict=True):
        assert_equals_plain_greedy(task, run, found)


@pytest.mark.parametrize("vocab", [70, 256, 300])
def test_first_choice_is_the_argmax_with_ties_and_infinities(vocab):
    logits = np.random.default_rng(0).integers(0, vocab // 2, (6, 9, vocab)).astype(np.float32)
    logits[0, 0], logits[1, 1, [5, 50]], logits[2, 2, -1] = -np.inf, np.inf, vocab
    np.testing.assert_array_equal(jax.jit(first_choice)(logits), logits.argmax(-1))


class Reciting(Summing):
    """Always writes tokens 2, 3, ..., 6 and ends."""

    def decode(self, target, memory, dropout=NO_DROPOUT, cache=None, start=0):
        return jnp.where(target.positions < 5, target.positions + 2, END), cache

    def logits(self, x):
        return jax.nn.one_hot(x, self.arch.vocab_size)


class FirstWord(Benchmark):
    def matches(self, prediction, example):
        return {"same_first": prediction.split()[:1] == example.target.split()[:1]}


def test_a_users_score_sees_the_whole_of_an_output_that_is_longer_than_its_gold():
    splits = {"train": [Example("a", "a b c d e")], "gen": [Example("b", "a"), Example("c", "b")]}
    task = make_task(word_corpus(Dataset("letters", splits, np.arange(1), FirstWord())), MICRO)
    task = replace(task, model=Reciting(task.model.arch))
    params, placement = random_runs(task, 1, seed=0)[0], Placement(make_mesh(jax.devices()[:1]), 1)
    scores = scores_of(task.score(params, placement, [0])[0])
    assert (scores.predictions, scores.cut.tolist()) == (["a b c d e"] * 2, [False, False])
    assert (scores.same_first.tolist(), scores.em.tolist()) == ([True, False], [False, False])
