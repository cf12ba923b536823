"""Attention over packed rows. In bfloat16 its backward pass is written out, so that little passes through memory.

Queries and results stay as the dense layers write and read them: a matrix with a line for each token, and the
heads side by side. Its lines run through the rows first, so one stride steps through every row and head, and the
matrix products need no transposed copy.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from cgjax.models.kernels.products import product

MASKED = -1e30
DROPPED = -(2.0**-50)
"""What a dropped weight is multiplied by. It adds nothing to a sum, as zero would, but the backward pass can read
both the mask and the softmax from the one array of weights."""


class Operands(NamedTuple):
    queries: Float[Array, "query*row head*depth"]
    keys: Float[Array, "row head key depth"]
    values: Float[Array, "row head key depth"]
    bias: Float[Array, "*row head query key"] | None
    visible: Bool[Any, "#row query key"]
    keep: Bool[Array, "row head query key"] | None
    """The mask of a dropout of the weights."""


def attend(operands: Operands, rate: float, scale: float) -> Float[Array, "query*row head*depth"]:
    """Return `softmax(scale * queries @ keys.T + bias) @ values`, over the visible keys, with dropout at `rate`.

    The scores and the softmax are float32.
    """
    queries, keys, values, bias, visible, keep = operands
    if queries.dtype != jnp.float32:
        return _rounded(operands, rate, scale)
    # In float32 there is no smaller array to keep, so the plain formula does as well.
    rows, heads, _, depth = keys.shape
    scores = scale * product("rhqd,rhkd->rhqk", queries.reshape(-1, rows, heads, depth).transpose(1, 2, 0, 3), keys)
    weights = jax.nn.softmax(jnp.where(visible[:, None], scores if bias is None else scores + bias, MASKED))
    if keep is not None:
        weights = jnp.where(keep, weights * (1 / (1 - rate)), 0)
    return product("rhqk,rhkd->rhqd", weights, values).transpose(2, 0, 1, 3).reshape(queries.shape)


def bias_gradient(bias: Array, of_scores: Float[Array, "row head query key"]) -> Array:
    """Return the gradient of a bias that each row has to itself, or that all share."""
    return of_scores.astype(jnp.float32) if bias.ndim == 4 else of_scores.sum(0, dtype=jnp.float32)


def _forward(operands: Operands, rate: float, scale: float) -> tuple[Array, tuple[Array | None, ...]]:
    """Attention in bfloat16, whose backward pass needs only the rounded weights."""
    queries, keys, values, bias, visible, keep = operands
    scores = scale * _by_head("qnd,nkd->nqk", queries, keys, jnp.float32)
    # With the bias added first, XLA would copy it out to the scores' size, to add it within their product.
    scores = jnp.where(visible[:, None], scores, MASKED)
    weights = jax.nn.softmax(scores if bias is None else scores + bias)
    if keep is not None:
        weights *= jnp.where(keep, 1 / (1 - rate), DROPPED)
    # The barriers keep XLA from storing a float32 copy of what has been rounded.
    weights = jax.lax.optimization_barrier(weights.astype(values.dtype))
    return _by_head("nqk,nkd->qnd", weights, values), (queries, keys, values, bias, keep, weights)


def _backward(rate: float, scale: float, kept: tuple[Any, ...], cotangent: Array) -> tuple[Any]:
    queries, keys, values, bias, keep, weights = kept
    softmax = used = weights.astype(jnp.float32)
    if keep is not None:
        softmax, used = used * jnp.where(used > 0, 1 - rate, 1 / DROPPED), jnp.maximum(used, 0)
    pull = used * _by_head("qnd,nkd->nqk", cotangent, values)
    # After rounding, the softmax does not quite sum to 1. Dividing by its sum keeps a query's gradients summing to 0.
    of_scores = pull - softmax / softmax.sum(-1, keepdims=True) * pull.sum(-1, keepdims=True)
    of_scores = jax.lax.optimization_barrier((scale * of_scores).astype(keys.dtype))
    of_queries, of_keys = _by_head("nqk,nkd->qnd", of_scores, keys), _by_head("nqk,qnd->nkd", of_scores, queries)
    of_bias = None if bias is None else bias_gradient(bias, of_scores) / scale
    return (Operands(of_queries, of_keys, _by_head("nqk,qnd->nkd", weights, cotangent), of_bias, None, None),)


_rounded = jax.custom_vjp(lambda *arguments: _forward(*arguments)[0], nondiff_argnums=(1, 2))
_rounded.defvjp(_forward, _backward)


def _by_head(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """A product for each row and head, which `spec` together calls `n`.

    An array that `spec` calls `qnd` has the queries' shape. Any other starts with a row axis and a head axis.
    """

    @jax.custom_batching.custom_vmap
    def multiply(a: Array, b: Array) -> Array:
        rows, heads = (a if a.ndim == 4 else b).shape[:2]
        a, b = (
            x.reshape(rows * heads, *x.shape[2:]) if x.ndim == 4 else x.reshape(len(x) // rows, rows * heads, -1)
            for x in (a, b)
        )
        c = product(spec, a, b, result)
        return c.reshape(len(c) * rows, -1) if spec.endswith("qnd") else c.reshape(rows, heads, *c.shape[1:])

    @multiply.def_vmap
    def as_more_heads(lanes: int, batched: list[bool], *operands: Array) -> tuple[Array, Any]:
        """`vmap` would put the lanes first, where no single stride could step through lanes, rows and heads."""
        stacked = (
            x if has else jnp.broadcast_to(x, (lanes, *x.shape)) for x, has in zip(operands, batched, strict=True)
        )
        c = multiply(*(jax.lax.collapse(x.swapaxes(0, 1), 1, 3) for x in stacked))
        return c.reshape(len(c), lanes, -1, *c.shape[2:]).swapaxes(0, 1), True

    return multiply(a, b)
