"""Builds a model's packed input on the device.

The tokenized corpus stays on the device, so the host sends only indices: which examples, and in which rows.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Int

from cgjax.engine.mesh import RowSlice
from cgjax.models.packed_tokens import PackedTokens
from cgjax.text.corpus import Side
from cgjax.text.packing import PaddedShape, RowShape
from cgjax.text.tokenizer import START


class DeviceData(NamedTuple):
    """The arrays that stay on the devices."""

    source: Side
    target: Side
    frozen: Any = None
    """The parameters that every run shares, and none trains."""

    @classmethod
    def of(cls, source: Side, target: Side, frozen: Any = None) -> "DeviceData":
        return cls(source.padded(), target.padded(), frozen)

    def variables(self, params: Any) -> dict[str, Any]:
        """Return the Flax variables of the run that has these parameters of its own."""
        if self.frozen is None:
            return {"params": params}
        return {"params": unflatten_dict(flatten_dict(self.frozen) | flatten_dict(params))}


class Batch(struct.PyTreeNode):
    """A batch as indices. Outside a program, its arrays have leading axes, such as those of lanes and updates."""

    examples: Int[Any, "*call item"]
    """The examples' numbers in the corpus."""
    indices: Int[Any, "*call row slot"]
    """The packing indices: which of `examples` is in each slot of each row, or -1 for none.

    A batch that was split into microbatches has an axis of those before the rows, with any empty ones last.
    """
    shape: RowShape = struct.field(pytree_node=False)
    padded: PaddedShape | None = struct.field(pytree_node=False, default=None)
    """If it is set, the tokens are unpadded into one row of this shape's length."""

    def count_microbatches(self) -> Int[Array, ""] | int:
        """Return the number of one batch's microbatches that hold any example."""
        if self.indices.ndim == 2 or len(self.indices) == 1:
            return 1
        return (self.indices >= 0).any((1, 2)).sum()

    def take_microbatch(self, index: Int[Array, ""] | int) -> "Batch":
        return self if self.indices.ndim == 2 else self.replace(indices=self.indices[index])

    def take_rows(self, rows: RowSlice) -> "Batch":
        """Return a slice of the rows. An example keeps its segment, and so its dropout."""
        indices = rows.take(self.indices, axis=-2)
        if not self.padded or indices.shape == self.indices.shape:
            return self.replace(indices=indices)
        count = indices.shape[-2]
        capacity = PaddedShape(count, count * self.shape.source, count * self.shape.target)
        padded = PaddedShape(*(min(sizes) for sizes in zip(capacity, self.padded, strict=True)))
        return self.replace(indices=indices, padded=padded)


def gather_tokens(
    side: Side, examples: Int[Array, " item"], indices: Int[Array, "row slot"], length: int
) -> PackedTokens:
    """Return the packed examples' tokens, end to end in each row. A token's segment is its index in `examples`."""
    lengths = jnp.where(indices >= 0, side.lengths[examples[indices]], 0)
    ends = lengths.cumsum(-1)
    columns = jnp.arange(length)
    # A column's slot is the number of examples that end at or before it.
    slots = jnp.minimum((columns[:, None] >= ends[:, None, :]).sum(-1), indices.shape[1] - 1)
    is_real = columns < ends[:, -1:]
    segments = jnp.where(is_real, jnp.take_along_axis(indices, slots, -1), -1)
    positions = jnp.where(is_real, columns - jnp.take_along_axis(ends - lengths, slots, -1), 0)
    tokens = jnp.where(is_real, side.tokens[side.starts[examples[segments]] + positions], START)
    return PackedTokens(tokens, segments, positions)


def gather_teacher_forced(data: DeviceData, batch: Batch) -> tuple[PackedTokens, PackedTokens, Int[Array, "row token"]]:
    """Return the source, the decoder's inputs, and the token that should follow each input."""
    source = gather_tokens(data.source, batch.examples, batch.indices, batch.shape.source)
    target = gather_tokens(data.target, batch.examples, batch.indices, batch.shape.target)
    if batch.padded:
        source, target = source.unpadded(batch.padded.source), target.unpadded(batch.padded.target)
    shifted = jnp.where(target.positions > 0, jnp.roll(target.tokens, 1, axis=-1), START)
    return source, target._replace(tokens=shifted), target.tokens
