"""The optimizers, from optax. Their rates are values in the program, so that lanes may differ in them."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool

from cgjax.engine.cpu import stored
from cgjax.engine.recipe import Optimizer
from cgjax.engine.task import Params

NEED_WHOLE_ARRAYS = ("adafactor",)
"""These take means along an array's axes, so they cannot step one device's part of it alone."""
ADAM_EPSILON = 1e-8


def transformation(optimizer: Optimizer, rate: Any, decay: Any) -> optax.GradientTransformation:
    """Return the optimizer at this learning rate and weight decay.

    As in PyTorch, Adam and SGD add the decay to the gradient. AdamW and Adafactor subtract it, times the rate.
    """
    match optimizer.name:
        case "adamw":
            return optax.adamw(rate, *optimizer.betas, ADAM_EPSILON, weight_decay=decay)
        case "adafactor":
            return optax.adafactor(rate, weight_decay_rate=rate * decay)
        case "adam":
            return optax.chain(optax.add_decayed_weights(decay), optax.adam(rate, *optimizer.betas, ADAM_EPSILON))
        case "sgd":
            return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate))


def stepped(
    optimizer: Optimizer,
    params: Params,
    moments: optax.OptState,
    gradients: Params,
    rate: Array,
    decay: Array,
    active: Bool[Array, ""],
) -> tuple[Params, optax.OptState]:
    """Return the parameters and the optimizer's state after one step, or as they were if it is not `active`."""

    def if_active(new: Any, old: Any) -> Any:
        return jax.tree.map(lambda new, old: jnp.where(active, new, old), new, old)

    changes, following = transformation(optimizer, rate, decay).update(gradients, moments, params)
    moments = if_active(following, moments)
    if optimizer.name in ("adam", "adamw"):
        moments = stored(moments)
        changes = _adam_changes(optimizer, params, moments, rate, decay if optimizer.name == "adamw" else 0)
    return if_active(optax.apply_updates(params, changes), params), moments


def _adam_changes(optimizer: Optimizer, params: Params, moments: optax.OptState, rate: Array, decay: Any) -> Params:
    """Return optax's changes, but from the new moments. Its own read the old ones, which a CPU must then copy."""
    count, means, squares = (optax.tree.get(moments, name) for name in ("count", "mu", "nu"))
    of_mean, of_square = (1 / (1 - beta**count) for beta in optimizer.betas)

    def change(param: Array, mean: Array, square: Array) -> Array:
        return -rate * (mean * of_mean / (jnp.sqrt(square * of_square) + ADAM_EPSILON) + decay * param)

    return jax.tree.map(change, params, means, squares)
