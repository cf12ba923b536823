"""Builds a model's input rows on the device, from a seating plan and the resident tokens."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from cgjax.models.rows import Rows
from cgjax.text.corpus import Side
from cgjax.text.packing import PaddedShape, RowShape
from cgjax.text.tokenizer import START


class DeviceData(NamedTuple):
    """The arrays that stay on the devices."""

    source: Side
    target: Side
    spacing: Bool[Any, "vocab 3"]


class Batch(struct.PyTreeNode):
    examples: Int[Any, "*call item"]
    seating: Int[Any, "*call row seat"]
    """Indices into `examples`; -1 marks an empty seat."""
    shape: RowShape = struct.field(pytree_node=False)
    extent: PaddedShape | None = struct.field(pytree_node=False, default=None)
    """If there is one, the tokens are compacted to it."""


def lay_out(side: Side, examples: Int[Array, " item"], seating: Int[Array, "row seat"], length: int) -> Rows:
    """The seated examples' tokens, end to end in each row. A token's segment is its example's item number."""
    lengths = jnp.where(seating >= 0, side.lengths[examples[seating]], 0)
    ends = lengths.cumsum(-1)
    places = jnp.arange(length)
    seats = jnp.minimum((places[:, None] >= ends[:, None, :]).sum(-1), seating.shape[1] - 1)
    real = places < ends[:, -1:]
    segments = jnp.where(real, jnp.take_along_axis(seating, seats, -1), -1)
    positions = jnp.where(real, places - jnp.take_along_axis(ends - lengths, seats, -1), 0)
    tokens = jnp.where(real, side.tokens[side.starts[examples[segments]] + positions], START)
    return Rows(tokens, segments, positions)


def teacher_forcing(data: DeviceData, batch: Batch) -> tuple[Rows, Rows, Int[Array, "row token"]]:
    """The source, the decoder's inputs, and the token that should follow each input."""
    source = lay_out(data.source, batch.examples, batch.seating, batch.shape.source)
    target = lay_out(data.target, batch.examples, batch.seating, batch.shape.target)
    if batch.extent:
        source, target = source.compacted(batch.extent.source), target.compacted(batch.extent.target)
    shifted = jnp.where(target.positions > 0, jnp.roll(target.tokens, 1, axis=-1), START)
    return source, target._replace(tokens=shifted), target.tokens
