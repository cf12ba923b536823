"""Runs the checks in order. One that fails or crashes does not stop the others."""

import os
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from cgjax.doctor import made_up, scores, speed, training
from cgjax.doctor.record import Finding
from cgjax.doctor.trial import Trial
from cgjax.engine import program_cache
from cgjax.execution import backend
from cgjax.planning.hardware import Hardware

REMEDIES = {
    "startup": backend.OTHER_REMEDY,
    "devices": "Unset NVIDIA_TF32_OVERRIDE and XLA_FLAGS if they are set, and try again. If only some devices fail, "
    "hide them with CUDA_VISIBLE_DEVICES, and have them examined. If only sharing a run fails, launch with "
    "--devices-per-run 1.",
    "precision": "Launch with --set train.precision=fp32 on this machine, and update JAX and the device's driver.",
    "independence": "Launch with --runs-per-program 1, which keeps the runs apart, and report this with "
    "`cgjax doctor --json`.",
    "scores": "Do not trust scores from this machine until this passes. Update JAX and the device's driver, unset "
    "XLA_FLAGS, and report this with `cgjax doctor --json`.",
    "resume": "Check that the temporary folder (TMPDIR) is writable and has room, and update orbax-checkpoint and "
    "tensorstore. Until this passes, do not trust a launch that was resumed.",
    "speed": "Stop whatever else is using the device or its memory, and try again.",
}
OUT_OF_MEMORY = "The device is out of memory. Stop whatever else is using it, and try again."
MAX_ERROR_LENGTH = 400


def find_hardware() -> Hardware:
    """Start JAX as a launch does. If the accelerator fails, this is the CPU, and the first check says why."""
    backend.start_jax()
    program_cache.use()
    return Hardware.detect()


def examine(hardware: Hardware) -> Iterator[Finding]:
    """Yield each check's finding as soon as it is known."""
    yield attempt("startup", lambda: check_startup(hardware))
    with tempfile.TemporaryDirectory(prefix="cgjax-doctor-") as folder:
        # The timed program is the slowest to compile, so it compiles beside the other checks. It is timed after them.
        background = ThreadPoolExecutor(1)
        warming = background.submit(speed.warm_up, Path(folder, "timed"), hardware)
        background.shutdown(wait=False)
        trial = cache(lambda: Trial(made_up.checked_study(Path(folder, "checked")), hardware))
        yield attempt("devices", lambda: training.check_devices(trial()))
        yield attempt("precision", lambda: training.check_precision(trial()))
        yield attempt("independence", lambda: training.check_independence(trial()))
        yield attempt("scores", lambda: scores.check(trial()))
        yield attempt("resume", lambda: training.check_resume(trial()))
        yield attempt("speed", lambda: speed.check(*warming.result()))


def attempt(name: str, check: Callable[[], Finding]) -> Finding:
    """Run one check, and turn any exception into a failed finding."""
    began = time.perf_counter()
    try:
        found = check()
    except Exception as error:  # A faulty device or library may raise anything.
        message = " ".join(str(error).split())
        exhausted = isinstance(error, MemoryError) or ("RESOURCE_EXHAUSTED" in message and "memory" in message)
        summary = f"The check crashed with {type(error).__name__}: {message[:MAX_ERROR_LENGTH]}"
        found = Finding(False, summary, remedy=OUT_OF_MEMORY if exhausted else None, traceback=traceback.format_exc())
    remedy = None if found.passed else found.remedy or REMEDIES[name]
    return found._replace(
        passed=bool(found.passed), remedy=remedy, name=name, seconds=round(time.perf_counter() - began, 1)
    )


def check_startup(hardware: Hardware) -> Finding:
    """Check that JAX has started the accelerator whose software is installed."""
    failure = backend.start_jax()
    if failure:
        summary = f"{failure.summary} A launch would stop. The other checks run on the CPU."
        return Finding(False, summary, {"accelerator": failure.accelerator}, failure.remedy)
    summary = f"JAX runs on {hardware.name}."
    if not hardware.accelerator and any(map(os.path.exists, backend.NVIDIA_DEVICE_FILES)):
        summary += " There may be an NVIDIA GPU here: to use it, install 'cgjax[cuda]' and unset JAX_PLATFORMS."
    return Finding(True, summary)
