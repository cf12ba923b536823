"""What the statistics return: an estimate with its interval, or the reason that there is none.

A result that the data cannot give is a `NotEstimable`, which is falsy. So `found and found.p` is the p, or else the
reason that there is none. Inside a function marked `@estimator`, `require` and `CannotEstimate` return one early.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import wraps
from typing import Any, Literal, NamedTuple, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
ROUNDING = 1e-12
"""Relative to the values, a spread below this is floating-point error, not noise between seeds."""

T = TypeVar("T")
AnEstimate = TypeVar("AnEstimate", bound="Estimate")
P = ParamSpec("P")


@dataclass(frozen=True)
class NotEstimable:
    """Stands for a result, or a field of one, that the data cannot give. It is falsy."""

    reason: str

    def __bool__(self) -> Literal[False]:
        return False

    def __str__(self) -> str:
        return f"not estimable, because {self.reason}"


Maybe: TypeAlias = T | NotEstimable

ONE_SEED = NotEstimable("one seed says nothing about the noise between seeds")
NO_VARIANCE = NotEstimable("nothing varies between seeds, so there is no estimate of the noise")


class CannotEstimate(Exception):
    """Stops an `estimator`, which returns the message as the reason of a `NotEstimable`."""


def estimator(function: Callable[P, T]) -> Callable[P, Maybe[T]]:
    """Make a function return a `NotEstimable` where it raises `CannotEstimate`."""

    @wraps(function)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> Maybe[T]:
        try:
            return function(*arguments, **keywords)
        except CannotEstimate as stop:
            return NotEstimable(str(stop))

    return guarded


def require(result: Maybe[T]) -> T:
    """Return the result, or stop the calling `estimator` with the reason that there is none."""
    if isinstance(result, NotEstimable):
        raise CannotEstimate(result.reason)
    return result


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """A value, with its uncertainty over seeds. `method` names how the interval was found."""

    value: float
    n: int
    """The fewest seeds in any cell that the estimate draws on."""
    method: str
    interval: Maybe[Interval]
    """The 95% confidence interval."""
    p: Maybe[float]
    """Two-sided, against zero."""
    se: Maybe[float]
    df: Maybe[float]
    interval_with_sampling: Interval | None = field(default=None, kw_only=True, metadata={"optional": True})
    """A second 95% interval, which adds the noise of having scored only a sample of the evaluation set."""
    bounds: Interval | None = field(default=None, kw_only=True, repr=False)
    """The range that the quantity must lie in, if that is known. Every interval is clipped to it."""

    def half_width(self, level: float = 1 - ALPHA) -> float:
        """Return t's quantile times the standard error. Like `require`, it stops an estimator if there is none."""
        return float(stdtrit(require(self.df), (1 + level) / 2)) * require(self.se)

    def interval_at(self, level: float) -> Interval:
        """Return the interval at another level of confidence."""
        return self.interval_for(self.half_width(level))

    def interval_for(self, half_width: float) -> Interval:
        """Return the interval for a quantile times a standard error."""
        return self._clip(Interval(self.value - half_width, self.value + half_width))

    def within(self, least: float, most: float) -> Self:
        """Return the estimate of a quantity that cannot lie beyond these limits."""
        bounded = replace(self, bounds=Interval(float(least), float(most)))
        return replace(bounded, interval=self.interval and bounded._clip(self.interval))

    def _clip(self, interval: Interval) -> Interval:
        if self.bounds is None:
            return interval
        return Interval(max(interval.low, self.bounds.low), min(interval.high, self.bounds.high))

    def one_sided_p(self, bound: float, side: int) -> float:
        """Return the p of the null hypothesis that the value is at least `bound` (side 1), or at most it (side -1)."""
        return float(stdtr(require(self.df), side * (self.value - bound) / require(self.se)))

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies on one side of zero, and otherwise 0."""
        if isinstance(self.interval, NotEstimable):
            return 0
        if self.interval.low > 0:
            return 1
        return -1 if self.interval.high < 0 else 0


def make_t_estimate(value: float, se: float, df: float, n: int, method: str) -> Estimate:
    """Return an estimate with Student's interval and p."""
    value, se, df = float(value), float(se), float(df)
    half = float(stdtrit(df, 1 - ALPHA / 2)) * se
    p = float(2 * stdtr(df, -abs(value) / se))
    return Estimate(value, n, method, Interval(value - half, value + half), p, se, df)


def make_point_estimate(value: float, n: int, method: str, why: NotEstimable) -> Estimate:
    """Return an estimate that has no interval, p, standard error or degrees of freedom, for the reason `why`."""
    return Estimate(float(value), n, method, why, why, why, why)


def exponentiate(estimate: Estimate) -> Estimate:
    """Turn an estimate of a natural logarithm into an estimate of the quantity itself."""
    on_logs = NotEstimable("the interval is on a log scale")
    interval = estimate.interval
    if isinstance(interval, Interval):
        wide = interval.high - interval.low > math.log(1e6)
        unbounded = NotEstimable("the interval spans more than six orders of magnitude")
        interval = unbounded if wide else Interval(math.exp(interval.low), math.exp(interval.high))
    return Estimate(math.exp(estimate.value), estimate.n, estimate.method, interval, on_logs, on_logs, estimate.df)


def plain(result: Any) -> Any:
    """Convert any result to JSON's types. What is not estimable becomes `{"not_estimable": reason}`.

    A field with `repr=False` is internal, and is left out. So is one that is marked `optional`, if it is None.
    """
    if isinstance(result, NotEstimable):
        return {"not_estimable": result.reason}
    if is_dataclass(result):
        converted = {}
        for each in fields(result):
            value = getattr(result, each.name)
            is_absent = value is None and "optional" in each.metadata
            if each.repr and not is_absent:
                converted[each.name] = plain(value)
        return converted
    if isinstance(result, Mapping):
        return {label(key): plain(value) for key, value in result.items()}
    if isinstance(result, tuple | list | np.ndarray):
        return [plain(value) for value in result]
    return result.item() if isinstance(result, np.generic) else result


def label(level: Any) -> str:
    """Return a factor's level, or a cell's tuple of them, as text."""
    if isinstance(level, tuple):
        return ", ".join(map(label, level))
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)
