"""The difference between two cells, and its equivalence to zero, as a table's row and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from cganalysis import stats
from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Table
from cganalysis.analyses.estimating import Term
from cganalysis.analyses.values import P, Value, difference, p_values, part, score, value
from cganalysis.results.grouping import describe_seeds
from cganalysis.results.runs import Runs
from cganalysis.results.wording import counted, listed
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import require
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.stats.samples import align_by_seed
from cganalysis.store.metrics import Metric

UNPAIRED_D = "The interval of Cohen's d takes the runs to be independent."
DIRECTIONS = {1: "higher", -1: "lower", 0: "no clear difference"}
TESTS = {"Welch t": "Welch's t"}
MAX_LISTED_SEEDS = 10


@dataclass(frozen=True)
class Comparison:
    metric: Metric
    difference: Maybe[Estimate]
    cohens_d: Maybe[Estimate]
    equivalence: Maybe[stats.Equivalence] | None = None
    """None if no margin was given."""
    means: tuple[Value, ...] = ()
    """The two values that `difference` is between."""
    seeds: tuple[int, ...] = ()
    """How many each side has."""

    @classmethod
    def of(
        cls,
        a: Runs,
        b: Runs,
        metric: Metric,
        paired: bool = False,
        margin: float | None = None,
        against: Metric | None = None,
    ) -> Self:
        """Compare cell `a` with `b`, whose metric may be another."""
        terms = [Term(1, a, metric), Term(-1, b, against or metric)]
        first, second = (term.cell.sample(term.metric.name) for term in terms)
        found = estimating.combination(terms, paired=paired)
        test = estimating.equivalence(found, margin, terms) if margin else None
        if isinstance(found, NotEstimable):
            return cls(metric, found, found, test)
        used = list(align_by_seed([first, second]).T) if paired else [first.to_numpy(), second.to_numpy()]
        means = tuple(Value(float(scores.mean()), percent=metric.is_share) for scores in used)
        return cls(metric, found, stats.cohens_d(first, second), test, means, tuple(map(len, used)))

    @property
    def p(self) -> Maybe[float]:
        return part(self.difference, "p")

    def row(self, family: Family, tost_family: Family = UNCORRECTED) -> dict[str, Any]:
        """`family` has this difference's p, and `tost_family` its TOST p."""
        row: dict[str, Any] = {"difference": difference(self.difference, self.metric)}
        row |= p_values(self.p, family) | {"Cohen's d": value(self.cohens_d, signed=True)}
        test = self.equivalence
        if test is not None:
            row["90% interval"] = test and show_tost_interval(
                test.difference.value, test.interval, test.margin, self.metric
            )
            row |= p_values(part(test, "p"), tost_family, "TOST p")
        if not family.exploratory:
            row["verdict"] = self._verdict(family, tost_family)
        return row

    def _verdict(self, family: Family, tost_family: Family) -> Maybe[str]:
        test = self.equivalence
        if not test:
            return word_direction(self.difference, family)
        return test.verdict + (tost_family.caveat(test.p) if test.within_margin else family.caveat(self.p))

    def sentence(
        self, family: Family, subject: str, preposition: str, first: str, second: str, tost_family: Family = UNCORRECTED
    ) -> str:
        """As in "SUBJECT is higher PREPOSITION FIRST than PREPOSITION SECOND", with all that a paper would report."""
        between = f"difference in {subject} between {first} and {second}"
        estimate, size = self.difference, difference(self.difference, self.metric)
        if isinstance(estimate, NotEstimable) or isinstance(size, NotEstimable):
            return f"the {between} is {estimate}."
        a, b = self.mean_texts(size)
        if family.exploratory or size.caveat:
            means = f"{subject} is {a} {preposition} {first} and {b} {preposition} {second}"
            detail = f". {size.caveat}" if size.caveat else f" ({word_evidence(estimate, family, self.seeds)})"
            return f"{means}, a difference of {size}{detail}."
        claim = f"the seeds show no clear {between}"
        if estimate.sign:
            sides = f"{preposition} {first} than {preposition} {second}"
            claim = f"{subject} is {DIRECTIONS[estimate.sign]} {sides}{family.caveat(self.p)}"
        words = f"{claim}: {a} against {b}, a difference of {size} ({word_evidence(estimate, family, self.seeds)})."
        return words + word_equivalence(self.equivalence, tost_family, self.metric)

    def mean_texts(self, size: Value) -> list[str]:
        """The two means, with the decimals of their difference."""
        return [replace(mean, digits=size.decimals).bare for mean in self.means]


