"""The output layer's matmul, cross-entropy and argmax, written to read the logits as few times as possible."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from cgjax.engine.cpu import add_bias
from cgjax.models.kernels.bf16_params import use_bf16_copy
from cgjax.models.kernels.matmul import matmul_weights
from cgjax.models.kernels.platform import current_platform

ARGMAX_BLOCK = 128
SHIFT_COLUMNS = 8
"""How many columns carry the shift. Tensor cores need widths that are multiples of 8."""


class OutputLayer(NamedTuple):
    table: Float[Array, "vocab width"]
    bias: Float[Array, " vocab"] | None
    dtype: DTypeLike
    """That of the matmul's inputs."""


def output_logits(layer: OutputLayer, x: Float[Array, "*token width"]) -> Float[Array, "*token vocab"]:
    """Return `x @ table.T + bias`, in float32."""
    flat = x.reshape(-1, x.shape[-1]).astype(layer.dtype)
    logits = matmul_weights("tw,vw->tv", flat, layer.table.astype(layer.dtype), jnp.float32)
    if layer.bias is not None:
        logits = add_bias(logits, layer.bias)
    return logits.reshape(*x.shape[:-1], -1)


def output_losses(
    model: nn.Module,
    layer: OutputLayer,
    x: Float[Array, "*token width"],
    labels: Int[Array, "*token"],
    smoothing: float,
) -> Float[Array, "*token"]:
    """Return the cross-entropy of `output_logits`. The `model` holds the table's bfloat16 copy, if there is one."""
    wide_table = use_bf16_copy(model, "output", widen_table(layer.table, layer.dtype))
    logits = shifted_logits(x.reshape(-1, x.shape[-1]), layer.table, wide_table, labels.ravel()).astype(jnp.float32)
    if layer.bias is not None:
        logits = add_bias(logits, layer.bias)
    return smoothed_cross_entropy(logits, labels.ravel(), smoothing).reshape(labels.shape)


def widen_table(table: Float[Array, "vocab width"], dtype: DTypeLike) -> Float[Array, "vocab columns"]:
    """Return the table as `shifted_logits` multiplies by it: in `dtype`, with the columns that carry the shift."""
    if jnp.dtype(dtype) == jnp.float32 or not current_platform().stores_bf16:
        return table.astype(dtype)
    return jnp.pad(table.astype(dtype), ((0, 0), (0, SHIFT_COLUMNS)), constant_values=1)


def shifted_logits(
    x: Float[Array, "token width"],
    table: Float[Array, "vocab width"],
    wide_table: Float[Array, "vocab columns"],
    labels: Int[Array, " token"],
) -> Float[Array, "token vocab"]:
    """Return `x @ table.T` less a constant for each token, which changes no softmax.

    A logit of 40 would be off by up to 0.125 in bfloat16. So the label's logit is subtracted within the matmul,
    while its sums are still float32. The label and its close rivals then lie near zero, where rounding is slight.
    A CPU's matmuls are float32 anyway, so there the table is not widened and nothing is subtracted.
    """
    if wide_table.shape == table.shape:
        return matmul_weights("tw,vw->tv", x.astype(wide_table.dtype), wide_table, jnp.float32)
    gold = jax.lax.stop_gradient((x * jnp.take(table, labels, axis=0, mode="clip")).sum(-1, keepdims=True))
    x = jnp.concatenate([x, jnp.broadcast_to(-gold / SHIFT_COLUMNS, (len(x), SHIFT_COLUMNS))], -1)
    return matmul_weights("tw,vw->tv", x.astype(wide_table.dtype), wide_table)


def first_choice(logits: Float[Array, "*token vocab"]) -> Int[Array, "*token"]:
    """Return the argmax. A CPU vectorises a maximum but not an argmax, so it first finds the best block of logits."""
    vocab = logits.shape[-1]
    if current_platform().fuses_reductions or vocab <= ARGMAX_BLOCK:
        return logits.argmax(-1)
    whole = vocab - vocab % ARGMAX_BLOCK
    peaks = logits[..., :whole].reshape(*logits.shape[:-1], -1, ARGMAX_BLOCK).max(-1)
    if whole < vocab:
        peaks = jnp.concatenate([peaks, logits[..., whole:].max(-1, keepdims=True)], -1)
    start = peaks.argmax(-1, keepdims=True) * ARGMAX_BLOCK
    return start[..., 0] + jnp.take_along_axis(logits, start + jnp.arange(ARGMAX_BLOCK), -1, mode="clip").argmax(-1)


@jax.custom_vjp
def cross_entropy(logits: Float[Array, "*token vocab"], labels: Int[Array, "*token"]) -> Float[Array, "*token"]:
    """Return each token's loss. A GPU reads the logits once for the loss, and once for its gradient."""
    return _forward(logits, labels)[0]


def smoothed_cross_entropy(
    logits: Float[Array, "*token vocab"], labels: Int[Array, "*token"], smoothing: float
) -> Float[Array, "*token"]:
    """Return each token's loss, if this fraction of its label is spread evenly over the vocabulary."""
    if not smoothing:
        return cross_entropy(logits, labels)
    return cross_entropy(logits, labels) + smoothing * (_take_gold(logits, labels) - logits.mean(-1))


def _take_gold(logits: Float[Array, "*token vocab"], labels: Int[Array, "*token"]) -> Float[Array, "*token"]:
    """Return each label's logit. An accelerator finds it while it reads the logits anyway."""
    if not current_platform().fuses_reductions:
        return jnp.take_along_axis(logits, labels[..., None], -1, mode="clip")[..., 0]
    return jnp.where(jnp.arange(logits.shape[-1]) == labels[..., None], logits, 0).sum(-1)


def _forward(logits: Array, labels: Array) -> tuple[Array, tuple[Array, ...]]:
    peak, total = (
        _sum_exp_in_one_pass(logits) if current_platform().fuses_reductions else _sum_exp_in_two_passes(logits)
    )
    return peak - _take_gold(logits, labels) + jnp.log(total), (logits, labels, peak, total)


def _backward(residuals: tuple[Array, ...], cotangent: Array) -> tuple[Array, None]:
    logits, labels, peak, total = residuals
    softmax = jnp.exp(logits - peak[..., None]) * (1 / total)[..., None]
    return cotangent[..., None] * (softmax - (jnp.arange(logits.shape[-1]) == labels[..., None])), None


cross_entropy.defvjp(_forward, _backward)


def _sum_exp_in_two_passes(logits: Array) -> tuple[Array, Array]:
    """Return the largest logit, and the sum of the exponentials of the logits less that one."""
    peak = logits.max(-1)
    return peak, jnp.exp(logits - peak[..., None]).sum(-1)


def _sum_exp_in_one_pass(logits: Array) -> tuple[Array, Array]:
    """Return the same, by scaling the sum down whenever a larger logit is met."""

    def merge(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        (a_peak, a_total), (b_peak, b_total) = a, b
        factor = jnp.exp(-jnp.abs(a_peak - b_peak))
        total = jnp.where(a_peak >= b_peak, a_total + factor * b_total, factor * a_total + b_total)
        return jnp.maximum(a_peak, b_peak), total

    lowest = jnp.finfo(logits.dtype).min
    logits = jnp.maximum(logits, lowest)  # Two infinities would merge to NaN.
    empty = lowest, jnp.zeros((), logits.dtype)
    return jax.lax.reduce((logits, jnp.ones_like(logits)), empty, merge, (logits.ndim - 1,))
