"""Looks up rows of a trained table, with a gradient that an accelerator computes without a scatter."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from cgjax.engine.cpu import on_cpu
from cgjax.models.kernels.products import product


def embed(
    table: Float[Array, "entry width"], ids: Int[Array, "*token"], dtype: DTypeLike
) -> Float[Array, "*token width"]:
    """Return the table's row for each id. `dtype` is that of the matrix product that sums the gradient."""
    ids = jnp.clip(ids, 0, len(table) - 1)
    return _rows(table, ids.ravel(), len(table), dtype).reshape(*ids.shape, -1)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _rows(table: Array, ids: Array, entries: int, dtype: DTypeLike) -> Array:
    return jnp.take(table, ids, axis=0, mode="clip")


def _backward(entries: int, dtype: DTypeLike, ids: Array, cotangent: Array) -> tuple[Array, None]:
    if on_cpu():
        return jax.ops.segment_sum(cotangent, ids, entries, mode="clip"), None
    return sum_by_id(cotangent, ids, entries, dtype), None


_rows.defvjp(lambda table, ids, *static: (_rows(table, ids, *static), ids), _backward)


def sum_by_id(
    rows: Float[Array, "token width"], ids: Int[Array, " token"], entries: int, dtype: DTypeLike
) -> Float[Array, "entry width"]:
    """Add up the rows that share an id, by a one-hot product. A scatter on a GPU is either slow or not repeatable."""

    def sums(wanted: Int[Array, " id"]) -> Float[Array, "id width"]:
        return product("it,tw->iw", (wanted[:, None] == ids).astype(dtype), rows.astype(dtype))

    if entries <= len(ids):
        return sums(jnp.arange(entries)).astype(rows.dtype)
    # Most entries are unused, so sum only for the ids that occur. Each entry then takes the sum at its first
    # occurrence, in a gather that fuses with whatever reads the gradient.
    first = jnp.where(jnp.arange(entries)[:, None] == ids, jnp.arange(len(ids)), len(ids)).min(-1)
    return jnp.take(sums(ids), first, axis=0, mode="fill", fill_value=0).astype(rows.dtype)
