"""Random sets of contexts, with their distances by brute force."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from cganalysis.geometry.contexts import cosine, euclidean, hamming, hybrid, jaccard, ordered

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


def cube(size, dimensions, seed):
    random = np.random.default_rng(seed)
    return euclidean(random.random((size, dimensions)) @ np.linalg.qr(random.normal(size=(32, dimensions)))[0].T)
