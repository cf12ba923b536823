"""The training loss of one packed batch."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

from cgjax.engine.task import Params
from cgjax.models.cpu import stored
from cgjax.models.dropout import Dropout, combine
from cgjax.models.rounded import ROUNDED
from cgjax.models.rows import Rows
from cgjax.models.transformer import NO_DROPOUT, Transformer
from cgjax.tasks.seq2seq.rows import Batch, DeviceData, teacher_forcing


def batch_loss(
    model: Transformer, dropout: float, params: Params, rounded: Any, data: DeviceData, batch: Batch, key: PRNGKeyArray
) -> Float[Array, ""]:
    """Return the mean cross-entropy over the batch's target tokens. `rounded` is from `rounded_weights`, or None."""
    source, target, labels = stored(teacher_forcing(data, batch))
    bits = jax.random.bits(key, (2,), jnp.uint32)
    dropouts = _dropout(dropout, source, bits[0]), _dropout(dropout, target, bits[1])
    losses: Any = model.apply(
        {"params": params, ROUNDED: rounded or {}}, source, target, labels, *dropouts, method="losses"
    )
    real = target.segments >= 0
    return jnp.where(real, losses, 0).sum() / real.sum()


def rounded_weights(model: Transformer, params: Params) -> Any:
    """Return the rounded copies of the weights that `batch_loss` multiplies by. In float32 there are none."""
    if jnp.dtype(model.dtype) == jnp.float32:
        return None
    rows = Rows(*jnp.zeros((3, 1, 1), jnp.int32))
    arguments = rows, rows, rows.tokens, NO_DROPOUT, NO_DROPOUT
    return model.apply({"params": stored(params)}, *arguments, method="losses", mutable=ROUNDED)[1].get(ROUNDED)


def _dropout(rate: float, rows: Rows, key: UInt32[Array, ""]) -> Dropout:
    return Dropout(rate, combine(combine(key, rows.segments), rows.positions))
