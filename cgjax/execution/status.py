"""Works out the state of a store's runs and launches from its files. JAX is not imported."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cgjax.store.claims import live_workers
from cgjax.store.writer import StoreWriter

STATES = ("done", "failed", "running", "interrupted", "waiting")
STARTING: dict[str, Any] = {"grid": None, "jobs": [], "seconds_left": None, "labels": {}}
"""The status of a process that has no plan yet."""
Record = Mapping[str, Any]


def summarize(folder: str | Path) -> dict[str, Any]:
    """Return the object that `cgjax status --json` prints. An interrupted run has a checkpoint, and no process."""
    layout.check_version(layout.locate(folder))
    store = StoreWriter(folder)
    workers = [STARTING | worker for worker in live_workers(store.folder)]
    workers.sort(key=lambda worker: (worker["host"], worker["pid"]))
    states = {run: "interrupted" for checkpoint in store.checkpoints.usable() for run in checkpoint.runs}
    states |= {run: "running" for worker in workers for run in worker["runs"]}
    records = {run: store.record(run) for run in sorted(store.runs())}
    states |= {run: record["status"] for run, record in records.items()}

    def count_states(runs: set[str]) -> dict[str, int]:
        found = Counter(states.get(run, "waiting") for run in runs)
        return {"runs": len(runs)} | {state: found[state] for state in STATES}

    runs_by_grid = {name: set(launch["runs"]) for name, launch in layout.read_grids(store.folder).items()}
    return count_states(set(states).union(*runs_by_grid.values())) | {
        "seconds_left": max((worker["seconds_left"] for worker in workers if worker["grid"]), default=None),
        "grids": {name: count_states(runs) for name, runs in runs_by_grid.items()},
        "workers": [_describe_worker(worker) for worker in workers],
        "seeds": _list_seeds(workers, records),
        "failures": {run: record["failure"] for run, record in records.items() if record["failure"]},
    }


def _describe_worker(worker: Record) -> dict[str, Any]:
    return {
        "host": worker["host"],
        "pid": worker["pid"],
        "grid": worker["grid"],
        "jobs": [{key: value for key, value in job.items() if key != "lanes"} for job in worker["jobs"]],
        "seconds_left": worker["seconds_left"],
        "seconds_silent": max(round(time.time() - worker["time"]), 0),
    }


def _list_seeds(workers: Sequence[Record], records: Mapping[str, Record]) -> list[dict[str, Any]]:
    """Return the latest scores of each run that is training, and of the stored runs of the cells being launched."""
    labels = {cell: label for worker in workers for cell, label in worker["labels"].items()}
    latest = dict(_read_running(workers))
    latest |= {run: _read_stored(record) for run, record in records.items() if record["cell"] in labels}
    seeds = [
        {"run": run, "label": labels[layout.cell_of(run)], "seed": int(run.partition("-")[2]), **found}
        for run, found in latest.items()
    ]
    for seed in seeds:  # JSON has no NaN.
        seed["scores"] = {name: value if math.isfinite(value) else None for name, value in seed["scores"].items()}
    places = {cell: place for place, cell in enumerate(labels)}
    return sorted(seeds, key=lambda seed: (places[layout.cell_of(seed["run"])], seed["seed"]))


def _read_running(workers: Sequence[Record]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each training run's name, and its last curve point."""
    jobs = [job for worker in workers for job in worker["jobs"]]
    lanes = [lane for job in jobs for lane in job.get("lanes", ())]
    for lane in lanes:
        scores = dict(lane["point"])
        scored_update = scores.pop("update", None)
        if lane["batch_loss"] is not None:
            scores["batch_loss"] = lane["batch_loss"]
        yield lane["run"], {"state": lane["ended"] or "running", "scored_update": scored_update, "scores": scores}


def _read_stored(record: Record) -> dict[str, Any]:
    """Return a stored run's final scores, under the names of its curves."""
    main = record["metrics"][0]["name"] if "metrics" in record else "em"
    scores = {
        f"{name}_{metric}": record["scores"][name][metric]
        for name in ("gen", "dev")
        for metric in (main, "loss")
        if metric in record["scores"].get(name, {})
    }
    scores |= record.get("fit", {})
    return {"state": record["status"], "scored_update": record.get("scored_update"), "scores": scores}
