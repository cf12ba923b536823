"""Deals runs out to hosts, and cuts each host's runs into jobs that keep its devices busy."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import median_low
from typing import Any

from cgjax.planning.jobs import Job, Run, form_jobs
from cgjax.planning.meshes import assign_meshes, list_devices_per_run
from cgjax.store.checkpoints import Checkpoint

GOOD_UTILISATION = 0.96
"""Past this no job is split further: a narrow program uses a device less well, and is one more to compile."""
MIN_GAIN = 0.005
"""A finer split must raise the utilisation by this much."""
JOBS_PER_WORKER = (1, 2, 3, 4, 6, 8, 16)
"""The splits that are tried. Under the n-th, no job is longer than 1/n of a worker's time."""
MAX_JOINED_ON_CPU, MAX_JOINED_ON_ACCELERATOR = 8, 64
"""Cells join in one program up to this many lanes."""


def schedule(
    runs: Sequence[Run],
    pending: Collection[Run],
    checkpoints: Sequence[Checkpoint],
    hosts: int,
    devices: int,
    per_run: int | None = None,
) -> list[list[Job]]:
    """Return each host's jobs, in the order in which they start. `per_run` forces that many devices on every run.

    Which runs a host gets follows from the grid and the number of hosts alone. Workers that start at different
    times, on different hardware or with different stores thus never overlap, and leave nothing out.
    """
    job_for_each_cell = [part for job in form_jobs(runs) for part in job.split_by_size(len(job.cell.seeds))]
    schedules = []
    for dealt in _deal(_balance(job_for_each_cell, hosts), hosts):
        owned = {run for job in dealt for run in job.runs}
        runs_left = [run for run in runs if run in owned and run in pending]
        jobs = _fit_to_memory(form_jobs(runs_left, checkpoints), devices, per_run)
        baseline = _order_as_dealt(jobs, devices // (per_run or 1))
        schedules.append(assign_meshes(jobs, baseline, devices, per_run))
    return schedules


def _deal(jobs: Sequence[Job], workers: int) -> list[list[Job]]:
    """Return each worker's jobs, if each job in order goes to the worker that is free first."""
    dealt: list[list[Job]] = [[] for _ in range(workers)]
    loads = [(0, worker) for worker in range(workers)]
    for job in jobs:
        load, worker = loads[0]
        heapq.heapreplace(loads, (load + job.cost, worker))
        dealt[worker].append(job)
    return dealt


def _measure_utilisation(jobs: Sequence[Job], workers: int) -> float:
    """Return the fraction of the workers' time, up to the last one's end, in which they have a job."""
    loads = [sum(job.cost for job in dealt) for dealt in _deal(jobs, workers)]
    return sum(loads) / (workers * max(loads)) if any(loads) else 1.0


def _balance(jobs: Sequence[Job], workers: int) -> list[Job]:
    """Return the jobs, longest first, with the long ones split as little as keeps the workers busy."""
    if not jobs:
        return []
    best = sorted(jobs, key=lambda job: -job.cost)
    best_utilisation = _measure_utilisation(best, workers)
    even_load = sum(job.cost for job in jobs) // workers
    longest_lane = max(job.cost // len(job.lanes) for job in jobs)
    soonest_end = max(even_load, longest_lane) + 1
    for jobs_per_worker in JOBS_PER_WORKER:
        if best_utilisation >= GOOD_UTILISATION:
            break
        parts = [part for job in jobs for part in job.split_evenly(job.cost * jobs_per_worker // soonest_end + 1)]
        parts.sort(key=lambda job: -job.cost)
        utilisation = _measure_utilisation(parts, workers)
        if utilisation > best_utilisation + MIN_GAIN:
            best, best_utilisation = parts, utilisation
    return best


def _order_as_dealt(jobs: Sequence[Job], workers: int) -> list[Job]:
    """Divide the jobs among workers as among hosts, and return them in the order in which they would start."""
    starts: dict[Job, float] = {}
    for dealt in _deal(_balance(jobs, workers), workers):
        clock = 0.0
        for job in dealt:
            starts[job] = clock
            clock += job.seconds
    return sorted(starts, key=lambda job: starts[job])


def _fit_to_memory(jobs: Sequence[Job], devices: int, forced_per_run: int | None) -> list[Job]:
    """Cut jobs to fit in memory. Each width is compiled, so a task's jobs are cut to the task's usual width."""
    widths: dict[Any, list[int]] = defaultdict(list)
    for job in jobs:
        widths[job.cell.task_key].append(len(job.lanes))
    fitted = []
    for job in jobs:
        cell, seeds = job.cell, len(job.cell.seeds)
        limit = MAX_JOINED_ON_ACCELERATOR if cell.hardware.accelerator else MAX_JOINED_ON_CPU
        whole_cells = limit // seeds * seeds
        wanted = max(seeds, min(median_low(widths[cell.task_key]), whole_cells))
        per_run = list_devices_per_run(cell, devices, forced_per_run)[0]
        fitted += job.with_devices_per_run(per_run).split_by_size(min(wanted, cell.capacity(per_run)))
    return fitted
