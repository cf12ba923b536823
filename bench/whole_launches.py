"""Whole launches on a CPU, timed from outside, as a user would time them. docs/performance.md gives the method.

python -m bench.whole_launches [PART]... [--rounds N] [--against CHECKOUT]

t5          An update of T5-small on COGS, against transformers and PyTorch. Needs both, and the data.
small       Ten `tiny` seeds on short COGS rows, from launch to report, with nothing compiled beforehand.
quickstart  The same for the quickstart.

`--against` also times another checkout of cgjax, in turns with this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from cgjax.config import grid
from cgjax.planning.requests import Requests
from cgjax.streams import Stream, permutation

HERE = Path(__file__).parents[1]
T5_CELL = "data.pool=easy", "select.n_unique=1000", "train.batch_size=16", "train.curve_points=0", "data.eval_limit=1"
T5_SEEDS, FEW, MANY = 5, 2, 10
LONGEST_SHORT_TARGET = 40
SMALL_GRID = """
data = { train = "train.tsv", eval = "eval.tsv" }
model.name = "tiny"
train = { updates = 500, batch_size = 16, learning_rate = 2.5e-3 }
"""


def launch(checkout: Path, arguments: Sequence[str], cache: str | None = None) -> tuple[float, float]:
    """Return the seconds and the peak gigabytes of a launch into a new store. By default its cache is empty."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.pathsep.join(map(str, (checkout, checkout / "analysis")))
        environment = os.environ | {"PYTHONPATH": path, "CGJAX_CACHE": cache or f"{folder}/cache"}
        command = [sys.executable, "-m", "cgjax.launch", *arguments, "--out", f"{folder}/store"]
        with Path(folder, "log").open("w+") as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status:
                sys.exit(f"The launch failed:\n{Path(log.name).read_text()}")
    return seconds, usage.ru_maxrss * 1024 / 1e9


def cold(name: str, arguments: Sequence[str], checkouts: dict[str, Path], rounds: int) -> None:
    times = defaultdict(list)
    for _ in range(rounds):
        for who, checkout in checkouts.items():
            seconds, peak = launch(checkout, arguments)
            times[who].append(seconds)
            print(f"{name}, {who}: {seconds:.1f} s in {peak:.1f} GB", flush=True)
    summarize(f"{name}, seconds from launch to report", times)


def small(checkouts: dict[str, Path], rounds: int) -> None:
    cogs = Requests().of(grid.load("e5").cells[0].settings).dataset.splits["train"]
    short = [row for row in cogs if row.category != "primitive" and len(row.target.split()) <= LONGEST_SHORT_TARGET]
    order = permutation(len(short), 0, Stream.SPLIT)
    lines = [f"{short[index].source}\t{short[index].target}\n" for index in order]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"train.tsv": lines[:800], "eval.tsv": lines[800:1000], "small.toml": SMALL_GRID}.items():
            Path(folder, name).write_text("".join(text))
        cold("small", ["--grid", f"{folder}/small.toml", "--num-seeds", "10"], checkouts, rounds)


def quickstart(checkouts: dict[str, Path], rounds: int) -> None:
    cold("quickstart", ["--grid", "quickstart"], checkouts, rounds)


def t5(checkouts: dict[str, Path], rounds: int) -> None:
    """The difference between a longer and a shorter launch leaves out all that is paid once."""
    from bench.contenders import Trial
    from bench.remote import Remote

    def arguments(updates: int) -> list[str]:
        settings = (f"--set={each}" for each in (*T5_CELL, f"train.updates={updates}"))
        return ["--grid", "e5", "--num-seeds", str(T5_SEEDS), *settings]

    times = defaultdict(list)
    trial = Trial("e5", (*T5_CELL, f"train.updates={MANY}"), T5_SEEDS, rounds, updates=2, accelerator=False)
    with tempfile.TemporaryDirectory() as cache, Remote("Torch", trial) as peer:
        for checkout in checkouts.values():
            launch(checkout, arguments(MANY), cache)
        peer.ask("start")
        for index in range(rounds):
            for who, checkout in checkouts.items():
                (few, _), (many, peak) = (launch(checkout, arguments(updates), cache) for updates in (FEW, MANY))
                times[who].append((many - few) / (T5_SEEDS * (MANY - FEW)))
                print(f"t5, {who}: {few:.1f} s and {many:.1f} s, in {peak:.1f} GB", flush=True)
            times["PyTorch"].append(peer.seconds("train", index) / (T5_SEEDS * trial.updates))
            print(f"t5, PyTorch: {times['PyTorch'][-1]:.2f} s an update", flush=True)
    summarize("t5, seconds for an update of one seed", times)


def summarize(title: str, times: dict[str, list[float]]) -> None:
    """Print the median and range of the rounds, and of each round's time over cgjax's."""

    def spread(values: list[float]) -> str:
        return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"

    print(f"\n{title}")
    for who, own in times.items():
        ratios = [theirs / ours for theirs, ours in zip(own, times["cgjax"], strict=True)]
        print(f"  {who:<10}{spread(own):<30}over cgjax: {spread(ratios)}", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (t5, small, quickstart)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    options = parser.parse_args()
    if unknown := {*options.parts} - {*parts}:
        parser.error(f"there is no '{min(unknown)}'")
    checkouts = {"cgjax": HERE} | ({"other": options.against.resolve()} if options.against else {})
    for part in options.parts or parts:
        parts[part](checkouts, options.rounds)


if __name__ == "__main__":
    main()
