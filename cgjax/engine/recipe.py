"""How a run is trained: its length, learning rates and batch order. All of it is worked out on the host."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from jaxtyping import Float, Int

from cgjax.engine.curves import Spacing, place_points
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.streams import Stream, permutation

CHUNKS = (25, 5, 1)
"""The numbers of updates that one call of the compiled program may apply. Each divides the first."""


@dataclass(frozen=True)
class Recipe:
    updates: int
    batch_size: int
    """The examples in one update, over all of its microbatches."""
    learning_rate: float
    warmup: int
    schedule: Literal["constant", "linear", "cosine"]
    weight_decay: float
    clip: float
    """The largest gradient norm; 0 turns clipping off."""
    curve_points: int
    patience: int | None
    optimizer: Optimizer = Optimizer()  # noqa: RUF009 - it is immutable
    monitor: str = "loss"
    """The score whose dev curve says which point is the best. Only a loss is better when it is lower."""
    restore_best: bool = False
    """Whether a run ends with the parameters of its best point, and not with its last."""
    pinned_seeds: tuple[tuple[Stream, int], ...] = ()
    """The streams that do not follow the run's seed, each with the seed that it follows instead."""
    decay_floor: float = 0.0
    """The fraction of the peak rate that a decaying schedule ends at."""
    curve_spacing: Spacing = "linear"

    def learning_rates(self, updates: Int[np.ndarray, " update"]) -> Float[np.ndarray, " update"]:
        """Return the rates of these updates, counted from 0. The last warm-up update has the full rate."""
        rise = np.minimum((updates + 1) / max(self.warmup, 1), 1)
        done = np.clip((updates - self.warmup) / max(self.updates - self.warmup, 1), 0, 1)
        remaining = {"constant": 1, "linear": 1 - done, "cosine": (1 + np.cos(np.pi * done)) / 2}[self.schedule]
        decay = self.decay_floor + (1 - self.decay_floor) * remaining
        return (self.learning_rate * rise * decay).astype(np.float32)

    def best_point(self, curves: Mapping[str, Sequence[float]]) -> int:
        """Return the index of the best point so far. Of points with the same score, the lower dev loss wins."""
        losses = np.nan_to_num(curves["dev_loss"], nan=np.inf)
        if self.monitor == "loss":
            return int(losses.argmin())
        scores = np.array(curves[f"dev_{self.monitor}"])
        return int(np.lexsort([losses, -scores])[0])

    @property
    def curve_updates(self) -> list[int]:
        """The updates after which the learning curves get a point."""
        return list(place_points(self.updates, self.curve_points, self.curve_spacing))


class BatchOrder:
    """One run's batches. Each epoch is a fresh permutation of the manifest, and batches span epochs."""

    def __init__(self, manifest: Int[np.ndarray, " manifest"], seed: int, batch_size: int) -> None:
        self._size, self._batch_size = len(manifest), batch_size
        self._epoch = lru_cache(maxsize=1)(
            lambda epoch: manifest[permutation(len(manifest), seed, Stream.ORDER, epoch)]
        )

    def batches(self, start: int, count: int) -> Int[np.ndarray, "count batch"]:
        """Return the examples of `count` updates, from update `start`."""
        first, end = start * self._batch_size, (start + count) * self._batch_size
        parts = []
        for epoch in range(first // self._size, math.ceil(end / self._size)):
            offset = epoch * self._size
            parts.append(self._epoch(epoch)[max(first - offset, 0) : end - offset])
        return np.concatenate(parts).reshape(count, self._batch_size)
