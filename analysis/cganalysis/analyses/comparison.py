"""The difference between two cells, and its equivalence to zero, as a table's row and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Section, Table
from cganalysis.analyses.values import P, Value, difference, p_value, part, score, value
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital
from cganalysis.stats import Estimate, Maybe, NotEstimable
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
    def of(cls, a: pd.Series, b: pd.Series, metric: Metric, paired: bool, margin: float | None = None) -> Self:
        test = stats.tost(a, b, margin, paired=paired) if margin else None
        return cls(metric, stats.contrast(a, b, paired=paired), stats.cohens_d(a, b), test)

    @property
    def row(self) -> dict[str, Any]:
        row = {"difference": difference(self.difference, self.metric), "p": p_value(part(self.difference, "p"))}
        row["Cohen's d"] = value(self.cohens_d, signed=True)
        if self.equivalence is not None:
            row |= {"TOST p": p_value(part(self.equivalence, "p")), "verdict": part(self.equivalence, "verdict")}
        return row

    def sentence(self, subject: str, at: str, first: str, second: str) -> str:
        words = sentence(self.difference, self.metric, subject, at, first, second)
        return words + verdict(self.equivalence, self.metric)


def sentence(estimate: Maybe[Estimate], metric: Metric, subject: str, at: str, first: str, second: str) -> str:
    """Say that `subject` is higher or lower `at` `first` than `at` `second`, if the interval is clear of zero."""
    between = f"difference in {subject} between {first} and {second}"
    found = difference(estimate, metric)
    if isinstance(estimate, NotEstimable) or isinstance(found, NotEstimable):
        return f"the {between} is {estimate}."
    if isinstance(estimate.interval, NotEstimable):
        return f"the {between} is {found}. {found.caveat}."
    if not estimate.sign:
        return f"the seeds show no clear {between}: {found}."
    low, high = sorted(abs(bound) for bound in estimate.interval)
    size = str(replace(found, value=abs(found.value), low=low, high=high)).replace("+", "")
    return f"{subject} is {'higher' if estimate.sign > 0 else 'lower'} {at} {first} than {at} {second}, by {size}."


def verdict(test: Maybe[stats.Equivalence] | None, metric: Metric, subject: str = "That") -> str:
    """The sentence that the two one-sided tests add to that of a difference."""
    if not test:
        return ""
    margin = f"{metric.scale * test.margin:g}" + " points" * metric.is_share
    meaning = {
        "equivalent": f"equivalent to zero, within {margin}",
        "inconclusive": f"inconclusive: a difference of {margin} is not ruled out either",
        "different": f"not shown to be within {margin} of zero",
    }[test.verdict]
    interval = Value(test.difference.value, *test.interval, percent=metric.is_share, signed=True).parts[1]
    return f" {subject} is {meaning} (90% interval {interval}, TOST {P(test.p).clause})."


def mean_row(name: str, cell: RunSubset, mean: Maybe[stats.Mean], metric: Metric) -> dict[str, Any]:
    seeds = cell.seeds(mean.n if mean else 0)
    return {"cell": name, "seeds": seeds, metric.label: score(mean, metric), "SD": score(part(mean, "sd"), metric)}


def means_table(cells: Mapping[str, RunSubset], metric: Metric) -> Table:
    rows = [mean_row(name, cell, stats.mean(cell.sample(metric.name)), metric) for name, cell in cells.items()]
    return Table("means", "Means over seeds, with 95% t intervals.", rows)


def two_cells(runs: RunSubset, cells: Mapping[str, RunSubset], metric: Metric, margin: float, paired: bool) -> Section:
    """The first cell less the second, and whether that is within the margin."""
    a, b = (cell.sample(metric.name) for cell in cells.values())
    found = Comparison.of(a, b, metric, paired, margin)
    data: dict[str, Any] = {"means": dict(zip(cells, map(stats.mean, (a, b)), strict=True))}
    data |= {"difference": found.difference, "cohens_d": found.cohens_d, "equivalence": found.equivalence}
    caption = " less ".join(cells)
    if estimate := found.difference:
        caption += f", by {estimate.method}" + (f" with df = {estimate.df:.3g}" if estimate.df else "")
        if paired and (lost := len(a) + len(b) - 2 * estimate.n):
            runs = runs.noting(f"Runs left out because the other cell lacks their seed: {lost}.")
    finding = capital(found.sentence(metric.label, "in", *(f"“{name}”" for name in cells)))
    blocks = [means_table(cells, metric), Table("contrast", f"{caption}. {UNPAIRED_D}", [found.row])]
    return Section(runs, "Two cells compared", [finding], blocks, data=data)
