"""How a score rises with a dose such as N_unique, and the dose that a target score needs."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float
from scipy.special import expit

from cganalysis.stats.contrasts import Mean, combination, mean
from cganalysis.stats.estimates import (
    ALPHA,
    CannotEstimate,
    Estimate,
    Maybe,
    NotEstimable,
    estimator,
    exponentiate,
    label,
    require,
)
from cganalysis.stats.intervals import DEFAULT_EXAMPLES, is_proportion
from cganalysis.stats.resampling import Spearman, jackknife, spearman
from cganalysis.stats.samples import average_cells, by_seed, exceeds_rounding, read_doses

LEVELLED = 0.85
"""The fraction of its ceiling that the curve must reach among the tested doses."""


@dataclass(frozen=True)
class Logistic:
    """score = ceiling / (1 + exp(-steepness * log10(dose / inflection))), fitted to the cell means."""

    ceiling: Estimate
    inflection: Estimate
    steepness: Estimate
    r_squared: float
    rmse: float

    def predict(self, dose: float | np.ndarray) -> np.ndarray:
        """Return the fitted score at a dose, or at each of an array of doses."""
        return self.ceiling.value * expit(self.steepness.value * np.log10(dose / self.inflection.value))


@dataclass(frozen=True)
class DoseResponse:
    """The mean score at each dose, two tests of a trend, and a logistic curve."""

    means: dict[float, Mean]
    slope: Maybe[Estimate]
    """Each seed's slope of the score on ln dose, with a t interval over seeds. This is the test of a trend."""
    spearman: Maybe[Spearman]
    """Between the dose and the cell means, as Henry (2026) reports it. Its p is too small when manifests are nested."""
    logistic: Maybe[Logistic]


@dataclass(frozen=True)
class Requirement:
    """The dose that a target score needs. The target must also be met at every larger tested dose."""

    target: float
    attested: Maybe[float]
    """The least tested dose whose mean reaches the target."""
    interpolated: Maybe[float]
    """Where the means cross it, on a straight line in log dose."""
    assured: Maybe[float]
    """The least tested dose whose mean is above the target with 95% confidence."""


@estimator
def dose_response(
    frame: pd.DataFrame,
    metric: str,
    dose: str = "n_unique",
    *,
    share: bool | None = None,
    examples: float = DEFAULT_EXAMPLES,
) -> DoseResponse:
    """Describe how the column `metric` of a table of runs changes with the column `dose`.

    A dose of zero has a mean and a rank, but is left out of the slope and the curve, whose axis is logarithmic.
    """
    table = require(by_seed(frame, metric, [dose]))
    share = is_proportion([table.to_numpy()], share)
    means = _estimate_means(table, share, examples)
    ranked = spearman(list(means), [cell.value for cell in means.values()])
    positive = table.loc[:, table.columns != 0]
    return DoseResponse(means, _estimate_slope(positive, share, examples), ranked, _fit_logistic(positive, share))


@estimator
def dose_needed(
    frame: pd.DataFrame,
    metric: str,
    target: float,
    dose: str = "n_unique",
    *,
    share: bool | None = None,
    examples: float = DEFAULT_EXAMPLES,
) -> Requirement:
    """Return the dose at which the column `metric` of a table of runs rises to `target`, without extrapolating."""
    table = require(by_seed(frame, metric, [dose]))
    means = _estimate_means(table, is_proportion([table.to_numpy()], share), examples)
    levels, cells = list(means), list(means.values())
    reached = find_true_from([cell.value >= target or math.isclose(cell.value, target) for cell in cells])
    if reached is None:
        why = NotEstimable(f"the mean falls short of it at the largest {dose} tested, {label(levels[-1])}")
        return Requirement(target, why, why, why)
    crossing: Maybe[float] = NotEstimable(f"it is met at the smallest positive {dose} tested, so less may do")
    if reached and levels[reached - 1] > 0:
        between = slice(reached - 1, reached + 1)
        crossing = math.exp(np.interp(target, [cell.value for cell in cells[between]], np.log(levels[between])))
    bounds = [_find_lower_bound(cell) for cell in cells]
    sure = find_true_from([not isinstance(bound, NotEstimable) and bound >= target for bound in bounds])
    unsure = NotEstimable(f"the seeds leave it in doubt even at the largest {dose} tested")
    if isinstance(bounds[-1], NotEstimable):
        unsure = bounds[-1]
    return Requirement(target, levels[reached], crossing, unsure if sure is None else levels[sure])


def find_true_from(holds: list[bool]) -> int | None:
    """Return the first index from which every value is true, or None if the last is false."""
    start = max((place + 1 for place, held in enumerate(holds) if not held), default=0)
    return start if start < len(holds) else None


