"""Times a large matmul and a training update: T5-small's shape on an accelerator, a small model on a CPU."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from cgjax.doctor import made_up
from cgjax.doctor.record import Finding
from cgjax.doctor.trial import Trial
from cgjax.engine.group import Group
from cgjax.models.architecture import Architecture
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.hardware import Hardware

MAX_SEEDS = 5
ROUNDS = 3


class TimedModel(NamedTuple):
    label: str
    arch: Architecture
    updates_per_round: int


def choose_model(hardware: Hardware) -> TimedModel:
    if hardware.accelerator:
        return TimedModel("T5-small's shape", made_up.T5_SMALL, updates_per_round=25)
    return TimedModel("1+1 layers of width 64", made_up.TIMED_ON_A_CPU, updates_per_round=5)


def warm_up(folder: Path, hardware: Hardware) -> tuple[CellPlan, Group, float]:
    """Compile the runs' program and make its first calls. Return the runs, and the seconds that this took."""
    began = time.perf_counter()
    cell = made_up.timed_study(folder, choose_model(hardware).arch)
    plan = CellPlan(cell, replace(hardware, devices=hardware.devices[:1]))
    lanes = min(MAX_SEEDS, plan.capacity())
    chunk = plan.chunk(lanes)
    group = Trial(plan.prepared, hardware).group(range(lanes), chunk=chunk)
    list(group.train(2 * chunk))
    return plan, group, time.perf_counter() - began


def check(plan: CellPlan, group: Group, start_seconds: float) -> Finding:
    """Time the warm runs. The check fails only if training does: no speed is too slow."""
    model, _, updates = choose_model(plan.hardware)
    updates = max(updates, group.chunk)
    lanes, rounds = len(group.lanes), []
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
        f"A matmul runs at {rate / 1e9:,.0f} GFLOP/s in {plan.precision}. An update of one run takes "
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
