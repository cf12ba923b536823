"""The other statistics, in the designs of Henry (2026), with five seeds and normal noise.

A scenario is one simulated study. With `effect` 0 its findings are false, and with `effect` 1 they are true.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from bench.calibration.populations import Random
from cganalysis import stats
from cganalysis.stats.audit_steps import compare_slopes
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.sampling import ItemScores, add_item_margin, compute_item_margin

SEEDS = 5
FOUR_DATA_SETS = np.array([[0.3], [0.45], [0.5], [0.7]])
CATEGORIES, CATEGORY_SIZE, SAMPLED = 21, 1000, 20
ABILITIES = np.array([-0.2, 0, 0.2])


class Check(NamedTuple):
    statistic: str
    data: str
    effect: str = ""
    """What is planted, for the power. It is empty where the check is of an interval's coverage."""
    default: bool = True
    """False for what the output does not lead with, which is shown but held to no bound."""


Outcomes = Iterator[tuple[Check, Any]]
Scenario = Callable[[Random, int], Outcomes]


def simulate(scenario: Scenario, effect: int, repeats: int) -> dict[Check, float]:
    """Return how often each test finds something, and each interval covers the truth."""
    random, outcomes = Random(zlib.crc32(f"{scenario.__name__} {effect}".encode())), defaultdict(list)
    for _ in range(repeats):
        for check, outcome in scenario(random, effect):
            outcomes[check].append(bool(outcome))
    return {check: float(np.mean(found)) for check, found in outcomes.items()}


def covers(estimate: Any, truth: float) -> bool:
    """An interval that is not estimable counts as a miss."""
    interval = getattr(estimate, "interval", estimate)
    return isinstance(interval, stats.Interval) and interval.low <= truth <= interval.high


@cache
def design(**levels: tuple[float, ...]) -> pd.DataFrame:
    return pd.DataFrame(product(range(SEEDS), *levels.values()), columns=["seed", *levels])


def shared_noise(random: Random, frame: pd.DataFrame, sd: float) -> np.ndarray:
    """Equal parts from the seed's weights, from its manifest at each N_unique, and from the run itself."""
    seed, size = frame["seed"].to_numpy(), pd.factorize(frame["n_unique"])[0]
    weights, manifests = random.randn(SEEDS), random.randn(SEEDS, size.max() + 1)
    return sd * (weights[seed] + manifests[seed, size] + random.randn(len(frame))) / math.sqrt(3)


def two_cells(random: Random, effect: int) -> Outcomes:
    a, b, shared = random.randn(3, SEEDS)
    moved = a + 2 * effect
    yield Check("Welch's t", "SDs 1 and 4", "6"), stats.contrast(a + 6 * effect, 4 * b).sign
    yield Check("Welch's t", "shared seeds", "2 SDs"), stats.contrast(moved + shared, b + shared).sign
    yield Check("paired t", "shared seeds", "2 SDs"), stats.contrast(moved + shared, b + shared, paired=True).sign
    yield Check("permutation test", "independent seeds", "2 SDs"), stats.permutation_test(moved, b).p < 0.05
    yield (
        Check("a mean, by the percentile bootstrap", "", default=False),
        covers(stats.bootstrap_interval(a, resamples=1000), 0),
    )
    yield Check("Cohen's d", "d = 4"), covers(stats.cohens_d(a + 4, b), 4)


def many_contrasts(random: Random, effect: int) -> Outcomes:
    cells = random.randn(6, 2, SEEDS)
    cells[0, 0] += 3 * effect
    ps = [stats.contrast(a, b).p for a, b in cells]
    family, counted = Family(ps), ps[:1] if effect else ps
    yield Check("any of six contrasts", "each by its interval", "3 SDs in one", False), min(counted) < 0.05
    yield Check("any of six contrasts", "after Holm's correction", "3 SDs in one"), any(map(family.survives, counted))


def factorial(random: Random, effect: int) -> Outcomes:
    frame = design(n_unique=(500, 1000, 2000), exposure=(400, 1600, 6400))
    factors, noise = ["n_unique", "exposure"], random.randn(len(frame))
    doublings, longest = np.log2(frame["n_unique"].to_numpy() / 1000), frame["exposure"].to_numpy() == 6400
    planted = effect * doublings * np.where(longest, 3, 0.75)
    manifests = shared_noise(random, frame, 1) * np.where(frame["n_unique"] == 1000, 4, 1)
    cases = [
        ("repeated", "3 x 3, shared manifests, SDs 1 and 4", manifests, True),
        ("independent", "3 x 3, shared manifests, SDs 1 and 4", manifests, False),
        ("independent", "3 x 3, two runs missing", np.where(np.isin(frame.index, [0, 9]), np.nan, noise), True),
        ("block", "3 x 3, a shift for each seed", noise + 2 * random.randn(SEEDS)[frame["seed"]], True),
    ]
    for name, data, scores, default in cases:
        main, _, interaction = stats.anova(frame.assign(em=scores + planted), "em", factors, name).terms
        yield Check(f"ANOVA, {name}: N_unique", data, "1.5 a doubling", default), main.p < 0.05
        if default:
            yield Check(f"ANOVA, {name}: interaction", data, "slopes of 0.75 and 3"), interaction.p < 0.05


