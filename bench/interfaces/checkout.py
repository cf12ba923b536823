"""Runs the commands of a checkout of cgjax, and times them from outside."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.interfaces.race import Timing

HERE = Path(__file__).parents[2]
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
"""A process's peak memory starts at its parent's, so the parent is this small one."""


@dataclass(frozen=True)
class Checkout:
    folder: Path
    cache: Path
    """Its `CGJAX_CACHE`."""

    @property
    def environment(self) -> dict[str, str]:
        paths = [str(self.folder), str(self.folder / "analysis"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "CGJAX_CACHE": str(self.cache),
            "JAX_COMPILATION_CACHE_DIR": "",  # So that cgjax chooses what to keep, and keeps it in its cache.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    @property
    def commit(self) -> str:
        described = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=self.folder, capture_output=True)
        return described.stdout.decode().strip() or self.folder.name

    def count_programs(self) -> int:
        """Return the number of compiled programs in the cache."""
        return len(list(self.cache.rglob("*-cache")))

    def python(self, *arguments: Any) -> Timing:
        """Run Python in a new folder, which is then deleted with any store that was written there."""
        command, environment = [sys.executable, *map(str, arguments)], os.environ | self.environment
        with tempfile.TemporaryDirectory() as folder:
            timed = [sys.executable, "-c", STOPWATCH, *command]
            ended = subprocess.run(timed, env=environment, cwd=folder, capture_output=True, text=True)
        if ended.returncode:
            raise RuntimeError(f"This failed: {' '.join(command)}\n{ended.stderr}")
        seconds, kilobytes = ended.stdout.split()
        return Timing(float(seconds), 1024 * int(kilobytes))

    def warm_python(self, *arguments: Any) -> Timing:
        """Time Python with its programs in the cache: if it compiled any, it is run again."""
        programs = self.count_programs()
        timing = self.python(*arguments)
        return timing if self.count_programs() == programs else self.python(*arguments)


def launch_arguments(grid: Path | str, seeds: int, *more: Any) -> tuple[Any, ...]:
    return "-m", "cgjax.launch", "--grid", grid, "--num-seeds", seeds, *more


def write_grid(path: Path, settings: Mapping[str, Any]) -> Path:
    """Write a grid of one cell, given its dotted keys."""
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return path
