"""Trains runs of a made-up study for the checks. They share its tasks, and so its compiled programs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jax.sharding import Mesh

from cgjax.engine.block import Lane
from cgjax.engine.group import Group, Snapshot
from cgjax.engine.mesh import make_mesh
from cgjax.planning.hardware import DTYPES, Hardware
from cgjax.planning.prepare import PreparedCell
from cgjax.tasks.registry import make_task

SEEDS = (42, 123, 456)
CHUNK = 5


class Trial:
    """A cell on this machine's devices, in the precision that a launch would choose."""

    def __init__(self, cell: PreparedCell, hardware: Hardware) -> None:
        self.cell = cell
        self.hardware = hardware
        self.precision = hardware.precision("auto")
        self._tasks: dict[str, Any] = {}

    def task(self, precision: str) -> Any:
        if precision not in self._tasks:
            hardware, dropout = self.hardware, self.cell.cell.settings.train.dropout
            dtype = DTYPES[precision]
            self._tasks[precision] = make_task(
                self.cell.workload, dropout, dtype, hardware.accelerator, hardware.memory
            )
        return self._tasks[precision]

    def group(
        self,
        seeds: Sequence[int],
        *,
        precision: str = "",
        mesh: Mesh | None = None,
        chunk: int = CHUNK,
        snapshot: Snapshot | None = None,
        **recipe_changes: Any,
    ) -> Group:
        """Return a program's worth of runs, one for each seed, that have not trained yet."""
        cell, recipe = self.cell, replace(self.cell.recipe, **recipe_changes)
        lanes = [Lane(seed, cell.workload.items(cell.manifest(seed).rows), recipe) for seed in seeds]
        mesh = mesh or make_mesh(self.hardware.devices[:1])
        return Group(self.task(precision or self.precision), lanes, mesh, chunk, snapshot)


def relative_error(found: Any, expected: Any) -> float:
    """Return the norm of the difference over the norm of `expected`. It is not finite if either is not."""
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(np.subtract(np.asarray(found), expected)) / np.linalg.norm(expected))
