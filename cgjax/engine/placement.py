"""Puts runs on a device, and compiles a function of one run into a program for them all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import jax

T = TypeVar("T")
# Both keep XLA from fusing other work into its matrix products, where that was measured to be slower.
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"},
    "gpu": {"xla_gpu_enable_triton_gemm": False},
}
DETERMINISTIC = {"xla_gpu_deterministic_ops": True}


@dataclass(frozen=True)
class Placement:
    """A lane is one run's place in a program."""

    device: Any
    lanes: int
    deterministic: bool = False
    """Whether a GPU must give the same bits every time. CPUs and TPUs always do."""

    def share(self, tree: T) -> T:
        """Copy a tree to the device."""
        return jax.device_put(tree, self.device)

    def compile(self, function: Callable[..., T], *, in_turn: bool = False, donate: bool = False) -> Callable[..., T]:
        """Lift `function(shared, *own)` to arguments whose `own` have a leading lane axis.

        The lanes advance together under `vmap`, or with `in_turn` one after another: that needs the working
        memory of one lane, and lets each lane's loops end on their own. `donate` gives up the first of `own`.
        The program runs where its arguments are, so at least one of them must be on the device.
        """
        return _program(function, in_turn, donate, _compiler_options(self.device, self.deterministic))


def compiled_bytes(program: Any, arguments: tuple[Any, ...]) -> int:
    """The device memory that a call will take, or 0 if the platform cannot say. The call reuses the compilation."""
    used = program.lower(*arguments).compile().memory_analysis()
    if used is None:
        return 0
    return used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes + used.temp_size_in_bytes


@lru_cache(maxsize=64)
def _program(function: Callable[..., T], in_turn: bool, donate: bool, options: tuple[Any, ...]) -> Callable[..., T]:
    def program(shared: Any, *own: Any) -> T:
        if in_turn:
            return jax.lax.map(lambda lane: function(shared, *lane), own)
        return jax.vmap(partial(function, shared))(*own)

    program.__name__ = getattr(function, "__name__", type(function).__name__)
    return jax.jit(program, donate_argnums=(1,) if donate else (), compiler_options=dict(options))


@cache
def _compiler_options(device: Any, deterministic: bool) -> tuple[tuple[str, Any], ...]:
    """The platform's options affect speed alone, so they are dropped if this version of XLA lacks them."""
    options = COMPILER_OPTIONS.get(device.platform, {})
    try:
        jax.jit(jax.lax.neg, compiler_options=options).lower(jax.device_put(0.0, device)).compile()
    except jax.errors.JaxRuntimeError:
        options = {}
    return tuple((options | (DETERMINISTIC if deterministic else {})).items())