def _estimate_means(table: pd.DataFrame, share: bool, examples: float) -> dict[float, Mean]:
    if not pd.api.types.is_numeric_dtype(table.columns):
        raise CannotEstimate(f"{table.columns.name} is not a number in every run")
    cells = zip(table.columns, table.to_numpy().T, strict=True)
    return {float(level): require(mean(scores, share=share, examples=examples)) for level, scores in cells}


@estimator
def _find_lower_bound(cell: Mean) -> float:
    return cell.interval_at(1 - 2 * ALPHA).low


@estimator
def _estimate_slope(table: pd.DataFrame, share: bool, examples: float) -> Estimate:
    if table.shape[1] < 2:
        raise CannotEstimate(f"there are fewer than two positive levels of {table.columns.name}")
    x, scores = np.log(read_doses(table.columns)), table.to_numpy()
    x = x - x.mean()
    cells_share_seeds = bool(np.isfinite(scores).sum(axis=1).max() > 1)
    return require(combination(list(scores.T), x / (x @ x), paired=cells_share_seeds, share=share, examples=examples))


@estimator
def _fit_logistic(table: pd.DataFrame, share: bool) -> Logistic:
    if table.shape[1] < 4:
        raise CannotEstimate(f"the curve's three parameters need at least four positive levels of {table.columns.name}")
    x, scores = np.log(read_doses(table.columns)), table.to_numpy()
    y = average_cells(scores)
    if not exceeds_rounding(np.ptp(y), y):
        raise CannotEstimate("the mean score is the same at every level")
    if np.polyfit(x, y, 1)[0] <= 0 or y.min() < 0:
        raise CannotEstimate("the scores do not rise from zero as the dose grows")
    unit = y.max()
    best = _fit(x, y / unit, _search_start(x, y / unit))
    height, midpoint, rate = best
    if expit(rate * (x[-1] - midpoint)) < LEVELLED:
        raise CannotEstimate(f"the scores are still rising at the largest {table.columns.name} tested")
    if midpoint < x[0]:
        raise CannotEstimate(f"the scores are past their steepest at the smallest {table.columns.name} tested")
    if share and unit * height > 1:
        raise CannotEstimate("the fitted ceiling is above 100%")
    in_units = np.array([unit, 1, math.log(10)])
    ceiling, middle, steepness = jackknife(lambda rows: _fit(x, average_cells(rows) / unit, best) * in_units, scores)
    n = int(np.isfinite(scores).sum(axis=0).min())
    residuals = y - unit * height * expit(rate * (x - midpoint))
    mean_square = float(np.mean(residuals**2))
    r_squared, rmse = float(1 - mean_square / y.var()), math.sqrt(mean_square)
    ceiling = ceiling.within(0, 1) if share else ceiling
    inflection = exponentiate(replace(middle, n=n))
    return Logistic(replace(ceiling, n=n), inflection, replace(steepness, n=n), r_squared, rmse)


def _search_start(x: Float[np.ndarray, " level"], y: Float[np.ndarray, " level"]) -> Float[np.ndarray, "3"]:
    """The best point of a coarse grid, which keeps the fit from a local minimum."""
    middles, slopes = np.meshgrid(np.linspace(x[0], x[-1], 21), np.geomspace(1, 30, 12) / np.ptp(x))
    shapes = expit(slopes.reshape(-1, 1) * (x - middles.reshape(-1, 1)))
    ceilings = shapes @ y / (shapes**2).sum(axis=1)
    best = ((ceilings[:, None] * shapes - y) ** 2).sum(axis=1).argmin()
    return np.array([ceilings[best], middles.flat[best], slopes.flat[best]])


def _fit(x: np.ndarray, y: np.ndarray, start: Float[np.ndarray, "3"]) -> Float[np.ndarray, "3"]:
    """Return the least-squares ceiling, midpoint and slope of a logistic curve."""

    def residuals(fit: np.ndarray) -> np.ndarray:
        height, midpoint, rate = fit
        return height * expit(rate * (x - midpoint)) - y

    def jacobian(fit: np.ndarray) -> np.ndarray:
        height, midpoint, rate = fit
        shape = expit(rate * (x - midpoint))
        derivative = height * shape * (1 - shape)
        return np.column_stack([shape, -derivative * rate, derivative * (x - midpoint)])

    found, *_, status = scipy.optimize.leastsq(residuals, start, (), jacobian, full_output=True, ftol=1e-13, xtol=1e-13)
    ran_out_of_steps = status == 5
    if ran_out_of_steps and found[1] > x[-1]:  # The ceiling grows without end.
        raise CannotEstimate("the scores are still rising fast at the largest dose tested")
    if ran_out_of_steps or np.linalg.cond(jacobian(found)) > 1e6:
        raise CannotEstimate("too few of the tested doses lie on the rising part of the curve")
    return found
