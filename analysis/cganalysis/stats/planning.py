"""How many seeds a test needs, by formula and by resampling a pilot, and what fewer would have concluded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from jaxtyping import Float, Int
from scipy.special import chdtri, ndtr, stdtrit

from cganalysis.stats import intervals
from cganalysis.stats.contrasts import contrast
from cganalysis.stats.estimates import ALPHA, ROUNDING, CannotEstimate, Maybe, NotEstimable, estimator, require
from cganalysis.stats.intervals import DEFAULT_EXAMPLES, WITHIN_MARGIN, is_proportion, minimum_sd
from cganalysis.stats.resampling import MAX_ENUMERATED, RESAMPLES, compute_least_p, draw_orders, make_generator
from cganalysis.stats.samples import Sample, align_by_seed, drop_missing

Test = Literal["contrast", "tost", "slope"]

MAX_SEEDS = 100_000
MAX_RESAMPLED_SEEDS = 500
SIMULATIONS = 4000
SHOWN_SEEDS = (3, 5, 10, 20)
VERDICTS = ("higher", "lower", "equivalent", "inconclusive")
NO_PILOT = NotEstimable("there is no pilot")
QUADRATURE = (np.arange(1000) + 0.5) / 1000


@dataclass(frozen=True)
class Question:
    """The test that a study must have enough seeds for, and the power that it should have."""

    test: Test
    """`slope` is a contrast of seeds' slopes that must pass the exact permutation test too."""
    effect: float
    """The true difference. For `tost` it is usually 0."""
    margin: float = 0.0
    """The equivalence margin, for `tost`."""
    paired: bool = False
    power: float = 0.8
    comparisons: int = 1
    """The tests that share the 5% level, as the pairs of data sets in an audit do."""
    share: bool = True
    """Whether a pilot's scores are proportions, if they all lie between 0 and 1."""
    floor: float = 0
    """The proportion that a model gets without learning anything."""
    examples: float = DEFAULT_EXAMPLES
    """The number of examples that a proportion is of."""

    @property
    def alpha(self) -> float:
        """The level of each test, after Bonferroni's correction."""
        return ALPHA / self.comparisons


@dataclass(frozen=True)
class SeedsNeeded:
    """The seeds that each cell needs, including any that the pilot has run."""

    question: Question
    sds: tuple[float, ...]
    """The standard deviation of each cell, or of the paired differences."""
    by_formula: Maybe[int]
    by_resampling: Maybe[int]
    """The pilot's own deviations from its means take the place of normal noise."""
    cautious: Maybe[int]
    """By formula, with each SD at its upper 80% confidence limit."""
    power_at: dict[int, float]
    """By formula, for some numbers of seeds."""
    recommended: Maybe[int]
    """The largest of the three counts."""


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


def power(question: Question, sds: Sequence[float], seeds: int) -> float:
    """Return the chance that the question's test succeeds with `seeds` in each cell, under normal noise.

    `sds` holds each cell's standard deviation, or that of the paired differences. The result is exact for the paired t
    and for equal SDs. Unequal ones take Satterthwaite's df.
    """
    if question.test == "slope" and compute_least_p(seeds, seeds) >= question.alpha:
        return 0.0
    variances = np.square(sds)
    se = math.sqrt(variances.sum() / seeds)
    df = (seeds - 1) / ((variances / variances.sum()) ** 2).sum()
    estimated = np.sqrt(chdtri(df, QUADRATURE) / df)  # The estimated standard error, over the true one.
    if question.test == "tost":
        room = np.maximum(question.margin / se - stdtrit(df, 1 - question.alpha) * estimated, 0)
        return float(np.mean(ndtr(room - question.effect / se) - ndtr(-room - question.effect / se)))
    critical = stdtrit(df, 1 - question.alpha / 2) * estimated
    return float(np.mean(ndtr(question.effect / se - critical) + ndtr(-question.effect / se - critical)))


@estimator
def seeds_from_sd(question: Question, sd: float) -> SeedsNeeded:
    """Return the seeds needed if `sd` is the standard deviation of a cell's scores, or of the paired differences."""
    if not 0 < sd < math.inf:
        raise CannotEstimate("the standard deviation is not a positive number")
    return _summarize_needs(question, (sd,) if question.paired else (sd, sd), NO_PILOT, NO_PILOT)


@estimator
def seeds_from_pilot(question: Question, a: Sample, b: Sample) -> SeedsNeeded:
    """Return the seeds needed, given the noise in a pilot's scores `a` and `b`. Its observed difference is not used."""
    require(require(contrast(a, b, paired=question.paired, share=False)).se)
    samples = [align_by_seed([a, b]) @ [1, -1]] if question.paired else [drop_missing(a), drop_missing(b)]
    min_sd = minimum_sd(are_proportions(question, drop_missing(a), drop_missing(b)), question.examples)
    if question.paired:
        min_sd *= math.sqrt(2)
    sds = tuple(max(float(sample.std(ddof=1)), min_sd) for sample in samples)
    upper = [sd * math.sqrt((len(s) - 1) / chdtri(len(s) - 1, 0.8)) for sd, s in zip(sds, samples, strict=True)]
    cautious = _find_fewest_seeds(lambda seeds: power(question, upper, seeds), question, MAX_SEEDS)
    return _summarize_needs(
        question, sds, _plan_by_resampling(question, drop_missing(a), drop_missing(b), samples), cautious
    )


