"""Seats examples in rows, on the host. Packing changes the cost of a batch, and never its content."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from cgjax.models.architecture import Architecture
from cgjax.streams import Stream, permutation

SAMPLED_EXAMPLES = 16_384
RUNG_SHARES = 0.5, 0.9, 0.99
"""The shares of calls that the lowest rungs hold. Each rung that a launch reaches is one more program."""
FLOPS_PER_ACTIVATION = 40
"""What writing and reading one activation costs, in FLOPs of a matrix product. It only ranks row shapes."""
MOVED_SHARE = 0.03
"""What moving a token into a row and back costs, as a share of the other layers' work on it."""


class RowShape(NamedTuple):
    """What one row can hold: source tokens, target tokens and examples."""

    source: int
    target: int
    seats: int


class PaddedShape(NamedTuple):
    """What one batch takes: rows for attention, and source and target tokens for every other layer."""

    rows: int
    source: int
    target: int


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
    If `compact`, only attention works on rows, and the other layers on one line of real tokens.
    """

    def __init__(
        self, sizes: Int[np.ndarray, "pool 2"], batch_size: int, arch: Architecture, *, compact: bool = False
    ) -> None:
        self._arch, self.compact = arch, compact
        count = max(SAMPLED_EXAMPLES // batch_size, 8)
        sample = sizes[permutation(count * batch_size, 0, Stream.PLANNING) * len(sizes) // (count * batch_size)]
        self.sample = sample = sample.reshape(count, batch_size, 2)

        def work(source: int, target: int) -> float:
            return arch.forward_flops(source, target) + FLOPS_PER_ACTIVATION * arch.activations(source, target)

        def cost(shape: RowShape) -> float:
            row = work(*shape[:2])
            if compact:
                attention = work(2 * shape.source, 2 * shape.target) / 2 - row
                row = attention + MOVED_SHARE * (row - attention)
            # Runs that share a program all pay for the one with the most rows.
            return row * float(np.quantile(rows_needed(pack(sample[: count // 4], shape)), 0.8))

        self.row = min(sorted(self._candidates(sizes, batch_size)), key=cost)
        rows = rows_needed(pack(sample, self.row))
        needs = np.column_stack([rows, sample.sum(1) if compact else np.outer(rows, self.row[:2])])
        order = np.argsort(needs[:, 1:] @ [arch.source_weights, arch.target_weights], kind="stable")
        self._needs = np.maximum.accumulate(needs[order])
        """What the cheapest sampled batch needs, then the cheapest two, and so on."""
        self._most = batch_size * np.array([1, *self.row[:2]])
        self.ladder = cache(self._ladder)

    def seat(self, sizes: Int[np.ndarray, "*call item 2"]) -> tuple[Int[np.ndarray, "*call row seat"], PaddedShape]:
        """The seating of one call's batches, on the lowest rung that holds them all."""
        call, sizes = sizes.shape[:-2], sizes.reshape(-1, *sizes.shape[-2:])
        seating = pack(sizes, self.row)
        needed = np.array([seating.shape[1], *sizes.sum(1).max(0)])
        extent = next(rung for rung in self.ladder(len(sizes)) if (needed <= rung).all())
        seating = np.pad(seating, ((0, 0), (0, extent.rows - seating.shape[1]), (0, 0)), constant_values=-1)
        return seating.reshape(call + seating.shape[1:]), extent

    def training_bytes(self, batches: int, compute_bytes: int) -> int:
        """One run's peak, in a program that takes `batches` batches a call. It allows for a rare large batch."""
        rows = self.ladder(batches)[: len(RUNG_SHARES)][-1].rows
        activations = rows * self._arch.activations(*self.row[:2])
        # Weights, two moments, gradients, and a copy for casts and transposes.
        return int(20 * self._arch.parameters + (2 + compute_bytes / 2) * activations)

    def _ladder(self, batches: int) -> list[PaddedShape]:
        """Extents that most calls of this many batches fit, then ever larger ones, up to a row for every example."""
        shares = np.array(RUNG_SHARES) ** (1 / batches)
        rungs = list(self._needs[(shares * len(self._needs)).astype(int)])
        while (rungs[-1] < self._most).any():
            rung = np.minimum(rungs[-1] + -(-rungs[-1] // 5), self._most)
            rungs.append(rung if self.compact else rung[0] * np.array([1, *self.row[:2]]))
        rounded = (PaddedShape(int(rows), round_up(source, 8), round_up(target, 8)) for rows, source, target in rungs)
        return list(dict.fromkeys(rounded))

    def _candidates(self, sizes: Int[np.ndarray, "pool 2"], batch_size: int) -> set[RowShape]:
        longest, mean = sizes.max(0), sizes.mean(0)
        shapes = set()
        for stretch in (1, 1.25, 1.5, 1.75, 2, 3):
            target = round_up(longest[1] * stretch, 16 if longest[1] > 64 else 8)
            for slack in (1, 1.15, 1.3, 1.6, 2):
                source = round_up(max(longest[0], slack * target * mean[0] / mean[1]), 8)
                seats = min(batch_size, int((np.array([source, target]) // sizes.min(0)).min()))
                shapes.add(RowShape(source, target, seats))
        return shapes
