"""Attention over packed rows, in three forms that compute the same.

Queries and results stay as the dense layers write and read them: a matrix with a line for each token, and the
heads side by side. Its lines run through the rows first, so one stride steps through every row and head, and an
accelerator's matmuls need no transposed copy.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from cgjax.engine.cpu import materialize
from cgjax.models.kernels.matmul import matmul
from cgjax.models.kernels.platform import current_platform

MASKED = -1e30
DROPPED = -(2.0**-50)
"""What a dropped weight is multiplied by in bfloat16. It adds nothing to a sum, as zero would, but the backward pass
can read both the mask and the softmax from the one array of weights."""


class Operands(NamedTuple):
    queries: Float[Array, "query*row head*depth"]
    keys: Float[Array, "row head key depth"]
    values: Float[Array, "row head key depth"]
    bias: Float[Array, "*row head query key"] | None
    visible: Bool[Any, "#row query key"]
    keep: Bool[Array, "row head query key"] | None
    """The mask of a dropout of the weights."""


@partial(jax.jit, static_argnums=(1, 2))
def attend(operands: Operands, rate: float, scale: float) -> Float[Array, "query*row head*depth"]:
    """Return `softmax(scale * queries @ keys.T + bias) @ values`, over the visible keys, with dropout at `rate`.

    The scores and the softmax are float32.
    """
    platform = current_platform()
    if not platform.fuses_reductions:
        return _attend_unnormalized(operands, rate, scale)
    if platform.stores_bf16 and operands.queries.dtype != jnp.float32:
        return _attend_in_bf16(operands, rate, scale)
    return _attend_plainly(operands, rate, scale)


def _attend_plainly(operands: Operands, rate: float, scale: float) -> Array:
    queries, keys, values, bias, visible, keep = operands
    scores = scale * matmul("rhqd,rhkd->rhqk", _split_heads(queries, keys), keys)
    if bias is not None:
        scores += bias
    weights = jax.nn.softmax(jnp.where(visible[:, None], scores, MASKED))
    if keep is not None:
        weights = jnp.where(keep, weights * (1 / (1 - rate)), 0)
    return _merge_heads(matmul("rhqk,rhkd->rhqd", weights, values))


def _split_heads(x: Float[Array, "query*row head*depth"], keys: Array) -> Float[Array, "row head query depth"]:
    rows, heads, _, depth = keys.shape
    return x.reshape(-1, rows, heads, depth).transpose(1, 2, 0, 3)


def _merge_heads(x: Float[Array, "row head query depth"]) -> Float[Array, "query*row head*depth"]:
    _, heads, _, depth = x.shape
    return x.transpose(2, 0, 1, 3).reshape(-1, heads * depth)


def _bias_grad(bias: Array, scores_grad: Float[Array, "row head query key"]) -> Array:
    """Return the gradient of a bias that each row has to itself, or that all share."""
    return scores_grad.astype(jnp.float32) if bias.ndim == 4 else scores_grad.sum(0, dtype=jnp.float32)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _attend_unnormalized(operands: Operands, rate: float, scale: float) -> Array:
    """A CPU's form. Its time goes to passes over the scores, so the softmax's sums divide the smaller arrays on either
    side instead. No matmul has a transposed left operand."""
    return _unnormalized_forward(operands, rate, scale)[0]


def _unnormalized_forward(operands: Operands, rate: float, scale: float) -> tuple[Array, tuple[Array | None, ...]]:
    queries, keys, values, bias, visible, keep = operands
    queries, keys, values, visible = materialize((_split_heads(queries, keys), keys, values, visible))
    scores = scale * _materialized_matmul("rhqd,rhkd->rhqk", queries, keys)
    if bias is not None:
        scores += bias
    scores = jnp.where(visible[:, None], scores, MASKED)
    weights = materialize(jnp.exp(scores - scores.max(-1, keepdims=True)))
    inverse_sum = materialize(1 / weights.sum(-1, keepdims=True))
    dropped = weights if keep is None else jnp.where(keep, weights * (1 / (1 - rate)), 0)
    dropped = materialize(dropped.astype(values.dtype))
    mixed = _materialized_matmul("rhqk,rhkd->rhqd", dropped, values)
    residuals = queries, keys, values, bias, weights, dropped, inverse_sum, mixed
    return materialize(_merge_heads(mixed * inverse_sum).astype(values.dtype)), residuals


def _unnormalized_backward(rate: float, scale: float, residuals: tuple[Any, ...], cotangent: Array) -> tuple[Any]:
    queries, keys, values, bias, weights, dropped, inverse_sum, mixed = residuals
    dtype = values.dtype
    mixed_grad = materialize((_split_heads(materialize(cotangent), keys) * inverse_sum).astype(dtype))
    # The softmax's gradient subtracts a weighted mean over the keys, which equals this sum over the result's depth.
    terms = mixed_grad * mixed
    if terms.shape[2] == 1:  # With one query in a row, XLA's fused multiply-and-sum is slower than the two apart.
        terms = materialize(terms.reshape(-1, terms.shape[-1]))
    mean = materialize(terms.sum(-1).reshape(inverse_sum.shape) * inverse_sum)
    dropped_grad = _materialized_matmul("rhqd,rhkd->rhqk", mixed_grad, values)
    scores_grad = materialize((dropped * dropped_grad - weights * mean).astype(dtype))

    def sum_over_queries(by_key: Array, by_depth: Array) -> Array:
        """Transpose either the scores, or the other operand and the result: whichever is less to copy."""
        (query_count, key_count), depth = by_key.shape[2:], by_depth.shape[3]
        if query_count * key_count <= (query_count + key_count) * depth:
            return _materialized_matmul("rhkq,rhqd->rhkd", materialize(by_key.swapaxes(2, 3)), by_depth)
        return _materialized_matmul("rhdq,rhqk->rhdk", materialize(by_depth.swapaxes(2, 3)), by_key).swapaxes(2, 3)

    queries_grad = _merge_heads(scale * _materialized_matmul("rhqk,rhkd->rhqd", scores_grad, keys)).astype(dtype)
    keys_grad = (scale * sum_over_queries(scores_grad, queries)).astype(dtype)
    values_grad = sum_over_queries(dropped, mixed_grad).astype(dtype)
    bias_grad = None if bias is None else materialize(_bias_grad(bias, scores_grad))
    return (Operands(queries_grad, keys_grad, values_grad, bias_grad, None, None),)


_attend_unnormalized.defvjp(_unnormalized_forward, _unnormalized_backward)


def _materialized_matmul(spec: str, a: Array, b: Array) -> Array:
    return materialize(matmul(spec, a, b, jnp.float32))


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _attend_in_bf16(operands: Operands, rate: float, scale: float) -> Array:
    """An accelerator's form in bfloat16, whose backward pass needs only the rounded weights."""
    return _bf16_forward(operands, rate, scale)[0]


