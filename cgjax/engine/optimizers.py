"""The optimizers, from optax. Their rates are values in the program, so that lanes may differ in them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool

from cgjax.engine.cpu import materialize
from cgjax.engine.recipe import Optimizer
from cgjax.engine.task import Params

NEED_WHOLE_ARRAYS = ("adafactor",)
"""These take means along an array's axes, so they cannot step one device's part of it alone."""
ADAM_EPSILON = 1e-8
Fused = Mapping[str, tuple[int, int]]
"""The parameters that hold several arrays side by side. The end of each one's path gives the axis, and their number."""


def transformation(
    optimizer: Optimizer, rate: Any, decay: Any, fused: Fused | None = None
) -> optax.GradientTransformation:
    """Return the optimizer at this learning rate and weight decay.

    As in PyTorch, Adam and SGD add the decay to the gradient. AdamW and Adafactor subtract it, times the rate.
    """
    match optimizer.name:
        case "adamw":
            return optax.adamw(rate, *optimizer.betas, ADAM_EPSILON, weight_decay=decay)
        case "adafactor":
            return _unfused(optax.adafactor(rate, weight_decay_rate=rate * decay), fused or {})
        case "adam":
            return optax.chain(optax.add_decayed_weights(decay), optax.adam(rate, *optimizer.betas, ADAM_EPSILON))
        case "sgd":
            return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate))


def _unfused(inner: optax.GradientTransformation, fused: Fused) -> optax.GradientTransformation:
    """Show `inner` each array of a fused parameter apart.

    Adafactor takes its moments, its clipping and the size of its step from a whole array. T5's queries are far smaller
    than its keys and values, and would otherwise take steps of their size.
    """

    def find(path: Any) -> tuple[int, int] | None:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return next((layout for end, layout in fused.items() if name.endswith(end)), None)

    def split(path: Any, array: Array) -> Array | list[Array]:
        if (layout := find(path)) is None:
            return array
        axis, count = layout
        return jnp.split(array, count, axis)

    def join(path: Any, _: Array, parts: Any) -> Array:
        if (layout := find(path)) is None:
            return parts
        axis, _count = layout
        return jnp.concatenate(parts, axis)

    def init(params: Params) -> optax.OptState:
        return inner.init(jax.tree.map_with_path(split, params))

    def update(gradients: Params, state: optax.OptState, params: Params = None) -> tuple[Params, optax.OptState]:
        apart = jax.tree.map_with_path(split, gradients)
        changes, state = inner.update(apart, state, jax.tree.map_with_path(split, params))
        return jax.tree.map_with_path(join, gradients, changes), state

    return optax.GradientTransformation(init, update)


def stepped(
    optimizer: Optimizer,
    params: Params,
    moments: optax.OptState,
    gradients: Params,
    rate: Array,
    decay: Array,
    active: Bool[Array, ""],
    fused: Fused | None = None,
) -> tuple[Params, optax.OptState]:
    """Return the parameters and the optimizer's state after one step, or as they were if it is not `active`."""

    def if_active(new: Any, old: Any) -> Any:
        return jax.tree.map(lambda new, old: jnp.where(active, new, old), new, old)

    changes, following = transformation(optimizer, rate, decay, fused).update(gradients, moments, params)
    moments = if_active(following, moments)
    if optimizer.name in ("adam", "adamw"):
        moments = materialize(moments)
        changes = _adam_changes(optimizer, params, moments, rate, decay if optimizer.name == "adamw" else 0)
    return if_active(optax.apply_updates(params, changes), params), moments


def _adam_changes(optimizer: Optimizer, params: Params, moments: optax.OptState, rate: Array, decay: Any) -> Params:
    """Return optax's changes, but from the new moments. Its own read the old ones, which a CPU must then copy."""
    count, means, squares = (optax.tree.get(moments, name) for name in ("count", "mu", "nu"))
    of_mean, of_square = (1 / (1 - beta**count) for beta in optimizer.betas)

    def change(param: Array, mean: Array, square: Array) -> Array:
        return -rate * (mean * of_mean / (jnp.sqrt(square * of_square) + ADAM_EPSILON) + decay * param)

    return jax.tree.map(change, params, means, squares)
