"""The speed of an attribution study's analysis and of its launch, and the analysis's error rates.

    python -m bench.attribution            # 1,000 runs, 500 candidates and 5,000 examples, and a tenth of each
    python -m bench.attribution --errors   # on simulated runs

A launch's overhead is what each further run of one update adds to it, with its scoring and its part of the report. The
stores are written as a launch writes them, from copies of a real run with simulated outcomes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cganalysis.stats.attribution import find_links, find_score_links
from cganalysis.store import layout
from cgjax.store.writer import StoreWriter, run_id
from tests.support.planted_links import simulate_outcomes

SIZES = ((100, 50, 500), (1000, 500, 5000))
BACKGROUND, CATEGORIES, PLANTED = 2000, 20, 20
FURTHER_RUNS = 10
GRID = """
data = { train = "train.tsv", eval = "eval.tsv" }
select = { strategy = "halves", candidates = "new" }
model = { name = "tiny", layers = 1, width = 16, heads = 1, hidden = 16 }
train = { updates = 1, curve_points = 0 }
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.gigabytes:.2f} GB"


def time_command(folder: Path, *words: str) -> Cost:
    """Run a module in the folder, with its output in `output.txt` there."""
    start = time.perf_counter()
    with (folder / "output.txt").open("w") as output, (folder / "errors.txt").open("w") as errors:
        process = subprocess.Popen([sys.executable, "-m", *words], cwd=folder, stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError((folder / "errors.txt").read_text())
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def write_study(folder: Path, candidates: int, examples: int) -> None:
    def write_row(number: int, category: str) -> str:
        digits = " ".join(f"{number:05}")
        return f"say {digits}\t{digits}\t{category}\n"

    train = [write_row(row, "new" if row < candidates else "old") for row in range(candidates + BACKGROUND)]
    held_out = [write_row(len(train) + row, f"kind {row % CATEGORIES}") for row in range(examples)]
    (folder / "train.tsv").write_text("".join(train))
    (folder / "eval.tsv").write_text("".join(held_out))
    (folder / "study.toml").write_text(GRID)


def time_overhead(folder: Path) -> Cost:
    def launch(seeds: int) -> Cost:
        flags = ["--grid", "study.toml", "--out", f"launch-{seeds}", "--num-seeds", str(seeds)]
        return time_command(folder, "cgjax.launch", *flags)

    launch(1)  # This one compiles.
    few, more = launch(2), launch(2 + FURTHER_RUNS)
    seconds, cpu_seconds = more.seconds - few.seconds, more.cpu_seconds - few.cpu_seconds
    return Cost(seconds / FURTHER_RUNS, cpu_seconds / FURTHER_RUNS, more.gigabytes)


def enlarge(store: Path, included: np.ndarray, correct: np.ndarray) -> None:
    """Replace the store's one run by a copy for each row of the outcomes."""
    (template,) = layout.run_folders(store)
    record, arrays, writer = layout.read_record(template), layout.read_arrays(template), StoreWriter(store)

    def save(seed: int) -> None:
        own = {"manifest_candidates": included[seed].astype(np.uint8), "gen_em": correct[seed]}
        writer.save_run(record | {"run": run_id(record["cell"], seed), "seed": seed}, arrays | own)

    with writer.writing(), ThreadPoolExecutor(4) as pool:
        writer.remove_run(template.name)
        list(pool.map(save, range(len(included))))


def time_study(folder: Path, runs: int, candidates: int, examples: int) -> None:
    print(f"{runs:,} runs, {candidates:,} candidates, {examples:,} evaluation examples", flush=True)
    write_study(folder, candidates, examples)
    print(f"  a launch, for each run: {time_overhead(folder)}", flush=True)
    enlarge(folder / "launch-1", *simulate_outcomes(0, runs, candidates, examples, PLANTED))
    cost = time_command(folder, "cganalysis", "attribute", "launch-1", "--json")
    links = json.loads((folder / "output.txt").read_text())["links"]
    found = sum(link["candidate"] == link["example"] < PLANTED for link in links)
    print(f"  attribute: {cost}; {found} of {PLANTED} planted links, and {len(links) - found} others", flush=True)
    print(f"  report: {time_command(folder, 'cganalysis', 'report', 'launch-1')}", flush=True)


def measure_errors(studies: int = 1000) -> None:
    """Simulate studies of 100 runs, 200 candidates and 300 examples, with and without links of 80 points."""
    recalls, false_fractions, to_examples, to_either = [], [], [], []
    for seed in range(studies):
        links = find_links(*simulate_outcomes(seed, planted=PLANTED)).frame
        is_true = (links["candidate"] == links["outcome"]) & (links["outcome"] < PLANTED)
        recalls.append(is_true.sum() / PLANTED)
        false_fractions.append(1 - is_true.mean())
        included, correct = simulate_outcomes(studies + seed, planted=0)
        categories = correct.reshape(len(correct), CATEGORIES, -1).mean(axis=2)
        to_examples.append(len(find_links(included, correct).frame) > 0)
        to_either.append(to_examples[-1] or len(find_score_links(included, categories).frame) > 0)
    print(f"With links: {np.mean(recalls):.1%} are found, and {np.mean(false_fractions):.1%} of findings are false.")
    print(f"Without: {np.mean(to_examples):.1%} of studies report any, or {np.mean(to_either):.1%} with categories.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--errors", action="store_true", help="Measure the error rates, and not the speed.")
    if parser.parse_args().errors:
        measure_errors()
        return
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            time_study(Path(folder), *size)


if __name__ == "__main__":
    main()
