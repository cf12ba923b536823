"""Keeps text in a CSV file from being run by the spreadsheet that opens it."""

import re

FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
GUARD = re.compile(r"^'(?=[=+\-@])")


def inert(text: str) -> str:
    """With a leading apostrophe if it would be taken for a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def restored(text: str) -> str:
    """Without that apostrophe."""
    return GUARD.sub("", text)
