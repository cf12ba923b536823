import numpy as np
import pytest

from cgjax.models.architecture import PRESETS
from cgjax.text.packing import BatchShapes, RowShape, pack
from tests.support.builders import MICRO


def test_rows_that_only_attention_uses_are_as_short_as_they_can_be():
    sizes = np.column_stack([np.full(500, 10), np.r_[280, np.random.default_rng(0).integers(10, 90, 499)]])
    assert BatchShapes(sizes, 32, PRESETS["transformer-12m"], compact=True).row.target == 320


@pytest.mark.parametrize("seed", range(20))
def test_every_item_is_packed_once_and_no_row_overflows(seed):
    rng = np.random.default_rng(seed)
    shape = RowShape(*rng.integers(1, 40, 2), rng.integers(1, 6))
    sizes = rng.integers(1, np.array(shape[:2]) + 1, (6, rng.integers(1, 30), 2))
    for indices, batch in zip(pack(sizes, shape), sizes, strict=True):
        assert sorted(indices[indices >= 0]) == list(range(len(batch)))
        assert all((batch[row[row >= 0]].sum(0) <= shape[:2]).all() for row in indices)


@pytest.mark.parametrize("compact", [False, True])
def test_any_call_fits_its_bucket(compact):
    rng = np.random.default_rng(0)
    pool = rng.integers(1, [20, 70], (500, 2))
    shapes = BatchShapes(pool, 8, MICRO, compact=compact)
    for bias in (0, 1, 4, 30):
        weights = (pool[:, bias % 2] / 70) ** bias
        sizes = rng.choice(pool, (3, 2, 8), p=weights / weights.sum())
        indices, padded = shapes.pack(sizes)
        assert indices.shape[:3] == (3, 2, padded.rows)
        assert (sizes.sum(2) <= padded[1:]).all()


def test_a_pool_of_one_example():
    shapes = BatchShapes(np.array([[3, 5]]), 4, MICRO)
    assert shapes.pack(np.full((1, 4, 2), [3, 5]))[1].rows <= 4


def test_a_row_is_no_longer_than_its_batch_can_fill():
    sizes = np.column_stack([np.full(500, 9), np.r_[49, np.full(499, 15)]])
    assert BatchShapes(sizes, 1, MICRO).row == RowShape(16, 56, 1)


def test_pools_of_similar_lengths_have_the_same_shapes():
    rng, arch = np.random.default_rng(0), PRESETS["transformer-45m"].with_vocabulary(32_000)
    pools = [np.column_stack([rng.integers(4, 18, n), rng.integers(10, 100, n)]) for n in (700, 1500, 9000)]
    shapes = [BatchShapes(pool, 16, arch, compact=True) for pool in pools]
    assert len({(each.row, *each.buckets(1)[:3]) for each in shapes}) == 1
