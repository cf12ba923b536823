"""Times the analyses of a report on 2,000 simulated runs, and each command on a small file: python -m bench.analyses"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cganalysis import analyses, load_results
from cganalysis.analyses.assembly import Report
from cgjax.config import grid
from tests.support.paths import ROOT
from tests.support.simulated import simulate

RUNS = 2000
COMMANDS = (
    "tost results/e5/results.csv --between n_unique=250,1000 --by pool,exposure",
    "anova results/e5/results.csv --factors n_unique,exposure --by pool",
    "power results/power-scan/results.csv --between n_unique=400,500 --where strategy=random",
    "audit results/tier2a/results.csv",
    "variance results/variance/results.csv",
    "aggregate results/architectures/results.csv",
    "decompose results/diversity --metric ta",
    "scaling results/radius --where grid=radius-dimension --curves dimension",
)


def time_analyses(name: str) -> str:
    """Time every kind of analysis, without loading the store, the standard sections or the drawing."""
    seeds = -(-RUNS // len(grid.load(name).cells))
    with tempfile.TemporaryDirectory() as folder:
        results = load_results(simulate(grid.load(name, num_seeds=seeds), Path(folder)))
        len(results.sources.groups)  # Reading them is a part of loading the store.
        start, cpu_start = time.perf_counter(), time.process_time()
        Report(results, name).of_kinds(analyses.KINDS)
        return f"{time.perf_counter() - start:.1f} s ({time.process_time() - cpu_start:.1f} s of CPU)"


def time_command(command: str) -> float:
    """Return the best of three, each in a process of its own, so that imports count."""
    words, seconds = [sys.executable, "-m", "cganalysis", *command.split()], []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(words, cwd=ROOT, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main() -> None:
    for command in COMMANDS:
        print(f"{time_command(command):.2f} s  cganalysis {command}", flush=True)
    for name in ("e5", "all"):
        print(f"The analyses of {name}: {time_analyses(name)}", flush=True)


if __name__ == "__main__":
    main()
