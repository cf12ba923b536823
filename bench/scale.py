"""Launches a grid of many tiny runs, follows its memory, and times a second launch of the finished grid.

python -m bench.scale [--cells 400] [--seeds 5] [--folder DIR]

With a --folder whose grid is finished, only the second launch is timed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from cganalysis.store import layout
from tests.support.small_study import TRANSFORMER, write_study

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)


def follow(command: list[str], out: Path, runs: int) -> None:
    began, shares, peak = time.monotonic(), list(SHARES), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info().rss
            peak = max(peak, memory)
            while shares and len(layout.run_folders(out)) >= shares[0] * runs:
                print(f"{shares.pop(0) * runs:>6,.0f} runs stored: {memory / 1e6:,.0f} MB", flush=True)
            time.sleep(0.5)
    if process.returncode:
        sys.exit(f"The launch ended with status {process.returncode}.")
    print(f"{time.monotonic() - began:.0f} s in all, and at most {peak / 1e6:,.0f} MB, the report included")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cells", type=int, default=400, help="a multiple of 20, or at most 20")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="for the grid and its store (default: a temporary one)")
    options = parser.parse_args()
    sizes = list(range(10, 10 + min(options.cells, 20)))
    lengths = list(range(6, 6 + options.cells // len(sizes)))
    settings = [f"select.n_unique={sizes}", f"train.updates={lengths}", "train.schedule=linear"]
    runs = len(sizes) * len(lengths) * options.seeds
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        out = folder / "out"
        command = [sys.executable, "-m", "cgjax.launch", f"--grid={write_study(folder, TRANSFORMER)}", f"--out={out}"]
        command += [f"--num-seeds={options.seeds}", *(f"--set={setting}" for setting in settings)]
        if len(layout.run_folders(out)) < runs:
            follow(command, out, runs)
        began = time.monotonic()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        print(f"Launching the {runs:,} finished runs again: {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    main()
