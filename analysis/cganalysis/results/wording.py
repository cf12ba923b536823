"""Counts, lists, columns and their values as text."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import PurePath
from typing import Any

import pandas as pd

from cganalysis.stats.samples import UNSET

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
HEADINGS = {"cell_name": "cell", "dataset": "data set", "n_unique": "N_unique", "model.name": "model"}
HEADINGS |= {"data.content": "data", "model.content": "weights", "select.seed": "select.seed"}
PHRASES = {
    "cell_name": "{0}",
    "dataset": "{0}",
    "model.name": "{0}",
    "data.pool": "{0} pool",
    "data.split": "{0} split",
}
"""How to name a column's level in a sentence, where "COLUMN LEVEL" would read badly."""


def format_number(level: Any) -> str:
    """Return a count, a setting's value or a label as text, with commas between thousands."""
    if isinstance(level, str | bool):
        return str(level)
    if pd.isna(level):
        return UNSET
    is_count = float(level).is_integer() and (isinstance(level, Integral) or abs(level) < 1e15)
    return f"{level:,.0f}" if is_count else f"{level:,.10g}"


def natural_order(level: Any) -> tuple[float, list[tuple[str, float]], str]:
    """Return a sort key that puts numbers first, and reads the digits in a text as numbers: 9, 10, len9, len10."""
    if not isinstance(level, str):
        return level, [], ""
    if re.fullmatch(NUMBER, level.strip()):
        return float(level), [], level
    pieces = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", level)
    return math.inf, [(text, float(digits) if digits else -1) for text, digits in pieces], level


def pluralize(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 seed" or "1,200 seeds"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def word_points(proportion: float, digits: int = 6) -> str:
    """Return a difference of proportions with its unit, as in "1 point" or "2.5 points"."""
    size = f"{100 * proportion:.{digits}g}"
    return "1 point" if size == "1" else f"{size} points"


def join_words(items: Iterable[str], conjunction: str = "and") -> str:
    """Join the items as in "a, b and c"."""
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def first_few(names: Iterable[str], limit: int = 5) -> str:
    """List up to `limit` distinct names and count the rest, as in "a, b and 3 more"."""
    names = list(dict.fromkeys(names))
    shown = ", ".join(names[:limit])
    return f"{shown} and {len(names) - limit} more" if len(names) > limit else shown


def truncate(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"


def capitalize(text: str) -> str:
    """Unlike `str.capitalize`, leave the other letters as they are."""
    return text[:1].upper() + text[1:]


def name_column(column: str) -> str:
    """Return a column's name as a reader sees it: `model.positions` is "positions"."""
    return HEADINGS.get(column, column.rpartition(".")[2])


def format_level(column: str, level: Any) -> str:
    """Return a column's value as text. A setting that is a path is shortened to the file's name."""
    if isinstance(level, str):
        return PurePath(level).name if "." in column and PurePath(level).is_absolute() else level
    return format_number(level).replace(",", "") if column == "seed" else format_number(level)


def describe_levels(columns: Sequence[str], levels: Sequence[Any]) -> str:
    """Name some runs by their values in the columns, as in "easy pool, N_unique 200"."""
    phrases = []
    for column, level in zip(columns, levels, strict=True):
        text = "" if pd.isna(level) else format_level(column, level)
        if text:
            phrases.append(PHRASES[column].format(text) if column in PHRASES else f"{name_column(column)} {text}")
    return ", ".join(phrases)
