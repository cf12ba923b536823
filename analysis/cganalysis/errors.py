"""The error for bad input."""


class InputError(Exception):
    """Its message is one paragraph that names the file, line or key at fault, and the remedy."""
