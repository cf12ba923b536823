"""A job is a group of runs that train together in one compiled program, on one mesh of devices."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from cgjax.engine.mesh import ONE_DEVICE, MeshShape
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.time_model import count_update_work, reference_seconds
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
"""One lane's runs, shortest first.

They differ only in their number of updates, so the lane trains the longest, and is scored where each of them ends.
"""


@dataclass(frozen=True, eq=False)
class Job:
    """Lanes that share a task, and that have their curve points and final scores at the same updates."""

    lanes: tuple[Chain, ...]
    checkpoint: Checkpoint | None = None
    """What the lanes resume from."""
    mesh: MeshShape = ONE_DEVICE

    @property
    def cell(self) -> CellPlan:
        """A cell whose task and length are those of every lane."""
        return self.lanes[0][-1].cell

    @property
    def runs(self) -> list[Run]:
        return [run for lane in self.lanes for run in lane]

    @property
    def run_names(self) -> list[list[str]]:
        return [[run.name for run in lane] for lane in self.lanes]

    @cached_property
    def name(self) -> str:
        return fingerprint(self.run_names)

    @property
    def label(self) -> str:
        others = len({lane[-1].cell for lane in self.lanes}) - 1
        if others == 0:
            return self.cell.prepared.label
        return f"{self.cell.prepared.label} and {others} more {'cell' if others == 1 else 'cells'}"

    @property
    def start(self) -> int:
        """The update at which training starts or resumes."""
        return self.checkpoint.update if self.checkpoint else 0

    @property
    def updates(self) -> int:
        return self.cell.prepared.recipe.updates

    @cached_property
    def curve_updates(self) -> set[int]:
        return {point for run in self.lanes[0] for point in run.cell.prepared.recipe.curve_updates}

    @property
    def grouping_key(self) -> Any:
        """Equal for jobs whose lanes could share a program."""
        return _make_grouping_key(self.lanes[0], self.checkpoint)

    @cached_property
    def evaluation(self) -> Work:
        """The learning curves and the scoring that each lane has left."""
        workload = self.cell.prepared.workload
        points = [point for point in self.curve_updates if point >= self.start]
        unscored = [run for run in self.lanes[0] if run.updates >= self.start]
        return _add(_repeat(workload.curve_point, len(points)), _repeat(workload.score, len(unscored)))

    @cached_property
    def work(self) -> Work:
        """The training and the evaluation that are left."""
        lanes, updates = len(self.lanes), self.updates - self.start
        return _add(_repeat(self.cell.prepared.workload.update, lanes * updates), _repeat(self.evaluation, lanes))

    @cached_property
    def cost(self) -> int:
        """The job's nanoseconds on the reference device. Unlike `seconds`, this is the same on every host."""
        return round(1e9 * reference_seconds(self.work))

    @property
    def lanes_per_device(self) -> int:
        return self.mesh.count_lanes_per_row(len(self.lanes))

    @property
    def chunk(self) -> int:
        """The number of updates in one call of the program."""
        return self.cell.chunk(len(self.lanes), self.mesh)

    @property
    def peak_bytes(self) -> int:
        """The peak memory on each device."""
        return self.cell.job_bytes(len(self.lanes), self.mesh)

    @property
    def update_seconds(self) -> float:
        return self.cell.update_seconds(self.lanes_per_device, self.mesh.per_run)

    @cached_property
    def seconds(self) -> float:
        """The estimated time. The devices that share a run do not share its evaluation, but each repeat it."""
        return (self.updates - self.start) * self.update_seconds + self.lanes_per_device * self.cell.seconds(
            self.evaluation
        )

    @property
    def overhead_seconds(self) -> float:
        """The part of `seconds` that goes on launching kernels and on collectives. It is assumed, not measured."""
        update = count_update_work(self.cell.prepared.workload, self.cell.hardware)
        busy = self.lanes_per_device * self.cell.seconds(update) / self.mesh.per_run
        return (self.updates - self.start) * max(self.update_seconds - busy, 0)

    def with_mesh(self, mesh: MeshShape) -> "Job":
        """Return the job on as many of this mesh's rows as it has lanes for."""
        rows = math.ceil(len(self.lanes) / max(mesh.count_lanes_per_row(len(self.lanes)), 1))
        return replace(self, mesh=mesh._replace(rows=rows))

    def with_devices_per_run(self, per_run: int) -> "Job":
        """Return the job on one row of this many devices."""
        return replace(self, mesh=MeshShape(1, per_run))

    def split_by_size(self, size: int) -> list["Job"]:
        """Return as many jobs of `size` lanes as possible, and one with the rest."""
        return [replace(self, lanes=self.lanes[first : first + size]) for first in range(0, len(self.lanes), size)]

    def split_evenly(self, count: int) -> list["Job"]:
        """Return at most `count` jobs, whose numbers of lanes differ by one at most."""
        return [replace(self, lanes=self.lanes[first::count]) for first in range(min(count, len(self.lanes)))]


def form_jobs(runs: Iterable[Run], checkpoints: Sequence[Checkpoint] = ()) -> list[Job]:
    """Group the runs into as few jobs as possible. Each run resumes from the first of `checkpoints` that has it."""
    starts: dict[Any, Checkpoint | None] = {}
    lanes: dict[Any, list[Chain]] = defaultdict(list)
    for checkpoint, chain in _form_chains(runs, checkpoints):
        key = _make_grouping_key(chain, checkpoint)
        starts.setdefault(key, checkpoint)
        lanes[key].append(chain)
    return [Job(tuple(lanes[key]), checkpoint) for key, checkpoint in starts.items()]


def _form_chains(runs: Iterable[Run], checkpoints: Sequence[Checkpoint]) -> list[tuple[Checkpoint | None, Chain]]:
    """Put each run in a lane, and return each lane with the checkpoint that it resumes from."""
    left = dict.fromkeys(runs)
    by_name = {run.name: run for run in left} if checkpoints else {}  # A name may need a download of weights.
    chains: list[tuple[Checkpoint | None, Chain]] = []
    for checkpoint in checkpoints:
        for lane in checkpoint.lanes:
            chain = tuple(by_name.pop(name) for name in lane if name in by_name)
            if chain:
                chains.append((checkpoint, chain))
                for run in chain:
                    del left[run]

    same_but_for_length: dict[Any, list[Run]] = defaultdict(list)
    for run in left:
        same_but_for_length[run.cell.prefix_key, run.seed].append(run)
    for lane_runs in same_but_for_length.values():
        chains.append((None, tuple(sorted(lane_runs, key=lambda run: run.updates))))
    return chains


def _repeat(work: Work, times: int) -> Work:
    return Work(times * work.flops, times * work.values)


def _add(first: Work, second: Work) -> Work:
    return Work(first.flops + second.flops, first.values + second.values)


def _make_grouping_key(chain: Chain, checkpoint: Checkpoint | None) -> Any:
    """Return a key that is equal for lanes that start together, need the same program, and pause together."""
    checkpoint_path = checkpoint.path if checkpoint else None
    pauses = tuple((run.updates, tuple(run.cell.prepared.recipe.curve_updates)) for run in chain)
    recipe = chain[0].cell.prepared.recipe
    return checkpoint_path, chain[0].cell.task_key, recipe.optimizer, recipe.restore_best, pauses
