"""Power laws with a floor: error = A x^alpha + E, by least squares with A and E not negative."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from cganalysis.stats.estimates import ALPHA, CannotEstimate, Estimate, Interval, Maybe, NotEstimable, estimator
from cganalysis.stats.samples import exceeds_rounding

MIN_LEVELS = 4
MIN_SEEDS = 3
_STEEPNESS = np.geomspace(0.01, 40, 48)
RATES = np.concatenate([-_STEEPNESS[::-1], [0], _STEEPNESS])
"""The exponents that are searched, times the range of log x. Given one, A and E are a linear problem."""

PerRun = Float[np.ndarray, " run"]


@dataclass(frozen=True)
class PowerLaw:
    """The fitted law: error = scale * x ^ exponent + floor."""

    exponent: Estimate
    scale: float
    floor: float
    rmse: float

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Return the fitted error at each `x`."""
        return self.scale * np.asarray(x, float) ** self.exponent.value + self.floor


class Fit(NamedTuple):
    """error = height exp(rate u) + floor, where u is log x moved and stretched to span -1/2 to 1/2."""

    rate: float
    height: float
    floor: float
    centre: float
    span: float

    def at(self, logs: np.ndarray) -> np.ndarray:
        return self.height * np.exp(np.minimum(self.rate * (logs - self.centre) / self.span, 100)) + self.floor


@estimator
def power_law(x: ArrayLike, error: ArrayLike, seeds: ArrayLike | None = None) -> PowerLaw:
    """Fit a power law with a floor to each run's `x` and `error`. `seeds` holds each run's seed.

    The exponent's interval holds every value that a t test over the seeds does not reject. That allows for a floor that
    trades off against the exponent, for noise that changes with x, and for runs that share a seed. With fewer than
    three seeds, each run counts as independent.
    """
    logs, error = take_logarithms(x), np.asarray(error, float)
    levels = len(np.unique(logs))
    if levels < MIN_LEVELS:
        raise CannotEstimate(f"a power law with a floor needs {MIN_LEVELS} different values, and there are {levels}")
    if not (np.isfinite(error) & (error >= 0)).all():
        raise CannotEstimate("some errors are missing or negative")
    if not exceeds_rounding(error.std(), error):
        raise CannotEstimate("the error is the same in every run")
    fit = fit_least_squares(logs, error)
    exponent = fit.rate / fit.span
    groups = np.unique(np.asarray(seeds), return_inverse=True)[1] if seeds is not None else np.zeros(len(logs), int)
    by_seed = groups.max() + 1 >= MIN_SEEDS
    if by_seed:
        df = int(groups.max())
    else:
        groups, df = np.arange(len(logs)), len(logs) - 3
    test = _ScoreTest((logs - fit.centre) / fit.span, error, groups, float(stdtrit(df, 1 - ALPHA / 2)))
    rmse = math.sqrt(np.mean((fit.at(logs) - error) ** 2))
    interval: Maybe[Interval] = NotEstimable("the law fits exactly, so there is no estimate of the noise")
    if rmse > 1e-6 * error.std():
        if by_seed and test.excess(0) < 0:
            raise CannotEstimate("the error shows no clear trend")
        interval = test.interval(fit)
    if abs(fit.rate) >= RATES[-1] or abs(exponent * fit.centre) > 600:
        raise CannotEstimate("the error changes in one step, as no power law does")
    method = "score test over seeds" if by_seed else "score test over runs"
    asymmetric = NotEstimable("the interval is not symmetric")
    estimate = Estimate(exponent, int(groups.max()) + 1, method, interval, asymmetric, asymmetric, float(df))
    return PowerLaw(estimate, fit.height * math.exp(-exponent * fit.centre), fit.floor, rmse)


def take_logarithms(x: ArrayLike) -> PerRun:
    """Return the logarithm of an axis, or stop the calling `estimator` if the axis cannot be used."""
    values = np.asarray(x, float)
    if not np.isfinite(values).all():
        raise CannotEstimate("some runs have no value of it")
    if (values <= 0).any():
        raise CannotEstimate("it is zero or negative in some runs, and so has no logarithm")
    if not exceeds_rounding(np.ptp(values), values):
        raise CannotEstimate(f"it is {values[0]:.4g} in every run")
    return np.log(values)


def fit_least_squares(logs: PerRun, error: PerRun) -> Fit:
    """Search the exponent on a grid, which is refined around the best point eight times."""
    centre, span = float(logs.max() + logs.min()) / 2, float(np.ptp(logs))
    u, rates = (logs - centre) / span, RATES
    for _ in range(8):
        heights, floors, residuals = _profile(u, error, rates)
        best = int(np.einsum("ij,ij->i", residuals, residuals).argmin())
        fit = Fit(float(rates[best]), float(heights[best]), float(floors[best]), centre, span)
        rates = np.linspace(rates[max(best - 1, 0)], rates[min(best + 1, len(rates) - 1)], 25)
    return fit


def _profile(
    u: PerRun, error: PerRun, rates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Float[np.ndarray, "rate run"]]:
    """For each rate, the best height and floor, and the residuals."""
    powers = np.exp(rates[:, None] * u)
    means = powers.mean(axis=1)
    centred = powers - means[:, None]
    heights = np.maximum(centred @ error / np.maximum((centred**2).sum(axis=1), 1e-300), 0)
    floors = error.mean() - heights * means
    floor_is_zero = (floors < 0) | (abs(rates) < 1e-9)
    heights = np.where(floor_is_zero, powers @ error / (powers**2).sum(axis=1), heights)
    floors = np.where(floor_is_zero, 0, floors)
    return heights, floors, error - heights[:, None] * powers - floors[:, None]


class _ScoreTest(NamedTuple):
    u: PerRun
    error: PerRun
    groups: np.ndarray
    critical: float

    def excess(self, rate: float) -> float:
        """Positive if the groups agree that the residuals at this rate lean towards another."""
        _, (floor,), (residuals,) = _profile(self.u, self.error, np.array([rate]))
        powers = np.exp(rate * self.u)
        fitted = np.linalg.qr(np.column_stack([powers, np.ones(len(powers))] if floor else [powers]))[0]
        derivative = powers * self.u
        scores = np.bincount(self.groups, residuals * (derivative - fitted @ (fitted.T @ derivative)))
        return float(abs(scores.mean()) - self.critical * scores.std(ddof=1) / math.sqrt(len(scores)))

    def interval(self, fit: Fit) -> Maybe[Interval]:
        if self.excess(fit.rate) >= 0:
            return NotEstimable("the seeds differ too little to estimate the noise")
        ends = []
        for outward in (RATES[fit.rate > RATES][::-1], RATES[fit.rate < RATES]):
            rates = [fit.rate, *outward]
            last = next((index for index, rate in enumerate(rates) if self.excess(rate) > 0), None)
            if last is None:
                return NotEstimable("the data allow an exponent of any size")
            ends.append(scipy.optimize.brentq(self.excess, rates[last - 1], rates[last], xtol=1e-7) / fit.span)
        return Interval(*ends)
