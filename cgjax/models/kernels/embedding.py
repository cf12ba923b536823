"""Looks up rows of a trained table, with a gradient that an accelerator computes without a scatter."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from cgjax.models.kernels.matmul import matmul
from cgjax.models.kernels.platform import current_platform


def embed(
    table: Float[Array, "entry width"], ids: Int[Array, "*token"], dtype: DTypeLike
) -> Float[Array, "*token width"]:
    """Return the table's row for each id. `dtype` is that of the matmul that sums the gradient."""
    ids = jnp.clip(ids, 0, len(table) - 1)
    return _take_rows(table, ids.ravel(), len(table), dtype).reshape(*ids.shape, -1)


def embed_one_hot(
    table: Float[Array, "head entry"], one_hot: Bool[Array, "*row query key entry"]
) -> Float[Array, "*row head query key"]:
    """Look up attention's biases by a matmul. The gradient of a gather would scatter every score into a few entries."""
    biases = matmul("...qkb,hb->...hqk", one_hot.astype(jnp.float32), table)
    # Without the barrier, XLA sums every layer's gradient inside that matmul, slowly.
    return jax.lax.optimization_barrier(biases)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _take_rows(table: Array, ids: Array, entries: int, dtype: DTypeLike) -> Array:
    return jnp.take(table, ids, axis=0, mode="clip")


def _forward(table: Array, ids: Array, entries: int, dtype: DTypeLike) -> tuple[Array, Array]:
    return _take_rows(table, ids, entries, dtype), ids


def _backward(entries: int, dtype: DTypeLike, ids: Array, cotangent: Array) -> tuple[Array, None]:
    if current_platform().scatters:
        return jax.ops.segment_sum(cotangent, ids, entries, mode="clip"), None
    return sum_by_id(cotangent, ids, entries, dtype), None


_take_rows.defvjp(_forward, _backward)


def sum_by_id(
    rows: Float[Array, "token width"], ids: Int[Array, " token"], entries: int, dtype: DTypeLike
) -> Float[Array, "entry width"]:
    """Add up the rows that share an id, by a one-hot matmul. A scatter on a GPU is either slow or not repeatable."""

    def sums(wanted: Int[Array, " id"]) -> Float[Array, "id width"]:
        return matmul("it,tw->iw", (wanted[:, None] == ids).astype(dtype), rows.astype(dtype))

    if entries <= len(ids):
        return sums(jnp.arange(entries)).astype(rows.dtype)
    # Most entries are unused, so sum only for the ids that occur. Each entry then takes the sum at its first
    # occurrence, in a gather that fuses with whatever reads the gradient.
    first = jnp.where(jnp.arange(entries)[:, None] == ids, jnp.arange(len(ids)), len(ids)).min(-1)
    return jnp.take(sums(ids), first, axis=0, mode="fill", fill_value=0).astype(rows.dtype)
