"""Keeps text in a CSV file from being run by the spreadsheet that opens it."""

import re

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
GUARD = re.compile(r"^'(?=[=+\-@])")


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def restored(text: str) -> str:
    """Remove the apostrophe that `inert` added."""
    return GUARD.sub("", text)
