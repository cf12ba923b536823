"""Describes the software and the devices that a launch would use."""

import os
import platform
from importlib.metadata import distributions
from typing import Any

import psutil

from cgjax.engine import cores
from cgjax.planning.hardware import Hardware
from cgjax.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "libtpu")
PLUGIN_PREFIXES = ("jax-cuda", "jax-rocm", "nvidia-cublas", "nvidia-cudnn-cu", "nvidia-cuda-runtime")
VARIABLES = (
    "JAX_PLATFORMS",
    "JAX_NUM_CPU_DEVICES",
    "XLA_FLAGS",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "CUDA_VISIBLE_DEVICES",
)
"""The only environment variables that are reported."""


def describe(hardware: Hardware) -> dict[str, Any]:
    """Return the versions, the host and the devices, as values that JSON can hold."""
    return {
        "versions": {"cgjax": __version__, "python": platform.python_version(), **_library_versions()},
        "system": f"{platform.system()} {platform.machine()}",
        "cores": cores.count(),
        "host_memory_bytes": psutil.virtual_memory().total,
        "platform": hardware.devices[0].platform,
        "runtime": " ".join(hardware.devices[0].client.platform_version.split()),
        "devices": [
            {"kind": device.device_kind, "compute_capability": getattr(device, "compute_capability", None)}
            for device in hardware.devices
        ],
        "usable_memory_bytes": hardware.memory,
        "precision": hardware.precision("auto"),
        "environment": {name: os.environ[name] for name in VARIABLES if name in os.environ},
    }


def _library_versions() -> dict[str, str]:
    installed = {str(each.name).lower().replace("_", "-"): each.version for each in distributions()}
    plugins = sorted(name for name in installed if name.startswith(PLUGIN_PREFIXES))
    return {name: installed[name] for name in (*LIBRARIES, *plugins) if name in installed}
