"""Training throughput of cgjax and of transformers + PyTorch on one cell of E5, in alternating rounds.

python -m bench.train [--rounds 5] [--updates N] [--compile] [--set KEY=VALUE]...
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

# JAX would take three quarters of a GPU's memory at once, and PyTorch has to share it.
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.6")

import jax
import numpy as np

from bench.peer import Peer, padded
from cgjax.engine.group import Group, Lane
from cgjax.engine.recipe import BatchOrder
from cgjax.models.pretrained import HUB_IDS
from cgjax.selection.random import select
from cgjax.store.writer import Store
from cgjax.study import grid, hardware
from cgjax.study.cell_plan import CellPlan
from cgjax.study.plan import Plan
from cgjax.study.prepare import prepare
from cgjax.study.training import Tasks

CELL = ["data.pool=easy", "select.n_unique=1000", "train.updates=1000000", "train.curve_points=0"]


def plan_cell(overrides: list[str], num_seeds: int | None) -> CellPlan:
    """The cell as a launch would plan it."""
    loaded = grid.load("e5", overrides=CELL + overrides, num_seeds=num_seeds)
    with tempfile.TemporaryDirectory() as empty:
        (cell,) = Plan.of(loaded, prepare(loaded), Store(Path(empty))).cells
    return cell


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--updates", type=int, help="of each seed in a round (default: 1 on a CPU, else 25)")
    parser.add_argument("--num-seeds", type=int)
    parser.add_argument("--compile", action="store_true", help="also time the peer under torch.compile")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()

    hardware.cache_programs()
    cell = plan_cell(options.set, options.num_seeds)
    prepared, seeds = cell.prepared, cell.prepared.cell.seeds[: cell.capacity]
    recipe, corpus, settings = (prepared.recipe, prepared.workload.corpus, prepared.cell.settings)
    updates = cell.chunk * -(-(options.updates or (25 if cell.hardware.accelerator else 1)) // cell.chunk)
    manifests = [select(prepared.dataset, prepared.n_unique, seed) for seed in seeds]
    orders = [BatchOrder(manifest, seed, recipe.batch_size) for manifest, seed in zip(manifests, seeds, strict=True)]
    rounds = [np.stack([order.batches(i * updates, updates) for order in orders]) for i in range(options.rounds)]

    task = Tasks(cell.hardware).of(cell)
    lanes = [Lane(seed, manifest, recipe) for seed, manifest in zip(seeds, manifests, strict=True)]
    group = Group(task, lanes, cell.hardware.devices[0], cell.chunk)
    chunks = group.train()

    def cgjax_round() -> None:
        for _ in range(updates // cell.chunk):
            next(chunks)
        jax.block_until_ready(group.state)

    # One untimed call for each shape that the timed rounds will take, so that they compile nothing.
    calls = np.concatenate(rounds, axis=1).reshape(len(seeds), -1, cell.chunk, recipe.batch_size).swapaxes(0, 1)
    extents = [task.collate(call).extent for call in calls]
    for extent in set(extents):
        group.update = extents.index(extent) * cell.chunk
        next(chunks)
    jax.block_until_ready(group.state)
    group.update = 0

    name = HUB_IDS.get(settings.model.name, settings.model.name)
    peers = {
        label: Peer(name, recipe, settings.train.dropout, cell.precision, compiled=compiled)
        for label, compiled in [("PyTorch", False), *[("PyTorch, compiled", True)] * options.compile]
    }
    device = peers["PyTorch"].device
    batches = [[padded(corpus, batch, device) for batch in each.reshape(-1, recipe.batch_size)] for each in rounds]
    for peer in peers.values():
        peer.train([batch for each in batches for batch in each] if device == "cuda" else batches[0][:2])

    seconds: dict[str, list[float]] = {label: [] for label in ("cgjax", *peers)}
    for each in batches:
        seconds["cgjax"].append(timed(cgjax_round) / len(each))
        for label, peer in peers.items():
            seconds[label].append(timed(partial(peer.train, each)) / len(each))

    sizes = corpus.sizes[np.concatenate(rounds).ravel()].astype(float)
    flops = 3 * prepared.workload.arch.forward_flops(*sizes.T).sum() * recipe.batch_size / len(sizes)
    rate = cell.hardware.matmul_rate(cell.precision)
    slots = sum(extent.source + extent.target for extent in extents) * len(seeds) * cell.chunk
    peer_slots = sum(batch["input_ids"].numel() + batch["labels"].numel() for each in batches for batch in each)
    print(f"\n{name} on COGS, {len(seeds)} seeds, batch {recipe.batch_size}, {cell.precision}, {cell.hardware.name}")
    print(", ".join(f"{library} {version(library)}" for library in ("jax", "torch", "transformers")))
    print(f"{options.rounds} rounds of {updates} updates a seed; matrix product: {rate / 1e9:,.0f} GFLOP/s")
    print(f"{'':<18}{'ms an update of one seed: median (range)':<44}{'examples/s':>10}{'of matmul':>11}{'fill':>7}")
    for label, times in seconds.items():
        median, fill = (np.median(times), sizes.sum() / (slots if label == "cgjax" else peer_slots))
        spread = f"{1e3 * median:,.2f} ({1e3 * min(times):,.2f} to {1e3 * max(times):,.2f})"
        print(f"{label:<18}{spread:<44}{recipe.batch_size / median:>10,.1f}{flops / median / rate:>11.1%}{fill:>7.0%}")
    best = min(np.median(seconds[label]) for label in peers)
    print(f"cgjax has {best / np.median(seconds['cgjax']):.2f}x the throughput of the best peer")


if __name__ == "__main__":
    main()
