"""How near is the dry run's estimate of an update to its time on this machine?

    python -m bench.estimates                      # a cell of each shipped study in docs/results.md
    python -m bench.estimates grokking e4:cpu      # the first cell of these grids, each with its scale after a colon

Updates are timed once their programs are compiled, as a launch would run them. Run it on an idle machine.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from cgjax.config.grid import FULL_SCALE, load
from cgjax.doctor.trial import Trial
from cgjax.execution.allocator import keep_freed_memory
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.hardware import Hardware
from cgjax.planning.prepare import prepare

STUDIES = (
    "lake-baroni",
    "entropy:cpu",
    "grokking",
    "fair-table1:cpu",
    "fair-table2:cpu",
    "fair-table5:cpu",
    "fair-surprisal",
    "length-generalization",
    "power-scan:cpu",
    "gscan",
)
MAX_SEEDS = 4
ROUND_SECONDS = 2
ROUNDS = 2


def plan_first_cell(study: str) -> CellPlan:
    name, _, scale = study.partition(":")
    grid = load(name, scale or FULL_SCALE)
    (cell,) = prepare(replace(grid, cells=grid.cells[:1]))
    keep_freed_memory(cell.workload.training_bytes(batches=1, compute_bytes=4))
    return CellPlan(cell, Hardware.detect())


def time_update(plan: CellPlan, lanes: int) -> float:
    """Return the seconds of one update of all the lanes, in the fastest round. A slower one may have compiled."""
    chunk = plan.chunk(lanes)
    updates = chunk * max(round(ROUND_SECONDS / plan.update_seconds(lanes) / chunk), 2)
    trial = Trial(plan.prepared, plan.hardware)
    group = trial.group(range(lanes), precision=plan.precision, chunk=chunk, curve_points=0)
    rounds = []
    for number in range(1, ROUNDS + 2):
        began = time.perf_counter()
        list(group.train(number * updates))
        rounds.append((time.perf_counter() - began) / updates)
    return min(rounds[1:])


def compare(study: str) -> str:
    """Return the study's row of the table. It tunes the allocator as a launch does, so it needs a new process."""
    plan = plan_first_cell(study)
    lanes = min(MAX_SEEDS, plan.capacity())
    estimated, measured = plan.update_seconds(lanes) / lanes, time_update(plan, lanes) / lanes
    return f"| `{study}` | {1e3 * estimated:.1f} | {1e3 * measured:.1f} | {estimated / measured:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", default=STUDIES, metavar="GRID[:SCALE]")
    studies = parser.parse_args().studies
    print("| an update of one run of | estimated, ms | measured, ms | ratio |\n|---|--:|--:|--:|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for row in processes.map(compare, studies):
            print(row, flush=True)


if __name__ == "__main__":
    main()
