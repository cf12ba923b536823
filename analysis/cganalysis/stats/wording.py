"""Numbers as text."""

import math
from typing import Literal

from cganalysis.stats.estimates import Estimate, Interval, Maybe, NotEstimable

Unit = Literal["", "%", "pp"]
"""A plain number, a fraction shown in percent, or a difference of fractions in percentage points."""


def number(value: float, unit: Unit = "") -> str:
    """With three significant digits or so, and a sign if it is a difference."""
    value = round(value * (100 if unit else 1), 10) + 0.0
    decimals = 2 if not value else max(2 - math.floor(math.log10(abs(value))), 0)
    if unit:
        decimals = max(decimals - 1, 2)
    return f"{value:{'+' * (unit == 'pp')}.{decimals}f}"


def quantity(value: float, unit: Unit = "") -> str:
    return number(value, unit) + {"": "", "%": "%", "pp": " pp"}[unit]


def span(interval: Interval, unit: Unit = "") -> str:
    return f"{number(interval.low, unit)} to {number(interval.high, unit)}"


def with_interval(estimate: Maybe[Estimate], unit: Unit = "") -> str:
    if isinstance(estimate, NotEstimable):
        return str(estimate)
    if isinstance(estimate.interval, NotEstimable):
        return f"{quantity(estimate.value, unit)} (its interval is {estimate.interval})"
    return f"{quantity(estimate.value, unit)} (95% CI {span(estimate.interval, unit)})"


def p_value(p: float) -> str:
    """With its relation, such as `= 0.031`."""
    return "< 1e-15" if p < 1e-15 else f"= {p:.3g}"
