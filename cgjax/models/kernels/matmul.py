"""Matrix multiplication, with the precision and the backward passes that each platform runs fastest."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cgjax.engine.cpu import add_bias, materialize
from cgjax.models.kernels.norms import Normed, Unscaled
from cgjax.models.kernels.platform import current_platform


def matmul(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """Return an einsum of dtype `result`. Float32 inputs are never run as TF32 or bfloat16 on an accelerator."""
    if a.dtype == jnp.float32:
        return jnp.einsum(spec, a, b, precision="highest", preferred_element_type=result)
    if result is None and not current_platform().stores_bf16:
        return jnp.einsum(spec, a, b, precision="default", preferred_element_type=jnp.float32).astype(a.dtype)
    return jnp.einsum(spec, a, b, precision="default", preferred_element_type=result)


def linear(
    x: Normed,
    kernel: Float[Array, "input output"],
    bias: Float[Array, " output"] | None = None,
    adapter: tuple[Float[Array, "input rank"], Float[Array, "rank output"]] | None = None,
) -> Float[Array, "*token output"]:
    """Return `x @ (kernel + down @ up) + bias`, in the kernel's dtype. The `adapter` is LoRA's `down` and `up`."""
    x, norm_factor = x if isinstance(x, Unscaled) else (x, None)
    flat = x.reshape(-1, x.shape[-1]).astype(kernel.dtype)
    y = matmul_weights("ti,io->to", flat, kernel)
    if adapter is not None:
        down, up = adapter
        y += matmul_weights("ti,io->to", matmul_weights("ti,io->to", flat, down), up)
    if norm_factor is not None:
        y = (y * norm_factor.reshape(-1, 1)).astype(kernel.dtype)
    if bias is not None:
        y = add_bias(y, bias.astype(kernel.dtype))
    return y.reshape(*x.shape[:-1], -1)


@partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def matmul_weights(spec: str, x: Array, weights: Array, result: DTypeLike | None = None) -> Array:
    """Multiply a matrix of tokens by one of weights. The gradients stay in their dtype, whatever the result's is."""
    return matmul(spec, x, weights, result)


def _forward(spec: str, x: Array, weights: Array, result: DTypeLike | None) -> tuple[Array, tuple[Array, Array]]:
    x = materialize(x)
    return matmul(spec, x, weights, result), (x, weights)


def _backward(spec: str, _: DTypeLike | None, residuals: tuple[Array, Array], cotangent: Array) -> Any:
    x, weights = residuals
    cotangent = materialize(cotangent.astype(x.dtype))
    x_axes, weight_axes, result_axes = spec.replace("->", ",").split(",")
    x_grad = matmul(f"{result_axes},{weight_axes}->{x_axes}", cotangent, weights)
    inputs_come_first = x_axes[1] == weight_axes[0]
    return x_grad, sum_over_tokens(x, cotangent) if inputs_come_first else sum_over_tokens(cotangent, x)


matmul_weights.defvjp(_forward, _backward)


def sum_over_tokens(a: Float[Array, "token i"], b: Float[Array, "token j"]) -> Float[Array, "i j"]:
    """Return `a.T @ b`."""
    if current_platform().transposes_operands:
        return matmul("ti,tj->ij", a, b)
    return matmul("it,tj->ij", materialize(a.T), b)