def are_proportions(question: Question, a: np.ndarray, b: np.ndarray) -> bool:
    return question.share and question.test != "slope" and is_proportion([a, b], None)


def judge_trials(question: Question, trials: Float[np.ndarray, "trial seed 2"], proportions: bool) -> np.ndarray:
    """Return the verdict on the first cell against the second in each trial, as `contrast` or `tost` would give it."""
    cells, min_sd = [trials[..., 0], trials[..., 1]], minimum_sd(proportions, question.examples)
    difference = intervals.t_statistic(cells, [1, -1], min_sd, paired=question.paired)
    difference.se[difference.se <= ROUNDING * np.abs(trials).max()] = np.nan  # A trial with no noise shows nothing.
    if question.test != "tost":
        return intervals.judge(difference, 0, alpha=question.alpha)
    equivalent = intervals.name_equivalence(cells, question.floor) if proportions else "equivalent"
    return intervals.judge(difference, question.margin, equivalent, question.alpha)


def _summarize_needs(
    question: Question, sds: tuple[float, ...], resampled: Maybe[int], cautious: Maybe[int]
) -> SeedsNeeded:
    if question.test == "tost" and abs(question.effect) >= question.margin:
        raise CannotEstimate("the true difference is not within the margin")
    if question.test != "tost" and not question.effect:
        raise CannotEstimate("no number of seeds detects a difference of zero")
    needed = _find_fewest_seeds(lambda seeds: power(question, sds, seeds), question, MAX_SEEDS)
    shown = sorted({*SHOWN_SEEDS, needed}) if needed else SHOWN_SEEDS
    least = needed if cautious == NO_PILOT else cautious
    powers = {n: power(question, sds, n) for n in shown}
    recommended = least if isinstance(least, NotEstimable) else max(least, resampled or 0)
    return SeedsNeeded(question, sds, needed, resampled, cautious, powers, recommended)


@estimator
def _find_fewest_seeds(power_with: Callable[[int], float], question: Question, limit: int) -> int:
    """Return the fewest seeds that reach the question's power, by doubling and then bisection."""
    too_few, enough = 1, 2
    while power_with(enough) < question.power:
        if enough == limit:
            raise CannotEstimate(f"it would take more than {limit:,} seeds")
        too_few, enough = enough, min(2 * enough, limit)
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if power_with(middle) >= question.power:
            enough = middle
        else:
            too_few = middle
    return enough


@estimator
def _plan_by_resampling(
    question: Question, a: np.ndarray, b: np.ndarray, samples: Sequence[Float[np.ndarray, " seed"]]
) -> int:
    if min(map(len, samples)) < 3:
        raise CannotEstimate("a pilot of two seeds shows nothing of the noise's shape")
    noises = [(sample - sample.mean()) * math.sqrt(len(sample) / (len(sample) - 1)) for sample in samples]
    proportions, effect = are_proportions(question, a, b), abs(question.effect)

    def power_with(seeds: int) -> float:
        if question.test == "slope" and compute_least_p(seeds, seeds) >= question.alpha:
            return 0.0
        random = make_generator()
        trials = np.zeros((SIMULATIONS, seeds, 2)) + np.array([effect, 0])
        trials[..., : len(noises)] += np.stack([random.choice(noise, (SIMULATIONS, seeds)) for noise in noises], axis=2)
        wanted = WITHIN_MARGIN if question.test == "tost" else ("higher", "lower")
        return float(np.isin(judge_trials(question, trials, proportions), wanted).mean())

    return require(_find_fewest_seeds(power_with, question, MAX_RESAMPLED_SEEDS))


@estimator
def fewer_seeds(question: Question, a: Sample, b: Sample, sizes: Sequence[int] = SHOWN_SEEDS) -> FewerSeeds:
    """Repeat the question's t test of the scores `a` against `b` on subsets of their shared seeds, for each size.

    A subset is a part of the whole, so it agrees with the whole more often than new seeds would.
    """
    table = align_by_seed([a, b])
    proportions = are_proportions(question, *table.T)
    whole_verdict = str(judge_trials(question, table[None], proportions)[0]) if len(table) > 1 else "inconclusive"
    whole_difference = table.mean(axis=0) @ [1, -1]
    rounding = ROUNDING * np.abs(table).max()

    def judge_subsets(size: int) -> Subsets:
        members, exact = _list_subsets(len(table), size)
        verdicts = judge_trials(question, table[members], proportions)
        fractions = {name: float(np.mean(verdicts == name)) for name in (*VERDICTS, *np.unique(verdicts).tolist())}
        disagree, reversed_order = float(np.mean(verdicts != whole_verdict)), 0.0
        if abs(whole_difference) > rounding:
            differences = table[members].mean(axis=1) @ [1, -1]
            reversed_order = float(np.mean(differences * np.sign(whole_difference) < -rounding))
        return Subsets(size, len(members), exact, fractions, disagree, reversed_order)

    return FewerSeeds(len(table), whole_verdict, tuple(judge_subsets(size) for size in sizes if 1 < size < len(table)))


def _list_subsets(total: int, size: int) -> tuple[Int[np.ndarray, "subset member"], bool]:
    """Every subset and True or, if there are too many, the first seeds and a random sample of subsets, and False."""
    if math.comb(total, size) <= MAX_ENUMERATED:
        return np.array(list(combinations(range(total), size)), np.int32), True
    orders = draw_orders(total, RESAMPLES)
    return np.vstack([np.arange(total), orders])[:, :size], False
