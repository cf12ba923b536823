"""A block: the lanes that advance together in one call of the training program, with their state on the devices.

On an accelerator, all of a job's lanes are one block. On a single CPU device, each lane is a block of its own.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cgjax.engine import cores
from cgjax.engine.compiling import compiled_bytes
from cgjax.engine.mesh import DATA
from cgjax.engine.placement import Placement
from cgjax.engine.recipe import BatchOrder, Recipe
from cgjax.engine.stopping import run_in_background
from cgjax.engine.task import Params, Task
from cgjax.engine.update import CastParams, InitFromParams, InitState, RunConstants, RunState, Step, TrainSteps
from cgjax.streams import Stream, key_data

T = TypeVar("T")
MAX_SHORT_RUN_UPDATES = 4
"""In a run of so few updates, no second shape can save as much padding as it costs to compile."""


class Lane(NamedTuple):
    seed: int
    items: Int[np.ndarray, " manifest"]
    """The training items that its batches are drawn from, one for each row of its manifest."""
    recipe: Recipe
    """A group's recipes must agree in `updates`, `batch_size`, `curve_points`, `optimizer` and `restore_best`."""
    load_params: Callable[[], Params] | None = None
    """Gives the lane's own initial parameters, in place of the task's. All of a group's lanes have it, or none."""

    def seed_of(self, stream: Stream) -> int:
        return dict(self.recipe.pinned_seeds).get(stream, self.seed)


