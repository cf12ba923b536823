"""The `cganalysis` command."""

import atexit
import gc

from cganalysis import commands
from cganalysis.commands.shared.app import run_commands


def main() -> None:
    # Searching pandas and SciPy for garbage, as they load and again at exit, would take a fifth of a command's time.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    run_commands(commands, "Turn the results of many seeds into statistics and a report.")
