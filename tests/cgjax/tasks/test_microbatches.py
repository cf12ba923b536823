from dataclasses import replace

import jax
import numpy as np
import pytest

from cgjax.engine.update import accumulate_gradients
from cgjax.tasks.batches import Batch
from cgjax.text import packing
from cgjax.text.microbatches import EqualMicrobatches, OneShape, count_microbatches
from cgjax.text.packing import BatchShapes, RowShape, pack
from tests.support.builders import MICRO, make_task, relative_error, scan_corpus


@pytest.mark.parametrize("seed", range(10))
def test_any_batch_is_packed_whole_in_one_shape(seed):
    rng = np.random.default_rng(seed)
    batch_size = int(rng.integers(1, 20))
    pool = rng.integers(1, rng.integers(2, [20, 70]), (rng.integers(1, 300), 2))
    shape = OneShape(BatchShapes(pool, batch_size, MICRO, compact=seed % 3 > 0))
    usual = rng.choice(pool, (200, batch_size))
    worst = np.repeat(pool[pool.argmax(0), None], batch_size, 1)
    packed = [shape.pack(sizes) for sizes in (usual, worst)]
    assert len({(indices.shape[1:], padded) for indices, padded in packed}) == 1
    assert (packed[0][0][:, 1:] >= 0).any((1, 2, 3)).mean() < 0.2
    for sizes, (indices, padded) in zip((usual, worst), packed, strict=True):
        for batch, microbatches in zip(sizes, indices, strict=True):
            assert sorted(microbatches[microbatches >= 0]) == list(range(batch_size))
            tokens = [batch[each[each >= 0]].sum(0) for each in microbatches]
            assert np.all(np.array(tokens) <= padded[1:])
            used = [each.any() for each in tokens]
            assert used == sorted(used, reverse=True)


@pytest.mark.parametrize("seed", range(10))
def test_equal_microbatches_hold_every_example_once_with_the_empty_ones_last(seed):
    rng = np.random.default_rng(seed)
    batch_size, count = int(rng.integers(20, 90)), int(rng.integers(2, 8))
    pool = rng.integers(1, rng.integers(2, [20, 70]), (100, 2))
    inner = BatchShapes(pool, -(-batch_size // count), MICRO, compact=seed % 3 > 0)
    sizes = rng.choice(pool, (2, 3, batch_size))
    indices, padded = EqualMicrobatches(OneShape(inner) if seed % 2 else inner, count).pack(sizes)
    for at in np.ndindex(2, 3):
        microbatches = indices[at]
        assert sorted(microbatches[microbatches >= 0]) == list(range(batch_size))
        tokens = np.array([sizes[at][each[each >= 0]].sum(0) for each in microbatches])
        assert np.all(tokens <= padded[1:])
        assert list(tokens.any(1)) == sorted(tokens.any(1), reverse=True)


@pytest.mark.parametrize("seed", range(10))
def test_examples_of_one_size_are_packed_as_first_fit_would(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, 2) * (rng.random((3, 25, 1)) < 0.8)
    shape = RowShape(*rng.integers([5, 5, 1], [20, 20, 6]))
    at_once = pack(sizes, shape)
    monkeypatch.setattr(packing, "_all_equal", lambda _: False)
    assert np.array_equal(at_once, pack(sizes, shape))


def test_only_a_large_batch_is_split_for_its_size():
    short, long = np.full((9, 2), 3), np.full((9, 2), 3000)
    assert count_microbatches(long, 256, MICRO, cpu=True) == 1
    assert count_microbatches(short, 3830, MICRO, cpu=True) == 15
    assert count_microbatches(short, 3830, MICRO, cpu=False) == 1
    assert count_microbatches(short, 100_000, MICRO, cpu=False) == 25
    assert 3830 / count_microbatches(long, 3830, MICRO, cpu=False) * MICRO.activations(3000, 3000) <= 2**29


def test_microbatches_give_the_loss_and_gradient_of_the_whole_batch_with_dropout():
    plain = make_task(scan_corpus(), MICRO, dropout=0.3, compact=True)
    halves = BatchShapes(plain.corpus.sizes[plain.corpus.dataset.pool], 4, MICRO, compact=True)
    task, key = replace(plain, packer=EqualMicrobatches(OneShape(halves), 2)), jax.random.key(0)
    params = jax.jit(task.init_params)(key)
    by_length = np.argsort(task.corpus.target.lengths[task.corpus.dataset.pool])
    in_microbatches = jax.jit(accumulate_gradients, static_argnums=0)
    at_once = jax.jit(jax.value_and_grad(plain.loss))
    counts = []
    for examples in (by_length[:8], np.r_[by_length[-7:], by_length[0]]):
        batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(examples[None, None]))
        counts.append(batch.count_microbatches())
        loss, gradients = in_microbatches(task, params, task.data, batch, key)
        one_a_row = Batch(examples, np.arange(8)[:, None], task.packer.row._replace(slots=1))
        expected_loss, expected = at_once(params, task.data, one_a_row, key)
        assert float(loss) == pytest.approx(float(expected_loss), rel=1e-5)
        assert relative_error(gradients, expected) < 1e-5
    assert counts[0] == 2 < counts[1]
