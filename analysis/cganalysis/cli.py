"""The `cganalysis` command."""

from cganalysis import commands
from cganalysis.command import run_commands


def main() -> None:
    run_commands(commands, "Turn the results of many seeds into statistics and a report.")
