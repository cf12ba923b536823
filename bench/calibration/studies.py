"""Whole studies: sampled evaluation sets, many findings, seeds added in rounds, and the newer statistics."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from bench.calibration.checks import COVERAGE, LEVEL, POWER, Check, Random, Trials, covers, does_not_miss
from bench.calibration.shapes import EFFECT, MARGIN, escapes, mean_of, shapes
from cganalysis import stats
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.sampling import ItemScores, item_margin, with_item_margin
from cganalysis.stats.sequential import Rule

CATEGORIES, EACH, SAMPLED = 21, 1000, 20
ABILITIES = np.array([-0.2, 0, 0.2])


@cache
def _evaluation_set() -> tuple[np.ndarray, np.ndarray]:
    """Two cells' log odds on each example of a set like COGS's gen, and their true scores."""
    random = Random(0)
    odds = random.randn(CATEGORIES, 1) + 3 * random.randn(CATEGORIES, EACH) + random.randn(2, CATEGORIES, EACH)
    return odds, expit(odds[..., None] + ABILITIES).mean(axis=(1, 2, 3))


def sampled_sets(random: Random, seeds: int) -> Trials:
    odds, truth = _evaluation_set()
    chosen = random.rand(CATEGORIES, EACH).argpartition(SAMPLED)[:, :SAMPLED]
    sample = np.take_along_axis(odds, chosen[None], axis=2).reshape(2, 1, -1)
    scores = random.rand(2, seeds, sample.shape[-1]) < expit(sample + random.choice(ABILITIES, (2, seeds, 1)))
    items = [
        ItemScores(pd.DataFrame(each * 1.0), np.arange(CATEGORIES).repeat(SAMPLED), SAMPLED / EACH) for each in scores
    ]
    (a, b), data = scores.mean(axis=2), "420 examples of 21,000"
    yield (
        Check(COVERAGE, "a mean", data),
        covers(with_item_margin(stats.mean(a), item_margin(items[:1], [1])), truth[0]),
    )
    yield Check(COVERAGE, "a mean", "the same, from totals alone", False), covers(stats.mean(a), truth[0])
    found = with_item_margin(stats.contrast(a, b), item_margin(items, [1, -1]))
    yield Check(COVERAGE, "a difference", data), covers(found, truth[0] - truth[1])


def many_findings(random: Random, seeds: int) -> Trials:
    cells = 0.4 + 0.03 * random.randn(12, 2, seeds)
    cells[0, 0] += EFFECT
    ps = [stats.contrast(a, b).p for a, b in cells]
    family = Family.of([p] for p in ps)
    yield Check(LEVEL, "any of a report's findings", "11 null contrasts of 12"), any(map(family.holds, ps[1:]))
    yield Check(POWER, "the one finding that is true", "10 points, SD 3 points"), family.holds(ps[0])


def sequential(random: Random, seeds: int) -> Trials:
    """The rule starts from `seeds`, and may go on to eight times as many."""
    rule = Rule(seeds, 8 * seeds)

    def verdict(a: np.ndarray, b: np.ndarray) -> str:
        looks = (rule.look(n, stats.tost(a[:n], b[:n], MARGIN, share=True)).verdict for n in rule.looks)
        return next((found for found in looks if found != "inconclusive"), "inconclusive")

    for name in ("normal, SD 3 points", "a floor that 15% escape", "real: random, 400", "real: random, 3,200"):
        a, b, side = *(shapes()[name].draw(random, rule.most) for _ in "ab"), np.sign(0.5 - mean_of(name))
        yield Check(LEVEL, "sequential: different", name), verdict(a, b) == "different"
        yield Check(LEVEL, "sequential: equivalent", name), verdict(a, b + side * MARGIN) == "equivalent"
        yield Check(POWER, "sequential: 10 points", name), verdict(a, b + side * EFFECT) == "different"
    a, plain = shapes()["a floor that 15% escape"].draw(random, rule.most), escapes(0.005, 0, 0)(random, rule.most)
    yield Check(LEVEL, "sequential: equivalent", "such a floor against one without"), verdict(a, plain) == "equivalent"


def across_data_sets(random: Random, seeds: int) -> Trials:
    levels, data = np.array([[0.3], [0.45], [0.5], [0.7]]), "four data sets, SD 8 points"
    a, b = levels + 0.08 * random.randn(2, 4, seeds)
    yield Check(COVERAGE, "the interquartile mean", data), covers(stats.interquartile_mean(a), _true_middle())
    yield Check(LEVEL, "improvement", data), stats.probability_of_improvement(a, b).p < 0.05
    found = stats.probability_of_improvement(a + EFFECT, b)
    yield Check(COVERAGE, "the probability of improvement", data), covers(found, ndtr(EFFECT / 0.08 / 2**0.5))
    yield Check(POWER, "improvement by 10 points", data), found.p < 0.05
    (point,) = stats.performance_profile(a, [0.5])
    yield Check(COVERAGE, "a point of a profile", data), does_not_miss(point, ndtr((levels - 0.5) / 0.08).mean())


@cache
def _true_middle() -> float:
    scores = np.sort((np.array([[0.3], [0.45], [0.5], [0.7]]) + 0.08 * Random(0).randn(4, 500_000)).ravel())
    return float(scores[500_000:1_500_000].mean())


def components(random: Random, seeds: int) -> Trials:
    """Each of three sources has `seeds` levels, but at most ten."""
    size, shares = min(seeds, 10), {"a": 0.5, "b": 0.2, "c": 0.0, "interactions": 0.3}
    frame = pd.DataFrame(product(range(size), repeat=3), columns=[*"abc"])
    scores = sum(shares[name] ** 0.5 * random.randn(size)[frame[name]] for name in "abc")
    found = stats.variance_components(frame.assign(y=scores + 0.3**0.5 * random.randn(len(frame))), "y", [*"abc"])
    for name, share in shares.items():
        check = Check(
            COVERAGE, "a share of the variance", f"{share:.0%}, from {name if len(name) > 1 else 'one source'}"
        )
        yield check, covers(found.components[name].interval, share)


SCENARIOS = sampled_sets, many_findings, sequential, across_data_sets, components
