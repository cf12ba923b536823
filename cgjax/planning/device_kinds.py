"""The data sheets of common GPUs and TPUs, to plan for hardware that is not here. JAX is not imported."""

import re
from dataclasses import dataclass

from cgjax.errors import InputError

GB, MIB = 10**9, 2**20
GPU_MEMORY_SHARE = 0.75
"""The share of a GPU's memory that JAX takes by default."""
TPU_PASSES_FOR_FP32 = 6
"""A TPU multiplies only bfloat16 matrices, and makes a true float32 matmul from this many of those."""


@dataclass(frozen=True)
class DeviceKind:
    """One device's data sheet. In a plan it stands in for a JAX device, whose attribute names it shares."""

    name: str
    """What `--device-kind` calls it."""
    device_kind: str
    """What JAX calls it."""
    platform: str
    compute_capability: str | None
    memory: int
    bf16_rate: float | None
    """The peak FLOP/s of dense matmuls that accumulate in float32. None if the device lacks bfloat16."""
    fp32_rate: float
    """The peak FLOP/s in true float32, not TF32."""
    bandwidth: float
    """The memory's bandwidth, in bytes a second."""
    link: float
    """The bytes a second that it can send to the host's other devices, while it receives as many."""

    @property
    def bytes_limit(self) -> int:
        """The memory that JAX would have on it."""
        return int(self.memory * (GPU_MEMORY_SHARE if self.platform == "gpu" else 1))

    def peak_rate(self, precision: str) -> float:
        """Return the peak FLOP/s. A device without bfloat16 computes it in float32."""
        return self.bf16_rate if precision == "bf16" and self.bf16_rate else self.fp32_rate


def _gpu(name: str, kind: str, capability: str, mib: int, bf16: float | None, fp32: float, *gb_s: int) -> DeviceKind:
    bandwidth, link = gb_s
    return DeviceKind(
        name, kind, "gpu", capability, mib * MIB, bf16 and bf16 * 1e12, fp32 * 1e12, bandwidth * GB, link * GB
    )


def _tpu(name: str, kind: str, gb: float, bf16: float, bandwidth: int, link: int) -> DeviceKind:
    rates = bf16 * 1e12, bf16 * 1e12 / TPU_PASSES_FOR_FP32
    return DeviceKind(name, kind, "tpu", None, int(gb * GB), *rates, bandwidth * GB, link * GB)


# A GPU's memory is in MiB as nvidia-smi shows it, which is not the number in its name, and a TPU's is in GB. Rates are
# in TFLOP/s, and the two bandwidths in GB/s. A GPU's link is NVLink where it has that on its board, and else PCIe.
# A TPU has the figures in JAX's `tpu_info`, and its link is one of its ICI links. It is one chip, but for TPU7x, where
# each of a chip's two cores is a device.
KINDS = (
    _gpu("b200", "NVIDIA B200", "10.0", 183_359, 2250, 75, 7700, 900),
    _gpu("h200", "NVIDIA H200", "9.0", 143_771, 989, 67, 4800, 450),
    _gpu("h100", "NVIDIA H100 80GB HBM3", "9.0", 81_559, 989, 67, 3350, 450),
    _gpu("h100-pcie", "NVIDIA H100 PCIe", "9.0", 81_559, 756, 51, 2000, 64),
    _gpu("a100-80gb", "NVIDIA A100-SXM4-80GB", "8.0", 81_920, 312, 19.5, 2039, 300),
    _gpu("a100-40gb", "NVIDIA A100-SXM4-40GB", "8.0", 40_960, 312, 19.5, 1555, 300),
    _gpu("l40s", "NVIDIA L40S", "8.9", 46_068, 362, 91.6, 864, 32),
    _gpu("l4", "NVIDIA L4", "8.9", 23_034, 121, 30.3, 300, 32),
    _gpu("a10", "NVIDIA A10", "8.6", 23_028, 125, 31.2, 600, 32),
    _gpu("a10g", "NVIDIA A10G", "8.6", 23_028, 70, 35, 600, 32),
    _gpu("rtx4090", "NVIDIA GeForce RTX 4090", "8.9", 24_564, 165.2, 82.6, 1008, 32),
    _gpu("rtx3090", "NVIDIA GeForce RTX 3090", "8.6", 24_576, 71, 35.6, 936, 32),
    _gpu("v100-16gb", "Tesla V100-SXM2-16GB", "7.0", 16_384, None, 15.7, 900, 150),
    _gpu("v100-32gb", "Tesla V100-SXM2-32GB", "7.0", 32_768, None, 15.7, 900, 150),
    _gpu("t4", "Tesla T4", "7.5", 15_360, None, 8.1, 300, 16),
    _tpu("tpu-v7x", "TPU7x", 103, 1155, 3700, 90),
    _tpu("tpu-v6e", "TPU v6 lite", 34.4, 920, 1640, 90),
    _tpu("tpu-v5p", "TPU v5", 103, 459, 2460, 90),
    _tpu("tpu-v5e", "TPU v5 lite", 17.2, 197, 820, 45),
    _tpu("tpu-v4", "TPU v4", 34.4, 275, 1230, 45),
)
SHORT_NAMES = {"a100": "a100-80gb", "v100": "v100-16gb"}


def named(name: str) -> DeviceKind:
    """Return the kind that `--device-kind` names. Letter case, punctuation and the maker's name do not matter."""
    wanted = _essence(name)
    wanted = _essence(SHORT_NAMES.get(wanted, wanted))
    for kind in KINDS:
        if wanted in (_essence(kind.name), _essence(kind.device_kind)):
            return kind
    names = ", ".join(kind.name for kind in KINDS)
    raise InputError(f"--device-kind {name}: there is no data sheet for that device. Use one of {names}.")


def data_sheet(device_kind: str) -> DeviceKind | None:
    """Return the data sheet of the device to which JAX gives this name, if there is one."""
    return next((kind for kind in KINDS if kind.device_kind == device_kind), None)


def _essence(name: str) -> str:
    return re.sub(r"^(nvidia|tesla|tpu)|gb$", "", re.sub(r"[^a-z0-9]", "", name.lower()))
