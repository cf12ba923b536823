"""Keeps a contender in a process of its own, so that thread pools, allocators and peak memory stay apart."""

import os
import pickle
import signal
import warnings
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from typing import Any, Self

from cgjax.execution.allocator import keep_freed_memory

_contender: Any = None


class Remote:
    def __init__(self, kind: str, trial: Any, *, keep_memory: bool = False) -> None:
        """`keep_memory` gives the process the allocator setting of a launch."""
        self._pool = ProcessPoolExecutor(1, get_context("spawn"))
        self._pid = self._pool.submit(os.getpid)
        self._made = self._pool.submit(_make, kind, pickle.dumps(trial), keep_memory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def kill(self) -> None:
        """End the process now, whatever it is doing."""
        with suppress(ProcessLookupError):
            os.kill(self._pid.result(), signal.SIGKILL)

    def begin(self, method: str, *arguments: Any) -> Future[tuple[float, Any]]:
        self._made.result()
        return self._pool.submit(_call, method, *arguments)

    def seconds(self, method: str, *arguments: Any) -> float:
        return self.begin(method, *arguments).result()[0]

    def ask(self, method: str, *arguments: Any) -> Any:
        return self.begin(method, *arguments).result()[1]


def _make(kind: str, trial: bytes, keep_memory: bool) -> None:
    """The trial comes pickled, as unpickling it imports libraries that may start threads."""
    global _contender
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    warnings.simplefilter("ignore", FutureWarning)
    if keep_memory:
        keep_freed_memory(largest_block=2**40)
    _contender = getattr(import_module("bench.contenders"), kind)(pickle.loads(trial))


def _call(method: str, *arguments: Any) -> tuple[float, Any]:
    return _contender.timed(method, *arguments)
