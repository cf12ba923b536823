"""The chance that a run escapes the floor, given its N_unique and exposure."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, ndtri, stdtrit

from cganalysis.stats.dose import find_true_from
from cganalysis.stats.estimates import (
    ALPHA,
    ONE_SEED,
    CannotEstimate,
    Estimate,
    Maybe,
    NotEstimable,
    estimator,
    exponentiate,
    label,
    make_point_estimate,
    make_t_estimate,
    require,
)
from cganalysis.stats.mixtures import MIN_GAP, bimodality, find_best_split
from cganalysis.stats.samples import by_seed, read_doses

NORMAL_DF = 1e9


@dataclass(frozen=True)
class EscapeModel:
    """logit P(escape) = intercept + log_n * ln N_unique + log_exposure * ln exposure, with Firth's penalty."""

    intercept: float
    log_n: Estimate
    log_exposure: Estimate
    boundaries: dict[float, Maybe[Estimate]]
    """At each tested exposure, the N_unique at which half of the runs escape."""
    published: Maybe[tuple[float, float]]
    """The two coefficients without the penalty, as Henry (2026) fits them."""

    def probability(self, n_unique: float | np.ndarray, exposure: float | np.ndarray) -> np.ndarray:
        """Return the fitted chance that a run with this N_unique and exposure escapes."""
        return expit(self.intercept + self.log_n.value * np.log(n_unique) + self.log_exposure.value * np.log(exposure))


@dataclass(frozen=True)
class Escape:
    """Which runs rose above the floor, by cell, and a logistic model of that."""

    threshold: float
    """A run has escaped if its score is above this."""
    counts: dict[tuple[float, float], tuple[int, int]]
    """By N_unique and exposure: the runs that escaped, and the runs with a score."""
    exposure_floors: dict[float, Maybe[float]]
    """By N_unique: the least tested exposure at and above which every seed escaped."""
    model: Maybe[EscapeModel]


@estimator
def escape(frame: pd.DataFrame, metric: str, threshold: float | None = None, exposure: str = "exposure") -> Escape:
    """Count the runs in a table whose `metric` is above `threshold`, by `n_unique` and `exposure`, and fit a model.

    The default threshold is midway between the means of the two groups into which all the runs best split. There
    is none unless the runs, or some cell's seeds, fall into two groups beyond chance.
    """
    table = require(by_seed(frame, metric, ["n_unique", exposure]))
    scores = table.to_numpy()
    if threshold is None:
        threshold = _find_threshold(scores)
    escaped = np.where(np.isfinite(scores), scores > threshold, np.nan)
    tallies = pd.DataFrame(escaped, columns=table.columns).agg(["sum", "count"]).astype(int)
    counts: dict[Any, tuple[int, int]] = {cell: (hits, runs) for cell, (hits, runs) in tallies.items()}
    floors: dict[float, Maybe[float]] = {}
    for n_unique in dict.fromkeys(n for n, _ in counts):
        row = {level: tally for (n, level), tally in counts.items() if n == n_unique}
        exposures = list(row)
        start = find_true_from([hits == runs for hits, runs in row.values()])
        stuck = NotEstimable(f"some seeds stay on the floor at the largest {exposure} tested, {label(exposures[-1])}")
        floors[n_unique] = stuck if start is None else exposures[start]
    trained = np.array([0 not in cell for cell in counts])
    return Escape(float(threshold), counts, floors, _fit_model(table.columns[trained], escaped[:, trained]))


def compute_log_boundary(
    intercept: float, log_n: float, log_exposure: float, exposure: float | np.ndarray
) -> np.ndarray:
    """The natural logarithm of the N_unique at which the chance of escape is one half."""
    return -(intercept + log_exposure * np.log(exposure)) / log_n


def _find_threshold(scores: Float[np.ndarray, "seed cell"]) -> float:
    """Return the midpoint of the two groups into which all the runs best split, if they or some cell are bimodal."""
    pooled = np.sort(scores[np.isfinite(scores)])
    cell_tests = [test for test in map(bimodality, scores.T) if test]
    # The pooled runs have half of the level, and the cells divide the other half. The pooled test is the slow one.
    is_split = any(test.bimodal and test.p < ALPHA / 2 / (len(cell_tests) + 1) for test in cell_tests)
    if not is_split:
        pooled_test = bimodality(pooled)
        is_split = not isinstance(pooled_test, NotEstimable) and pooled_test.p < ALPHA / 2
    if is_split:
        _, cut = find_best_split(pooled)
        lower, upper = float(pooled[:cut].mean()), float(pooled[cut:].mean())
        if upper - lower >= MIN_GAP:
            return (lower + upper) / 2
    raise CannotEstimate("the runs are not shown to fall into a floor and a group at least five points above it")


