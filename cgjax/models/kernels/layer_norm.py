"""BERT's norm, with its backward pass written out so that it takes few kernels."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cgjax.models.kernels.cpu import mean_of_features, stored, sum_of_tokens


class LayerNorm(nn.Module):
    """A layer norm that computes in float32."""

    epsilon: float

    @nn.compact
    def __call__(self, x: Float[Array, "*token width"]) -> Float[Array, "*token width"]:
        width = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (width,))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return _normalize(x.reshape(-1, width).astype(jnp.float32), scale, bias, self.epsilon).reshape(x.shape)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _normalize(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    return _forward(x, scale, bias, epsilon)[0]


@partial(jax.jit, static_argnums=3)
def _forward(x: Array, scale: Array, bias: Array, epsilon: float) -> tuple[Array, tuple[Array, ...]]:
    x = stored(x)
    centred = x - mean_of_features(x)
    factor = stored(jax.lax.rsqrt(mean_of_features(jnp.square(centred)) + epsilon))
    normal = stored(centred * factor)
    return stored(normal * scale + bias), (normal, factor, scale)


@partial(jax.jit, static_argnums=0)
def _backward(epsilon: float, kept: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array, Array]:
    normal, factor, scale = kept
    cotangent = stored(cotangent)
    scaled = stored(cotangent * scale)
    of_x = factor * (scaled - mean_of_features(scaled) - normal * mean_of_features(scaled * normal))
    return stored(of_x), sum_of_tokens(cotangent * normal), sum_of_tokens(cotangent)


_normalize.defvjp(_forward, _backward)
