"""Works out the state of a store's runs and launches from its files. JAX is not imported."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cgjax.store.claims import live_workers
from cgjax.store.writer import StoreWriter

STATES = ("done", "failed", "running", "interrupted", "waiting")
STARTING: dict[str, Any] = {"grid": None, "jobs": [], "seconds_left": None}
"""The status of a process that has no plan yet."""


def summarize(folder: str | Path) -> dict[str, Any]:
    """Return the object that `cgjax status --json` prints. An interrupted run has a checkpoint, and no process."""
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

    grids = {name: set(launch["runs"]) for name, launch in layout.read_grids(store.folder).items()}
    shown = [
        {key: worker[key] for key in ("host", "pid", "grid", "jobs", "seconds_left")}
        | {"seconds_silent": max(round(time.time() - worker["time"]), 0)}
        for worker in sorted(workers, key=lambda worker: (worker["host"], worker["pid"]))
    ]
    return count(set(states).union(*grids.values())) | {
        "seconds_left": max((worker["seconds_left"] for worker in shown if worker["grid"]), default=None),
        "grids": {name: count(runs) for name, runs in grids.items()},
        "workers": shown,
        "failures": {run: record["failure"] for run, record in records.items() if record["failure"]},
    }
