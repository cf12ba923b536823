"""Spreads runs over the local devices, and compiles a function of one run into a program for them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

T = TypeVar("T")
AXIS = "run"
# Both keep XLA from fusing other work into its matrix products, where that was measured to be slower.
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT"},
    "gpu": {"xla_gpu_enable_triton_gemm": False},
}


@dataclass(frozen=True)
class Placement:
    """A lane is one run's place in a program. Every device has as many, so the last few may be idle."""

    devices: tuple[Any, ...]
    lanes: int

    @classmethod
    def of(cls, runs: int, devices: Sequence[Any]) -> "Placement":
        """The fewest lanes a device, on the fewest devices that hold the runs."""
        each = -(-runs // len(devices))
        used = -(-runs // each)
        return cls(tuple(devices[:used]), each * used)

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    def fill(self, items: Sequence[T]) -> list[T]:
        """One item a lane; idle lanes repeat the last."""
        return [*items, *[items[-1]] * (self.lanes - len(items))]

    def spread(self, tree: T) -> T:
        """Send each lane of a tree to its device."""
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec(AXIS)))

    def share(self, tree: T) -> T:
        """Copy a tree to every device."""
        return jax.device_put(tree, NamedSharding(self.mesh, PartitionSpec()))

    @lru_cache(maxsize=64)  # noqa: B019 - equal placements are meant to share their programs
    def compile(self, function: Callable[..., T], *, in_turn: bool = False, donate: bool = False) -> Callable[..., T]:
        """Lift `function(shared, *own)` to arguments whose `own` have a leading lane axis.

        A device's lanes advance together under `vmap`, or with `in_turn` one after another: that needs the
        working memory of one lane, and lets each lane's loops end on their own. `donate` gives up the first
        of `own`. Devices never communicate.
        """

        def on_device(shared: Any, own: Any) -> T:
            if in_turn:
                return jax.lax.map(lambda lane: function(shared, *lane), own)
            return jax.vmap(partial(function, shared))(*own)

        def program(shared: Any, *own: Any) -> T:
            lanes = PartitionSpec(AXIS)
            specs: dict[str, Any] = {"in_specs": (PartitionSpec(), lanes), "out_specs": lanes}
            return jax.shard_map(on_device, mesh=self.mesh, check_vma=False, **specs)(shared, own)

        program.__name__ = getattr(function, "__name__", type(function).__name__)
        options = _compiler_options(self.devices[0])
        return jax.jit(program, donate_argnums=(1,) if donate else (), compiler_options=options)


@cache
def _compiler_options(device: Any) -> dict[str, Any]:
    """The platform's options, if this version of XLA has them. They affect speed alone."""
    options = COMPILER_OPTIONS.get(device.platform, {})
    try:
        jax.jit(jax.lax.neg, compiler_options=options).lower(jax.device_put(0.0, device)).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options
