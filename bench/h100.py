"""H100s that XLA can compile for, on a machine that has none. Nothing can be run or autotuned on them."""

import os
import shutil
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import jax
from jax.experimental import topologies

TARGET = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 }
runtime_version { major: 13 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98
  threads_per_block_limit: 1024
  threads_per_warp: 32
  threads_per_core_limit: 2048
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  registers_per_core_limit: 65536
  registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000
  l2_cache_size: 52428800
  device_memory_size: 84929347584
}
"""


def devices(count: int = 1) -> list[Any]:
    """Return one host's devices, or exit with what to install. Call this before anything else uses JAX."""
    if not find_spec("jax_cuda13_plugin"):
        wheels = " ".join(f"jax-cuda13-{part}=={version('jaxlib')}" for part in ("plugin", "pjrt"))
        raise SystemExit(
            "Compiling for an H100 needs JAX's CUDA plugin, though no GPU. Install it in a folder of its own, and "
            f"add that folder to PYTHONPATH:\n  pip install --no-deps --target FOLDER {wheels}"
        )
    if not (shutil.which("ptxas") or find_spec("nvidia")):
        raise SystemExit("Compiling for an H100 needs ptxas. Add the bin folder of a CUDA toolkit to PATH.")
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    jax.devices()  # This loads the plugin.
    return topologies.get_topology_desc(platform="cuda", target_config=TARGET, topology=f"1x1x{count}").devices
