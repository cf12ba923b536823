"""Numbers and p values for display: each knows its unit and how to round itself, in a sentence or in a table."""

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
UNIT_SUFFIXES = {"%": "%", "points": " points", "": ""}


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
    """Zero or the equivalence margin. A verdict turns on which side of it the interval ends, so enough decimals are
    shown that neither end rounds to plus or minus this."""
    with_sampling: tuple[float, float] | None = None
    """A second 95% interval, which adds the noise of having scored a sample of the evaluation set."""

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
        """Return one or two decimals for a percentage, and two or three significant digits for any other number."""
        numbers = self.numbers
        size = max(map(abs, numbers))
        width = max(numbers) - min(numbers)
        is_tiny = 0 < size < 0.05
        if self.percent and not is_tiny:
            is_small_or_narrow = 0 < size < 0.5 or 0 < width < 0.2
            return 2 if is_small_or_narrow else 1
        significant_digits = 2 if size < 0.1 else 3
        exponent = math.floor(math.log10(size)) if 0 < size < math.inf else 0
        return min(max(significant_digits - 1 - exponent, 0), MAX_DECIMALS)

    @property
    def value_text(self) -> str:
        """The value alone, as in "12.5"."""
        return self._format(self.numbers[0])

    @property
    def interval_text(self) -> str:
        """The interval alone, as in "[10.1, 15.2]". It is empty if there is none."""
        ends = self.numbers[1:]
        return f"[{self._format(ends[0])}, {self._format(ends[1])}]" if ends else ""

    @property
    def without_interval(self) -> str:
        """The value and its unit, as in "12.5%"."""
        return self.value_text + UNIT_SUFFIXES[self.unit]

    @property
    def with_second_interval(self) -> "Value | None":
        """The same value with `with_sampling` as its interval, if it has that."""
        if self.with_sampling is None:
            return None
        low, high = self.with_sampling
        return replace(self, low=low, high=high, with_sampling=None)

    def _format(self, number: float) -> str:
        return _add_sign(f"{number:,.{self.decimals}f}", self.signed)

    def __str__(self) -> str:
        text = f"{self.without_interval} {self.interval_text}".strip()
        second = self.with_second_interval
        return f"{text} ({second.interval_text} {WITH_SAMPLING})" if second else text


@dataclass(frozen=True)
class PValue:
    """A p value."""

    value: float
    exact: bool = False
    """Whether to show three significant digits down to 1e-15, and not three decimals."""

    def __str__(self) -> str:
        smallest_shown = 1e-15 if self.exact else 0.001
        if self.value < smallest_shown:
            return f"< {smallest_shown}"
        text = f"{self.value:.3g}" if self.exact else f"{self.value:.3f}"
        rounds_up_to_alpha = self.value < ALPHA <= float(text)  # "0.050" would contradict a significant verdict.
        return f"< {ALPHA}" if rounds_up_to_alpha else text

    @property
    def clause(self) -> str:
        """The p value in a sentence: "p = 0.012" or "p < 0.001"."""
        return f"p {self}" if str(self).startswith("<") else f"p = {self}"


def get_field(result: Any, *fields: str) -> Any:
    """Return `result.a.b` for the fields "a" and "b", or the first `NotEstimable` on the way to it."""
    for name in fields:
        result = result if isinstance(result, NotEstimable) else getattr(result, name)
    return result


def to_value(found: Maybe[Estimate | float], *, percent: bool = False, signed: bool = False) -> Maybe[Value]:
    """Turn an estimate or a number into a `Value`. A `NotEstimable` passes through, here and in the functions below."""
    if isinstance(found, NotEstimable):
        return found
    if not isinstance(found, Estimate):
        return Value(found, percent=percent, signed=signed)
    if isinstance(found.interval, NotEstimable):
        return Value(found.value, percent=percent, signed=signed, caveat=f"The interval is {found.interval}")
    shown = Value(found.value, *found.interval, percent=percent, signed=signed, boundary=0 if signed else None)
    return replace(shown, with_sampling=found.interval_with_sampling)


def to_percent(proportion: Maybe[Estimate | float]) -> Maybe[Value]:
    return to_value(proportion, percent=True)


def to_points(difference_of_proportions: Maybe[Estimate | float]) -> Maybe[Value]:
    return to_value(difference_of_proportions, percent=True, signed=True)


def to_score(found: Maybe[Estimate | float], metric: Metric) -> Maybe[Value]:
    return to_value(found, percent=metric.is_share)


def to_difference(found: Maybe[Estimate], metric: Metric) -> Maybe[Value]:
    return to_value(found, percent=metric.is_share, signed=True)


def summarize_cell(cell: Runs, metric: Metric) -> Maybe[Value]:
    """Return the mean over a cell's seeds with its 95% interval, or the reason that the cell has no scores."""
    mean = estimating.estimate_mean(cell, metric)
    if isinstance(mean, NotEstimable):
        return NotEstimable(explain_missing(cell, metric.name))
    return to_score(mean, metric)


def to_p_value(p: Maybe[float]) -> Maybe[PValue]:
    return p if isinstance(p, NotEstimable) else PValue(p)


def make_p_columns(p: Maybe[float], family: Family, name: str = "p") -> dict[str, Maybe[PValue]]:
    """Return a test's columns in a table: its p, and Holm's too if the test is one of several that were declared."""
    if family.size < 2 or family.exploratory:
        return {name: to_p_value(p)}
    return {name: to_p_value(p), f"Holm {name}": to_p_value(family.corrected(p))}


def quote_published(published: float, *, percent: bool, signed: bool = False) -> Value:
    """Return a published number, to be shown with the digits that it was given with."""
    digits = len(f"{published * (100 if percent else 1):.8f}".rstrip("0").partition(".")[2])
    return Value(published, percent=percent, signed=signed, digits=digits)


def _add_sign(text: str, plus: bool) -> str:
    """Give a number's text a true minus sign, or if asked a plus sign. Zero has neither."""
    if not text.strip("-0."):
        return text.removeprefix("-")
    if text.startswith("-"):
        return MINUS + text[1:]
    return f"+{text}" if plus else text
