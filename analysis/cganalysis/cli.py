"""The `cganalysis` command."""

from cganalysis import commands
from cganalysis.commands.shared.app import run_commands


def main() -> None:
    run_commands(commands, "Turn the results of many seeds into statistics and a report.")
