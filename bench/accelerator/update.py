"""Times an update of five seeds on the first device, with the engine and the packing of a launch.

python -m bench.accelerator.update RECORD.json [--shape NAME]

It is the first stage of `bench.accelerator`, and compiles a single training program.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from bench.accelerator import study
from bench.interfaces.table import spread

SEEDS, ROUNDS, UPDATES = 5, 3, 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("record", type=Path, metavar="RECORD.json")
    parser.add_argument("--shape", choices=study.SHAPES, default="t5-small")
    options, began = parser.parse_args(), time.perf_counter()

    from cgjax.engine.block import Lane
    from cgjax.engine.group import Group
    from cgjax.engine.mesh import make_mesh
    from cgjax.planning.hardware import DTYPES, Hardware

    workload = study.make_workload(options.shape)
    from cgjax.tasks.seq2seq.task import Seq2Seq

    hardware = Hardware.detect()
    precision = hardware.precision("auto")
    inputs = f"random weights in the shape `{options.shape}`, and one batch of generated text of COGS's lengths"
    print(f"{SEEDS} seeds on {hardware.kind} in {precision}, with {inputs}.", flush=True)
    task = Seq2Seq.of(workload, study.DROPOUT, DTYPES[precision], hardware.accelerator, hardware.memory)
    lanes = [Lane(seed, study.BATCH, study.RECIPE) for seed in range(SEEDS)]
    group = Group(task, lanes, make_mesh(hardware.devices[:1]), chunk=1)
    list(group.train(2))
    record = {"device": hardware.kind, "precision": precision, "inputs": inputs, "seeds": SEEDS}
    record["start_seconds"] = round(time.perf_counter() - began, 1)
    rounds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        list(group.train(group.update + UPDATES))  # It ends by reading the losses, and so waits for the device.
        rounds.append((time.perf_counter() - start) / (SEEDS * UPDATES))
    if not all(np.isfinite(history.losses).all() for history in group.histories):
        sys.exit("A loss was not finite, so the updates were not timed.")
    milliseconds = spread([1e3 * seconds for seconds in rounds], " ms")
    print(f"An update of one seed takes {milliseconds}, after {record['start_seconds']:.0f} s to start.", flush=True)
    record["update_seconds"] = rounds
    options.record.write_text(json.dumps(record))
    rate, flops = hardware.matmul_rate(precision), workload.update.flops
    print(f"That is {flops / median(rounds) / rate:.0%} of XLA's matmul rate, {rate / 1e9:,.0f} GFLOP/s.")
    options.record.write_text(json.dumps(record | {"update_flops": flops, "matmul_flops_per_second": rate}))


if __name__ == "__main__":
    main()
