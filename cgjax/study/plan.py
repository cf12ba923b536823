"""What a launch has left to do, how its runs are grouped, and what that should cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cgjax.engine.placement import Placement
from cgjax.engine.recipe import CHUNKS
from cgjax.store.writer import Store, run_id
from cgjax.study.grid import Grid
from cgjax.study.hardware import Hardware
from cgjax.study.prepare import PreparedCell
from cgjax.tasks.workload import Work

# The time model: matrix products run at a share of the measured rate, and each value that passes through
# memory costs a fixed time. docs/performance.md compares its estimates with measured launches.
MATMUL_SHARE = 0.75
SECONDS_PER_VALUE = {False: 1.5e-9, True: 1.9e-12}
COMPILE_SECONDS_PER_LAYER = {False: 7, True: 15}
# A call should do enough work to hide its dispatch, but a longer chunk must take its worst batch's shape.
LEAST_FLOPS_PER_CALL = {False: 2e10, True: 2e11}


@dataclass(frozen=True, eq=False)
class CellPlan:
    prepared: PreparedCell
    hardware: Hardware
    store: Store
    most_runs: int | None

    @property
    def precision(self) -> str:
        return self.hardware.precision(self.prepared.cell.settings.train.precision)

    @cached_property
    def identity(self) -> str:
        return self.prepared.identity(self.precision)

    @cached_property
    def pending(self) -> list[int]:
        """The seeds with no stored result. An empty store needs no identity, and so no download of weights."""
        seeds = self.prepared.cell.seeds
        return [s for s in seeds if self.store.empty or not self.store.has(run_id(self.identity, s))]

    @cached_property
    def chunk(self) -> int:
        flops, least = (self.prepared.workload.update.flops, LEAST_FLOPS_PER_CALL[self.hardware.accelerator])
        return min((chunk for chunk in CHUNKS if chunk * flops >= least), default=CHUNKS[0])

    @cached_property
    def run_bytes(self) -> int:
        batches = self.chunk * len(self.prepared.cell.seeds)
        return self.prepared.workload.training_bytes(batches, 4 if self.precision == "fp32" else 2)

    @property
    def capacity(self) -> int:
        """The most runs that one program may hold."""
        fit = max(self.hardware.memory // self.run_bytes, 1) * len(self.hardware.devices)
        return min(fit, self.most_runs or fit)

    @property
    def group_sizes(self) -> list[int]:
        whole, rest = divmod(len(self.pending), self.capacity)
        return [self.capacity] * whole + [rest] * bool(rest)

    @property
    def device_bytes(self) -> int:
        return self.run_bytes * max(map(self._lanes_each, self.group_sizes), default=0)

    @property
    def run_work(self) -> Work:
        """One run's training, learning curves and scoring."""
        recipe, workload = self.prepared.recipe, self.prepared.workload
        parts = zip(workload.update, workload.probe, workload.score, strict=True)
        return Work(
            *(recipe.updates * update + len(recipe.curve_updates) * probe + score for update, probe, score in parts)
        )

    def group_seconds(self, runs: int, work: Work) -> float:
        """The estimated time for a group of runs that each do this work."""
        accelerator = self.hardware.accelerator
        one = work.flops / (MATMUL_SHARE * self.hardware.matmul_rate(self.precision))
        one += work.values * SECONDS_PER_VALUE[accelerator]
        # Simulated CPU devices share the same cores.
        return one * (self._lanes_each(runs) if accelerator else runs)

    @property
    def seconds(self) -> float:
        return sum(self.group_seconds(runs, self.run_work) for runs in self.group_sizes)

    @property
    def result_bytes(self) -> int:
        """One run's record and outcome, and the loss of every update."""
        return 60_000 + self.prepared.workload.result_bytes + 4 * self.prepared.recipe.updates

    def _lanes_each(self, runs: int) -> int:
        placement = Placement.of(runs, self.hardware.devices)
        return placement.lanes // len(placement.devices)


@dataclass(frozen=True)
class Plan:
    grid: Grid
    hardware: Hardware
    store: Store
    cells: list[CellPlan]
    written: list[PreparedCell]
    """Every cell of the grid, also those that turned out to equal another."""

    @classmethod
    def of(cls, grid: Grid, cells: list[PreparedCell], store: Store, most_runs: int | None = None) -> "Plan":
        hardware = Hardware.detect()
        # Cells that are written differently may be the same, as when N_unique is left out or is the pool's size.
        distinct: dict[str, CellPlan] = {}
        for cell in cells:
            plan = CellPlan(cell, hardware, store, most_runs)
            distinct.setdefault(repr((cell.resolved(plan.precision), cell.cell.seeds)), plan)
        return cls(grid, hardware, store, list(distinct.values()), cells)

    @cached_property
    def totals(self) -> dict[str, Any]:
        """The object that `--dry-run --json` prints. Costs are for the runs that are left."""
        left = [cell for cell in self.cells if cell.pending]
        runs = [(cell.prepared.recipe, len(cell.prepared.cell.seeds)) for cell in self.cells]
        layers = sum(workload.layers for workload in {cell.prepared.workload for cell in left})
        # A group's new checkpoints are written before its old ones go.
        checkpoints = (2 * 12 * cell.prepared.workload.parameters * cell.group_sizes[0] for cell in left)
        return {
            "grid": self.grid.name,
            "scale": self.grid.scale,
            "devices": self.hardware.name,
            "cells": len(self.cells),
            "runs": sum(count for _, count in runs),
            "runs_done": sum(count for _, count in runs) - sum(len(cell.pending) for cell in left),
            "updates": sum(recipe.updates * count for recipe, count in runs),
            "example_passes": sum(recipe.updates * recipe.batch_size * count for recipe, count in runs),
            "flops": sum(cell.run_work.flops * len(cell.pending) for cell in left),
            "memory_bytes": max((cell.device_bytes for cell in left), default=0),
            "disk_bytes": sum(cell.result_bytes * len(cell.pending) for cell in left) + max(checkpoints, default=0),
            "estimated_seconds": round(
                sum(cell.seconds for cell in left) + layers * COMPILE_SECONDS_PER_LAYER[self.hardware.accelerator]
            ),
        }
