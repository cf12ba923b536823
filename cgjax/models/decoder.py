"""Decoder-only transformers, as `SequenceModel`s whose source is the prompt.

The prompt's last token predicts the target's first. So that token leaves the source, and takes the place of the start
token among the decoder's inputs. The target's positions go on from there.
"""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cgjax.models.attention import NO_CONTEXT, AttentionMask, Context, KeysValues, Position
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.embedding import embed
from cgjax.models.layers import Hidden
from cgjax.models.network import SequenceModel, record_state
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.transformer import Memory, TransformerBase


def move_last_token(source: PackedTokens, target: PackedTokens) -> tuple[PackedTokens, PackedTokens]:
    """Move each prompt's last token to the start of its target, and number the target's positions on from it."""
    prompt, continuation = source.padded(), target.padded()
    is_own_last = prompt.last_tokens_of(continuation)
    last_token = jnp.where(is_own_last, prompt.tokens[:, None], 0).sum(-1)
    last_position = jnp.where(is_own_last, prompt.positions[:, None], 0).sum(-1)
    tokens = jnp.where(continuation.positions == 0, last_token, continuation.tokens)
    positions = continuation.positions + last_position
    return (
        source._replace(segments=jnp.where(source.from_padded(prompt.is_last), -1, source.segments)),
        target._replace(tokens=target.from_padded(tokens), positions=target.from_padded(positions)),
    )


class DecoderOnly(SequenceModel):
    """Passes the prompt through the layers, and then the target, which attends to the prompt's keys and values.

    A subclass has the table `embedding`, and a `stack` with the methods of `transformer.Stack` that are used here.
    """

    @property
    def stack(self) -> Any:
        raise NotImplementedError

    def encode(self, source: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Memory:
        _, keys_values = self.run_stack(source, dropout, self.causal_mask(source))
        return Memory(source.padded(), keys_values)

    def decode(
        self,
        target: PackedTokens,
        memory: Memory,
        dropout: Dropout = NO_DROPOUT,
        cache: Sequence[KeysValues] | None = None,
        start: Position = 0,
    ) -> tuple[Float[Array, "row token width"], list[KeysValues]]:
        prompt, target = move_last_token(memory.source, target)
        if cache is None:
            mask = self.causal_mask(target, prompt.followed_by(target.padded()))
            contexts = [Context(layer) for layer in memory.layers]
        else:
            # The cache holds the whole output's place. What is not yet written lies in the future, and so is masked.
            positions = target.positions - start + jnp.arange(cache[0].keys.shape[2])
            cached = PackedTokens(positions, jnp.broadcast_to(target.segments, positions.shape), positions)
            mask = self.causal_mask(target, prompt.followed_by(cached))
            contexts = [Context(layer, own, start) for layer, own in zip(memory.layers, cache, strict=True)]
        x, keys_values = self.run_stack(target, dropout, mask, contexts)
        return x.swapaxes(0, 1), keys_values

    def losses(
        self,
        source: PackedTokens,
        target: PackedTokens,
        labels: Int[Array, "row token"],
        source_dropout: Dropout = NO_DROPOUT,
        dropout: Dropout = NO_DROPOUT,
        smoothing: float = 0.0,
    ) -> Float[Array, "row token"]:
        return self.losses_of_states(self.teacher_force(source, target, source_dropout, dropout), labels, smoothing)

    def causal_mask(self, packed: PackedTokens, keys: PackedTokens | None = None) -> AttentionMask:
        """Let each token see the keys of its example up to its own position. By default, the keys are the tokens."""
        padded = packed.padded()
        keys = padded if keys is None else keys
        offsets = keys.positions[:, None] - padded.positions[:, :, None]
        visible = padded.same_example(keys) & (offsets <= 0)
        return AttentionMask(
            visible, keys.positions, self.stack.position_bias(offsets), self.stack.make_layout(packed, padded)
        )

    def run_stack(
        self, packed: PackedTokens, dropout: Dropout, mask: AttentionMask, contexts: Sequence[Context] | None = None
    ) -> tuple[Hidden, list[KeysValues]]:
        """Return the final hidden states, and each layer's keys and values or its updated cache."""
        x, keys_values = self.run_layers(packed, dropout, mask, contexts or [NO_CONTEXT] * self.arch.layers)
        x = self.stack.finish_output(x, dropout.transposed())
        record_state(self, x)
        return x, keys_values

    def run_layers(
        self, packed: PackedTokens, dropout: Dropout, mask: AttentionMask, contexts: Sequence[Context]
    ) -> tuple[Hidden, list[KeysValues]]:
        """Embed the tokens, and apply as many layers as there are `contexts`."""
        x = self.stack.prepare_input(embed(self.embedding, packed.tokens, self.dtype), packed, dropout)
        dropout, keys_values_by_layer = dropout.transposed(), []
        for index, context in enumerate(contexts):
            record_state(self, x)
            x, keys_values = self.stack.apply_layer(index, x, mask, dropout, context)
            keys_values_by_layer.append(keys_values)
        return x, keys_values_by_layer

    @nn.nowrap
    def takes_unpadded_tokens(self) -> bool:
        return True

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> list[KeysValues]:
        zeros = jnp.zeros((rows, self.arch.key_heads, length, self.arch.head_width), self.dtype)
        return [KeysValues(zeros, zeros)] * self.arch.layers


class Decoder(DecoderOnly, TransformerBase):
    """The decoder-only transformer from scratch."""

    @property
    def stack(self) -> Any:
        return self.decoder

    def teacher_force(
        self, source: PackedTokens, target: PackedTokens, source_dropout: Dropout, dropout: Dropout
    ) -> Float[Array, "row token width"]:
        """The prompt has no labels, so its last layer gives only keys and values."""
        prompt, target = move_last_token(source, target)
        if prompt.pad_indices is None and prompt.tokens.shape[1] > 1:
            # A row's last column held padding, or a token that has now moved.
            prompt = PackedTokens(prompt.tokens[:, :-1], prompt.segments[:, :-1], prompt.positions[:, :-1])
            source_dropout = source_dropout.of_columns(slice(-1))
        mask = self.causal_mask(prompt)
        x, keys_values = self.run_layers(prompt, source_dropout, mask, [NO_CONTEXT] * (self.arch.layers - 1))
        keys_values.append(self.stack.project_last_keys_values(x, mask.layout))
        mask = self.causal_mask(target, prompt.padded().followed_by(target.padded()))
        x, _ = self.run_stack(target, dropout, mask, [Context(layer) for layer in keys_values])
        return x.swapaxes(0, 1)
