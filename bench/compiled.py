"""Compile a launch's training program for an H100, with no GPU, and count the bytes that its kernels move.

python -m bench.compiled t5-cogs --hlo FILE

It needs JAX's CUDA plugin on PYTHONPATH, and says how to install it. Nothing is run, so the count is a guide to
large changes only: a timing on a device outranks it. The last line of the output is JSON.
"""

import argparse
import json
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from bench import h100, traffic
from cgjax.config import grid
from cgjax.engine.compiling import COMPILER_OPTIONS, DETERMINISTIC
from cgjax.engine.mesh import DATA, LANE, make_mesh
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.placement import Placement
from cgjax.engine.recipe import BatchOrder
from cgjax.engine.task import Task
from cgjax.engine.update import InitState, RunConstants, Step, TrainSteps
from cgjax.execution.training import TaskCache
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.device_kinds import KINDS
from cgjax.planning.hardware import Hardware
from cgjax.planning.prepare import prepare

CASES = {"t5-cogs": ("e5", ["data.pool=easy", "select.n_unique=4000", "train.exposure=100"])}
"""A grid and the settings that pick one of its cells."""
SAMPLED_CALLS = 200


def planned_cell(case: str) -> CellPlan:
    """Return the cell as a launch on one H100 plans it."""
    name, settings = CASES[case]
    kind = next(kind for kind in KINDS if kind.name == "h100")
    return CellPlan(prepare(grid.load(name, grid.FULL_SCALE, settings))[0], Hardware.planned(kind, 1))


def commonest_batch(cell: CellPlan, task: Task, chunk: int) -> Any:
    """Return one call's batches, in the padded shape that is commonest when the seeds draw from the whole pool."""
    pool, batch_size = cell.prepared.dataset.pool, cell.prepared.recipe.batch_size
    orders = [BatchOrder(np.asarray(pool), seed, batch_size) for seed in cell.seeds]
    by_shape = defaultdict(list)
    for call in range(SAMPLED_CALLS):
        batch = task.collate(np.stack([order.batches(call * chunk, chunk) for order in orders]))
        by_shape[str(jax.tree.map(np.shape, batch))].append(batch)
    return max(by_shape.values(), key=len)[0]


def compile_training(task: Task, batch: Any, mesh: Mesh, *, deterministic: bool = False) -> Any:
    """Compile the program that trains on such batches, for devices that need not be here."""
    lanes, chunk = jax.tree.leaves(batch)[0].shape[:2]
    placement = Placement(mesh, lanes, deterministic)
    keys, each_run, each_update = np.zeros((lanes, 2), np.uint32), np.zeros(lanes), np.zeros((lanes, chunk))
    state = placement.eval_state_shapes(
        InitState(task, Optimizer(), with_bf16_params=mesh.shape[DATA] == 1), task.pretrained, keys
    )
    steps = Step(batch, each_update.astype(np.int32), each_update, each_update.astype(bool))

    def placed(array: Any, sharding: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype), sharding=sharding)

    shared, by_lane = (partial(placed, sharding=NamedSharding(mesh, spec)) for spec in (P(), P(LANE)))
    own = jax.tree.map(by_lane, (RunConstants(keys, each_run, each_run), steps))
    arguments = jax.tree.map(shared, task.data), jax.tree.map(placed, state, placement.state_shardings(state)), *own
    # A placement tries its options out on its device, and so drops them for one that can run nothing.
    options = COMPILER_OPTIONS[placement.device.platform] | (DETERMINISTIC if deterministic else {})
    return placement.jit_training(TrainSteps(task, Optimizer())).lower(*arguments).compile(options)


def kind_of(kernel: traffic.Kernel, weights: set[tuple[int, ...]], vocabulary: int, scores: set[int]) -> str:
    """Name a kernel's kind from its arrays. `weights` has the parameters' shapes, and `scores` attention's sizes."""
    shapes = [array.shape for array in kernel.arrays]
    if "cublas" in kernel.instruction.attribute("custom_call_target"):
        return "cuBLAS matmuls"
    if any(len(shape) > 2 and shape[-1] == vocabulary for shape in shapes):
        return "logits and loss"
    large = [shape for shape in shapes if len(shape) > 2]
    if any(shape in weights for shape in large) and all(len(shape) == 3 for shape in large):
        return "optimizer and casts"
    if any(np.prod(shape) in scores for shape in shapes):
        return "attention scores"
    return "other activations"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--hlo", type=Path, metavar="FILE", help="write the optimised HLO of one call to this file")
    parser.add_argument("--deterministic", action="store_true", help="compile as a launch with this flag does")
    options = parser.parse_args()
    if options.hlo and not options.hlo.parent.is_dir():
        parser.error(f"the folder {options.hlo.parent} does not exist")

    mesh, cell = make_mesh(h100.devices()), planned_cell(options.case)
    task: Any = TaskCache(cell.hardware).get(cell)
    runs = len(cell.seeds)
    updates = cell.chunk(runs)
    batch = commonest_batch(cell, task, updates)
    compiled = compile_training(task, batch, mesh, deterministic=options.deterministic)
    hlo = compiled.as_text()
    if options.hlo:
        options.hlo.write_text(hlo)

    arch, rows, (source, target, _) = task.model.arch, batch.indices.shape[2], batch.shape
    weights = {(runs, *leaf.shape) for leaf in jax.tree.leaves(task.pretrained)}
    scores = {runs * rows * arch.heads * size for size in (source * source, target * source, target * target)}
    launches: Counter[str] = Counter()
    moved: Counter[str] = Counter()
    for kernel in traffic.kernels(hlo):
        kind = kind_of(kernel, weights, arch.vocab_size, scores)
        launches[kind] += kernel.launches
        moved[kind] += kernel.bytes
    by_kind = {kind: total // (runs * updates) for kind, total in moved.most_common()}
    used = compiled.memory_analysis()
    held = used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes

    print(f"{runs} runs in {cell.precision}; updates a call: {updates}; {rows} rows of {source} + {target} tokens")
    print(f"{'kernels':<22}{'an update':>10}{'GB an update of one run':>26}")
    for kind, total in by_kind.items():
        print(f"{kind:<22}{launches[kind] // updates:>10}{total / 1e9:>26.2f}")
    print(f"{'all':<22}{launches.total() // updates:>10}{sum(by_kind.values()) / 1e9:>26.2f}")
    print(f"memory: {held / 1e9:.2f} GB of state and data, and {used.temp_size_in_bytes / 1e9:.2f} GB to work in")
    record = {"runs": runs, "updates": updates, "bytes": sum(by_kind.values()), "bytes_by_kind": by_kind}
    print(json.dumps(record | {"memory_bytes": held + used.temp_size_in_bytes}))


if __name__ == "__main__":
    main()
