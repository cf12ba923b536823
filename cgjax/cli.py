"""The `cgjax` command."""

from cganalysis.commands.shared.app import run_commands
from cgjax import commands


def main() -> None:
    run_commands(commands, "Train every seed of a grid's cells in one compiled program, and report on them.")
