"""The errors that the command line shows as a message. `InputError` gives exit status 2."""

from cganalysis.io.errors import InputError, suggest

__all__ = ["InputError", "LaunchError", "suggest"]


class LaunchError(Exception):
    """The machine, and not the input, keeps a launch from going on. The command's exit status is 1."""
