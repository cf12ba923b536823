"""The coverage radius: how far the contexts of an evaluation set lie from the nearest that was trained on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from cganalysis.geometry.contexts import BLOCK, Contexts

CACHED_CELLS = 1 << 17
"""Distances computed at a time: few enough to stay in the processor's cache."""
CHOSEN_BLOCK = 512
QUANTILES = (0.5, 0.9, 0.99)
SATURATED_FRACTION = 0.001


@dataclass(frozen=True)
class Cover:
    """A summary of the distances from evaluation contexts to their nearest training contexts."""

    radius: float
    """The largest distance. Over a sample of the evaluation contexts, it is a lower bound."""
    mean: float
    quantiles: dict[float, float]
    at_radius: int
    """How many of the `size` evaluation contexts are as far as the farthest."""
    size: int

    @classmethod
    def of(cls, distances: Float[np.ndarray, " evaluation"]) -> "Cover":
        """Summarize the distances that `nearest` returns."""
        radius = float(distances.max())
        quantiles = dict(zip(QUANTILES, np.quantile(distances, QUANTILES).tolist(), strict=True))
        at_radius = int(np.count_nonzero(distances >= radius * (1 - 1e-12)))
        return cls(radius, float(distances.mean()), quantiles, at_radius, len(distances))

    @property
    def saturated(self) -> bool:
        """Whether many contexts tie at the radius, so that it would stay put while coverage improved."""
        return self.radius > 0 and self.at_radius > max(2, SATURATED_FRACTION * self.size)


def nearest(evaluation: Contexts, chosen: Contexts) -> Float[np.ndarray, " evaluation"]:
    """Return each evaluation context's distance to the nearest chosen one, or infinity if none is chosen."""
    return _nearest(evaluation, chosen, lambda distances: distances.min(axis=0))


def nearest_other(contexts: Contexts, rows: np.ndarray) -> Float[np.ndarray, " row"]:
    """Return each of these rows' distance to the nearest context that differs from it."""
    return _nearest(contexts[rows], contexts, lambda distances: distances.min(0, where=distances > 0, initial=np.inf))


def _nearest(evaluation: Contexts, chosen: Contexts, least: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    result = np.full(len(evaluation), np.inf)
    if len(chosen) and len(evaluation):
        size = min(BLOCK, CACHED_CELLS // min(len(chosen), CHOSEN_BLOCK))
        groups = list(chosen.blocks(CHOSEN_BLOCK))
        for index, block in enumerate(evaluation.blocks(size)):
            best = result[index * size : (index + 1) * size]
            for group in groups:
                np.minimum(best, least(group.distances(block)), out=best)
    return result


def effective_diversity(radius: float, dimension: float) -> float | None:
    """Return D_eff = radius ^ -dimension, or None if the radius is zero or the result does not fit a float."""
    if radius <= 0:
        return None
    exponent = -dimension * math.log(radius)
    return math.exp(exponent) if abs(exponent) < 700 else None
