"""Calls `stats` on cells of runs, and passes it what bare scores do not say.

That is whether the metric is a proportion and of how many examples, what a constant output scores, and, if only a
sample of the evaluation set was scored, each example's scores.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from cganalysis import stats
from cganalysis.results.columns import MANIFEST_STATISTIC, is_from_cgjax
from cganalysis.results.examples import sampled_scores
from cganalysis.results.measured import find_manifest_columns
from cganalysis.results.runs import Runs
from cganalysis.results.sources import Sources
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import AnEstimate
from cganalysis.stats.intervals import DEFAULT_EXAMPLES
from cganalysis.stats.sampling import ItemScores, add_item_margin, compute_item_margin
from cganalysis.store.metrics import LABELS, Metric, parse


class Term(NamedTuple):
    """A cell's mean of a metric, times a weight."""

    weight: float
    cell: Runs
    metric: Metric


def count_examples(runs: Runs, metric: Metric) -> float:
    """Return the denominator of a run's proportion, as a median over the runs.

    It is infinite for a proportion that is known exactly, such as a manifest's coverage.
    """
    if not (metric.is_share and is_from_cgjax(runs.frame.columns)):
        return DEFAULT_EXAMPLES
    name = metric.name
    if MANIFEST_STATISTIC.fullmatch(name) or name.startswith("constant_") or name in find_manifest_columns(runs):
        return math.inf
    on_main_set = name in LABELS or any(name == declared.name for task in runs.tasks for declared in task)
    if on_main_set:
        counts = [count for count in runs.array("examples").tolist() if not math.isnan(count)]
    else:
        by_run = _count_by_run(runs.sources, name)
        counts = [by_run[run] for run in runs.done["run"].tolist() if run in by_run]
    return max(float(median(counts)), 1) if counts else DEFAULT_EXAMPLES


@lru_cache(maxsize=64)
def _count_by_run(sources: Sources, name: str) -> dict[Any, float]:
    """Return each run's number of examples in a further set or in some groups, as far as groups.csv has them."""
    return sources.find_groups(name).groupby(["run", "grouping"])["examples"].sum().groupby("run").max().to_dict()


def make_stats_keywords(cells: Sequence[Runs], metric: Metric) -> dict[str, Any]:
    """Return the keywords that tell `stats` whether a metric is a proportion, and of how many examples."""
    return {"share": metric.is_share, "examples": min(count_examples(cell, metric) for cell in cells)}


def find_floor(cells: Sequence[Runs], metric: Metric) -> float:
    """Return the best constant output's score, or 0 if the runs do not have it."""
    return float(np.concatenate([cell.values(f"constant_{metric.name}").dropna() for cell in cells]).max(initial=0))


def estimate_mean(cell: Runs, metric: Metric) -> Maybe[stats.Mean]:
    items = sampled_scores(cell, *parse(metric.name))
    return estimate_mean_of(cell.array(metric.name), items, metric, count_examples(cell, metric))


def estimate_mean_of(
    values: np.ndarray, items: ItemScores | None, metric: Metric, examples: float
) -> Maybe[stats.Mean]:
    """Return the mean of a cell's values. Given a sample's `items`, a second interval adds its sampling error."""
    mean = stats.mean(values, share=metric.is_share, examples=examples)
    if isinstance(mean, NotEstimable) or not items:
        return mean
    return add_item_margin(mean, compute_item_margin([items], [1]))


def estimate_combination(terms: Sequence[Term], *, paired: bool) -> Maybe[Estimate]:
    """Return the sum of the terms, such as a difference between two cells."""
    samples = [term.cell.sample(term.metric.name) for term in terms]
    weights = [term.weight for term in terms]
    is_proportion = all(term.metric.is_share for term in terms)
    examples = min(count_examples(term.cell, term.metric) for term in terms)
    estimate = stats.combination(samples, weights, paired=paired, share=is_proportion, examples=examples)
    if isinstance(estimate, NotEstimable):
        return estimate
    return add_sampling_interval(estimate, terms, paired=paired)


def add_sampling_interval(estimate: AnEstimate, terms: Sequence[Term], *, paired: bool) -> AnEstimate:
    """Give the estimate of a sum of terms its second interval, if a sample of the evaluation set was scored."""
    cells, weights = [], []
    for term in terms:
        items = sampled_scores(term.cell, *parse(term.metric.name))
        if items:
            cells.append(items)
            weights.append(term.weight)
    if not (cells and estimate.se):
        return estimate
    return add_item_margin(estimate, compute_item_margin(cells, weights, paired=paired))


def judge_equivalence(difference: Maybe[Estimate], margin: float, terms: Sequence[Term]) -> Maybe[stats.Equivalence]:
    """Test whether the difference between two terms is within the margin."""
    if isinstance(difference, NotEstimable):
        return difference
    samples = [term.cell.sample(term.metric.name) for term in terms]
    metric = terms[0].metric
    floor = find_floor([term.cell for term in terms], metric)
    return stats.equivalence(difference, margin, samples, share=metric.is_share, floor=floor)