def _bf16_forward(operands: Operands, rate: float, scale: float) -> tuple[Array, tuple[Array | None, ...]]:
    queries, keys, values, bias, visible, keep = operands
    scores = scale * _matmul_by_head("qnd,nkd->nqk", queries, keys, jnp.float32)
    # With the bias added first, XLA would copy it out to the scores' size, to add it within their matmul.
    scores = jnp.where(visible[:, None], scores, MASKED)
    weights = jax.nn.softmax(scores if bias is None else scores + bias)
    if keep is not None:
        weights *= jnp.where(keep, 1 / (1 - rate), DROPPED)
    # The barriers keep XLA from storing a float32 copy of what has been rounded.
    weights = jax.lax.optimization_barrier(weights.astype(values.dtype))
    return _matmul_by_head("nqk,nkd->qnd", weights, values), (queries, keys, values, bias, keep, weights)


def _bf16_backward(rate: float, scale: float, residuals: tuple[Any, ...], cotangent: Array) -> tuple[Any]:
    queries, keys, values, bias, keep, weights = residuals
    softmax = dropped = weights.astype(jnp.float32)
    if keep is not None:
        softmax = dropped * jnp.where(dropped > 0, 1 - rate, 1 / DROPPED)
        dropped = jnp.maximum(dropped, 0)
    terms = dropped * _matmul_by_head("qnd,nkd->nqk", cotangent, values)
    # After rounding, the softmax does not quite sum to 1. Dividing by its sum keeps a query's gradients summing to 0.
    scores_grad = terms - softmax / softmax.sum(-1, keepdims=True) * terms.sum(-1, keepdims=True)
    scores_grad = jax.lax.optimization_barrier((scale * scores_grad).astype(keys.dtype))
    queries_grad = _matmul_by_head("nqk,nkd->qnd", scores_grad, keys)
    keys_grad = _matmul_by_head("nqk,qnd->nkd", scores_grad, queries)
    bias_grad = None if bias is None else _bias_grad(bias, scores_grad) / scale
    values_grad = _matmul_by_head("nqk,qnd->nkd", weights, cotangent)
    return (Operands(queries_grad, keys_grad, values_grad, bias_grad, None, None),)


_attend_in_bf16.defvjp(_bf16_forward, _bf16_backward)


def _matmul_by_head(spec: str, a: Array, b: Array, result: DTypeLike | None = None) -> Array:
    """A matmul for each row and head, which `spec` together calls `n`.

    An array that `spec` calls `qnd` has the queries' shape. Any other starts with a row axis and a head axis.
    """

    @jax.custom_batching.custom_vmap
    def multiply(a: Array, b: Array) -> Array:
        rows, heads = (a if a.ndim == 4 else b).shape[:2]

        def join_rows_and_heads(x: Array) -> Array:
            if x.ndim == 4:
                return x.reshape(rows * heads, *x.shape[2:])
            return x.reshape(len(x) // rows, rows * heads, -1)

        c = matmul(spec, join_rows_and_heads(a), join_rows_and_heads(b), result)
        return c.reshape(len(c) * rows, -1) if spec.endswith("qnd") else c.reshape(rows, heads, *c.shape[1:])

    @multiply.def_vmap
    def multiply_lanes(lanes: int, batched: list[bool], a: Array, b: Array) -> tuple[Array, Any]:
        """`vmap` would put the lanes first, where no single stride could step through lanes, rows and heads."""

        def as_more_heads(x: Array, has_lanes: bool) -> Array:
            x = x if has_lanes else jnp.broadcast_to(x, (lanes, *x.shape))
            return jax.lax.collapse(x.swapaxes(0, 1), 1, 3)

        c = multiply(as_more_heads(a, batched[0]), as_more_heads(b, batched[1]))
        return c.reshape(len(c), lanes, -1, *c.shape[2:]).swapaxes(0, 1), True

    return multiply(a, b)
