"""The transformer's layers.

Parameters, norms, softmaxes and the residual stream are float32. `dtype` is that of the matrix products.
Within a stack of layers the token axis comes before the row axis, which spares attention its transposes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from cgjax.engine.cpu import add_bias, materialize, on_cpu
from cgjax.models.architecture import Architecture
from cgjax.models.dropout import Dropout
from cgjax.models.kernels import attention, cpu_attention
from cgjax.models.kernels.activations import ACTIVATIONS, BITS, dropped_relu
from cgjax.models.kernels.norms import LayerNorm, RMSNorm, Unscaled
from cgjax.models.kernels.products import product, trained_product
from cgjax.models.kernels.rounded import ROUNDED, rounded_copy
from cgjax.models.packed_tokens import PadIndices, pad, unpad
from cgjax.models.positions import rotated

Hidden: TypeAlias = Float[Array, "token row width"]
Position: TypeAlias = Int[Array, ""] | int
RELATIVE_GAIN = 16
"""A bias must reach several units to matter, and Adam moves a parameter by only its learning rate in each update."""


class Component(nn.Module):
    """The fields that the transformer's parts share."""

    arch: Any
    """An `Architecture`. A dense layer takes a `CausalArchitecture` too."""
    dtype: DTypeLike


def apply_layer(layers: Sequence[Component], index: int, x: Hidden, mask: Any, dropout: Dropout, *rest: Any) -> Any:
    """Return `layers[index](x, mask, dropout, *rest)`. The layers are alike, so JAX traces only the first of them."""
    layer = layers[index]
    if layer.is_mutable_collection("params") or layer.is_mutable_collection(ROUNDED):
        return layer(x, mask, dropout, *rest)
    dropout = replace(dropout, layer_paths=tuple("/".join(each.path) for each in layers), layer=index)
    return _apply(type(layer)(layer.arch, layer.dtype, parent=None), layer.variables, x, mask, dropout, *rest)


@partial(jax.jit, static_argnums=0)
def _apply(layer: Component, variables: Any, *arguments: Any) -> Any:
    return layer.apply(variables, *arguments)


class KeysValues(NamedTuple):
    keys: Float[Array, "row head key depth"]
    values: Float[Array, "row head key depth"]


class AttentionMask(NamedTuple):
    """What each query may attend to."""

    visible: Bool[Array, "#row query key"]
    positions: Int[Array, "#row key"]
    bias: Float[Array, "head query key"] | None = None
    pad_indices: PadIndices | None = None
    """How to pad the queries, if they are unpadded."""
    angles: Float[Array, "query row half"] | None = None
    """By which to rotate the queries, and their own keys."""


def initializer(arch: Any, t5_std: float | np.ndarray, gain: float = 1.0) -> nn.initializers.Initializer:
    """Return a normal initializer. T5 scales it to each layer, and the other styles use one size throughout."""
    std = t5_std if arch.initial_std is None else gain * arch.initial_std
    return lambda key, shape, dtype=jnp.float32: jax.random.normal(key, shape, dtype) * std


def uniform(fan_in: int) -> nn.initializers.Initializer:
    """Return PyTorch's initializer for a layer with this many inputs."""
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -(fan_in**-0.5), fan_in**-0.5)


