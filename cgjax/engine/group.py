"""Drives the runs that share one program on one device, and keeps each one's history."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from cgjax.engine.placement import Placement, compiled_bytes
from cgjax.engine.recipe import BatchOrder, Recipe
from cgjax.engine.task import Params, Task
from cgjax.engine.update import Advance, Begin, RunConstants, RunState, Step
from cgjax.streams import Stream, key_data


class Lane(NamedTuple):
    seed: int
    items: Int[np.ndarray, " manifest"]
    """What its batches are drawn from: an item for each row of its manifest."""
    recipe: Recipe
    """A group's recipes may differ in everything but `updates`, `batch_size` and `curve_points`."""


@dataclass
class History:
    """What has happened to one run so far."""

    losses: list[float] = field(default_factory=list)
    """The training loss of each update applied."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """The task's probes, and the `update` after which each was taken."""
    ended: Literal["stopped", "diverged"] | None = None

    def at(self, points: Iterable[float]) -> "History":
        """A copy whose curves have only these points."""
        wanted = set(points)
        kept = [index for index, update in enumerate(self.curves.get("update", [])) if update in wanted]
        curves = {name: [values[index] for index in kept] for name, values in self.curves.items() if kept}
        return History(list(self.losses), curves, self.ended)


@dataclass
class Snapshot:
    """All that a group needs to go on from `update`."""

    update: int
    leaves: Sequence[np.ndarray]
    """Of the state, each with a leading lane axis."""
    histories: Sequence[History]

    def take(self, lanes: Sequence[int]) -> "Snapshot":
        if list(lanes) == list(range(len(self.histories))):
            return self
        return Snapshot(self.update, [leaf[list(lanes)] for leaf in self.leaves], [self.histories[i] for i in lanes])


