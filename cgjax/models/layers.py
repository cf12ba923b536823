"""The blocks that every model shares.

Parameters, norms, softmaxes and the residual stream are float32. `dtype` is that of the matrix products.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from cgjax.models.architecture import Architecture
from cgjax.models.dropout import Dropout
from cgjax.models.products import product, trained_product
from cgjax.models.rows import Folding, fold, unfold

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_new": partial(nn.gelu, approximate=True),
}
MASKED = -1e30


class KeysValues(NamedTuple):
    keys: Float[Array, "row head key depth"]
    values: Float[Array, "row head key depth"]


class View(NamedTuple):
    """What each query may attend to."""

    visible: Bool[Array, "#row query key"]
    positions: Int[Array, "#row key"]
    bias: Float[Array, "head query key"] | None = None
    folding: Folding | None = None
    """That of the queries."""


def initializer(arch: Architecture, t5_std: float | np.ndarray) -> nn.initializers.Initializer:
    """Normal draws: T5 scales them to the layer, and BERT uses one standard deviation throughout."""
    std = t5_std if arch.style == "t5" else 0.02
    return lambda key, shape, dtype=jnp.float32: jax.random.normal(key, shape, dtype) * std


class Dense(nn.Module):
    arch: Architecture
    dtype: DTypeLike
    features: int
    queries: int = 0
    """How many leading outputs are attention queries. T5 starts those smaller instead of scaling scores."""

    @nn.compact
    def __call__(self, x: Float[Array, "*batch input"]) -> Float[Array, "*batch output"]:
        std = np.full(self.features, x.shape[-1] ** -0.5, np.float32)
        std[: self.queries] *= self.arch.head_width**-0.5
        kernel = self.param("kernel", initializer(self.arch, std), (x.shape[-1], self.features))
        flat = x.reshape(-1, x.shape[-1]).astype(self.dtype)
        y = trained_product("ti,io->to", flat, kernel.astype(self.dtype))
        if self.arch.style == "bert":
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(self.dtype)
        return y.reshape(*x.shape[:-1], self.features)


def norm(arch: Architecture) -> nn.Module:
    if arch.style == "t5":
        return nn.RMSNorm(epsilon=arch.epsilon, dtype=jnp.float32)
    return nn.LayerNorm(epsilon=arch.epsilon, dtype=jnp.float32, use_fast_variance=False)


class RelativeBias(nn.Module):
    """T5's learned bias for each bucket of the offset between a key and a query."""

    arch: Architecture
    bidirectional: bool

    @nn.compact
    def __call__(self, offsets: Int[Array, "query key"]) -> Float[Array, "head query key"]:
        arch = self.arch
        table = self.param("table", initializer(arch, arch.width**-0.5), (arch.heads, arch.buckets))
        reach = np.arange(-arch.max_distance, arch.max_distance + 1)
        member = self._buckets(reach)[:, None] == np.arange(arch.buckets)
        low = np.where(member, reach[:, None], reach[-1] + 1).min(0)
        high = np.where(member, reach[:, None], reach[0] - 1).max(0)
        # A one-hot product, because the gradient of a gather would scatter every score into 32 entries.
        clipped = jnp.clip(offsets, reach[0], reach[-1])[..., None]
        bias = product("qkb,hb->hqk", ((clipped >= low) & (clipped <= high)).astype(jnp.float32), table)
        # Without the barrier, XLA on a CPU sums every layer's gradient inside that product, slowly.
        return jax.lax.optimization_barrier(bias)

    def _buckets(self, offsets: Int[np.ndarray, " offset"]) -> Int[np.ndarray, " offset"]:
        count = self.arch.buckets // 2 if self.bidirectional else self.arch.buckets
        distance = np.abs(offsets) if self.bidirectional else np.maximum(-offsets, 0)
        exact = count // 2
        share = np.log(np.maximum(distance, exact) / exact) / np.log(self.arch.max_distance / exact)
        far = np.minimum(exact + (share * (count - exact) + 1e-9).astype(int), count - 1)
        return np.where(distance < exact, distance, far) + count * (self.bidirectional & (offsets > 0))


