"""Summarizes one training set: its radius, the intrinsic dimension, D_eff and the transfer check."""

from dataclasses import dataclass

import numpy as np

from cganalysis.geometry.contexts import Contexts
from cganalysis.geometry.cover import Cover, effective_diversity, nearest, nearest_other
from cganalysis.geometry.dimension import dimension
from cganalysis.geometry.neighbours import SAMPLE
from cganalysis.geometry.transfer import Transfer, transfer
from cganalysis.io.errors import InputError
from cganalysis.stats.estimates import Estimate, Maybe, NotEstimable


@dataclass(frozen=True)
class CoverageSummary:
    episodes: int
    contexts: int
    """The distinct ones among the episodes."""
    cover: Cover
    dimension: dict[str, Maybe[Estimate]]
    d_eff: Maybe[float]
    transfer: Transfer | None
    warnings: list[str]


def summarize(
    train: Contexts,
    evaluation: Contexts | None = None,
    *,
    known_dimension: float | None = None,
    errors: np.ndarray | None = None,
) -> CoverageSummary:
    """Measure how well `train` covers `evaluation` or, without that, a sample of its own contexts left out in turn."""
    rows = train.distinct()
    distinct = train if len(rows) == len(train) else train[rows]
    if evaluation is not None:
        distances = nearest(evaluation, distinct)
    else:
        distances = nearest_other(distinct, np.random.default_rng(0).permutation(len(rows))[:SAMPLE])
        if np.isinf(distances).any():
            raise InputError("All the contexts are the same, so none can be left out. Give an evaluation set.")
    cover, estimates = Cover.of(distances), dimension(distinct if evaluation is None else evaluation)
    check = None if errors is None else transfer(distances, errors)
    warnings = []
    # The rollouts of one context tie with each other, which is no saturation.
    ties = Cover.of(distances[evaluation.distinct()]) if cover.saturated and evaluation is not None else cover
    if ties.saturated:
        warnings.append(
            f"The radius is saturated: {ties.at_radius:,} of {ties.size:,} distinct contexts are exactly that far, so "
            "it and D_eff will stay put while coverage improves. Compare the mean instead."
        )
    seen = int((distances == 0).sum())
    if evaluation is not None and seen:
        warnings.append(f"{seen:,} of {cover.size:,} evaluation contexts are at distance 0, and so are not unseen.")
    if check and check.correlation and not (check.correlation.rho > 0 and check.correlation.p < 0.05):
        warnings.append("Error does not clearly rise with this distance, so its radius is no guide to transfer.")
    d_eff = _compute_d_eff(cover.radius, known_dimension or estimates["neighbours"])
    return CoverageSummary(len(train), len(rows), cover, estimates, d_eff, check, warnings)


def _compute_d_eff(radius: float, dimension: float | Maybe[Estimate]) -> Maybe[float]:
    if radius == 0:
        return NotEstimable("the radius is zero: every evaluation context was trained on")
    if isinstance(dimension, NotEstimable):
        return dimension
    value = effective_diversity(radius, dimension.value if isinstance(dimension, Estimate) else dimension)
    return NotEstimable("it is too large or too small for a float") if value is None else value