class Block:
    """Holds its lanes' state on the devices, and applies updates to it.

    `advance` and `evaluate` return futures, and their work is done in the order asked. Wait for those futures before
    calling any other method, since the others read or replace the state.

    `chunk` is the number of updates in one call. Before each call, `check_memory` is given the bytes, on one device, of
    the state and of the whole call. If the placement has more lanes than `lanes`, the rest are padding lanes, which
    never train.
    """

    def __init__(
        self,
        task: Task,
        lanes: Sequence[Lane],
        placement: Placement,
        chunk: int,
        check_memory: Callable[[int, int], None],
    ) -> None:
        self._task, self._lanes, self._placement, self._chunk = task, lanes, placement, chunk
        self._check_memory = check_memory
        self._runs_on_one_core = placement.device.platform == "cpu" and placement.mesh.size == 1
        self._orders = [BatchOrder(lane.items, lane.seed_of(Stream.ORDER), lane.recipe.batch_size) for lane in lanes]
        self._data = placement.replicate_once(task.data)
        self._constants = placement.shard_by_lane(self._make_constants())
        optimizer = lanes[0].recipe.optimizer
        self._train_steps = placement.jit_training(TrainSteps(task, optimizer))
        with_bf16_params = placement.platform != "cpu" and placement.mesh.shape[DATA] == 1
        self._init_state = InitState(task, optimizer, with_bf16_params)
        self._state: RunState | None = None
        self._snapshot_leaves: Sequence[np.ndarray] | None = None
        """A snapshot's arrays, until they are loaded onto the devices."""
        self._best_params: list[np.ndarray] = []
        """On the host, the parameters of each lane's best curve point, if the recipe restores those."""
        self._last_queued: Future[Any] = cores.finished(None)
        """The work that was queued last. On a single core, the next waits for it."""

    def advance(self, start: int, count: int, running: Bool[np.ndarray, " lane"]) -> Future[Float[Array, "lane chunk"]]:
        """Apply `count` updates, from number `start`, to the running lanes.

        They must lie in one chunk, and chunks begin at multiples of their length. The result has a place for each of
        the chunk's updates, with the loss before it if it was applied.
        """

        def work() -> Array:
            arguments = self._data, self.get_state(), self._constants, self._make_steps(start, count, running)
            self._check_memory(self._state_bytes, compiled_bytes(self._train_steps, arguments, self._placement.stop))
            self._state, losses = self._train_steps(*arguments)
            return losses

        if not self._runs_on_one_core:
            return cores.finished(work())  # The devices queue the calls themselves.
        self._last_queued = cores.run_after(self._last_queued, lambda: jax.block_until_ready(work()), "training")
        return self._last_queued

    def warm_up(self, start: int) -> None:
        """Compile the call from update `start`, while another thread compiles and makes the state."""
        shapes, stop = self._state_shapes(), self._placement.stop
        shardings = self._placement.state_shardings(shapes)
        state = jax.tree.map(lambda leaf, sharding: leaf.update(sharding=sharding), shapes, shardings)
        steps = self._make_steps(start, count=0, running=np.ones(len(self._lanes), bool))
        making_state = self.evaluate(lambda *_: None)  # An evaluation makes the state if there is none yet.
        try:
            compiled_bytes(self._train_steps, (self._data, state, self._constants, steps), stop)
        finally:
            stop.result(making_state)

    def evaluate(self, function: Callable[[Params, Placement], T]) -> Future[T]:
        """Call `function` with the lanes' parameters. Wait for its result before the next `advance`."""

        def work() -> T:
            return jax.block_until_ready(function(self.get_state().params, self._placement))

        if self._runs_on_one_core:
            self._last_queued = cores.run_after(self._last_queued, work, "evaluation")
        else:
            self._last_queued = run_in_background(work)
        return self._last_queued

    def get_state(self) -> RunState:
        """Return the state on the devices, which is made at first use."""
        if self._state is None:
            self._state = (
                self._make_initial_state() if self._snapshot_leaves is None else self._load_state(self._snapshot_leaves)
            )
            self._snapshot_leaves = None
        return self._state

    def fetch(self, tree: T) -> T:
        """Return a part of the state on the host, without the padding lanes."""
        return jax.tree.map(lambda leaf: leaf[: len(self._lanes)], jax.device_get(tree))

    def fetch_leaves(self) -> list[np.ndarray]:
        """Return the arrays to save, on the host. They are the same on any mesh."""
        state = self.get_state()
        return self.fetch(jax.tree.leaves((state.params, state.optimizer))) + self._fetch_best_params()

    def keep_best_params(self, lanes: Bool[np.ndarray, " lane"]) -> None:
        """Copy these lanes' parameters to the host, as their best so far."""
        self._best_params = _choose_by_lane(
            lanes, self.fetch(jax.tree.leaves(self.get_state().params)), self._fetch_best_params()
        )

    def restore_best_params(self, lanes: Bool[np.ndarray, " lane"]) -> None:
        """Give these lanes their best parameters, once they have ended."""
        leaves, structure = jax.tree.flatten(self.fetch(self.get_state().params))
        restored = self._put_on_devices(_choose_by_lane(lanes, self._fetch_best_params(), leaves))
        self._state = self.get_state()._replace(params=jax.tree.unflatten(structure, restored))

    def replace_state(self, leaves: Sequence[np.ndarray]) -> None:
        """Free the state on the devices. These saved leaves take its place when it is next needed."""
        self._state, self._snapshot_leaves, self._best_params = None, leaves, []

    def drop_optimizer(self) -> None:
        """Free the optimizer's state, once training has ended."""
        self._state = self.get_state()._replace(optimizer=(), bf16_params=None)

    def _fetch_best_params(self) -> list[np.ndarray]:
        params = self.get_state().params  # This loads any that were saved.
        if not self._best_params and self._lanes[0].recipe.restore_best:
            self._best_params = [np.array(leaf) for leaf in self.fetch(jax.tree.leaves(params))]
        return self._best_params

    def _make_initial_state(self) -> RunState:
        if self._lanes[0].load_params:
            by_lane = [lane.load_params() for lane in self._lanes if lane.load_params]
            params = jax.tree.map(lambda *leaves: self._pad_lanes(np.stack(leaves)), *by_lane)
            return self._placement.make_state(
                InitFromParams(self._init_state), None, self._placement.shard_state(params)
            )
        pretrained = self._placement.shard_state(self._task.pretrained, lane_axis=False)
        keys = self._placement.shard_by_lane(self._make_keys(Stream.WEIGHTS))
        return self._placement.make_state(self._init_state, pretrained, keys)

    def _load_state(self, saved: Sequence[np.ndarray]) -> RunState:
        """Load a snapshot's leaves: the parameters, then the optimizer's state, and then any best parameters."""
        shapes = self._state_shapes()
        leaves, structure = jax.tree.flatten((shapes.params, shapes.optimizer))
        params, optimizer_state = jax.tree.unflatten(structure, self._put_on_devices(saved[: len(leaves)]))
        self._best_params = list(saved[len(leaves) :])
        bf16_params = shapes.bf16_params
        if bf16_params:
            bf16_params = self._placement.make_state(CastParams(self._task), None, params)
        return RunState(params, optimizer_state, bf16_params)

    def _put_on_devices(self, leaves: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [self._placement.shard_state(self._pad_lanes(leaf)) for leaf in leaves]

    def _make_constants(self) -> RunConstants:
        weight_decays = np.array([lane.recipe.weight_decay for lane in self._lanes], np.float32)
        clips = np.array([lane.recipe.clip or np.inf for lane in self._lanes], np.float32)
        return RunConstants(self._make_keys(Stream.DROPOUT), self._pad_lanes(weight_decays), self._pad_lanes(clips))

    def _make_steps(self, start: int, count: int, running: Bool[np.ndarray, " lane"]) -> Step:
        """Return the steps of the chunk that holds update `start`, of which `count` are active in running lanes."""
        first = start - start % self._chunk
        updates: Any = np.arange(first, first + self._chunk, dtype=np.int32)
        rates = np.stack([lane.recipe.learning_rates(updates) for lane in self._lanes])
        is_wanted = (start <= updates) & (updates < start + count)
        is_running: Any = np.pad(running, (0, self._placement.lanes - len(running)))
        steps = Step(
            batch=self._collate(first),
            update=self._pad_lanes(np.tile(updates, (len(self._lanes), 1))),
            learning_rate=self._pad_lanes(rates),
            active=is_running[:, None] & is_wanted,
        )
        return self._placement.shard_by_lane(steps)

    def _collate(self, start: int) -> Any:
        """Return a chunk's batches."""
        examples = np.stack([order.batches(start, self._chunk) for order in self._orders])
        length = self._lanes[0].recipe.updates
        if (
            0 < length <= MAX_SHORT_RUN_UPDATES
        ):  # Packed beside the whole run, each chunk gets one shape, and so one program.
            whole_run = np.stack([order.batches(0, length) for order in self._orders])
            examples = np.concatenate([examples, whole_run], axis=1)
        batches = self._task.collate(self._pad_lanes(examples))
        return jax.tree.map(lambda leaf: leaf[:, : self._chunk], batches)

    def _pad_lanes(self, array: np.ndarray) -> Any:
        """Extend the lane axis to the placement's lanes. A padding lane repeats the last real one."""
        padding = self._placement.lanes - len(array)
        return np.concatenate([array, np.repeat(array[-1:], padding, axis=0)]) if padding else array

    @cached_property
    def _state_bytes(self) -> int:
        leaves = jax.tree.leaves(self.get_state())
        return sum(leaf.dtype.itemsize * math.prod(leaf.sharding.shard_shape(leaf.shape)) for leaf in leaves)

    def _state_shapes(self) -> RunState:
        return self._placement.eval_state_shapes(
            self._init_state, self._task.pretrained, self._make_keys(Stream.WEIGHTS)
        )

    def _make_keys(self, stream: Stream) -> Any:
        return self._pad_lanes(np.stack([key_data(lane.seed_of(stream), stream) for lane in self._lanes]))


def _choose_by_lane(
    lanes: Bool[np.ndarray, " lane"], chosen: list[np.ndarray], others: list[np.ndarray]
) -> list[np.ndarray]:
    """Return new arrays that are `chosen` in these lanes, and `others` in the rest."""
    results = []
    for if_chosen, otherwise in zip(chosen, others, strict=True):
        mask = np.expand_dims(lanes, tuple(range(1, if_chosen.ndim)))
        results.append(np.where(mask, if_chosen, otherwise))
    return results
