"""Drives the runs that share one program, and keeps each one's history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from cgjax.engine.placement import Placement
from cgjax.engine.recipe import BatchOrder, Recipe
from cgjax.engine.task import Task
from cgjax.engine.update import Advance, Begin, RunConstants, RunState, Step
from cgjax.streams import Stream, key_data


@dataclass
class History:
    """What has happened to one run so far."""

    losses: list[float] = field(default_factory=list)
    """The training loss of each update applied."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """The task's probes, and the `update` after which each was taken."""
    ended: Literal["stopped", "diverged"] | None = None


@dataclass
class Snapshot:
    """All that a run needs to go on from `update`."""

    update: int
    leaves: Sequence[np.ndarray]
    history: History


class Group:
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        seeds: Sequence[int],
        manifests: Sequence[Int[np.ndarray, " manifest"]],
        devices: Sequence[Any],
        chunk: int,
        snapshots: Sequence[Snapshot] = (),
    ) -> None:
        """`chunk` is the number of updates in one call. `snapshots`, if any, are all of the same update."""
        self.task, self.recipe, self.chunk = task, recipe, chunk
        self.placement = placement = Placement.of(len(seeds), devices)
        self._orders = [BatchOrder(m, seed, recipe.batch_size) for m, seed in zip(manifests, seeds, strict=True)]
        self._data = placement.share(task.data)
        self._in_flight: tuple[Float[Array, "lane update"], int] | None = None

        def keys(stream: Stream) -> np.ndarray:
            return np.stack([key_data(seed, stream) for seed in placement.fill(seeds)])

        ones = np.ones(placement.lanes, np.float32)
        constants: Any = (keys(Stream.DROPOUT), ones * recipe.weight_decay, ones * (recipe.clip or np.inf))
        self._constants = placement.spread(RunConstants(*constants))

        begin = placement.compile(Begin(task))
        if snapshots:
            shape = jax.tree.structure(jax.eval_shape(begin, task.pretrained, keys(Stream.WEIGHTS)))
            leaves = zip(*(snapshot.leaves for snapshot in placement.fill(snapshots)), strict=True)
            self.state: RunState = jax.tree.unflatten(shape, [placement.spread(np.stack(leaf)) for leaf in leaves])
        else:
            self.state = begin(task.pretrained, keys(Stream.WEIGHTS))
        self.update = snapshots[0].update if snapshots else 0
        self.histories = [snapshot.history for snapshot in snapshots] or [History() for _ in seeds]

    @property
    def finished(self) -> bool:
        return self.update >= self.recipe.updates or all(history.ended for history in self.histories)

    def train(self) -> Iterator[int]:
        """Train to the end, yielding the update reached after each chunk. Histories may lag by one chunk."""
        points = self.recipe.curve_updates
        if self.recipe.updates == 0 and points:
            self._probe()
        while not self.finished:
            stop = next((point for point in points if point > self.update), self.recipe.updates)
            self._advance(min(self.chunk, stop - self.update))
            if self.update in points:
                self._probe()
            yield self.update
        self._collect()

    def snapshots(self) -> list[Snapshot]:
        """The runs as they stand. On a CPU the leaves are views: drop them before training goes on."""
        self._collect()
        leaves = jax.device_get(jax.tree.leaves(self.state))
        return [
            Snapshot(self.update, [np.asarray(leaf[lane]) for leaf in leaves], history)
            for lane, history in enumerate(self.histories)
        ]

    def score(self) -> list[Any | None]:
        """Each run's final results, or None if it diverged. This frees the optimizer, so training ends."""
        self.state = self.state._replace(optimizer=())
        lanes = [lane for lane, history in enumerate(self.histories) if history.ended != "diverged"]
        results = dict(zip(lanes, self.task.score(self.state.params, self.placement, lanes), strict=True))
        return [results.get(lane) for lane in range(len(self.histories))]

    def _advance(self, count: int) -> None:
        placement = self.placement
        examples = np.stack(placement.fill([order.batches(self.update, self.chunk) for order in self._orders]))
        updates = np.tile(np.arange(self.update, self.update + self.chunk, dtype=np.int32), (placement.lanes, 1))
        running = np.array(placement.fill([not history.ended for history in self.histories]))
        active = running[:, None] & (updates < self.update + count)
        steps: Any = (self.task.collate(examples), updates, self.recipe.learning_rates(updates), active)
        advance = placement.compile(Advance(self.task), donate=True)
        self.state, losses = advance(self._data, self.state, self._constants, placement.spread(Step(*steps)))
        # The previous chunk's losses are read only now, so the devices work while the host packs.
        self._collect()
        self._in_flight = losses, count
        self.update += count

    def _collect(self) -> None:
        if self._in_flight is None:
            return
        (losses, count), self._in_flight = self._in_flight, None
        for history, values in zip(self.histories, np.asarray(losses)[:, :count], strict=False):
            if history.ended:
                continue
            if not (finite := np.isfinite(values)).all():
                values, history.ended = values[: finite.argmin() + 1], "diverged"
            history.losses += values.tolist()

    def _probe(self) -> None:
        self._collect()
        point = self.task.probe(self.state.params, self.placement)
        for lane, history in enumerate(self.histories):
            if history.ended:
                continue
            history.curves.setdefault("update", []).append(self.update)
            for name, values in point.items():
                history.curves.setdefault(name, []).append(float(values[lane]))
            if self.recipe.patience and self.update < self.recipe.updates:
                losses = history.curves["dev_loss"]
                if len(losses) - 1 - np.argmin(losses) >= self.recipe.patience:
                    history.ended = "stopped"
