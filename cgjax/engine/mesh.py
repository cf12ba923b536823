"""A job's devices, as a grid with a lane axis and a data axis, and how a run is divided along the data axis.

The devices in one row of the grid train the same runs. Each takes some rows of every batch, and keeps a slice of every
parameter and of its optimizer state. Rows never communicate. A single device is a grid of one.
"""

import math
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
        return math.ceil(lanes / self.rows)


ONE_DEVICE = MeshShape()


def mesh_of(devices: Sequence[Any], per_run: int = 1) -> Mesh:
    """Arrange devices in rows of `per_run`."""
    return Mesh(np.array(devices).reshape(-1, per_run), (LANE, DATA))


def split_axis(shape: Sequence[int], per_run: int) -> int:
    """Return the axis along which a run's array is divided: the first that divides evenly, or else `WHOLE`."""
    if per_run == 1:
        return WHOLE
    return next((axis for axis, length in enumerate(shape) if length % per_run == 0), WHOLE)


class RowSlice(NamedTuple):
    """Every `stride`-th row of a batch, from row `start`: what one device computes at one time."""

    start: Int[Array, ""] | int = 0
    stride: int = 1

    def take(self, indices: Int[Array, "*shape"], axis: int = 0) -> Int[Array, "*slice"]:
        """Return this slice of the entries along an axis. All slices have one length, and -1 pads a short one."""
        if self.stride == 1:
            return indices
        places = jnp.arange(0, indices.shape[axis], self.stride) + self.start
        return jnp.take(indices, places, axis, mode="fill", fill_value=-1)

    def subdivide(self, index: Int[Array, ""] | int, count: int) -> "RowSlice":
        """Return one of `count` slices of this slice."""
        return RowSlice(index * self.stride + self.start, count * self.stride)


ALL_ROWS = RowSlice()


@dataclass(frozen=True)
class Split:
    """How a tree of one run's arrays is divided among its devices. Its methods are traced, and take such trees."""

    devices: int
    axes: Any
    """Each array's `split_axis`."""
    sent_dtypes: Mapping[Any, Any] = field(default_factory=dict)
    """The type in which an array is sent, by its path, if not its own."""

    def within(self, name: str) -> "Split":
        """Return the split of one field of the tree."""
        return Split(self.devices, getattr(self.axes, name))

    def sending_as(self, bf16_params: Any) -> "Split":
        """Send each parameter that has a bfloat16 copy, and its gradient, in that type. The loss reads no more."""
        return replace(self, sent_dtypes={path: copy.dtype for path, copy in jax.tree.leaves_with_path(bf16_params)})

    def own_rows(self) -> RowSlice:
        """Return the rows of a batch that this device takes."""
        return RowSlice(jax.lax.axis_index(DATA), self.devices)

    def mean(self, value: T) -> T:
        """Return the mean over the devices."""
        return jax.lax.pmean(value, DATA) if self.devices > 1 else value

    def gather(self, own: T) -> T:
        """Return the whole arrays, given this device's slices."""

        def gather(x: Array, axis: int, sent: Any) -> Array:
            return jax.lax.all_gather(x.astype(sent), DATA, axis=axis, tiled=True).astype(x.dtype)

        return self._map(gather, own)

    def own(self, whole: T) -> T:
        """Undo `gather`."""

        def own(x: Array, axis: int, _: Any) -> Array:
            length = x.shape[axis] // self.devices
            return jax.lax.dynamic_slice_in_dim(x, length * jax.lax.axis_index(DATA), length, axis)

        return self._map(own, whole)

    def average(self, whole: T) -> T:
        """Return this device's slices of the mean, over the devices, of their whole arrays."""

        def average(x: Array, axis: int, sent: Any) -> Array:
            total = jax.lax.psum_scatter(x.astype(sent), DATA, scatter_dimension=axis, tiled=True)
            return total.astype(x.dtype) / self.devices

        return self._map(average, whole, unsplit=self.mean)

    def norm(self, own: Any) -> Float[Array, ""]:
        """Return the Euclidean norm of the whole arrays together, given this device's slices."""
        squares = jax.tree.map(lambda x: jnp.square(x).sum(), own)
        # The mean over the devices must add up the slices of a split array, and count a whole one once.
        squares = self._map(lambda x, *_: x * self.devices, squares)
        return jnp.sqrt(self.mean(sum(jax.tree.leaves(squares))))

    def _map(self, function: Any, tree: Any, unsplit: Any = lambda x: x) -> Any:
        """Apply `function(array, axis, sent_dtype)` to each split array, and `unsplit` to each of the others."""

        def apply(path: Any, x: Array, axis: int) -> Array:
            return unsplit(x) if axis == WHOLE else function(x, axis, self.sent_dtypes.get(path, x.dtype))

        return jax.tree.map_with_path(apply, tree, self.axes)
