from dataclasses import replace

import numpy as np
import pytest

from cgjax.engine.recipe import BatchOrder
from tests.support.builders import (
    RECIPE,
)


def test_every_epoch_is_a_fresh_permutation():
    manifest = np.arange(100, 150)
    epochs = BatchOrder(manifest, 42, 8).batches(0, 25).reshape(4, 50)
    assert all(np.array_equal(np.sort(epoch), manifest) for epoch in epochs)
    assert len({tuple(epoch) for epoch in [*epochs, manifest]}) == 5
    assert not np.array_equal(BatchOrder(manifest, 43, 8).batches(0, 25).reshape(4, 50), epochs)


@pytest.mark.parametrize(("size", "batch"), [(50, 8), (3, 8), (16, 8), (1, 1)])
def test_batches_do_not_depend_on_how_they_are_asked_for(size, batch):
    order = BatchOrder(np.arange(size), 7, batch)
    whole = order.batches(0, 30)
    for start, count in np.random.default_rng(0).integers(1, 15, (20, 2)):
        assert np.array_equal(order.batches(start, count), whole[start : start + count])


def test_learning_rates():
    recipe = replace(RECIPE, updates=12, warmup=4, learning_rate=1.0)
    updates = np.array([0, 3, 4, 8, 11])
    np.testing.assert_allclose(recipe.learning_rates(updates), [0.25, 1, 1, 1, 1])
    np.testing.assert_allclose(replace(recipe, schedule="linear").learning_rates(updates), [0.25, 1, 1, 0.5, 0.125])
    np.testing.assert_allclose(replace(recipe, schedule="cosine").learning_rates(updates[:4]), [0.25, 1, 1, 0.5])
    floored = replace(recipe, schedule="cosine", decay_floor=0.1)
    np.testing.assert_allclose(floored.learning_rates(np.array([0, 4, 8, 12])), [0.25, 1, 0.55, 0.1], rtol=1e-6)


@pytest.mark.parametrize(
    ("updates", "points"), [(0, [0]), (10, [10]), (100, [25, 50, 75, 100]), (313, [100, 200, 300, 313])]
)
def test_curve_points_end_at_the_last_update(updates, points):
    assert replace(RECIPE, updates=updates, curve_points=4).curve_updates == points
