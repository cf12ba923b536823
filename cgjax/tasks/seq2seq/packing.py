"""Seats examples in rows, on the host. Packing changes the cost of a batch, and never its content."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from cgjax.models.architecture import Architecture
from cgjax.streams import Stream, permutation

SAMPLED_EXAMPLES = 16_384
FLOPS_PER_ACTIVATION = 40
"""What writing and reading one activation costs, in FLOPs of a matrix product. It only ranks row shapes."""


class RowShape(NamedTuple):
    """What one row can hold: source tokens, target tokens and examples."""

    source: int
    target: int
    seats: int


def round_up(value: float, multiple: int) -> int:
    return int(-(-value // multiple) * multiple)


def pack(sizes: Int[np.ndarray, "batch item 2"], shape: RowShape) -> Int[np.ndarray, "batch row seat"]:
    """First-fit decreasing, over many batches at once. Gives the item in each seat, or -1 if it is empty.

    Every item must fit an empty row; one of size zero is left out. There are as many rows as the worst
    batch needs.
    """
    batches, items, _ = sizes.shape
    if (sizes > shape[:2]).any():
        raise ValueError(f"an example is larger than a row of {shape}")
    every = np.arange(batches)
    free = np.tile(np.array(shape, np.int32)[:, None, None], (1, batches, items))
    rows, seats = np.zeros((2, batches, items), int)
    used = 0
    for item in np.argsort(-sizes[..., 1], axis=1, kind="stable").T:
        source, target = sizes[every, item].T
        need = np.stack([source, target, target > 0])
        row = (free[:, :, : used + 1] >= need[..., None]).all(0).argmax(-1)
        rows[every, item], seats[every, item] = row, shape.seats - free[2, every, row]
        free[:, every, row] -= need
        used = max(used, row.max() + 1)
    seating = np.full((batches, used, shape.seats), -1, np.int32)
    batch, item = np.nonzero(sizes[..., 1])
    seating[batch, rows[batch, item], seats[batch, item]] = item
    return seating


def rows_needed(seating: Int[np.ndarray, "batch row seat"]) -> Int[np.ndarray, " batch"]:
    return (seating[..., 0] >= 0).sum(-1)


class BatchShapes:
    """The few shapes that a pool's batches are compiled for, chosen by packing sample batches.

    They depend on the pool and not on a manifest, so cells that differ in N_unique share their programs.
    """

    def __init__(self, sizes: Int[np.ndarray, "pool 2"], batch_size: int, arch: Architecture) -> None:
        self.batch_size = batch_size
        count = max(SAMPLED_EXAMPLES // batch_size, 8)
        sample = sizes[permutation(count * batch_size, 0, Stream.PLANNING) * len(sizes) // (count * batch_size)]
        sample = sample.reshape(count, batch_size, 2)

        def cost(shape: RowShape) -> float:
            row = arch.forward_flops(*shape[:2]) + FLOPS_PER_ACTIVATION * arch.activations(*shape[:2])
            # Runs that share a program all pay for the one with the most rows.
            return row * float(np.quantile(rows_needed(pack(sample[: count // 4], shape)), 0.8))

        self.row = min(sorted(self._candidates(sizes)), key=cost)
        self._needs = np.sort(rows_needed(pack(sample, self.row)))
        self.ladder = cache(self._ladder)

    def rows(self, needed: int, batches: int) -> int:
        """The rows to compile for, when the worst of `batches` batches in one call needs `needed`."""
        return next(rung for rung in self.ladder(batches) if rung >= needed)

    def _ladder(self, batches: int) -> list[int]:
        """Row counts that most calls fit, then ever larger ones, up to a row for every example."""
        shares = np.array([0.5, 0.9, 0.99]) ** (1 / batches)
        rungs = sorted(set(np.quantile(self._needs, shares, method="higher").tolist()))
        while rungs[-1] < self.batch_size:
            rungs.append(min(rungs[-1] + -(-rungs[-1] // 5), self.batch_size))
        return rungs

    def _candidates(self, sizes: Int[np.ndarray, "pool 2"]) -> set[RowShape]:
        longest, mean = sizes.max(0), sizes.mean(0)
        shapes = set()
        for stretch in (1, 1.25, 1.5, 1.75, 2, 3):
            target = round_up(longest[1] * stretch, 16 if longest[1] > 64 else 8)
            for slack in (1, 1.15, 1.3, 1.6, 2):
                source = round_up(max(longest[0], slack * target * mean[0] / mean[1]), 8)
                seats = min(self.batch_size, int((np.array([source, target]) // sizes.min(0)).min()))
                shapes.add(RowShape(source, target, seats))
        return shapes