def decomposition(random: Random, _effect: int) -> Outcomes:
    means = np.array([[0.341], [0.0786], [0.039], [0.0631], [0.0594]])
    high, low, greedy, *typical = means + np.array([[1], [1], [0.5], [1.5], [1.5]]) / 100 * random.randn(5, SEEDS)
    result = stats.decompose(high, low, greedy, low, *typical)
    for name, truth in {"diversity": 0.302, "typicality": -0.0433, "coverage": 0.0037}.items():
        yield Check(f"decomposition: {name}", "the published means"), covers(getattr(result, name), truth)


def dose(random: Random, effect: int) -> Outcomes:
    frame = design(n_unique=(50, 100, 200, 500, 1000, 2000, 4000))
    curve, noise = 0.346 / (1 + (frame["n_unique"].to_numpy() / 400) ** -1.7), shared_noise(random, frame, 0.015)
    rising = frame.assign(em=curve + noise * (curve / 0.346) ** 0.5)
    walk = (random.randn(SEEDS, 7) + effect).cumsum(axis=1)  # Each manifest extends the one before.
    nested, data = stats.dose_response(frame.assign(em=0.2 + 0.01 * walk.ravel()), "em"), "7 nested manifests"
    yield Check("a dose-response's slope", data, "1 SD a step"), nested.slope.sign
    yield Check("Spearman's p on cell means", data, "1 SD a step", False), nested.spearman.p < 0.05
    assured = stats.dose_needed(rising, "em", curve[4] + 1e-6 - 0.02 * effect).assured
    yield Check("assured N_unique", "a level just short of the target", "2 points over it"), assured and assured <= 1000
    if effect:
        logistic = stats.dose_response(rising, "em").logistic
        for name, truth in {"ceiling": 0.346, "inflection": 400}.items():
            yield (
                Check(f"logistic {name}", "E4's curve, shared seeds"),
                covers(logistic and getattr(logistic, name), truth),
            )


def mixture(random: Random, effect: int) -> Outcomes:
    stuck = np.arange(SEEDS) < effect * random.randint(1, 4)
    noises = {"normal": 0.016 * random.randn(SEEDS), "lognormal": 0.03 * random.lognormal(0, 0.6, SEEDS)}
    for name, noise in noises.items():
        found = stats.bimodality(np.where(stuck, 0.001, 0.3 + noise))
        yield Check("two groups in a cell", name, "1 to 3 seeds stuck"), found.bimodal
        yield Check("delta BIC > 6", name, "1 to 3 seeds stuck", False), found.published_delta_bic > 6


def escape(random: Random, effect: int) -> Outcomes:
    frame = design(n_unique=(100, 200, 500, 1000, 2000, 4000), exposure=(100, 400, 1600, 6400))
    by_n, by_exposure = np.log(frame["n_unique"].to_numpy() / 885), np.log(frame["exposure"].to_numpy() / 100)

    def model(odds: np.ndarray) -> stats.EscapeModel:
        scores = 0.02 + 0.28 * (random.logistic(size=len(frame)) < odds) + 0.01 * random.randn(len(frame))
        return stats.escape(frame.assign(em=scores), "em", threshold=0.16).model

    fit = model(3.73 * by_n + 1.06 * effect * by_exposure)
    yield Check("escape: ln exposure", "E5's grid", "the published 1.06"), fit.log_exposure.sign
    shared = model(2 * shared_noise(random, frame, 2) + by_exposure - 2 + 3.73 * effect * by_n)
    yield Check("escape: ln N_unique", "shared manifests", "the published 3.73"), shared.log_n.sign
    if effect:
        data = "E5's grid, the published fit"
        yield Check("escape: ln N_unique", data), covers(fit.log_n, 3.73)
        yield Check("escape: ln exposure", data), covers(fit.log_exposure, 1.06)
        yield Check("escape: 50% boundary", data), covers(fit.boundaries[100], 885)


def sweep(random: Random, low: float, gain: float, sd: float, signatures: float) -> stats.Trend:
    frame = design(n_unique=(500, 1000, 2000), exposure=(400, 1600, 6400))
    rise = np.log2(frame["n_unique"].to_numpy() / 500) / 2
    doses = 1 + random.binomial(round(2 * signatures - 2), 0.5, SEEDS)
    scores = low + gain * rise + shared_noise(random, frame, sd)
    return stats.trend(frame.assign(ta=scores, signatures=20 + rise * doses[frame["seed"]]), "ta", resamples=1000)


