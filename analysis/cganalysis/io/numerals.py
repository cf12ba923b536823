"""Reads numbers as people write them: with a decimal point or comma, grouped digits or a percent sign."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
INFINITIES = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "infinity": math.inf, "-infinity": -math.inf}
NUMERALS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?[0-9])"
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{other} '])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*)"
        rf"(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]{{1,3}})?(?: ?%)?"
    )
    for mark, other in (".,", ",.")
}
"""The pattern of a number, for each decimal mark. `gap` is what groups its thousands."""
TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2019": "'"})


def parse(text: str, mark: str) -> float | None:
    """Read a number whose decimal mark is `mark`. Return NaN for a missing value, and None for any other text."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(TYPOGRAPHY)
    text = text.lower()
    if text in MISSING:
        return math.nan
    match = NUMERALS[mark].fullmatch(text)
    if not match:
        return INFINITIES.get(text)
    if match["gap"]:
        text = text.replace(match["gap"], "")
    text = text.replace(mark, ".")
    if text.endswith("%"):
        return float(Decimal(text.rstrip(" %")).scaleb(-2))  # Dividing a float by 100 would round twice.
    return float(text)


def is_number(text: str) -> bool:
    return text.lower() not in MISSING and any(parse(text, mark) is not None for mark in NUMERALS)


def find_decimal_marks(cells: Iterable[str]) -> dict[str, str]:
    """Return each decimal mark that some cell can only be read with, and the first such cell."""
    shown: dict[str, str] = {}
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in NUMERALS if parse(cell, mark) is not None]
            if len(marks) == 1:
                shown.setdefault(marks[0], cell)
    return shown
