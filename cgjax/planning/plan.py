"""What a launch has left to do, on which devices, and what that should cost."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cganalysis.store import layout
from cgjax.config.grid import Grid
from cgjax.engine.mesh import MeshShape
from cgjax.errors import InputError
from cgjax.planning import continuation, time_model
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.hardware import Hardware
from cgjax.planning.jobs import Job, Run
from cgjax.planning.options import Options
from cgjax.planning.prepare import PreparedCell
from cgjax.planning.schedule import schedule
from cgjax.planning.timetable import Booking, book, device_seconds, makespan
from cgjax.store.checkpoints import Checkpoint
from cgjax.store.writer import StoreWriter
from cgjax.tasks.registry import check_network

LOW_UTILISATION = 0.9
FLOAT32_BYTES = 4


@dataclass(frozen=True)
class Plan:
    grid: Grid
    hardware: Hardware
    store: StoreWriter
    options: Options
    cells: list[CellPlan]
    """The distinct cells."""
    grid_cells: list[PreparedCell]
    """Every cell of the grid, also those that turned out to equal another."""
    adds_seeds: bool = False
    """Whether this is a later round of a sequential rule, whose runs the grid does not plan."""

    @classmethod
    def of(cls, grid: Grid, cells: list[PreparedCell], store: StoreWriter, options: Options | None = None) -> "Plan":
        options = options or Options()
        hardware = Hardware.planned(options.device_kind, options.devices)
        require_enough_devices(options, hardware)
        for cell in cells:
            check_network(cell.workload)
        distinct = _merge_equal_cells([CellPlan(cell, hardware, options.runs_per_program) for cell in cells])
        if options.keep_weights and store.runs():
            store.needing_weights = {cell.identity for cell in distinct}
        return cls(grid, hardware, store, options, cells=distinct, grid_cells=cells)

    @property
    def devices(self) -> int:
        """The number of devices on each host."""
        return self.options.devices or len(self.hardware.devices)

    @cached_property
    def runs(self) -> list[Run]:
        return [Run(cell, seed) for cell in self.cells for seed in cell.seeds]

    @cached_property
    def pending(self) -> set[Run]:
        """The runs that are left to train."""
        stored = self.store.runs()
        if not stored:  # A run's name hashes its pretrained weights, so not asking for it spares a download.
            return set(self.runs)
        return {run for run in self.runs if run.name not in stored or self.store.lacks_weights(run.name)}

    @cached_property
    def starting_points(self) -> list[Checkpoint]:
        """The checkpoints and shorter runs that the pending runs can go on from, with the most updates first."""
        return continuation.find_starting_points([run for run in self.runs if run in self.pending], self.store)

    @cached_property
    def saves_final_states(self) -> bool:
        """Whether the runs that longer ones could go on from save their optimizer's state when they end."""
        is_small = continuation.count_state_bytes(self.runs) <= continuation.MAX_BYTES_SAVED_UNASKED
        return self.options.keep_weights or is_small

    @cached_property
    def schedule(self) -> list[list[Job]]:
        """Each host's jobs, in order.

        A run's floating-point rounding depends on which runs share its program. So the first launch's schedule is
        saved in the store until the grid is finished, and a launch on the same hosts and devices reuses it.
        """
        if not self.pending:
            return [[] for _ in range(self.options.hosts)]
        if self._saved_schedule:
            return self._saved_schedule
        hosts, per_run = self.options.hosts, self.options.devices_per_run
        return schedule(self.runs, self.pending, self.starting_points, hosts, self.devices, per_run)

    def save_schedule(self) -> None:
        """Save the schedule in the store, for a later launch to reuse."""
        if self.pending and not self._saved_schedule:
            hosts = [[(job.run_names, job.mesh) for job in jobs] for jobs in self.schedule]
            self.store.save_json(self._schedule_file, hosts)

    def drop_schedules(self) -> None:
        """Delete the grid's saved schedules, for every layout of hosts and devices."""
        for path in (self.store.folder / layout.SCHEDULES).glob(f"{self._runs_key}-*.json"):
            path.unlink(missing_ok=True)

    @cached_property
    def unfinished(self) -> list[list[Job]]:
        """Each host's jobs that have a run left."""
        return [[job for job in jobs if not self.pending.isdisjoint(job.runs)] for jobs in self.schedule]

    @cached_property
    def timetable(self) -> dict[int, list[Booking]]:
        """Each host's jobs, with their expected devices and times. A worker that is not joined has its own alone."""
        if self.options.joined or self.options.host is None:
            return {host: book(jobs, self.devices) for host, jobs in enumerate(self.unfinished)}
        return {self.options.host: book(self.unfinished[self.options.host], self.devices)}

    @property
    def all_devices(self) -> int:
        """The number of devices in the timetable."""
        return len(self.timetable) * self.devices

    @cached_property
    def jobs(self) -> list[Job]:
        return [booking.job for bookings in self.timetable.values() for booking in bookings]

    @cached_property
    def totals(self) -> dict[str, Any]:
        """The object that `--dry-run --json` prints. Costs are for the runs that are left."""
        jobs = self.jobs
        layers = sum(workload.arch.layers for workload in {job.cell.prepared.workload for job in jobs})
        last_end = max(makespan(bookings) for bookings in self.timetable.values())
        seconds = last_end + layers * time_model.COMPILE_SECONDS_PER_LAYER[self.hardware.accelerator]
        fewest_lanes = min((len(job.lanes) for job in jobs), default=1)
        jobs_at_once = self.devices * math.ceil(self.hardware.cores / fewest_lanes)  # Enough to fill a CPU's cores.
        checkpoint_bytes = [_count_checkpoint_bytes(bookings, jobs_at_once) for bookings in self.timetable.values()]
        return {
            "grid": self.grid.name,
            "scale": self.grid.scale,
            "hosts": self.options.hosts,
            "devices": f"{self.devices} x {self.hardware.kind}",
            "precision": sorted({cell.precision for cell in self.cells}),
            "cells": len(self.cells),
            "runs": len(self.runs),
            "runs_done": len(self.runs) - len(self.pending),
            "updates": sum(run.updates for run in self.runs),
            "example_passes": sum(run.updates * run.cell.prepared.recipe.batch_size for run in self.runs),
            "updates_left": sum((job.updates - job.start) * len(job.lanes) for job in jobs),
            "flops": sum(job.work.flops for job in jobs),
            "memory_bytes": max((job.peak_bytes for job in jobs), default=0),
            "usable_memory_bytes": self.hardware.memory,
            "host_memory_bytes": max(checkpoint_bytes),
            "disk_bytes": self._count_result_bytes() + sum(checkpoint_bytes),
            "estimated_seconds": round(seconds),
            "estimate_basis": self.estimate_basis,
            "estimate_note": self._explain_estimate(),
            "device_hours": round(seconds * self.all_devices / 3600, 3),
            "utilisation": round(device_seconds(jobs) / (self.all_devices * last_end), 4) if last_end else 1.0,
            "longest_runs": self._find_longest_runs(),
            "jobs": [
                _describe_booking(host, booking) for host, bookings in self.timetable.items() for booking in bookings
            ],
        }

    @property
    def estimate_basis(self) -> time_model.Basis:
        """Where the estimated time comes from. If the cells differ in that, it counts as from a data sheet."""
        bases = {cell.estimate_basis for cell in self.cells}
        return bases.pop() if len(bases) == 1 else time_model.Basis.DATA_SHEET

    def _count_result_bytes(self) -> int:
        """Return the disk space that the pending runs will take, with any weights and final states."""
        total = sum(run.cell.result_bytes for run in self.pending)
        if self.options.keep_weights:
            total += FLOAT32_BYTES * sum(run.cell.prepared.workload.trained_parameters for run in self.pending)
        if self.saves_final_states:
            total += continuation.count_state_bytes(lane[-1] for job in self.jobs for lane in job.lanes)
        return total

    def _explain_estimate(self) -> str:
        note = time_model.explain(self.estimate_basis, self.hardware)
        overhead_seconds = sum(job.overhead_seconds * job.mesh.size for job in self.jobs)
        fraction = overhead_seconds / device_seconds(self.jobs) if overhead_seconds else 0
        if fraction >= 0.01:
            microseconds = 1e6 * time_model.SECONDS_PER_KERNEL
            note += (
                f"; {fraction:.0%} of the jobs' time rests on the assumption of {microseconds:g} microseconds a kernel"
            )
            if any(job.mesh.per_run > 1 for job in self.jobs):
                note += ", and on the assumed cost of sharing a run"
        return note

    def _find_longest_runs(self) -> list[dict[str, Any]]:
        """Return the runs that lower the utilisation: those that outlast a device's mean load, or else end late."""
        limit = device_seconds(self.jobs) / self.all_devices / LOW_UTILISATION
        late = [job for job in self.jobs if job.seconds / job.lanes_per_device > limit]
        if not late:
            late = [booking.job for bookings in self.timetable.values() for booking in bookings if booking.end > limit]
        cells = Counter(lane[-1].cell for job in sorted(late, key=lambda job: -job.seconds) for lane in job.lanes)
        return [
            {"label": cell.prepared.label, "runs": runs, "updates": cell.prepared.recipe.updates}
            for cell, runs in cells.items()
        ]

    @cached_property
    def _saved_schedule(self) -> list[list[Job]] | None:
        """The schedule that an earlier launch of these runs saved on this layout, if it has all that are pending."""
        if not (self.store.folder / layout.SCHEDULES).exists():
            return None
        by_name = {run.name: run for run in self.runs}
        furthest = {name: checkpoint for checkpoint in reversed(self.starting_points) for name in checkpoint.runs}

        def rebuild_job(names: list[list[str]], mesh: list[int]) -> Job:
            lanes = tuple(tuple(by_name[name] for name in lane) for lane in names)
            unfinished = [lane[-1].name for lane in lanes if lane[-1] in self.pending]
            return Job(lanes, furthest.get(unfinished[0]) if unfinished else None, MeshShape(*mesh))

        try:
            saved = json.loads(layout.read_file(self.store.folder / self._schedule_file))
            hosts = [[rebuild_job(names, mesh) for names, mesh in jobs] for jobs in saved]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        scheduled = {run for jobs in hosts for job in jobs for run in job.runs}
        return hosts if self.pending <= scheduled else None

    @cached_property
    def _runs_key(self) -> str:
        return _digest([run.name for run in self.runs])

    @property
    def _schedule_file(self) -> str:
        machines = self.options.hosts, self.devices, self.options.devices_per_run, self.hardware.kind
        shape = machines, [cell.capacity() for cell in self.cells]
        return f"{layout.SCHEDULES}/{self._runs_key}-{_digest(shape)}.json"


