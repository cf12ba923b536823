"""Trains every batch in one padded shape: a batch that is too large for it takes several passes.

On a CPU, compiling a small model for a further shape takes as long as a thousand of its updates. A second pass over a
few batches costs less than that, and less than padding every batch to the size of the largest.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cgjax.engine.task import Params
from cgjax.tasks.batches import Batch
from cgjax.text.packing import FINE_RUNGS, BatchShapes, PaddedShape, pack, round_to_ladder, round_up

ONE_PASS_SHARE = 0.95
"""The least share of batches whose rows fit in one pass. The same share of sources fit, and of targets."""


class OneShape:
    """Packs batches into the rows of `shapes`, and divides each batch's rows among as few passes as hold them."""

    def __init__(self, shapes: BatchShapes) -> None:
        self.row, self.compact = shapes.row, shapes.compact
        needs = np.maximum(np.quantile(shapes.needs, ONE_PASS_SHARE, axis=0), (1, *self.row[:2]))
        rows, source, target = (round_to_ladder(need, FINE_RUNGS) for need in needs)
        if not self.compact:
            source, target = rows * np.array(self.row[:2])
        self.padded = PaddedShape(rows, round_up(source, 8), round_up(target, 8))
        fewest_rows = int((np.array(self.padded) // (1, *self.row[:2])).min())
        self._most_passes = -(-shapes.batch_size // fewest_rows)

    def pack(
        self, sizes: Int[np.ndarray, "*call item 2"]
    ) -> tuple[Int[np.ndarray, "*call pass row slot"], PaddedShape]:
        """Return the item in each slot of each pass, or -1. A batch's empty passes come last."""
        call, sizes = sizes.shape[:-2], sizes.reshape(-1, *sizes.shape[-2:])
        indices, batches = pack(sizes, self.row), np.arange(len(sizes))
        tokens = np.where(indices[..., None] >= 0, sizes[batches[:, None, None], indices], 0).sum(2)
        needs = np.concatenate([indices[..., :1] >= 0, tokens], -1)
        dealt = np.full((len(sizes), self._most_passes, self.padded.rows, self.row.slots), -1, np.int32)
        passes, used = np.zeros(len(sizes), int), np.zeros((len(sizes), 3), int)
        for row, need in zip(indices.swapaxes(0, 1), needs.swapaxes(0, 1), strict=True):
            full, real = (used + need > self.padded).any(-1), row[:, 0] >= 0
            passes, used = passes + full, np.where(full[:, None], 0, used) + need
            dealt[batches[real], passes[real], used[real, 0] - 1] = row[real]
        return dealt.reshape(call + dealt.shape[1:]), self.padded


def sum_over_passes(
    loss: Callable[[Params, Batch], Float[Array, ""]], params: Params, batch: Batch
) -> Float[Array, ""]:
    """Return the sum of the passes' `loss`. The empty passes at the end are not run."""
    if len(batch.indices) == 1:
        return loss(params, batch.replace(indices=batch.indices[0]))
    used = (batch.indices >= 0).any((1, 2))
    passes = jnp.where(used, jnp.arange(len(used)) + 1, 0).max()

    def add_pass(index: Array, total: Any) -> Any:
        return jax.tree.map(
            jnp.add, total, jax.value_and_grad(loss)(fixed, batch.replace(indices=batch.indices[index]))
        )

    # JAX cannot differentiate a loop of unknown length, so the loop adds up the gradients itself.
    fixed = jax.lax.stop_gradient(params)
    nothing = jnp.zeros(()), jax.tree.map(jnp.zeros_like, fixed)
    return _with_gradients(params, *jax.lax.fori_loop(0, passes, add_pass, nothing))


@jax.custom_vjp
def _with_gradients(params: Params, value: Float[Array, ""], gradients: Params) -> Float[Array, ""]:
    """Return `value`, as a function of `params` that has these gradients."""
    return value


_with_gradients.defvjp(
    lambda params, value, gradients: (value, gradients),
    lambda gradients, cotangent: (jax.tree.map(lambda leaf: cotangent * leaf, gradients), None, None),
)
