"""Packing a batch changes neither its loss nor its gradient."""

from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

from cgjax.tasks.batches import Batch, DeviceData
from cgjax.text.corpus import Side
from cgjax.text.packing import RowShape, rows_needed
from tests.support.builders import MICRO, make_task, relative_error, scan_corpus, teacher_forced

EXAMPLES = np.array([3, 900, 16000, 3, 7000, 40, 12000, 1])
KEY = jax.random.key(0)


def packed(task):
    batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(EXAMPLES[None, None]))
    assert rows_needed(batch.indices) < len(EXAMPLES)
    return batch


@pytest.mark.parametrize(("style", "compact"), [("t5", True), ("bert", False)])
def test_packed_gradients_equal_unpacked_ones(style, compact):
    task = make_task(scan_corpus(), replace(MICRO, style=style, max_length=64), compact=compact)
    params = jax.jit(task.init_params)(KEY)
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
    params, gradient = jax.jit(task.init_params)(KEY), jax.jit(jax.grad(task.loss))
    one_a_row = Batch(EXAMPLES, np.arange(8)[::-1, None], RowShape(12, 50, 1))
    expected = gradient(params, task.data, one_a_row, KEY)
    assert relative_error(gradient(params, task.data, packed(task), KEY), expected) < 1e-5
    assert relative_error(gradient(params, task.data, one_a_row, jax.random.key(1)), expected) > 0.1


def test_an_overflow_takes_a_larger_shape():
    task = make_task(scan_corpus(), MICRO)
    longest = np.full((1, 1, 8), task.corpus.target.lengths.argmax())
    batch = task.collate(longest)
    assert batch.indices.shape[2] > packed(task).indices.shape[0]
    assert sorted(batch.indices[batch.indices >= 0]) == list(range(8))


def test_the_size_of_the_data_reaches_no_programs_shapes():
    small, large = (Side.of([[5, 6, 1]] * count) for count in (30, 9000))
    data = [DeviceData.of(side, side) for side in (small, large)]
    assert jax.tree.map(np.shape, data[0]) == jax.tree.map(np.shape, data[1])
    np.testing.assert_array_equal(data[1].target.row(8999), [5, 6, 1])
