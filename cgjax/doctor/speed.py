"""Times a large matrix product and a training update: T5-small's shape on an accelerator, a small model on a CPU."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median

from cgjax.doctor import made_up
from cgjax.doctor.record import Finding
from cgjax.doctor.trial import Trial
from cgjax.engine.group import Group
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.hardware import Hardware

MODELS = {True: ("T5-small's shape", made_up.T5_SMALL), False: ("1+1 layers of width 64", made_up.TIMED_ON_A_CPU)}
"""By whether the device is an accelerator."""
MAX_SEEDS = 5
ROUNDS = 3
UPDATES_PER_ROUND = {True: 25, False: 5}


def warm_up(folder: Path, hardware: Hardware) -> tuple[CellPlan, Group, float]:
    """Compile the runs' program and make its first calls. Return the runs, and the seconds that this took."""
    began = time.perf_counter()
    _, model = MODELS[hardware.accelerator]
    plan = CellPlan(made_up.timed_study(folder, model), replace(hardware, devices=hardware.devices[:1]))
    lanes = min(MAX_SEEDS, plan.capacity())
    chunk = plan.chunk(lanes)
    group = Trial(plan.prepared, hardware).group(range(lanes), chunk=chunk)
    list(group.train(2 * chunk))
    return plan, group, time.perf_counter() - began


def check(plan: CellPlan, group: Group, start_seconds: float) -> Finding:
    """Time the warm runs. The check fails only if training does: no speed is too slow."""
    model, lanes = MODELS[plan.hardware.accelerator][0], len(group.lanes)
    updates, rounds = max(UPDATES_PER_ROUND[plan.hardware.accelerator], group.chunk), []
    for _ in range(ROUNDS):
        done, began = len(group.histories[0].losses), time.perf_counter()
        list(group.train(done + updates))  # It ends by reading the losses, and so waits for the device.
        rounds.append((time.perf_counter() - began) / (updates * lanes))
    if any(history.ended for history in group.histories):
        remedy = "Launch with --set train.precision=fp32, and report this with `cgjax doctor --json`."
        return Finding(False, f"The timed runs ({model}) had a loss that was not finite.", {}, remedy)
    rate, seconds = plan.hardware.matmul_rate(plan.precision), median(rounds)
    flops = plan.prepared.workload.update.flops
    return Finding(
        True,
        f"A matrix product runs at {rate / 1e9:,.0f} GFLOP/s in {plan.precision}. An update of one run takes "
        f"{1e3 * seconds:,.1f} ms ({model}, {lanes} at once, batches of {made_up.BATCH_SIZE}), which is "
        f"{flops / seconds / rate:.0%} of that rate.",
        {
            "matmul_flops_per_second": rate,
            "model": model,
            "lanes": lanes,
            "chunk": group.chunk,
            "update_flops": flops,
            "update_seconds": seconds,
            "update_seconds_by_round": rounds,
            "start_seconds": start_seconds,
        },
    )
