"""The difference between two cells, and its equivalence to zero, as a table's row and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from cganalysis import stats
from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Table
from cganalysis.analyses.estimating import Term
from cganalysis.analyses.values import PValue, Value, get_field, make_p_columns, to_difference, to_score, to_value
from cganalysis.results.grouping import describe_seeds
from cganalysis.results.runs import Runs
from cganalysis.results.wording import join_words, pluralize, word_points
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import require
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.stats.samples import align_by_seed
from cganalysis.store.metrics import Metric

COHENS_D_NOTE = "The interval of Cohen's d takes the runs to be independent."
DIRECTIONS = {1: "higher", -1: "lower", 0: "no clear difference"}
TEST_NAMES = {"Welch t": "Welch's t"}
MAX_LISTED_SEEDS = 10


@dataclass(frozen=True)
class Comparison:
    """The statistics of one cell minus another."""

    metric: Metric
    difference: Maybe[Estimate]
    cohens_d: Maybe[Estimate]
    equivalence: Maybe[stats.Equivalence] | None = None
    """None if no margin was given."""
    means: tuple[Value, ...] = ()
    """The two values that `difference` is between."""
    seeds: tuple[int, ...] = ()
    """The number of seeds that count on each side."""

    @classmethod
    def of(
        cls,
        a: Runs,
        b: Runs,
        metric: Metric,
        *,
        paired: bool = False,
        margin: float | None = None,
        against: Metric | None = None,
    ) -> Self:
        """Compare the `metric` of cell `a` with that of `b`, or with `b`'s metric `against` if one is given."""
        terms = [Term(1, a, metric), Term(-1, b, against or metric)]
        difference = estimating.estimate_combination(terms, paired=paired)
        equivalence = estimating.judge_equivalence(difference, margin, terms) if margin else None
        if isinstance(difference, NotEstimable):
            return cls(metric, difference, cohens_d=difference, equivalence=equivalence)
        first, second = (term.cell.sample(term.metric.name) for term in terms)
        # A paired test drops the seeds that one cell lacks, so the means that are shown beside it must too.
        used = list(align_by_seed([first, second]).T) if paired else [first.to_numpy(), second.to_numpy()]
        return cls(
            metric,
            difference,
            cohens_d=stats.cohens_d(first, second),
            equivalence=equivalence,
            means=tuple(Value(float(scores.mean()), percent=metric.is_share) for scores in used),
            seeds=tuple(len(scores) for scores in used),
        )

    @property
    def p(self) -> Maybe[float]:
        return get_field(self.difference, "p")

    def make_row(self, family: Family, tost_family: Family = UNCORRECTED) -> dict[str, Any]:
        """Return a table's row. `family` corrects this difference's p, and `tost_family` its TOST p."""
        row: dict[str, Any] = {"difference": to_difference(self.difference, self.metric)}
        row |= make_p_columns(self.p, family)
        row["Cohen's d"] = to_value(self.cohens_d, signed=True)
        test = self.equivalence
        if test is not None:
            row["90% interval"] = test and to_tost_value(test.difference.value, test.interval, test.margin, self.metric)
            row |= make_p_columns(get_field(test, "p"), tost_family, "TOST p")
        if not family.exploratory:
            row["verdict"] = self._word_verdict(family, tost_family)
        return row

    def _word_verdict(self, family: Family, tost_family: Family) -> Maybe[str]:
        """Return the verdict, with the caveat of whichever test it rests on."""
        test = self.equivalence
        if not test:
            return word_direction(self.difference, family)
        caveat = tost_family.caveat(test.p) if test.within_margin else family.caveat(self.p)
        return test.verdict + caveat

    def write_sentence(
        self, family: Family, subject: str, preposition: str, first: str, second: str, tost_family: Family = UNCORRECTED
    ) -> str:
        """Return "SUBJECT is higher PREPOSITION FIRST than PREPOSITION SECOND", with all that a paper would report.

        An exploratory comparison, or one with no interval, gives the means and claims nothing. The first letter is
        left for the caller to capitalize.
        """
        between = f"difference in {subject} between {first} and {second}"
        estimate = self.difference
        size = to_difference(estimate, self.metric)
        if isinstance(estimate, NotEstimable) or isinstance(size, NotEstimable):
            return f"the {between} is {estimate}."
        first_mean, second_mean = self.format_means(size)
        means = f"{subject} is {first_mean} {preposition} {first} and {second_mean} {preposition} {second}"
        if size.caveat:
            return f"{means}, a difference of {size}. {size.caveat}."
        evidence = word_evidence(estimate, family, self.seeds)
        if family.exploratory:
            return f"{means}, a difference of {size} ({evidence})."
        if estimate.sign:
            sides = f"{preposition} {first} than {preposition} {second}"
            claim = f"{subject} is {DIRECTIONS[estimate.sign]} {sides}{family.caveat(self.p)}"
        else:
            claim = f"the seeds show no clear {between}"
        sentence = f"{claim}: {first_mean} against {second_mean}, a difference of {size} ({evidence})."
        return sentence + word_equivalence(self.equivalence, tost_family, self.metric)

    def format_means(self, size: Value) -> list[str]:
        """Return the two means as text, with as many decimals as their difference, `size`."""
        return [replace(mean, digits=size.decimals).without_interval for mean in self.means]


