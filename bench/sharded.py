"""Compile the training program for eight H100s, with no GPU, and check its collectives and its memory.

python -m bench.sharded lanes both t5-11b lora

It needs JAX's CUDA plugin on PYTHONPATH, as bench.compiled does. Nothing is run. It fails if any collective joins
devices of different lanes, or if a case does not fit. Each case prints one line of JSON.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from bench import compiled, h100, traffic
from cgjax.config import grid
from cgjax.engine.compiling import peak_bytes
from cgjax.engine.mesh import MeshShape, make_mesh
from cgjax.engine.recipe import BatchOrder
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.device_kinds import named
from cgjax.planning.hardware import Hardware
from cgjax.planning.prepare import prepare
from cgjax.tasks.registry import make_task
from tests.support.collectives import EXCHANGE, across_lanes, collectives

T5_11B = {"width": 1024, "heads": 128, "head_width": 128, "hidden": 65536, "encoder_layers": 24, "decoder_layers": 24}
RANDOM, LORA = ["model.pretrained=false"], ["model.name=distilgpt2", "model.lora_rank=8"]
CASES: dict[str, tuple[int, MeshShape, list[str], dict[str, int]]] = {
    "lanes": (8, MeshShape(8, 1), RANDOM, {}),
    "both": (4, MeshShape(4, 2), RANDOM, {}),
    "t5-11b": (1, MeshShape(1, 8), RANDOM, T5_11B),
    "lora": (20, MeshShape(), LORA, {}),
}
"""The lanes, the mesh, and the changes to a cell of T5-small: in its settings, and in its shape."""


def check(case: str, devices: list[Any], folder: Path | None) -> dict[str, Any]:
    lanes, mesh, more, changes = CASES[case]
    name, settings = compiled.CASES["t5-cogs"]
    cell, kind = prepare(grid.load(name, grid.FULL_SCALE, settings + more))[0], named("h100")
    cell = replace(cell, workload=replace(cell.workload, arch=replace(cell.workload.arch, **changes)))
    plan = CellPlan(cell, Hardware.planned(kind, len(devices)))
    task = make_task(cell.workload, cell.cell.settings.train.dropout, jnp.bfloat16, True, plan.hardware.memory)
    orders = [BatchOrder(np.asarray(cell.dataset.pool), seed, cell.recipe.batch_size) for seed in range(lanes)]
    batch = task.collate(np.stack([order.batches(0, plan.chunk(lanes, mesh)) for order in orders]))
    program = compiled.compile_training(task, batch, make_mesh(devices[: mesh.size], mesh.per_run))
    hlo = program.as_text()
    moved = sum(kernel.bytes for kernel in traffic.kernels(hlo) if not EXCHANGE.match(kernel.instruction.name))
    if folder:
        (folder / f"{case}.hlo").write_text(hlo)
    return {
        "case": case,
        "parameters": cell.workload.arch.parameters,
        "mesh": mesh._asdict(),
        "collectives": Counter(kind for kind, _ in collectives(hlo, mesh.size)),
        "bytes_an_update": moved // plan.chunk(lanes, mesh),
        "across_lanes": across_lanes(hlo, mesh),
        "memory_bytes": peak_bytes(program),
        "held_bytes": program.memory_analysis().argument_size_in_bytes,
        "planned_memory_bytes": plan.job_bytes(lanes, mesh),
        "usable_memory_bytes": plan.hardware.memory,
        "unsplit_state_bytes": 12 * cell.workload.trained_parameters,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--hlo", type=Path, metavar="FOLDER", help="write each case's optimised HLO here")
    options, failed = parser.parse_args(), False
    if options.hlo and not options.hlo.is_dir():
        parser.error(f"the folder {options.hlo} does not exist")
    devices = h100.devices(8)
    for case in options.cases:
        found = check(case, devices, options.hlo)
        print(json.dumps(found), flush=True)
        failed |= found["across_lanes"] > 0 or found["memory_bytes"] > found["usable_memory_bytes"]
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
