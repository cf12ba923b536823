import numpy as np
import pytest

from cganalysis.geometry.contexts import euclidean, hamming
from cganalysis.geometry.dimension import dimension
from cganalysis.geometry.neighbours import from_covering, from_neighbours, pairwise
from tests.support.contexts import cube


@pytest.mark.parametrize("dimensions", [2, 4, 6])
def test_the_dimension_of_an_embedded_cube(dimensions):
    contexts = cube(1000, dimensions, seed=0)
    repeated = contexts.joined(contexts[:300])
    for estimate in dimension(repeated).values():
        assert estimate.n == 1000
        assert estimate.value == pytest.approx(dimensions, rel=0.25)


@pytest.mark.slow
def test_the_dimensions_intervals_cover_the_estimators_means():
    samples = [dimension(cube(300, 4, seed), seed) for seed in range(150)]
    for name in ("neighbours", "covering"):
        centre = np.mean([sample[name].value for sample in samples])
        assert np.mean([sample[name].interval.low < centre < sample[name].interval.high for sample in samples]) >= 0.9


def test_a_dimension_needs_enough_contexts_at_different_distances():
    assert "needs 64" in dimension(cube(20, 2, 0))["covering"].reason
    assert "equally far" in dimension(hamming(np.arange(100)))["neighbours"].reason
    one = pairwise(euclidean([1, 1]))
    assert (from_neighbours(one), from_covering(one)) == (None, None)
