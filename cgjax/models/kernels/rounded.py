"""Lets a model read its bfloat16 weights ready-made, instead of rounding the float32 ones in every update.

The optimizer has each new weight at hand, so it can write the rounded copy without reading the weight again.
"""

import flax.linen as nn
import jax
from jaxtyping import Array

ROUNDED = "rounded"
"""The Flax collection of the copies."""


def rounded_copy(module: nn.Module, name: str, weights: Array) -> Array:
    """Return `weights`, which are a rounded form of the module's parameters, or their copy if the module was given one.

    If the collection is mutable, this makes the copy.
    """
    if module.is_mutable_collection(ROUNDED) and not module.is_initializing():
        module.put_variable(ROUNDED, name, weights)
    elif module.has_variable(ROUNDED, name):
        return _instead(weights, module.get_variable(ROUNDED, name))
    return weights


@jax.custom_vjp
def _instead(weights: Array, copy: Array) -> Array:
    """Return the copy, and give its gradient to the weights, which are never computed."""
    return copy


_instead.defvjp(lambda weights, copy: (copy, None), lambda _, cotangent: (cotangent, None))
