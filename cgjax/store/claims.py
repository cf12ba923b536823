"""Which process is training which runs. Each keeps one file in the store up to date, and reads the others'.

Claims only keep work from being done twice. Even without them, a run would be stored once, and whole.
"""

import json
import os
import random
import shutil
import socket
import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from cganalysis.store import layout

HEARTBEAT_SECONDS = 10
LEASE_SECONDS = 90
"""How long a process on another machine may be silent before it counts as dead."""


class Worker:
    """This process, as the store's other writers see it."""

    def __init__(self, store: Path) -> None:
        self._store, self._name = store, uuid.uuid4().hex[:16]
        self.scratch = store / layout.WORKERS / self._name
        """The folder for saves that are under way."""
        self._file = self.scratch.with_suffix(".json")
        self._runs: set[str] = set()
        self._pod: str | None = None
        self._status: Mapping[str, Any] = {}
        self._written = -float("inf")

    def others(self) -> list[dict[str, Any]]:
        return [worker for worker in live_workers(self._store) if worker["name"] != self._name]

    def held(self) -> set[str]:
        """Return the runs that other processes have claimed."""
        return {run for worker in self.others() for run in worker["runs"]}

    def claim(self, runs: Collection[str]) -> bool:
        """Try to claim these runs, and return whether that succeeded.

        The claim is written before the others' are read, so at least one of two rivals sees the other and withdraws.
        """
        self._runs.update(runs)
        self._write()
        if self.held().isdisjoint(runs):
            return True
        self.release(runs)
        time.sleep(random.uniform(0, 0.2))
        return False

    def release(self, runs: Collection[str]) -> None:
        self._runs.difference_update(runs)
        self._write()

    def join(self, pod: str | None) -> None:
        """Say which `jax.distributed` coordinator this process depends on."""
        self._pod = pod
        self._write()

    def beat(self, status: Mapping[str, Any]) -> None:
        """Renew the lease when it is due, with what `cgjax status` shows of this process."""
        first, self._status = not self._status, status
        if first or time.monotonic() - self._written >= HEARTBEAT_SECONDS:
            self._write()

    def sweep(self) -> None:
        """Delete what dead processes left behind."""
        for path, worker in _read(self._store).items():
            if not _alive(worker):
                _delete(path)

    def leave(self) -> None:
        self._pod, self._status = None, {}
        _delete(self._file)

    def _write(self) -> None:
        process = {"host": socket.gethostname(), "pid": os.getpid(), "namespace": _namespace()}
        times = {"started": psutil.Process().create_time(), "time": time.time()}
        content = {"name": self._name, **process, **times, "pod": self._pod, "runs": sorted(self._runs)}
        layout.write_file(self._file, json.dumps({**content, **self._status}).encode())
        self._written = time.monotonic()


def live_workers(store: Path) -> list[dict[str, Any]]:
    return list(filter(_alive, _read(store).values()))


def _read(store: Path) -> dict[Path, dict[str, Any]]:
    found = {}
    for path in (store / layout.WORKERS).glob("*.json"):
        with suppress(OSError, ValueError):  # Its process has just left.
            found[path] = json.loads(path.read_bytes())
    return found


def _alive(worker: Mapping[str, Any]) -> bool:
    """A process on this machine is looked up by its id. One elsewhere is alive until its lease runs out."""
    if time.time() - worker["time"] > LEASE_SECONDS:
        return False
    if (worker["host"], worker["namespace"]) != (socket.gethostname(), _namespace()):
        return True
    try:
        process = psutil.Process(worker["pid"])
        return abs(process.create_time() - worker["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


def _namespace() -> str:
    """Return the PID namespace, as containers may share a host name and not their process ids."""
    return os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]


def _delete(file: Path) -> None:
    if not layout.in_bucket(file):
        with suppress(OSError):  # All at once, in case its owner is only stalled.
            file.with_suffix("").rename(file.with_suffix(".swept"))
        shutil.rmtree(file.with_suffix(".swept"), ignore_errors=True)
    file.unlink(missing_ok=True)
