"""Puts runs on a mesh, and compiles a function of one run into a program for them all."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from cgjax.engine.compiling import compiler_options, locked_cache
from cgjax.engine.cpu import tracing_for
from cgjax.engine.mesh import DATA, LANE, UNSHARDED, RunSharding, choose_shard_axis
from cgjax.engine.stopping import Stop

T = TypeVar("T")
REPLICATED = PartitionSpec()


@dataclass(frozen=True)
class Placement:
    """A mesh, and the number of lanes in each call of its programs, which is a multiple of the mesh's rows.

    A program's arguments are of three kinds. What all lanes read is replicated (`replicate`). Each lane's inputs are
    sharded along the lane axis (`shard_by_lane`), and the runs' state along the data axis too (`shard_state`). The last
    two have a leading lane axis. At least one argument must be on the devices already.
    """

    mesh: Mesh
    lanes: int
    deterministic: bool = False
    """Whether a GPU must give the same bits every time. CPUs and TPUs always do."""
    stop: Stop = field(default_factory=Stop)
    replicas: dict[int, Any] = field(default_factory=dict)
    """The cache of `replicate_once`. Placements on one mesh may share it."""
    threads: int = 1
    """How many evaluation calls may run at once. A CPU's cores do more with a call each than with a part of one."""

    @property
    def device(self) -> Any:
        """The first device, which the others are like."""
        return self.mesh.devices.flat[0]

    @property
    def platform(self) -> str:
        """The platform that the programs are traced for."""
        return self.device.platform

    def replicate(self, tree: T) -> T:
        """Copy a tree to every device."""
        return jax.device_put(tree, NamedSharding(self.mesh, REPLICATED))

    def replicate_once(self, tree: T) -> T:
        """As `replicate`, for a task's data, which is copied once however many lanes and programs read it."""
        if id(tree) not in self.replicas:
            self.replicas[id(tree)] = tree, self.replicate(tree)  # While it is held, no other object can have its id.
        _, replicated = self.replicas[id(tree)]
        return replicated

    def shard_by_lane(self, tree: T) -> T:
        """Copy each lane's arrays to the devices that train it."""
        return jax.device_put(tree, NamedSharding(self.mesh, _lane_spec(self.mesh)))

    def shard_state(self, tree: T, *, lane_axis: bool = True) -> T:
        """Shard the runs' state over the devices. Without a lane axis, each row of the mesh gets the same state."""
        return jax.device_put(tree, self.state_shardings(tree, lane_axis=lane_axis))

    def state_shardings(self, tree: Any, *, lane_axis: bool = True) -> Any:
        """Return where `shard_state` puts each array."""
        return jax.tree.map(lambda x: NamedSharding(self.mesh, _state_spec(self.mesh, x.shape, lane_axis)), tree)

    def make_state(self, function: Callable[[Any, Any], T], shared: Any, per_lane: Any) -> T:
        """Return every lane's `function(shared, per_lane)` as sharded state. No device ever holds the whole of it."""
        options = compiler_options(self.device, self.deterministic)
        shardings, structure = jax.tree.flatten(
            self.state_shardings(self.eval_state_shapes(function, shared, per_lane))
        )
        return _jit_state_maker(function, self.platform, tuple(shardings), structure, options)(shared, per_lane)

    def eval_state_shapes(self, function: Callable[[Any, Any], T], shared: Any, per_lane: Any) -> T:
        """Return the shapes of what `make_state` would return. Nothing is computed."""
        return jax.eval_shape(_vmap_over_lanes(function, self.platform), shared, per_lane)

    def jit_training(self, function: Callable[..., T]) -> Callable[..., T]:
        """Jit `function(sharding, shared, state, *per_lane)`, which is written for one run, for all lanes.

        It returns the next state and that lane's results. The lanes on a device advance together, under `vmap`. The
        state is donated.
        """
        options = compiler_options(self.device, self.deterministic)
        return _jit_training(function, self.platform, self.mesh.abstract_mesh, options)

    def jit_evaluation(self, function: Callable[..., T]) -> Callable[..., T]:
        """Jit `function(shared, params, *per_lane)` for all lanes. It gets one run's whole, gathered parameters.

        The lanes on a device run one after another, which needs the working memory of one, and lets each one's
        loops end on their own.
        """
        options = compiler_options(self.device, self.deterministic)
        program = _jit_evaluation(function, self.platform, self.mesh.abstract_mesh, options)

        def evaluate(*arguments: Any) -> T:
            self.stop.check()
            return program(*arguments)

        return evaluate

    def run_all(self, call: Callable[[Any], T], arguments: Iterable[Any]) -> list[T]:
        """Make a call with each argument, and return the results on the host."""
        if self.threads == 1:
            return jax.device_get([call(argument) for argument in arguments])
        with ThreadPoolExecutor(self.threads) as executor:
            return list(executor.map(lambda argument: jax.device_get(call(argument)), arguments))


