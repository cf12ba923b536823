"""Chooses the form of attention that suits the platform."""

from functools import partial

import jax
from jaxtyping import Array

from cgjax.engine.cpu import on_cpu
from cgjax.models.kernels import attention, cpu_attention


@partial(jax.jit, static_argnums=(1, 2))
def attend(operands: attention.Operands, rate: float, scale: float) -> Array:
    """`attention.attend`, in the form that suits the device."""
    kernel = cpu_attention if on_cpu() else attention
    return kernel.attend(operands, rate, scale)
