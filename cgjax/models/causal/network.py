"""A decoder-only language model, as a `SequenceModel` whose source is the prompt.

The prompt's last token predicts the target's first. So that token leaves the source, and takes the place of the start
token among the decoder's inputs. The target's positions go on from there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from cgjax.engine.cpu import materialize
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.models.causal.layers import CausalLayer, Past, norm
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.embedding import embed
from cgjax.models.kernels.output import shifted_logits, smoothed_cross_entropy, widened
from cgjax.models.kernels.products import trained_product
from cgjax.models.kernels.rounded import rounded_copy
from cgjax.models.layers import AttentionMask, Hidden, KeysValues, Position, apply_layer, initializer
from cgjax.models.network import SequenceModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.positions import angles


class Prompt(NamedTuple):
    source: PackedTokens
    dropout: Dropout
    layers: Sequence[KeysValues]


def continuing(source: PackedTokens, target: PackedTokens) -> tuple[PackedTokens, PackedTokens]:
    """Move each prompt's last token to the start of its target, and number the target's positions on from it."""
    own_last = source.last_tokens_of(target)
    token, position = (jnp.where(own_last, each[:, None], 0).sum(-1) for each in (source.tokens, source.positions))
    tokens = jnp.where(target.positions == 0, token, target.tokens)
    shortened = source._replace(segments=jnp.where(source.is_last, -1, source.segments))
    return shortened, target._replace(tokens=tokens, positions=target.positions + position)


class CausalModel(SequenceModel):
    arch: CausalArchitecture

    def setup(self) -> None:
        arch, drawn = self.arch, initializer(self.arch, 1.0)
        self.embedding = self.param("embedding", drawn, table := (arch.vocab_size, arch.width))
        self.output_embedding = self.embedding if arch.tied else self.param("output_embedding", drawn, table)
        if arch.style == "gpt2":
            self.positions = self.param("positions", drawn, (arch.max_length, arch.width))
        self.layers = [CausalLayer(arch, self.dtype) for _ in range(arch.layers)]
        self.norm = norm(self)

    def encode(self, source: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Prompt:
        return Prompt(source.padded(), dropout, self._stack(source, NO_DROPOUT)[1])

    def decode(
        self,
        target: PackedTokens,
        memory: Prompt,
        dropout: Dropout = NO_DROPOUT,
        cache: Sequence[KeysValues] | None = None,
        start: Position = 0,
    ) -> tuple[Float[Array, "row token width"], list[KeysValues] | None]:
        if cache is None:
            return self._teacher_forced(memory.source, target, memory.dropout, dropout).swapaxes(0, 1), None
        source, target = continuing(memory.source, target)
        so_far = jnp.broadcast_to(jnp.arange(length := cache[0].keys.shape[2]) <= start, (len(target.tokens), length))
        visible = jnp.concatenate([source.segments == target.segments, so_far], -1)
        pasts = [Past(prompt, own, start, visible) for prompt, own in zip(memory.layers, cache, strict=True)]
        x, cache = self._stack(target, dropout, pasts)
        return x.swapaxes(0, 1), cache

    def logits(self, x: Float[Array, "row token width"]) -> Float[Array, "row token vocab"]:
        flat, table = x.reshape(-1, self.arch.width).astype(self.dtype), self.output_embedding.astype(self.dtype)
        return trained_product("tw,vw->tv", flat, table, jnp.float32).reshape(*x.shape[:2], -1)

    def __call__(
        self,
        source: PackedTokens,
        target: PackedTokens,
        source_dropout: Dropout = NO_DROPOUT,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "row token vocab"]:
        return self.logits(self._teacher_forced(source, target, source_dropout, dropout).swapaxes(0, 1))

    def losses(
        self,
        source: PackedTokens,
        target: PackedTokens,
        labels: Int[Array, "row token"],
        *dropouts: Dropout,
        smoothing: float = 0.0,
    ) -> Float[Array, "row token"]:
        x, by_token = self._teacher_forced(source, target, *dropouts).reshape(-1, self.arch.width), labels.T.ravel()
        rounded = rounded_copy(self, "output", widened(self.output_embedding, self.dtype))
        logits = shifted_logits(x, self.output_embedding, rounded, by_token).astype(jnp.float32)
        return smoothed_cross_entropy(logits, by_token, smoothing).reshape(labels.T.shape).T

    def _teacher_forced(self, source: PackedTokens, target: PackedTokens, first: Dropout, second: Dropout) -> Hidden:
        """Pass the prompts and the targets through the layers together, and return the targets' hidden states."""
        shortened, continued = continuing(source, target)
        keys = None if first.keys is None or second.keys is None else jnp.concatenate([first.keys, second.keys], 1)
        x, _ = self._stack(materialize(shortened.followed_by(continued)), Dropout(second.rate, keys))
        return x[source.tokens.shape[1] :]

    def _stack(
        self, rows: PackedTokens, dropout: Dropout, pasts: Sequence[Past] | None = None
    ) -> tuple[Hidden, list[KeysValues]]:
        arch, padded = self.arch, materialize(rows.padded())
        x = embed(self.embedding, rows.tokens, self.dtype)
        if arch.style == "gpt2":
            x = dropout.features(x + embed(self.positions, rows.positions, self.dtype), "input")
        same, earlier = padded.segments[:, :, None] == padded.segments[:, None], padded.positions[:, None]
        turned = angles(padded.positions.T, arch.head_width, arch.rotary_base) if arch.style == "llama" else None
        visible = same & (earlier <= padded.positions[:, :, None])
        mask = AttentionMask(visible, padded.positions, None, rows.pad_indices, turned)
        x, dropout, kept = x.swapaxes(0, 1), dropout.transposed(), []
        for index in range(arch.layers):
            x, keys_values = apply_layer(self.layers, index, x, mask, dropout, pasts[index] if pasts else None)
            kept.append(keys_values)
        return self.norm(x), kept

    @nn.nowrap
    def takes_unpadded_tokens(self) -> bool:
        return True

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> list[KeysValues]:
        zeros = jnp.zeros((rows, self.arch.key_heads, length, self.arch.head_width), self.dtype)
        return [KeysValues(zeros, zeros)] * self.arch.layers
