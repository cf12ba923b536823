"""Draws a large report's figures in a second process, while this one goes on with the analyses.

The process runs this module. `multiprocessing` would either fork a process that has JAX's threads, or run the user's
script again.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from cganalysis.analyses.plots import Plot
    from cganalysis.render.figures import Picture

MIN_RUNS = 100
"""A report on fewer is done before a second process would be of use."""
OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def reduced_garbage_collection() -> Iterator[None]:
    """At its usual pace, the garbage collector takes a tenth of a large report's time, in both processes."""
    thresholds = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class FigureQueue:
    """A queue of figures. The second process takes them from the front, and `collect` from the back."""

    def __init__(self, run_count: int) -> None:
        self._requests: dict[str, tuple[Mapping[str, Plot], str]] = {}
        """The arguments of `figures.render`, by the figure's name."""
        self._futures: dict[str, Future[Picture]] = {}
        self._sender = ThreadPoolExecutor(1)
        self._process: Any = None
        if run_count >= MIN_RUNS and (os.cpu_count() or 1) > 1:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            # Wait first for its signal that it has started. Until then, `collect` can take any figure back.
            self._sender.submit(pickle.load, self._process.stdout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._process:
            self._process.kill()
            self._sender.shutdown(cancel_futures=True)
            with suppress(BrokenPipeError), self._process:  # This closes its pipes.
                pass

    def add(self, name: str, panels: Mapping[str, "Plot"], notice: str) -> None:
        """Queue a figure of one or more panels, by their titles. `notice` is printed on it."""
        self._requests[name] = panels, notice
        if self._process:
            self._futures[name] = self._sender.submit(self._draw_elsewhere, name)

    def collect(self) -> dict[str, "Picture"]:
        """Return every picture by its name. One that the other process failed on is drawn here, where errors show."""
        pictures = {}
        for name in reversed(self._requests):
            future = self._futures.get(name)
            if future is None or future.cancel() or future.exception():
                from cganalysis.render import figures

                pictures[name] = figures.render(*self._requests[name])
            else:
                pictures[name] = future.result()
        return {name: pictures[name] for name in self._requests}

    def _draw_elsewhere(self, name: str) -> "Picture":
        self._process.stdin.write(pickle.dumps(self._requests[name]))
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


@reduced_garbage_collection()
def serve() -> None:
    """Answer each figure on standard input with its picture, until the input ends."""
    from cganalysis.render import figures

    answer = None  # The first answer only signals that matplotlib has loaded.
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        answer = figures.render(*pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    with suppress(EOFError):
        serve()
