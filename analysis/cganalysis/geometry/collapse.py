"""Curve collapse: against which axis does one curve predict the runs that it was not fitted to?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cganalysis.geometry.powerlaw import MIN_SEEDS, PerRun, fit_least_squares, take_logarithms
from cganalysis.stats import Estimate, Interval, Maybe, NotEstimable, jackknife
from cganalysis.stats.estimates import CannotEstimate, estimator, exponentiate, make_point_estimate
from cganalysis.stats.samples import exceeds_rounding

MARGIN = 2
"""Curves collapse if their held-out error is less than this many times the noise between seeds."""
MAX_BLOCKS = 10
"""The jackknife leaves out one block of seeds at a time."""

Verdict = Literal["collapse", "no collapse", "inconclusive"]


@dataclass(frozen=True)
class Predictor:
    """How well one axis predicts the errors of held-out runs."""

    rmse: Estimate
    behind: Maybe[Estimate]
    """Its RMSE minus the best predictor's."""
    gain: Estimate
    """The RMSE of predicting a constant, minus its own."""
    over_noise: Maybe[Estimate]
    """Its RMSE over the standard deviation between a cell's seeds."""
    verdict: Maybe[Verdict]
    p: Maybe[float]
    """Of `over_noise` against the margin, two-sided."""


@dataclass(frozen=True)
class Collapse:
    predictors: dict[str, Maybe[Predictor]]
    """The best first."""
    constant: Estimate
    """The RMSE of predicting the other runs' mean."""
    held_out: Literal["curve", "cell"]

    @property
    def ranked(self) -> dict[str, Predictor]:
        return {name: found for name, found in self.predictors.items() if isinstance(found, Predictor)}


@estimator
def collapse(
    axes: Mapping[str, ArrayLike], error: ArrayLike, cells: ArrayLike, curves: ArrayLike, seeds: ArrayLike
) -> Collapse:
    """Rank the `axes` by how well they predict the `error` of held-out runs. Each array has a value for each run.

    `cells`, `curves` and `seeds` label the runs. Each curve is held out in turn, or each cell if there is one curve.
    With the radii under several distances as the axes, this is the metric ablation. The intervals are over seeds.
    """
    errors = np.asarray(error, float)
    cell, curve, seed = (np.unique(np.asarray(labels), return_inverse=True)[1] for labels in (cells, curves, seeds))
    if cell.max() < 3:
        raise CannotEstimate(f"holding runs out needs four cells, and there are {cell.max() + 1}")
    if not exceeds_rounding(errors.std(), errors):
        raise CannotEstimate("the error is the same in every run")
    logs = {name: estimator(take_logarithms)(x) for name, x in axes.items()}
    usable = {name: values for name, values in logs.items() if not isinstance(values, NotEstimable)}
    several_curves = curve.max() > 0
    folds = curve if several_curves else cell
    blocks = seed % MAX_BLOCKS

    def measure_rmses(kept: np.ndarray) -> np.ndarray:
        """Of each axis, and last of the constant."""
        if len(np.unique(folds[kept])) < 2:
            raise CannotEstimate("nothing is left to predict from")
        constant_axis = np.zeros_like(errors)
        return np.array(
            [_cross_validate(x[kept], errors[kept], folds[kept]) for x in [*usable.values(), constant_axis]]
        )

    order = np.argsort(measure_rmses(np.ones(len(errors), bool))[:-1], kind="stable")

    def measure(kept_blocks: np.ndarray) -> np.ndarray:
        """Four for each axis, best first: its RMSE, `behind`, `gain` and log `over_noise`. Last, the constant's."""
        kept = np.isin(blocks, kept_blocks)
        found = measure_rmses(kept)
        own = found[order]
        ratios = np.log(np.maximum(own, 1e-300) / measure_seed_noise(errors[kept], cell[kept]))
        # An axis and a power of it differ by rounding alone, and must tie.
        gaps = np.round(own - own[:1], 6)
        return np.append(np.column_stack([own, gaps, found[-1] - own, ratios]), found[-1])

    count = blocks.max() + 1
    if count >= MIN_SEEDS:
        *estimates, constant = jackknife(measure, np.arange(count))
    else:
        why = NotEstimable(f"an interval needs {MIN_SEEDS} seeds")
        *estimates, constant = (make_point_estimate(x, int(count), "held out", why) for x in measure(np.arange(count)))
    predictors: dict[str, Maybe[Predictor]] = {}
    for place, index in enumerate(order):
        behind: Maybe[Estimate]
        rmse, behind, gain, log_ratio = estimates[4 * place : 4 * place + 4]
        ratio = exponentiate(log_ratio) if np.isfinite(log_ratio.value) else NotEstimable("no cell's seeds differ")
        verdict = _judge(ratio, gain) if several_curves else NotEstimable("there is only one curve")
        if place == 0:
            behind = NotEstimable("it is the best")
        predictors[list(usable)[index]] = Predictor(rmse, behind, gain, ratio, verdict, _test_against_margin(log_ratio))
    predictors |= {name: why for name, why in logs.items() if isinstance(why, NotEstimable)}
    return Collapse(predictors, constant, "curve" if several_curves else "cell")


def _cross_validate(logs: PerRun, error: PerRun, folds: np.ndarray) -> float:
    misses = []
    for fold in np.unique(folds):
        out = folds == fold
        misses.append(np.clip(_predict(logs[~out], error[~out], logs[out]), 0, max(1, error.max())) - error[out])
    return float(np.sqrt(np.mean(np.concatenate(misses) ** 2)))


def _predict(logs: PerRun, error: PerRun, wanted: PerRun) -> PerRun:
    """Predict from the best monotone curve, so that no axis wins by suiting a formula.

    Between its points and past its ends, it bends as the best power law does.
    """
    levels, places, counts = np.unique(logs, return_inverse=True, return_counts=True)
    means = np.bincount(places, error) / counts
    fits = [scipy.optimize.isotonic_regression(means, weights=counts, increasing=rising).x for rising in (False, True)]
    predicted = np.interp(wanted, levels, min(fits, key=lambda fit: counts @ (fit - means) ** 2))
    if len(levels) < 3 or np.isin(wanted, levels).all():
        return predicted
    law = fit_least_squares(logs, error)
    return predicted + law.at(wanted) - np.interp(wanted, levels, law.at(levels))


def measure_seed_noise(error: PerRun, cells: np.ndarray) -> float:
    """The pooled standard deviation within cells, or NaN if there is none."""
    places = np.unique(cells, return_inverse=True)[1]
    deviations = error - (np.bincount(places, error) / np.bincount(places))[places]
    if not exceeds_rounding(deviations.std(), error):
        return np.nan
    return np.sqrt(deviations @ deviations / (len(error) - places.max() - 1))


@estimator
def _test_against_margin(log_ratio: Estimate) -> float:
    return 2 * min(log_ratio.one_sided_p(np.log(MARGIN), side) for side in (1, -1))


def _judge(over_noise: Maybe[Estimate], gain: Estimate) -> Maybe[Verdict]:
    """A collapse must also beat a constant, which would pass too where noise swamps everything."""
    interval = over_noise if isinstance(over_noise, NotEstimable) else over_noise.interval
    if not isinstance(interval, Interval):
        return interval
    if interval.low > MARGIN:
        return "no collapse"
    return "collapse" if interval.high < MARGIN and gain.sign > 0 else "inconclusive"
