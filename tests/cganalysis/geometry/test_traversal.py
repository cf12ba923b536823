from itertools import combinations

import numpy as np
import pytest

from cganalysis.geometry.contexts import cosine, euclidean, hamming, hybrid, jaccard
from cganalysis.geometry.cover import effective_diversity, nearest
from cganalysis.geometry.traversal import farthest_first, farthest_first_stream
from tests.support.contexts import KINDS, drawn


def plain_traversal(matrix, count, gaps):
    rows, radii = [], []
    while len(rows) < count and gaps.max() > 0:
        rows.append(gaps.argmax())
        gaps = np.minimum(gaps, matrix[rows[-1]])
        radii.append(gaps.max())
    return rows, radii


@pytest.mark.parametrize("kind", KINDS)
def test_the_traversal_is_the_plain_algorithm_ties_and_all(kind):
    contexts, matrix = drawn(kind, 400, seed=1)
    for covered, gaps in ((None, np.full(400, np.inf)), (contexts[[7, 9]], matrix[[7, 9]].min(axis=0))):
        selection = farthest_first(contexts, 250, covered)
        rows, radii = plain_traversal(matrix, 250, gaps)
        assert selection.rows.tolist() == rows
        np.testing.assert_allclose(selection.radii, radii, rtol=1e-9)


@pytest.mark.parametrize("kind", ["euclidean", "hamming", "ordered", "jaccard", "hybrid"])
def test_the_traversal_is_within_twice_the_exhaustive_optimum(kind):
    for seed in range(30):
        size, count = 6 + seed % 7, 1 + seed % 4
        contexts, matrix = drawn(kind, size, seed)
        best = matrix[np.array(list(combinations(range(size), count)))].min(axis=1).max(axis=1).min()
        assert best <= matrix[farthest_first(contexts, count).rows].min(axis=0).max() <= 2 * best + 1e-12


def test_the_factor_of_two_needs_a_true_metric_and_the_candidates_as_the_pool():
    candidates, pool = euclidean([0, 10, 100]), euclidean([10])
    assert nearest(pool, candidates[farthest_first(candidates, 2).rows]).max() == 10
    assert nearest(pool, candidates[[0, 1]]).max() == 0
    fan = cosine([[np.cos(angle), np.sin(angle)] for angle in (0, 0.1, 0.2)])
    assert farthest_first(fan, 1).radii[0] > 3.9 * nearest(fan, fan[[1]]).max()


@pytest.mark.parametrize("kind", ["euclidean", "hybrid"])
@pytest.mark.parametrize("chunk", [37, 900])
def test_a_stream_keeps_its_bound(kind, chunk):
    contexts, matrix = drawn(kind, 900)
    selection, chosen = farthest_first_stream(contexts.blocks(chunk), 4)
    radius = matrix[selection.rows].min(axis=0).max()
    np.testing.assert_allclose(chosen.distances(contexts), matrix[selection.rows], atol=1e-9)
    assert radius <= selection.radii[-1] + 1e-12
    # The exact traversal's radius is at least the optimum, and one level of thinning allows four times that.
    assert radius <= 1.25 * farthest_first(contexts, 4).radii[-1]


def test_a_sorted_stream_loses_no_stretch_of_the_line():
    line = euclidean(np.arange(20_000))
    selection, _ = farthest_first_stream(line.blocks(100), 2)
    assert selection.rows.tolist() == [0, 19_999]
    assert selection.radii[-1] >= nearest(line, line[selection.rows]).max()


def test_duplicates_and_a_zero_radius():
    contexts = hybrid(euclidean([[0.1, 0.0], [0.7, 0.2], [0.1, -0.0], [0.1, 0.0]]), jaccard([[1], [1], [1], [0]]))
    assert contexts.distinct().tolist() == [0, 1, 3]
    selection = farthest_first(contexts, 4)
    assert sorted(selection.rows) == [0, 1, 3]
    assert selection.radii[-1] == 0
    assert effective_diversity(0, 3) is None
    assert effective_diversity(1e-30, 30) is None
    assert effective_diversity(0.25, 3) == pytest.approx(64)
    assert nearest(cosine(np.float32([[0.1, 0.7]]) * 3), cosine(np.float32([[0.1, 0.7]]))) == 0
    assert nearest(hamming([["b", "x"]]), hamming([["a", "y"], ["b", "z"]])) == 1
