"""A block is a group of lanes that advance together, in one call of the training program."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from cgjax.engine import cores
from cgjax.engine.placement import Placement, compiled_bytes
from cgjax.engine.recipe import BatchOrder, Recipe
from cgjax.engine.task import Params, Task
from cgjax.engine.update import InitState, RoundParams, RunConstants, RunState, Step, TrainSteps
from cgjax.streams import Stream, key_data

T = TypeVar("T")


class Lane(NamedTuple):
    seed: int
    items: Int[np.ndarray, " manifest"]
    """The training items that its batches are drawn from, one for each row of its manifest."""
    recipe: Recipe
    """A group's recipes may differ in everything but `updates`, `batch_size` and `curve_points`."""


class Block:
    """Holds its lanes' state on the device. Its methods return at once, and their work is done in the order asked.

    `chunk` is the number of updates in one call. Before each, `check_memory` is given the bytes of the state and of
    the whole call.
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
        self._orders = [BatchOrder(lane.items, lane.seed, lane.recipe.batch_size) for lane in lanes]
        self._data = placement.share(task.data)
        values: Any = np.array([(lane.recipe.weight_decay, lane.recipe.clip or np.inf) for lane in lanes], np.float32)
        self._constants = placement.share(RunConstants(self._keys(Stream.DROPOUT), *values.T))
        self._train_steps = placement.compile(TrainSteps(task), donate=True)
        self._init_state = placement.compile(InitState(task))
        self._state: RunState | None = None
        self._saved: Sequence[np.ndarray] | None = None
        self._latest: Future[Any] = cores.finished(None)

    def advance(self, start: int, count: int, running: Bool[np.ndarray, " lane"]) -> Future[Float[Array, "lane chunk"]]:
        """Apply `count` updates, from number `start`, to the running lanes, and return the loss before each."""

        def work() -> Array:
            arguments = self._data, self.state(), self._constants, self._steps(start, count, running)
            self._check_memory(self._state_bytes, compiled_bytes(self._train_steps, arguments))
            self._state, losses = self._train_steps(*arguments)
            return losses

        return self._submit(work, "training")

    def warm_up(self, start: int) -> None:
        """Compile the call from update `start` on this thread, while a core compiles and makes the state."""
        place = self._constants.clip.sharding
        state = jax.tree.map(lambda leaf: leaf.update(sharding=place), self._state_shapes())
        steps = self._steps(start, 0, np.ones(len(self._lanes), bool))
        making = self.evaluate(lambda *_: None)
        compiled_bytes(self._train_steps, (self._data, state, self._constants, steps))
        making.result()

    def evaluate(self, function: Callable[[Params, Placement], T]) -> Future[T]:
        """Call `function` with the lanes' parameters."""
        return self._submit(lambda: function(self.state().params, self._placement), "evaluation")

    def state(self) -> RunState:
        """Return the state on the device, which is made at first use. No work may be waiting."""
        if self._state is None:
            if self._saved is None:
                # A program runs where the arguments that it uses are, and a pretrained start uses no key.
                start = self._placement.share((self._task.pretrained, self._keys(Stream.WEIGHTS)))
                self._state = self._init_state(*start)
            else:
                structure = jax.tree.structure((shapes := self._state_shapes())[:2])
                params, moments = self._placement.share(jax.tree.unflatten(structure, self._saved))
                rounded = shapes.rounded and self._placement.compile(RoundParams(self._task))(None, params)
                self._state, self._saved = RunState(params, moments, rounded), None
        return self._state

    def leaves(self) -> list[np.ndarray]:
        """Return the arrays to save, on the host. No work may be waiting."""
        return jax.device_get(jax.tree.leaves(self.state()[:2]))

    def restore(self, leaves: Sequence[np.ndarray]) -> None:
        """Free the state on the device. These saved leaves take its place when it is next needed."""
        self._state, self._saved = None, leaves

    def drop_optimizer(self) -> None:
        """Free the optimizer's state, once training has ended."""
        self._state = self.state()._replace(optimizer=(), rounded=None)

    def _steps(self, start: int, count: int, running: Bool[np.ndarray, " lane"]) -> Step:
        examples = np.stack([order.batches(start, self._chunk) for order in self._orders])
        updates = np.arange(start, start + self._chunk, dtype=np.int32)
        rates = np.stack([lane.recipe.learning_rates(updates) for lane in self._lanes])
        active = running[:, None] & (updates < start + count)
        parts: Any = (self._task.collate(examples), np.tile(updates, (len(self._lanes), 1)), rates, active)
        return self._placement.share(Step(*parts))

    @cached_property
    def _state_bytes(self) -> int:
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self.state()))

    def _state_shapes(self) -> RunState:
        return jax.eval_shape(self._init_state, self._task.pretrained, self._keys(Stream.WEIGHTS))

    def _keys(self, stream: Stream) -> Any:
        return np.stack([key_data(lane.seed, stream) for lane in self._lanes])

    def _submit(self, work: Callable[[], T], queue: Literal["training", "evaluation"]) -> Future[T]:
        if self._placement.device.platform != "cpu":
            return cores.finished(work())  # An accelerator queues the calls itself.
        self._latest = cores.run_after(self._latest, lambda: jax.block_until_ready(work()), queue)
        return self._latest
