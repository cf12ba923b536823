"""What a launch prints before and after training."""

from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from cgjax.study.grid import FULL_SCALE
from cgjax.study.plan import Plan

if TYPE_CHECKING:
    import pandas as pd

DAY = 86_400


def make_console(*, stderr: bool = False) -> Console:
    """Users' text is never read as markup, and output to a file is never wrapped."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def duration(seconds: float) -> str:
    for unit, length, least in (("years", 365 * DAY, 2), ("days", DAY, 2), ("h", 3600, 1.5), ("min", 60, 1.5)):
        if seconds >= least * length:
            return f"{seconds / length:.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:.0f} s"


def headline(plan: Plan) -> str:
    totals = plan.totals
    time = f", about {duration(totals['estimated_seconds'])}" if totals["runs_done"] < totals["runs"] else ""
    return (
        f"{plan.grid.title}: {_count(totals['cells'], 'cell')}, {_count(totals['runs'], 'run')}, "
        f"{totals['runs_done']:,} already done, on {totals['devices']}{time}"
    )


def warnings(plan: Plan) -> list[str]:
    totals, notes = plan.totals, []
    if totals["estimated_seconds"] >= DAY:
        smaller = "--scale cpu for a grid's reduced version, or " if plan.grid.scale == FULL_SCALE else ""
        notes.append(
            f"This launch would take about {duration(totals['estimated_seconds'])} on {totals['devices']}. "
            f"Use {smaller}--set train.updates=N to shorten every run."
        )
    if totals["memory_bytes"] > plan.hardware.memory:
        notes.append(
            f"Even one run needs about {decimal(totals['memory_bytes'])} of memory, and a device has "
            f"{decimal(plan.hardware.memory)} for it. Lower train.batch_size, or use a smaller model."
        )
    return notes


def show_plan(plan: Plan, console: Console) -> None:
    table = _table("cell", "runs", "done", "updates a run", "runs a program", "time")
    for cell in plan.cells:
        runs = len(cell.prepared.cell.seeds)
        numbers = (runs, runs - len(cell.pending), cell.prepared.recipe.updates, max(cell.group_sizes, default=0))
        table.add_row(cell.prepared.label, *(f"{number:,}" for number in numbers), duration(cell.seconds))
    totals = plan.totals
    console.print(headline(plan), soft_wrap=True)
    console.print(table)
    lines = {
        "updates": f"{totals['updates']:,}, with {totals['example_passes']:,} example passes",
        "FLOPs left": f"{totals['flops']:.2e}",
        "memory": f"{decimal(totals['memory_bytes'])} a device, of {decimal(plan.hardware.memory)} usable",
        "disk": f"up to {decimal(totals['disk_bytes'])} in {plan.store.folder}",
        "estimated time": f"{duration(totals['estimated_seconds'])} (a rough model, scaled by a timed matrix product)",
    }
    for name, value in lines.items():
        console.print(f"{name:<15} {value}", soft_wrap=True)


def show_results(plan: Plan, results: "pd.DataFrame", console: Console) -> None:
    """The launched cells' means and standard deviations over the launched seeds."""
    in_distribution = ["test_em"] if results["test_em"].notna().any() else []
    table = _table("cell", "seeds", "EM %", "TA %", "constant TA %", "loss", *["test EM %"] * len(in_distribution))
    for cell in plan.cells:
        seeds = cell.prepared.cell.seeds
        runs = results[(results["cell"] == cell.identity) & results["seed"].isin(seeds) & (results["status"] == "done")]
        table.add_row(
            cell.prepared.label,
            str(len(runs)) if len(runs) == len(seeds) else f"{len(runs)} of {len(seeds)}",
            *(_spread(100 * runs[metric], 1) for metric in ("em", "ta")),
            _spread(100 * runs["constant_ta"][:1], 1),
            _spread(runs["loss"], 3),
            *(_spread(100 * runs[metric], 1) for metric in in_distribution),
        )
    console.print(f"\n{plan.grid.title}: held-out scores, mean ± SD over seeds", soft_wrap=True)
    console.print(table)


def _spread(values: "pd.Series", digits: int) -> str:
    if values.count() < 2:
        return f"{values.mean():.{digits}f}" if values.count() else "-"
    return f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(first, overflow="fold")
    for name in others:
        table.add_column(name, justify="right")
    return table


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
