"""The encoder-decoder transformer and its stacks of layers. Sequences are packed: a row may hold several examples."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cgjax.models import layers
from cgjax.models.architecture import Architecture
from cgjax.models.attention import (
    AttentionMask,
    Context,
    CrossAttention,
    KeysValues,
    Layout,
    Position,
    RelativeBias,
    SelfAttention,
)
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.activations import ACTIVATIONS
from cgjax.models.kernels.embedding import embed
from cgjax.models.kernels.output import OutputLayer, output_logits, output_losses
from cgjax.models.layers import Component, Dense, FeedForward, Hidden, Residual, make_norm, table_initializer
from cgjax.models.network import SequenceModel, record_state
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.positions import frequencies, sinusoids


class Memory(NamedTuple):
    """The encoded source, as each decoder layer attends to it."""

    source: PackedTokens
    layers: Sequence[KeysValues]


class Layer(Component):
    """Self-attention, then cross-attention if there is a source to attend to, then a feed-forward layer."""

    def setup(self) -> None:
        self.attention = SelfAttention(self.arch, self.dtype)
        self.cross_attention = CrossAttention(self.arch, self.dtype)
        self.feed_forward = FeedForward(self.arch, self.dtype)
        self.attention_residual = Residual(self.arch, self.dtype)
        self.cross_attention_residual = Residual(self.arch, self.dtype)
        self.feed_forward_residual = Residual(self.arch, self.dtype)

    def __call__(self, x: Hidden, mask: AttentionMask, dropout: Dropout, context: Context) -> tuple[Hidden, KeysValues]:
        inputs = self.attention_residual.prepare_input(x, for_dense=True)
        output, keys_values = self.attention(inputs, mask, dropout, context)
        x = self.attention_residual.add_output(x, output, dropout)

        if context.source is not None and context.source_mask is not None:
            inputs = self.cross_attention_residual.prepare_input(x)
            output = self.cross_attention(inputs, context.source, context.source_mask, dropout)
            x = self.cross_attention_residual.add_output(x, output, dropout)

        inputs = self.feed_forward_residual.prepare_input(x, for_dense=True)
        output = self.feed_forward(inputs, dropout)
        x = self.feed_forward_residual.add_output(x, output, dropout)
        return x, keys_values

    def project_keys_values(self, x: Hidden, layout: Layout) -> KeysValues:
        """Return self-attention's keys and values, and compute nothing else."""
        return self.attention.project_keys_values(self.attention_residual.prepare_input(x), layout)


