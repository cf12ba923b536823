"""The transformer's layers, apart from attention.

Parameters, norms, softmaxes and the residual stream are float32. `dtype` is that of the matmuls.
Within a stack of layers the token axis comes before the row axis, which spares attention its transposes.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cgjax.models.architecture import Architecture
from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.activations import activate, add_residual
from cgjax.models.kernels.bf16_params import BF16_PARAMS, use_bf16_copy
from cgjax.models.kernels.matmul import linear
from cgjax.models.kernels.norms import LayerNorm, Normed, RMSNorm, count_features

Hidden: TypeAlias = Float[Array, "token row width"]
Initializer: TypeAlias = nn.initializers.Initializer
ALL_COLUMNS = slice(None)


class Component(nn.Module):
    """The fields that the transformer's parts share."""

    arch: Any
    """An `Architecture`. Dense layers and attention take a `CausalArchitecture` too."""
    dtype: DTypeLike

    @property
    def dropout_salt(self) -> str:
        """The module's path. It salts the dropout masks, so renaming a submodule changes every run's results."""
        return "/".join(self.path)


def apply_layer(
    layers: Sequence[Component], index: int, x: Hidden, mask: Any, dropout: Dropout, context: Any
) -> tuple[Hidden, Any]:
    """Return `layers[index](x, mask, dropout, context)`. The layers are alike, so JAX traces only the first.

    Each goes through the same jitted function, with its variables as an argument. Unlike `nn.scan`, that leaves the
    parameters' paths as they are. A layer that writes variables, as during `init`, is called directly.
    """
    layer = layers[index]
    if layer.is_mutable_collection("params") or layer.is_mutable_collection(BF16_PARAMS):
        return layer(x, mask, dropout, context)
    dropout = replace(dropout, layer_paths=tuple(each.dropout_salt for each in layers), layer=index)
    unbound = type(layer)(layer.arch, layer.dtype, parent=None)
    return _apply_jitted(unbound, layer.variables, x, mask, dropout, context)


@partial(jax.jit, static_argnums=0)
def _apply_jitted(layer: Component, variables: Any, x: Hidden, mask: Any, dropout: Dropout, context: Any) -> Any:
    return layer.apply(variables, x, mask, dropout, context)


def normal(std: float | np.ndarray) -> Initializer:
    return lambda key, shape, dtype=jnp.float32: jax.random.normal(key, shape, dtype) * std


def truncated_normal(std: float) -> Initializer:
    """Return an initializer of a normal distribution with this SD, which is then cut at two SDs."""
    return lambda key, shape, dtype=jnp.float32: jax.random.truncated_normal(key, -2, 2, shape, dtype) * std


def uniform(limit: float) -> Initializer:
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -limit, limit)


def table_initializer(arch: Architecture) -> Initializer:
    """Return the initializer of the embedding tables of tokens and of positions."""
    if arch.init == "small":
        return uniform(3**0.5 * arch.table_std)  # A uniform distribution's SD is its limit over the root of 3.
    return normal(arch.table_std)


class Dense(Component):
    """As `nn.Dense`, with the architecture's initializer, and with LoRA if it is one of attention's projections."""

    features: int
    use_bias: bool
    query_features: int = 0
    """How many leading outputs are attention queries. T5 starts those smaller instead of scaling scores."""
    projections: int = 0
    """How many of attention's projections it computes, side by side. Under LoRA, each has an adapter."""
    gain: float = 1.0
    """Scales its initial weights."""

    @nn.compact
    def __call__(self, x: Normed, columns: slice = ALL_COLUMNS) -> Float[Array, "*token output"]:
        """Return the outputs in `columns`. The others are not computed."""
        inputs = count_features(x)
        kernel = self.param("kernel", self._make_initializer(inputs), (inputs, self.features))
        kernel = use_bf16_copy(self, "kernel", kernel.astype(self.dtype))
        adapter = self._make_adapter(inputs, columns) if self.projections and self.arch.lora_rank else None
        bias = self.param("bias", nn.initializers.zeros, (self.features,))[columns] if self.use_bias else None
        return linear(x, kernel[:, columns], bias, adapter)

    @nn.nowrap
    def _make_initializer(self, inputs: int) -> Initializer:
        arch = self.arch
        if arch.style == "t5":
            std = np.full(self.features, inputs**-0.5, np.float32)
            std[: self.query_features] *= arch.head_width**-0.5
            return normal(std)
        draw = truncated_normal if arch.init == "small" else normal
        return draw(self.gain * arch.initial_std)

    def _make_adapter(
        self, inputs: int, columns: slice
    ) -> tuple[Float[Array, "input rank"], Float[Array, "rank output"]]:
        """Return the projections' LoRA matrices, joined. As in peft, they add nothing at first. Alpha is the rank."""
        count, rank = self.projections, self.arch.lora_rank
        down = self.param("lora_a", uniform(inputs**-0.5), (inputs, count * rank))
        up = self.param("lora_b", nn.initializers.zeros, (count, rank, self.features // count))
        return down.astype(self.dtype), block_diag(*up.astype(self.dtype))[:, columns]


def make_norm(arch: Architecture, dtype: DTypeLike = jnp.float32) -> nn.Module:
    """Return the style's norm. T5's outputs `dtype`, and BERT's float32."""
    return RMSNorm(arch.epsilon, dtype) if arch.style == "t5" else LayerNorm(arch.epsilon)


class FeedForward(Component):
    @nn.compact
    def __call__(self, x: Normed, dropout: Dropout) -> Hidden:
        arch = self.arch
        dense = partial(Dense, arch, self.dtype, use_bias=arch.has_feed_forward_biases)
        if arch.style == "bert" and not arch.drop_hidden:
            dropout = NO_DROPOUT
        hidden = dense(arch.hidden, name="up")(x)
        values = dense(arch.hidden, name="linear")(x) if arch.gated else None
        keep = dropout.feature_mask(arch.hidden, self.dropout_salt)
        hidden = activate(arch.activation, hidden, values, keep, dropout.rate)
        return dense(arch.width, name="down")(hidden)


class Residual(Component):
    """The norm, dropout and skip connection round one sublayer."""

    def setup(self) -> None:
        self.norm = make_norm(self.arch, self.dtype)

    def prepare_input(self, x: Hidden, *, for_dense: bool = False) -> Any:
        """Return the sublayer's input, which is normalized if the architecture is pre-norm.

        `for_dense` says that only dense layers read it. They may then apply the norm's factor after their matmul.
        """
        return self.norm(x, for_dense=for_dense) if self.arch.norm_place == "pre" else x

    def add_output(self, x: Hidden, output: Hidden, dropout: Dropout) -> Hidden:
        """Add the sublayer's output to the residual stream, and normalize if the architecture is post-norm."""
        x = add_residual(x, dropout.features(output.astype(jnp.float32), self.dropout_salt))
        return self.norm(x) if self.arch.norm_place == "post" else x
