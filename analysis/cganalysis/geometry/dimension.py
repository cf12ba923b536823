"""The intrinsic dimension of a set of contexts, with confidence intervals."""

from collections.abc import Callable

import numpy as np

from cganalysis.geometry.contexts import Contexts
from cganalysis.geometry.neighbours import SAMPLE, Between, from_covering, from_neighbours, pairwise
from cganalysis.stats.estimates import Estimate, Maybe, NotEstimable, make_t_estimate

MIN_CONTEXTS = 64
HALVINGS = 8


def dimension(contexts: Contexts, seed: int = 0) -> dict[str, Maybe[Estimate]]:
    """Return two estimates of the contexts' intrinsic dimension, `neighbours` and `covering`, from a seeded sample.

    The intervals come from the difference between random halves of that sample. They leave out the bias that a boundary
    gives both estimators, which is downwards and grows with the dimension.
    """
    random = np.random.default_rng(seed)
    between = pairwise(contexts[random.permutation(contexts.distinct())[:SAMPLE]])
    halves = [np.array_split(random.permutation(len(between)), 2) for _ in range(HALVINGS)]
    return {
        "neighbours": _estimate(from_neighbours, between, halves),
        "covering": _estimate(from_covering, between, halves),
    }


def _estimate(
    estimator: Callable[[Between], float | None], between: Between, halves: list[list[np.ndarray]]
) -> Maybe[Estimate]:
    if len(between) < MIN_CONTEXTS:
        return NotEstimable(f"there are {len(between)} distinct contexts, and a dimension needs {MIN_CONTEXTS}")
    value = estimator(between)
    pairs = np.array([[estimator(between[rows][:, rows]) for rows in pair] for pair in halves], float)
    if value is None or np.isnan(pairs).any():
        return NotEstimable("each context's nearest neighbours are all equally far")
    # A half has twice the variance of the whole, and the difference of two halves four times.
    error = np.sqrt(np.mean(np.diff(pairs) ** 2) / 4)
    return make_t_estimate(value, error, HALVINGS, len(between), "random halves of the contexts")