@estimator
def _fit_model(cells: pd.Index, escaped: Float[np.ndarray, "seed cell"]) -> EscapeModel:
    if len(np.unique(escaped[np.isfinite(escaped)])) < 2:
        raise CannotEstimate("all of the trained runs are on one side of the threshold")
    sizes, exposures = read_doses(cells.get_level_values(0)), read_doses(cells.get_level_values(1))
    design = np.column_stack([np.ones(len(cells)), np.log(sizes), np.log(exposures)])
    best, covariance = _fit(design, escaped, np.zeros(3), penalised=True)
    influence = np.nan_to_num(escaped - expit(design @ best)) @ design @ covariance
    seeds, n = len(influence), int(np.isfinite(escaped).sum(axis=0).min())

    def estimate_cautiously(value: float, gradient: np.ndarray) -> Estimate:
        """Take the wider of two intervals: the model's takes runs to be independent, and the seeds' can collapse."""
        if seeds < 2:
            return make_point_estimate(value, n, "Firth", ONE_SEED)
        by_model = math.sqrt(gradient @ covariance @ gradient)
        by_seeds = math.sqrt(seeds * (influence @ gradient).var(ddof=1))
        if stdtrit(seeds - 1, 1 - ALPHA / 2) * by_seeds > ndtri(1 - ALPHA / 2) * by_model:
            return make_t_estimate(value, by_seeds, seeds - 1, n, "Firth, clustered by seed")
        return make_t_estimate(value, by_model, NORMAL_DF, n, "Firth, Wald")

    log_n = estimate_cautiously(best[1], np.array([0, 1, 0]))
    log_exposure = estimate_cautiously(best[2], np.array([0, 0, 1]))

    @estimator
    def find_boundary(level: float) -> Estimate:
        if log_n.value <= 0 or (seeds > 1 and not log_n.sign):
            raise CannotEstimate("a larger N_unique is not shown to raise the chance of escape")
        middle = float(compute_log_boundary(best[0], best[1], best[2], level))
        if not math.log(sizes.min()) <= middle <= math.log(sizes.max()):
            side = "above" if middle > math.log(sizes.max()) else "below"
            raise CannotEstimate(f"it lies {side} every N_unique tested")
        return exponentiate(estimate_cautiously(middle, np.array([1, middle, math.log(level)]) / best[1]))

    boundaries = {level: find_boundary(level) for level in np.unique(exposures).tolist()}
    unpenalised = estimator(_fit)(design, escaped, best, penalised=False)
    published = (float(unpenalised[0][1]), float(unpenalised[0][2])) if isinstance(unpenalised, tuple) else unpenalised
    return EscapeModel(float(best[0]), log_n, log_exposure, boundaries, published)


def _fit(
    design: Float[np.ndarray, "cell 3"], escaped: Float[np.ndarray, "seed cell"], start: np.ndarray, *, penalised: bool
) -> tuple[Float[np.ndarray, "3"], Float[np.ndarray, "3 3"]]:
    """The coefficients and their covariance, by Fisher scoring."""
    hits, runs, fit = np.nansum(escaped, axis=0), np.isfinite(escaped).sum(axis=0), start
    if np.linalg.matrix_rank(design[runs > 0], tol=1e-2) < 3:
        raise CannotEstimate("N_unique and exposure do not vary apart from each other")
    for _ in range(500):
        chance = expit(design @ fit)
        weights = runs * chance * (1 - chance)
        information = design.T * weights @ design
        if np.linalg.cond(information) > 1e12:
            break
        covariance = np.linalg.inv(information)
        leverage = weights * ((design @ covariance) * design).sum(axis=1) if penalised else 0
        score = design.T @ (hits - runs * chance + leverage * (0.5 - chance))
        # The penalty acts as `leverage` more runs in each cell. Counting them keeps the steps from overshooting.
        step = np.linalg.solve(design.T * (weights + leverage * chance * (1 - chance)) @ design, score)
        move = np.abs(design @ step).max()
        if move < 1e-8:
            return fit, covariance
        fit = fit + step * min(1, 3 / move)
    raise CannotEstimate(
        "a line separates the cells that escape from those that do not, so the coefficients have no bound"
    )
