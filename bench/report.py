"""Times writing and opening the report on a store of 2,000 simulated runs: python -m bench.report"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cganalysis.store import layout
from cgjax.config import grid
from tests.support.browser import chromium
from tests.support.simulated import simulate

RUNS = 2000
SCRIPT = "import sys, cganalysis; cganalysis.write_report(cganalysis.open_store(sys.argv[1]), sys.argv[1])"


def time_writing(store: Path) -> str:
    """In a process of its own, so that imports count."""
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-c", SCRIPT, store], check=True)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return f"{time.perf_counter() - start:.1f} s ({cpu:.1f} s of CPU)"


def time_opening(page: Path) -> float:
    """In a new browser, until the plot is drawn and the examples are listed."""
    with chromium() as browser:
        tab, start = browser.new_context(offline=True).new_page(), time.perf_counter()
        tab.goto(page.as_uri(), wait_until="commit")
        for selector in ("#plot .point", "#examples details"):
            tab.wait_for_selector(selector, state="attached")
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grids", nargs="*", default=["e5", "all"], help="each gets as many seeds as make 2,000 runs")
    for name in parser.parse_args().grids:
        seeds = math.ceil(RUNS / len(grid.load(name).cells))
        with tempfile.TemporaryDirectory() as folder:
            store = simulate(grid.load(name, num_seeds=seeds), Path(folder))
            first, again = time_writing(store), time_writing(store)
            runs = len(layout.run_folders(store))
            figures, tables = len(list(store.glob("*/*.pdf"))), len(list(store.glob("*/*.tex")))
            print(f"{name}: {runs:,} runs, {figures} figures, {tables} tables. Report {first}; unchanged {again}")
            page = store / layout.REPORT
            opening = ", ".join(f"{seconds:.1f}" for seconds in sorted(time_opening(page) for _ in range(5)))
            print(f"  The page has {page.stat().st_size / 1e6:.1f} MB, and is usable after {opening} s.")


if __name__ == "__main__":
    main()
