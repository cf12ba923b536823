"""A cell on given hardware: its identity, the shape of its programs, and what its work costs."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from cgjax.engine.mesh import ONE_DEVICE, MeshShape
from cgjax.engine.placement import count_lanes_per_call
from cgjax.engine.recipe import CHUNKS
from cgjax.planning import time_model
from cgjax.planning.hardware import Hardware
from cgjax.planning.prepare import PreparedCell
from cgjax.tasks.workload import Work

MIN_CORE_FLOPS_PER_CALL = 2e8
MIN_ACCELERATOR_FLOPS_PER_CALL = 1e12
"""Each takes about 6 ms for this, twice the host's time to pack a call."""
MIN_FLOPS_ALONE = 1e10
"""A call costs a core about 4 ms besides its updates, so a smaller update never has one to itself."""
MIN_CORES_FED = 8
"""A core stands idle while its own call is packed, so calls are no shorter where there are fewer cores."""
MIN_MATMUL_BOUND_PARAMETERS = 5e6
"""From about this many parameters, a CPU spends most of an update in matmuls."""
MIN_SPEEDUP_MENTIONED = 1.4
CHECKPOINT_BYTES = 24
"""On the host, for each parameter: the weight and its two moments, and Orbax's copy of them while it saves."""
BEST_WEIGHTS_BYTES = 8
"""The same for the best point's weights, under `train.restore_best`."""
RECORD_BYTES = 60_000


@dataclass(frozen=True, eq=False)
class CellPlan:
    prepared: PreparedCell
    hardware: Hardware
    max_runs: int | None = None

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.prepared.cell.seeds

    @property
    def precision(self) -> str:
        return self.hardware.precision(self.prepared.cell.settings.train.precision)

    @property
    def forgone_speedup(self) -> float | None:
        """How many times as fast this CPU multiplies in bf16, if `auto` leaves that unused and it would matter."""
        hardware, prepared = self.hardware, self.prepared
        is_large = prepared.workload.arch.parameters >= MIN_MATMUL_BOUND_PARAMETERS
        if hardware.accelerator or prepared.cell.settings.train.precision != "auto" or not is_large:
            return None
        speedup = hardware.matmul_rate("bf16") / hardware.matmul_rate("fp32")
        return speedup if speedup >= MIN_SPEEDUP_MENTIONED else None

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
        if self.prepared.cell.settings.train.explain_length_dependence():
            return self
        settings = self.prepared.resolve_settings(self.precision)
        return self.task_key, repr(settings | {"train.exposure": None, "train.updates": None})

    def chunk(self, lanes: int, mesh: MeshShape = ONE_DEVICE) -> int:
        """Return the number of updates in one call of a program with this many lanes.

        A call must last long enough for the host to pack the next one. One Python process packs for all of a host's
        accelerators or cores in turn, so the more there are, the longer a call must be. It is no longer than that,
        because every batch in a call is padded to the shape of the largest. No timing is used, so a resumed job gets
        the same chunk, and with it the same bits.
        """
        hardware = self.hardware
        flops = count_lanes_per_call(hardware.platform, mesh.size, lanes) * self.prepared.workload.update.flops
        if hardware.accelerator:
            min_flops = MIN_ACCELERATOR_FLOPS_PER_CALL * len(hardware.devices)
        else:
            min_flops = MIN_CORE_FLOPS_PER_CALL * max(hardware.cores, MIN_CORES_FED)
        chunks = [chunk for chunk in CHUNKS if chunk > 1 or flops >= MIN_FLOPS_ALONE]
        return min((chunk for chunk in chunks if chunk * flops >= min_flops), default=CHUNKS[0])

    def job_bytes(self, lanes: int, mesh: MeshShape = ONE_DEVICE) -> int:
        """Return the peak memory, on each device, of a program with this many lanes."""
        compute_bytes = 4 if self.precision == "fp32" else 2
        batches = self.chunk(lanes, mesh) * count_lanes_per_call(self.hardware.platform, mesh.size, lanes)
        workload = self.prepared.workload
        lane_bytes = workload.training_bytes(batches, compute_bytes, mesh.per_run)
        return mesh.count_lanes_per_row(lanes) * lane_bytes + workload.resident_bytes

    def host_bytes(self, lanes: int) -> int:
        """Return the host memory that a checkpoint of this many lanes takes."""
        best_bytes = BEST_WEIGHTS_BYTES if self.prepared.recipe.restore_best else 0
        return (CHECKPOINT_BYTES + best_bytes) * lanes * self.prepared.workload.trained_parameters

    @cache  # noqa: B019 - cells last as long as their launch
    def fitting(self, per_run: int) -> int:
        """Return how many runs fit on `per_run` devices, and in those devices' part of the host's memory.

        The host counts, because a signal has every job save a checkpoint at once.
        """
        hardware, mesh = self.hardware, MeshShape(1, per_run)
        rows = max(len(hardware.devices) // per_run, 1)
        on_host = hardware.host_memory / rows / self.host_bytes(1)
        on_device = hardware.memory / self.prepared.workload.training_bytes(1, 2, per_run)  # At the smallest shapes.
        limit = int(min(on_device, on_host))
        return bisect_right(range(1, limit + 1), hardware.memory, key=lambda lanes: self.job_bytes(lanes, mesh))

    def capacity(self, per_run: int = 1) -> int:
        """Return the most runs that a row of `per_run` devices may hold. One is tried, even if it should not fit."""
        fit = max(self.fitting(per_run), 1)
        return min(fit, self.max_runs or fit)

    @property
    def result_bytes(self) -> int:
        """The size in the store of one run's record, outcome and losses."""
        return RECORD_BYTES + self.prepared.workload.result_bytes + 4 * self.prepared.recipe.updates

    def seconds(self, work: Work) -> float:
        """Return the estimated time for one device to do this work, if the work keeps it busy."""
        return time_model.work_seconds(work, self.hardware, self.precision)

    @cache  # noqa: B019
    def update_seconds(self, lanes: int, per_run: int = 1) -> float:
        """Return the estimated time of one update of this many lanes, on the `per_run` devices that share them."""
        return time_model.update_seconds(self.prepared.workload, lanes, per_run, self.hardware, self.precision)

    @property
    def estimate_basis(self) -> time_model.Basis:
        return time_model.basis(self.prepared.workload, self.prepared.recipe.batch_size, self.hardware, self.precision)
