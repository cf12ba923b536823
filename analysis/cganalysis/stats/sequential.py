"""A verdict on two cells that stays valid when seeds are added until there is one."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from cganalysis.stats.contrasts import Equivalence, Verdict
from cganalysis.stats.estimates import ALPHA, Interval, Maybe, NotEstimable

QUADRATURE_POINTS = 201


@dataclass(frozen=True)
class Look:
    """A contrast at one of a rule's looks."""

    seeds: int
    verdict: Verdict
    difference: Maybe[float]
    interval: Maybe[Interval]
    """The intervals of all the looks hold together with 95% confidence, wherever the rule stops."""
    survives_correction: bool = False
    """Whether the verdict also holds when the rule's contrasts share the 5% level."""


class Rule(NamedTuple):
    """Looks at planned numbers of seeds, each at Pocock's level."""

    first: int
    max_seeds: int
    contrasts: int = 1

    @property
    def looks(self) -> list[int]:
        """The number of seeds doubles from the first look, up to the most."""
        looks, seeds = [], self.first
        while seeds < self.max_seeds:
            looks.append(seeds)
            seeds *= 2
        return [*looks, self.max_seeds]

    @property
    def level(self) -> float:
        return pocock_level(tuple(self.looks), ALPHA)

    def look(self, seeds: int, test: Maybe[Equivalence]) -> Look:
        """Judge the two one-sided tests of the first `seeds` seeds. Any verdict but `inconclusive` stops the rule."""
        if isinstance(test, NotEstimable):
            return Look(seeds, "inconclusive", test, test)
        verdict = test.verdict_at(self.level)
        p = test.difference.p if verdict == "different" else test.p
        survives = not isinstance(p, NotEstimable) and p < pocock_level(tuple(self.looks), ALPHA / self.contrasts)
        return Look(seeds, verdict, test.difference.value, test.difference.interval_at(1 - self.level), survives)


@cache
def pocock_level(looks: tuple[int, ...], alpha: float) -> float:
    """Return the one two-sided level at which to test at each of these sample sizes, for an error of `alpha` in all."""
    if len(looks) == 1:
        return alpha

    def error(level: float) -> float:
        """Carry the distribution of z over the studies that have not stopped from each look to the next."""
        bound = ndtri(1 - level / 2)
        edges = np.linspace(-bound, bound, QUADRATURE_POINTS + 1)
        centres = (edges[1:] + edges[:-1]) / 2
        going_on = np.diff(ndtr(edges))
        for correlation in np.sqrt(np.divide(looks[:-1], looks[1:])):
            below = ndtr((edges - correlation * centres[:, None]) / np.sqrt(1 - correlation**2))
            going_on = going_on @ np.diff(below)
        return 1 - float(going_on.sum())

    return float(scipy.optimize.brentq(lambda level: error(level) - alpha, alpha / len(looks) / 2, alpha))
