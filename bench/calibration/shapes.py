"""Scores as they really come: on floors, at ceilings, skewed, mixed, and resampled from real runs."""

from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.calibration.checks import COVERAGE, LEVEL, POWER, Check, Random, Trials, does_not_miss
from cganalysis import stats

REAL = Path(__file__).parents[2] / "results/power-scan/results.csv"
EXAMPLES, MARGIN, EFFECT = 420, 0.03, 0.1
Draw = Callable[[Random, int], np.ndarray]


class Shape(NamedTuple):
    draw: Draw
    one_hump: bool = True
    rare: int = 0
    """Up to this many runs often miss the seeds that lie far from the rest, so that no interval of a mean holds."""


def escapes(usual: float, other: float, share: float) -> Draw:
    return lambda random, n: random.binomial(EXAMPLES, np.where(random.rand(n) < share, other, usual)) / EXAMPLES


def resampled(scores: np.ndarray) -> Draw:
    return lambda random, n: random.choice(scores, n)


@cache
def shapes() -> dict[str, Shape]:
    found = {
        "normal, SD 3 points": Shape(lambda random, n: 0.4 + 0.03 * random.randn(n)),
        "a floor": Shape(escapes(0.005, 0, 0)),
        "a floor that 15% escape": Shape(escapes(0.005, 0.3, 0.15), False, 10),
        "a ceiling that 15% miss": Shape(escapes(0.995, 0.7, 0.15), False, 10),
        "skewed at a ceiling": Shape(lambda random, n: random.beta(30, 1, n)),
        "skewed, Beta(2, 8)": Shape(lambda random, n: random.beta(2, 8, n)),
        "flat, Beta(2, 2)": Shape(lambda random, n: random.beta(2, 2, n)),
        "lognormal, sigma 0.6": Shape(lambda random, n: np.minimum(0.08 * random.lognormal(0, 0.6, n), 1)),
        "half at 10%, half at 60%": Shape(escapes(0.1, 0.6, 0.5), False, 3),
    }
    for (strategy, size), runs in pd.read_csv(REAL).groupby(["select.strategy", "n_unique"]):
        far_out = {("random", 400): 5, ("random", 3200): 10}.get((strategy, size), 0)
        found[f"real: {strategy}, {size:,}"] = Shape(resampled(runs["em"].to_numpy()), False, far_out)
    return found


@cache
def mean_of(name: str) -> float:
    return float(shapes()[name].draw(Random(0), 2_000_000).mean())


def means(random: Random, seeds: int) -> Trials:
    for name, shape in shapes().items():
        found = stats.mean(shape.draw(random, seeds))
        yield Check(COVERAGE, "a mean", name, seeds > shape.rare), does_not_miss(found, mean_of(name))


def contrasts(random: Random, seeds: int) -> Trials:
    """The second cell is the first's shape, moved toward the middle."""
    for name, shape in shapes().items():
        a, b, side = shape.draw(random, seeds), shape.draw(random, seeds), np.sign(0.5 - mean_of(name))

        yield Check(LEVEL, "different, with no difference", name), getattr(stats.contrast(a, b), "sign", 0)
        yield (
            Check(LEVEL, "equivalent, with a difference at the margin", name),
            _equivalent(a, b + side * MARGIN, MARGIN),
        )
        moved = stats.contrast(a, b + side * EFFECT, share=True)
        yield (
            Check(COVERAGE, "a difference", name),
            does_not_miss(moved, -side * EFFECT),
        )
        yield Check(POWER, "different, with a difference of 10 points", name), moved and moved.sign == -side
        yield Check(POWER, "equivalent within 10 points, with no difference", name), _equivalent(a, b, EFFECT)


def unlike_cells(random: Random, seeds: int) -> Trials:
    """One cell has rare seeds that the other lacks."""
    for name, usual in (("a floor that 15% escape", 0.005), ("a ceiling that 15% miss", 0.995)):
        a, plain = shapes()[name].draw(random, seeds), escapes(usual, 0, 0)(random, seeds)
        steady = escapes(mean_of(name), 0, 0)(random, seeds)
        yield Check(LEVEL, "equivalent, against a cell without them", name), _equivalent(a, plain, MARGIN)
        yield Check(LEVEL, "different, against a steady cell with that mean", name), stats.contrast(a, steady).sign
        rising = np.stack([plain, a], axis=1).ravel()
        trend = stats.trend(
            pd.DataFrame(product(range(seeds), (1, 2)), columns=["seed", "n_unique"]).assign(em=rising),
            "em",
            resamples=100,
        )
        yield Check(LEVEL, "flat, where only the larger size has them", name), trend.verdict == "flat floor"
    a, plain = escapes(0.3, 0.005, 0.15)(random, seeds), escapes(0.3, 0, 0)(random, seeds)
    check = Check(LEVEL, "equivalent, against a cell without them", "15% stuck, the rest at 30%", False)
    yield check, _equivalent(a, plain, MARGIN)


def two_groups(random: Random, seeds: int) -> Trials:
    frame = pd.DataFrame(product(range(seeds), (100, 200), (10, 20)), columns=["seed", "n_unique", "exposure"])
    for name, shape in shapes().items():
        if shape.one_hump or (shape.rare and not name.startswith("real")):
            kind, scores = LEVEL if shape.one_hump else POWER, shape.draw(random, len(frame))
            yield Check(kind, "two groups in a cell", name), getattr(stats.bimodality(scores[:seeds]), "bimodal", False)
            yield Check(kind, "an escape in four cells", name), stats.escape(frame.assign(em=scores), "em")


def shared_seeds(random: Random, seeds: int) -> Trials:
    """A seed keeps most of its luck across exposures, and some across sizes, whatever the shape of its scores."""
    frame = pd.DataFrame(product(range(seeds), (1, 2, 4), (1, 2)), columns=["seed", "n_unique", "exposure"])
    for name in ("normal, SD 3 points", "a floor that 15% escape", "lognormal, sigma 0.6", "real: random, 3,200"):
        luck = random.randn(seeds, 1, 1) + random.randn(seeds, 3, 1) + 0.5 * random.randn(seeds, 3, 2)
        scores = _quantiles(name)[np.searchsorted(_quantiles("luck"), luck / 1.5).clip(max=9999)]
        yield Check(LEVEL, "ANOVA, shared seeds", name), _size_matters(frame.assign(em=scores.ravel()))
        found = stats.contrast(scores[:, 0, 0], scores[:, 2, 0], paired=True)
        yield Check(LEVEL, "paired t, shared seeds", name), found.sign
        moved = scores.ravel() + np.sign(0.5 - mean_of(name)) * EFFECT * np.log2(frame["n_unique"]) / 2
        yield Check(POWER, "ANOVA, 10 points over three sizes", name), _size_matters(frame.assign(em=moved))


def _equivalent(a: np.ndarray, b: np.ndarray, margin: float) -> bool:
    return getattr(stats.tost(a, b, margin, share=True), "verdict", "") == "equivalent"


@cache
def _quantiles(name: str) -> np.ndarray:
    return np.sort(Random(0).randn(10_000) if name == "luck" else shapes()[name].draw(Random(0), 10_000))


def _size_matters(frame: pd.DataFrame) -> bool:
    found = stats.anova(frame, "em", ["n_unique", "exposure"])
    return bool(found) and not isinstance(p := found.terms[0].p, stats.NotEstimable) and p < 0.05


SCENARIOS = means, contrasts, unlike_cells, two_groups, shared_seeds
