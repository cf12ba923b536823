"""Matrix products, with the precision and the backward passes that each platform runs fastest."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float


def product(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """An einsum. The highest precision keeps float32 from being run as TF32 or bfloat16 on accelerators."""
    precision = "highest" if a.dtype == jnp.float32 else None
    return jnp.einsum(spec, a, b, precision=precision, preferred_element_type=result)


@partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def trained_product(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """A product whose gradients stay in the inputs' dtype, whatever the result's is."""
    return product(spec, a, b, result)


def _forward(spec: str, a: Array, b: Array, result: DTypeLike | None) -> tuple[Array, tuple[Array, Array]]:
    return product(spec, a, b, result), (a, b)


def _backward(spec: str, _: DTypeLike | None, inputs: tuple[Array, Array], cotangent: Array) -> Any:
    a, b = inputs
    cotangent = cotangent.astype(a.dtype)
    gradients = jax.vjp(partial(product, spec), a, b)[1](cotangent)
    if b.ndim > 2:
        return gradients
    # `b` is a matrix of weights, and `a` has a row a token.
    inputs_first = spec[1] == spec[3]
    return gradients[0], _over_tokens(a, cotangent) if inputs_first else _over_tokens(cotangent, a)


trained_product.defvjp(_forward, _backward)


def _over_tokens(a: Float[Array, "token i"], b: Float[Array, "token j"]) -> Float[Array, "i j"]:
    """`a.T @ b`. XLA's fast CPU kernels take no transposed left operand, so there the narrower one is copied."""

    def copying(a: Array, b: Array) -> Array:
        if a.shape[1] > b.shape[1]:
            return jax.lax.optimization_barrier(copying(b, a)).T
        return product("it,tj->ij", jax.lax.optimization_barrier(a.T), b)

    return jax.lax.platform_dependent(a, b, cpu=copying, default=partial(product, "ti,tj->ij"))
