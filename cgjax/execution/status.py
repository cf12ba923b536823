"""The state of a store, as its files tell it. JAX is not imported."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cgjax.commands.terminal.console import counted, duration, make_console, make_table
from cgjax.store.claims import live_workers
from cgjax.store.writer import StoreWriter

STATES = ("done", "failed", "running", "interrupted", "waiting")
FAILURES_SHOWN = 10
STARTING: dict[str, Any] = {"grid": None, "jobs": [], "seconds_left": None}
"""A process that has no plan yet."""


def survey(folder: str | Path) -> dict[str, Any]:
    """Each run of a launched grid is in one of `STATES`. An interrupted one has a checkpoint, and no process."""
    layout.check_version(layout.locate(folder))
    store = StoreWriter(folder)
    workers = [STARTING | worker for worker in live_workers(store.folder)]
    states = {run: "interrupted" for checkpoint in store.checkpoints.usable() for run in checkpoint.runs}
    states |= {run: "running" for worker in workers for run in worker["runs"]}
    records = {run: store.record(run) for run in sorted(store.runs())}
    states |= {run: record["status"] for run, record in records.items()}

    def count(runs: set[str]) -> dict[str, int]:
        found = Counter(states.get(run, "waiting") for run in runs)
        return {"runs": len(runs)} | {state: found[state] for state in STATES}

    paths = sorted((store.folder / layout.GRIDS).glob("*.json"), key=str)
    grids = {path.stem: set(layout.read_grid(path)["runs"]) for path in paths}
    shown = [
        {key: worker[key] for key in ("host", "pid", "grid", "jobs")}
        | {"seconds_left": worker["seconds_left"], "seconds_silent": max(round(time.time() - worker["time"]), 0)}
        for worker in sorted(workers, key=lambda worker: (worker["host"], worker["pid"]))
    ]
    return count(set(states).union(*grids.values())) | {
        "seconds_left": max((worker["seconds_left"] for worker in shown if worker["grid"]), default=None),
        "grids": {name: count(runs) for name, runs in grids.items()},
        "workers": shown,
        "failures": {run: record["failure"] for run, record in records.items() if record["failure"]},
    }


def show(found: dict[str, Any]) -> None:
    console, table = make_console(), make_table("grid", "runs", *STATES)
    whole = {"whole store": found} if [found["runs"]] != [grid["runs"] for grid in found["grids"].values()] else {}
    for name, counts in (found["grids"] | whole).items():
        table.add_row(name, *(f"{counts[key]:,}" for key in ("runs", *STATES)))
    console.print(table)
    lines = []
    for worker in found["workers"]:
        lines.append(f"{worker['host']}, process {worker['pid']}, heard from {worker['seconds_silent']} s ago")
        lines += [
            f"  device {job['device']}: {job['label']}, {counted(job['runs'], 'run')}, {job['doing']}, "
            f"update {job['update']:,}/{job['updates']:,}"
            for job in worker["jobs"]
        ]
    failures = list(found["failures"].items())
    lines += [f"Run {run} failed: {why}." for run, why in failures[:FAILURES_SHOWN]]
    if len(failures) > FAILURES_SHOWN:
        lines.append(f"{len(failures) - FAILURES_SHOWN:,} more failed: see results.csv.")
    if found["workers"] and found["seconds_left"] is None:
        lines.append("A launch is starting.")
    elif found["workers"]:
        lines.append(f"About {duration(found['seconds_left'])} left for the processes that are running.")
    elif any(grid["interrupted"] + grid["waiting"] for grid in found["grids"].values()):
        lines.append("No launch is running. The same command as before resumes.")
    else:
        lines.append("Every run has ended.")
    console.print(*lines, sep="\n", soft_wrap=True)
