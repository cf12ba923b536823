"""Lets a launch stop at once, although neither a compilation nor a running program can be interrupted."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.1


class Stopped(Exception):
    """The launch is stopping, so some work was given up."""


class Stop(threading.Event):
    """An event that is set when a launch should stop, and that can end a wait for a future."""

    def __init__(self) -> None:
        super().__init__()
        self._abandoned: list[Future[Any]] = []

    def check(self) -> None:
        """Raise `Stopped` if the launch is stopping."""
        if self.is_set():
            raise Stopped

    def result(self, future: Future[T]) -> T:
        """Wait for a result. If the launch stops first, raise `Stopped`, and leave the work to end by itself."""
        while not wait([future], POLL_SECONDS).done:
            if self.is_set():
                self._abandoned.append(future)
                raise Stopped
        return future.result()

    @property
    def left_work_running(self) -> bool:
        """Whether abandoned work is still under way. Python would wait for it before it exits."""
        return not all(future.done() for future in self._abandoned)


def run_in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a thread of its own."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work)
    thread.shutdown(wait=False)
    return future
