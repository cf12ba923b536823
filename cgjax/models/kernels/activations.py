"""Elementwise steps: the activation with its gate and its dropout, and the residual sum."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from cgjax.engine.cpu import materialize
from cgjax.models.kernels.platform import current_platform

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_new": partial(nn.gelu, approximate=True),
    "silu": nn.silu,
}
BITS = 32
"""In each word of the mask that `dropped_relu` keeps."""


def activate(
    name: str,
    x: Float[Array, "*shape"],
    linear: Float[Array, "*shape"] | None = None,
    keep: Bool[Array, "*shape"] | None = None,
    rate: float = 0.0,
) -> Float[Array, "*shape"]:
    """Return the activation of `x`, times `linear` if it is gated, and with dropout if there is a mask to `keep`."""
    fits_bits = name == "relu" and linear is None and x.shape[-1] % BITS == 0
    if keep is not None and fits_bits and x.dtype != jnp.float32 and current_platform().stores_bf16:
        return dropped_relu(x, keep, rate)
    x = ACTIVATIONS[name](x)
    if linear is not None:
        x *= linear
    return x if keep is None else _drop(x, keep, rate)


def add_residual(x: Float[Array, "*shape"], change: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return `x + change`. A CPU stores the sum, which it would otherwise recompute in every later layer."""
    return materialize(x + change)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def dropped_relu(x: Float[Array, "*shape"], keep: Bool[Array, "*shape"], rate: float) -> Float[Array, "*shape"]:
    """Return the dropout of `relu(x)`. The backward pass reads one bit for each entry, and not `x`.

    The last axis must be a multiple of `BITS` long.
    """
    return _forward(x, keep, rate)[0]


def _forward(x: Array, keep: Array, rate: float) -> tuple[Array, Array]:
    passed = ~(x <= 0) & keep  # A NaN passes, as it does through ReLU.
    bits = jnp.where(passed.reshape(*x.shape[:-1], -1, BITS), 1 << jnp.arange(BITS, dtype=jnp.uint32), 0).sum(-1)
    return _drop(x, passed, rate), bits


def _backward(rate: float, bits: Array, cotangent: Array) -> tuple[Array, None]:
    passed = ((bits[..., None] >> jnp.arange(BITS, dtype=jnp.uint32)) & 1).reshape(cotangent.shape) > 0
    return _drop(cotangent, passed, rate), None


dropped_relu.defvjp(_forward, _backward)


def _drop(x: Array, passed: Array, rate: float) -> Array:
    return jnp.where(passed, x.astype(jnp.float32) * (1 / (1 - rate)), 0).astype(x.dtype)
