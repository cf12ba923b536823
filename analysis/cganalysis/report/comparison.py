"""A difference between two cells, as a table's row and in plain words."""

from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.report.content import Value, difference, p_value, value
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.store import metrics

UNPAIRED_D = "The interval of Cohen's d takes the runs to be independent."


def same_seeds(a: pd.Series, b: pd.Series) -> bool:
    return a.index.name == "seed" and a.index.is_unique and sorted(a.index) == sorted(b.index)


def row(estimate: Maybe[Estimate], metric: str, d: Maybe[Estimate]) -> dict[str, Any]:
    p = estimate if isinstance(estimate, NotEstimable) else p_value(estimate.p)
    return {"difference": difference(estimate, metric), "p": p, "Cohen's d": value(d, signed=True)}


def sentence(estimate: Maybe[Estimate], metric: str, subject: str, at: str, first: str, second: str) -> str:
    """Such as "`subject` is higher `at` `first` than `at` `second`", which takes an interval clear of zero."""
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


def verdict(result: Maybe[stats.Equivalence], metric: str) -> str:
    """What the two one-sided tests add to a difference's sentence."""
    if isinstance(result, NotEstimable):
        return ""
    share = metrics.is_share(metric)
    margin = f"{100 * result.margin:g} points" if share else f"{result.margin:g}"
    interval = Value(result.difference.value, *result.interval, percent=share, signed=True).parts[1]
    return {
        "equivalent": f" That is equivalent to zero, within {margin} (90% interval {interval}).",
        "inconclusive": f" That is inconclusive: a difference of {margin} is not ruled out either.",
        "different": "",
    }[result.verdict]
