"""The training loop: it advances the lanes that share one program on one mesh, and records each one's history."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float

from cgjax.engine import cores
from cgjax.engine.block import Block, Lane
from cgjax.engine.mesh import LANE
from cgjax.engine.placement import Placement, count_lanes_per_call
from cgjax.engine.stopping import Stop
from cgjax.engine.task import Params, Scorer, Task

MAX_MANIFEST_SAMPLE = 1024
"""The most items of its manifest on which a finished run is scored."""
SMALL_EVAL_LIMIT = 256
"""An `eval_limit` under this also limits the manifest's sample on the curves. Otherwise the task chooses its size."""


@dataclass
class History:
    """What has happened to one run so far."""

    losses: list[float] = field(default_factory=list)
    """The training loss of each update applied."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    """The learning curves by name, and under `update` the update after which each point was taken."""
    ended: Literal["stopped", "diverged"] | None = None

    @property
    def points(self) -> list[float]:
        """The updates at which the curves have a point."""
        return self.curves.get("update", [])

    def add_point(self, update: int, scores: Mapping[str, float]) -> None:
        """Extend the curves. One that an older checkpoint lacks is NaN at the earlier points."""
        earlier = len(self.points)
        for name, value in {"update": update, **scores}.items():
            self.curves.setdefault(name, [math.nan] * earlier).append(value)

    def select_nearest_points(self, updates: Iterable[int]) -> "History":
        """Return a copy with the points at these updates. Where the curves have none, the nearest is taken.

        Points are missing only if the run continued a shorter one, whose points were at other updates.
        """
        if not self.points:
            return self.copy()
        taken = np.array(self.points)
        reached = [update for update in updates if update <= taken[-1]]
        return self.select_points(taken[np.abs(taken - update).argmin()] for update in reached)

    def copy(self) -> "History":
        return self.select_points(self.points)

    def select_points(self, updates: Iterable[float]) -> "History":
        """Return a copy whose curves have only the points at these updates."""
        wanted = set(updates)
        indices = [index for index, update in enumerate(self.points) if update in wanted]
        curves = {name: [values[index] for index in indices] for name, values in self.curves.items()}
        return History(list(self.losses), curves if indices else {}, self.ended)


@dataclass
class Snapshot:
    """All that a group needs to go on from `update`."""

    update: int
    leaves: Sequence[np.ndarray]
    """The arrays of the state, each with a leading lane axis. The parameters come first."""
    histories: Sequence[History]

    def take(self, lanes: Sequence[int]) -> "Snapshot":
        """Return the snapshot of only these lanes."""
        if list(lanes) == list(range(len(self.histories))):
            return self
        leaves = [leaf[list(lanes)] for leaf in self.leaves]
        return Snapshot(self.update, leaves, [self.histories[lane] for lane in lanes])


class _ChunkInFlight(NamedTuple):
    lanes: slice
    losses: Future[Float[Array, "lane chunk"]]
    applied: slice
    """Which of the chunk's updates the call applies."""


