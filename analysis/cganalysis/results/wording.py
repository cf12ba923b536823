"""Counts, lists, columns and their values as text."""

import math
import re
from collections.abc import Iterable, Sequence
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


def number(level: Any) -> str:
    """A count, a setting's value or a label as text."""
    if isinstance(level, str | bool):
        return str(level)
    if pd.isna(level):
        return UNSET
    return f"{level:,.0f}" if float(level).is_integer() else f"{level:,.10g}"


def natural_order(level: Any) -> tuple[float, list[tuple[str, float]], str]:
    """A key that sorts numbers first, by value, and then texts with their digits as numbers: 9, 10, len9, len10."""
    if not isinstance(level, str):
        return level, [], ""
    if re.fullmatch(NUMBER, level.strip()):
        return float(level), [], level
    pieces = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", level)
    return math.inf, [(text, float(digits) if digits else -1) for text, digits in pieces], level


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[str], word: str = "and") -> str:
    *first, last = list(items) or [""]
    return f"{', '.join(first)} {word} {last}" if first else last


def first_few(names: Iterable[str], most: int = 5) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def heading(column: str) -> str:
    return HEADINGS.get(column, column.rpartition(".")[2])


def level_text(column: str, level: Any) -> str:
    """A column's value as text. A setting that is a path is shortened to the file's name."""
    if isinstance(level, str):
        return PurePath(level).name if "." in column and PurePath(level).is_absolute() else level
    return number(level).replace(",", "") if column == "seed" else number(level)


def describe(columns: Sequence[str], levels: Sequence[Any]) -> str:
    """Name some runs by their values in the columns, as in "easy pool, N_unique 200"."""
    return ", ".join(
        PHRASES.get(column, "{1} {0}").format(text, heading(column))
        for column, level in zip(columns, levels, strict=True)
        if not pd.isna(level) and (text := level_text(column, level))
    )
