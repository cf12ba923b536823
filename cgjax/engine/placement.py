"""Puts runs on a device, and compiles a function of one run into a program for them all."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import jax

T = TypeVar("T")
EVALUATION_OPTIONS: dict[str, dict[str, Any]] = {
    # That pass would remove optimization barriers before they can say which arrays to store.
    "cpu": {"xla_disable_hlo_passes": "cse_barrier_expander"},
    # This keeps other work out of the matrix products, where it was measured to be slower.
    "gpu": {"xla_gpu_enable_triton_gemm": False},
}
COMPILER_OPTIONS = EVALUATION_OPTIONS | {
    # So does this, where there is a backward pass.
    "cpu": EVALUATION_OPTIONS["cpu"] | {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
}
DETERMINISTIC = {"xla_gpu_deterministic_ops": True}
_MAKING = threading.Lock()
"""Threads that ask for a program at the same moment must get the same one, or each would compile its own."""


@dataclass(frozen=True)
class Placement:
    """A device, and the number of lanes, or runs, in each call of its programs."""

    device: Any
    lanes: int
    deterministic: bool = False
    """Whether a GPU must give the same bits every time. CPUs and TPUs always do."""

    def share(self, tree: T) -> T:
        """Copy a tree to the device."""
        return jax.device_put(tree, self.device)

    def compile(self, function: Callable[..., T], *, in_turn: bool = False, donate: bool = False) -> Callable[..., T]:
        """Lift `function(shared, *own)` to arguments whose `own` have a leading lane axis.

        The lanes advance together under `vmap`, or with `in_turn`, which is for evaluation, one after another: that
        needs the working memory of one lane, and lets each lane's loops end on their own. `donate` gives up the first
        of `own`. The program runs where its arguments are, so at least one of them must be on the device.
        """
        # One lane in turn is a plain call, with no lane axis for the compiler to see through.
        plain = in_turn or self.lanes == 1
        with _MAKING:
            return _program(function, plain, donate, _compiler_options(self.device, self.deterministic, in_turn))


def lanes_in_a_call(device: Any, lanes: int) -> int:
    """Return how many of a job's lanes share each call of its program.

    An accelerator needs them all to be kept busy. On a CPU each lane has a call of its own, on whichever core is free:
    its arrays then stay in that core's cache, and its batches are not padded to the size of a neighbour's.
    """
    return 1 if device.platform == "cpu" else lanes


def compiled_bytes(program: Any, arguments: tuple[Any, ...]) -> int:
    """Compile a call, and return the device memory that it will take, or 0 if the platform cannot say.

    The call itself reuses the compilation. Threads that need the same one wait for the first, and do not repeat it.
    """
    leaves, structure = jax.tree.flatten(arguments)
    found = _compilation(program, structure, tuple(leaf.shape for leaf in leaves))
    with found.lock:
        if found.bytes is None:
            used = program.lower(*arguments).compile().memory_analysis()
            found.bytes = 0
            if used is not None:
                results = used.output_size_in_bytes - used.alias_size_in_bytes
                found.bytes = used.argument_size_in_bytes + results + used.temp_size_in_bytes
        return found.bytes


@dataclass
class _Compilation:
    lock: threading.Lock = field(default_factory=threading.Lock)
    bytes: int | None = None


@lru_cache(maxsize=1024)
def _compilation(program: Any, structure: Any, shapes: tuple[Any, ...]) -> _Compilation:
    return _Compilation()


@lru_cache(maxsize=64)
def _program(function: Callable[..., T], in_turn: bool, donate: bool, options: tuple[Any, ...]) -> Callable[..., T]:
    def program(shared: Any, *own: Any) -> T:
        if in_turn:
            return jax.lax.map(lambda lane: function(shared, *lane), own)
        return jax.vmap(partial(function, shared))(*own)

    program.__name__ = getattr(function, "__name__", type(function).__name__)
    return jax.jit(program, donate_argnums=(1,) if donate else (), compiler_options=dict(options))


@cache
def _compiler_options(device: Any, deterministic: bool, evaluation: bool) -> tuple[tuple[str, Any], ...]:
    """Return XLA's options. The platform's affect speed alone, so they are dropped if this XLA lacks them."""
    options = (EVALUATION_OPTIONS if evaluation else COMPILER_OPTIONS).get(device.platform, {})
    try:
        trial = jax.jit(lambda x: -jax.lax.optimization_barrier(x), compiler_options=options)
        trial.lower(jax.device_put(0.0, device)).compile()
    except jax.errors.JaxRuntimeError:
        options = {}
    return tuple((options | (DETERMINISTIC if deterministic else {})).items())