def require_enough_devices(options: Options, hardware: Hardware) -> None:
    devices = options.devices or len(hardware.devices)
    if (options.devices_per_run or 1) > devices:
        raise InputError(
            f"--devices-per-run {options.devices_per_run}: a run is shared within one host, which has {devices} x "
            f"{hardware.kind}. Ask for at most {devices}, or leave the flag out."
        )


def _merge_equal_cells(cells: list[CellPlan]) -> list[CellPlan]:
    """Make one cell, with all their seeds, of those that are written differently and are the same.

    That happens, for one, when N_unique is left out of one and is the pool's size in another.
    """
    distinct: dict[str, CellPlan] = {}
    for cell in cells:
        prepared = cell.prepared
        # The model counts by its settings here, since hashing it may need a download.
        model = prepared.cell.settings.model, prepared.first_stage
        key = repr((prepared.identifying_settings(cell.precision), prepared.dataset.hashes, model))
        first = distinct.setdefault(key, cell)
        seeds = tuple(dict.fromkeys(first.seeds + cell.seeds))
        if seeds != first.seeds:
            distinct[key] = replace_seeds(first, seeds)
    return list(distinct.values())


def replace_seeds(cell: CellPlan, seeds: Iterable[int]) -> CellPlan:
    prepared = cell.prepared
    return replace(cell, prepared=replace(prepared, cell=replace(prepared.cell, seeds=tuple(seeds))))


def _describe_booking(host: int, booking: Booking) -> dict[str, Any]:
    job, devices, start = booking
    return {
        "host": host,
        "device": devices[0],
        "devices": list(devices),
        "devices_per_run": job.mesh.per_run,
        "updates": job.updates,
        "start": round(start, 1),
        "seconds": round(job.seconds, 1),
        "chunk": job.chunk,
        "lanes": [{"label": lane[-1].cell.prepared.label, "seed": lane[-1].seed} for lane in job.lanes],
    }


def _count_checkpoint_bytes(bookings: list[Booking], jobs_at_once: int) -> int:
    """Return the peak bytes of the running jobs' checkpoints, at two copies each.

    That is both the disk, where the store keeps two, and the host's memory, where a save holds two.
    """
    by_device = []
    for booking in bookings:
        job = booking.job
        by_device += [job.cell.host_bytes(len(job.lanes)) // job.mesh.size] * job.mesh.size
    return sum(sorted(by_device)[-jobs_at_once:])


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
