"""Consoles, tables and wording that the commands share. Nothing slow is imported."""

from rich import box
from rich.console import Console
from rich.table import Table

from cganalysis.store.metrics import Metric

DAY = 86_400
UNITS = ("years", 365 * DAY, 2), ("days", DAY, 2), ("h", 3600, 1.5), ("min", 60, 1.5)
"""Each unit of time, its seconds, and from how many of it a duration is given in it."""


def make_console(*, stderr: bool = False) -> Console:
    """Return a console that never reads users' text as markup, and is wide if it writes to a file.

    In a notebook it prints plain text, which stays in one output from whichever thread it comes.
    """
    console = Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        force_jupyter=False,
        force_terminal=False if in_notebook() else None,
    )
    if not console.is_terminal:
        console.width = 120 if in_notebook() else 200
    return console


def in_notebook() -> bool:
    return Console().is_jupyter


def say(*lines: str) -> None:
    make_console().print(*lines, sep="\n", soft_wrap=True)


def warn(*warnings: str) -> None:
    for warning in warnings:
        make_console(stderr=True).print(f"warning: {warning}", style="yellow", soft_wrap=True)


def make_table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right", overflow="fold")
    return table


def duration(seconds: float) -> str:
    for unit, unit_seconds, min_count in UNITS:
        count = seconds / unit_seconds
        if count >= min_count:
            return f"{count:.1f} {unit}" if count < 10 else f"{count:.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(items: list[str], limit: int, rest: str) -> list[str]:
    """Return at most `limit` items. If there are more, add `rest`, formatted with their number."""
    return items if len(items) <= limit else [*items[:limit], rest.format(len(items) - limit)]


def metric_heading(metric: Metric) -> str:
    return f"{metric.label} %" if metric.is_share else metric.label


def metric_value(metric: Metric, value: float) -> str:
    return f"{100 * value:.1f}" if metric.is_share else f"{value:.3f}"