class Stack(Component):
    """The encoder or the decoder: its layers, and what comes before and after them."""

    causal: bool

    @property
    def depth(self) -> int:
        return self.arch.decoder_layers if self.causal else self.arch.encoder_layers

    def setup(self) -> None:
        arch = self.arch
        self.layers = [Layer(arch, self.dtype) for _ in range(1 if arch.shared_layers else self.depth)]
        self.norm = make_norm(arch)
        if arch.position_kind == "relative":
            self.relative_bias = RelativeBias(arch, bidirectional=not self.causal)
        elif arch.position_kind == "learned":
            self.positions = self.param("positions", table_initializer(arch), (arch.max_length, arch.width))

    def __call__(
        self,
        x: Float[Array, "row token width"],
        packed: PackedTokens,
        dropout: Dropout,
        memory: Memory | None = None,
        cache: Sequence[KeysValues] | None = None,
        start: Position = 0,
    ) -> tuple[Float[Array, "row token width"], list[KeysValues]]:
        """Return the outputs for the embedded tokens `x`, and each layer's keys and values or its updated cache."""
        x = self.prepare_input(x, packed, dropout)
        dropout = dropout.transposed()  # From here on, the token axis comes first.
        padded = packed.padded()
        mask = self._self_attention_mask(padded, self.make_layout(packed, padded), cache, start)
        source_mask = None if memory is None else self._cross_attention_mask(padded, mask.layout, memory.source)
        keys_values_by_layer = []
        for index in range(self.depth):
            record_state(self, x)
            source = None if memory is None else memory.layers[0 if self.arch.shared_layers else index]
            layer_cache = cache[index] if cache else None
            context = Context(cache=layer_cache, start=start, source=source, source_mask=source_mask)
            x, keys_values = self.apply_layer(index, x, mask, dropout, context)
            keys_values_by_layer.append(keys_values)
        x = self.finish_output(x, dropout)
        record_state(self, x)
        return x.swapaxes(0, 1), keys_values_by_layer

    def prepare_input(self, x: Float[Array, "row token width"], packed: PackedTokens, dropout: Dropout) -> Hidden:
        """Add the positions to the embedded tokens `x`, and return the first layer's input, token axis first."""
        arch = self.arch
        if arch.embedding_scale != 1:
            x *= arch.embedding_scale
        if arch.position_kind == "learned":
            positions = embed(self.positions, packed.positions, self.dtype)
            x += positions if arch.position_scale is None else arch.position_scale * positions
        elif arch.position_kind == "sinusoidal":
            waves = sinusoids(packed.positions, arch.width)
            if arch.position_scale is None:
                x += arch.table_std * (2**0.5 * waves)  # This has the embeddings' SD, as a sinusoid's is 1 / sqrt(2).
            else:
                x += arch.position_scale * waves
        if arch.norm_place == "post":
            x = self.norm(x)
        if arch.drop_embeddings:
            x = dropout.features(x, f"{self.name}/input")
        return x.swapaxes(0, 1)

    def apply_layer(
        self, index: int, x: Hidden, mask: AttentionMask, dropout: Dropout, context: Context
    ) -> tuple[Hidden, KeysValues]:
        if self.arch.shared_layers:  # One layer is applied again and again, with other dropout masks each time.
            index, dropout = 0, dropout.fold_in(index)
        return layers.apply_layer(self.layers, index, x, mask, dropout, context)

    def project_last_keys_values(self, x: Hidden, layout: Layout) -> KeysValues:
        """Return the last layer's keys and values for its input `x`."""
        return self.layers[-1].project_keys_values(x, layout)

    def finish_output(self, x: Hidden, dropout: Dropout) -> Hidden:
        """Return the stack's output, given the last layer's."""
        if self.arch.norm_place == "pre":
            x = self.norm(x)
        return dropout.features(x, f"{self.name}/output") if self.arch.style == "t5" else x

    def make_layout(self, packed: PackedTokens, padded: PackedTokens) -> Layout:
        """Return the layout of these tokens, given their padded form too."""
        arch = self.arch
        if arch.position_kind != "rotary":
            return Layout(packed.pad_indices)
        angles = padded.positions.T[..., None] * frequencies(arch.head_width, arch.rotary_theta)
        return Layout(packed.pad_indices, angles)

    def position_bias(self, offsets: Int[Array, "*row query key"]) -> Float[Array, "*row head query key"] | None:
        """Return what is added to attention's scores, given each key's position less its query's."""
        return self.relative_bias(offsets) if self.arch.position_kind == "relative" else None

    def cross_attention_layout(self, layout: Layout) -> Layout:
        return layout if self.arch.rotary_cross_attention else layout._replace(angles=None)

    def _self_attention_mask(
        self, packed: PackedTokens, layout: Layout, cache: Sequence[KeysValues] | None, start: Position
    ) -> AttentionMask:
        length = packed.tokens.shape[1]
        key_columns = jnp.arange(cache[0].keys.shape[2] if cache else length)
        # An example's tokens are adjacent, so offsets within the row are offsets within the example.
        offsets = key_columns - (start + jnp.arange(length))[:, None]
        bias = self.position_bias(offsets)
        if cache:
            return AttentionMask((offsets <= 0)[None], key_columns[None], bias, layout)
        visible = packed.same_example(packed)
        if self.causal:
            visible &= offsets <= 0
        return AttentionMask(visible, packed.positions, bias, layout)

    def _cross_attention_mask(self, packed: PackedTokens, layout: Layout, source: PackedTokens) -> AttentionMask:
        return AttentionMask(packed.same_example(source), source.positions, None, self.cross_attention_layout(layout))


