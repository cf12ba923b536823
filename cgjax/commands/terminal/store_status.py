"""What `cgjax status` prints."""

from typing import Any

from cganalysis.store.metrics import describe
from cgjax.commands.terminal.console import counted, duration, first_few, make_console, make_table, metric_value, say
from cgjax.execution.status import STATES

FAILURES_SHOWN = 10
SCORE_ORDER = ("gen", "dev", "train", "batch", "weight")
"""The columns of scores, by the first word of their names."""


def show_status(summary: dict[str, Any]) -> None:
    _show_counts(summary)
    _show_workers(summary["workers"])
    if summary["seeds"]:
        _show_seeds(summary["seeds"])
    failures = [f"Run {run} failed: {why}." for run, why in summary["failures"].items()]
    say(*first_few(failures, FAILURES_SHOWN, "{:,} more failed: see results.csv."), _describe_outlook(summary))


def _show_counts(summary: dict[str, Any]) -> None:
    rows = dict(summary["grids"])
    if [counts["runs"] for counts in rows.values()] != [summary["runs"]]:
        rows["whole store"] = summary
    table = make_table("grid", "runs", *STATES)
    for name, counts in rows.items():
        table.add_row(name, *(f"{counts[key]:,}" for key in ("runs", *STATES)))
    make_console().print(table)


def _show_workers(workers: list[dict[str, Any]]) -> None:
    for worker in workers:
        say(f"{worker['host']}, process {worker['pid']}, heard from {worker['seconds_silent']} s ago")
        for job in worker["jobs"]:
            devices = ", ".join(map(str, job["devices"]))
            state = f"{job['doing']}, update {job['update']:,}/{job['updates']:,}"
            say(f"  device {devices}: {job['label']}, {counted(job['runs'], 'run')}, {state}")


def _show_seeds(seeds: list[dict[str, Any]]) -> None:
    """Print a table for each cell, so that the columns fit a terminal."""
    for label in dict.fromkeys(seed["label"] for seed in seeds):
        rows = [seed for seed in seeds if seed["label"] == label]
        names = sorted({name for row in rows for name in row["scores"]}, key=_column_order)
        table = make_table("seed", "state", "scored at", *(_format_heading(name) for name in names))
        table.collapse_padding = True
        for row in rows:
            update = "-" if row["scored_update"] is None else f"{row['scored_update']:,}"
            scores = (_format_score(name, row["scores"].get(name)) for name in names)
            table.add_row(str(row["seed"]), row["state"], update, *scores)
        say("", label)
        make_console().print(table)
    say("A running seed's scores are those of its last curve point, on samples of the sets.")


def _column_order(name: str) -> tuple[int, bool, str]:
    first_word = name.partition("_")[0]
    place = SCORE_ORDER.index(first_word) if first_word in SCORE_ORDER else len(SCORE_ORDER)
    return place, name.endswith("_loss"), name


def _format_heading(name: str) -> str:
    return name.replace("_", "\n", 1) + (" %" if describe(name).is_share else "")


def _format_score(name: str, value: float | None) -> str:
    return "-" if value is None else metric_value(describe(name), value)


def _describe_outlook(summary: dict[str, Any]) -> str:
    if summary["workers"] and summary["seconds_left"] is None:
        return "A launch is starting."
    if summary["workers"]:
        return f"About {duration(summary['seconds_left'])} left for the processes that are running."
    if any(grid["interrupted"] or grid["waiting"] for grid in summary["grids"].values()):
        return "No launch is running. The same command as before resumes."
    return "Every run has ended."