class Attention(nn.Module):
    """What self- and cross-attention share."""

    arch: Architecture
    dtype: DTypeLike

    def split(
        self, x: Float[Array, "row token fused"], folding: Folding | None
    ) -> list[Float[Array, "row head token depth"]]:
        """Split a fused projection into its parts, and each part into heads."""
        x = fold(x, folding)
        parts = jnp.split(x, x.shape[-1] // self.arch.inner, axis=-1)
        return [part.reshape(*x.shape[:2], self.arch.heads, -1).swapaxes(1, 2) for part in parts]

    def attend(
        self, queries: Float[Array, "row head query depth"], memory: KeysValues, view: View, dropout: Dropout
    ) -> Float[Array, "row query inner"]:
        scores = trained_product("rhqd,rhkd->rhqk", queries, memory.keys, jnp.float32)
        if self.arch.style == "bert":
            scores *= self.arch.head_width**-0.5
        if view.bias is not None:
            scores += view.bias
        weights = jax.nn.softmax(jnp.where(view.visible[:, None], scores, MASKED))
        if dropout.keys is not None:
            dropout = replace(dropout, keys=fold(dropout.keys, view.folding))
        weights = dropout.attention(weights, view.positions, "/".join(self.path))
        mixed = product("rhqk,rhkd->rhqd", weights.astype(self.dtype), memory.values).swapaxes(1, 2)
        return unfold(mixed.reshape(*mixed.shape[:2], -1), view.folding)


class SelfAttention(Attention):
    def setup(self) -> None:
        self.query_key_value = Dense(self.arch, self.dtype, 3 * self.arch.inner, queries=self.arch.inner)
        self.out = Dense(self.arch, self.dtype, self.arch.width)

    def __call__(
        self,
        x: Float[Array, "row token width"],
        view: View,
        dropout: Dropout,
        cache: KeysValues | None,
        start: Int[Array, ""] | int,
    ) -> tuple[Float[Array, "row token width"], KeysValues]:
        """With a cache, the tokens' keys and values are written into it from `start`, and it is attended."""
        queries, keys, values = self.split(self.query_key_value(x), view.folding)
        memory = KeysValues(keys, values)
        if cache is not None:
            write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=2)
            memory = jax.tree.map(write, cache, memory)
        return self.out(self.attend(queries, memory, view, dropout)), memory


class CrossAttention(Attention):
    def setup(self) -> None:
        self.query = Dense(self.arch, self.dtype, self.arch.inner, queries=self.arch.inner)
        self.key_value = Dense(self.arch, self.dtype, 2 * self.arch.inner)
        self.out = Dense(self.arch, self.dtype, self.arch.width)

    def remember(self, encoded: Float[Array, "row source width"], folding: Folding | None) -> KeysValues:
        return KeysValues(*self.split(self.key_value(encoded), folding))

    def __call__(
        self, x: Float[Array, "row token width"], memory: KeysValues, view: View, dropout: Dropout
    ) -> Float[Array, "row token width"]:
        return self.out(self.attend(self.split(self.query(x), view.folding)[0], memory, view, dropout))


class FeedForward(nn.Module):
    arch: Architecture
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Float[Array, "row token width"], dropout: Dropout) -> Float[Array, "row token width"]:
        arch = self.arch
        hidden = ACTIVATIONS[arch.activation](Dense(arch, self.dtype, arch.hidden, name="up")(x))
        if arch.gated:
            hidden *= Dense(arch, self.dtype, arch.hidden, name="linear")(x)
        if arch.style == "t5":
            hidden = dropout.features(hidden, "/".join(self.path))
        return Dense(arch, self.dtype, arch.width, name="down")(hidden)


class Residual(nn.Module):
    """The norm, dropout and skip connection round one sublayer."""

    arch: Architecture

    def setup(self) -> None:
        self.norm = norm(self.arch)

    def enter(self, x: Float[Array, "row token width"]) -> Float[Array, "row token width"]:
        return self.norm(x) if self.arch.style == "t5" else x

    def leave(
        self, x: Float[Array, "row token width"], change: Float[Array, "row token width"], dropout: Dropout
    ) -> Float[Array, "row token width"]:
        x += dropout.features(change.astype(jnp.float32), "/".join(self.path))
        return x if self.arch.style == "t5" else self.norm(x)
