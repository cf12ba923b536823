"""Runs the checks in order. One that fails or crashes does not stop the others."""

import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from cgjax.doctor import made_up
from cgjax.doctor.checks import devices, independence, precision, resume, scores, speed, startup
from cgjax.doctor.findings import Finding, Verdict
from cgjax.doctor.trial import Trial
from cgjax.execution import backend
from cgjax.planning.hardware import Hardware, cache_programs

OUT_OF_MEMORY = "The device is out of memory. Stop whatever else is using it, and try again."
LONGEST_ERROR = 400


def find_hardware() -> Hardware:
    """Start JAX as a launch does. If the accelerator fails, this is the CPU, and the first check says why."""
    backend.start_jax()
    cache_programs()
    return Hardware.detect()


def examine(hardware: Hardware) -> Iterator[Finding]:
    """Yield each check's finding as soon as it is known."""
    yield attempt("startup", lambda: startup.check(hardware), startup.REMEDY)
    with tempfile.TemporaryDirectory(prefix="cgjax-doctor-") as folder:
        # The timed program is the slowest to compile, so it compiles beside the other checks. It is timed after them.
        background = ThreadPoolExecutor(1)
        warming = background.submit(speed.warm_up, Path(folder, "timed"), hardware)
        background.shutdown(wait=False)
        trial = cache(lambda: Trial(made_up.checked_study(Path(folder, "checked")), hardware))
        yield attempt("devices", lambda: devices.check(trial()), devices.REMEDY)
        yield attempt("precision", lambda: precision.check(trial()), precision.REMEDY)
        yield attempt("independence", lambda: independence.check(trial()), independence.REMEDY)
        yield attempt("scores", lambda: scores.check(trial()), scores.REMEDY)
        yield attempt("resume", lambda: resume.check(trial()), resume.REMEDY)
        yield attempt("speed", lambda: speed.check(warming.result()), speed.REMEDY)


def attempt(name: str, check: Callable[[], Verdict], remedy: str) -> Finding:
    """Run one check, and turn any exception into a failed finding."""
    began, trace = time.perf_counter(), None
    try:
        verdict = check()
    except Exception as error:  # A faulty device or library may raise anything.
        message, trace = " ".join(str(error).split()), traceback.format_exc()
        exhausted = isinstance(error, MemoryError) or ("RESOURCE_EXHAUSTED" in message and "memory" in message)
        summary = f"The check crashed with {type(error).__name__}: {message[:LONGEST_ERROR]}"
        verdict = Verdict(False, summary, {}, OUT_OF_MEMORY if exhausted else None)
    passed, seconds = bool(verdict.passed), round(time.perf_counter() - began, 1)
    advice = None if passed else verdict.remedy or remedy
    return Finding(name, passed, verdict.summary, advice, verdict.measured, seconds, trace)
