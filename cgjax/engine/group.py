"""Drives the runs that share one program on one mesh, and keeps each one's history."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from cgjax.engine import cores
from cgjax.engine.block import Block, Lane
from cgjax.engine.mesh import LANE
from cgjax.engine.placement import Placement, lanes_in_a_call
from cgjax.engine.stopping import Stop
from cgjax.engine.task import Params, Task


@dataclass
class History:
    """What has happened to one run so far."""

    losses: list[float] = field(default_factory=list)
    """The training loss of each update applied."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """The learning curves by name, and under `update` the update after which each point was taken."""
    ended: Literal["stopped", "diverged"] | None = None

    def at(self, points: Iterable[float]) -> "History":
        """Return a copy whose curves have only these points."""
        wanted = set(points)
        kept = [index for index, update in enumerate(self.curves.get("update", [])) if update in wanted]
        curves = {name: [values[index] for index in kept] for name, values in self.curves.items() if kept}
        return History(list(self.losses), curves, self.ended)


@dataclass
class Snapshot:
    """All that a group needs to go on from `update`."""

    update: int
    leaves: Sequence[np.ndarray]
    """The arrays of the state, each with a leading lane axis."""
    histories: Sequence[History]

    def take(self, lanes: Sequence[int]) -> "Snapshot":
        """Return the snapshot of only these lanes."""
        if list(lanes) == list(range(len(self.histories))):
            return self
        return Snapshot(self.update, [leaf[list(lanes)] for leaf in self.leaves], [self.histories[i] for i in lanes])


class Group:
    """Trains `lanes` on `mesh`, from their start or from a `snapshot`.

    `chunk` is the number of updates in one call of the program, and `width` the number of lanes in it, which by default
    suits the mesh. The curves get these `points` besides the recipe's. If a device has several lanes, training raises
    `MemoryError` rather than take more than `memory` bytes of it. Once `stop` is set, whatever waits for a compilation
    or an evaluation raises `Stopped`. So does `snapshot`, if that has left the lanes at different updates.
    """

    def __init__(
        self,
        task: Task,
        lanes: Sequence[Lane],
        mesh: Mesh,
        chunk: int,
        snapshot: Snapshot | None = None,
        *,
        width: int | None = None,
        points: Iterable[int] = (),
        deterministic: bool = False,
        memory: float = np.inf,
        stop: Stop | None = None,
    ) -> None:
        self.task, self.lanes, self.chunk, self.updates = task, lanes, chunk, lanes[0].recipe.updates
        self.points = sorted({*lanes[0].recipe.curve_updates, *points})
        self.update = snapshot.update if snapshot else 0
        self.histories = list(snapshot.histories) if snapshot else [History() for _ in lanes]
        self._in_flight: list[tuple[slice, Future[Float[Array, "lane update"]], int]] = []
        self._joined = list(snapshot.leaves) if snapshot else []
        """The state, while a snapshot has it instead of the blocks."""
        self._made: list[tuple[slice, Block]] = []
        self._stop = stop or Stop()
        copies: dict[int, Any] = {}
        width, rows = width or lanes_in_a_call(mesh.devices.flat[0].platform, mesh.size, len(lanes)), mesh.shape[LANE]
        data_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(task.data))
        check = partial(_check_memory, memory if len(lanes) > rows else np.inf, -(-len(lanes) // width), data_bytes)
        for first in range(0, len(lanes), width):
            own = lanes[part := slice(first, first + width)]
            placement = Placement(mesh, len(own) + -len(own) % rows, deterministic, self._stop, copies)
            self._made.append((part, Block(task, own, placement, chunk, check)))
        if not self.reached(self.updates):
            self._blocks[0][1].warm_up(self.update)
        if self.at_point:
            self._add_curve_point()

    @property
    def at_point(self) -> bool:
        """Whether the curves have a point here, so that the histories are up to date."""
        after = bisect_right(self.points, self.update)
        return after > 0 and self.points[after - 1] == self.update

    def reached(self, update: int) -> bool:
        """Whether training has got to this update, or every run has ended before it."""
        return self.update >= update or all(history.ended for history in self.histories)

    def train(self, until: int | None = None) -> Iterator[int]:
        """Train to an update or the end, yielding the one reached after each chunk. Histories may lag by a chunk."""
        until = self.updates if until is None else until
        while not self.reached(until):
            after = bisect_right(self.points, self.update)
            self._advance(min([self.update + self.chunk, until, *self.points[after : after + 1]]) - self.update)
            if self.at_point:
                self._add_curve_point()
            yield self.update
        self._collect()

    def snapshot(self) -> Snapshot:
        """Return the runs as they stand. On a CPU the leaves are the state itself, so drop them before training."""
        self._collect()
        histories = [history.at(history.curves.get("update", [])) for history in self.histories]
        parts = [block.leaves() for _, block in self._blocks]
        if len(parts) == 1:
            return Snapshot(self.update, parts[0], histories)
        # The blocks give up their arrays, which are joined one at a time, so that the state is never held twice.
        for _, block in self._blocks:
            block.restore([])
        leaves = [np.concatenate([own.pop(0) for own in parts]) for _ in range(len(parts[0]))]
        self._joined = list(leaves)
        return Snapshot(self.update, leaves, histories)

    def params(self) -> list[Params]:
        """Return each run's parameters, on the host."""
        self._collect()
        found = [jax.tree.flatten(block.fetch(block.state().params)) for _, block in self._blocks]
        return [jax.tree.unflatten(shape, lane) for leaves, shape in found for lane in zip(*leaves, strict=True)]

    def score(self, lanes: Sequence[int] | None = None, *, keep_optimizer: bool = False) -> list[Any | None]:
        """Return the results in these lanes or in all, with None for a run that diverged."""
        self._collect()
        if self.reached(self.updates) and not keep_optimizer:
            for _, block in self._blocks:
                block.drop_optimizer()
        lanes = range(len(self.lanes)) if lanes is None else lanes
        sound = {lane for lane in lanes if self.histories[lane].ended != "diverged"}
        scoring = []
        for part, block in self._blocks:
            if own := [lane for lane in range(part.start, part.stop) if lane in sound]:
                if self.lanes[0].recipe.restore_best:
                    block.go_back(np.isin(np.arange(len(self.lanes))[part], own))
                items = {lane - part.start: self.lanes[lane].items for lane in own}
                scoring.append((own, block.evaluate(partial(self.task.score, lanes=items))))
        results: dict[int, Any] = {}
        for own, future in scoring:
            results |= zip(own, self._stop.result(future), strict=True)
        return [results.get(lane) for lane in lanes]

    @property
    def _blocks(self) -> list[tuple[slice, Block]]:
        """Each block with its lanes. They first take the state back from a snapshot, again an array at a time."""
        if self._joined:
            parts: list[list[np.ndarray]] = [[] for _ in self._made]
            while self._joined:
                leaf = self._joined.pop(0)
                for own, (part, _) in zip(parts, self._made, strict=True):
                    own.append(leaf[part].copy() if len(parts) > 1 else leaf)
            for own, (_, block) in zip(parts, self._made, strict=True):
                block.restore(own)
        return self._made

    def _advance(self, count: int) -> None:
        running = np.array([not history.ended for history in self.histories])
        started = [
            (part, block.advance(self.update, count, running[part]), count)
            for part, block in self._blocks
            if running[part].any()
        ]
        # The previous chunk's losses are read only now, so the device has work while the host packs.
        self._collect()
        self._in_flight = started
        self.update += count

    def _collect(self) -> None:
        """Wait for the chunk in flight, and add its losses to the histories."""
        ended = [(part, np.asarray(losses.result())[:, :count]) for part, losses, count in self._in_flight]
        self._in_flight = []
        for part, losses in ended:
            for history, values in zip(self.histories[part], losses, strict=False):  # Fillers come last.
                if history.ended:
                    continue
                if not (finite := np.isfinite(values)).all():
                    values, history.ended = values[: finite.argmin() + 1], "diverged"
                history.losses += values.tolist()

    def _add_curve_point(self) -> None:
        """Add a point to the curves of each running lane. A snapshot may have been taken before it or after."""

        def lacks_it(history: History) -> bool:
            return not history.ended and history.curves.get("update", [])[-1:] != [self.update]

        wanted = [(part, block) for part, block in self._blocks if any(map(lacks_it, self.histories[part]))]
        points = [(part, block, block.evaluate(self.task.curve_point)) for part, block in wanted]
        self._collect()
        for part, block, future in points:
            point, improved = self._stop.result(future), np.zeros(len(self.lanes[part]), bool)
            for index, (lane, history) in enumerate(zip(self.lanes[part], self.histories[part], strict=True)):
                if lacks_it(history):
                    values = {name: float(values[index]) for name, values in point.items()}
                    improved[index] = self._record(lane, history, values)
            if self.lanes[0].recipe.restore_best and improved.any():
                block.remember(improved)

    def _record(self, lane: Lane, history: History, point: dict[str, float]) -> bool:
        """Add the point, and stop the run if its patience is spent. Return whether a watched curve is at its best."""
        for name, value in ({"update": self.update} | point).items():
            history.curves.setdefault(name, []).append(value)
        if not (lane.recipe.patience or lane.recipe.restore_best):
            return False
        since_best = len(history.curves["update"]) - 1 - lane.recipe.best_point(history.curves)
        if lane.recipe.patience and self.update < self.updates and since_best >= lane.recipe.patience:
            history.ended = "stopped"
        return not since_best


def _check_memory(memory: float, blocks: int, data_bytes: int, state_bytes: int, call_bytes: int) -> None:
    """Raise `MemoryError` unless the blocks fit. A running one takes its call's bytes, a waiting one its state's."""
    running = min(blocks, cores.count())
    if data_bytes + running * (call_bytes - data_bytes) + (blocks - running) * state_bytes > memory:
        raise MemoryError
