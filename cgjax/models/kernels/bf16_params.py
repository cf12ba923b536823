"""Lets a model read its bfloat16 weights ready-made, instead of casting the float32 ones in every update.

The optimizer has each new weight at hand, so it can write the copy without reading the weight again.
"""

import flax.linen as nn
import jax
from jaxtyping import Array

BF16_PARAMS = "bf16_params"
"""The Flax collection of the copies."""


def use_bf16_copy(module: nn.Module, name: str, weights: Array) -> Array:
    """Return `weights`, which are cast from the module's parameters, or their copy if the module was given one.

    If the collection is mutable, this makes the copy.
    """
    if module.is_mutable_collection(BF16_PARAMS) and not module.is_initializing():
        module.put_variable(BF16_PARAMS, name, weights)
    elif module.has_variable(BF16_PARAMS, name):
        return _substitute(weights, module.get_variable(BF16_PARAMS, name))
    return weights


@jax.custom_vjp
def _substitute(weights: Array, copy: Array) -> Array:
    """Return the copy, and give its gradient to the weights, which are never computed."""
    return copy


_substitute.defvjp(lambda weights, copy: (copy, None), lambda _, cotangent: (cotangent, None))
