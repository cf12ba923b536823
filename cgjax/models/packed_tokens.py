"""The source or target tokens of a batch: in padded rows, or unpadded in one row that attention alone pads."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Shaped

from cgjax.engine.cpu import materialize


class PadIndices(NamedTuple):
    """How unpadded tokens map to padded rows and back. An index past the end stands for padding."""

    pad: Int[Array, "column row"]
    """The unpadded token in each column of each row."""
    unpad: Int[Array, " token"]
    """Each unpadded token's index in the flattened `pad`."""


class PackedTokens(NamedTuple):
    """Rows of several examples each. An example's tokens are adjacent and share a segment; padding has segment -1."""

    tokens: Int[Array, "row token"]
    segments: Int[Array, "row token"]
    positions: Int[Array, "row token"]
    """Counted from the start of each example."""
    pad_indices: PadIndices | None = None
    """If it is set, the arrays are a single unpadded row, which attention pads into short ones."""

    def unpadded(self, length: int) -> "PackedTokens":
        """Return the real tokens in one row of `length`, which must hold them. Only attention then pays for padding."""
        rows, columns = self.tokens.shape
        size = rows * columns
        is_real = (self.segments >= 0).ravel()
        destinations = jnp.where(is_real, is_real.cumsum() - 1, length)
        origins = jnp.full(length, size).at[destinations].set(jnp.arange(size), mode="drop")
        # Attention's arrays have the column axis first.
        transposed_origins = jnp.where(origins < size, origins % columns * rows + origins // columns, size)
        pad_indices = PadIndices(destinations.reshape(rows, columns).T, transposed_origins)
        return self._gather(origins[None])._replace(pad_indices=pad_indices)

    def padded(self) -> "PackedTokens":
        """Return the rows that attention sees."""
        return materialize(self if self.pad_indices is None else self._gather(self.pad_indices.pad.T))

    def from_padded(self, values: Shaped[Array, "row column"]) -> Shaped[Array, "#row token"]:
        """Arrange a value for each of the `padded` tokens as these tokens are arranged."""
        return unpad(values.T, self.pad_indices).T

    def same_example(self, other: "PackedTokens") -> Bool[Array, "row token other"]:
        return self.segments[:, :, None] == other.segments[:, None]

    @property
    def is_last(self) -> Bool[Array, "row token"]:
        """Whether each token is the last of its example."""
        following = jnp.pad(self.segments[:, 1:], ((0, 0), (0, 1)), constant_values=-1)
        return (self.segments >= 0) & (self.segments != following)

    def last_tokens_of(self, other: "PackedTokens") -> Bool[Array, "row other token"]:
        """For each token of the other side, mark the last token here of the same example."""
        return other.same_example(self) & self.is_last[:, None]

    def followed_by(self, other: "PackedTokens") -> "PackedTokens":
        """Return rows that hold these tokens and then the other's. An example's tokens are then in two runs."""
        tokens, segments, positions = (jnp.concatenate(pair, 1) for pair in zip(self[:3], other[:3], strict=True))
        if self.pad_indices is None or other.pad_indices is None:
            return materialize(PackedTokens(tokens, segments, positions))
        (pad, unpad), (other_pad, other_unpad) = self.pad_indices, other.pad_indices
        # An index past the end of the first part must be past the end of both.
        padding = jnp.concatenate([jnp.where(pad < len(unpad), pad, tokens.size), other_pad + len(unpad)])
        unpadding = jnp.concatenate([jnp.where(unpad < pad.size, unpad, padding.size), other_unpad + pad.size])
        return materialize(PackedTokens(tokens, segments, positions, PadIndices(padding, unpadding)))

    def _gather(self, indices: Int[Array, "row token"]) -> "PackedTokens":
        tokens, segments, positions = (array.ravel() for array in (self.tokens, self.segments, self.positions))
        return PackedTokens(_take(tokens, indices), _take(segments, indices, -1), _take(positions, indices))


def pad(x: Shaped[Array, "token #row *rest"], indices: PadIndices | None) -> Shaped[Array, "column row *rest"]:
    """Move the values of unpadded tokens into padded rows."""
    if indices is None:
        return x
    return _move(x[:, 0], indices.pad.ravel(), indices.unpad).reshape(*indices.pad.shape, *x.shape[2:])


def unpad(x: Shaped[Array, "column row *rest"], indices: PadIndices | None) -> Shaped[Array, "token #row *rest"]:
    """Undo `pad`."""
    if indices is None:
        return x
    return _move(x.reshape(-1, *x.shape[2:]), indices.unpad, indices.pad.ravel())[:, None]


def _take(x: Array, indices: Array, fill: int = 0) -> Array:
    return x.at[indices].get(mode="fill", fill_value=fill, wrap_negative_indices=False)


@jax.custom_vjp
def _move(x: Array, origins: Array, destinations: Array) -> Array:
    """A gather that uses no entry twice, so that its gradient is a gather too, and not a scatter."""
    return _take(x, origins)


_move.defvjp(
    lambda x, origins, destinations: (_take(x, origins), destinations),
    lambda destinations, cotangent: (_take(cotangent, destinations), None, None),
)
