"""The generation loop against plain greedy decoding, with rows refilled, caches outgrown and calls on threads."""

import itertools
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.models.architecture import PRESETS
from cgjax.tasks.seq2seq import beam_search, generation
from cgjax.tasks.seq2seq.beam_search import BeamSearch
from cgjax.tasks.seq2seq.buckets import Bucket
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.decoding import GREEDY, TokenByToken
from cgjax.tasks.seq2seq.generation import PlacedModel, Sources, generate
from cgjax.text.tokenizer import END, START
from tests.support.builders import MICRO, make_task, padded_rows, plain_greedy, scan_corpus
from tests.support.plain_beams import plain_beam_search


@dataclass(frozen=True)
class NoRepeats(TokenByToken):
    """The strategy that docs/extending.md shows."""

    def choose(self, logits, written):
        is_written = (jnp.arange(len(logits))[:, None] == written).any(-1)
        return jnp.where(is_written, -jnp.inf, logits).argmax()


@pytest.fixture(scope="module")
def random_run():
    task = make_task(scan_corpus(), replace(MICRO, tied=False))
    return task, jax.jit(task.init_params)(jax.random.key(3))


def generated(task, params, examples, limits, strategy=GREEDY, ends=(END,)):
    sources = Sources(examples, task.corpus.source.lengths[examples], limits, np.full(len(examples), 8), ends)
    placement = Placement(make_mesh(jax.devices()[:1]), 1, threads=2)
    one_lane = jax.tree.map(lambda leaf: leaf[None], params)
    model = PlacedModel(task.model, one_lane, placement.replicate(task.data), placement, task.budget)
    outputs = generate(model, sources, strategy)[0]
    return [outputs[item].tolist() for item in range(len(examples))]


def plain_scorer(task, params, rows):
    """Return a function of an example and up to `rows` prefixes, which gives each next token's log-probability."""
    forward = jax.jit(lambda *tokens: jax.nn.log_softmax(task.model.apply({"params": params}, *tokens)))

    def log_probabilities(example, prefixes):
        source = padded_rows([task.corpus.source.row(example)] * rows, 16)
        inputs = [[START, *prefix] for prefix in prefixes]
        inputs += inputs[:1] * (rows - len(inputs))
        return np.asarray(forward(source, padded_rows(inputs, 24)))[: len(prefixes), len(prefixes[0])]

    return log_probabilities


def test_each_output_is_the_plain_one_whatever_shares_its_call(random_run, monkeypatch):
    monkeypatch.setattr(generation, "SOURCES_PER_ROW", 3)
    monkeypatch.setattr(generation, "ROWS_PER_STRAGGLER", 4)
    (task, params), rng = random_run, np.random.default_rng(0)
    examples, limits = rng.choice(16_000, 200), rng.integers(1, 30, 200)
    plain = [ids.tolist() for ids in plain_greedy(task, params, examples, limits)]
    expected = [[*ids, END][:limit] for ids, limit in zip(plain, limits, strict=True)]
    assert generated(task, params, examples, limits) == expected
    assert {len(ids) > 8 for ids in expected} == {ids[-1] == END for ids in expected} == {False, True}


def test_a_new_strategy_needs_no_change_to_the_loop(random_run):
    task, params = random_run
    examples, score = np.arange(5) * 3000, plain_scorer(task, params, 3)
    for example, output in zip(examples, generated(task, params, examples, np.full(5, 6), NoRepeats()), strict=True):
        expected = []
        while len(expected) < 6 and END not in expected:
            ranked = np.argsort(-score(example, [expected])[0]).tolist()
            expected.append(next(token for token in ranked if token not in expected))
        assert output == expected


@pytest.mark.parametrize(("on_cpu", "ends"), [(True, (END,)), (False, (END, 5))])
def test_beam_search_equals_a_plain_one_with_rows_refilled_and_caches_outgrown(random_run, on_cpu, ends, monkeypatch):
    monkeypatch.setattr(beam_search, "BLOCK", 4)
    monkeypatch.setattr(generation, "SMALL_CACHE_BYTES", 0)
    (task, params), rng = random_run, np.random.default_rng(1)
    task = replace(task, budget=task.budget._replace(on_cpu=on_cpu))
    examples, limits, score = rng.choice(16_000, 40), rng.integers(1, 24, 40), plain_scorer(task, params, 3)
    expected = [
        plain_beam_search(partial(score, example), 3, limit, ends)
        for example, limit in zip(examples, limits, strict=True)
    ]
    assert generated(task, params, examples, limits, BeamSearch(3), ends) == expected
    assert {len(ids) > 8 for ids in expected} == {ids[-1] in ends for ids in expected} == {False, True}


def test_enough_beams_find_the_best_of_all_outputs(random_run):
    task, params = random_run
    vocab, examples = task.model.arch.vocab_size, np.arange(6) * 2500
    score, best = plain_scorer(task, params, vocab), []
    for example in examples:
        first, second = score(example, [[]])[0], score(example, [[token] for token in range(vocab)])
        pairs = (pair for pair in itertools.product(range(vocab), repeat=2) if pair[0] != END)
        means = {(END,): first[END]} | {(a, b): (first[a] + second[a, b]) / 2 for a, b in pairs}
        best.append(list(max(means, key=means.get)))
    assert generated(task, params, examples, np.full(6, 2), BeamSearch(vocab + 3)) == best


@pytest.mark.parametrize("source", [16, 512, 4096])
def test_the_keys_and_values_of_long_sources_count_against_the_memory(source):
    arch, memory = PRESETS["transformer-45m"].with_vocabulary(32_000), 24e9
    rows = Budget.of(arch, True, memory).decoding_rows(arch, Bucket(source, 16), 20_000, 20_000)
    assert memory / 100 < 4 * rows * (source + 16) * arch.cached_values < memory / 4
