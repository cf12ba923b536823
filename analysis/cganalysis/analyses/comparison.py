"""The difference between two cells, and its equivalence to zero, as a table's row and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from cganalysis import stats
from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Table
from cganalysis.analyses.estimating import Term
from cganalysis.analyses.values import P, Value, difference, p_values, part, score, value
from cganalysis.results.subset import RunSubset
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.guards import unseen_share
from cganalysis.stats.multiplicity import Family, Test
from cganalysis.store.metrics import Metric

UNPAIRED_D = "The interval of Cohen's d takes the runs to be independent."


@dataclass(frozen=True)
class Comparison:
    metric: Metric
    difference: Maybe[Estimate]
    cohens_d: Maybe[Estimate]
    equivalence: Maybe[stats.Equivalence] | None = None
    """None if no margin was given."""

    @classmethod
    def of(
        cls,
        a: RunSubset,
        b: RunSubset,
        metric: Metric,
        paired: bool | None = None,
        margin: float | None = None,
        against: Metric | None = None,
    ) -> Self:
        """Compare cell `a` with `b`, whose metric may be another. By default they are paired if their seeds match."""
        terms = [Term(1, a, metric), Term(-1, b, against or metric)]
        first, second = (term.cell.sample(term.metric.name) for term in terms)
        if paired is None:
            paired = (
                first.index.name == "seed" and first.index.is_unique and sorted(first.index) == sorted(second.index)
            )
        found = estimating.combination(terms, paired=paired)
        test = estimating.equivalence(found, margin, terms) if margin else None
        return cls(metric, found, stats.cohens_d(first, second), test)

    @property
    def test(self) -> Test:
        return [part(found, "p") for found in (self.difference, self.equivalence) if found]

    def row(self, family: Family) -> dict[str, Any]:
        row: dict[str, Any] = {"difference": difference(self.difference, self.metric)}
        row |= p_values(part(self.difference, "p"), family) | {"Cohen's d": value(self.cohens_d, signed=True)}
        if (test := self.equivalence) is not None:
            row |= p_values(part(test, "p"), family, "TOST p") | {"verdict": test and test.judged(family).verdict}
        return row

    def sentence(self, family: Family, subject: str, at: str, first: str, second: str) -> str:
        words = sentence(self.difference, family, self.metric, subject, at, first, second)
        return words + verdict(self.equivalence, family, self.metric)


def sentence(
    estimate: Maybe[Estimate], family: Family, metric: Metric, subject: str, at: str, first: str, second: str
) -> str:
    """Say that `subject` is higher or lower `at` `first` than `at` `second`, if that survives the correction."""
    between = f"difference in {subject} between {first} and {second}"
    found = difference(estimate, metric)
    if isinstance(estimate, NotEstimable) or isinstance(found, NotEstimable):
        return f"the {between} is {estimate}."
    if isinstance(estimate.interval, NotEstimable):
        return f"the {between} is {found}. {found.caveat}."
    if not family.holds(estimate.p):
        return f"the seeds show no clear {between}: {found}.{chance(estimate.p, family)}"
    low, high = sorted(abs(bound) for bound in estimate.interval)
    size = str(replace(found, value=abs(found.value), low=low, high=high)).replace("+", "")
    return f"{subject} is {'higher' if estimate.sign > 0 else 'lower'} {at} {first} than {at} {second}, by {size}."


def chance(p: Maybe[float], family: Family) -> str:
    """The sentence on a test that would pass alone, and does not survive the correction. It is empty otherwise."""
    if family.holds(p) or not Family().holds(p):
        return ""
    return f" That may be chance: after Holm's correction for {named(family)}, p is {P(part(family.corrected(p)))}."


def named(family: Family) -> str:
    return f"the report's {family.size:,} {'exploratory' if family.exploratory else 'declared'} tests"


def verdict(test: Maybe[stats.Equivalence] | None, family: Family, metric: Metric, subject: str = "That") -> str:
    """The sentences that the two one-sided tests add to that of a difference, unless it is clearly past the margin."""
    if not test or (family.holds(test.difference.p) and min(map(abs, test.interval)) > test.margin):
        return ""
    margin = f"{metric.scale * test.margin:g}" + " points" * metric.is_share
    meaning = {
        "equivalent": f"equivalent to zero, within {margin}",
        "inconclusive": f"inconclusive: a difference of {margin} is not ruled out either",
        "different": f"not shown to be within {margin} of zero",
    }[(judged := test.judged(family)).verdict]
    interval = Value(test.difference.value, *test.interval, percent=metric.is_share, signed=True).parts[1]
    p = P(part(family.corrected(test.p))).clause + " after Holm's correction" * (family.size > 1)
    return f" {subject} is {meaning} (90% interval {interval}, TOST {p}).{caution(judged)}"


def caution(test: stats.Equivalence) -> str:
    """What so few seeds cannot tell, where that decides or weakens a verdict."""
    seeds = f"{test.difference.n} seeds cannot tell whether up to {unseen_share(test.difference.n):.0%} of all seeds"
    if test.near_a_limit and test.verdict == "inconclusive":
        return f" The scores are at a floor or a ceiling, and {seeds} would leave it."
    return f" {seeds} would behave quite differently." * (test.verdict == "equivalent" and not test.near_a_limit)


def means_caption(cells: Mapping[Any, RunSubset], metric: Metric) -> str:
    seeds = min((count for cell in cells.values() if (count := cell.values(metric.name).count()) > 1), default=0)
    return "Means over seeds, with 95% t intervals." + (f" {unseen(seeds)}" if seeds else "")


def unseen(seeds: int) -> str:
    return (
        f"No interval allows for rare seeds unlike any that were run, such as ones that escape a floor: {seeds} runs "
        f"could have missed up to {unseen_share(seeds):.0%} of all seeds."
    )


def mean_row(name: str, cell: RunSubset, mean: Maybe[stats.Mean], metric: Metric) -> dict[str, Any]:
    seeds = cell.seeds(mean.n if mean else 0)
    return {"cell": name, "seeds": seeds, metric.label: score(mean, metric), "SD": score(part(mean, "sd"), metric)}


def means_table(cells: Mapping[str, RunSubset], metric: Metric) -> Table:
    rows = [mean_row(name, cell, estimating.mean(cell, metric), metric) for name, cell in cells.items()]
    return Table("means", means_caption(cells, metric), rows)
