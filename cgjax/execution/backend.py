"""Starts JAX, and notices when an accelerator's software is installed but JAX has fallen back to the CPU.

JAX only logs most such failures. A launch that went on would be slow, and would store its runs under other ids,
because `train.precision = "auto"` is fp32 on a CPU.
"""

import logging
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from logging.handlers import BufferingHandler

import jax

from cgjax.errors import LaunchError

PLUGIN_LOG = "jax"
"""The logger to which JAX reports a plugin's failure. If its words change, a failure is still found, with no cause."""
NVIDIA_DEVICE_FILES = ("/dev/nvidia0", "/dev/nvidiactl", "/dev/dxg")
"""Without one of these, JAX skips CUDA and says nothing."""
REMEDIES = {
    "CUDA": "Check that `nvidia-smi` lists a GPU here, and that CUDA_VISIBLE_DEVICES does not hide it. "
    "`pip install 'cgjax[cuda]'` brings CUDA 13, which needs driver 580 or later and compute capability 7.5. For an "
    "older driver or GPU, install 'cgjax[cuda12]' in a fresh environment, and for a V100 'nvidia-cudnn-cu12<9.11' with "
    "it. Unset LD_LIBRARY_PATH if it names other CUDA libraries.",
    "TPU": "Check that this machine has a TPU that no other process is using, and that libtpu suits this JAX: "
    "`pip install -U 'cgjax[tpu]'`.",
}
ONE_TPU_HOST = {
    "TPU_PROCESS_BOUNDS": "1,1,1",
    "TPU_HOST_BOUNDS": "1,1,1",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "CLOUD_TPU_TASK_ID": "0",
}
"""What tells libtpu that this host's chips are the whole slice. It reads the bounds under either name."""
OTHER_REMEDY = "Check the device's driver, and that its JAX plugin is installed and suits this version of JAX."


@dataclass(frozen=True)
class BackendFailure:
    accelerator: str
    """The software that failed, such as CUDA or TPU."""
    cause: str

    @property
    def summary(self) -> str:
        full_stop = "" if self.cause.endswith((".", "?", "!")) else "."
        return f"JAX could not start {self.accelerator}: {self.cause}{full_stop}"

    @property
    def remedy(self) -> str:
        return f"{REMEDIES.get(self.accelerator, OTHER_REMEDY)} To use the CPU on purpose, set JAX_PLATFORMS=cpu."


def require_devices() -> None:
    """Start JAX, and raise `LaunchError` if an accelerator has failed."""
    failure = start_jax()
    if failure:
        raise LaunchError(f"{failure.summary} Nothing was trained. {failure.remedy}")


def keep_to_this_host() -> None:
    """Have JAX start this host's TPU chips alone. It would otherwise wait for every other host of their slice.

    Nothing changes if the hosts have joined, or if the user has laid the processes out with TPU_PROCESS_BOUNDS.
    """
    if find_spec("libtpu") and not jax.distributed.is_initialized() and "TPU_PROCESS_BOUNDS" not in os.environ:
        os.environ.update(ONE_TPU_HOST)


@cache  # JAX reports a failure only once, and then goes on with the CPU.
def start_jax() -> BackendFailure | None:
    """Start JAX's backends, and return the accelerator's failure, if any. After a failure, JAX works on the CPU."""
    keep_to_this_host()
    platforms = jax.config.values.get("jax_platforms") or jax.config.values.get("jax_platform_name") or ""
    asked = platforms.split(",")[0]
    with _hold_log() as records:
        try:
            platform, raised = jax.default_backend(), None
        except (RuntimeError, AssertionError) as error:  # JAX asserts, if it skipped every platform that was asked for.
            jax.config.update("jax_platforms", "cpu")
            if "jax_platform_name" in jax.config.values:
                jax.config.update("jax_platform_name", "")
            platform, raised = jax.default_backend(), error
        software = [asked] if asked else _find_software()
        fell_back = platform == "cpu" and asked != "cpu" and bool(software)
        if not raised and not fell_back:
            return None
        accelerator = _name_accelerator(software)
        failure = BackendFailure(accelerator, " ".join(_find_cause(accelerator, records, raised).split()))
        records[:] = [record for record in records if record.levelno < logging.WARNING]  # The failure says it all.
        return failure


@contextmanager
def _hold_log() -> Iterator[list[logging.LogRecord]]:
    """Hold back what JAX logs. The records that are still in the list at the end are passed on then."""
    logger, held = logging.getLogger(PLUGIN_LOG), BufferingHandler(capacity=sys.maxsize)
    propagates = logger.propagate
    logger.addHandler(held)
    logger.propagate = False
    try:
        yield held.buffer
    finally:
        logger.removeHandler(held)
        logger.propagate = propagates
        if propagates:
            for record in held.buffer:
                logging.getLogger().handle(record)


def _find_software() -> list[str]:
    """Return the installed modules that would give JAX an accelerator, found in the ways that JAX finds them."""
    plugins = find_spec("jax_plugins")
    names = {module.name for module in pkgutil.iter_modules(plugins.submodule_search_locations)} if plugins else set()
    names |= {point.value.removeprefix("jax_plugins.") for point in entry_points(group="jax_plugins")}
    return [*sorted(names), "libtpu"] if find_spec("libtpu") else sorted(names)


def _name_accelerator(software: list[str]) -> str:
    names = " ".join(software).lower()
    known = {"cuda": "CUDA", "rocm": "ROCm", "tpu": "TPU", "gpu": "CUDA"}
    return next((name for word, name in known.items() if word in names), names or "its accelerator")


def _find_cause(accelerator: str, records: list[logging.LogRecord], raised: Exception | None) -> str:
    """Return the first thing that went wrong: in loading the plugin, starting its backend, or finding a device."""
    for record in records:
        if record.levelno < logging.WARNING:
            continue
        error = record.exc_info[1] if record.exc_info else None
        if error:
            return str(error) or repr(error)
        if str(record.msg).startswith("Jax plugin configuration error"):
            return record.getMessage()
    if raised and str(raised):
        return str(raised)
    if accelerator == "TPU":
        try:
            jax.devices("tpu")
        except RuntimeError as error:
            return str(error)
    if accelerator == "CUDA" and not any(map(os.path.exists, NVIDIA_DEVICE_FILES)):
        return "this machine shows no NVIDIA GPU"
    return "it found no device. If JAX was already running in this process, `cgjax doctor` shows why"
