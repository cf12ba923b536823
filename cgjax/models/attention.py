"""Self-attention and cross-attention, for every transformer. As in `layers`, the token axis comes first."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cgjax.models.architecture import BERT_STD, Architecture
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.attention import MASKED, Operands, attend
from cgjax.models.kernels.embedding import embed_one_hot
from cgjax.models.kernels.matmul import matmul
from cgjax.models.kernels.norms import Normed
from cgjax.models.layers import Component, Dense, Hidden, normal
from cgjax.models.packed_tokens import PadIndices, pad, unpad
from cgjax.models.positions import rotate

Position: TypeAlias = Int[Array, ""] | int
RELATIVE_GAIN = 16
"""Multiplies the relative biases of a BERT-style model.

A bias must reach several units to matter, and Adam moves a parameter by only its learning rate in each update.
"""


class KeysValues(NamedTuple):
    keys: Float[Array, "row head key depth"]
    values: Float[Array, "row head key depth"]


class Layout(NamedTuple):
    """What attention must know of where its tokens are.

    The other layers may work on unpadded tokens, all in one row (see `PackedTokens`). Attention needs padded rows.
    """

    pad_indices: PadIndices | None = None
    """How to pad them, if they are unpadded."""
    angles: Float[Array, "token row half"] | None = None
    """The angles by which their queries and keys are rotated, if the positions are rotary."""

    def pad(self, x: Float[Array, "token #row feature"]) -> Float[Array, "token row feature"]:
        return pad(x, self.pad_indices)

    def unpad(self, x: Float[Array, "token row feature"]) -> Float[Array, "token #row feature"]:
        return unpad(x, self.pad_indices)

    def rotate(self, x: Float[Array, "token row inner"], head_width: int) -> Float[Array, "token row inner"]:
        return x if self.angles is None else rotate(x, self.angles, head_width)


class AttentionMask(NamedTuple):
    """What each query may attend to."""

    visible: Bool[Array, "#row query key"]
    key_positions: Int[Array, "#row key"]
    """Each key's position in its example, from which its dropout mask is derived."""
    bias: Float[Array, "*row head query key"] | None
    layout: Layout
    """The layout of the queries."""


class Context(NamedTuple):
    """What a layer attends to besides its own tokens."""

    prompt: KeysValues | None = None
    """The keys and values of the prompt, in a decoder-only model."""
    cache: KeysValues | None = None
    """The keys and values of the output so far. The new tokens are written into it from `start`."""
    start: Position = 0
    source: KeysValues | None = None
    source_mask: AttentionMask | None = None
    """These two are for cross-attention."""


NO_CONTEXT = Context()


class RelativeBias(nn.Module):
    """T5's learned bias for each bucket of the offset between a key and a query."""

    arch: Architecture
    bidirectional: bool

    @nn.compact
    def __call__(self, offsets: Int[Array, "*row query key"]) -> Float[Array, "*row head query key"]:
        arch = self.arch
        std = arch.width**-0.5 if arch.style == "t5" else BERT_STD
        table = self.param("table", normal(std), (arch.heads, arch.buckets))
        if arch.style == "bert":
            table = table * RELATIVE_GAIN
        # A bucket is a range of offsets, so two comparisons give its column of the one-hot array.
        limit = arch.max_distance
        every_offset = np.arange(-limit, limit + 1)[:, None]
        is_in_bucket = self._assign_buckets(every_offset) == np.arange(arch.buckets)
        first = np.where(is_in_bucket, every_offset, limit + 1).min(0)
        last = np.where(is_in_bucket, every_offset, -limit - 1).max(0)
        clipped = jnp.clip(offsets, -limit, limit)[..., None]
        return embed_one_hot(table, (clipped >= first) & (clipped <= last))

    def _assign_buckets(self, offsets: Int[np.ndarray, "*offset"]) -> Int[np.ndarray, "*offset"]:
        """Near offsets have a bucket each, and far ones share buckets that widen logarithmically."""
        count = self.arch.buckets // 2 if self.bidirectional else self.arch.buckets
        distance = np.abs(offsets) if self.bidirectional else np.maximum(-offsets, 0)
        exact = count // 2
        fraction = np.log(np.maximum(distance, exact) / exact) / np.log(self.arch.max_distance / exact)
        far = np.minimum(exact + (fraction * (count - exact) + 1e-9).astype(int), count - 1)
        buckets = np.where(distance < exact, distance, far)
        return np.where(offsets > 0, buckets + count, buckets) if self.bidirectional else buckets


