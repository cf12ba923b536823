from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from cganalysis.geometry import allocation
from cganalysis.geometry.bump import Bump
from cganalysis.geometry.contexts import cosine, euclidean, hamming, hybrid, jaccard, ordered
from cganalysis.geometry.cover import Cover, effective_diversity, nearest, nearest_other
from cganalysis.geometry.dimension import dimension, from_covering, from_neighbours, pairwise
from cganalysis.geometry.traversal import farthest_first, farthest_first_stream
from cganalysis.io.errors import InputError

KINDS = ["euclidean", "offset", "grid", "cosine", "hamming", "ordered", "jaccard", "wide jaccard", "hybrid"]


def drawn(kind, size, seed=0):
    """Random contexts, and SciPy's distances between them."""
    random = np.random.default_rng(seed)
    real, levels = random.normal(size=(size, 5)), random.integers(0, 4, (size, 4))
    sets = random.random((size, 12)) < 0.2
    if kind == "hybrid":
        parts = euclidean(real, 0.5), hamming(levels[:, :2].astype(str), 2), ordered(levels[:, 2]), jaccard(sets, 3)
        terms = cdist(real, real) / 2, 4 * cdist(*[levels[:, :2]] * 2, "hamming"), cdist(*[levels[:, 2:3]] * 2)
        return hybrid(*parts), sum(terms) + 3 * cdist(sets, sets, "jaccard")
    build, values, name, factor = {
        "euclidean": (euclidean, real.astype(np.float32), "euclidean", 1),
        "offset": (euclidean, real + 1e9 * (levels[:, :1] > 1), "euclidean", 1),
        "grid": (euclidean, levels.astype(np.uint8), "euclidean", 1),
        "cosine": (cosine, real, "cosine", 1),
        "hamming": (hamming, levels, "hamming", 4),
        "ordered": (ordered, levels.astype(np.uint8), "cityblock", 1),
        "jaccard": (jaccard, sets, "jaccard", 1),
        "wide jaccard": (
            lambda a: jaccard(sparse.hstack([a * 2, sparse.csr_array((size, 10**6))])),
            sets,
            "jaccard",
            1,
        ),
    }[kind]
    matrix = factor * cdist(values, values, name)
    np.fill_diagonal(matrix, 0)
    return build(values), matrix


def plain_traversal(matrix, count, gaps):
    rows, radii = [], []
    while len(rows) < count and gaps.max() > 0:
        rows.append(gaps.argmax())
        gaps = np.minimum(gaps, matrix[rows[-1]])
        radii.append(gaps.max())
    return rows, radii


def cube(size, dimensions, seed):
    random = np.random.default_rng(seed)
    return euclidean(random.random((size, dimensions)) @ np.linalg.qr(random.normal(size=(32, dimensions)))[0].T)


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


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: euclidean([[1, 2], [3, np.nan]]), "Row 1.*NaN"),
        (lambda: hamming([1, np.inf]), "Row 1.*infinite"),
        (lambda: hamming(np.array(["a", np.nan], object)), "Row 1.*NaN"),
        (lambda: jaccard(sparse.csr_array([[1, 1], [0, 0], [np.nan, 0]])), "Row 2.*NaN"),
        (lambda: cosine([[1, 2], [0, 0]]), "Row 1.*zero vector"),
        (lambda: euclidean(np.zeros((0, 3))), "holds no contexts"),
        (lambda: euclidean([1], weight=0), "positive"),
        (lambda: hybrid(euclidean([1]), hamming([1, 2])), "a row for every context"),
        (lambda: nearest(euclidean([[1, 2]]), cosine([[1, 2]])), "Build both alike"),
        (lambda: farthest_first_stream([], 3), "no contexts"),
        (lambda: allocation.even(3, 4), "between 4 and"),
        (lambda: allocation.adaptive(9, [1, np.nan]), "finite loss"),
    ],
)
def test_bad_arrays_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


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


def test_episodes_go_one_at_a_time_to_the_highest_loss():
    assert allocation.even(11, 3).tolist() == allocation.adaptive(11, [0, 0, 0]).tolist() == [4, 4, 3]
    random = np.random.default_rng(0)
    for _ in range(40):
        losses, collected = random.random(6) ** 4, random.integers(1, 6, 6)
        episodes, counts = collected.sum() + random.integers(0, 80), collected.copy()
        while counts.sum() < episodes:
            counts[np.argmax(losses * collected / counts)] += 1
        assert allocation.adaptive(episodes, losses, collected).tolist() == counts.tolist()
    assert allocation.adaptive(4 * 10**11, [3, 1]).tolist() == [3 * 10**11, 10**11]


@pytest.mark.parametrize("kind", ["euclidean", "hamming", "hybrid"])
def test_the_bump_family_forces_regret_in_proportion_to_the_radius(kind):
    contexts, matrix = drawn(kind, 120)
    train, unseen, lipschitz = contexts[:20], contexts[20:], 0.1
    bump, radius = Bump.against(train, unseen, lipschitz), matrix[20:, :20].min(axis=1).max()
    for action in (-1, 1):
        for sign in (-1, 1):
            np.testing.assert_allclose(bump.success(train, action, sign), 0.5)
            success = bump.success(contexts, action, sign)
            assert (abs(success[:, None] - success) <= lipschitz * matrix + 1e-12).all()
    for policy in np.linspace(-1, 1, 9):
        regrets = [bump.regret(unseen, policy, sign).max() for sign in (-1, 1)]
        assert np.mean(regrets) == pytest.approx(lipschitz * radius / 4)
    assert 1 - bump.success(unseen, 1, 1).mean() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(InputError, match="radius is zero"):
        Bump.against(train, train, lipschitz)
