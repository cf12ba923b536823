"""Puts runs on a mesh, and compiles a function of one run into a program for them all."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import jax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from cgjax.engine.compiling import compiler_options, once
from cgjax.engine.cpu import tracing_for
from cgjax.engine.mesh import DATA, LANE, WHOLE, Split, split_axis
from cgjax.engine.stopping import Stop

T = TypeVar("T")
SHARED = PartitionSpec()


@dataclass(frozen=True)
class Placement:
    """A mesh, and the number of lanes, or runs, in each call of its programs. The mesh's rows divide that number.

    A program's arguments are of three kinds: `shared` by all lanes, `by_lane`, and the runs' state, which is `split`
    along the data axis too. The last two have a leading lane axis. At least one must be on the devices already.
    """

    mesh: Mesh
    lanes: int
    deterministic: bool = False
    """Whether a GPU must give the same bits every time. CPUs and TPUs always do."""
    stop: Stop = field(default_factory=Stop)
    copies: dict[int, Any] = field(default_factory=dict)
    """What `resident` has copied. Placements on one mesh may share it."""
    threads: int = 1
    """How many evaluation calls may run at once. A CPU's cores do more with a call each than with a part of one."""

    @property
    def device(self) -> Any:
        """The first device, which the others are like."""
        return self.mesh.devices.flat[0]

    @property
    def platform(self) -> str:
        """The platform whose forms the programs take."""
        return self.device.platform

    def share(self, tree: T) -> T:
        """Copy a tree to every device."""
        return jax.device_put(tree, NamedSharding(self.mesh, SHARED))

    def resident(self, tree: T) -> T:
        """As `share`, for a task's data, which is copied once however many lanes and programs read it."""
        if id(tree) not in self.copies:
            self.copies[id(tree)] = tree, self.share(tree)  # While it is held, no other object can have its id.
        return self.copies[id(tree)][1]

    def by_lane(self, tree: T) -> T:
        """Copy each lane's arrays to the devices that train it."""
        return jax.device_put(tree, NamedSharding(self.mesh, _by_lane(self.mesh)))

    def split(self, tree: T, *, lane_axis: bool = True) -> T:
        """Divide the runs' state among the devices. Without a lane axis, it is one state for every row."""
        return jax.device_put(tree, self.shardings(tree, lane_axis=lane_axis))

    def shardings(self, tree: Any, *, lane_axis: bool = True) -> Any:
        """Return where `split` puts each array."""
        return jax.tree.map(lambda x: NamedSharding(self.mesh, _split(self.mesh, x.shape, lane_axis)), tree)

    def make(self, function: Callable[[Any, Any], T], shared: Any, own: Any) -> T:
        """Return every lane's `function(shared, own)` as `split` state. No device holds the whole of it meanwhile."""
        options = compiler_options(self.device, self.deterministic)
        shardings, structure = jax.tree.flatten(self.shardings(self.shapes(function, shared, own)))
        return _maker(function, self.platform, tuple(shardings), structure, options)(shared, own)

    def shapes(self, function: Callable[[Any, Any], T], shared: Any, own: Any) -> T:
        """Return the shapes that `make` would."""
        return jax.eval_shape(_for_lanes(function, self.platform), shared, own)

    def trainer(self, function: Callable[..., T]) -> Callable[..., T]:
        """Lift `function(split, shared, state, *own)` to all lanes. It returns the next state, and a lane's results.

        The lanes on a device advance together, under `vmap`. The state is donated.
        """
        options = compiler_options(self.device, self.deterministic)
        return _trainer(function, self.platform, self.mesh.abstract_mesh, options)

    def evaluator(self, function: Callable[..., T]) -> Callable[..., T]:
        """Lift `function(shared, params, *own)` to all lanes. It gets a run's whole parameters.

        The lanes on a device run one after another, which needs the working memory of one, and lets each one's
        loops end on their own.
        """
        options = compiler_options(self.device, self.deterministic)
        program = _evaluator(function, self.platform, self.mesh.abstract_mesh, options)

        def evaluate(*arguments: Any) -> T:
            self.stop.check()
            return program(*arguments)

        return evaluate

    def run_all(self, call: Callable[[Any], T], arguments: Iterable[Any]) -> list[T]:
        """Make a call with each argument, and return the results on the host."""
        if self.threads == 1:
            return jax.device_get([call(argument) for argument in arguments])
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(lambda argument: jax.device_get(call(argument)), arguments))


