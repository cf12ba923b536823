"""Trains runs of a made-up study for the checks. They share its tasks, and so its compiled programs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from cgjax.engine.block import Lane
from cgjax.engine.group import Group, Snapshot
from cgjax.planning.hardware import DTYPES, Hardware
from cgjax.planning.prepare import PreparedCell
from cgjax.tasks.factory import make_task

SEEDS = (42, 123, 456)
CHUNK = 5
ROUNDING = {"fp32": 0.01, "bf16": 0.35}
"""How far rounding alone may move the change that a few updates make to the weights, relative to that change.

On a CPU, bf16 moves it by 0.11 from fp32, and other dropout masks move it by 0.98.
"""


class Trial:
    """A cell on this machine's devices, in the precision that a launch would choose."""

    def __init__(self, cell: PreparedCell, hardware: Hardware) -> None:
        self.cell, self.hardware, self.precision = cell, hardware, hardware.precision("auto")
        self._tasks: dict[str, Any] = {}

    def task(self, precision: str | None = None) -> Any:
        precision = precision or self.precision
        if precision not in self._tasks:
            dropout, hardware = self.cell.cell.settings.train.dropout, self.hardware
            task = make_task(self.cell.workload, dropout, DTYPES[precision], hardware.accelerator, hardware.memory)
            self._tasks[precision] = task
        return self._tasks[precision]

    def group(
        self,
        seeds: Sequence[int],
        *,
        precision: str | None = None,
        device: int = 0,
        chunk: int = CHUNK,
        snapshot: Snapshot | None = None,
        **recipe_changes: Any,
    ) -> Group:
        """Return a program's worth of runs, one for each seed, that have not trained yet."""
        cell, recipe = self.cell, replace(self.cell.recipe, **recipe_changes)
        lanes = [Lane(seed, cell.workload.items(cell.manifest(seed).rows), recipe) for seed in seeds]
        return Group(self.task(precision), lanes, self.hardware.devices[device], chunk, snapshot)


def weights(group: Group) -> Float[np.ndarray, "lane parameter"]:
    """Return a copy of each run's parameters, as one vector a run."""
    runs = [np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)]) for params in group.params()]
    return np.array(runs, np.float64)


def weight_changes(group: Group, until: int) -> Float[np.ndarray, "lane parameter"]:
    """Train to this update, and return how each run's parameters changed."""
    before = weights(group)
    list(group.train(until))
    return weights(group) - before


def relative_error(found: Any, expected: Any) -> float:
    """Return the norm of the difference over the norm of `expected`. It is not finite if either is not."""
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected))
