"""Estimates how long a device takes over some work: the time of its matmuls, plus that of its memory traffic.

A device with a data sheet is taken to reach the same fractions of its peak rates as the one device that was measured.
Any other device is timed on a large matmul. Devices that share a run also pay to exchange its weights.
"""

from dataclasses import dataclass
from enum import StrEnum

from cgjax.planning.device_kinds import DeviceKind, named
from cgjax.planning.hardware import Hardware
from cgjax.tasks.workload import OPTIMIZER_VALUES, Work, Workload, count_state_shards


class Basis(StrEnum):
    """What an estimate rests on."""

    MEASUREMENT = "measurement"
    DATA_SHEET = "data sheet"
    LOCAL_TIMING = "local timing"


@dataclass(frozen=True)
class Measurement:
    """The time of one update of one run, on a real device."""

    model: str
    parameters: float
    batch_size: int
    precision: str
    device: DeviceKind
    work: Work
    matmul_seconds: float
    other_seconds: float

    @property
    def fraction_of_peak(self) -> float:
        """The useful FLOP/s of the matmuls over the data sheet's. It allows for padding."""
        return self.work.flops / self.matmul_seconds / self.device.peak_rate(self.precision)

    @property
    def bytes_per_value(self) -> float:
        """What the memory could have moved at its peak bandwidth, in the time that one value took."""
        return self.other_seconds * self.device.bandwidth / self.work.values


MEASURED = Measurement(
    model="T5-small",
    parameters=60.5e6,
    batch_size=32,
    precision="bf16",
    device=named("h200"),
    work=Work(flops=4.616e11, values=1.328e9),  # On COGS's easy pool.
    matmul_seconds=1.1e-3,
    other_seconds=1.9e-3,
)

# For devices without a data sheet. The keys say whether the device is an accelerator.
# A CPU's two figures are fitted to the times of `python -m bench.estimates`.
FRACTION_OF_TIMED_RATE = {False: 1.0, True: 0.75}
SECONDS_PER_VALUE = {False: 3e-10, True: 1.9e-12}
"""The time that one number takes to pass through memory, on one core and on an accelerator."""

COMPILE_SECONDS_PER_LAYER = {False: 7, True: 15}
KERNELS_PER_LAYER = 80
"""The kernels that a layer launches in one update. T5-small's 12 layers compile to about a thousand kernels."""
KERNELS_PER_STEP = 8
"""For one token of a recurrent layer, forward and backward."""
SECONDS_PER_KERNEL = 3e-6
"""The least time that an accelerator takes to launch and run a kernel. This is an assumption, not a measurement."""


# For a run that several devices share. The three rates are assumptions too.
FRACTION_OF_LINK = 0.8
"""The fraction of a link's peak that large collectives reach."""
UNKNOWN_LINK = 16e9
"""PCIe 3's bytes a second, for a device without a data sheet."""
SECONDS_PER_HOP = 2e-5
"""What a collective takes for each further device, however little it sends."""
# These are counted in T5-small's program for H100s, by `python -m bench.sharded`.
COLLECTIVES = 9
EXCHANGED_BYTES = {"fp32": 8, "bf16": 5.1}
"""For each parameter: its weight is gathered, and its gradient is scattered."""
UNDIVIDED_VALUES = 2
"""For each parameter. Every device reads and differentiates all the weights, however small its part of the batch."""


def count_update_work(workload: Workload, hardware: Hardware) -> Work:
    """Return the work of one update of one run. An accelerator's rates allow for padding, and a CPU's do not."""
    return workload.update if hardware.accelerator else workload.padded_update


def work_seconds(work: Work, hardware: Hardware, precision: str) -> float:
    """Return the time that one device takes over this work, if the work is large enough to keep it busy."""
    if hardware.data_sheet:
        return _scale_by_data_sheet(work, hardware.data_sheet, precision)
    # Simulated CPU devices share the cores that the matmul was timed on.
    sharing = 1 if hardware.accelerator else len(hardware.devices)
    rate = FRACTION_OF_TIMED_RATE[hardware.accelerator] * hardware.matmul_rate(precision) / sharing
    return work.flops / rate + work.values * SECONDS_PER_VALUE[hardware.accelerator] / hardware.cores


