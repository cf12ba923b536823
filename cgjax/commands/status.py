"""`cgjax status`."""

import json
from typing import Annotated, Any

import typer

FAILURES_SHOWN = 10


def status(
    store: Annotated[str, typer.Argument(metavar="DIR", help="The --out folder of a launch, finished or not.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what is done, running and failed, and the time left. It works from any host, and changes nothing."""
    from cgjax.execution.status import summarize

    found = summarize(store)
    if as_json:
        print(json.dumps(found))
    else:
        _show(found)


def _show(found: dict[str, Any]) -> None:
    from cgjax.commands.terminal.console import counted, duration, first_few, make_console, make_table, say
    from cgjax.execution.status import STATES

    table = make_table("grid", "runs", *STATES)
    whole = {"whole store": found} if [found["runs"]] != [grid["runs"] for grid in found["grids"].values()] else {}
    for name, counts in (found["grids"] | whole).items():
        table.add_row(name, *(f"{counts[key]:,}" for key in ("runs", *STATES)))
    make_console().print(table)
    for worker in found["workers"]:
        say(f"{worker['host']}, process {worker['pid']}, heard from {worker['seconds_silent']} s ago")
        for job in worker["jobs"]:
            state = f"{job['doing']}, update {job['update']:,}/{job['updates']:,}"
            devices = ", ".join(map(str, job.get("devices", [job["device"]])))
            say(f"  device {devices}: {job['label']}, {counted(job['runs'], 'run')}, {state}")
    if found["workers"] and found["seconds_left"] is None:
        outlook = "A launch is starting."
    elif found["workers"]:
        outlook = f"About {duration(found['seconds_left'])} left for the processes that are running."
    elif any(grid["interrupted"] + grid["waiting"] for grid in found["grids"].values()):
        outlook = "No launch is running. The same command as before resumes."
    else:
        outlook = "Every run has ended."
    failures = [f"Run {run} failed: {why}." for run, why in found["failures"].items()]
    say(*first_few(failures, FAILURES_SHOWN, "{:,} more failed: see results.csv."), outlook)
