"""Writes data frames as CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd

from cganalysis.store import METRICS

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    frame.apply(_column).to_csv(path, index=False, lineterminator="\n")


def _column(values: pd.Series) -> pd.Series:
    # A count with a gap in its column is held as a float, but should not be written as one.
    suffix = "" if str(values.name).endswith(METRICS) else ".0"
    return values.map(lambda value: _cell(value, suffix))


def _cell(value: Any, unwanted_suffix: str) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    return "" if pd.isna(value) else str(value).removesuffix(unwanted_suffix)