class Attention(Component):
    """The base of self-attention and cross-attention."""

    def split_heads(self, keys_values: Float[Array, "token row fused"], layout: Layout) -> KeysValues:
        """Split a fused projection into keys and values, rotate the keys, and give each a head axis."""
        keys, values = jnp.split(keys_values, 2, -1)
        keys = layout.rotate(keys, self.arch.head_width)
        shape = (*keys.shape[:2], self.arch.key_heads, -1)
        return KeysValues(keys.reshape(shape).transpose(1, 2, 0, 3), values.reshape(shape).transpose(1, 2, 0, 3))

    def attend(
        self, queries: Float[Array, "query row inner"], keys_values: KeysValues, mask: AttentionMask, dropout: Dropout
    ) -> Float[Array, "token #row inner"]:
        arch = self.arch
        if not arch.drop_attention:
            dropout = NO_DROPOUT
        if dropout.keys is not None:  # These are each token's random bits, and not attention's keys.
            dropout = replace(dropout, keys=mask.layout.pad(dropout.keys).T)
        keep = dropout.attention_mask(arch.heads, mask.key_positions, self.dropout_salt)
        if arch.key_heads < arch.heads:  # Grouped-query attention.
            keys_values = jax.tree.map(lambda array: array.repeat(arch.heads // arch.key_heads, axis=1), keys_values)
        operands = Operands(queries.reshape(-1, arch.inner), *keys_values, mask.bias, mask.visible, keep)
        return mask.layout.unpad(attend(operands, dropout.rate, arch.attention_scale).reshape(queries.shape))


class SelfAttention(Attention):
    def setup(self) -> None:
        arch = self.arch
        self.query_key_value = Dense(
            arch, self.dtype, 3 * arch.inner, arch.has_biases, query_features=arch.inner, projections=3
        )
        self.out = Dense(arch, self.dtype, arch.width, arch.has_biases, projections=1)

    def __call__(self, x: Normed, mask: AttentionMask, dropout: Dropout, context: Context) -> tuple[Hidden, KeysValues]:
        """Return the output, and the tokens' keys and values. With a cache, the latter is the updated cache."""
        queries, keys_values = self.project(x, mask.layout)
        if context.cache is not None:
            write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=context.start, axis=2)
            keys_values = jax.tree.map(write, context.cache, keys_values)
        if context.prompt is None:
            attended = self.attend(queries, keys_values, mask, dropout)
        elif context.cache is None:
            with_prompt = jax.tree.map(lambda *both: jnp.concatenate(both, axis=2), context.prompt, keys_values)
            attended = self.attend(queries, with_prompt, mask, dropout)
        else:
            attended = self._attend_to_prompt_and_cache(queries, context.prompt, keys_values, mask)
        return self.out(attended), keys_values

    def project(self, x: Normed, layout: Layout) -> tuple[Float[Array, "query row inner"], KeysValues]:
        """Return the tokens' queries, and their keys and values."""
        queries, keys_values = jnp.split(layout.pad(self.query_key_value(x)), [self.arch.inner], -1)
        return layout.rotate(queries, self.arch.head_width), self.split_heads(keys_values, layout)

    def project_keys_values(self, x: Normed, layout: Layout) -> KeysValues:
        """Return the tokens' keys and values alone."""
        keys_values = self.query_key_value(x, columns=slice(self.arch.inner, None))
        return self.split_heads(layout.pad(keys_values), layout)

    def _attend_to_prompt_and_cache(
        self, queries: Float[Array, "1 row inner"], prompt: KeysValues, cache: KeysValues, mask: AttentionMask
    ) -> Float[Array, "1 row inner"]:
        """Attend from one new token a row to the prompt and the cache. Concatenating would copy both at every step."""
        arch = self.arch
        grouped = queries.reshape(-1, arch.key_heads, arch.heads // arch.key_heads, arch.head_width)
        scores = [matmul("rhgd,rhkd->rhgk", grouped, part.keys, jnp.float32) for part in (prompt, cache)]
        scaled = arch.attention_scale * jnp.concatenate(scores, -1)
        if mask.bias is not None:
            scaled += mask.bias.reshape(scaled.shape)
        weights = jax.nn.softmax(jnp.where(mask.visible[:, None], scaled, MASKED))
        on_prompt, on_cache = jnp.split(weights.astype(self.dtype), [prompt.keys.shape[2]], -1)
        attended = matmul("rhgk,rhkd->rhgd", on_prompt, prompt.values, jnp.float32)
        attended += matmul("rhgk,rhkd->rhgd", on_cache, cache.values, jnp.float32)
        return attended.reshape(queries.shape)


class CrossAttention(Attention):
    def setup(self) -> None:
        arch = self.arch
        self.query = Dense(arch, self.dtype, arch.inner, arch.has_biases, query_features=arch.inner, projections=1)
        self.key_value = Dense(arch, self.dtype, 2 * arch.inner, arch.has_biases, projections=2)
        self.out = Dense(arch, self.dtype, arch.width, arch.has_biases, projections=1)

    def project_keys_values(
        self, encoded: Float[Array, "row source width"], pad_indices: PadIndices | None, angles: Array | None = None
    ) -> KeysValues:
        """Return the encoded source's keys and values, which every decoding step reuses."""
        layout = Layout(pad_indices, angles)
        return self.split_heads(layout.pad(self.key_value(encoded.swapaxes(0, 1))), layout)

    def __call__(self, x: Hidden, source: KeysValues, mask: AttentionMask, dropout: Dropout) -> Hidden:
        queries = mask.layout.rotate(mask.layout.pad(self.query(x)), self.arch.head_width)
        return self.out(self.attend(queries, source, mask, dropout))
