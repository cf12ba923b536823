"""The local devices: their memory, their speed and their precision."""

import re
import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cgjax.engine import cores
from cgjax.models.kernels.matmul import matmul
from cgjax.planning import host
from cgjax.planning.device_kinds import DeviceKind, data_sheet

DTYPES = {"fp32": jnp.float32, "bf16": jnp.bfloat16}
HOST_RESERVE = 1.5e9
"""For Python, the data and the compiler."""
USABLE_FRACTION = 0.95
"""Of the memory that JAX has on an accelerator."""
FIRST_NVIDIA_WITH_BF16 = 8
"""The major compute capability of the A100."""
AMD_WITH_BF16 = re.compile(r"gfx(908|90a|9[4-9]\w|1[1-9]\w\w)\b")
"""The Instinct MI100 and later, and RDNA 3 and later."""


@dataclass(frozen=True)
class Hardware:
    devices: tuple[Any, ...]
    memory: int
    """The bytes that runs may use on each device. It follows the total, so that a resumed launch plans alike."""
    cores: int = 1
    """The CPU cores that each device has to itself. It is 1 for an accelerator, which runs one call at a time."""
    host_memory: float = np.inf
    """The bytes of the host's memory that checkpoints may take. It is not known of a machine that is not here."""

    @classmethod
    def detect(cls) -> "Hardware":
        devices = tuple(jax.local_devices())
        total, count = host.memory(), len(devices)
        usable = int(max(0.9 * total - HOST_RESERVE, 0.3 * total))
        limit = (devices[0].memory_stats() or {}).get("bytes_limit")
        if limit:
            return cls(devices, int(USABLE_FRACTION * limit), host_memory=usable)
        own_cores = max(cores.count() // count, 1) if devices[0].platform == "cpu" else 1
        return cls(devices, usable // count, own_cores, usable)

    @classmethod
    def planned(cls, kind: DeviceKind | None, count: int | None) -> "Hardware":
        """Return the hardware to plan for: `count` devices of this kind, or of this machine's kind if it is None."""
        if kind:
            return cls((kind,) * (count or 1), int(USABLE_FRACTION * kind.bytes_limit))
        here = cls.detect()
        return cls(here.devices[:1] * count, here.memory) if count and here.accelerator else here

    @property
    def platform(self) -> str:
        return self.devices[0].platform

    @property
    def accelerator(self) -> bool:
        return self.platform != "cpu"

    @property
    def kind(self) -> str:
        return self.devices[0].device_kind

    @property
    def name(self) -> str:
        return f"{len(self.devices)} x {self.kind}"

    @property
    def data_sheet(self) -> DeviceKind | None:
        return data_sheet(self.kind)

    def precision(self, setting: str) -> str:
        """Resolve `train.precision`: `auto` is bf16 if every device is an accelerator that has it, and else fp32."""
        if setting != "auto":
            return setting
        return "bf16" if all(map(_has_bf16, self.devices)) else "fp32"

    @cache  # noqa: B019 - there is one machine
    def matmul_rate(self, precision: str) -> float:
        """Time a large matmul on one device, and return the best FLOP/s of a few tries."""
        size, repeats = (4096, 20) if self.accelerator else (1024, 1)
        values = np.random.default_rng(0).standard_normal((size, size), np.float32)
        matrix = jax.device_put(values.astype(DTYPES[precision]), self.devices[0])
        square = jax.jit(lambda a: matmul("ij,jk->ik", a, a))
        seconds = []
        for _ in range(8):
            start = time.perf_counter()
            jax.block_until_ready([square(matrix) for _ in range(repeats)])
            seconds.append(time.perf_counter() - start)
        return 2 * size**3 * repeats / min(seconds)


def _has_bf16(device: Any) -> bool:
    """Whether this is an accelerator known to multiply bfloat16 matrices in hardware."""
    if device.platform in ("cpu", "tpu"):
        return device.platform == "tpu"
    capability = str(getattr(device, "compute_capability", None))
    if capability.startswith("gfx"):
        return bool(AMD_WITH_BF16.match(capability))
    nvidia = re.match(r"(\d+)\.\d", capability)
    if nvidia:
        return int(nvidia[1]) >= FIRST_NVIDIA_WITH_BF16
    sheet = data_sheet(device.device_kind)
    return bool(sheet and sheet.bf16_rate)
