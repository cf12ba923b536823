"""Chooses each job's mesh and the jobs' order, so that a host's work ends soonest by the time model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cgjax.engine.mesh import MeshShape
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.jobs import Job
from cgjax.planning.timetable import book, device_seconds, makespan

LONGEST_JOB = (2.0, 1.7, 1.5, 1.35, 1.2, 1.1, 1.0, 0.85, 0.7, 0.5, 0.35, 0.25)
"""The limits on a job's time that are tried, as multiples of the time that an even division of the work would take."""
WORTH_IT = 0.98
"""A finer division must cut the time to this fraction, since it has more programs to compile."""


def list_devices_per_run(cell: CellPlan, devices: int, forced: int | None) -> list[int]:
    """Return the numbers of devices that may share one of the cell's runs, from the fewest on which it fits."""
    if forced:
        return [forced]
    powers = [2**exponent for exponent in range(devices.bit_length())]
    fitting = [per_run for per_run in powers if cell.fitting(per_run)] or powers[-1:]
    # Simulated CPU devices gain no cores by sharing a run.
    return fitting if cell.hardware.accelerator else fitting[:1]


def assign_meshes(jobs: Sequence[Job], baseline: Sequence[Job], devices: int, forced: int | None) -> list[Job]:
    """Return the `jobs`, divided and ordered to end soonest. `baseline` is the division to beat.

    Runs are shared only if that beats every division that leaves each on as few devices as it needs.
    """
    best = list(baseline)
    if devices > 1:
        for division in _propose_divisions(jobs, devices, forced):
            if makespan(book(division, devices)) < WORTH_IT * makespan(book(best, devices)):
                best = division
    return _join_into_meshes(best, devices)


def _propose_divisions(jobs: Sequence[Job], devices: int, forced: int | None) -> Iterator[list[Job]]:
    even_seconds = device_seconds(jobs) / devices
    for may_share_runs in (False, True):
        for multiple in LONGEST_JOB:
            parts = []
            for job in jobs:
                allowed = list_devices_per_run(job.cell, devices, forced) if may_share_runs else [job.mesh.per_run]
                parts += _divide(job, multiple * even_seconds, allowed)
            yield sorted(parts, key=lambda job: -job.seconds)


def _divide(job: Job, limit: float, allowed_per_run: Sequence[int]) -> list[Job]:
    """Divide a job as little as brings its parts within `limit` seconds: first its lanes, and then each of its runs."""
    if job.seconds <= limit:
        return [job]
    one_lane = replace(job, lanes=job.lanes[:1])
    lane_seconds = {per_run: one_lane.with_devices_per_run(per_run).seconds for per_run in allowed_per_run}
    fast_enough = [per_run for per_run in allowed_per_run if lane_seconds[per_run] <= limit]
    per_run = fast_enough[0] if fast_enough else min(allowed_per_run, key=lambda each: lane_seconds[each])
    job = job.with_devices_per_run(per_run)
    # A lane or two more may cost nothing, where one cannot keep a device busy.
    limit = max(limit, lane_seconds[per_run])
    width = len(job.lanes)
    while replace(job, lanes=job.lanes[:width]).seconds > limit:
        width -= 1
    return job.split_evenly(math.ceil(len(job.lanes) / width))


def _join_into_meshes(jobs: list[Job], devices: int) -> list[Job]:
    """Make one program of the jobs that are alike and start together, wherever the host then ends no later.

    They become the rows of one mesh. That is one compilation in place of one a device, and one call for the host to
    pack. Runs that may stop early stay apart, since a mesh is held until its last lane ends.
    """
    bookings = book(jobs, devices)
    alike: dict[Any, list[Job]] = defaultdict(list)
    for job, _, start in bookings:
        if not any(lane[-1].cell.prepared.recipe.patience for lane in job.lanes):
            alike[job.grouping_key, job.mesh, start].append(job)
    for first, *others in alike.values():
        if not others:
            continue
        lanes = tuple(lane for job in (first, *others) for lane in job.lanes)
        width = max(len(job.lanes) for job in (first, *others))
        joined = replace(first, lanes=lanes, mesh=MeshShape(math.ceil(len(lanes) / width), first.mesh.per_run))
        proposed = [joined if job is first else job for job in jobs if job not in others]
        if makespan(book(proposed, devices)) <= makespan(bookings):
            jobs = proposed
    return jobs