def word_direction(estimate: Maybe[Estimate], family: Family) -> Maybe[str]:
    """Say on which side of zero an estimate's interval lies."""
    if isinstance(estimate, NotEstimable) or isinstance(estimate.interval, NotEstimable):
        return get_field(estimate, "interval")
    return DIRECTIONS[estimate.sign] + family.caveat(estimate.p)


def word_evidence(estimate: Estimate, family: Family, seeds: tuple[int, ...] = ()) -> str:
    """Give the seeds, the test and, unless the analysis is exploratory, its statistic and p."""
    counts = word_seeds(seeds or (estimate.n,))
    test = TEST_NAMES.get(estimate.method, estimate.method)
    if family.exploratory or isinstance(estimate.p, NotEstimable):
        return f"{counts}, {test}"
    if estimate.se and estimate.df:
        t = Value(estimate.value / estimate.se, digits=2)
        test += f"({round(estimate.df, 1):g}) = {t}"
    return f"{counts}, {test}, {word_p(estimate.p, family)}"


def word_seeds(seeds: tuple[int, ...]) -> str:
    return f"{pluralize(seeds[0], 'seed')} each" if len(set(seeds)) == 1 else f"{join_words(map(str, seeds))} seeds"


def word_p(p: float, family: Family) -> str:
    """Give a test's own p, and Holm's where that changes the finding."""
    if not family.caveat(p):
        return PValue(p).clause
    return f"{PValue(p).clause}; Holm's {PValue(require(family.corrected(p))).clause}"


def word_margin(margin: float, metric: Metric) -> str:
    return word_points(margin) if metric.is_share else f"{margin:g}"


def to_tost_value(centre: float, interval: stats.Interval, margin: float, metric: Metric) -> Value:
    """Return a difference with its TOST interval, whose ends will not be rounded to the margin."""
    return Value(centre, *interval, percent=metric.is_share, signed=True, boundary=margin)


def word_equivalence(
    test: Maybe[stats.Equivalence] | None, tost_family: Family, metric: Metric, subject: str = "That"
) -> str:
    """Return the sentences that the two one-sided tests add to that of a difference, after a space.

    There are none if the difference is clearly beyond the margin.
    """
    if not test:
        return ""
    is_significant = test.difference.sign != 0
    if is_significant and min(map(abs, test.interval)) > test.margin:
        return ""
    margin = word_margin(test.margin, metric)
    if test.verdict == "equivalent" and is_significant:
        meaning = f"{subject} is less than the margin, so the cells are equivalent within {margin}"
    elif test.verdict == "equivalent":
        meaning = f"{subject} is equivalent to zero, within {margin}"
    elif test.verdict == "inconclusive":
        meaning = f"{subject} is inconclusive: a difference of {margin} is not ruled out either"
    elif test.verdict == "different":
        meaning = f"{subject} is not shown to be within {margin} of zero"
    else:  # Both are at the floor or at the ceiling.
        meaning = f"The cells are {test.verdict}, within {margin} of each other"
    interval = to_tost_value(test.difference.value, test.interval, test.margin, metric).interval_text
    detail = f"90% interval {interval}, TOST {word_p(test.p, tost_family)}"
    return f" {meaning}{tost_family.caveat(test.p)} ({detail}). {word_caution(test)}".rstrip()


def word_caution(test: stats.Equivalence) -> str:
    """Return a warning if the cells agree only because both are at a floor or a ceiling."""
    if test.within_margin and test.near_a_limit:
        return "A few seeds that leave it could still make them differ."
    return ""


def name_interval(metric: Metric) -> str:
    return "95% Wilson" if metric.is_share else "95% t"


def word_means_caption(metrics: list[Metric]) -> str:
    names = {name_interval(metric) for metric in metrics}
    if len(names) == 1:
        return f"Means over seeds, with {min(names)} intervals."
    return "Means over seeds, with 95% intervals: Wilson's for proportions, and otherwise Student's."


def list_scores(cell: Runs, metric: Metric) -> str:
    """List a cell's scores or, if they are many, their range."""
    scores = [Value(score, percent=metric.is_share) for score in sorted(cell.sample(metric.name).tolist())]
    max_decimals = max((score.decimals for score in scores), default=0)

    def write(score: Value) -> str:
        # The decimals line up, but one tiny score must not lengthen all the others.
        return replace(score, digits=min(max_decimals, score.decimals + 1)).without_interval

    if len(scores) > MAX_LISTED_SEEDS:
        return f"{write(scores[0])} to {write(scores[-1])}"
    return ", ".join(map(write, scores))


def tabulate_mean(name: str, cell: Runs, mean: Maybe[stats.Mean], metric: Metric) -> dict[str, Any]:
    row = {"cell": name, "seeds": describe_seeds(cell, mean.n if mean else 0), metric.label: to_score(mean, metric)}
    return row | {"SD": to_score(get_field(mean, "sd"), metric), "each seed": list_scores(cell, metric)}


def tabulate_means(cells: Mapping[str, Runs], metric: Metric) -> Table:
    rows = [tabulate_mean(name, cell, estimating.estimate_mean(cell, metric), metric) for name, cell in cells.items()]
    return Table("means", word_means_caption([metric]), rows)
