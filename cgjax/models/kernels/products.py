"""Matrix products, with the precision and the backward passes that each platform runs fastest."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cgjax.engine.cpu import materialize, on_cpu


def product(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """Return an einsum of dtype `result`. Float32 inputs are never run as TF32 or bfloat16 on an accelerator."""
    if a.dtype == jnp.float32:
        return jnp.einsum(spec, a, b, precision="highest", preferred_element_type=result)
    if result is None and on_cpu():  # XLA uses a CPU's bfloat16 instructions only for a float32 result.
        return jnp.einsum(spec, a, b, precision="default", preferred_element_type=jnp.float32).astype(a.dtype)
    return jnp.einsum(spec, a, b, precision="default", preferred_element_type=result)


@partial(jax.custom_vjp, nondiff_argnums=(0, 3))
def trained_product(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """Multiply tokens `a` by a matrix of weights `b`. The gradients stay in their dtype, whatever the result's is."""
    return product(spec, a, b, result)


def _forward(spec: str, a: Array, b: Array, result: DTypeLike | None) -> tuple[Array, tuple[Array, Array]]:
    a = materialize(a)
    return product(spec, a, b, result), (a, b)


def _backward(spec: str, _: DTypeLike | None, inputs: tuple[Array, Array], cotangent: Array) -> Any:
    a, b = inputs
    cotangent = materialize(cotangent.astype(a.dtype))
    left, right, result = spec.replace("->", ",").split(",")
    of_a = product(f"{result},{right}->{left}", cotangent, b)
    return of_a, _over_tokens(a, cotangent) if left[1] == right[0] else _over_tokens(cotangent, a)


trained_product.defvjp(_forward, _backward)


def _over_tokens(a: Float[Array, "token i"], b: Float[Array, "token j"]) -> Float[Array, "i j"]:
    """Return `a.T @ b`. XLA's fast CPU kernels take no transposed left operand, so there `a` is copied."""
    return product("it,tj->ij", materialize(a.T), b) if on_cpu() else product("ti,tj->ij", a, b)
