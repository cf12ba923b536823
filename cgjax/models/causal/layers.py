"""A decoder-only model's layers. As in `models.layers`, the token axis comes before the row axis."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from cgjax.engine.cpu import materialize
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.activations import ACTIVATIONS
from cgjax.models.kernels.attention import MASKED
from cgjax.models.kernels.norms import LayerNorm, RMSNorm
from cgjax.models.kernels.products import product
from cgjax.models.layers import (
    Attention,
    AttentionMask,
    Component,
    Dense,
    Hidden,
    KeysValues,
    Position,
    by_head,
    written,
)
from cgjax.models.packed_tokens import pad
from cgjax.models.positions import rotated


class Past(NamedTuple):
    """What one new token in each row attends to."""

    prompt: KeysValues
    cache: KeysValues
    """Of the output so far."""
    start: Position
    visible: Bool[Array, "row prompt+cache"]


def norm(module: Any, name: str | None = None) -> nn.Module:
    arch = module.arch
    return (
        LayerNorm(arch.epsilon, name=name) if arch.style == "gpt2" else RMSNorm(arch.epsilon, module.dtype, name=name)
    )


def _output_gain(module: Component) -> float:
    """GPT-2 starts the layers that write to the residual stream smaller, the more of them there are."""
    return (2 * module.arch.layers) ** -0.5 if module.arch.style == "gpt2" else 1.0


class CausalAttention(Attention):
    @nn.compact
    def __call__(
        self, x: Hidden, mask: AttentionMask, dropout: Dropout, past: Past | None
    ) -> tuple[Hidden, KeysValues]:
        """Return the output, and the tokens' keys and values, or with a `past`, its cache with them added."""
        arch = self.arch

        def projected(name: str, features: int) -> Array:
            return pad(Dense(arch, self.dtype, features, projections=1, name=name)(x), mask.pad_indices)

        if mask.angles is None:
            queries, keys_values = jnp.split(projected("query_key_value", 3 * arch.inner), [arch.inner], -1)
        else:
            queries = rotated(projected("query", arch.inner), mask.angles)
            keys = rotated(projected("key", arch.key_width), mask.angles)
            keys_values = jnp.concatenate([keys, projected("value", arch.key_width)], -1)
        own = by_head(keys_values, arch.key_heads)
        if past:
            own = written(past.cache, own, past.start)
            mixed = self._attend_to_past(queries, past._replace(cache=own))
        else:
            for_each_head = jax.tree.map(lambda array: array.repeat(arch.heads // arch.key_heads, axis=1), own)
            mixed = self.attend(queries, for_each_head, mask, dropout)
        return Dense(arch, self.dtype, arch.width, projections=1, gain=_output_gain(self), name="out")(mixed), own

    def _attend_to_past(self, queries: Float[Array, "1 row inner"], past: Past) -> Float[Array, "1 row inner"]:
        """The prompt and the cache are read where they are. Joining them would copy both for every token."""
        arch, parts = self.arch, (past.prompt, past.cache)
        grouped = queries.reshape(-1, arch.key_heads, arch.heads // arch.key_heads, arch.head_width)
        scores = jnp.concatenate([product("rhgd,rhkd->rhgk", grouped, part.keys, jnp.float32) for part in parts], -1)
        weights = jax.nn.softmax(jnp.where(past.visible[:, None, None], scores * arch.head_width**-0.5, MASKED))
        first, second = jnp.split(weights.astype(self.dtype), [past.prompt.keys.shape[2]], -1)
        mixed = product("rhgk,rhkd->rhgd", first, past.prompt.values, jnp.float32)
        return (mixed + product("rhgk,rhkd->rhgd", second, past.cache.values, jnp.float32)).reshape(queries.shape)


class CausalLayer(Component):
    @nn.compact
    def __call__(
        self, x: Hidden, mask: AttentionMask, dropout: Dropout, past: Past | None
    ) -> tuple[Hidden, KeysValues]:
        arch = self.arch
        residual = dropout if arch.style == "gpt2" else NO_DROPOUT  # Llama drops attention's weights alone.
        attention = CausalAttention(arch, self.dtype, name="attention")
        change, keys_values = attention(norm(self, "attention_norm")(x), mask, dropout, past)
        x = materialize(x + residual.features(change.astype(jnp.float32), "/".join((*self.path, "attended"))))
        entered = norm(self, "feed_forward_norm")(x)
        hidden = ACTIVATIONS[arch.activation](Dense(arch, self.dtype, arch.hidden, name="up")(entered))
        if arch.style == "llama":
            hidden *= Dense(arch, self.dtype, arch.hidden, name="linear")(entered)
        change = Dense(arch, self.dtype, arch.width, gain=_output_gain(self), name="down")(hidden)
        return materialize(
            x + residual.features(change.astype(jnp.float32), "/".join((*self.path, "fed")))
        ), keys_values
