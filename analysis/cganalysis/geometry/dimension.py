"""Intrinsic dimension, from how distances shrink as contexts are added."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from cganalysis.geometry.contexts import Contexts
from cganalysis.geometry.cover import CACHED_CELLS

if TYPE_CHECKING:
    from cganalysis.stats import Estimate, Maybe

SAMPLE = 4096
FEWEST = 64
NEIGHBOURS = 10
SMALLEST_COVER = 8
SCALES = 6
HALVINGS = 8

Between = Float[np.ndarray, "context context"]
"""Distances between distinct contexts in no particular order, with infinity on the diagonal."""


def dimension(contexts: Contexts, seed: int = 0) -> "dict[str, Maybe[Estimate]]":
    """The estimates `neighbours` and `covering`, from a random sample of the distinct contexts.

    The intervals come from the difference between random halves of that sample. They leave out the bias that
    a boundary gives both estimators, which is downwards and grows with the dimension.
    """
    random = np.random.default_rng(seed)
    between = pairwise(contexts[random.permutation(contexts.distinct())[:SAMPLE]])
    halves = [np.array_split(random.permutation(len(between)), 2) for _ in range(HALVINGS)]
    return {
        "neighbours": _estimate(from_neighbours, between, halves),
        "covering": _estimate(from_covering, between, halves),
    }


def pairwise(contexts: Contexts) -> Between:
    """A context at distance zero from an earlier one is left out."""
    blocks = contexts.blocks(max(256, CACHED_CELLS // len(contexts)))
    between = np.concatenate([block.distances(contexts) for block in blocks])
    first = (between == 0).argmax(axis=1) == np.arange(len(between))
    between = between if first.all() else between[np.ix_(first, first)]
    np.fill_diagonal(between, np.inf)
    return between


def from_neighbours(between: Between) -> float | None:
    """Levina and Bickel's likelihood of the ratios of neighbours' distances, pooled over the contexts."""
    if len(between) <= NEIGHBOURS:
        return None
    closest = np.partition(between, NEIGHBOURS - 1, axis=1)[:, :NEIGHBOURS]
    return _inverse(np.log(closest[:, -1:] / closest[:, :-1]).mean())


def from_covering(between: Between) -> float | None:
    """The slope of log K against -log r, where K contexts drawn at random leave the others a mean distance r.

    The covering numbers of a farthest-first net are not used: it spends its first contexts on the boundary, and
    so gives a 6-dimensional cube a dimension under 4.
    """
    sizes, radii = [], []
    size = 1
    while (groups := between.shape[1] // 2) > 0:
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


def _estimate(
    estimator: Callable[[Between], float | None], between: Between, halves: list[list[np.ndarray]]
) -> "Maybe[Estimate]":
    from cganalysis.stats import NotEstimable
    from cganalysis.stats.estimates import t_estimate

    if len(between) < FEWEST:
        return NotEstimable(f"there are {len(between)} distinct contexts, and a dimension needs {FEWEST}")
    value = estimator(between)
    pairs = np.array([[estimator(between[rows][:, rows]) for rows in pair] for pair in halves], float)
    if value is None or np.isnan(pairs).any():
        return NotEstimable("each context's nearest neighbours are all equally far")
    # A half has twice the variance of the whole, and the difference of two halves four times.
    error = np.sqrt(np.mean(np.diff(pairs) ** 2) / 4)
    return t_estimate(value, error, HALVINGS, len(between), "random halves of the contexts")
