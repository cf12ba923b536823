"""T5's norm, with a backward pass that reads the norm's output instead of the float32 residual stream."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

LEAST_SCALE = 1e-18
"""Stands in for a scale of zero, from whose output the input could not be recovered."""


class Unscaled(NamedTuple):
    """A norm's output is `values * factor`. A dense layer can multiply by the factor after its product."""

    values: Float[Array, "*token width"]
    factor: Float[Array, "*token 1"]
    """It takes no gradient: the norm's backward pass accounts for it, given the gradient of `values`."""


class RMSNorm(nn.Module):
    """An RMS norm that computes in float32, and rounds its output to `dtype`."""

    epsilon: float
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*token width"], *, unscaled: bool = False) -> Array | Unscaled:
        """With `unscaled`, one pass over `x` is enough, since no value has to wait for the token's factor."""
        scale = self.param("scale", nn.initializers.ones, (x.shape[-1],))
        y, factor = _normalize(x.astype(jnp.float32), scale, self.epsilon, self.dtype, unscaled)
        return Unscaled(y, jax.lax.stop_gradient(factor)) if unscaled else y


@partial(jax.custom_vjp, nondiff_argnums=(2, 3, 4))
def _normalize(x: Array, scale: Array, epsilon: float, dtype: DTypeLike, unscaled: bool) -> tuple[Array, Array]:
    return _forward(x, scale, epsilon, dtype, unscaled)[0]


def _forward(x: Array, scale: Array, epsilon: float, dtype: DTypeLike, unscaled: bool) -> tuple[Any, Any]:
    scale = jnp.where(jnp.abs(scale) < LEAST_SCALE, LEAST_SCALE, scale)
    factor = jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + epsilon)
    y = x * (scale if unscaled else factor * scale)
    if y.dtype != dtype:
        # Without the barrier, XLA drops the rounding and has the backward pass read the float32 input after all.
        y = jax.lax.optimization_barrier(y.astype(dtype))
    return (y, factor), (y, scale, factor)


def _backward(epsilon: float, dtype: DTypeLike, unscaled: bool, kept: Any, cotangents: Any) -> tuple[Array, Array]:
    y, scale, factor = kept
    y, cotangent = y.astype(jnp.float32), cotangents[0].astype(jnp.float32)
    along = cotangent * y
    direct, through_factor = cotangent * scale, y * (1 / scale) * along.mean(-1, keepdims=True)
    x_gradient = direct - factor**2 * through_factor if unscaled else factor * (direct - through_factor)
    return x_gradient, along.reshape(-1, len(scale)).sum(0) / scale


_normalize.defvjp(_forward, _backward)
