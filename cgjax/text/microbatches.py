"""Splits batches into microbatches of one padded shape, on the host. The engine adds up their gradients.

There are two reasons to. A very large batch would not fit in memory, or in a CPU's cache. And on a CPU, compiling a
small model for a further shape takes as long as a thousand of its updates, so a batch that is too long for the usual
shape is split instead.
"""

import math

import numpy as np
from jaxtyping import Int

from cgjax.text.packing import FINE_RUNGS, BatchShapes, PaddedShape, SequenceCosts, pack, round_to_ladder, round_up

FITTING_FRACTION = 0.95
"""`OneShape` holds at least this fraction of batches in its rows, in its source tokens and in its target tokens."""
LARGE_BATCH = 256
"""A batch of up to this many examples is never split for its size. On a CPU, any larger one is."""
MAX_EXAMPLES, MAX_ACTIVATIONS = 4096, 2**29
"""The limits of a large batch's microbatches. The activations take about 2 GB."""


def count_microbatches(sizes: Int[np.ndarray, "pool 2"], batch_size: int, costs: SequenceCosts, *, cpu: bool) -> int:
    """Return the number of equal microbatches that a batch of this pool's examples is split into, for its size."""
    if batch_size <= LARGE_BATCH:
        return 1
    activations = np.mean(costs.activations(*sizes.T.astype(float)))
    limit = min(MAX_ACTIVATIONS / activations, LARGE_BATCH if cpu else MAX_EXAMPLES)
    return min(math.ceil(batch_size / limit), batch_size)


class OneShape:
    """Packs batches into the rows of `shapes`, and splits each batch's rows into as few microbatches as hold them."""

    def __init__(self, shapes: BatchShapes) -> None:
        self.row, self.compact = shapes.row, shapes.compact
        full_row = np.array([1, self.row.source, self.row.target])
        needs = np.maximum(np.quantile(shapes.needs, FITTING_FRACTION, axis=0), full_row)
        rows, source, target = (round_to_ladder(need, FINE_RUNGS) for need in needs)
        if not self.compact:
            _, source, target = rows * full_row
        self.padded = PaddedShape(rows, round_up(source, 8), round_up(target, 8))
        full_rows_that_fit = int((np.array(self.padded) // full_row).min())
        self._max_microbatches = math.ceil(shapes.batch_size / full_rows_that_fit)

    def pack(
        self, sizes: Int[np.ndarray, "*call item 2"]
    ) -> tuple[Int[np.ndarray, "*call microbatch row slot"], PaddedShape]:
        """Return the item in each slot of each microbatch, or -1. A batch's empty microbatches come last."""
        call_shape = sizes.shape[:-2]
        sizes = sizes.reshape(-1, *sizes.shape[-2:])
        batches = np.arange(len(sizes))
        indices = pack(sizes, self.row)
        row_tokens = np.where(indices[..., None] >= 0, sizes[batches[:, None, None], indices], 0).sum(2)
        row_is_used = indices[..., :1] >= 0
        row_needs = np.concatenate([row_is_used, row_tokens], -1)

        # All batches are filled at once, a row at a time. `filled` has the rows and tokens of each one's microbatch.
        result = np.full((len(sizes), self._max_microbatches, self.padded.rows, self.row.slots), -1, np.int32)
        microbatch, filled = np.zeros(len(sizes), int), np.zeros((len(sizes), 3), int)
        for row, need in zip(indices.swapaxes(0, 1), row_needs.swapaxes(0, 1), strict=True):
            overflows = (filled + need > self.padded).any(-1)
            microbatch[overflows] += 1
            filled[overflows] = 0
            filled += need
            used = row[:, 0] >= 0
            result[batches[used], microbatch[used], filled[used, 0] - 1] = row[used]
        return result.reshape(call_shape + result.shape[1:]), self.padded


class EqualMicrobatches:
    """Cuts each batch into `count` runs of consecutive examples, which `inner` packs as batches of their own."""

    def __init__(self, inner: BatchShapes | OneShape, count: int) -> None:
        self.row, self.compact = inner.row, inner.compact
        self._inner, self._count = inner, count

    def pack(
        self, sizes: Int[np.ndarray, "*call item 2"]
    ) -> tuple[Int[np.ndarray, "*call microbatch row slot"], PaddedShape]:
        """Return the item in each slot of each microbatch, or -1. A batch's empty microbatches come last."""
        call_shape, items = sizes.shape[:-2], sizes.shape[-2]
        length = math.ceil(items / self._count)
        padding = (0, 0), (0, self._count * length - items), (0, 0)  # Items of size zero are not packed.
        cut = np.pad(sizes.reshape(-1, items, 2), padding).reshape(-1, self._count, length, 2)
        indices, padded = self._inner.pack(cut)

        indices = indices.reshape(len(cut), self._count, -1, *indices.shape[-2:])
        first_items = length * np.arange(self._count, dtype=np.int32).reshape(-1, 1, 1, 1)
        indices = np.where(indices >= 0, indices + first_items, -1).reshape(len(cut), -1, *indices.shape[-2:])
        is_empty = (indices < 0).all((2, 3))
        order = np.argsort(is_empty, axis=1, kind="stable")
        indices = indices[np.arange(len(cut))[:, None], order]
        return indices.reshape(call_shape + indices.shape[1:]), padded


Packer = BatchShapes | OneShape | EqualMicrobatches
