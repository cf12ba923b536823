"""Deals runs out to hosts, and cuts each host's share into jobs that keep its devices busy."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import accumulate
from statistics import median_low
from typing import Any

from cgjax.planning.jobs import Job, Run, form
from cgjax.planning.meshes import sharings, soonest
from cgjax.store.checkpoints import Checkpoint

GOOD_UTILISATION = 0.96
"""Past this no job is split further: a narrow program uses a device less well, and is one more to compile."""
FINENESS = (1, 2, 3, 4, 6, 8, 16)
MAX_JOINED = {False: 8, True: 64}
"""Cells join in one program up to this many lanes, on a CPU and on an accelerator."""


def schedule(
    runs: Sequence[Run],
    pending: Collection[Run],
    checkpoints: Sequence[Checkpoint],
    hosts: int,
    devices: int,
    per_run: int | None = None,
) -> list[list[Job]]:
    """Return each host's jobs, in the order in which they start. `per_run` forces that many devices on every run.

    A host's share follows from the grid and the number of hosts alone. Workers that start at different
    times, on different hardware or with different stores thus never overlap, and leave nothing out.
    """
    cells = [part for job in form(runs) for part in job.cut(len(job.cell.seeds))]
    shares = [{run for job in jobs for run in job.runs} for jobs in deal(_balanced(cells, hosts), hosts)]
    owned = ([run for run in runs if run in share and run in pending] for share in shares)
    fitted = (_fitted(form(own, checkpoints), devices, per_run) for own in owned)
    return [soonest(_in_dealt_order(jobs, devices // (per_run or 1)), jobs, devices, per_run) for jobs in fitted]


def deal(jobs: Sequence[Job], workers: int) -> list[list[Job]]:
    """Return each worker's jobs, if each job in turn goes to the worker that is free first."""
    dealt: list[list[Job]] = [[] for _ in range(workers)]
    free = [(0, worker) for worker in range(workers)]
    for job in jobs:
        load, worker = free[0]
        heapq.heapreplace(free, (load + job.cost, worker))
        dealt[worker].append(job)
    return dealt


def utilisation(dealt: Sequence[Sequence[Job]]) -> float:
    """Return the share of the workers' time, up to the last one's end, in which they have a job."""
    loads = [sum(job.cost for job in jobs) for jobs in dealt]
    return sum(loads) / (len(loads) * max(loads)) if any(loads) else 1.0


def _in_dealt_order(jobs: Sequence[Job], workers: int) -> list[Job]:
    """Divide the jobs among workers as among hosts, and return them in the order in which they would start."""
    starts = {
        job: start
        for dealt in deal(_balanced(jobs, workers), workers)
        for job, start in zip(dealt, accumulate((job.seconds for job in dealt), initial=0), strict=False)
    }
    return sorted(starts, key=starts.__getitem__)


def _fitted(jobs: Sequence[Job], devices: int, forced: int | None) -> list[Job]:
    """Cut jobs to fit in memory. Each width is compiled, so a task's jobs are cut to the task's usual width."""
    widths: dict[Any, list[int]] = defaultdict(list)
    for job in jobs:
        widths[job.cell.task_key].append(len(job.lanes))
    usual = {task: median_low(found) for task, found in widths.items()}
    fitted = []
    for job in jobs:
        cell, seeds = job.cell, len(job.cell.seeds)
        joined = min(usual[cell.task_key], MAX_JOINED[cell.hardware.accelerator] // seeds * seeds)
        per_run = sharings(cell, devices, forced)[0]
        fitted += job.shared_by(per_run).cut(min(max(seeds, joined), cell.capacity(per_run)))
    return fitted


def _balanced(jobs: Sequence[Job], workers: int) -> list[Job]:
    """Return the jobs, longest first, with the long ones split as little as keeps the workers busy."""
    best = sorted(jobs, key=lambda job: -job.cost)
    if not jobs:
        return best
    soonest_end = max(sum(job.cost for job in jobs) // workers, *(job.cost // len(job.lanes) for job in jobs)) + 1
    reached = utilisation(deal(best, workers))
    for fineness in FINENESS:
        if reached >= GOOD_UTILISATION:
            break
        parts = (part for job in jobs for part in job.split(job.cost * fineness // soonest_end + 1))
        finer = sorted(parts, key=lambda job: -job.cost)
        if (found := utilisation(deal(finer, workers))) > reached + 0.005:
            best, reached = finer, found
    return best
