"""The generation loop against plain greedy decoding, with rows refilled, caches outgrown and calls on threads."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from cgjax.engine.mesh import mesh_of
from cgjax.engine.placement import Placement
from cgjax.models.architecture import PRESETS
from cgjax.tasks.seq2seq import generation
from cgjax.tasks.seq2seq.buckets import Bucket
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.generation import Generator, Sources
from cgjax.text.tokenizer import END
from tests.support.builders import MICRO, make_task, plain_greedy, scan_corpus


def last_choice(logits):
    return logits.argmin(-1)


@pytest.fixture(scope="module")
def random_run():
    task = make_task(scan_corpus(), replace(MICRO, tied=False))
    return task, jax.jit(task.draw_params)(jax.random.key(3))


def generate(task, params, examples, limits, **options):
    sources = Sources(examples, task.corpus.source.lengths[examples], limits, np.full(len(examples), 8))
    placement = Placement(mesh_of(jax.devices()[:1]), 1, threads=2)
    generator = Generator(task.model, sources, END, task.budget, **options)
    one_lane, items = jax.tree.map(lambda leaf: leaf[None], params), np.arange(len(examples))
    outputs = generator.generate(one_lane, placement.share(task.data), placement, {0: items})[0]
    return [outputs[item].tolist() for item in items]


def test_each_output_is_the_plain_one_whatever_shares_its_call(random_run, monkeypatch):
    monkeypatch.setattr(generation, "SOURCES_PER_ROW", 3)
    monkeypatch.setattr(generation, "STRAGGLERS", 4)
    (task, params), rng = random_run, np.random.default_rng(0)
    examples, limits = rng.choice(16_000, 200), rng.integers(1, 30, 200)
    plain = [ids.tolist() for ids in plain_greedy(task, params, examples, limits)]
    expected = [[*ids, END][:limit] for ids, limit in zip(plain, limits, strict=True)]
    assert generate(task, params, examples, limits) == expected
    assert {len(ids) > 8 for ids in expected} == {ids[-1] == END for ids in expected} == {False, True}


def test_a_strategy_chooses_the_tokens(random_run):
    task, params = random_run
    examples, limits = np.arange(5) * 3000, np.full(5, 6)
    negated = params | {"output_embedding": -params["output_embedding"]}
    assert generate(task, params, examples, limits, strategy=last_choice) == generate(task, negated, examples, limits)


@pytest.mark.parametrize("source", [16, 512, 4096])
def test_the_keys_and_values_of_long_sources_count_against_the_memory(source):
    arch, memory = PRESETS["transformer-45m"].with_vocabulary(32_000), 24e9
    rows = Budget.of(arch, True, memory).decoding_rows(arch, Bucket(source, 16), 20_000, 20_000)
    assert memory / 100 < 4 * rows * (source + 16) * arch.cached_values < memory / 4
