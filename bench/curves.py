"""Times what 200 curve points add to a launch of a small decoder on addition. The target is at most 15%.

python -m bench.curves [--updates 10000] [--points 200] [--rounds 1] [--set KEY=VALUE ...]

Each launch is a process of its own, and finds its programs in the cache. All must train to the same bits.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import cganalysis

TARGET = 0.15
GRID = """
seeds = [1, 2]
data = {name = "addition", max_length = 5, eval_max_length = 8}
model = {name = "decoder", layers = 2, width = 32, heads = 2}
train = {batch_size = 64, learning_rate = 1e-3, dropout = 0.0}
"""


def launch(grid: Path, out: Path, settings: list[str]) -> tuple[float, float]:
    """Return the launch's seconds, on the clock and of CPU time."""
    command = [sys.executable, "-m", "cgjax.launch", f"--grid={grid}", f"--out={out}"]
    began, cpu_before = time.monotonic(), children_cpu_seconds()
    done = subprocess.run([*command, *(f"--set={setting}" for setting in settings)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.monotonic() - began, children_cpu_seconds() - cpu_before


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_losses(folder: Path) -> bytes:
    store = cganalysis.open_store(folder)
    return b"".join(store.train_loss(run).tobytes() for run in store.results()["run"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--updates", type=int, default=10_000)
    parser.add_argument("--points", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], dest="settings", metavar="KEY=VALUE")
    options = parser.parse_args()
    curves = {
        "one point": ["train.curve_points=1"],
        "linear": [f"train.curve_points={options.points}"],
        "log": [f"train.curve_points={options.points}", "train.curve_spacing=log"],
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in curves}
    losses = set()
    with tempfile.TemporaryDirectory() as temporary:
        grid = Path(temporary, "curves.toml")
        grid.write_text(GRID)
        launch(grid, Path(temporary, "warm"), [*options.settings, "train.updates=25"])
        for number in range(options.rounds):
            for name, settings in curves.items():
                out = Path(temporary, f"{name}-{number}")
                times[name].append(
                    launch(grid, out, [*options.settings, f"train.updates={options.updates}", *settings])
                )
                losses.add(read_losses(out))
    medians = {name: np.median(rounds, axis=0) for name, rounds in times.items()}
    added = {name: seconds / medians["one point"] - 1 for name, seconds in medians.items()}
    for name, (clock, cpu) in medians.items():
        print(f"{name:<10}{clock:>7.1f} s ({added[name][0]:+.1%}){cpu:>7.1f} s of CPU ({added[name][1]:+.1%})")
    if len(losses) > 1:
        sys.exit("The curves changed the training.")
    if max(clock for clock, _ in added.values()) > TARGET:
        sys.exit(f"The points added more than {TARGET:.0%}.")


if __name__ == "__main__":
    main()
