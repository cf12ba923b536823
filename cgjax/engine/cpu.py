"""Small operations in the form that XLA runs fastest on a CPU. On any other device they are the plain ones."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

T = TypeVar("T")
FOLDS, SMALLEST_FOLDED = 16, 2**14


@jax.jit
def stored(arrays: T) -> T:
    """Return the arrays unchanged, and have a CPU compute them once and keep them.

    Otherwise XLA repeats their computation inside each kernel that reads them. Those kernels then cannot be
    vectorised, and each layer's differ from the last one's, so every one of them has to be compiled.
    """
    return jax.lax.platform_dependent(arrays, cpu=jax.lax.optimization_barrier, default=lambda same: same)


@jax.jit
def sum_of_tokens(x: Float[Array, "token feature"]) -> Float[Array, " feature"]:
    """Return `x.sum(0)`. A CPU takes it as a product with ones, which is ten times as fast."""

    def as_product(x: Array) -> Array:
        return jnp.matmul(*stored((jnp.ones(len(x), x.dtype), x)), preferred_element_type=jnp.float32).astype(x.dtype)

    return stored(jax.lax.platform_dependent(x, cpu=as_product, default=lambda x: x.sum(0)))


@jax.jit
def mean_of_features(x: Float[Array, "token feature"]) -> Float[Array, "token 1"]:
    """Return the mean of each token's features. A CPU takes it as a product too."""

    def as_product(x: Array) -> Array:
        return jnp.matmul(*stored((x, jnp.full(x.shape[1], 1 / x.shape[1], x.dtype))))

    return stored(jax.lax.platform_dependent(x, cpu=as_product, default=lambda x: x.mean(1)))[:, None]


@jax.jit
def sum_of_squares(x: Float[Array, "..."]) -> Float[Array, ""]:
    """A CPU adds arrays with vector instructions, but sums one without. So it first adds up slices of a large one."""

    def plain(x: Array) -> Array:
        return jnp.square(x).sum()

    def folded(x: Array) -> Array:
        return stored(sum(map(jnp.square, jnp.split(x.ravel(), FOLDS)), jnp.zeros((), x.dtype))).sum()

    if x.size < SMALLEST_FOLDED or x.size % FOLDS:
        return plain(x)
    return jax.lax.platform_dependent(x, cpu=folded, default=plain)


@jax.custom_vjp
def add_bias(x: Float[Array, "token feature"], bias: Float[Array, " feature"]) -> Float[Array, "token feature"]:
    """Return `x + bias`, with `sum_of_tokens` for the bias's gradient."""
    return x + bias


def _bias_backward(_: None, cotangent: Array) -> tuple[Array, Array]:
    cotangent = stored(cotangent)
    return cotangent, sum_of_tokens(cotangent)


add_bias.defvjp(lambda x, bias: (x + bias, None), _bias_backward)
