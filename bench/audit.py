"""Times `cganalysis audit`, start-up and reading included, on simulated scores for tier2a's 155 runs.

python -m bench.audit
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cgjax.config.grid import load
from tests.support.simulated import simulate

TARGET_SECONDS = 10


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = simulate(load("tier2a"), Path(folder))
        runs = len(list(store.glob("runs/*")))
        command = [sys.executable, "-m", "cganalysis", "audit", str(store), "--resamples", "10000", "--json"]
        start, before = time.perf_counter(), os.times()
        audit = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        seconds, after = time.perf_counter() - start, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    schemes, definitions = (len(audit[sweep]["slopes"]["scan"]) for sweep in ("schemes", "definitions"))
    print(f"{runs} runs, {len(audit['trends'])} data sets, {schemes} bucket schemes, {definitions} definitions")
    print(f"{seconds:.1f} s, with {cpu:.1f} s of CPU time. The target is {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
