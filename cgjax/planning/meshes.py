"""Chooses each job's mesh and the jobs' order, so that a host's work ends soonest by the cost model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cgjax.engine.mesh import MeshShape
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.jobs import Job
from cgjax.planning.timetable import book, device_seconds, end

LONGEST_JOB = (2.0, 1.7, 1.5, 1.35, 1.2, 1.1, 1.0, 0.85, 0.7, 0.5, 0.35, 0.25)
"""The limits on a job's time that are tried, as multiples of the time that an even division of the work would take."""
WORTH_IT = 0.98
"""A finer division must cut the time to this share, since it has more programs to compile."""


def sharings(cell: CellPlan, devices: int, forced: int | None) -> list[int]:
    """Return the numbers of devices that may share one of the cell's runs, from the fewest on which it fits."""
    if forced:
        return [forced]
    powers = [2**exponent for exponent in range(devices.bit_length())]
    fitting = [per_run for per_run in powers if cell.fitting(per_run)] or powers[-1:]
    # Simulated CPU devices gain no cores by it.
    return fitting if cell.hardware.accelerator else fitting[:1]


def soonest(plain: Sequence[Job], jobs: Sequence[Job], devices: int, forced: int | None) -> list[Job]:
    """Return the `jobs`, divided and ordered to end soonest. `plain` is the division to beat.

    Runs are shared only if that beats every division that leaves each on as few devices as it needs.
    """
    best = list(plain)
    for divided in _divisions(jobs, devices, forced) if devices > 1 else ():
        if end(book(divided, devices)) < WORTH_IT * end(book(best, devices)):
            best = divided
    return _joined(best, devices)


def _divisions(jobs: Sequence[Job], devices: int, forced: int | None) -> Iterator[list[Job]]:
    even = device_seconds(jobs) / devices
    for may_share in (False, True):
        for multiple in LONGEST_JOB:
            parts = []
            for job in jobs:
                allowed = sharings(job.cell, devices, forced) if may_share else [job.mesh.per_run]
                parts += _within(job, multiple * even, allowed)
            yield sorted(parts, key=lambda job: -job.seconds)


def _within(job: Job, seconds: float, allowed: Sequence[int]) -> list[Job]:
    """Divide a job as little as brings its parts within this time: first its lanes, and then each of its runs."""
    if job.seconds <= seconds:
        return [job]
    alone = {per_run: replace(job, lanes=job.lanes[:1]).shared_by(per_run).seconds for per_run in allowed}
    job = job.shared_by(next((n for n in allowed if alone[n] <= seconds), min(allowed, key=alone.__getitem__)))
    # A lane or two more may cost nothing, where one cannot keep a device busy.
    limit = max(seconds, alone[job.mesh.per_run])
    width = next(n for n in range(len(job.lanes), 0, -1) if replace(job, lanes=job.lanes[:n]).seconds <= limit)
    return job.split(-(-len(job.lanes) // width))


def _joined(jobs: list[Job], devices: int) -> list[Job]:
    """Make one program of the jobs that are alike and start together, wherever the host then ends no later.

    They become the rows of one mesh. That is one compilation in place of one a device, and one call for the host to
    pack. Runs that may stop early stay apart, since a mesh is held until its last lane ends.
    """
    bookings = book(jobs, devices)
    alike: dict[Any, list[Job]] = defaultdict(list)
    for job, _, start in bookings:
        if not any(lane[-1].cell.prepared.recipe.patience for lane in job.lanes):
            alike[job.kind, job.mesh, start].append(job)
    for rows in alike.values():
        lanes = [lane for job in rows for lane in job.lanes]
        width = max(len(job.lanes) for job in rows)
        one = replace(rows[0], lanes=tuple(lanes), mesh=MeshShape(-(-len(lanes) // width), rows[0].mesh.per_run))
        if len(rows) > 1:
            tried = [one if job is rows[0] else job for job in jobs if job not in rows[1:]]
            if end(book(tried, devices)) <= end(bookings):
                jobs = tried
    return jobs
