"""Consoles, tables and wording that the commands share. Nothing slow is imported."""

from rich import box
from rich.console import Console
from rich.table import Table

DAY = 86_400


def make_console(*, stderr: bool = False) -> Console:
    """Users' text is never read as markup, and output to a file is never wrapped."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def make_table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right")
    return table


def duration(seconds: float) -> str:
    for unit, length, least in (("years", 365 * DAY, 2), ("days", DAY, 2), ("h", 3600, 1.5), ("min", 60, 1.5)):
        if seconds >= least * length:
            return f"{seconds / length:.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
