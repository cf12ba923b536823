import numpy as np
import pytest

from cganalysis.geometry.contexts import euclidean
from cganalysis.geometry.cover import Cover, nearest, nearest_other
from tests.support.contexts import KINDS, drawn


@pytest.mark.parametrize("kind", KINDS)
def test_the_radius_equals_brute_force(kind):
    contexts, matrix = drawn(kind, 900)
    expected = matrix[530:, :530].min(axis=1)
    distances = nearest(contexts[530:], contexts[:530])
    np.testing.assert_allclose(distances, expected, rtol=1e-9, atol=1e-15)
    cover = Cover.of(distances)
    assert (cover.radius, cover.mean, cover.quantiles[0.9]) == pytest.approx(
        (expected.max(), expected.mean(), np.quantile(expected, 0.9))
    )
    assert not nearest(contexts[:300], contexts).any()
    others = np.where(matrix > 0, matrix, np.inf).min(axis=1)
    np.testing.assert_allclose(nearest_other(contexts, np.arange(300)), others[:300], rtol=1e-9)


def test_ties_at_the_radius_are_saturation():
    assert Cover.of(np.r_[np.ones(5), np.full(95, 0.5)]).saturated
    assert not Cover.of(np.linspace(0, 1, 100)).saturated
    assert not Cover.of(np.zeros(100)).saturated


@pytest.mark.parametrize(("dimensions", "slope"), [(2, -0.47), (4, -0.28), (8, -0.15)])
def test_the_radius_of_random_contexts_in_a_cube_falls_at_the_known_rate(dimensions, slope):
    sizes, radii = [50, 150, 450, 1350, 4000], []
    for seed in range(4):
        contexts = euclidean(np.random.default_rng(seed).random((6000, dimensions)))
        stretches = [nearest(contexts[4000:], contexts[a:b]) for a, b in zip([0, *sizes], sizes, strict=False)]
        radii.append(np.minimum.accumulate(stretches).max(axis=1))
    assert np.polyfit(np.log(sizes), np.log(radii).mean(axis=0), 1)[0] == pytest.approx(slope, abs=0.025)
