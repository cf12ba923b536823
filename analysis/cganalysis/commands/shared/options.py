"""The flags that the statistical commands share, and how their values are read."""

import math
import re
from typing import Annotated, NamedTuple

import typer

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import parse

RESULTS_HELP = "Stores (the --out folders of launches) or CSV files with a row a run."
METRIC_HELP = "The score to analyse. Default: the task's main metric, usually em; for slopes, ta if there is one."
MIN_AMBIGUOUS = 0.25
"""An amount of this or more, with no % sign, may be meant as points: 0.5 could be half a point, or 50 points."""

Paths = Annotated[list[str], typer.Argument(metavar="DIR|FILE.csv...", help=RESULTS_HELP, show_default=False)]
Metric = Annotated[str, typer.Option(metavar="COL", help=METRIC_HELP, show_default=False)]
Where = Annotated[
    list[str] | None, typer.Option(metavar="COL=A,B", help="Keep only the runs with one of these values. Repeatable.")
]
By = Annotated[str, typer.Option(metavar="A,B", help="Analyse each level of these columns apart.", show_default=False)]
Paired = Annotated[bool, typer.Option("--paired", help="Pair the cells' runs by seed, instead of Welch's t.")]
Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="Of text files without a byte-order mark, such as windows-1252.")
]
Replicates = Annotated[
    bool, typer.Option("--replicates", help="Rows or files without seeds are separate runs, and may be pooled.")
]
Wide = Annotated[
    bool | None,
    typer.Option("--wide/--no-wide", help="Each column or list of scores is a method's runs.", show_default=False),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, with scores as fractions.")]


class Choice(NamedTuple):
    """A flag's `COL=A,B`."""

    column: str
    values: list[str]


class Amount(NamedTuple):
    """A margin, effect or standard deviation, as it was typed."""

    flag: str
    text: str
    value: float
    """A fraction, if it was typed in percent."""
    percent: bool

    def convert(self, metric: str, *, is_proportion: bool) -> float:
        """Return the amount in the unit of the metric's column. One whose unit is in doubt is refused."""
        if self.percent and not is_proportion:
            raise InputError(
                f"{self.flag} {self.text} is in percent, but {metric} is not known to be a proportion. Give it in the "
                f"unit of {metric}, or name that column '{metric} (%)' if it is in percent."
            )
        if is_proportion and not self.percent and abs(self.value) >= MIN_AMBIGUOUS:
            message = (
                f"{self.flag} {self.text} could be a fraction or percentage points. For points, write {self.text}%."
            )
            if abs(self.value) < 1:
                message += f" For the fraction, write {100 * self.value:g}%."
            raise InputError(message)
        return self.value


def parse_amount(flag: str, text: str, *, positive: bool = True) -> Amount:
    """Read `3%`, `3pp` or `0.03`."""
    written = re.sub(r"\s*pp$", "%", text.strip(), flags=re.IGNORECASE)
    value = parse(written, ".")
    if value is None or not math.isfinite(value) or "," in text or (positive and value <= 0):
        wanted = "a positive number" if positive else "a number"
        raise InputError(f"{flag} {text} is not {wanted}. Write it as 3% or 0.03.")
    return Amount(flag, text, value, written.endswith("%"))


def parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_choice(flag: str, text: str, count: int | None = None) -> Choice:
    """Read `COL=A,B`. With a count, the values may be left out, but are otherwise that many."""
    column, _, values = text.partition("=")
    choice = Choice(column.strip(), parse_names(values))
    if not choice.column or len(set(choice.values)) < len(choice.values):
        raise InputError(f"{flag} {text} must name a column, and each value once, as in n_unique=1000,2000.")
    if count is None and not choice.values:
        raise InputError(f"{flag} {text} names no value. Write it as {choice.column}=VALUE.")
    if count and len(choice.values) not in (0, count):
        raise InputError(f"{flag} {text} needs {count} values. Write it as {choice.column}={','.join('ABC'[:count])}.")
    return choice


def parse_filters(texts: list[str] | None) -> list[Choice]:
    return [parse_choice("--where", text) for text in texts or ()]
