"""The encoder-decoder transformer, over rows that may each hold several examples."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cgjax.engine.cpu import add_bias, materialize
from cgjax.models import layers
from cgjax.models.architecture import Architecture
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.activations import ACTIVATIONS
from cgjax.models.kernels.embedding import embed
from cgjax.models.kernels.output import shifted_logits, smoothed_cross_entropy, widened
from cgjax.models.kernels.products import trained_product
from cgjax.models.kernels.rounded import rounded_copy
from cgjax.models.layers import AttentionMask, Component, Hidden, KeysValues, Position, initializer
from cgjax.models.network import SequenceModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.positions import angles, sinusoids


class Memory(NamedTuple):
    """The encoded source, as each decoder layer attends to it."""

    source: PackedTokens
    layers: Sequence[KeysValues]


class Layer(Component):
    """An encoder layer, or with a source to attend to, a decoder layer."""

    def setup(self) -> None:
        self.attention = layers.SelfAttention(self.arch, self.dtype)
        self.cross_attention = layers.CrossAttention(self.arch, self.dtype)
        self.feed_forward = layers.FeedForward(self.arch, self.dtype)
        self.attention_residual = layers.Residual(self.arch, self.dtype)
        self.cross_attention_residual = layers.Residual(self.arch, self.dtype)
        self.feed_forward_residual = layers.Residual(self.arch, self.dtype)

    def __call__(
        self,
        x: Hidden,
        mask: AttentionMask,
        dropout: Dropout,
        source: tuple[KeysValues, AttentionMask] | None = None,
        cache: KeysValues | None = None,
        start: Position = 0,
    ) -> tuple[Hidden, KeysValues]:
        residual = self.attention_residual
        change, cache = self.attention(residual.enter(x, unscaled=True), mask, dropout, cache, start)
        x = residual.leave(x, change, dropout)
        if source is not None:
            residual = self.cross_attention_residual
            x = residual.leave(x, self.cross_attention(residual.enter(x), *source, dropout), dropout)
        residual = self.feed_forward_residual
        return residual.leave(x, self.feed_forward(residual.enter(x, unscaled=True), dropout), dropout), cache


class Stack(Component):
    """The encoder or the decoder: its layers, and the handling of positions before and after them."""

    causal: bool

    def setup(self) -> None:
        arch = self.arch
        depth = arch.decoder_layers if self.causal else arch.encoder_layers
        self.layers = [Layer(arch, self.dtype) for _ in range(1 if arch.shared_layers else depth)]
        self.depth, self.norm = depth, layers.norm(arch)
        if arch.position_kind == "relative":
            self.relative_bias = layers.RelativeBias(arch, bidirectional=not self.causal)
        elif arch.position_kind == "learned":
            self.positions = self.param("positions", initializer(arch, 1.0), (arch.max_length, arch.width))

    def __call__(
        self,
        x: Float[Array, "row token width"],
        rows: PackedTokens,
        dropout: Dropout,
        memory: Memory | None = None,
        cache: Sequence[KeysValues] | None = None,
        start: Position = 0,
    ) -> tuple[Float[Array, "row token width"], list[KeysValues]]:
        if self.arch.position_kind == "learned":
            x += embed(self.positions, rows.positions, self.dtype)
        elif self.arch.position_kind == "sinusoidal":  # At the size that the embeddings start with.
            x += (self.arch.initial_std or 1) * sinusoids(rows.positions, self.arch.width)
        if self.arch.style == "bert":
            x = self.norm(x)
        x = dropout.features(x, f"{self.name}/input")
        x, dropout = x.swapaxes(0, 1), dropout.transposed()
        padded = materialize(rows.padded())
        mask = self._mask(padded, cache, start)._replace(pad_indices=rows.pad_indices)
        if self.arch.position_kind == "rotary":
            mask = mask._replace(angles=angles(padded.positions.T, self.arch.head_width))
        written = []
        for index in range(self.depth):
            own, source = index % len(self.layers), None
            if memory is not None:
                visible = _same_example(padded, memory.source)
                source = memory.layers[own], AttentionMask(visible, memory.source.positions, None, rows.pad_indices)
            dropping = dropout.again(index) if self.arch.shared_layers else dropout
            past = cache[index] if cache else None
            x, keys_values = layers.apply_layer(self.layers, own, x, mask, dropping, source, past, start)
            written.append(keys_values)
        if self.arch.style == "t5":
            x = dropout.features(self.norm(x), f"{self.name}/output")
        return x.swapaxes(0, 1), written

    def _mask(self, rows: PackedTokens, cache: Sequence[KeysValues] | None, start: Position) -> AttentionMask:
        length = rows.tokens.shape[1]
        keys = jnp.arange(cache[0].keys.shape[2] if cache else length)
        # An example's tokens are adjacent, so offsets within the row are offsets within the example.
        offsets = keys - (start + jnp.arange(length))[:, None]
        bias = self.relative_bias(offsets) if self.arch.position_kind == "relative" else None
        if cache:
            return AttentionMask((offsets <= 0)[None], keys[None], bias)
        visible = _same_example(rows, rows)
        return AttentionMask(visible & (offsets <= 0) if self.causal else visible, rows.positions, bias)


def _same_example(queries: PackedTokens, keys: PackedTokens) -> Array:
    return queries.segments[:, :, None] == keys.segments[:, None, :]


class Transformer(SequenceModel):
    """The network of T5 and of the word models. A user's model file may subclass it.

    `SequenceModel` says what `encode`, `decode`, `logits` and `empty_cache` take and return.
    """

    arch: Architecture

    def setup(self) -> None:
        arch = self.arch
        table = initializer(arch, 1.0), (arch.vocab_size, arch.width)
        self.embedding = self.param("embedding", *table)
        self.source_embedding = self.param("source_embedding", *table) if arch.style == "bert" else self.embedding
        self.output_embedding = self.embedding if arch.tied else self.param("output_embedding", *table)
        self.encoder = Stack(arch, self.dtype, causal=False)
        self.decoder = Stack(arch, self.dtype, causal=True)
        if arch.style == "bert":
            self.head = layers.Dense(arch, self.dtype, arch.width)
            self.head_norm = layers.norm(arch)
            self.output_bias = self.param("output_bias", nn.initializers.zeros, (arch.vocab_size,))

    def encode(self, source: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Memory:
        encoded, _ = self.encoder(embed(self.source_embedding, source.tokens, self.dtype), source, dropout)
        padded, indices = materialize(source.padded()), source.pad_indices
        return Memory(padded, [layer.cross_attention.remember(encoded, indices) for layer in self.decoder.layers])

    def decode(
        self,
        target: PackedTokens,
        memory: Memory,
        dropout: Dropout = NO_DROPOUT,
        cache: Sequence[KeysValues] | None = None,
        start: Position = 0,
    ) -> tuple[Float[Array, "row token width"], list[KeysValues]]:
        return self.decoder(embed(self.embedding, target.tokens, self.dtype), target, dropout, memory, cache, start)

    def logits(self, x: Float[Array, "row token width"]) -> Float[Array, "row token vocab"]:
        flat = self._features(x).astype(self.dtype)
        logits = trained_product("tw,vw->tv", flat, self.output_embedding.astype(self.dtype), jnp.float32)
        return self._biased(logits).reshape(*x.shape[:2], -1)

    def losses(
        self,
        source: PackedTokens,
        target: PackedTokens,
        labels: Int[Array, "row token"],
        *dropouts: Dropout,
        smoothing: float = 0.0,
    ) -> Float[Array, "row token"]:
        """Fuse the output layer with the loss, unless a subclass has its own `logits` or `__call__`."""
        if self._overrides("logits", "__call__"):
            return super().losses(source, target, labels, *dropouts, smoothing=smoothing)
        source_dropout, dropout = dropouts
        x, _ = self.decode(target, self.encode(source, source_dropout), dropout)
        # In the layers' order of tokens, which saves a transpose.
        x, labels = x.swapaxes(0, 1), labels.T
        rounded = rounded_copy(self, "output", widened(self.output_embedding, self.dtype))
        logits = shifted_logits(self._features(x), self.output_embedding, rounded, labels.ravel())
        losses = smoothed_cross_entropy(self._biased(logits.astype(jnp.float32)), labels.ravel(), smoothing)
        return losses.reshape(labels.shape).T

    def _features(self, x: Float[Array, "*token width"]) -> Float[Array, "token width"]:
        """Return the input of the output layer."""
        arch = self.arch
        if arch.style == "bert":
            x = self.head_norm(ACTIVATIONS[arch.activation](self.head(x)))
        if arch.scale_output:
            x *= arch.width**-0.5
        return x.reshape(-1, arch.width)

    def _biased(self, logits: Float[Array, "token vocab"]) -> Float[Array, "token vocab"]:
        return add_bias(logits, self.output_bias) if self.arch.style == "bert" else logits

    @nn.nowrap
    def takes_unpadded_tokens(self) -> bool:
        """A subclass's own encoder or decoder may rely on each target being in its source's row."""
        return not self._overrides("setup", "encode", "decode", "__call__")

    @nn.nowrap
    def _overrides(self, *methods: str) -> bool:
        """Whether this is a subclass with its own version of any of these methods."""
        return any(getattr(type(self), name) is not getattr(Transformer, name) for name in methods)

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> list[KeysValues]:
        zeros = jnp.zeros((rows, self.arch.heads, length, self.arch.head_width), self.dtype)
        return [KeysValues(zeros, zeros)] * self.arch.decoder_layers