class Group:
    def __init__(
        self,
        task: Task,
        lanes: Sequence[Lane],
        device: Any,
        chunk: int,
        snapshot: Snapshot | None = None,
        *,
        points: Iterable[int] = (),
        deterministic: bool = False,
        memory: float = np.inf,
    ) -> None:
        """`chunk` is the number of updates in one call. The curves get these `points` besides the recipe's.

        Training raises `MemoryError` rather than run a program of several lanes that needs more than `memory` bytes.
        """
        self._memory = memory if len(lanes) > 1 else np.inf
        self._checked: set[Any] = set()
        self.task, self.lanes, self.chunk, self.updates = task, lanes, chunk, lanes[0].recipe.updates
        self.points = sorted({*lanes[0].recipe.curve_updates, *points})
        self.placement = placement = Placement(device, len(lanes), deterministic)
        self._orders = [BatchOrder(lane.items, lane.seed, lane.recipe.batch_size) for lane in lanes]
        self._data = placement.share(task.data)
        self._in_flight: tuple[Float[Array, "lane update"], int] | None = None

        def keys(stream: Stream) -> Any:
            return placement.share(np.stack([key_data(lane.seed, stream) for lane in lanes]))

        values: Any = np.array([(lane.recipe.weight_decay, lane.recipe.clip or np.inf) for lane in lanes], np.float32)
        self._constants = placement.share(RunConstants(keys(Stream.DROPOUT), *values.T))

        self.program = placement.compile(Advance(task), donate=True)
        begin = placement.compile(Begin(task))
        if snapshot:
            shape = jax.tree.structure(jax.eval_shape(begin, task.pretrained, keys(Stream.WEIGHTS)))
            self.state: RunState = placement.share(jax.tree.unflatten(shape, snapshot.leaves))
        else:
            self.state = begin(task.pretrained, keys(Stream.WEIGHTS))
        self.update = snapshot.update if snapshot else 0
        self.histories = list(snapshot.histories) if snapshot else [History() for _ in lanes]
        if self.at_point and not snapshot:
            self._probe()

    @property
    def at_point(self) -> bool:
        """Whether the curves have a point here, so that the histories are up to date."""
        after = bisect_right(self.points, self.update)
        return after > 0 and self.points[after - 1] == self.update

    def reached(self, update: int) -> bool:
        return self.update >= update or all(history.ended for history in self.histories)

    def train(self, until: int | None = None) -> Iterator[int]:
        """Train to an update or the end, yielding the one reached after each chunk. Histories may lag by a chunk."""
        until = self.updates if until is None else until
        while not self.reached(until):
            after = bisect_right(self.points, self.update)
            self._advance(min([self.update + self.chunk, until, *self.points[after : after + 1]]) - self.update)
            if self.at_point:
                self._probe()
            yield self.update
        self._collect()

    def snapshot(self) -> Snapshot:
        """The runs as they stand. On a CPU the leaves are views: drop them before training goes on."""
        self._collect()
        histories = [history.at(history.curves.get("update", [])) for history in self.histories]
        return Snapshot(self.update, jax.device_get(jax.tree.leaves(self.state)), histories)

    def params(self) -> list[Params]:
        """Each run's parameters, on the host."""
        leaves, shape = jax.tree.flatten(jax.device_get(self.state.params))
        return [jax.tree.unflatten(shape, [leaf[lane] for leaf in leaves]) for lane in range(len(self.lanes))]

    def score(self, lanes: Sequence[int] | None = None) -> list[Any | None]:
        """The results in these lanes or in all, with None for a run that diverged."""
        self._collect()
        if self.reached(self.updates):
            self.state = self.state._replace(optimizer=())
        lanes = range(len(self.lanes)) if lanes is None else lanes
        sound = {lane: self.lanes[lane].items for lane in lanes if self.histories[lane].ended != "diverged"}
        results = self.task.score(self.state.params, self.placement, sound) if sound else []
        return list(map(dict(zip(sound, results, strict=True)).get, lanes))

    def _advance(self, count: int) -> None:
        examples = np.stack([order.batches(self.update, self.chunk) for order in self._orders])
        updates = np.arange(self.update, self.update + self.chunk, dtype=np.int32)
        rates = np.stack([lane.recipe.learning_rates(updates) for lane in self.lanes])
        running = np.array([not history.ended for history in self.histories])
        active = running[:, None] & (updates < self.update + count)
        steps: Any = (self.task.collate(examples), np.tile(updates, (len(self.lanes), 1)), rates, active)
        arguments = self._data, self.state, self._constants, self.placement.share(Step(*steps))
        leaves, structure = jax.tree.flatten(steps)
        if (shape := (structure, *(leaf.shape for leaf in leaves))) not in self._checked:
            if compiled_bytes(self.program, arguments) > self._memory:
                raise MemoryError
            self._checked.add(shape)
        self.state, losses = self.program(*arguments)
        # The previous chunk's losses are read only now, so the device works while the host packs.
        self._collect()
        self._in_flight = losses, count
        self.update += count

    def _collect(self) -> None:
        if self._in_flight is None:
            return
        (losses, count), self._in_flight = self._in_flight, None
        for history, values in zip(self.histories, np.asarray(losses)[:, :count], strict=True):
            if history.ended:
                continue
            if not (finite := np.isfinite(values)).all():
                values, history.ended = values[: finite.argmin() + 1], "diverged"
            history.losses += values.tolist()

    def _probe(self) -> None:
        self._collect()
        point = self.task.probe(self.state.params, self.placement)
        for index, (lane, history) in enumerate(zip(self.lanes, self.histories, strict=True)):
            if history.ended:
                continue
            history.curves.setdefault("update", []).append(self.update)
            for name, values in point.items():
                history.curves.setdefault(name, []).append(float(values[index]))
            if lane.recipe.patience and self.update < self.updates:
                losses = history.curves["dev_loss"]
                if len(losses) - 1 - np.argmin(losses) >= lane.recipe.patience:
                    history.ended = "stopped"
