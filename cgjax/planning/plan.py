"""What a launch has left to do, on which devices, and what that should cost."""

import hashlib
import json
from collections import Counter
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
from cgjax.planning.timetable import Booking, book, device_seconds, end
from cgjax.store.checkpoints import Checkpoint
from cgjax.store.writer import StoreWriter
from cgjax.tasks.registry import check_network

LOW_UTILISATION = 0.9


@dataclass(frozen=True)
class Plan:
    grid: Grid
    hardware: Hardware
    store: StoreWriter
    options: Options
    cells: list[CellPlan]
    written: list[PreparedCell]
    """Every cell of the grid, also those that turned out to equal another."""
    adds_seeds: bool = False
    """Whether this is a later round of a sequential rule, whose runs the grid does not plan."""

    @classmethod
    def of(cls, grid: Grid, cells: list[PreparedCell], store: StoreWriter, options: Options | None = None) -> "Plan":
        options = options or Options()
        hardware = Hardware.planned(options.device_kind, options.devices)
        require_enough_devices(options, hardware)
        # Cells that are written differently may be the same, as when N_unique is left out or is the pool's size.
        distinct: dict[str, CellPlan] = {}
        for cell in cells:
            check_network(cell.workload)
            plan = CellPlan(cell, hardware, options.runs_per_program)
            # The model counts by its names here, since hashing it may need a download.
            key = repr(
                (
                    cell.identifying_settings(plan.precision),
                    cell.dataset.hashes,
                    cell.cell.settings.model,
                    cell.first_stage,
                )
            )
            first = distinct.setdefault(key, plan)
            if (seeds := tuple(dict.fromkeys(first.seeds + plan.seeds))) != first.seeds:
                united = replace(first.prepared, cell=replace(first.prepared.cell, seeds=seeds))
                distinct[key] = replace(first, prepared=united)
        if options.keep_weights and store.runs():
            store.keeping = {plan.identity for plan in distinct.values()}
        return cls(grid, hardware, store, options, list(distinct.values()), cells)

    @property
    def devices(self) -> int:
        """The number of devices on each host."""
        return self.options.devices or len(self.hardware.devices)

    @cached_property
    def runs(self) -> list[Run]:
        return [Run(cell, seed) for cell in self.cells for seed in cell.seeds]

    @cached_property
    def pending(self) -> set[Run]:
        """The runs that are left to train. An empty store needs no identity, and so no download of weights."""
        stored = self.store.runs()
        return {run for run in self.runs if not stored or run.name not in stored or self.store.lacks_weights(run.name)}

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

        A run's last bits depend on its neighbours. So the first launch's schedule is kept in the store until
        the grid is finished, and a launch on the same layout takes it up.
        """
        if not self.pending:
            return [[] for _ in range(self.options.hosts)]
        machines = self.options.hosts, self.devices, self.options.devices_per_run
        return self._kept_schedule or schedule(self.runs, self.pending, self.starting_points, *machines)

    def keep_schedule(self) -> None:
        """Save the schedule in the store, for a later launch to take up."""
        if self.pending and not self._kept_schedule:
            hosts = [[(job.names, job.mesh) for job in jobs] for jobs in self.schedule]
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
        every = self.options.joined or self.options.host is None
        hosts = enumerate(self.unfinished)
        return {host: book(jobs, self.devices) for host, jobs in hosts if every or host == self.options.host}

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
        last_end = max(map(end, self.timetable.values()))
        seconds = last_end + layers * time_model.COMPILE_SECONDS_PER_LAYER[self.hardware.accelerator]
        # A CPU runs enough jobs to fill its cores.
        at_once = self.devices * -(-self.hardware.cores // min((len(job.lanes) for job in jobs), default=1))
        results = [run.cell.result_bytes for run in self.pending]
        if self.options.keep_weights:
            workloads = (run.cell.prepared.workload for run in self.pending)
            results += [4 * workload.trained_parameters for workload in workloads]
        if self.saves_final_states:
            results.append(continuation.count_state_bytes(lane[-1] for job in jobs for lane in job.lanes))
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
            "memory_bytes": max((job.bytes for job in jobs), default=0),
            "usable_memory_bytes": self.hardware.memory,
            "host_memory_bytes": max(_checkpoint_bytes(own, at_once) for own in self.timetable.values()),
            "disk_bytes": sum(results) + sum(_checkpoint_bytes(own, at_once) for own in self.timetable.values()),
            "estimated_seconds": round(seconds),
            "estimate_basis": self.estimate_basis,
            "estimate_note": self._estimate_note(),
            "device_hours": round(seconds * self.all_devices / 3600, 3),
            "utilisation": round(device_seconds(jobs) / (self.all_devices * last_end), 4) if last_end else 1.0,
            "longest_runs": self._longest_runs(),
            "jobs": [
                {"host": host, "device": devices[0], "devices": list(devices), "devices_per_run": job.mesh.per_run}
                | {"updates": job.updates, "start": round(start, 1), "seconds": round(job.seconds, 1)}
                | {"chunk": job.chunk}
                | {"lanes": [{"label": lane[-1].cell.prepared.label, "seed": lane[-1].seed} for lane in job.lanes]}
                for host, bookings in self.timetable.items()
                for job, devices, start in bookings
            ],
        }

    @property
    def estimate_basis(self) -> time_model.Basis:
        """What the estimated time rests on. That is a measurement only if it is one for every cell."""
        bases = {cell.estimate_basis for cell in self.cells}
        return bases.pop() if len(bases) == 1 else time_model.Basis.DATA_SHEET

    def _estimate_note(self) -> str:
        note = time_model.explain(self.estimate_basis, self.hardware)
        assumed = sum(job.assumed_seconds * job.mesh.size for job in self.jobs)
        if assumed and (share := assumed / device_seconds(self.jobs)) >= 0.01:
            microseconds = 1e6 * time_model.SECONDS_PER_KERNEL
            note += f"; {share:.0%} of the jobs' time rests on the assumption of {microseconds:g} microseconds a kernel"
            note += ", and on the assumed cost of sharing a run" * any(job.mesh.per_run > 1 for job in self.jobs)
        return note

    def _longest_runs(self) -> list[dict[str, Any]]:
        """Return the runs that lower the utilisation: those that outlast a device's share, or else that end late."""
        limit = device_seconds(self.jobs) / self.all_devices / LOW_UTILISATION
        late = [job for job in self.jobs if job.seconds / job.width > limit] or [
            booking.job for bookings in self.timetable.values() for booking in bookings if booking.end > limit
        ]
        cells = Counter(lane[-1].cell for job in sorted(late, key=lambda job: -job.seconds) for lane in job.lanes)
        return [
            {"label": cell.prepared.label, "runs": runs, "updates": cell.prepared.recipe.updates}
            for cell, runs in cells.items()
        ]

    @cached_property
    def _kept_schedule(self) -> list[list[Job]] | None:
        if not (self.store.folder / layout.SCHEDULES).exists():
            return None
        path, named = self.store.folder / self._schedule_file, {run.name: run for run in self.runs}

        def kept_job(lanes: list[list[str]], mesh: list[int]) -> Job:
            return Job(tuple(tuple(named[run] for run in lane) for lane in lanes), mesh=MeshShape(*mesh))

        try:
            hosts = json.loads(layout.read_file(path))
            kept = [[kept_job(*job) for job in jobs] for jobs in hosts]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        if not self.pending <= {run for jobs in kept for job in jobs for run in job.runs}:
            return None
        furthest = {run: each for each in reversed(self.starting_points) for run in each.runs}

        def resumed(job: Job) -> Job:
            left = (lane[-1].name for lane in job.lanes if lane[-1] in self.pending)
            return replace(job, checkpoint=furthest.get(next(left, "")))

        return [list(map(resumed, jobs)) for jobs in kept]

    @cached_property
    def _runs_key(self) -> str:
        return _digest([run.name for run in self.runs])

    @property
    def _schedule_file(self) -> str:
        machines = self.options.hosts, self.devices, self.options.devices_per_run, self.hardware.kind
        shape = machines, [cell.capacity() for cell in self.cells]
        return f"{layout.SCHEDULES}/{self._runs_key}-{_digest(shape)}.json"


def require_enough_devices(options: Options, hardware: Hardware) -> None:
    if (options.devices_per_run or 1) > (devices := options.devices or len(hardware.devices)):
        raise InputError(
            f"--devices-per-run {options.devices_per_run}: a run is shared within one host, which has {devices} x "
            f"{hardware.kind}. Ask for at most {devices}, or leave the flag out."
        )


def _checkpoint_bytes(bookings: list[Booking], devices: int) -> int:
    """Return the most that two checkpoints of each running job can take. The store keeps two, and a save holds two."""
    jobs = [booking.job for booking in bookings]
    by_device = [job.cell.host_bytes(len(job.lanes)) // job.mesh.size for job in jobs for _ in range(job.mesh.size)]
    return sum(sorted(by_device)[-devices:])


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
