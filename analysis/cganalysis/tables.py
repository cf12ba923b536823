"""Writes data frames as CSV that is safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Whole numbers have no `.0`."""
    frame.map(_cell).to_csv(path, index=False, lineterminator="\n")


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    return "" if pd.isna(value) else str(value).removesuffix(".0")
