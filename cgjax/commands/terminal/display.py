"""What a launch prints before and after training."""

from collections import Counter
from typing import TYPE_CHECKING

from rich.console import Console
from rich.filesize import decimal

from cganalysis.store import layout
from cgjax.commands.terminal.console import DAY, counted, duration, make_table
from cgjax.config.grid import FULL_SCALE
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.plan import Plan

if TYPE_CHECKING:
    import pandas as pd

CELLS_NAMED = 6
SHOWN = {"em": "EM %", "ta": "TA %", "constant_ta": "constant TA %", "success": "success %", "loss": "loss"}
SHOWN |= {"test_em": "test EM %", "test_success": "test success %", "seen_success": "seen success %"}


def headline(plan: Plan) -> str:
    totals, options = plan.totals, plan.options
    time = f", about {duration(totals['estimated_seconds'])}" if plan.jobs else ""
    share = ""
    if options.host is not None and not options.joined:
        runs = sum(run in plan.pending for job in plan.jobs for run in job.runs)
        share = f", {runs:,} left in shard {options.host}/{options.hosts}"
    return (
        f"{plan.grid.title}: {counted(totals['cells'], 'cell')}, {counted(totals['runs'], 'run')}, "
        f"{totals['runs_done']:,} already done{share}, on {_machines(plan)}{time}"
    )


def warnings(plan: Plan) -> list[str]:
    totals, store, notes = plan.totals, plan.store, []
    if plan.options.devices and not plan.hardware.accelerator:
        notes.append(
            f"--devices {plan.options.devices} plans for that many of this machine's CPU. For GPUs or TPUs, add "
            "--device-kind, such as --device-kind h100."
        )
    if totals["estimated_seconds"] >= DAY and not (plan.options.devices or plan.options.device_kind):
        smaller = "--scale cpu for a grid's reduced version, or " if plan.grid.scale == FULL_SCALE else ""
        notes.append(
            f"This launch would take about {duration(totals['estimated_seconds'])} on {_machines(plan)}. "
            f"Use {smaller}--set train.updates=N to shorten every run."
            + " --dry-run --device-kind NAME gives its time on a GPU or TPU."
            * (not plan.hardware.accelerator)
        )
    if totals["memory_bytes"] > plan.hardware.memory:
        notes.append(
            f"Even one run needs about {decimal(totals['memory_bytes'])} of memory, and a device has "
            f"{decimal(plan.hardware.memory)} for it. Lower train.batch_size, or use a smaller model."
        )
    keepable = [run for run in plan.runs if run.cell.prepared.workload.can_save_model]
    if plan.options.keep_weights and (others := len(plan.runs) - len(keepable)):
        notes.append(
            f"--keep-weights keeps encoder-decoders alone, and so not the weights of {counted(others, 'run')}."
        )
    if plan.options.keep_weights and totals["runs_done"]:
        kept = {path.name for path in layout.whole_folders(store.folder / layout.WEIGHTS)}
        if bare := sum(run not in plan.pending and run.name not in kept for run in keepable):
            notes.append(
                f"The store has {counted(bare, 'run')} of this grid without weights, and a stored run is never "
                "trained again. For their weights, launch with another --out."
            )
    return notes + [
        f"The checkpoint {path} is damaged. Falling back to the last good one, if any."
        for path in store.checkpoints.unreadable()
    ]


def show_plan(plan: Plan, console: Console) -> None:
    """A cell whose runs are prefixes of another's is trained with that one."""
    widths: dict[CellPlan, int] = {}
    seconds: dict[CellPlan, float] = {}
    for job in plan.jobs:
        for lane in job.lanes:
            seconds[lane[-1].cell] = seconds.get(lane[-1].cell, 0) + job.seconds / len(job.lanes)
            widths |= {run.cell: max(widths.get(run.cell, 0), len(job.lanes)) for run in lane}
    pending = Counter(run.cell for run in plan.pending)
    table = make_table("cell", "runs", "done", "updates a run", "runs a program", "device time")
    for cell in plan.cells:
        runs = len(cell.seeds)
        numbers = (runs, runs - pending[cell], cell.prepared.recipe.updates, widths.get(cell, 0))
        time = duration(seconds[cell]) if cell in seconds else "in a longer run" if cell in widths else "-"
        table.add_row(cell.prepared.label, *(f"{number:,}" for number in numbers), time)
    totals = plan.totals
    console.print(headline(plan), soft_wrap=True)
    console.print(table)
    lines = {
        "updates": f"{totals['updates']:,}, with {totals['example_passes']:,} example passes",
        "left to train": f"{totals['updates_left']:,} updates in {counted(len(plan.jobs), 'job')}, "
        f"{totals['flops']:.2e} FLOPs",
        "precision": " and ".join(totals["precision"]),
        "memory": f"{decimal(totals['memory_bytes'])} a device, of {decimal(plan.hardware.memory)} usable",
        "disk": f"up to {decimal(totals['disk_bytes'])} in {plan.store.folder}",
        "estimated time": f"{duration(totals['estimated_seconds'])} ({totals['estimate_note']})",
    }
    if len(plan.timetable) > 1 and plan.jobs:
        hours = f"{totals['device_hours']:,.{2 if totals['device_hours'] < 10 else 0}f} device-hours"
        lines["utilisation"] = f"{totals['utilisation']:.1%} of {len(plan.timetable)} devices, {hours}"
    if longest := totals["longest_runs"]:
        named = [f"{c['label']} ({counted(c['runs'], 'run')} of {c['updates']:,} updates)" for c in longest]
        more = [f"and {len(named) - CELLS_NAMED} more cells"] * (len(named) > CELLS_NAMED)
        lines["held down by"] = f"\n{'':<16}".join(named[:CELLS_NAMED] + more)
    for name, value in lines.items():
        console.print(f"{name:<15} {value}", soft_wrap=True)


def show_results(plan: Plan, results: "pd.DataFrame", console: Console) -> None:
    """The launched cells' means and standard deviations over the launched seeds."""
    done = results[results["status"] == "done"]
    shown = [name for name in SHOWN if name == "loss" or (name in done and done[name].notna().any())]
    table = make_table("cell", "seeds", *(SHOWN[name] for name in shown))
    for cell in plan.cells:
        seeds = cell.seeds
        runs = done[(done["cell"] == cell.identity) & done["seed"].isin(seeds)]
        scores = {name: runs[name][: 1 if name == "constant_ta" else None] for name in shown}
        table.add_row(
            cell.prepared.label,
            str(len(runs)) if len(runs) == len(seeds) else f"{len(runs)} of {len(seeds)}",
            *(_spread(values, 3) if name == "loss" else _spread(100 * values, 1) for name, values in scores.items()),
        )
    console.print(f"\n{plan.grid.title}: held-out scores, mean ± SD over seeds", soft_wrap=True)
    console.print(table)


def _spread(values: "pd.Series", digits: int) -> str:
    if values.count() < 2:
        return f"{values.mean():.{digits}f}" if values.count() else "-"
    return f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"


def _machines(plan: Plan) -> str:
    hosts = len(plan.timetable) // plan.devices
    return f"{hosts} hosts of " * (hosts > 1) + plan.totals["devices"]