def count_lanes_per_call(platform: str, devices: int, lanes: int) -> int:
    """Return how many of a job's lanes share each call of its program, on a mesh of this many devices.

    An accelerator needs them all to be kept busy. On one CPU each lane has a call of its own, on whichever core is
    free: its arrays then stay in that core's cache, and its batches are not padded to the size of a neighbour's.
    """
    return 1 if platform == "cpu" and devices == 1 else lanes


def _lane_spec(mesh: Mesh | AbstractMesh) -> PartitionSpec:
    """Return the spec of an array with a leading lane axis.

    An axis of one device is left out, as JAX leaves it out of the specs of a program's results. An equivalent spec
    that is written differently would compile the program again when those results are passed back in.
    """
    return PartitionSpec(LANE) if mesh.shape[LANE] > 1 else REPLICATED


def _state_spec(mesh: Mesh | AbstractMesh, shape: tuple[int, ...], lane_axis: bool = True) -> PartitionSpec:
    """Return the spec of an array of the runs' state: by lane, and along one of a run's own axes."""
    axis = choose_shard_axis(shape[1:] if lane_axis else shape, mesh.shape[DATA])
    if axis == UNSHARDED:
        return _lane_spec(mesh) if lane_axis else REPLICATED
    within_a_run = [None] * axis + [DATA]
    if not lane_axis:
        return PartitionSpec(*within_a_run)
    return PartitionSpec(LANE if mesh.shape[LANE] > 1 else None, *within_a_run)


@locked_cache
def _vmap_over_lanes(function: Callable[[Any, Any], T], platform: str) -> Callable[[Any, Any], T]:
    def program(shared: Any, per_lane: Any) -> T:
        with tracing_for(platform):
            return jax.vmap(partial(function, shared))(per_lane)

    return _name_program(program, function)


@locked_cache
def _jit_state_maker(
    function: Any, platform: str, shardings: tuple[Any, ...], structure: Any, options: tuple[Any, ...]
) -> Any:
    results = jax.tree.unflatten(structure, shardings)
    return jax.jit(_vmap_over_lanes(function, platform), out_shardings=results, compiler_options=dict(options))


@locked_cache
def _jit_training(function: Any, platform: str, mesh: AbstractMesh, options: tuple[Any, ...]) -> Any:
    """Return the training program. Its mesh is abstract, so meshes of one shape share its tracing."""

    def on_a_device(sharding: RunSharding, shared: Any, *lanes: Any) -> Any:
        lane_count = len(jax.tree.leaves(lanes)[0])
        if lane_count == 1:  # Unlike `vmap`, this leaves no lane axis in the operations for the compiler to remove.
            return jax.lax.map(lambda lane: function(sharding, shared, *lane), lanes)
        return jax.vmap(partial(function, sharding, shared))(*lanes)

    program = _name_program(partial(_call_on_mesh, on_a_device, platform, mesh, returns_state=True), function)
    return jax.jit(program, donate_argnums=1, compiler_options=dict(options))


@locked_cache
def _jit_evaluation(function: Any, platform: str, mesh: AbstractMesh, options: tuple[Any, ...]) -> Any:
    def on_a_device(sharding: RunSharding, shared: Any, *lanes: Any) -> Any:
        def evaluate_lane(lane: tuple[Any, ...]) -> Any:
            params, *per_lane = lane
            return function(shared, sharding.all_gather(params), *per_lane)

        return jax.lax.map(evaluate_lane, lanes)

    program = _name_program(partial(_call_on_mesh, on_a_device, platform, mesh, returns_state=False), function)
    return jax.jit(program, compiler_options=dict(options))


def _call_on_mesh(
    on_a_device: Any, platform: str, mesh: AbstractMesh, shared: Any, state: Any, *per_lane: Any, returns_state: bool
) -> Any:
    """Call `on_a_device(sharding, shared, state, *per_lane)` on each device, with its shards of its lanes' state."""
    per_run = mesh.shape[DATA]
    sharding = RunSharding(per_run, jax.tree.map(lambda x: choose_shard_axis(x.shape[1:], per_run), state))
    state_specs = jax.tree.map(lambda x: _state_spec(mesh, x.shape), state)
    lane_spec = _lane_spec(mesh)
    sharded = jax.shard_map(
        partial(on_a_device, sharding),
        mesh=mesh,
        in_specs=(REPLICATED, state_specs, *(lane_spec for _ in per_lane)),
        out_specs=(state_specs, lane_spec) if returns_state else lane_spec,
        check_vma=False,
    )
    # By default a GPU would run a user's own float32 layers in TF32, and a TPU in bfloat16.
    with tracing_for(platform), jax.default_matmul_precision("highest"):
        return sharded(shared, state, *per_lane)


def _name_program(program: Any, function: Any) -> Any:
    """Name a program after its function, for profiles and logs."""
    program.__name__ = getattr(function, "__name__", type(function).__name__)
    return program
