"""Runs a benchmark's stage in a process of its own, so that it can be ended at a deadline with all that it started."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self


class Stage:
    """`python ARGUMENTS`, which prints to this terminal, and leaves its results in the JSON file `record`."""

    def __init__(self, arguments: Sequence[Any], record: Path, environment: Mapping[str, str]) -> None:
        self._record, self._began, self._ended = record, time.monotonic(), False
        command = [sys.executable, "-u", *map(str, arguments)]
        self._process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()

    def finish(self, deadline: float) -> dict[str, Any]:
        """Wait for the stage until `deadline` on the monotonic clock. Return what came of it."""
        try:
            self._process.wait(timeout=max(deadline - time.monotonic(), 0))
            status = "failed" if self._process.returncode else "passed"
        except subprocess.TimeoutExpired:
            status = "out of time"
        self._end()
        results = None
        with suppress(OSError, ValueError):  # It may have ended before it wrote any.
            results = json.loads(self._record.read_text())
        return {"status": status, "seconds": round(time.monotonic() - self._began, 1), "results": results}

    def _end(self) -> None:
        if not self._ended:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._ended = True  # The group's number may be given to another from now on.
