"""Which process is training which runs. Each keeps one file in the store up to date, and reads the others'.

Claims only keep work from being done twice. Even without them, a run would be stored once, and whole.
"""

import json
import os
import random
import shutil
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from cganalysis.store import layout

HEARTBEAT_SECONDS = 10
STATUS_SECONDS = 2
"""On a disk, a changed status is written this soon. In a bucket it waits for the heartbeat."""
LEASE_SECONDS = 90
"""How long a process on another machine may be silent before it counts as dead."""
SECONDS_BETWEEN_WRITES = 1.1
"""In a bucket, which allows each object one write a second."""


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
        self._status_is_written = True
        self._written, self._writing = -float("inf"), threading.Lock()
        self._changed = threading.Event()
        """Is set when the others should soon learn of a change."""

    @contextmanager
    def present(self) -> Iterator[None]:
        """Keep this process's file in the store. A thread renews the lease, however long anything else takes."""
        leaving = threading.Event()

        def renew() -> None:
            while not leaving.is_set():
                self._changed.wait(HEARTBEAT_SECONDS)
                self._changed.clear()
                if leaving.is_set():
                    return
                with suppress(Exception):  # The next try may succeed, and a lasting fault will stop a save too.
                    self._write()

        self._write()
        renewing = threading.Thread(target=renew, name="lease", daemon=True)
        renewing.start()
        try:
            yield
        finally:
            leaving.set()
            self._changed.set()
            renewing.join()
            self._pod, self._status = None, {}
            with suppress(OSError):
                self._wait_between_writes()
                _delete_worker(self._file)

    def others(self) -> list[dict[str, Any]]:
        return [worker for worker in live_workers(self._store) if worker["name"] != self._name]

    def held(self) -> set[str]:
        """Return the runs that other processes have claimed."""
        return {run for worker in self.others() for run in worker["runs"]}

    def claim(self, runs: Collection[str]) -> bool:
        """Try to claim these runs, and return whether that succeeded.

        The claim is written before the others' are read, so at least one of two rivals sees the other and withdraws.
        """
        self._runs = self._runs.union(runs)
        self._write()
        if self.held().isdisjoint(runs):
            return True
        self.release(runs)
        time.sleep(random.uniform(0, 0.2))
        return False

    def release(self, runs: Collection[str]) -> None:
        self._runs = self._runs.difference(runs)
        self._write()

    def join(self, pod: str | None) -> None:
        """Say which `jax.distributed` coordinator this process depends on."""
        self._pod = pod
        self._write()

    def show(self, status: Mapping[str, Any]) -> None:
        """Set what `cgjax status` shows of this process."""
        is_first = not self._status
        if status != self._status:
            self._status, self._status_is_written = status, False
        is_due = not layout.in_bucket(self._file) and time.monotonic() - self._written >= STATUS_SECONDS
        if is_first or (is_due and not self._status_is_written):
            self._changed.set()

    def sweep(self) -> None:
        """Delete what dead processes left behind."""
        for path, worker in _read_workers(self._store).items():
            if not _is_alive(worker):
                _delete_worker(path)

    def _write(self) -> None:
        with self._writing:
            self._wait_between_writes()
            self._status_is_written = True
            content = {
                "name": self._name,
                "host": socket.gethostname(),
                "pid": os.getpid(),
                "namespace": _find_namespace(),
                "started": psutil.Process().create_time(),
                "time": time.time(),
                "pod": self._pod,
                "runs": sorted(self._runs),
                **self._status,
            }
            layout.write_file(self._file, json.dumps(content).encode())
            self._written = time.monotonic()

    def _wait_between_writes(self) -> None:
        if layout.in_bucket(self._file):
            time.sleep(max(self._written + SECONDS_BETWEEN_WRITES - time.monotonic(), 0))


def live_workers(store: Path) -> list[dict[str, Any]]:
    return list(filter(_is_alive, _read_workers(store).values()))


def _read_workers(store: Path) -> dict[Path, dict[str, Any]]:
    found = {}
    for path in (store / layout.WORKERS).glob("*.json"):
        with suppress(OSError, ValueError):  # Its process has just left.
            found[path] = json.loads(layout.read_file(path))
    return found


def _is_alive(worker: Mapping[str, Any]) -> bool:
    """A process on this machine is looked up by its id. One elsewhere is alive until its lease runs out."""
    if time.time() - worker["time"] > LEASE_SECONDS:
        return False
    if (worker["host"], worker["namespace"]) != (socket.gethostname(), _find_namespace()):
        return True
    try:
        process = psutil.Process(worker["pid"])
        is_same_process = abs(process.create_time() - worker["started"]) < 2  # Its id may have been reused.
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


def _find_namespace() -> str:
    """Return the PID namespace, as containers may share a host name and not their process ids."""
    return os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]


def _delete_worker(file: Path) -> None:
    """Delete a process's file, and its folder of unfinished saves."""
    if not layout.in_bucket(file):
        with suppress(OSError):  # All at once, in case its owner is only stalled.
            file.with_suffix("").rename(file.with_suffix(".swept"))
        shutil.rmtree(file.with_suffix(".swept"), ignore_errors=True)
    file.unlink(missing_ok=True)
