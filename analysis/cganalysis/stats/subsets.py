"""What fewer seeds would have concluded, from subsets of the seeds that were run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Int

from cganalysis.stats.estimates import ROUNDING, estimator
from cganalysis.stats.planning import SHOWN_SEEDS, Question, are_proportions, verdicts
from cganalysis.stats.resampling import MAX_ENUMERATED, RESAMPLES, draw_orders
from cganalysis.stats.samples import Sample, aligned

VERDICTS = ("higher", "lower", "equivalent", "inconclusive")


@dataclass(frozen=True)
class Subsets:
    """What the subsets of one size conclude."""

    seeds: int
    count: int
    exact: bool
    """Whether every subset was tried, not a sample of them."""
    verdicts: dict[str, float]
    """The fraction that reaches each of `VERDICTS`, and any verdict of a floor or a ceiling."""
    disagree: float
    """The fraction whose verdict is not that of all the seeds."""
    reversed: float
    """The fraction whose means are in the other order than those of all the seeds, whatever the verdict."""


@dataclass(frozen=True)
class FewerSeeds:
    """The verdict of all the seeds, and those of smaller subsets of them."""

    seeds: int
    verdict: str
    """How the first cell compares with the second, using all the seeds."""
    subsets: tuple[Subsets, ...]


@estimator
def fewer_seeds(question: Question, a: Sample, b: Sample, sizes: Sequence[int] = SHOWN_SEEDS) -> FewerSeeds:
    """Repeat the question's t test of the scores `a` against `b` on subsets of their shared seeds, for each size.

    A subset is a part of the whole, so it agrees with the whole more often than new seeds would.
    """
    table = aligned([a, b])
    proportions = are_proportions(question, *table.T)
    whole = verdicts(question, table[None], proportions)[0] if len(table) > 1 else VERDICTS[-1]
    overall, found = table.mean(axis=0) @ [1, -1], []
    noise = ROUNDING * np.abs(table).max()
    for size in (size for size in sizes if 1 < size < len(table)):
        members, exact = _list_subsets(len(table), size)
        reached = verdicts(question, table[members], proportions)
        differences = table[members].mean(axis=1) @ [1, -1]
        fractions = {name: float(np.mean(reached == name)) for name in (*VERDICTS, *np.unique(reached).tolist())}
        reversed_order = np.mean(differences * np.sign(overall) < -noise) if abs(overall) > noise else 0
        found.append(
            Subsets(size, len(members), exact, fractions, float(np.mean(reached != whole)), float(reversed_order))
        )
    return FewerSeeds(len(table), str(whole), tuple(found))


def _list_subsets(total: int, size: int) -> tuple[Int[np.ndarray, "subset member"], bool]:
    """Every subset and True or, if there are too many, the first seeds and a random sample of subsets, and False."""
    if math.comb(total, size) <= MAX_ENUMERATED:
        return np.array(list(combinations(range(total), size)), np.int32), True
    orders = draw_orders(total, RESAMPLES)
    return np.vstack([np.arange(total), orders])[:, :size], False
