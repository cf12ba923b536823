"""The RMS norm and the layer norm, with their backward passes written out."""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cgjax.engine.cpu import materialize
from cgjax.models.kernels.platform import current_platform

MIN_SCALE = 1e-18
"""Stands in for a scale of zero, from whose output the input could not be recovered."""


class Unscaled(NamedTuple):
    """A norm's output is `values * factor`. A dense layer can multiply by the factor after its matmul."""

    values: Float[Array, "*token width"]
    factor: Float[Array, "*token 1"]
    """It takes no gradient: the norm's backward pass accounts for it, given the gradient of `values`."""


Normed: TypeAlias = Float[Array, "*token width"] | Unscaled
"""What a dense layer takes."""


def count_features(x: Normed) -> int:
    return (x.values if isinstance(x, Unscaled) else x).shape[-1]


class RMSNorm(nn.Module):
    """T5's norm, in float32, rounded to `dtype`. Its backward pass reads that output, not the residual stream."""

    epsilon: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*token width"], *, for_dense: bool = False) -> Normed:
        """If the output is `for_dense` layers alone, an accelerator leaves it `Unscaled`, and so reads `x` once."""
        unscaled = for_dense and self.dtype != jnp.float32 and current_platform().stores_bf16
        scale = self.param("scale", nn.initializers.ones, (x.shape[-1],))
        y, factor = _rms_norm(x.astype(jnp.float32), scale, self.epsilon, self.dtype, unscaled)
        return Unscaled(y, jax.lax.stop_gradient(factor)) if unscaled else y


@partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _rms_norm(x: Array, scale: Array, epsilon: float, dtype: DTypeLike, unscaled: bool) -> tuple[Array, Array]:
    return _rms_forward(x, scale, epsilon, dtype, unscaled)[0]


def _rms_forward(x: Array, scale: Array, epsilon: float, dtype: DTypeLike, unscaled: bool) -> tuple[Any, Any]:
    scale = jnp.where(jnp.abs(scale) < MIN_SCALE, MIN_SCALE, scale)
    factor = jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + epsilon)
    y = x * (scale if unscaled else factor * scale)
    if y.dtype != dtype:
        # Without the barrier, XLA drops the rounding and has the backward pass read the float32 input after all.
        y = jax.lax.optimization_barrier(y.astype(dtype))
    return (y, factor), (y, scale, factor)


def _rms_backward(
    epsilon: float, dtype: DTypeLike, unscaled: bool, residuals: Any, cotangents: Any
) -> tuple[Array, Array]:
    y, scale, factor = residuals
    y, cotangent = y.astype(jnp.float32), cotangents[0].astype(jnp.float32)
    along = cotangent * y
    direct = cotangent * scale
    through_factor = y * (1 / scale) * along.mean(-1, keepdims=True)
    x_grad = direct - factor**2 * through_factor if unscaled else factor * (direct - through_factor)
    return x_grad, along.reshape(-1, len(scale)).sum(0) / scale


_rms_norm.defvjp(_rms_forward, _rms_backward)


class LayerNorm(nn.Module):
    """BERT's norm, in float32. Its backward pass takes few kernels."""

    epsilon: float

    @nn.compact
    def __call__(self, x: Float[Array, "*token width"], *, for_dense: bool = False) -> Float[Array, "*token width"]:
        """`for_dense` is as in `RMSNorm`, and changes nothing here."""
        width = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (width,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return _layer_norm(x.reshape(-1, width).astype(jnp.float32), scale, bias, self.epsilon).reshape(x.shape)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _layer_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    return _layer_forward(x, scale, bias, epsilon)[0]


def _mean(x: Float[Array, "token width"]) -> Float[Array, "token 1"]:
    return materialize(x.mean(1))[:, None]


@partial(jax.jit, static_argnums=3)
def _layer_forward(x: Array, scale: Array, bias: Array, epsilon: float) -> tuple[Array, tuple[Array, ...]]:
    x = materialize(x)
    centred = x - _mean(x)
    factor = materialize(jax.lax.rsqrt(_mean(jnp.square(centred)) + epsilon))
    normal = materialize(centred * factor)
    return materialize(normal * scale + bias), (normal, factor, scale)


@partial(jax.jit, static_argnums=0)
def _layer_backward(epsilon: float, residuals: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array, Array]:
    normal, factor, scale = residuals
    cotangent = materialize(cotangent)
    scaled = materialize(cotangent * scale)
    x_grad = materialize(factor * (scaled - _mean(scaled) - normal * _mean(scaled * normal)))
    scale_grad, bias_grad = materialize(((cotangent * normal).sum(0), cotangent.sum(0)))
    return x_grad, scale_grad, bias_grad


_layer_norm.defvjp(_layer_forward, _layer_backward)
