"""Which platform a program is traced for, and the barrier that CPUs need.

Where XLA needs another form of an operation on a CPU, the code asks `on_cpu`. Both forms are right on any device.
"""

from typing import TypeVar

import jax
from jaxtyping import Array, Float

T = TypeVar("T")
tracing_for = jax.make_user_context(default_value=None)
"""`with tracing_for("gpu")` traces the forms of that platform. By default they are those of JAX's own backend."""


def on_cpu() -> bool:
    """Whether the program that is being traced is for a CPU."""
    return (tracing_for.value or jax.default_backend()) == "cpu"


@jax.jit  # Without a call round it, a barrier inherits a transpose's layout, and XLA's bfloat16 kernels refuse that.
def materialize(arrays: T) -> T:
    """Return the arrays unchanged, and have a CPU compute them once and keep them.

    Otherwise XLA repeats their computation inside each kernel that reads them. Those kernels then cannot be
    vectorised, and each layer's differ from the last one's, so every one of them has to be compiled.
    """
    return jax.lax.optimization_barrier(arrays) if on_cpu() else arrays


@jax.custom_vjp
def add_bias(x: Float[Array, "token feature"], bias: Float[Array, " feature"]) -> Float[Array, "token feature"]:
    """Return `x + bias`. A CPU computes the result's gradient once, for both of its uses."""
    return x + bias


def _bias_backward(_: None, cotangent: Array) -> tuple[Array, Array]:
    cotangent = materialize(cotangent)
    return cotangent, materialize(cotangent.sum(0))


add_bias.defvjp(lambda x, bias: (x + bias, None), _bias_backward)
