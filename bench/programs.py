"""How many programs the whole of `e5` compiles on a CPU, and what fewer would cost in padding. Nothing is trained.

python -m bench.programs

Each cell's batches are packed as a launch packs them, for a sample of its updates. A rarer batch may add a program.
"""

from typing import Any

import numpy as np

from cgjax.config import grid
from cgjax.engine.recipe import BatchOrder
from cgjax.planning.prepare import prepare
from cgjax.tasks.seq2seq.buckets import choose_buckets
from cgjax.text import packing

UPDATES = 600
CANDIDATES = packing.BUCKET_SHARES, (0.9,), (0.995,), (0.1, 0.3, 0.5, 0.7, 0.9, 0.99)


def main() -> None:
    cells = {(cell.dataset, cell.request.n_unique): cell for cell in prepare(grid.load("e5"))}.values()
    calls: dict[object, list[np.ndarray]] = {}
    for cell in cells:
        orders = [BatchOrder(cell.manifest(seed).rows, seed, cell.recipe.batch_size) for seed in cell.cell.seeds]
        calls.setdefault(cell.workload, []).extend(
            batch[None] for order in orders for batch in order.batches(0, UPDATES)
        )
    work: Any = next(iter(calls))
    evaluated = np.unique(np.concatenate([*work.sets.scored.values(), *work.sets.on_curves.values()]))
    verifying = len(choose_buckets(work.corpus.sizes[evaluated], work.arch))
    decoding = verifying + 1
    print(f"besides training: 1 program to start, {verifying} to verify and at most {decoding} to decode")
    for shares in CANDIDATES:
        packing.BUCKET_SHARES, counts, fills = shares, [], []
        for work, batches in calls.items():
            sizes = work.corpus.sizes
            shapes = packing.BatchShapes(sizes[work.dataset.pool], work.batch_size, work.arch, compact=True)
            padded_shapes = [shapes.pack(sizes[call])[1] for call in batches]
            slots = sum(padded.source + padded.target for padded in padded_shapes) * len(batches[0])
            counts.append(len(set(padded_shapes)))
            fills.append(f"{sizes[np.array(batches)].sum() / slots:.1%}")
        total = 1 + verifying + decoding + sum(counts)
        print(f"buckets at {shares}: {total} programs, {counts} to train; fill by pool {', '.join(fills)}")


if __name__ == "__main__":
    main()
