"""Packs examples into rows, on the host. Packing changes the cost of a batch, and never its content."""

import math
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from cgjax.streams import Stream, permutation

SAMPLED_EXAMPLES = 16_384
RUNGS, FINE_RUNGS = 4, 8
"""In each doubling of a batch's padded size. Each rung that a launch reaches is one more program."""
MIN_BUCKET_FRACTION = 0.3
"""The smallest bucket holds at least this fraction of calls."""
PROPORTIONS_QUANTILE = 0.9
"""The fraction of batches whose proportions of rows, sources and targets the buckets allow for."""
MEMORY_QUANTILE = 0.99
"""The fraction of calls that memory is planned for."""
FLOPS_PER_ACTIVATION = 40
"""What writing and reading one activation costs, in FLOPs of a matmul. It only ranks row shapes."""


class SequenceCosts(Protocol):
    """What a model costs for one row. `source` and `target` are its lengths, as numbers or as arrays."""

    source_weights: int
    target_weights: int
    """How many weights each source token, and each target token, is multiplied by."""

    def forward_flops(self, source: Any, target: Any) -> Any:
        """Return the FLOPs of the matmuls in a forward pass. An update costs three times that."""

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


def round_to_ladder(value: float, steps: int) -> int:
    """Round up to a ladder with this many even steps in each doubling. With two, it goes 8, 12, 16, 24, 32."""
    step = max(2 ** math.floor(math.log2(max(value, 1))) // steps, 1)
    return round_up(value, step)


def round_length(tokens: float) -> int:
    """Round a row's length up to a coarse ladder, so that data of similar lengths shares its programs."""
    return round_up(round_to_ladder(tokens, 2 if tokens <= 128 else 4), 8)


def pack(sizes: Int[np.ndarray, "batch item 2"], shape: RowShape) -> Int[np.ndarray, "batch row slot"]:
    """Pack many batches at once by first-fit decreasing. Return the item in each slot, or -1 if it is empty.

    Every item must fit an empty row; one of size zero is left out. There are as many rows as the worst
    batch needs.
    """
    if (sizes > shape[:2]).any():
        raise ValueError(f"an example is larger than a row of {shape}")
    is_real = sizes[..., 1] > 0
    if _all_equal(sizes[is_real]):
        # First fit would then fill the rows in order, and a full batch has too many items to place one at a time.
        source, target = np.maximum(sizes[is_real][0], 1)
        per_row = min(shape.source // source, shape.target // target, shape.slots)
        rows, slots = np.divmod(is_real.cumsum(1) - 1, per_row)
    else:
        rows, slots = _first_fit_decreasing(sizes, shape)
    indices = np.full((len(sizes), rows.max(initial=0) + 1, shape.slots), -1, np.int32)
    batch, item = np.nonzero(is_real)
    indices[batch, rows[batch, item], slots[batch, item]] = item
    return indices


def _all_equal(sizes: Int[np.ndarray, "item 2"]) -> bool:
    return len(sizes) > 0 and bool((sizes == sizes[0]).all())


def _first_fit_decreasing(
    sizes: Int[np.ndarray, "batch item 2"], shape: RowShape
) -> tuple[Int[np.ndarray, "batch item"], Int[np.ndarray, "batch item"]]:
    """Return each item's row and slot. From the longest target down, each goes into the first row that has room."""
    batches, items, _ = sizes.shape
    every_batch = np.arange(batches)
    # For each batch and row, the source tokens, target tokens and slots that are still free.
    free = np.tile(np.array(shape, np.int32)[:, None, None], (1, batches, items))
    rows, slots = np.zeros((2, batches, items), int)
    used_rows = 0
    for item in np.argsort(-sizes[..., 1], axis=1, kind="stable").T:
        source, target = sizes[every_batch, item].T
        need = np.stack([source, target, target > 0])
        row = (free[:, :, : used_rows + 1] >= need[..., None]).all(0).argmax(-1)
        rows[every_batch, item] = row
        slots[every_batch, item] = shape.slots - free[2, every_batch, row]
        free[:, every_batch, row] -= need
        used_rows = max(used_rows, row.max() + 1)
    return rows, slots


def rows_needed(indices: Int[np.ndarray, "batch row slot"]) -> Int[np.ndarray, " batch"]:
    return (indices[..., 0] >= 0).sum(-1)


class BatchShapes:
    """The few padded shapes, or buckets, that a pool's batches are compiled for, chosen by packing sample batches.

    They depend on the pool and not on a manifest, so cells that differ in N_unique share their programs. Every size
    is rounded to a ladder that does not depend on the data, so pools of similar lengths mostly share theirs too.
    If `compact`, only attention works on padded rows, and the other layers on the unpadded tokens.
    """

    def __init__(
        self, sizes: Int[np.ndarray, "pool 2"], batch_size: int, arch: SequenceCosts, *, compact: bool = False
    ) -> None:
        row_for_each = compact and _all_equal(sizes)  # Then a row that fits one example has no padding to take out.
        compact = compact and not row_for_each
        self.compact, self.batch_size = compact, batch_size
        self._shortest = np.clip(sizes.min(0), 1, 2).tolist()
        count = max(SAMPLED_EXAMPLES // batch_size, 8)
        sample = sizes[permutation(count * batch_size, 0, Stream.PLANNING) * len(sizes) // (count * batch_size)]
        sample = sample.reshape(count, batch_size, 2)

        def cost(shape: RowShape) -> float:
            """Runs that share a program all pay for the one with the most rows."""
            return row_cost(arch, *shape[:2]) * float(np.quantile(rows_needed(pack(sample[: count // 4], shape)), 0.8))

        if row_for_each:
            self.row = RowShape(int(sizes[0, 0]), int(sizes[0, 1]), slots=1)
        elif compact:
            self.row = self._short_row(sizes)
        else:
            self.row = min(sorted(self._padded_rows(sizes)), key=cost)
        rows = rows_needed(pack(sample, self.row))
        self.needs = np.column_stack([rows, sample.sum(1) if compact else np.outer(rows, self.row[:2])])
        """Each sampled batch's `PaddedShape`, before rounding."""
        # The buckets climb the ladder in the size that costs the most, and the other two keep in proportion.
        self._lead = np.argmax(self.needs.mean(0) * (0, arch.source_weights, arch.target_weights)) if compact else 0
        self._rungs = RUNGS if compact else FINE_RUNGS
        self._proportions = self._choose_proportions() if compact else np.array([1, *self.row[:2]])
        self._largest = batch_size * np.array([1, *self.row[:2]])
        self.buckets = cache(self._buckets)

    def pack(self, sizes: Int[np.ndarray, "*call item 2"]) -> tuple[Int[np.ndarray, "*call row slot"], PaddedShape]:
        """Return the packing indices of one call's batches, and the smallest bucket that holds them all."""
        call, sizes = sizes.shape[:-2], sizes.reshape(-1, *sizes.shape[-2:])
        indices = pack(sizes, self.row)
        needed = np.array([indices.shape[1], *sizes.sum(1).max(0)])
        padded = next(bucket for bucket in self.buckets(len(sizes)) if (needed <= bucket).all())
        indices = np.pad(indices, ((0, 0), (0, padded.rows - indices.shape[1]), (0, 0)), constant_values=-1)
        return indices.reshape(call + indices.shape[1:]), padded

    @property
    def mean_rows(self) -> float:
        """The number of rows that a batch fills, on average."""
        return float(self.needs[:, 0].mean())

    def usual_rows(self, batches: int) -> int:
        """Return the number of rows that holds all but a rare call of this many batches."""
        return self._bucket(self._rung(MEMORY_QUANTILE ** (1 / batches))).rows

    def _buckets(self, batches: int) -> list[PaddedShape]:
        """Return the shapes for calls of this many batches, from a common one up to a row for each example."""
        rung = self._rung(MIN_BUCKET_FRACTION ** (1 / batches))
        buckets = [self._bucket(rung)]
        while (buckets[-1] < self._largest).any():
            rung = round_to_ladder(rung + 1, self._rungs)
            buckets.append(self._bucket(rung))
        return list(dict.fromkeys(buckets))

    def _rung(self, fraction: float) -> int:
        """Return the lowest rung that holds this fraction of batches."""
        return round_to_ladder(np.quantile(self.needs[:, self._lead], fraction), self._rungs)

    def _bucket(self, rung: int) -> PaddedShape:
        rows, source, target = np.minimum(rung * self._proportions, self._largest)
        return PaddedShape(round_up(rows, 1), round_up(source, 8), round_up(target, 8))

    def _choose_proportions(self) -> Float[np.ndarray, " 3"]:
        rungs = np.maximum(
            [round_to_ladder(need, RUNGS) for need in self.needs[:, self._lead]], self._rung(MIN_BUCKET_FRACTION)
        )
        ratios = np.quantile(self.needs / rungs[:, None], PROPORTIONS_QUANTILE, axis=0)
        ratios[self._lead] = 1
        fine = 2**20  # The ladder is of whole numbers.
        return np.array([round_to_ladder(fine * ratio, RUNGS) for ratio in ratios]) / fine

    def _padded_rows(self, sizes: Int[np.ndarray, "pool 2"]) -> set[RowShape]:
        """Return the rows to choose among where every layer pays for padding."""
        longest, mean = sizes.max(0), sizes.mean(0)
        shapes = set()
        for stretch in (1, 1.25, 1.5, 1.75, 2, 3):
            target = round_up(longest[1] * stretch, 16 if longest[1] > 64 else 8)
            for slack in (1, 1.15, 1.3, 1.6, 2):
                source = np.clip(slack * target * mean[0] / mean[1], longest[0], self.batch_size * longest[0])
                shapes.add(self._row(round_up(source, 8), target))
        return shapes

    def _short_row(self, sizes: Int[np.ndarray, "pool 2"]) -> RowShape:
        """Return the row for attention alone: a round length for the longest target, and room for its sources."""
        longest, mean = sizes.max(0), sizes.mean(0)
        target = round_length(longest[1])
        source = np.clip(0.85 * target * mean[0] / mean[1], longest[0], self.batch_size * longest[0])
        return self._row(round_up(round_length(source), 16), target)

    def _row(self, source: int, target: int) -> RowShape:
        shortest_source, shortest_target = self._shortest
        return RowShape(source, target, min(self.batch_size, source // shortest_source, target // shortest_target))
