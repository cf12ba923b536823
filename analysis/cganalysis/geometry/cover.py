"""The coverage radius: how far the contexts of an evaluation set lie from the nearest that was trained on."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from cganalysis.geometry.contexts import BLOCK, Contexts

CACHED_CELLS = 1 << 17
"""Distances computed at a time: few enough to stay in the processor's cache."""
CHOSEN_BLOCK = 512
QUANTILES = (0.5, 0.9, 0.99)
SATURATED_SHARE = 0.001


@dataclass(frozen=True)
class Cover:
    radius: float
    """The largest distance. Over a sample of the evaluation contexts, it is a lower bound."""
    mean: float
    quantiles: dict[float, float]
    at_radius: int
    """How many of the `size` evaluation contexts are as far as the farthest."""
    size: int

    @classmethod
    def of(cls, distances: Float[np.ndarray, " evaluation"]) -> "Cover":
        radius = float(distances.max())
        quantiles = dict(zip(QUANTILES, np.quantile(distances, QUANTILES).tolist(), strict=True))
        at_radius = int(np.count_nonzero(distances >= radius * (1 - 1e-12)))
        return cls(radius, float(distances.mean()), quantiles, at_radius, len(distances))

    @property
    def saturated(self) -> bool:
        """Whether many contexts tie at the radius, so that it would stay put while coverage improved."""
        return self.radius > 0 and self.at_radius > max(2, SATURATED_SHARE * self.size)


def nearest(evaluation: Contexts, chosen: Contexts) -> Float[np.ndarray, " evaluation"]:
    """Each evaluation context's distance to the nearest chosen one; infinite if none is chosen."""
    result = np.full(len(evaluation), np.inf)
    if len(chosen) and len(evaluation):
        size = min(BLOCK, CACHED_CELLS // min(len(chosen), CHOSEN_BLOCK))
        groups = list(chosen.blocks(CHOSEN_BLOCK))
        for index, block in enumerate(evaluation.blocks(size)):
            best = result[index * size : (index + 1) * size]
            for group in groups:
                np.minimum(best, group.distances(block).min(axis=0), out=best)
    return result


def nearest_other(contexts: Contexts, rows: np.ndarray) -> Float[np.ndarray, " row"]:
    """Each of these rows' distance to the nearest context that differs from it: what leaving it out would cost."""
    groups = list(contexts.blocks(CHOSEN_BLOCK))
    result = []
    for block in contexts[rows].blocks(CACHED_CELLS // CHOSEN_BLOCK):
        result.append(np.full(len(block), np.inf))
        for group in groups:
            distances = group.distances(block)
            np.minimum(result[-1], distances.min(axis=0, where=distances > 0, initial=np.inf), out=result[-1])
    return np.concatenate(result)


def effective_diversity(radius: float, dimension: float) -> float | None:
    """D_eff = radius ^ -dimension, in the distance's own unit. None for a zero radius, or past a float's range."""
    if radius <= 0 or not abs(exponent := -dimension * math.log(radius)) < 700:
        return None
    return math.exp(exponent)
