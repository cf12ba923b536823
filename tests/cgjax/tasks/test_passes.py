from dataclasses import replace

import jax
import numpy as np
import pytest

from cgjax.tasks.batches import Batch
from cgjax.tasks.seq2seq.passes import OneShape
from cgjax.text.packing import BatchShapes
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
        for batch, passes in zip(sizes, indices, strict=True):
            assert sorted(passes[passes >= 0]) == list(range(batch_size))
            tokens = [batch[each[each >= 0]].sum(0) for each in passes]
            assert np.all(np.array(tokens) <= padded[1:])
            used = [each.any() for each in tokens]
            assert used == sorted(used, reverse=True)


def test_passes_give_the_loss_and_gradient_of_the_whole_batch_with_dropout():
    plain = make_task(scan_corpus(), MICRO, dropout=0.3, compact=True)
    task, key = replace(plain, shapes=OneShape(plain.shapes)), jax.random.key(0)
    params = jax.jit(task.draw_params)(key)
    by_length = np.argsort(task.corpus.target.lengths[task.corpus.dataset.pool])
    in_passes, at_once = (jax.jit(jax.value_and_grad(each.loss)) for each in (task, plain))
    counts = []
    for examples in (by_length[:8], np.r_[by_length[-7:], by_length[0]]):
        batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(examples[None, None]))
        counts.append((batch.indices >= 0).any((1, 2)).sum())
        loss, gradients = in_passes(params, task.data, batch, key)
        one_a_row = Batch(examples, np.arange(8)[:, None], task.shapes.row._replace(slots=1))
        expected_loss, expected = at_once(params, task.data, one_a_row, key)
        assert float(loss) == pytest.approx(float(expected_loss), rel=1e-5)
        assert relative_error(gradients, expected) < 1e-5
    assert counts[0] == 1 < counts[1]
