"""Means and contrasts of cells, with all that the runs tell: the metric's range, its floor, and a sample's noise."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cganalysis import stats
from cganalysis.results.examples import sampled_scores
from cganalysis.results.subset import RunSubset
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import AnEstimate
from cganalysis.stats.sampling import ItemScores, item_margin, with_item_margin
from cganalysis.store.metrics import Metric, parse


class Term(NamedTuple):
    """A cell's mean of a metric, times a weight."""

    weight: float
    cell: RunSubset
    metric: Metric


def limits(cells: Sequence[RunSubset], metric: Metric) -> dict[str, Any]:
    """Return the keywords that tell `stats` of a metric's range, and of the floor that it has in these cells."""
    floors = np.concatenate([cell.values(f"constant_{metric.name}").dropna() for cell in cells])
    return {"share": metric.is_share, "floor": float(floors.max(initial=0))}


def mean(cell: RunSubset, metric: Metric) -> Maybe[stats.Mean]:
    return mean_of(cell.values(metric.name).to_numpy(), sampled_scores(cell, *parse(metric.name)), metric)


def mean_of(values: np.ndarray, items: ItemScores | None, metric: Metric) -> Maybe[stats.Mean]:
    if not (found := stats.mean(values, share=metric.is_share)) or not items:
        return found
    return with_item_margin(found, item_margin([items], [1]))


def combination(terms: Sequence[Term], *, paired: bool) -> Maybe[Estimate]:
    samples, weights = [term.cell.sample(term.metric.name) for term in terms], [term.weight for term in terms]
    found = stats.combination(samples, weights, paired=paired, share=all(term.metric.is_share for term in terms))
    return found and over_examples(found, terms, paired=paired)


def over_examples(estimate: AnEstimate, terms: Sequence[Term], *, paired: bool) -> AnEstimate:
    """Widen the estimate of a sum of terms by the noise of any sample of the evaluation set that was scored."""
    known = [(items, term.weight) for term in terms if (items := sampled_scores(term.cell, *parse(term.metric.name)))]
    if not (known and estimate.se):
        return estimate
    return with_item_margin(estimate, item_margin(*zip(*known, strict=True), paired=paired))


def equivalence(difference: Maybe[Estimate], margin: float, terms: Sequence[Term]) -> Maybe[stats.Equivalence]:
    """Test whether the `combination` of two terms is within the margin."""
    samples, known = [term.cell.sample(term.metric.name) for term in terms], [term.cell for term in terms]
    if isinstance(difference, NotEstimable):
        return difference
    return stats.equivalence(difference, margin, samples, **limits(known, terms[0].metric))
