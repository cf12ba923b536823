"""The pretrained decoder-only language models. Their layers are named as the saved weights and the dropout need."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cgjax.models import layers
from cgjax.models.attention import AttentionMask, Context, KeysValues, Layout, SelfAttention
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.models.decoder import DecoderOnly, move_last_token
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.activations import activate, add_residual
from cgjax.models.kernels.embedding import embed
from cgjax.models.kernels.norms import LayerNorm, Normed, RMSNorm
from cgjax.models.kernels.output import OutputLayer, output_logits, output_losses
from cgjax.models.layers import Component, Dense, Hidden, normal
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.positions import frequencies


def make_norm(arch: CausalArchitecture, dtype: Any, name: str | None = None) -> nn.Module:
    return RMSNorm(arch.epsilon, dtype, name=name) if arch.is_like_llama else LayerNorm(arch.epsilon, name=name)


class CausalAttention(SelfAttention):
    """Its projections are joined or apart as in transformers, so that LoRA adapts what peft does."""

    def setup(self) -> None:
        arch = self.arch
        projection = partial(Dense, arch, self.dtype, use_bias=arch.has_query_key_value_biases, projections=1)
        if arch.is_like_llama:
            self.query = projection(arch.inner)
            self.key = projection(arch.key_width)
            self.value = projection(arch.key_width)
        else:
            self.query_key_value = projection(3 * arch.inner)
        self.out = projection(arch.width, use_bias=arch.has_biases, gain=arch.output_gain)

    def project(self, x: Normed, layout: Layout) -> tuple[Float[Array, "query row inner"], KeysValues]:
        arch = self.arch
        if arch.style == "gpt2":
            return super().project(x, layout)
        if arch.is_like_llama:
            queries, keys, values = (layout.pad(dense(x)) for dense in (self.query, self.key, self.value))
        else:  # GPT-NeoX keeps each head's query, key and value together.
            joined = layout.pad(self.query_key_value(x))
            by_head = joined.reshape(*joined.shape[:2], arch.heads, 3, arch.head_width)
            queries, keys, values = (by_head[..., part, :].reshape(*joined.shape[:2], -1) for part in range(3))
        return layout.rotate(queries, arch.head_width), self.split_heads(jnp.concatenate([keys, values], -1), layout)


class CausalLayer(Component):
    @nn.compact
    def __call__(self, x: Hidden, mask: AttentionMask, dropout: Dropout, context: Context) -> tuple[Hidden, KeysValues]:
        arch = self.arch
        dense = partial(Dense, arch, self.dtype, use_bias=arch.has_biases)
        residual_dropout = NO_DROPOUT if arch.is_like_llama else dropout  # Llama drops attention's weights alone.

        normed = make_norm(arch, self.dtype, "attention_norm")(x)
        output, keys_values = CausalAttention(arch, self.dtype, name="attention")(normed, mask, dropout, context)
        output = residual_dropout.features(output.astype(jnp.float32), self._dropout_salt("attended"))
        attended = add_residual(x, output)

        normed = make_norm(arch, self.dtype, "feed_forward_norm")(x if arch.parallel_residual else attended)
        hidden = dense(arch.hidden, name="up")(normed)
        linear = dense(arch.hidden, name="linear")(normed) if arch.is_like_llama else None
        output = dense(arch.width, gain=arch.output_gain, name="down")(activate(arch.activation, hidden, linear))
        output = residual_dropout.features(output.astype(jnp.float32), self._dropout_salt("fed"))
        return add_residual(attended, output), keys_values

    @nn.nowrap
    def _dropout_salt(self, name: str) -> str:
        return "/".join((*self.path, name))


class CausalModel(DecoderOnly):
    """It is its own stack, since its parameters' paths have no level for one."""

    arch: CausalArchitecture

    def setup(self) -> None:
        arch = self.arch

        def table(name: str, rows: int) -> Float[Array, "entry width"]:
            return self.param(name, normal(arch.initial_std), (rows, arch.width))

        self.embedding = table("embedding", arch.vocab_size)
        self.output_embedding = self.embedding if arch.tied else table("output_embedding", arch.vocab_size)
        if arch.style == "gpt2":
            self.positions = table("positions", arch.max_length)
        self.layers = [CausalLayer(arch, self.dtype) for _ in range(arch.layers)]
        self.norm = make_norm(arch, self.dtype)

    @property
    def stack(self) -> Any:
        return self

    def prepare_input(self, x: Float[Array, "row token width"], packed: PackedTokens, dropout: Dropout) -> Hidden:
        if self.arch.style == "gpt2":
            x += embed(self.positions, packed.positions, self.dtype)
        if not self.arch.is_like_llama:
            x = dropout.features(x, "input")
        return x.swapaxes(0, 1)

    def apply_layer(
        self, index: int, x: Hidden, mask: AttentionMask, dropout: Dropout, context: Context
    ) -> tuple[Hidden, KeysValues]:
        return layers.apply_layer(self.layers, index, x, mask, dropout, context)

    def finish_output(self, x: Hidden, dropout: Dropout) -> Hidden:
        return self.norm(x)

    def make_layout(self, packed: PackedTokens, padded: PackedTokens) -> Layout:
        arch = self.arch
        if arch.style == "gpt2":
            return Layout(packed.pad_indices)
        radians = arch.scale_frequencies(frequencies(arch.rotary_width, arch.rotary_base))
        return Layout(packed.pad_indices, padded.positions.T[..., None] * radians)

    def position_bias(self, offsets: Int[Array, "row query key"]) -> None:
        return None

    def teacher_force(
        self, source: PackedTokens, target: PackedTokens, source_dropout: Dropout, dropout: Dropout
    ) -> Float[Array, "row token width"]:
        """Pass the prompts and the targets through the layers together, so that each large matrix is read once."""
        prompt, target = move_last_token(source, target)
        rows = prompt.followed_by(target)
        x, _ = self.run_stack(rows, source_dropout.followed_by(dropout), self.causal_mask(rows))
        return x[source.tokens.shape[1] :].swapaxes(0, 1)

    def logits(self, x: Float[Array, "row token width"]) -> Float[Array, "row token vocab"]:
        return output_logits(OutputLayer(self.output_embedding, None, self.dtype), x)

    def losses_of_states(
        self, x: Float[Array, "row token width"], labels: Int[Array, "row token"], smoothing: float
    ) -> Float[Array, "row token"]:
        output_layer = OutputLayer(self.output_embedding, None, self.dtype)
        return output_losses(self, output_layer, x.swapaxes(0, 1), labels.T, smoothing).T
