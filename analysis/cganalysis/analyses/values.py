"""Numbers as they go into a finding or a table."""

import math
from dataclasses import dataclass, replace
from typing import Any

from cganalysis.analyses import estimating
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import ALPHA
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

MINUS = "\N{MINUS SIGN}"
MAX_DECIMALS = 6
WITH_SAMPLING = "with the sample's noise"


@dataclass(frozen=True)
class Value:
    """A number, with its 95% interval if it has one. A proportion is given as a fraction."""

    value: float
    low: float | None = None
    high: float | None = None
    percent: bool = False
    signed: bool = False
    """Whether it is a difference, which for proportions is in points."""
    caveat: str = ""
    """Why there is no interval."""
    digits: int | None = None
    """The decimals to show. By default, as many as it takes to tell the numbers apart."""
    boundary: float | None = None
    """A difference's verdict turns on whether its interval reaches plus or minus this, so no end is rounded to it."""
    with_sampling: tuple[float, float] | None = None
    """A second interval, which adds the noise of having scored a sample of the evaluation set."""

    @property
    def unit(self) -> str:
        if not self.percent:
            return ""
        return "points" if self.signed else "%"

    @property
    def numbers(self) -> list[float]:
        """The value and any interval, in its unit."""
        return [(100 if self.percent else 1) * x for x in (self.value, self.low, self.high) if x is not None]

    @property
    def decimals(self) -> int:
        if self.digits is not None:
            return self.digits
        decimals = self._usual_decimals()
        if self.boundary is None:
            return decimals
        boundary = (100 if self.percent else 1) * self.boundary
        ends = [abs(end) for end in self.numbers[1:] if abs(end) != boundary]
        while decimals < MAX_DECIMALS and any(round(end, decimals) == round(boundary, decimals) for end in ends):
            decimals += 1
        return decimals

    def _usual_decimals(self) -> int:
        found = self.numbers
        size, width = max(map(abs, found)), max(found) - min(found)
        if self.percent and not 0 < size < 0.05:
            return 2 if 0 < width < 0.2 or 0 < size < 0.5 else 1
        significant_digits = 2 if size < 0.1 else 3
        exponent = math.floor(math.log10(size)) if 0 < size < math.inf else 0
        return min(max(significant_digits - 1 - exponent, 0), MAX_DECIMALS)

    @property
    def parts(self) -> tuple[str, str]:
        """The value and the interval as text, without the unit."""
        texts = [_add_sign(f"{x:,.{self.decimals}f}", self.signed) for x in self.numbers]
        return texts[0], f"[{texts[1]}, {texts[2]}]" if texts[1:] else ""

    @property
    def bare(self) -> str:
        """The value and its unit, without the interval."""
        return self.parts[0] + {"%": "%", "points": " points", "": ""}[self.unit]

    @property
    def second(self) -> "Value | None":
        """The same value with its second interval, if it has one."""
        if self.with_sampling is None:
            return None
        return replace(self, low=self.with_sampling[0], high=self.with_sampling[1], with_sampling=None)

    def __str__(self) -> str:
        text = f"{self.bare} {self.parts[1]}".strip()
        return f"{text} ({self.second.parts[1]} {WITH_SAMPLING})" if self.second else text


@dataclass(frozen=True)
class P:
    """A p value."""

    value: float
    exact: bool = False
    """Whether to show three significant digits, however small it is."""

    def __str__(self) -> str:
        if self.value < (1e-15 if self.exact else 0.001):
            return "< 1e-15" if self.exact else "< 0.001"
        text = f"{self.value:.3g}" if self.exact else f"{self.value:.3f}"
        return f"< {ALPHA}" if self.value < ALPHA <= float(text) else text

    @property
    def clause(self) -> str:
        return f"p {self}" if str(self).startswith("<") else f"p = {self}"


def part(result: Any, *fields: str) -> Any:
    """Follow fields into a statistic's result. The first `NotEstimable` on the way stands for all that is below it."""
    for name in fields:
        result = result if isinstance(result, NotEstimable) else getattr(result, name)
    return result


def value(found: Maybe[Estimate | float], *, percent: bool = False, signed: bool = False) -> Maybe[Value]:
    """Turn an estimate or a number into a `Value`. A `NotEstimable` passes through, here and in the functions below."""
    if isinstance(found, NotEstimable):
        return found
    if not isinstance(found, Estimate):
        return Value(found, percent=percent, signed=signed)
    if isinstance(found.interval, NotEstimable):
        return Value(found.value, percent=percent, signed=signed, caveat=f"The interval is {found.interval}")
    shown = Value(found.value, *found.interval, percent=percent, signed=signed, boundary=0 if signed else None)
    return replace(shown, with_sampling=found.interval_with_sampling)


def percent(proportion: Maybe[Estimate | float]) -> Maybe[Value]:
    return value(proportion, percent=True)


def points(difference_of_proportions: Maybe[Estimate | float]) -> Maybe[Value]:
    return value(difference_of_proportions, percent=True, signed=True)


def score(found: Maybe[Estimate | float], metric: Metric) -> Maybe[Value]:
    return value(found, percent=metric.is_share)


def difference(found: Maybe[Estimate], metric: Metric) -> Maybe[Value]:
    return value(found, percent=metric.is_share, signed=True)


def cell_mean(cell: Runs, metric: Metric) -> Maybe[Value]:
    """The mean over a cell's seeds, with its 95% interval."""
    return score(estimating.mean(cell, metric) or NotEstimable(explain_missing(cell, metric.name)), metric)


def p_value(p: Maybe[float]) -> Maybe[P]:
    return p if isinstance(p, NotEstimable) else P(p)


def p_values(p: Maybe[float], family: Family, name: str = "p") -> dict[str, Maybe[P]]:
    """A test's columns in a table: its p, and beside it Holm's if the test is one of several that were declared."""
    if family.size < 2 or family.exploratory:
        return {name: p_value(p)}
    return {name: p_value(p), f"Holm {name}": p_value(family.corrected(p))}


def quoted(published: float, *, percent: bool, signed: bool = False) -> Value:
    """A published number, with the digits that it was given with."""
    digits = len(f"{published * (100 if percent else 1):.8f}".rstrip("0").partition(".")[2])
    return Value(published, percent=percent, signed=signed, digits=digits)


def _add_sign(text: str, plus: bool) -> str:
    """Give a number's text a true minus sign, or if asked a plus sign. Zero has neither."""
    if not text.strip("-0."):
        return text.removeprefix("-")
    if text.startswith("-"):
        return MINUS + text[1:]
    return f"+{text}" if plus else text
