from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

from cgjax.models.architecture import PRESETS
from cgjax.tasks.seq2seq.rows import Batch
from cgjax.text.packing import BatchShapes, RowShape, pack, rows_needed
from tests.support.builders import MICRO, make_task, relative_error, scan_corpus, teacher_forced

EXAMPLES = np.array([3, 900, 16000, 3, 7000, 40, 12000, 1])
KEY = jax.random.key(0)


def packed(task):
    batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(EXAMPLES[None, None]))
    assert rows_needed(batch.seating) < len(EXAMPLES)
    return batch


def test_rows_that_only_attention_uses_are_as_short_as_they_can_be():
    sizes = np.column_stack([np.full(500, 10), np.r_[280, np.random.default_rng(0).integers(10, 90, 499)]])
    assert BatchShapes(sizes, 32, PRESETS["transformer-12m"], compact=True).row.target == 288


@pytest.mark.parametrize(("style", "compact"), [("t5", True), ("bert", False)])
def test_packed_gradients_equal_unpacked_ones(style, compact):
    task = make_task(scan_corpus(), replace(MICRO, style=style, max_length=64), compact=compact)
    params = jax.jit(task.draw_params)(KEY)
    source, inputs, gold = teacher_forced(task.corpus, EXAMPLES)

    def unpacked(params):
        logits = task.model.apply({"params": params}, source, inputs)
        return optax.softmax_cross_entropy_with_integer_labels(logits, gold.tokens).mean(where=gold.segments >= 0)

    loss, gradients = jax.jit(jax.value_and_grad(task.loss))(params, task.data, packed(task), KEY)
    expected_loss, expected = jax.jit(jax.value_and_grad(unpacked))(params)
    assert float(loss) == pytest.approx(float(expected_loss), rel=1e-5)
    assert relative_error(gradients, expected) < 1e-5


def test_dropout_does_not_depend_on_the_packing():
    task = make_task(scan_corpus(), MICRO, dropout=0.3, compact=True)
    params, gradient = jax.jit(task.draw_params)(KEY), jax.jit(jax.grad(task.loss))
    one_a_row = Batch(EXAMPLES, np.arange(8)[::-1, None], RowShape(12, 50, 1))
    expected = gradient(params, task.data, one_a_row, KEY)
    assert relative_error(gradient(params, task.data, packed(task), KEY), expected) < 1e-5
    assert relative_error(gradient(params, task.data, one_a_row, jax.random.key(1)), expected) > 0.1


@pytest.mark.parametrize("seed", range(20))
def test_every_item_is_seated_once_and_no_row_overflows(seed):
    rng = np.random.default_rng(seed)
    shape = RowShape(*rng.integers(1, 40, 2), rng.integers(1, 6))
    sizes = rng.integers(1, np.array(shape[:2]) + 1, (6, rng.integers(1, 30), 2))
    for seating, batch in zip(pack(sizes, shape), sizes, strict=True):
        assert sorted(seating[seating >= 0]) == list(range(len(batch)))
        assert all((batch[row[row >= 0]].sum(0) <= shape[:2]).all() for row in seating)


def test_an_overflow_takes_a_larger_shape():
    task = make_task(scan_corpus(), MICRO)
    longest = np.full((1, 1, 8), task.corpus.target.lengths.argmax())
    batch = task.collate(longest)
    assert batch.seating.shape[2] > packed(task).seating.shape[0]
    assert sorted(batch.seating[batch.seating >= 0]) == list(range(8))


@pytest.mark.parametrize("compact", [False, True])
def test_any_call_fits_its_rung(compact):
    rng = np.random.default_rng(0)
    pool = rng.integers(1, [20, 70], (500, 2))
    shapes = BatchShapes(pool, 8, MICRO, compact=compact)
    for bias in (0, 1, 4, 30):
        weights = (pool[:, bias % 2] / 70) ** bias
        sizes = rng.choice(pool, (3, 2, 8), p=weights / weights.sum())
        seating, extent = shapes.seat(sizes)
        assert seating.shape[:3] == (3, 2, extent.rows)
        assert (sizes.sum(2) <= extent[1:]).all()


def test_a_pool_of_one_example():
    shapes = BatchShapes(np.array([[3, 5]]), 4, MICRO)
    assert shapes.seat(np.full((1, 4, 2), [3, 5]))[1].rows <= 4
