"""Packs examples into rows, on the host. Packing changes the cost of a batch, and never its content."""

from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Int

from cgjax.streams import Stream, permutation

SAMPLED_EXAMPLES = 16_384
BUCKET_SHARES = 0.5, 0.9, 0.99
"""The shares of calls that the smallest buckets hold. Each bucket that a launch reaches is one more program."""
FLOPS_PER_ACTIVATION = 40
"""What writing and reading one activation costs, in FLOPs of a matrix product. It only ranks row shapes."""
MOVED_SHARE = 0.03
"""What moving a token into a row and back costs, as a share of the other layers' work on it."""


class SequenceCosts(Protocol):
    """What a model costs for one row. `source` and `target` are its lengths, as numbers or as arrays."""

    source_weights: int
    target_weights: int
    """How many weights each source token, and each target token, is multiplied by."""

    def forward_flops(self, source: Any, target: Any) -> Any:
        """Return the FLOPs of the matrix products in a forward pass. An update costs three times that."""

    def activations(self, source: Any, target: Any) -> Any:
        """Return roughly how many numbers a forward pass writes and keeps for the backward pass."""


def row_cost(model: SequenceCosts, source: Any, target: Any) -> Any:
    """Return the cost of a forward pass over one row, in FLOPs, with its memory traffic."""
    return model.forward_flops(source, target) + FLOPS_PER_ACTIVATION * model.activations(source, target)


class RowShape(NamedTuple):
    """What one row can hold: source tokens, target tokens and examples."""

    source: int
    target: int
    slots: int


class PaddedShape(NamedTuple):
    """A batch's size after padding: rows for attention, and source and target tokens for every other layer."""

    rows: int
    source: int
    target: int


def round_up(value: float, multiple: int) -> int:
    return int(-(-value // multiple) * multiple)


def pack(sizes: Int[np.ndarray, "batch item 2"], shape: RowShape) -> Int[np.ndarray, "batch row slot"]:
    """Pack many batches at once by first-fit decreasing. Return the item in each slot, or -1 if it is empty.

    Every item must fit an empty row; one of size zero is left out. There are as many rows as the worst
    batch needs.
    """
    batches, items, _ = sizes.shape
    if (sizes > shape[:2]).any():
        raise ValueError(f"an example is larger than a row of {shape}")
    every = np.arange(batches)
    free = np.tile(np.array(shape, np.int32)[:, None, None], (1, batches, items))
    rows, slots = np.zeros((2, batches, items), int)
    used = 0
    for item in np.argsort(-sizes[..., 1], axis=1, kind="stable").T:
        source, target = sizes[every, item].T
        need = np.stack([source, target, target > 0])
        row = (free[:, :, : used + 1] >= need[..., None]).all(0).argmax(-1)
        rows[every, item], slots[every, item] = row, shape.slots - free[2, every, row]
        free[:, every, row] -= need
        used = max(used, row.max() + 1)
    indices = np.full((batches, used, shape.slots), -1, np.int32)
    batch, item = np.nonzero(sizes[..., 1])
    indices[batch, rows[batch, item], slots[batch, item]] = item
    return indices


def rows_needed(indices: Int[np.ndarray, "batch row slot"]) -> Int[np.ndarray, " batch"]:
    return (indices[..., 0] >= 0).sum(-1)


class BatchShapes:
    """The few padded shapes, or buckets, that a pool's batches are compiled for, chosen by packing sample batches.

    They depend on the pool and not on a manifest, so cells that differ in N_unique share their programs.
    If `compact`, only attention works on padded rows, and the other layers on the unpadded tokens.
    """

    def __init__(
        self, sizes: Int[np.ndarray, "pool 2"], batch_size: int, arch: SequenceCosts, *, compact: bool = False
    ) -> None:
        self.compact = compact
        count = max(SAMPLED_EXAMPLES // batch_size, 8)
        sample = sizes[permutation(count * batch_size, 0, Stream.PLANNING) * len(sizes) // (count * batch_size)]
        self.sample = sample = sample.reshape(count, batch_size, 2)

        def cost(shape: RowShape) -> float:
            row = row_cost(arch, *shape[:2])
            if compact:
                attention = row_cost(arch, 2 * shape.source, 2 * shape.target) / 2 - row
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
        self.buckets = cache(self._buckets)

    def pack(self, sizes: Int[np.ndarray, "*call item 2"]) -> tuple[Int[np.ndarray, "*call row slot"], PaddedShape]:
        """Return the packing indices of one call's batches, and the smallest bucket that holds them all."""
        call, sizes = sizes.shape[:-2], sizes.reshape(-1, *sizes.shape[-2:])
        indices = pack(sizes, self.row)
        needed = np.array([indices.shape[1], *sizes.sum(1).max(0)])
        padded = next(bucket for bucket in self.buckets(len(sizes)) if (needed <= bucket).all())
        indices = np.pad(indices, ((0, 0), (0, padded.rows - indices.shape[1]), (0, 0)), constant_values=-1)
        return indices.reshape(call + indices.shape[1:]), padded

    def usual_rows(self, batches: int) -> int:
        """Return the number of rows that holds all but a rare call of this many batches."""
        return self.buckets(batches)[: len(BUCKET_SHARES)][-1].rows

    def _buckets(self, batches: int) -> list[PaddedShape]:
        """Return shapes that most calls of this many batches fit, then larger ones, up to a row for each example."""
        shares = np.array(BUCKET_SHARES) ** (1 / batches)
        buckets = list(self._needs[(shares * len(self._needs)).astype(int)])
        while (buckets[-1] < self._most).any():
            bucket = np.minimum(buckets[-1] + -(-buckets[-1] // 5), self._most)
            buckets.append(bucket if self.compact else bucket[0] * np.array([1, *self.row[:2]]))
        rounded = (PaddedShape(int(rows), round_up(source, 8), round_up(target, 8)) for rows, source, target in buckets)
        return list(dict.fromkeys(rounded))

    def _candidates(self, sizes: Int[np.ndarray, "pool 2"], batch_size: int) -> set[RowShape]:
        longest, mean = sizes.max(0), sizes.mean(0)
        shapes = set()
        for stretch in (1, 1.25, 1.5, 1.75, 2, 3):
            target = round_up(longest[1] * stretch, 16 if longest[1] > 64 else 8)
            for slack in (1, 1.15, 1.3, 1.6, 2):
                source = round_up(np.clip(slack * target * mean[0] / mean[1], longest[0], batch_size * longest[0]), 8)
                slots = min(batch_size, int((np.array([source, target]) // sizes.min(0)).min()))
                shapes.add(RowShape(source, target, slots))
        return shapes