def word_direction(estimate: Maybe[Estimate], family: Family) -> Maybe[str]:
    """The verdict of an estimate's interval."""
    if isinstance(estimate, NotEstimable) or isinstance(estimate.interval, NotEstimable):
        return part(estimate, "interval")
    return DIRECTIONS[estimate.sign] + family.caveat(estimate.p)


def word_evidence(estimate: Estimate, family: Family, seeds: tuple[int, ...] = ()) -> str:
    """The seeds, the test and, unless the analysis is exploratory, its statistic and p."""
    counts, test = seeds_text(seeds or (estimate.n,)), TESTS.get(estimate.method, estimate.method)
    if family.exploratory or isinstance(estimate.p, NotEstimable):
        return f"{counts}, {test}"
    if estimate.se and estimate.df:
        t = Value(estimate.value / estimate.se, digits=2)
        test += f"({round(estimate.df, 1):g}) = {t}"
    return f"{counts}, {test}, {word_p(estimate.p, family)}"


def seeds_text(seeds: tuple[int, ...]) -> str:
    return f"{counted(seeds[0], 'seed')} each" if len(set(seeds)) == 1 else f"{listed(map(str, seeds))} seeds"


def word_p(p: float, family: Family) -> str:
    """A test's own p, and Holm's where that changes the finding."""
    if not family.caveat(p):
        return P(p).clause
    return f"{P(p).clause}; Holm's {P(require(family.corrected(p))).clause}"


def word_margin(margin: float, metric: Metric) -> str:
    return f"{100 * margin:g} points" if metric.is_share else f"{margin:g}"


def show_tost_interval(centre: float, interval: stats.Interval, margin: float, metric: Metric) -> Value:
    return Value(centre, *interval, percent=metric.is_share, signed=True, boundary=margin)


def word_equivalence(
    test: Maybe[stats.Equivalence] | None, tost_family: Family, metric: Metric, subject: str = "That"
) -> str:
    """The sentences that the two one-sided tests add to that of a difference, unless it is clearly past the margin."""
    if not test or (test.difference.sign and min(map(abs, test.interval)) > test.margin):
        return ""
    margin = word_margin(test.margin, metric)
    meaning = {
        "equivalent": f"{subject} is equivalent to zero, within {margin}",
        "inconclusive": f"{subject} is inconclusive: a difference of {margin} is not ruled out either",
        "different": f"{subject} is not shown to be within {margin} of zero",
    }.get(test.verdict, f"The cells are {test.verdict}, within {margin} of each other")
    if test.verdict == "equivalent" and test.difference.sign:
        meaning = f"{subject} is less than the margin, so the cells are equivalent within {margin}"
    interval = show_tost_interval(test.difference.value, test.interval, test.margin, metric).parts[1]
    detail = f"90% interval {interval}, TOST {word_p(test.p, tost_family)}"
    return f" {meaning}{tost_family.caveat(test.p)} ({detail}). {word_caution(test)}".rstrip()


def word_caution(test: stats.Equivalence) -> str:
    """The warning for cells that agree only because both are at a floor or a ceiling."""
    if test.within_margin and test.near_a_limit:
        return "A few seeds that leave it could still make them differ."
    return ""


def interval_name(metric: Metric) -> str:
    return "95% Wilson" if metric.is_share else "95% t"


def means_caption(metrics: list[Metric]) -> str:
    names = {interval_name(metric) for metric in metrics}
    if len(names) == 1:
        return f"Means over seeds, with {min(names)} intervals."
    return "Means over seeds, with 95% intervals: Wilson's for proportions, and otherwise Student's."


def list_scores(cell: Runs, metric: Metric) -> str:
    """A cell's scores or, if they are many, their range."""
    scores = [Value(one, percent=metric.is_share) for one in sorted(cell.sample(metric.name).tolist())]
    decimals = max((one.decimals for one in scores), default=0)

    def write(one: Value) -> str:
        return replace(one, digits=min(decimals, one.decimals + 1)).bare

    if len(scores) > MAX_LISTED_SEEDS:
        return f"{write(scores[0])} to {write(scores[-1])}"
    return ", ".join(map(write, scores))


def tabulate_mean(name: str, cell: Runs, mean: Maybe[stats.Mean], metric: Metric) -> dict[str, Any]:
    row = {"cell": name, "seeds": describe_seeds(cell, mean.n if mean else 0), metric.label: score(mean, metric)}
    return row | {"SD": score(part(mean, "sd"), metric), "each seed": list_scores(cell, metric)}


def tabulate_means(cells: Mapping[str, Runs], metric: Metric) -> Table:
    rows = [tabulate_mean(name, cell, estimating.mean(cell, metric), metric) for name, cell in cells.items()]
    return Table("means", means_caption([metric]), rows)
