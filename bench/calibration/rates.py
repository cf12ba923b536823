"""The error rates of means and contrasts. All of a rate's studies are judged at once, by `cganalysis.stats`."""

from collections.abc import Collection, Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from bench.calibration.populations import Population, Random, shift_inward
from cganalysis.stats import intervals
from cganalysis.stats.estimates import ALPHA
from cganalysis.stats.planning import Question, judge_trials
from cganalysis.stats.sequential import Rule

MARGIN, EFFECT = 0.03, 0.1
DIFFERENT, EQUIVALENT = ("higher", "lower"), ("equivalent",)
CONTRAST, TOST = Question("contrast", 0), Question("tost", 0, MARGIN)


class Studies:
    """Draws `repeats` studies at a time, each with `seeds` runs a cell."""

    def __init__(self, seeds: int, repeats: int) -> None:
        self.seeds, self.repeats, self.random = seeds, repeats, Random(seeds)

    def draw(self, *populations: Population, seeds: int | None = None) -> Float[np.ndarray, "study seed cell"]:
        return np.stack([self.random.choice(each, (self.repeats, seeds or self.seeds)) for each in populations], axis=2)

    def rate(self, question: Question, a: Population, b: Population, wanted: Collection[str]) -> float:
        """Return how often a study of `a` against `b` reaches one of the wanted verdicts."""
        return float(np.isin(judge_trials(question, self.draw(a, b), proportions=True), [*wanted]).mean())

    def power(self, a: Population, b: Population) -> float:
        """Return how often the difference is found, with its true sign."""
        return self.rate(CONTRAST, a, b, ["higher" if a.mean() > b.mean() else "lower"])

    def power_beside_scipy(self, higher: Population, lower: Population) -> tuple[float, float]:
        """Return how often we find the gap, and how often SciPy's Welch test does in the same studies."""
        trials = self.draw(higher, lower)
        a, b = trials[..., 0], trials[..., 1]
        with np.errstate(divide="ignore", invalid="ignore"):
            moments = [each for cell in (a, b) for each in (cell.mean(axis=1), cell.std(axis=1, ddof=1), self.seeds)]
            t, p = scipy.stats.ttest_ind_from_stats(*moments, equal_var=False)
        return float(np.mean(judge_trials(CONTRAST, trials, proportions=True) == "higher")), np.mean(
            (p < ALPHA) & (t > 0)
        )

    def coverage(self, population: Population) -> float:
        low, high = mean_intervals(self.draw(population)[..., 0])
        return float(np.mean((low <= population.mean()) & (population.mean() <= high)))

    def sequential_rate(self, a: Population, b: Population, wanted: Collection[str]) -> float:
        """Return the rate under a rule that starts from `seeds`, and may go on to eight times as many."""
        rule = Rule(self.seeds, 8 * self.seeds)
        trials, reached = self.draw(a, b, seeds=rule.max_seeds), np.full(self.repeats, "inconclusive", object)
        for seeds in rule.looks:
            going_on = reached == "inconclusive"
            cells = list(np.moveaxis(trials[going_on, :seeds], 2, 0))
            difference = intervals.t_statistic(cells, [1, -1], intervals.minimum_sd(True, TOST.examples))
            reached[going_on] = intervals.judge(difference, MARGIN, intervals.name_equivalence(cells, 0), rule.level)
        return float(np.isin(reached, [*wanted]).mean())


def mean_intervals(cells: intervals.Scores) -> tuple[intervals.PerStudy, intervals.PerStudy]:
    """Return the interval that `stats.mean` gives to each study's proportions."""
    min_sd = intervals.minimum_sd(True, intervals.DEFAULT_EXAMPLES)
    mean = intervals.t_statistic([cells], [1], min_sd)
    return intervals.wilson(mean.value, mean.half_width(), intervals.bernoulli_variance(cells, min_sd))


class RealRates(NamedTuple):
    """Each field has a rate for every population, or for every pair of them with some gap."""

    false_findings: np.ndarray
    power: np.ndarray
    """For gaps of 5 to 20 points."""
    welch_power: np.ndarray
    false_equivalence: np.ndarray
    """Against the same population, moved by the margin."""
    false_equivalence_of_pairs: np.ndarray
    """For gaps of one to two margins."""
    false_limit_of_pairs: np.ndarray
    """How often those pairs are said to be both at the floor, or at the ceiling."""
    within_margin: np.ndarray
    """How often two samples of one population pass both one-sided tests."""
    coverage: np.ndarray


def pairs_with_gap(populations: Collection[Population], low: float, high: float) -> list[tuple[Population, ...]]:
    return [(a, b) for a, b in permutations(populations, 2) if low <= round(a.mean() - b.mean(), 9) <= high]


def measure_real(populations: Mapping[str, Population], studies: Studies) -> RealRates:
    each = list(populations.values())
    ours, welch = np.array([studies.power_beside_scipy(a, b) for a, b in pairs_with_gap(each, 0.05, 0.2)]).T
    near = pairs_with_gap(each, MARGIN, 2 * MARGIN)
    return RealRates(
        false_findings=np.array([studies.rate(CONTRAST, one, one, DIFFERENT) for one in each]),
        power=ours,
        welch_power=welch,
        false_equivalence=np.array([studies.rate(TOST, one, shift_inward(one, MARGIN), EQUIVALENT) for one in each]),
        false_equivalence_of_pairs=np.array([studies.rate(TOST, a, b, EQUIVALENT) for a, b in near]),
        false_limit_of_pairs=np.array([studies.rate(TOST, a, b, intervals.WITHIN_MARGIN[1:]) for a, b in near]),
        within_margin=np.array([studies.rate(TOST, one, one, intervals.WITHIN_MARGIN) for one in each]),
        coverage=np.array([studies.coverage(one) for one in each]),
    )
