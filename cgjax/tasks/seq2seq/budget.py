"""How large the calls that verify and decode may be. It affects speed and memory alone."""

import gc
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax

from cgjax.models.protocol import TextArchitecture
from cgjax.tasks.seq2seq.buckets import Bucket
from cgjax.text.packing import RowShape

T = TypeVar("T")
MIN_MATMUL_BOUND_WIDTH = 256
"""From this width, a CPU spends its time in matmuls, so compiling more shapes to avoid padding pays."""
MEMORY_FRACTION = 0.25
"""Of a device's memory, for one call. The runs' weights have the rest."""
VALUE_BYTES = 4
ROWS_PER_READING = 20
"""A CPU takes about as long to read the weights as to multiply this many rows by them."""


class Budget(NamedTuple):
    verify_tokens: int
    decode_tokens: int
    """The source and output tokens whose keys and values a call holds."""
    decode_rows: int
    min_decode_rows: int
    """A few outputs are decoded in fewer rows, down to this many. Each number of rows is another program."""
    memory: float
    """The working memory of a call, in bytes."""
    on_cpu: bool = True
    """A CPU gains by moving tokens out of padded rows, and caches one by one. An accelerator loses by both."""

    @classmethod
    def of(cls, arch: TextArchitecture, accelerator: bool, memory: int) -> "Budget":
        """Return calls that are large enough to fill a device that has this much memory."""
        working_memory = MEMORY_FRACTION * memory
        if accelerator:
            return cls(
                verify_tokens=8192,
                decode_tokens=262_144,
                decode_rows=2048,
                min_decode_rows=2048,
                memory=working_memory,
                on_cpu=False,
            )
        if arch.width >= MIN_MATMUL_BOUND_WIDTH:  # Enough rows to be worth reading the weights for.
            return cls(
                verify_tokens=2048, decode_tokens=16_384, decode_rows=128, min_decode_rows=8, memory=working_memory
            )
        # The weights are few, so a call is fastest if its activations, keys and values stay in the CPU's caches.
        return cls(verify_tokens=1024, decode_tokens=8192, decode_rows=32, min_decode_rows=32, memory=working_memory)

    def verifying_rows(self, arch: TextArchitecture, shape: RowShape) -> int:
        """Return how many packed rows of this shape to verify in one call."""
        fitting = self.memory // verifying_bytes(arch, shape)
        return max(int(min(self.verify_tokens // max(shape.source, shape.target), fitting)), 1)

    def decoding_rows(self, arch: TextArchitecture, bucket: Bucket, outputs: int, set_size: int) -> int:
        """Return the rows in which to write this many outputs, of a set that has `set_size`."""
        fitting = min(self.decode_tokens // sum(bucket), self.memory // decoding_bytes(arch, bucket))
        rows = self.decode_rows
        # More rows spread the cost of reading the weights, but more of them stand idle while the last outputs end.
        while rows > self.min_decode_rows and (rows > outputs / 2 or rows**2 > 2 * ROWS_PER_READING * outputs):
            rows //= 4
        while rows > 1 and (rows > fitting or rows >= 2 * set_size):
            rows //= 2
        return rows

    def halve(self) -> "Budget":
        return self._replace(
            verify_tokens=max(self.verify_tokens // 2, 1),
            decode_tokens=max(self.decode_tokens // 2, 1),
            decode_rows=max(self.decode_rows // 2, 1),
            min_decode_rows=max(self.min_decode_rows // 2, 1),
            memory=self.memory / 2,
        )


def verifying_bytes(arch: TextArchitecture, shape: RowShape) -> float:
    """Return a row's working memory: its logits, its source's keys and values, and two layers' activations."""
    layers = 4 * arch.activations(shape.source, shape.target) / arch.layers
    return VALUE_BYTES * (shape.target * arch.scoring_values + shape.source * arch.cached_values + layers)


def decoding_bytes(arch: TextArchitecture, bucket: Bucket) -> float:
    """Return a row's working memory: its keys and values with room for a copy, its logits, and encoding."""
    encoding = arch.activations(bucket.source, 0) / arch.layers
    return VALUE_BYTES * (2 * arch.cached_values * sum(bucket) + arch.scoring_values + encoding)


def retry_on_out_of_memory(budget: Budget, work: Callable[[Budget], T]) -> T:
    """Do the work. If the device runs out of memory, do it again in calls of half the size."""
    while True:
        try:
            return work(budget)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) or budget.decode_rows == 1:
                raise
        gc.collect()  # The traceback held the device's buffers.
        budget = budget.halve()