class Group:
    """Trains `lanes` on `mesh`, from their start or from a `snapshot`.

    The lanes are divided into blocks of `lanes_per_block`, which by default suits the mesh. One call of the compiled
    program applies a chunk of `chunk` updates to one block. The learning curves get a point after each of the recipe's
    `curve_updates`, and of those given here. A run is scored on at most `eval_limit` items of its manifest.

    If a device has several lanes, training raises `MemoryError` rather than take more than `memory` bytes of it. Once
    `stop` is set, whatever waits for a compilation or an evaluation raises `Stopped`. So does `snapshot`, if that has
    left the lanes at different updates.
    """

    def __init__(
        self,
        task: Task,
        lanes: Sequence[Lane],
        mesh: Mesh,
        chunk: int,
        snapshot: Snapshot | None = None,
        *,
        lanes_per_block: int | None = None,
        curve_updates: Iterable[int] = (),
        eval_limit: int | None = None,
        deterministic: bool = False,
        memory: float = np.inf,
        stop: Stop | None = None,
    ) -> None:
        self.task, self.lanes, self.chunk = task, lanes, chunk
        self.updates = lanes[0].recipe.updates
        """The length of the runs."""
        self.curve_updates = sorted({*lanes[0].recipe.curve_updates, *curve_updates})
        self.update = snapshot.update if snapshot else 0
        """The number of updates started so far."""
        self.histories = list(snapshot.histories) if snapshot else [History() for _ in lanes]
        self._stop = stop or Stop()
        self._sample_limit = min(eval_limit or MAX_MANIFEST_SAMPLE, MAX_MANIFEST_SAMPLE)
        self._in_flight: list[_ChunkInFlight] = []
        self._snapshot_leaves = list(snapshot.leaves) if snapshot else []
        """The state, while a snapshot holds it instead of the blocks."""
        self._curve_scorers: dict[int, Scorer] = {}
        """For each block, by its first lane: what scores the manifests at a curve point."""
        lanes_per_block = lanes_per_block or count_lanes_per_call(mesh.devices.flat[0].platform, mesh.size, len(lanes))
        self._all_blocks = self._make_blocks(mesh, lanes_per_block, deterministic, memory)
        if not self.reached(self.updates):
            _, first_block = self._blocks[0]
            first_block.warm_up(self.update)
        if self.at_curve_point:
            self._add_curve_point()

    @property
    def at_curve_point(self) -> bool:
        """Whether the curves have a point at the current update. The histories are then up to date."""
        passed = bisect_right(self.curve_updates, self.update)
        return passed > 0 and self.curve_updates[passed - 1] == self.update

    def reached(self, update: int) -> bool:
        """Whether training has got to this update, or every run has ended before it."""
        return self.update >= update or all(history.ended for history in self.histories)

    def train(self, until: int | None = None) -> Iterator[int]:
        """Train to an update or the end, yielding the one reached after each call. Histories may lag by a call."""
        until = self.updates if until is None else until
        while not self.reached(until):
            self._advance(min(self._find_next_pause(), until) - self.update)
            if self.at_curve_point:
                self._add_curve_point()
            yield self.update
        self._collect_losses()

    def snapshot(self) -> Snapshot:
        """Return the runs as they stand. On a CPU the leaves are the state itself, so drop them before training."""
        self._collect_losses()
        histories = [history.copy() for history in self.histories]
        by_block = [block.fetch_leaves() for _, block in self._blocks]
        if len(by_block) == 1:
            return Snapshot(self.update, by_block[0], histories)
        # The blocks give up their arrays, which are joined one at a time, so that the state is never held twice.
        for _, block in self._blocks:
            block.replace_state([])
        while by_block[0]:
            self._snapshot_leaves.append(np.concatenate([leaves.pop(0) for leaves in by_block]))
        return Snapshot(self.update, list(self._snapshot_leaves), histories)

    def params(self) -> list[Params]:
        """Return each run's parameters, on the host."""
        self._collect_losses()
        by_run = []
        for _, block in self._blocks:
            leaves, structure = jax.tree.flatten(block.fetch(block.get_state().params))
            by_run += [jax.tree.unflatten(structure, lane) for lane in zip(*leaves, strict=True)]
        return by_run

    def score(self, lanes: Sequence[int] | None = None, *, keep_optimizer: bool = False) -> list[Any | None]:
        """Return the task's results in these lanes or in all, with None for a run that diverged."""
        self._collect_losses()
        if self.reached(self.updates) and not keep_optimizer:
            for _, block in self._blocks:
                block.drop_optimizer()
        lanes = range(len(self.lanes)) if lanes is None else lanes
        scorable = {lane for lane in lanes if self.histories[lane].ended != "diverged"}
        started = []
        for span, block in self._blocks:
            in_block = range(len(self.lanes))[span]
            wanted = [lane for lane in in_block if lane in scorable]
            if not wanted:
                continue
            if self.lanes[0].recipe.restore_best:
                block.restore_best_params(np.isin(in_block, wanted))
            manifests = {lane - span.start: self.lanes[lane].items for lane in wanted}
            started.append((wanted, block.evaluate(partial(self.task.score, lanes=manifests))))
        results: dict[int, Any] = {}
        for wanted, future in started:
            results.update(zip(wanted, self._stop.result(future), strict=True))
        return [results.get(lane) for lane in lanes]

    def measure_fit(self) -> list[dict[str, float]]:
        """Return each run's scores on its own manifest, and its weight norm.

        `score` may restore a run's best weights. Call this afterwards, to measure the same ones.
        """
        self._collect_losses()
        started = [(span, block.evaluate(partial(self._measure_final_fit, span))) for span, block in self._blocks]
        by_run = []
        for span, future in started:
            scores = self._stop.result(future)
            by_run += [_take_lane(scores, index) for index in range(len(self.lanes[span]))]
        return by_run

    def _make_blocks(
        self, mesh: Mesh, lanes_per_block: int, deterministic: bool, memory: float
    ) -> list[tuple[slice, Block]]:
        rows = mesh.shape[LANE]
        block_count = math.ceil(len(self.lanes) / lanes_per_block)
        data_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(self.task.data))
        limit = memory if len(self.lanes) > rows else np.inf  # A device's only lane is tried whatever it takes.
        check_memory = partial(_check_memory, limit, block_count, data_bytes)  # A block supplies the other sizes.
        replicas: dict[int, Any] = {}  # The blocks share one copy of the task's data.
        blocks = []
        for first in range(0, len(self.lanes), lanes_per_block):
            span = slice(first, first + lanes_per_block)
            lanes_with_padding = rows * math.ceil(len(self.lanes[span]) / rows)
            placement = Placement(mesh, lanes_with_padding, deterministic, self._stop, replicas)
            blocks.append((span, Block(self.task, self.lanes[span], placement, self.chunk, check_memory)))
        return blocks

    @property
    def _blocks(self) -> list[tuple[slice, Block]]:
        """Each block, with the span of lanes that it holds. If a snapshot has their state, they first take it back."""
        if self._snapshot_leaves:
            self._restore_blocks()
        return self._all_blocks

    def _restore_blocks(self) -> None:
        """Divide a snapshot's arrays among the blocks, one at a time, so that the state is never held twice."""
        by_block: list[list[np.ndarray]] = [[] for _ in self._all_blocks]
        while self._snapshot_leaves:
            leaf = self._snapshot_leaves.pop(0)
            for leaves, (span, _) in zip(by_block, self._all_blocks, strict=True):
                leaves.append(leaf[span].copy() if len(by_block) > 1 else leaf)
        for leaves, (_, block) in zip(by_block, self._all_blocks, strict=True):
            block.replace_state(leaves)

    def _find_next_pause(self) -> int:
        """Return the end of the current chunk, or the next curve point if that comes first.

        Chunks always start at multiples of their length. A batch's padding depends on the others in its chunk, and so
        it is the same wherever training pauses.
        """
        chunk_end = (self.update // self.chunk + 1) * self.chunk
        passed = bisect_right(self.curve_updates, self.update)
        return min(chunk_end, self.curve_updates[passed]) if passed < len(self.curve_updates) else chunk_end

    def _advance(self, count: int) -> None:
        """Start `count` updates, all of one chunk, in every block that has a running lane."""
        running = np.array([not history.ended for history in self.histories])
        offset = self.update % self.chunk
        started = [
            _ChunkInFlight(span, block.advance(self.update, count, running[span]), slice(offset, offset + count))
            for span, block in self._blocks
            if running[span].any()
        ]
        # The previous call's losses are read only now, so the device has work while the host packs.
        self._collect_losses()
        self._in_flight = started
        self.update += count

    def _collect_losses(self) -> None:
        """Wait for the calls in flight, and add their losses to the histories."""
        finished = [(chunk.lanes, np.asarray(chunk.losses.result())[:, chunk.applied]) for chunk in self._in_flight]
        self._in_flight = []
        for span, by_lane in finished:
            for history, losses in zip(self.histories[span], by_lane, strict=False):  # Padding lanes come last.
                if history.ended:
                    continue
                finite = np.isfinite(losses)
                if not finite.all():
                    history.ended = "diverged"
                    losses = losses[: finite.argmin() + 1]  # Up to and with the first that is not finite.
                history.losses += losses.tolist()

    def _add_curve_point(self) -> None:
        """Add a point to the curves of each running lane, unless the snapshot that it resumed from has it already."""

        def lacks_point(history: History) -> bool:
            has_point = bool(history.points) and history.points[-1] == self.update
            return not (history.ended or has_point)

        started = [
            (span, block, block.evaluate(partial(self._measure_curve_point, span)))
            for span, block in self._blocks
            if any(lacks_point(history) for history in self.histories[span])
        ]
        self._collect_losses()
        for span, block, future in started:
            scores = self._stop.result(future)
            at_best = np.zeros(len(self.lanes[span]), bool)
            for index, (lane, history) in enumerate(zip(self.lanes[span], self.histories[span], strict=True)):
                if lacks_point(history):
                    history.add_point(self.update, _take_lane(scores, index))
                    at_best[index] = self._apply_early_stopping(lane, history)
            if self.lanes[0].recipe.restore_best and at_best.any():
                block.keep_best_params(at_best)

    def _measure_curve_point(self, span: slice, params: Params, placement: Placement) -> dict[str, np.ndarray]:
        if span.start not in self._curve_scorers:
            manifests = [lane.items for lane in self.lanes[span]]
            options = {"limit": self._sample_limit} if self._sample_limit < SMALL_EVAL_LIMIT else {}
            self._curve_scorers[span.start] = self.task.make_manifest_scorer(manifests, **options)
        return {
            **self.task.measure_curve_point(params, placement),
            **self._curve_scorers[span.start](params, placement),
            "weight_norm": _compute_weight_norms(params, placement),
        }

    def _measure_final_fit(self, span: slice, params: Params, placement: Placement) -> dict[str, np.ndarray]:
        scorer = self.task.make_manifest_scorer([lane.items for lane in self.lanes[span]], self._sample_limit)
        return {**scorer(params, placement), "weight_norm": _compute_weight_norms(params, placement)}

    def _apply_early_stopping(self, lane: Lane, history: History) -> bool:
        """Apply early stopping to one run. Return whether its monitored curve, if any, has just reached its best."""
        recipe = lane.recipe
        if not (recipe.patience or recipe.restore_best):
            return False
        points_since_best = len(history.points) - 1 - recipe.best_point(history.curves)
        if recipe.patience and self.update < self.updates and points_since_best >= recipe.patience:
            history.ended = "stopped"
        return points_since_best == 0


def _take_lane(scores: Mapping[str, Float[np.ndarray, " lane"]], index: int) -> dict[str, float]:
    return {name: float(values[index]) for name, values in scores.items()}


def _compute_weight_norms(params: Params, placement: Placement) -> Float[np.ndarray, " lane"]:
    """Return the L2 norm of each lane's parameters. NumPy reads a CPU's arrays in place, which saves a compilation."""
    if placement.platform != "cpu":
        return np.asarray(placement.jit_evaluation(_global_norm)(None, params))
    squares = np.zeros(placement.lanes)
    for leaf in jax.tree.leaves(params):
        values = np.asarray(leaf).reshape(placement.lanes, -1)
        squares += np.einsum("lp,lp->l", values, values, dtype=np.float64)
    return np.sqrt(squares)


def _global_norm(_: None, params: Params) -> Float[Array, ""]:
    return jnp.sqrt(jnp.array([jnp.square(leaf).sum() for leaf in jax.tree.leaves(params)]).sum())


def _check_memory(memory: float, blocks: int, data_bytes: int, state_bytes: int, call_bytes: int) -> None:
    """Raise `MemoryError` unless the blocks fit. A running one takes its call's bytes, a waiting one its state's."""
    running = min(blocks, cores.count())
    running_bytes = running * (call_bytes - data_bytes)  # The blocks share one copy of the data.
    waiting_bytes = (blocks - running) * state_bytes
    if data_bytes + running_bytes + waiting_bytes > memory:
        raise MemoryError
