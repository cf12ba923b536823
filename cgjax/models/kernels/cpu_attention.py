"""Attention as a CPU runs it fastest. `attention.attend` says what it takes and computes.

The time goes to passes over the scores, so the softmax is left unnormalised and its sums are applied to the smaller
arrays on either side. No product has a transposed left operand, since XLA's fast kernels take none.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from cgjax.engine.cpu import materialize
from cgjax.models.kernels.attention import MASKED, Operands, bias_gradient
from cgjax.models.kernels.products import product


def _forward(operands: Operands, rate: float, scale: float) -> tuple[Array, tuple[Array | None, ...]]:
    queries, keys, values, bias, visible, keep = operands
    queries, keys, values, visible = materialize((_by_head(queries, keys), keys, values, visible))
    scores = scale * _product("rhqd,rhkd->rhqk", queries, keys)
    scores = jnp.where(visible[:, None], scores if bias is None else scores + bias, MASKED)
    weights = materialize(jnp.exp(scores - scores.max(-1, keepdims=True)))
    factor = materialize(1 / weights.sum(-1, keepdims=True))
    used = materialize(
        (weights if keep is None else jnp.where(keep, weights * (1 / (1 - rate)), 0)).astype(values.dtype)
    )
    mixed = _product("rhqk,rhkd->rhqd", used, values)
    kept = queries, keys, values, bias, weights, used, factor, mixed
    return materialize(_by_token(mixed * factor).astype(values.dtype)), kept


def _backward(rate: float, scale: float, kept: tuple[Any, ...], cotangent: Array) -> tuple[Any]:
    queries, keys, values, bias, weights, used, factor, mixed = kept
    dtype = values.dtype
    cotangent = materialize((_by_head(materialize(cotangent), keys) * factor).astype(dtype))
    # The softmax's gradient subtracts a weighted mean over the keys, which equals this sum over the result's depth.
    mean = materialize((cotangent * mixed).sum(-1, keepdims=True) * factor)
    of_scores = materialize((used * _product("rhqd,rhkd->rhqk", cotangent, values) - weights * mean).astype(dtype))

    def over_queries(by_key: Array, by_depth: Array) -> Array:
        return _product("rhdq,rhqk->rhdk", materialize(by_depth.swapaxes(2, 3)), by_key).swapaxes(2, 3)

    of_queries = _by_token(scale * _product("rhqk,rhkd->rhqd", of_scores, keys)).astype(dtype)
    of_keys = (scale * over_queries(of_scores, queries)).astype(dtype)
    of_bias = None if bias is None else materialize(bias_gradient(bias, of_scores))
    return (Operands(of_queries, of_keys, over_queries(used, cotangent).astype(dtype), of_bias, None, None),)


attend = jax.custom_vjp(lambda operands, rate, scale: _forward(operands, rate, scale)[0], nondiff_argnums=(1, 2))
attend.defvjp(_forward, _backward)


def _product(spec: str, a: Array, b: Array) -> Array:
    return materialize(product(spec, a, b, jnp.float32))


def _by_head(x: Float[Array, "query*row head*depth"], keys: Array) -> Float[Array, "row head query depth"]:
    rows, heads, _, depth = keys.shape
    return x.reshape(-1, rows, heads, depth).transpose(1, 2, 0, 3)


def _by_token(x: Float[Array, "row head query depth"]) -> Float[Array, "query*row head*depth"]:
    _, heads, _, depth = x.shape
    return x.transpose(2, 0, 1, 3).reshape(-1, heads * depth)
