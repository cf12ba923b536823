"""Point estimates of the intrinsic dimension, from the distances between contexts. It does not load pandas."""

import numpy as np
from jaxtyping import Float

from cganalysis.geometry.contexts import Contexts
from cganalysis.geometry.cover import CACHED_CELLS

SAMPLE = 4096
NEIGHBOURS = 10
SMALLEST_COVER = 8
SCALES = 6

Between = Float[np.ndarray, "context context"]
"""Distances between distinct contexts in no particular order, with infinity on the diagonal."""


def pairwise(contexts: Contexts) -> Between:
    """Return the distances between the contexts, leaving out any that is at distance zero from an earlier one."""
    blocks = contexts.blocks(max(256, CACHED_CELLS // len(contexts)))
    between = np.concatenate([block.distances(contexts) for block in blocks])
    first = (between == 0).argmax(axis=1) == np.arange(len(between))
    between = between if first.all() else between[np.ix_(first, first)]
    np.fill_diagonal(between, np.inf)
    return between


def from_neighbours(between: Between) -> float | None:
    """Return Levina and Bickel's maximum-likelihood dimension, pooled over the contexts."""
    if len(between) <= NEIGHBOURS:
        return None
    closest = np.partition(between, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    return _inverse(np.log(closest[:, -1:] / closest[:, :-1]).mean())


def from_covering(between: Between) -> float | None:
    """Return the slope of log K on -log r, where K contexts drawn at random leave the others a mean distance r.

    The covering numbers of a farthest-first net are not used: it spends its first contexts on the boundary, and so
    gives a 6-dimensional cube a dimension under 4.
    """
    sizes, radii = [], []
    size = 1
    while between.shape[1] > 1:
        groups = between.shape[1] // 2
        between = np.minimum(between[:, :groups], between[:, groups : 2 * groups])
        size *= 2
        if size >= SMALLEST_COVER:
            sizes.append(size)
            radii.append(between.mean())
    if len(sizes) < 3:
        return None
    return _inverse(-np.polyfit(np.log(sizes[-SCALES:]), np.log(radii[-SCALES:]), 1)[0])


def _inverse(rate: float) -> float | None:
    return float(1 / rate) if rate > 1e-9 else None
