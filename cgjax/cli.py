"""The `cgjax` command."""

from cganalysis.command import run_commands
from cgjax import commands


def main() -> None:
    run_commands(commands, "Train every seed of a grid's cells in one compiled program, and report on them.")