class TransformerBase(SequenceModel):
    """What the networks of an `Architecture` share: embedding tables, and the layers from hidden states to logits."""

    arch: Architecture

    def setup(self) -> None:
        arch = self.arch

        def table(name: str) -> Float[Array, "vocab width"]:
            return self.param(name, table_initializer(arch), (arch.vocab_size, arch.width))

        self.embedding = table("embedding")
        self.source_embedding = table("source_embedding") if arch.has_source_table else self.embedding
        self.output_embedding = self.embedding if arch.tied else table("output_embedding")
        self.encoder = Stack(arch, self.dtype, causal=False)
        self.decoder = Stack(arch, self.dtype, causal=True)
        if arch.has_dense_head:
            self.head = Dense(arch, self.dtype, arch.width, arch.has_feed_forward_biases)
            self.head_norm = make_norm(arch)
        if arch.has_biases:
            self.output_bias = self.param("output_bias", nn.initializers.zeros, (arch.vocab_size,))

    def logits(self, x: Float[Array, "row token width"]) -> Float[Array, "row token vocab"]:
        return output_logits(self._output_layer(), self._apply_head(x))

    def losses_of_states(
        self, x: Float[Array, "row token width"], labels: Int[Array, "row token"], smoothing: float
    ) -> Float[Array, "row token"]:
        """Return the cross-entropy of `logits(x)`, in one fused step."""
        # In the layers' order of tokens, which saves a transpose.
        features = self._apply_head(x.swapaxes(0, 1))
        return output_losses(self, self._output_layer(), features, labels.T, smoothing).T

    def _apply_head(self, x: Float[Array, "*token width"]) -> Float[Array, "*token width"]:
        """Return the input of the output layer."""
        arch = self.arch
        if arch.has_dense_head:
            x = ACTIVATIONS[arch.activation](self.head(x))
            if arch.norm_place != "none":
                x = self.head_norm(x)
        return x * arch.width**-0.5 if arch.scale_output else x

    def _output_layer(self) -> OutputLayer:
        return OutputLayer(self.output_embedding, self.output_bias if self.arch.has_biases else None, self.dtype)

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> list[KeysValues]:
        zeros = jnp.zeros((rows, self.arch.heads, length, self.arch.head_width), self.dtype)
        return [KeysValues(zeros, zeros)] * self.arch.decoder_layers


class Transformer(TransformerBase):
    """The network of T5 and of the encoder-decoders from scratch. A user's model file may subclass it.

    `SequenceModel` says what `encode`, `decode`, `logits` and `empty_cache` take and return.
    """

    def encode(self, source: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Memory:
        encoded, _ = self.encoder(embed(self.source_embedding, source.tokens, self.dtype), source, dropout)
        padded = source.padded()
        pad_indices, angles = self.decoder.cross_attention_layout(self.encoder.make_layout(source, padded))
        keys_values = [
            layer.cross_attention.project_keys_values(encoded, pad_indices, angles) for layer in self.decoder.layers
        ]
        return Memory(padded, keys_values)

    def decode(
        self,
        target: PackedTokens,
        memory: Memory,
        dropout: Dropout = NO_DROPOUT,
        cache: Sequence[KeysValues] | None = None,
        start: Position = 0,
    ) -> tuple[Float[Array, "row token width"], list[KeysValues]]:
        return self.decoder(embed(self.embedding, target.tokens, self.dtype), target, dropout, memory, cache, start)

    def losses(
        self,
        source: PackedTokens,
        target: PackedTokens,
        labels: Int[Array, "row token"],
        source_dropout: Dropout = NO_DROPOUT,
        dropout: Dropout = NO_DROPOUT,
        smoothing: float = 0.0,
    ) -> Float[Array, "row token"]:
        """Fuse the output layer with the loss, unless a subclass has its own `logits` or `__call__`."""
        if self._overrides("logits", "__call__"):
            return super().losses(source, target, labels, source_dropout, dropout, smoothing)
        return self.losses_of_states(self.teacher_force(source, target, source_dropout, dropout), labels, smoothing)

    @nn.nowrap
    def takes_unpadded_tokens(self) -> bool:
        """A subclass's own encoder or decoder may rely on each target being in its source's row."""
        return not self._overrides("setup", "encode", "decode", "__call__")

    @nn.nowrap
    def _overrides(self, *methods: str) -> bool:
        """Whether this is a subclass with its own version of any of these methods."""
        return any(getattr(type(self), name) is not getattr(Transformer, name) for name in methods)
