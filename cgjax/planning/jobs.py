"""A job is a group of runs that train together in one compiled program, on one mesh of devices."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from cgjax.engine.mesh import ONE_DEVICE, MeshShape
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.time_model import reference_seconds
from cgjax.store.checkpoints import Checkpoint, fingerprint
from cgjax.store.writer import run_id
from cgjax.tasks.workload import Work


class Run(NamedTuple):
    cell: CellPlan
    seed: int

    @property
    def name(self) -> str:
        return run_id(self.cell.identity, self.seed)

    @property
    def updates(self) -> int:
        return self.cell.prepared.recipe.updates


Chain = tuple[Run, ...]
"""One lane's runs, shortest first. Each is a prefix of the last, so the lane trains once and is scored for each."""


@dataclass(frozen=True, eq=False)
class Job:
    """Lanes that share a task, and that have their curve points and final scores at the same updates."""

    lanes: tuple[Chain, ...]
    checkpoint: Checkpoint | None = None
    mesh: MeshShape = ONE_DEVICE

    @property
    def cell(self) -> CellPlan:
        """A cell whose task and length are those of every lane."""
        return self.lanes[0][-1].cell

    @property
    def runs(self) -> list[Run]:
        return [run for lane in self.lanes for run in lane]

    @property
    def names(self) -> list[list[str]]:
        return [[run.name for run in lane] for lane in self.lanes]

    @cached_property
    def name(self) -> str:
        return fingerprint(self.names)

    @property
    def label(self) -> str:
        others = len({lane[-1].cell for lane in self.lanes}) - 1
        if others == 0:
            return self.cell.prepared.label
        return f"{self.cell.prepared.label} and {others} more {'cell' if others == 1 else 'cells'}"

    @property
    def start(self) -> int:
        return self.checkpoint.update if self.checkpoint else 0

    @property
    def updates(self) -> int:
        return self.cell.prepared.recipe.updates

    @cached_property
    def points(self) -> set[int]:
        return {point for run in self.lanes[0] for point in run.cell.prepared.recipe.curve_updates}

    @property
    def kind(self) -> Any:
        """Equal for jobs whose lanes could share a program."""
        return _kind(self.lanes[0], self.checkpoint)

    @cached_property
    def evaluation(self) -> Work:
        """The learning curves and the scoring that each lane has left."""
        workload = self.cell.prepared.workload
        points = [point for point in self.points if point >= self.start]
        unscored = [run for run in self.lanes[0] if run.updates >= self.start]
        return _add_up((len(points), workload.curve_point), (len(unscored), workload.score))

    @cached_property
    def work(self) -> Work:
        """The training and the evaluation that are left."""
        lanes, updates = len(self.lanes), self.updates - self.start
        return _add_up((lanes * updates, self.cell.prepared.workload.update), (lanes, self.evaluation))

    @cached_property
    def cost(self) -> int:
        """The job's nanoseconds on the reference device. Unlike `seconds`, this is the same on every host."""
        return round(1e9 * reference_seconds(self.work))

    @property
    def width(self) -> int:
        """The number of lanes on each device."""
        return self.mesh.count_lanes_per_row(len(self.lanes))

    @property
    def chunk(self) -> int:
        return self.cell.chunk(len(self.lanes), self.mesh)

    @property
    def bytes(self) -> int:
        """The peak memory on each device."""
        return self.cell.job_bytes(len(self.lanes), self.mesh)

    @property
    def update_seconds(self) -> float:
        return self.cell.update_seconds(self.width, self.mesh.per_run)

    @cached_property
    def seconds(self) -> float:
        """The estimated time. The devices that share a run do not share its evaluation, but each repeat it."""
        return (self.updates - self.start) * self.update_seconds + self.width * self.cell.seconds(self.evaluation)

    @property
    def assumed_seconds(self) -> float:
        """The part of `seconds` that an even division of the work would not take: launching kernels, and sharing."""
        busy = self.width * self.cell.seconds(self.cell.prepared.workload.update) / self.mesh.per_run
        return (self.updates - self.start) * max(self.update_seconds - busy, 0)

    def on(self, mesh: MeshShape) -> "Job":
        """Return the job on as many of this mesh's rows as it has lanes for."""
        rows = math.ceil(len(self.lanes) / max(mesh.count_lanes_per_row(len(self.lanes)), 1))
        return replace(self, mesh=mesh._replace(rows=rows))

    def shared_by(self, per_run: int) -> "Job":
        """Return the job on one row of this many devices."""
        return replace(self, mesh=MeshShape(1, per_run))

    def cut(self, width: int) -> list["Job"]:
        """Return as many jobs of `width` lanes as possible, and one with the rest."""
        return [replace(self, lanes=self.lanes[at : at + width]) for at in range(0, len(self.lanes), width)]

    def split(self, parts: int) -> list["Job"]:
        """Return at most `parts` jobs, whose widths differ by one at most."""
        return [replace(self, lanes=self.lanes[at::parts]) for at in range(min(parts, len(self.lanes)))]


def form(runs: Iterable[Run], checkpoints: Sequence[Checkpoint] = ()) -> list[Job]:
    """Group the runs into the widest jobs possible. Each run resumes from the first of `checkpoints` that has it."""
    left = dict.fromkeys(runs)
    named = {run.name: run for run in left} if checkpoints else {}
    chains: list[tuple[Checkpoint | None, list[Run]]] = []
    for checkpoint in checkpoints:
        for lane in checkpoint.lanes:
            chain = [named.pop(name) for name in lane if name in named]
            if chain:
                chains.append((checkpoint, chain))
                for run in chain:
                    del left[run]
    nested: dict[Any, list[Run]] = defaultdict(list)
    for run in left:
        nested[run.cell.prefix_key, run.seed].append(run)
    chains += [(None, sorted(own, key=lambda run: run.updates)) for own in nested.values()]

    alike: dict[Any, tuple[Checkpoint | None, list[Chain]]] = {}
    for start, chain in chains:
        alike.setdefault(_kind(chain, start), (start, []))[1].append(tuple(chain))
    return [Job(tuple(lanes), start) for start, lanes in alike.values()]


def _add_up(*terms: tuple[int, Work]) -> Work:
    """Return the total of these pieces of work, each done so many times."""
    flops = sum(times * work.flops for times, work in terms)
    return Work(flops, sum(times * work.values for times, work in terms))


def _kind(chain: Sequence[Run], start: Checkpoint | None) -> Any:
    stops = tuple((run.updates, tuple(run.cell.prepared.recipe.curve_updates)) for run in chain)
    recipe = chain[0].cell.prepared.recipe
    return start and start.path, chain[0].cell.task_key, recipe.optimizer, recipe.restore_best, stops