def lanes_in_a_call(platform: str, devices: int, lanes: int) -> int:
    """Return how many of a job's lanes share each call of its program, on a mesh of this many devices.

    An accelerator needs them all to be kept busy. On one CPU each lane has a call of its own, on whichever core is
    free: its arrays then stay in that core's cache, and its batches are not padded to the size of a neighbour's.
    """
    return 1 if platform == "cpu" and devices == 1 else lanes


def _by_lane(mesh: Mesh | AbstractMesh) -> PartitionSpec:
    """Specs are spelled as JAX spells those of a program's results. Another spelling would compile it again."""
    return PartitionSpec(LANE) if mesh.shape[LANE] > 1 else SHARED


def _split(mesh: Mesh | AbstractMesh, shape: tuple[int, ...], lane_axis: bool = True) -> PartitionSpec:
    """Return how an array of the runs' state is divided: by lane, and along one of a run's own axes."""
    axis = split_axis(shape[1:] if lane_axis else shape, mesh.shape[DATA])
    if axis == WHOLE:
        return _by_lane(mesh) if lane_axis else SHARED
    within_a_run = [None] * axis + [DATA]
    if not lane_axis:
        return PartitionSpec(*within_a_run)
    return PartitionSpec(LANE if mesh.shape[LANE] > 1 else None, *within_a_run)


@once
def _for_lanes(function: Callable[[Any, Any], T], platform: str) -> Callable[[Any, Any], T]:
    def program(shared: Any, own: Any) -> T:
        with tracing_for(platform):
            return jax.vmap(partial(function, shared))(own)

    return _named(program, function)


@once
def _maker(function: Any, platform: str, shardings: tuple[Any, ...], structure: Any, options: tuple[Any, ...]) -> Any:
    results = jax.tree.unflatten(structure, shardings)
    return jax.jit(_for_lanes(function, platform), out_shardings=results, compiler_options=dict(options))


@once
def _trainer(function: Any, platform: str, mesh: AbstractMesh, options: tuple[Any, ...]) -> Any:
    """It names no device, so meshes of one shape share its tracing."""

    def on_a_device(split: Split, shared: Any, *lanes: Any) -> Any:
        if len(jax.tree.leaves(lanes)[0]) == 1:  # A plain call, with no lane axis for the compiler to see through.
            return jax.lax.map(lambda lane: function(split, shared, *lane), lanes)
        return jax.vmap(partial(function, split, shared))(*lanes)

    program = _named(partial(_call_on_mesh, on_a_device, platform, mesh, True), function)
    return jax.jit(program, donate_argnums=1, compiler_options=dict(options))


@once
def _evaluator(function: Any, platform: str, mesh: AbstractMesh, options: tuple[Any, ...]) -> Any:
    def on_a_device(split: Split, shared: Any, *lanes: Any) -> Any:
        def evaluate_lane(lane: tuple[Any, ...]) -> Any:
            params, *own = lane
            return function(shared, split.gather(params), *own)

        return jax.lax.map(evaluate_lane, lanes)

    program = _named(partial(_call_on_mesh, on_a_device, platform, mesh, False), function)
    return jax.jit(program, compiler_options=dict(options))


def _call_on_mesh(
    on_a_device: Any, platform: str, mesh: AbstractMesh, returns_state: bool, shared: Any, state: Any, *own: Any
) -> Any:
    """Call `on_a_device(split, shared, state, *own)` on each device, with its lanes and its slices of their state."""
    split = Split(mesh.shape[DATA], jax.tree.map(lambda x: split_axis(x.shape[1:], mesh.shape[DATA]), state))
    state_specs, by_lane = jax.tree.map(lambda x: _split(mesh, x.shape), state), _by_lane(mesh)
    sharded = jax.shard_map(
        partial(on_a_device, split),
        mesh=mesh,
        in_specs=(SHARED, state_specs, *(by_lane for _ in own)),
        out_specs=(state_specs, by_lane) if returns_state else by_lane,
        check_vma=False,
    )
    # By default a GPU would run a user's own float32 layers in TF32, and a TPU in bfloat16.
    with tracing_for(platform), jax.default_matmul_precision("highest"):
        return sharded(shared, state, *own)


def _named(program: Any, function: Any) -> Any:
    """Name a program after its function, for profiles and logs."""
    program.__name__ = getattr(function, "__name__", type(function).__name__)
    return program
