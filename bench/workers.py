"""Keeps an object in each of several processes, so that thread pools, allocators and peak memory stay apart."""

import os
import re
import resource
import sys
import time
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

CORES = len(os.sched_getaffinity(0))
ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1"}

_held: Any = None


class Call(NamedTuple):
    seconds: float
    """Until the last process had answered."""
    memory: int
    """The sum of the processes' peaks during the call, in bytes."""
    results: list[Any]


class Workers:
    """`count` processes, which start at the first call. Each makes `factory(*arguments)`, given as "module:name".

    They import cgjax from the PYTHONPATH of `environment`, if it has one, and `bench` from this checkout.
    """

    def __init__(self, factory: str, *arguments: Any, count: int = 1, environment: Mapping[str, str]) -> None:
        self.count = count
        self._recipe = factory, arguments, dict(environment)
        self._pools: list[ProcessPoolExecutor] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the processes' memory. A later call starts new ones."""
        while self._pools:
            self._pools.pop().shutdown(cancel_futures=True)

    def call(self, method: str, *arguments: Any) -> Call:
        """Call the method in all processes at once."""
        return self.call_each(method, [arguments] * self.count)

    def call_each(self, method: str, arguments: Sequence[Sequence[Any]]) -> Call:
        """Call the method in all processes at once, each with arguments of its own. Their start is not timed."""
        if not self._pools:
            self._pools = [ProcessPoolExecutor(1, get_context("spawn")) for _ in range(self.count)]
            for made in [pool.submit(_make, *self._recipe) for pool in self._pools]:
                made.result()
        start = time.perf_counter()
        calls = [pool.submit(_call, method, *own) for pool, own in zip(self._pools, arguments, strict=True)]
        results, peaks = zip(*(call.result() for call in calls), strict=True)
        return Call(time.perf_counter() - start, sum(peaks), list(results))


def _make(factory: str, arguments: Sequence[Any], environment: dict[str, str]) -> None:
    global _held
    os.environ.update(environment)
    path = environment.get("PYTHONPATH")
    if path:
        sys.path[:0] = path.split(os.pathsep)
    warnings.simplefilter("ignore")
    _held = resolve_name(factory)(*arguments)


def _call(method: str, *arguments: Any) -> tuple[Any, int]:
    with suppress(OSError):  # Where the peak cannot be reset, it is that of the process's whole life.
        Path("/proc/self/clear_refs").write_text("5")
    result = getattr(_held, method)(*arguments)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return result, 1024 * (int(peak[1]) if peak else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
