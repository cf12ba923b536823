"""When, and on which of a host's devices, each job is expected to run. The runner places jobs by the same rule."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from cgjax.engine.mesh import MeshShape
from cgjax.planning.jobs import Job


class Booking(NamedTuple):
    job: Job
    devices: tuple[int, ...]
    start: float

    @property
    def end(self) -> float:
        return self.start + self.job.seconds


def choose_devices(mesh: MeshShape, free: Collection[int], devices: int) -> tuple[int, ...] | None:
    """Return the first free devices that make up this mesh, row by row, or None if there are too few."""
    rows = [row for row in _rows(devices, mesh.per_run) if all(device in free for device in row)]
    return tuple(device for row in rows[: mesh.rows] for device in row) if len(rows) >= mesh.rows else None


def book(jobs: Sequence[Job], devices: int) -> list[Booking]:
    """Start the jobs in order, each as soon as it has its devices."""
    free_at, start, bookings = [0.0] * devices, 0.0, []
    for job in jobs:
        ready = sorted(max(free_at[row.start : row.stop]) for row in _rows(devices, job.mesh.per_run))
        start = max(start, ready[job.mesh.rows - 1])
        free = {device for device in range(devices) if free_at[device] <= start}
        taken = choose_devices(job.mesh, free, devices) or ()
        booking = Booking(job, taken, start)
        bookings.append(booking)
        for device in taken:
            free_at[device] = booking.end
    return bookings


def makespan(bookings: Sequence[Booking]) -> float:
    """Return the time at which the last job ends."""
    return max((booking.end for booking in bookings), default=0.0)


def device_seconds(jobs: Sequence[Job]) -> float:
    return sum(job.seconds * job.mesh.size for job in jobs)


def _rows(devices: int, per_run: int) -> list[range]:
    """The devices that share a run are neighbours, which have the fastest links."""
    return [range(first, first + per_run) for first in range(0, devices - per_run + 1, per_run)]
