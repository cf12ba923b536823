"""The optimizers, from optax. Their rates are values in the program, so that lanes may differ in them."""

from typing import Any

import optax

from cgjax.engine.recipe import Optimizer

NEED_WHOLE_ARRAYS = ("adafactor",)
"""These take means along an array's axes, so they cannot step one device's part of it alone."""


def transformation(optimizer: Optimizer, rate: Any, decay: Any) -> optax.GradientTransformation:
    """Return the optimizer at this learning rate and weight decay.

    As in PyTorch, Adam and SGD add the decay to the gradient. AdamW and Adafactor subtract it, times the rate.
    """
    match optimizer.name:
        case "adamw":
            return optax.adamw(rate, *optimizer.betas, weight_decay=decay)
        case "adafactor":
            return optax.adafactor(rate, weight_decay_rate=rate * decay)
        case "adam":
            return optax.chain(optax.add_decayed_weights(decay), optax.adam(rate, *optimizer.betas))
        case "sgd":
            return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate))
