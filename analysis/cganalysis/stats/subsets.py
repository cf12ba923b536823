"""What fewer seeds would have concluded, from subsets of the seeds that were run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit

from cganalysis.stats.estimates import ROUNDING, estimator
from cganalysis.stats.planning import SHOWN_SEEDS, Question
from cganalysis.stats.resampling import RESAMPLES, splits
from cganalysis.stats.samples import Sample, aligned

VERDICTS = ("higher", "lower", "equivalent", "inconclusive")


@dataclass(frozen=True)
class Subsets:
    """Those of one size."""

    seeds: int
    count: int
    exact: bool
    """Whether every subset was tried, not a sample of them."""
    verdicts: dict[str, float]
    """The share that reaches each verdict."""
    disagree: float
    """The share whose verdict is not that of all the seeds."""
    reversed: float
    """The share whose means are in the other order than those of all the seeds, whatever the verdict."""


@dataclass(frozen=True)
class FewerSeeds:
    seeds: int
    verdict: str
    """Of the first cell against the second, with all the seeds."""
    subsets: tuple[Subsets, ...]


@estimator
def fewer_seeds(question: Question, a: Sample, b: Sample, sizes: Sequence[int] = SHOWN_SEEDS) -> FewerSeeds:
    """Repeats the question's t test on subsets of the seeds that both cells have, with the same seeds in each cell.

    A subset is a part of the whole, so it agrees with the whole more often than new seeds would.
    """
    table = aligned([a, b])
    whole = _verdicts(question, table[None])[0] if len(table) > 1 else VERDICTS[-1]
    found = []
    for size in (size for size in sizes if 1 < size < len(table)):
        members, exact = splits(len(table), size, RESAMPLES)
        chosen = table[members]
        verdicts, differences = _verdicts(question, chosen), chosen.mean(axis=1) @ [1, -1]
        shares = {name: float(np.mean(verdicts == name)) for name in VERDICTS}
        noise = ROUNDING * np.abs(table).max()
        overall = float(table.mean(axis=0) @ [1, -1])
        turned = np.mean(differences * np.sign(overall) < -noise) if abs(overall) > noise else 0
        found.append(Subsets(size, len(members), exact, shares, float(np.mean(verdicts != whole)), float(turned)))
    return FewerSeeds(len(table), str(whole), tuple(found))


def _verdicts(question: Question, tables: Float[np.ndarray, "subset seed 2"]) -> np.ndarray:
    """As those of `contrast` and `tost`. Seeds that do not vary give no test, and so are inconclusive."""
    seeds = tables.shape[1]
    samples = tables[..., :1] - tables[..., 1:] if question.paired else tables
    parts = samples.var(axis=1, ddof=1) / seeds
    se, difference = np.sqrt(parts.sum(axis=1)), tables.mean(axis=1) @ [1, -1]
    varied = se > ROUNDING * np.abs(tables).max()
    parts = np.where(varied[:, None], parts, 1)
    df = (seeds - 1) / ((parts / parts.sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
    different = varied & (np.abs(difference) > stdtrit(df, 1 - question.alpha / 2) * se)
    equivalent = np.zeros_like(varied)
    if question.test == "tost":
        equivalent = varied & (np.abs(difference) + stdtrit(df, 1 - question.alpha) * se < question.margin)
    return np.select(
        [equivalent, different & (difference > 0), different], ["equivalent", "higher", "lower"], "inconclusive"
    )