class Dense(Component):
    features: int
    queries: int = 0
    """How many leading outputs are attention queries. T5 starts those smaller instead of scaling scores."""
    projections: int = 0
    """How many of attention's projections it computes, side by side. Under LoRA, each has an adapter."""
    gain: float = 1.0
    """Scales its initial weights."""

    @nn.compact
    def __call__(self, x: Float[Array, "*batch input"] | Unscaled) -> Float[Array, "*batch output"]:
        x, factor = x if isinstance(x, Unscaled) else (x, None)
        std = np.full(self.features, x.shape[-1] ** -0.5, np.float32)
        std[: self.queries] *= self.arch.head_width**-0.5
        kernel = self.param("kernel", initializer(self.arch, std, self.gain), (x.shape[-1], self.features))
        flat = x.reshape(-1, x.shape[-1]).astype(self.dtype)
        y = trained_product("ti,io->to", flat, rounded_copy(self, "kernel", kernel.astype(self.dtype)))
        if self.projections and self.arch.lora_rank:
            y += self._adapters(flat)
        if factor is not None:
            y = (y * factor.reshape(-1, 1)).astype(self.dtype)
        if self.arch.has_biases:
            y = add_bias(y, self.param("bias", nn.initializers.zeros, (self.features,)).astype(self.dtype))
        return y.reshape(*x.shape[:-1], self.features)

    def _adapters(self, x: Float[Array, "token input"]) -> Float[Array, "token output"]:
        """They start as peft's do, and so add nothing. Alpha equals the rank, so nothing scales them."""
        count, rank = self.projections, self.arch.lora_rank
        down = self.param("lora_a", uniform(x.shape[-1]), (x.shape[-1], count * rank))
        up = self.param("lora_b", nn.initializers.zeros, (count, rank, self.features // count))
        low = trained_product("ti,io->to", x, down.astype(self.dtype))
        return trained_product("ti,io->to", low, block_diag(*up.astype(self.dtype)))


def norm(arch: Architecture, dtype: DTypeLike = jnp.float32) -> nn.Module:
    """Return the style's norm. T5's outputs `dtype`. BERT's outputs the residual stream, which is float32."""
    if arch.style == "t5":
        return RMSNorm(arch.epsilon, dtype)
    return LayerNorm(arch.epsilon)


class RelativeBias(nn.Module):
    """T5's learned bias for each bucket of the offset between a key and a query."""

    arch: Architecture
    bidirectional: bool

    @nn.compact
    def __call__(self, offsets: Int[Array, "query key"]) -> Float[Array, "head query key"]:
        arch = self.arch
        table = self.param("table", initializer(arch, arch.width**-0.5), (arch.heads, arch.buckets))
        if arch.style == "bert":
            table = table * RELATIVE_GAIN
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


@partial(jax.jit, static_argnums=(1, 2))
def _attend(operands: attention.Operands, rate: float, scale: float) -> Array:
    """`attention.attend`, in the form that suits the device."""
    kernel = cpu_attention if on_cpu() else attention
    return kernel.attend(operands, rate, scale)


def by_head(x: Float[Array, "token row fused"], heads: int) -> KeysValues:
    """Split a fused projection into keys and values, and each into heads."""
    return KeysValues(*(part.reshape(*x.shape[:2], heads, -1).transpose(1, 2, 0, 3) for part in jnp.split(x, 2, -1)))


def written(cache: KeysValues, new: KeysValues, start: Position) -> KeysValues:
    """Return the cache with these keys and values from position `start`."""
    return jax.tree.map(partial(jax.lax.dynamic_update_slice_in_dim, start_index=start, axis=2), cache, new)


class Attention(Component):
    """The base of self-attention and cross-attention."""

    def attend(
        self, queries: Float[Array, "query row inner"], memory: KeysValues, mask: AttentionMask, dropout: Dropout
    ) -> Float[Array, "token row inner"]:
        if dropout.keys is not None:
            dropout = replace(dropout, keys=pad(dropout.keys, mask.pad_indices).T)
        keep = dropout.attention_mask(self.arch.heads, mask.positions, "/".join(self.path))
        scale = 1.0 if self.arch.style == "t5" else self.arch.head_width**-0.5
        operands = attention.Operands(queries.reshape(-1, self.arch.inner), *memory, mask.bias, mask.visible, keep)
        return unpad(_attend(operands, dropout.rate, scale).reshape(queries.shape), mask.pad_indices)


class SelfAttention(Attention):
    def setup(self) -> None:
        self.query_key_value = Dense(self.arch, self.dtype, 3 * self.arch.inner, queries=self.arch.inner, projections=3)
        self.out = Dense(self.arch, self.dtype, self.arch.width, projections=1)

    def __call__(
        self,
        x: Hidden | Unscaled,
        mask: AttentionMask,
        dropout: Dropout,
        cache: KeysValues | None,
        start: Position,
    ) -> tuple[Hidden, KeysValues]:
        """With a cache, the tokens' keys and values are written into it from `start`, and it is attended."""
        queries, keys_values = jnp.split(pad(self.query_key_value(x), mask.pad_indices), [self.arch.inner], -1)
        if mask.angles is not None:
            keys, values = jnp.split(keys_values, 2, -1)
            queries, keys_values = (
                rotated(queries, mask.angles),
                jnp.concat([rotated(keys, mask.angles), values], axis=-1),
            )
        memory = by_head(keys_values, self.arch.heads)
        if cache is not None:
            memory = written(cache, memory, start)
        return self.out(self.attend(queries, memory, mask, dropout)), memory


class CrossAttention(Attention):
    def setup(self) -> None:
        self.query = Dense(self.arch, self.dtype, self.arch.inner, queries=self.arch.inner, projections=1)
        self.key_value = Dense(self.arch, self.dtype, 2 * self.arch.inner, projections=2)
        self.out = Dense(self.arch, self.dtype, self.arch.width, projections=1)

    def remember(self, encoded: Float[Array, "row source width"], pad_indices: PadIndices | None) -> KeysValues:
        """Return the encoded source's keys and values, which every decoding step reuses."""
        return by_head(pad(self.key_value(encoded.swapaxes(0, 1)), pad_indices), self.arch.heads)

    def __call__(self, x: Hidden, memory: KeysValues, mask: AttentionMask, dropout: Dropout) -> Hidden:
        return self.out(self.attend(pad(self.query(x), mask.pad_indices), memory, mask, dropout))


class FeedForward(Component):
    @nn.compact
    def __call__(self, x: Hidden | Unscaled, dropout: Dropout) -> Hidden:
        arch, site = self.arch, "/".join(self.path)
        hidden = Dense(arch, self.dtype, arch.hidden, name="up")(x)
        down = Dense(arch, self.dtype, arch.width, name="down")
        keep = dropout.feature_mask(arch.hidden, site) if arch.style == "t5" else None
        plain_relu = arch.activation == "relu" and not arch.gated
        if keep is not None and plain_relu and arch.hidden % BITS == 0 and hidden.dtype != jnp.float32 and not on_cpu():
            return down(dropped_relu(hidden, keep, dropout.rate))
        hidden = ACTIVATIONS[arch.activation](hidden)
        if arch.gated:
            hidden *= Dense(arch, self.dtype, arch.hidden, name="linear")(x)
        return down(hidden if keep is None else dropout.features(hidden, site))


class Residual(Component):
    """The norm, dropout and skip connection round one sublayer."""

    def setup(self) -> None:
        self.norm = norm(self.arch, self.dtype)

    def enter(self, x: Hidden, *, unscaled: bool = False) -> Any:
        """Return the sublayer's input. With `unscaled`, it may be `Unscaled`, if that moves fewer bytes."""
        if self.arch.style != "t5":
            return x
        return self.norm(x, unscaled=unscaled and self.dtype != jnp.float32 and not on_cpu())

    def leave(self, x: Hidden, change: Hidden, dropout: Dropout) -> Hidden:
        """Add the sublayer's output, `change`, to the residual stream."""
        x = materialize(x + dropout.features(change.astype(jnp.float32), "/".join(self.path)))
        return x if self.arch.style == "t5" else self.norm(x)
