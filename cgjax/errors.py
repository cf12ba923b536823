"""The error that the command line shows as a message, with exit status 2."""

from cganalysis.io.errors import InputError, suggest

__all__ = ["InputError", "suggest"]
