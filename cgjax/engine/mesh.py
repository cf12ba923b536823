"""A job's devices, as a grid with a lane axis and a data axis, and how a run is divided along the data axis.

The devices in one row of the grid train the same runs. Each takes a part of every batch, and keeps a part of every
parameter and of its optimizer state. Rows never communicate. A single device is a grid of one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

T = TypeVar("T")
LANE, DATA = "lane", "data"
WHOLE = -1
"""Stands for the split axis of an array that every device keeps whole."""


class MeshShape(NamedTuple):
    rows: int = 1
    """The length of the lane axis. The job's lanes are divided among the rows."""
    per_run: int = 1
    """The length of the data axis: the number of devices that share each run."""

    @property
    def size(self) -> int:
        return self.rows * self.per_run

    def lanes_in_a_row(self, lanes: int) -> int:
        return -(-lanes // self.rows)


ONE_DEVICE = MeshShape()


def mesh_of(devices: Sequence[Any], per_run: int = 1) -> Mesh:
    """Arrange devices in rows of `per_run`."""
    return Mesh(np.array(devices).reshape(-1, per_run), (LANE, DATA))


def split_axis(shape: Sequence[int], per_run: int) -> int:
    """Return the axis along which a run's array is divided: the first that divides evenly, or else `WHOLE`."""
    return next((axis for axis, length in enumerate(shape) if per_run > 1 and length % per_run == 0), WHOLE)


def parts() -> int:
    """Return the number of devices that share the run being traced. Outside a placement's program, that is 1."""
    return jax.sharding.get_abstract_mesh().shape.get(DATA, 1)


def own_part(indices: Int[Array, "*shape"], axis: int = 0) -> Int[Array, "*part"]:
    """Deal the entries along an axis to the run's devices in turn, and return this one's. -1 fills a short part."""
    if (count := parts()) == 1:
        return indices
    places = jnp.arange(0, indices.shape[axis], count) + jax.lax.axis_index(DATA)
    return jnp.take(indices, places, axis, mode="fill", fill_value=-1)


def mean_over_parts(value: T) -> T:
    """Return the mean over the run's devices. All of them must get here, so not from a loop whose length varies."""
    return jax.lax.pmean(value, DATA) if parts() > 1 else value


@dataclass(frozen=True)
class Split:
    """How one run's parameters are divided among its devices. Its methods are traced, and take trees like theirs."""

    axes: Any
    """Each parameter's `split_axis`."""
    narrow: Mapping[Any, Any] = field(default_factory=dict)
    """The type in which a parameter and its gradient are sent, by its path, if not its own."""

    def sending_as(self, rounded: Any) -> "Split":
        """Send each parameter in the type of its rounded copy, if it has one. The loss reads no more of it."""
        return replace(self, narrow={path: copy.dtype for path, copy in jax.tree.leaves_with_path(rounded)})

    def gather(self, own: T) -> T:
        """Return the whole arrays, given this device's parts."""

        def gather(x: Array, axis: int, sent: Any) -> Array:
            if axis == WHOLE:
                return x
            return jax.lax.all_gather(x.astype(sent), DATA, axis=axis, tiled=True).astype(x.dtype)

        return self._map(gather, own)

    def average(self, whole: T) -> T:
        """Return this device's parts of the mean, over the devices, of their whole arrays."""

        def average(x: Array, axis: int, sent: Any) -> Array:
            if axis == WHOLE:
                return mean_over_parts(x)
            total = jax.lax.psum_scatter(x.astype(sent), DATA, scatter_dimension=axis, tiled=True)
            return total.astype(x.dtype) / parts()

        return self._map(average, whole)

    def norm(self, own: Any) -> Float[Array, ""]:
        """Return the Euclidean norm of the whole arrays together, given this device's parts."""
        squares = self._map(lambda x, axis, _: jnp.square(x).sum() * (1 if axis == WHOLE else parts()), own)
        return jnp.sqrt(mean_over_parts(sum(jax.tree.leaves(squares))))

    def _map(self, function: Any, tree: Any) -> Any:
        """A frozen parameter is None in `tree`, and stays so."""

        def apply(path: Any, axis: int, x: Array | None) -> Any:
            return None if x is None else function(x, axis, self.narrow.get(path, x.dtype))

        return jax.tree.map_with_path(apply, self.axes, tree)
