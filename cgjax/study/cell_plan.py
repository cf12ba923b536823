"""A cell on given hardware: its identity, the shape of its programs, and what its work costs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cgjax.engine.recipe import CHUNKS
from cgjax.study.hardware import Hardware
from cgjax.study.prepare import PreparedCell
from cgjax.tasks.workload import Work

# The time model: matrix products run at a share of the measured rate, and each value that passes through
# memory costs a fixed time. docs/performance.md compares its estimates with measured launches.
MATMUL_SHARE = 0.75
SECONDS_PER_VALUE = {False: 1.5e-9, True: 1.9e-12}
COMPILE_SECONDS_PER_LAYER = {False: 7, True: 15}
# A call should do enough work to hide its dispatch, but a longer chunk must take its worst batch's shape.
LEAST_FLOPS_PER_CALL = {False: 2e9, True: 2e11}


@dataclass(frozen=True, eq=False)
class CellPlan:
    prepared: PreparedCell
    hardware: Hardware
    most_runs: int | None = None

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.prepared.cell.seeds

    @property
    def precision(self) -> str:
        return self.hardware.precision(self.prepared.cell.settings.train.precision)

    @cached_property
    def identity(self) -> str:
        return self.prepared.identity(self.precision)

    @cached_property
    def task_key(self) -> tuple[Any, float, str]:
        """Equal for cells whose runs can share a program."""
        return self.prepared.workload, self.prepared.cell.settings.train.dropout, self.precision

    @cached_property
    def prefix_key(self) -> Any:
        """Equal for cells that differ only in length, if a shorter run is then an exact prefix of a longer one."""
        recipe, settings = self.prepared.recipe, self.prepared.resolved(self.precision)
        if recipe.schedule != "constant" or recipe.patience:
            return self
        return self.task_key, repr(settings | {"train.exposure": None, "train.updates": None})

    @cached_property
    def chunk(self) -> int:
        """One Python process feeds all of a host's accelerators, so the more there are, the longer the calls."""
        accelerator, flops = self.hardware.accelerator, self.prepared.workload.update.flops
        least = LEAST_FLOPS_PER_CALL[accelerator] * (len(self.hardware.devices) if accelerator else 1)
        return min((chunk for chunk in CHUNKS if chunk * flops >= least), default=CHUNKS[0])

    @cached_property
    def run_bytes(self) -> int:
        return self.prepared.workload.training_bytes(self.chunk * len(self.seeds), 4 if self.precision == "fp32" else 2)

    @property
    def capacity(self) -> int:
        """The most runs that one program may hold."""
        fit = max(self.hardware.memory // self.run_bytes, 1)
        return min(fit, self.most_runs or fit)

    @property
    def result_bytes(self) -> int:
        """One run's record and outcome, and the loss of every update."""
        return 60_000 + self.prepared.workload.result_bytes + 4 * self.prepared.recipe.updates

    def seconds(self, work: Work) -> float:
        """The estimated time for one device to do this work."""
        hardware = self.hardware
        alone = work.flops / (MATMUL_SHARE * hardware.matmul_rate(self.precision))
        alone += work.values * SECONDS_PER_VALUE[hardware.accelerator]
        # Simulated CPU devices share the same cores.
        return alone * (1 if hardware.accelerator else len(hardware.devices))