def trends(random: Random, effect: int) -> Outcomes:
    recogs = sweep(random, 0.462, 0.059 * effect, 0.01, 2.5)
    cfq, data = sweep(random, 0.1066, 0.01 * (1 - effect), 0.003, 55), "ReCOGS's means, shared manifests"
    yield Check("the audit: replicates", "shared manifests", "ReCOGS's gain"), recogs.verdict == "replicates"
    yield Check("the audit: flat", "a gain at the margin", "no gain"), cfq.verdict == "flat floor"
    (pair,) = compare_slopes({"a": recogs.per_log_n, "b": sweep(random, 0.3, 0, 0.001, 4).per_log_n}).values()
    yield Check("two slopes, by both tests", "unequal noise", "ReCOGS's gain"), pair.distinguishable
    yield Check("by permutation alone", "unequal noise", "ReCOGS's gain", False), pair.p_holm < 0.05
    if effect:
        closed, slope = 0.059 / (1 - 0.462), recogs.per_signature
        unbounded = not slope.estimate.interval  # Fieller's set then excludes only a middle range.
        yield Check("closed headroom", data), covers(recogs.closed_headroom, closed)
        yield Check("slope per ln N_unique", data), covers(recogs.per_log_n.estimate, 0.059 / math.log(4))
        yield Check("slope per signature", data), covers(slope.estimate, closed / 2.5) or unbounded
        yield (
            Check("the same, by the percentile bootstrap", data, default=False),
            covers(slope.published_interval, closed / 2.5),
        )


@cache
def _evaluation_set() -> tuple[np.ndarray, np.ndarray]:
    """Two cells' log odds on each example of a set like COGS's gen, and their true scores."""
    random, shape = Random(0), (CATEGORIES, CATEGORY_SIZE)
    odds = random.randn(CATEGORIES, 1) + 3 * random.randn(*shape) + random.randn(2, *shape)
    return odds, expit(odds[..., None] + ABILITIES).mean(axis=(1, 2, 3))


def sampled_sets(random: Random, _effect: int) -> Outcomes:
    odds, truth = _evaluation_set()
    chosen = random.rand(CATEGORIES, CATEGORY_SIZE).argpartition(SAMPLED)[:, :SAMPLED]
    sample = np.take_along_axis(odds, chosen[None], axis=2).reshape(2, 1, -1)
    scores = random.rand(2, SEEDS, sample.shape[-1]) < expit(sample + random.choice(ABILITIES, (2, SEEDS, 1)))
    categories = np.arange(CATEGORIES).repeat(SAMPLED)
    items = [ItemScores(pd.DataFrame(each, dtype=float), categories, SAMPLED / CATEGORY_SIZE) for each in scores]
    (a, b), data = scores.mean(axis=2), "420 examples of 21,000"
    mean = add_item_margin(stats.mean(a), compute_item_margin(items[:1], [1]))
    difference = add_item_margin(stats.contrast(a, b), compute_item_margin(items, [1, -1]))
    yield Check("the whole set's mean, by the first interval", data, default=False), covers(mean, truth[0])
    yield Check("by the second", data), covers(mean.interval_with_sampling or mean, truth[0])
    second = difference.interval_with_sampling or difference
    yield Check("a difference, by the second", data), covers(second, truth[0] - truth[1])


@cache
def _true_middle() -> float:
    scores = np.sort((FOUR_DATA_SETS + 0.08 * Random(0).randn(4, 500_000)).ravel())
    return float(scores[500_000:1_500_000].mean())


def across_data_sets(random: Random, effect: int) -> Outcomes:
    (a, b), data = FOUR_DATA_SETS + 0.08 * random.randn(2, 4, SEEDS), "four data sets, SD 8 points"
    found = stats.probability_of_improvement(a + 0.1 * effect, b)
    yield Check("the probability of improvement", data, "10 points"), found.p < 0.05
    if effect:
        (point,) = stats.performance_profile(a, [0.5])
        yield Check("the probability of improvement", data), covers(found, ndtr(0.1 / 0.08 / 2**0.5))
        yield Check("the interquartile mean", data), covers(stats.interquartile_mean(a), _true_middle())
        yield Check("a point of a profile", data), covers(point, ndtr((FOUR_DATA_SETS - 0.5) / 0.08).mean())


def variance(random: Random, _effect: int) -> Outcomes:
    proportions = {"a": 0.5, "b": 0.2, "c": 0.0, "interactions": 0.3}
    frame = pd.DataFrame(product(range(SEEDS), repeat=3), columns=[*"abc"])
    scores = sum(proportions[name] ** 0.5 * random.randn(SEEDS)[frame[name]] for name in "abc")
    found = stats.variance_components(frame.assign(y=scores + 0.3**0.5 * random.randn(len(frame))), "y", [*"abc"])
    for name, proportion in proportions.items():
        source = name if name == "interactions" else "one source"
        yield (
            Check("a proportion of the variance", f"{proportion:.0%}, from {source}"),
            covers(found.components[name].interval, proportion),
        )


WITH_TESTS = two_cells, many_contrasts, factorial, dose, mixture, escape, trends, across_data_sets
INTERVALS_ONLY = decomposition, sampled_sets, variance
