"""What a section hands to the writer, and how its numbers read."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.store import metrics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cganalysis.report.scope import Scope

MINUS = "\N{MINUS SIGN}"
MOST_DECIMALS = 6


@dataclass(frozen=True)
class Value:
    """A number, with its 95% interval if it has one. A share is given as a fraction."""

    value: float
    low: float | None = None
    high: float | None = None
    percent: bool = False
    signed: bool = False
    """Whether it is a difference, which for shares is in points."""
    caveat: str = ""
    """Why there is no interval."""
    digits: int | None = None
    """After the point. By default, as many as it takes to tell the numbers apart."""

    @property
    def unit(self) -> str:
        return ("points" if self.signed else "%") if self.percent else ""

    @property
    def numbers(self) -> list[float]:
        """The value and any interval, in its unit."""
        return [(100 if self.percent else 1) * x for x in (self.value, self.low, self.high) if x is not None]

    @property
    def decimals(self) -> int:
        if self.digits is not None:
            return self.digits
        found = self.numbers
        size, width = max(map(abs, found)), max(found) - min(found)
        if self.percent and not 0 < size < 0.05:
            return 2 if 0 < width < 0.2 or 0 < size < 0.5 else 1
        leading = math.floor(math.log10(size)) if 0 < size < math.inf else 0
        return min(max((1 if size < 0.1 else 2) - leading, 0), MOST_DECIMALS)

    @property
    def parts(self) -> tuple[str, str]:
        """The value and the interval as text, without the unit."""
        texts = [_signed(f"{x:,.{self.decimals}f}", self.signed) for x in self.numbers]
        return texts[0], f"[{texts[1]}, {texts[2]}]" if texts[1:] else ""

    @property
    def bare(self) -> str:
        return self.parts[0] + {"%": "%", "points": " points", "": ""}[self.unit]

    def __str__(self) -> str:
        return f"{self.bare} {self.parts[1]}".strip()


@dataclass(frozen=True)
class P:
    value: float

    def __str__(self) -> str:
        return "< 0.001" if self.value < 0.001 else f"{self.value:.3f}"


@dataclass(frozen=True)
class Table:
    """A cell of the frame is text, a number, a `Value`, a `P`, a `NotEstimable`, or None for a gap."""

    name: str
    caption: str
    frame: pd.DataFrame
    folded: bool = False
    """Whether the page shows it only on request."""


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    draw: Callable[["Axes"], Any]


@dataclass(frozen=True)
class Board:
    """Figures under their titles, in one file. The page sets them apart, so that they reflow."""

    name: str
    caption: str
    panels: Mapping[str, Figure]


@dataclass(frozen=True)
class Bullets:
    title: str
    items: Sequence[str]


@dataclass(frozen=True)
class Quantity:
    """A statistic that a published value can be set against, and the runs that it comes from."""

    statistic: str
    value: Maybe[Value]
    runs: pd.DataFrame
    metric: str = ""
    """Needed only if the section has the statistic for several metrics."""


@dataclass(frozen=True)
class Section:
    scope: "Scope"
    title: str
    findings: Sequence[str] = ()
    """The first is also shown at the top of the page, so it must stand alone."""
    blocks: Sequence[str | Table | Figure | Board | Bullets] = ()
    quantities: Sequence[Quantity] = ()


def value(estimate: Maybe[Estimate], *, percent: bool = False, signed: bool = False) -> Maybe[Value]:
    if isinstance(estimate, NotEstimable):
        return estimate
    if isinstance(estimate.interval, NotEstimable):
        return Value(estimate.value, percent=percent, signed=signed, caveat=f"The interval is {estimate.interval}")
    return Value(estimate.value, *estimate.interval, percent=percent, signed=signed)


def quoted(published: float, *, percent: bool, signed: bool = False) -> Value:
    """A published number, with the digits that it was given with."""
    digits = len(f"{published * (100 if percent else 1):.8f}".rstrip("0").partition(".")[2])
    return Value(published, percent=percent, signed=signed, digits=digits)


def mean(values: pd.Series | np.ndarray, metric: str) -> Maybe[Value]:
    """The mean over seeds, with its t interval."""
    return value(stats.mean(np.asarray(values, float)), percent=metrics.is_share(metric))


def difference(estimate: Maybe[Estimate], metric: str) -> Maybe[Value]:
    return value(estimate, percent=metrics.is_share(metric), signed=True)


def p_value(p: Maybe[float]) -> Maybe[P]:
    return p if isinstance(p, NotEstimable) else P(p)


def number(level: Any) -> str:
    """A count, a setting's value or a label as text."""
    if isinstance(level, str | bool):
        return str(level)
    if pd.isna(level):
        return "unset"
    return f"{level:,.0f}" if float(level).is_integer() else f"{level:,.10g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[str], word: str = "and") -> str:
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _signed(text: str, plus: bool) -> str:
    if not text.strip("-0."):
        return text.removeprefix("-")
    return MINUS + text[1:] if text.startswith("-") else "+" * plus + text
