"""A job's device mesh, with a lane axis and a data axis, and how a run is sharded along the data axis.

The devices in one row of the mesh train the same runs, with fully sharded data parallelism (FSDP): each takes a slice
of every batch, and keeps a shard of every parameter and of its optimizer state. The mesh's rows never communicate.
A single device is a 1 x 1 mesh.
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
UNSHARDED = -1
"""Stands for the shard axis of an array that every device keeps whole."""


class MeshShape(NamedTuple):
    rows: int = 1
    """The length of the lane axis. The job's lanes are divided among the rows."""
    per_run: int = 1
    """The length of the data axis: the number of devices that share each run."""

    @property
    def size(self) -> int:
        return self.rows * self.per_run

    def count_lanes_per_row(self, lanes: int) -> int:
        return math.ceil(lanes / self.rows)


ONE_DEVICE = MeshShape()


def make_mesh(devices: Sequence[Any], per_run: int = 1) -> Mesh:
    """Arrange devices in rows of `per_run`."""
    return Mesh(np.array(devices).reshape(-1, per_run), (LANE, DATA))


def choose_shard_axis(shape: Sequence[int], per_run: int) -> int:
    """Return the axis along which a run's array is sharded: the first that divides evenly, or else `UNSHARDED`."""
    if per_run == 1:
        return UNSHARDED
    return next((axis for axis, length in enumerate(shape) if length % per_run == 0), UNSHARDED)


class RowSlice(NamedTuple):
    """Every `stride`-th row of a batch, from row `start`: what one device computes at one time."""

    start: Int[Array, ""] | int = 0
    stride: int = 1

    def take(self, indices: Int[Array, "*shape"], axis: int = 0) -> Int[Array, "*slice"]:
        """Return this slice of the entries along an axis. All slices have one length, and -1 pads a short one."""
        if self.stride == 1:
            return indices
        wanted = jnp.arange(0, indices.shape[axis], self.stride) + self.start
        return jnp.take(indices, wanted, axis, mode="fill", fill_value=-1)

    def subdivide(self, index: Int[Array, ""] | int, count: int) -> "RowSlice":
        """Return one of `count` slices of this slice."""
        return RowSlice(index * self.stride + self.start, count * self.stride)


ALL_ROWS = RowSlice()


@dataclass(frozen=True)
class RunSharding:
    """How a tree of one run's arrays is sharded over its devices. Its methods are for use inside `shard_map`."""

    devices: int
    axes: Any
    """A tree with the axis along which each array is sharded, or `UNSHARDED`."""
    transfer_dtypes: Mapping[Any, Any] = field(default_factory=dict)
    """The dtype in which an array is sent between devices, by its path, if not its own."""

    def of_field(self, name: str) -> "RunSharding":
        """Return the sharding of one field of the tree."""
        return RunSharding(self.devices, getattr(self.axes, name))

    def with_transfer_dtypes(self, bf16_params: Any) -> "RunSharding":
        """Send each parameter that has a bfloat16 copy, and its gradient, in that dtype. The loss reads no more."""
        dtypes = {path: copy.dtype for path, copy in jax.tree.leaves_with_path(bf16_params)}
        return replace(self, transfer_dtypes=dtypes)

    def local_rows(self) -> RowSlice:
        """Return the rows of a batch that this device takes."""
        return RowSlice(jax.lax.axis_index(DATA), self.devices)

    def pmean(self, value: T) -> T:
        """Return the mean over the devices."""
        return jax.lax.pmean(value, DATA) if self.devices > 1 else value

    def all_gather(self, shards: T) -> T:
        """Return the whole arrays, given this device's shards."""

        def gather(x: Array, axis: int, transfer_dtype: Any) -> Array:
            return jax.lax.all_gather(x.astype(transfer_dtype), DATA, axis=axis, tiled=True).astype(x.dtype)

        return self._map(gather, shards)

    def take_local_shards(self, whole: T) -> T:
        """Undo `all_gather`."""

        def take(x: Array, axis: int, _: Any) -> Array:
            length = x.shape[axis] // self.devices
            return jax.lax.dynamic_slice_in_dim(x, length * jax.lax.axis_index(DATA), length, axis)

        return self._map(take, whole)

    def reduce_scatter_mean(self, whole: T) -> T:
        """Return this device's shards of the mean, over the devices, of their whole arrays."""

        def average(x: Array, axis: int, transfer_dtype: Any) -> Array:
            total = jax.lax.psum_scatter(x.astype(transfer_dtype), DATA, scatter_dimension=axis, tiled=True)
            return total.astype(x.dtype) / self.devices

        return self._map(average, whole, if_unsharded=self.pmean)

    def global_norm(self, shards: Any) -> Float[Array, ""]:
        """Return the Euclidean norm of the whole arrays together, given this device's shards."""
        squares = jax.tree.map(lambda x: jnp.square(x).sum(), shards)
        # The mean over the devices must add up the shards of a sharded array, and count an unsharded one once.
        squares = self._map(lambda x, *_: x * self.devices, squares)
        return jnp.sqrt(self.pmean(sum(jax.tree.leaves(squares))))

    def _map(self, function: Any, tree: Any, if_unsharded: Any = lambda x: x) -> Any:
        """Apply `function(array, axis, transfer_dtype)` to each sharded array, and `if_unsharded` to the others."""

        def apply(path: Any, x: Array, axis: int) -> Array:
            if axis == UNSHARDED:
                return if_unsharded(x)
            return function(x, axis, self.transfer_dtypes.get(path, x.dtype))

        return jax.tree.map_with_path(apply, tree, self.axes)
