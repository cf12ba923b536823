"""The error for bad input."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message is one paragraph that names the file, line or key at fault, and the remedy."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the valid name nearest to `name`, or else lists them all."""
    names = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}."
