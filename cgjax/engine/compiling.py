"""XLA's options for each platform, and compiling a call once however many threads need it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, lru_cache
from typing import Any, TypeVar

import jax

from cgjax.engine.stopping import Stop, run_in_background

T = TypeVar("T")
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        # That pass would remove optimization barriers before they can say which arrays to materialize.
        "xla_disable_hlo_passes": "cse_barrier_expander",
        # The YNNPACK library takes each matmul by itself, and the reductions, which XLA does not vectorise.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
    },
    "gpu": {
        # This keeps other work out of the matmuls, where it was measured to be slower.
        "xla_gpu_enable_triton_gemm": False,
        # Searching for Triton's tilings is a third of compiling, on one core, and saves 3% of the bytes moved.
        "xla_disable_hlo_passes": "triton-softmax-rewriter",
    },
}
DETERMINISTIC = {"xla_gpu_deterministic_ops": True}
_CACHE_LOCK = threading.RLock()
traced = threading.Event()
"""Set once a training program has been traced. Until then, other work in Python would hold it up."""


def locked_cache(make: Callable[..., T], limit: int = 64) -> Callable[..., T]:
    """As `lru_cache`, under a lock. Threads that miss together must get one program, or each would compile it."""
    cached = lru_cache(limit)(make)

    def locked(*arguments: Any) -> T:
        with _CACHE_LOCK:
            return cached(*arguments)

    return locked


@cache
def compiler_options(device: Any, deterministic: bool) -> tuple[tuple[str, Any], ...]:
    """Return XLA's options. The platform's affect speed alone, so they are dropped if this XLA lacks them."""
    options = COMPILER_OPTIONS.get(device.platform, {})
    try:
        trial = jax.jit(lambda x: -jax.lax.optimization_barrier(x), compiler_options=options)
        trial.lower(jax.device_put(0.0, device)).compile()
    except jax.errors.JaxRuntimeError:
        options = {}
    if deterministic:
        options = options | DETERMINISTIC
    return tuple(options.items())


def compiled_bytes(program: Any, arguments: tuple[Any, ...], stop: Stop) -> int:
    """Compile a call, and return the memory that it will take on each device, or 0 if the platform cannot say.

    The call itself reuses the compilation. Threads that need the same one wait for the first, and do not repeat it.
    """
    leaves, structure = jax.tree.flatten(arguments)
    with _CACHE_LOCK:
        begun = _compilations(program, structure, tuple(leaf.shape for leaf in leaves), leaves[-1].sharding)
        if not begun:
            begun.append(run_in_background(lambda: _compile(program, arguments)))
        compilation = begun[0]
    try:
        return stop.result(compilation)
    except jax.errors.JaxRuntimeError:
        begun.clear()  # It may succeed once memory is free, and its traceback holds the arguments.
        raise


def _compile(program: Any, arguments: tuple[Any, ...]) -> int:
    lowered = program.lower(*arguments)
    traced.set()
    return peak_bytes(lowered.compile())


def peak_bytes(compiled: Any) -> int:
    """Return the memory that a compiled call takes on each device, or 0 if the platform cannot say."""
    used = compiled.memory_analysis()
    if used is None:
        return 0
    return used.argument_size_in_bytes + used.output_size_in_bytes - used.alias_size_in_bytes + used.temp_size_in_bytes


@lru_cache(maxsize=1024)
def _compilations(program: Any, structure: Any, shapes: tuple[Any, ...], place: Any) -> list[Future[int]]:
    """Return the list that holds this call's compilation, once it has begun."""
    return []