def reference_seconds(work: Work) -> float:
    """Return the time of this work on the measured device, for decisions that must not depend on the machine."""
    return _scale_by_data_sheet(work, MEASURED.device, MEASURED.precision)


def _scale_by_data_sheet(work: Work, device: DeviceKind, precision: str) -> float:
    matmul_seconds = work.flops / (MEASURED.fraction_of_peak * device.peak_rate(precision))
    return matmul_seconds + work.values * MEASURED.bytes_per_value / device.bandwidth


def update_seconds(workload: Workload, lanes: int, per_run: int, hardware: Hardware, precision: str) -> float:
    """Return the time of one update of this many lanes, on the `per_run` devices that share them.

    No exchange is taken to overlap with the computation.
    """
    work, exchange_seconds = count_update_work(workload, hardware), 0.0
    if per_run > 1:
        work = _divide_work(work, workload, per_run)
        exchange_seconds = _estimate_exchange(workload, lanes, per_run, hardware, precision)
    compute_seconds = lanes * work_seconds(work, hardware, precision)
    return max(compute_seconds, least_update_seconds(workload, hardware)) + exchange_seconds


def _divide_work(update: Work, workload: Workload, per_run: int) -> Work:
    """Return the work in one update of the busiest of the devices that share a run."""
    fraction = workload.largest_slice(per_run)
    undivided = UNDIVIDED_VALUES * workload.arch.parameters
    if count_state_shards(per_run) == 1:  # Each device then runs the optimizer on all of the weights.
        undivided += (1 - fraction) * OPTIMIZER_VALUES * workload.trained_parameters
    return Work(fraction * update.flops, fraction * update.values + undivided)


def _estimate_exchange(workload: Workload, lanes: int, per_run: int, hardware: Hardware, precision: str) -> float:
    """Return the seconds in one update that the devices take to exchange weights and gradients."""
    bytes_per_parameter = EXCHANGED_BYTES[precision if count_state_shards(per_run) > 1 else "fp32"]
    sent = lanes * bytes_per_parameter * workload.trained_parameters * (per_run - 1) / per_run
    link = hardware.data_sheet.link if hardware.data_sheet else UNKNOWN_LINK
    return sent / (FRACTION_OF_LINK * link) + COLLECTIVES * SECONDS_PER_HOP * (per_run - 1)


def least_update_seconds(workload: Workload, hardware: Hardware) -> float:
    """Return the time that launching an update's kernels takes, however little work they do."""
    microbatches = workload.accumulate * workload.microbatches
    kernels = microbatches * (workload.arch.layers * KERNELS_PER_LAYER + workload.recurrent_steps * KERNELS_PER_STEP)
    return kernels * SECONDS_PER_KERNEL if hardware.accelerator else 0.0


def basis(workload: Workload, batch_size: int, hardware: Hardware, precision: str) -> Basis:
    """Return what the estimate rests on. It is a measurement only for the very device and model that were measured."""
    if not hardware.data_sheet:
        return Basis.LOCAL_TIMING
    same_model = abs(workload.trained_parameters / MEASURED.parameters - 1) < 0.01
    same_recipe = precision == MEASURED.precision and batch_size == MEASURED.batch_size
    measured = same_model and same_recipe and hardware.data_sheet == MEASURED.device
    return Basis.MEASUREMENT if measured else Basis.DATA_SHEET


def explain(rests_on: Basis, hardware: Hardware) -> str:
    """Return a phrase that tells the user how far to trust an estimate."""
    milliseconds = 1e3 * (MEASURED.matmul_seconds + MEASURED.other_seconds)
    measured = f"{milliseconds:.1f} ms for an update of one {MEASURED.model} run"
    return {
        Basis.MEASUREMENT: f"scaled from a measurement on this kind of device: {measured}",
        Basis.DATA_SHEET: f"from the data sheet, at the shares of the peak rates that {MEASURED.model} reached on "
        f"an {MEASURED.device.name.upper()}",
        Basis.LOCAL_TIMING: f"a rough model, scaled by a matmul timed on this machine's "
        f"{hardware.kind if hardware.accelerator else 'CPU'}",
    }[rests_on]
