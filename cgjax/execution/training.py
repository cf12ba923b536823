"""Trains one job on its devices: resumes it, checkpoints it, and stores its runs as they end."""

import gc
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from cgjax.engine.block import Lane
from cgjax.engine.group import Group, Snapshot
from cgjax.engine.mesh import make_mesh
from cgjax.engine.stopping import Stop, Stopped
from cgjax.engine.task import Task
from cgjax.errors import LaunchError
from cgjax.execution import first_stage, records
from cgjax.execution.progress import Observer, Progress
from cgjax.execution.tensorboard import TensorBoardWriter
from cgjax.planning import continuation
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.hardware import DTYPES, Hardware
from cgjax.planning.jobs import Chain, Job, Run, form_jobs
from cgjax.planning.plan import Plan
from cgjax.planning.time_model import reference_seconds
from cgjax.store.checkpoints import DamagedCheckpoint
from cgjax.store.merge import differences
from cgjax.store.writer import DISK_FULL_PATTERN
from cgjax.tasks.registry import make_task

MAX_UNSAVED_SECONDS = 60
"""The most training that an accelerator leaves unsaved when it frees the optimizer's state for scoring."""
CPU_RECOMPILE_COST = 0.06
ACCELERATOR_RECOMPILE_COST = 80
"""What dropping ended lanes must save, in `reference_seconds`, to pay for compiling a program with fewer lanes."""


class TaskCache:
    """Makes each distinct task once, so that cells share compiled programs and loaded weights."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._made: dict[Any, Task] = {}

    def get(self, cell: CellPlan) -> Task:
        if cell.task_key not in self._made:
            workload, dropout, precision = cell.task_key
            accelerator, memory = self._hardware.accelerator, self._hardware.memory
            self._made[cell.task_key] = make_task(workload, dropout, DTYPES[precision], accelerator, memory)
        return self._made[cell.task_key]


class JobSupervisor:
    """Trains jobs to their end: it makes another attempt after a damaged checkpoint or a lack of memory.

    The threads of a host's jobs share it. Once `stop` is set, each saves what it has trained and returns.
    """

    def __init__(self, plan: Plan, observer: Observer, stop: Stop) -> None:
        self.plan, self.observer, self.stop = plan, observer, stop
        self.progress = Progress(plan)
        self.tasks = TaskCache(plan.hardware)
        self._max_lanes_per_device: dict[Any, int] = {}
        """For each task that has run out of memory, the number of lanes on a device to try next."""

    def train(self, job: Job, devices: Sequence[int]) -> None:
        """Train the job in one subjob, or in several if its lanes do not all fit or resume from different updates."""
        while not self.stop.is_set():
            subjob = self._find_next_subjob(job)
            if subjob is None:
                break
            try:
                with ExitStack() as stack:
                    JobAttempt(self, job, subjob, devices, stack).run()
                continue
            except Stopped:
                return
            except DamagedCheckpoint as damaged:
                self.observer.recovered(str(damaged))
            except Exception as error:
                if not _is_out_of_memory(error):
                    raise
                self._lower_lane_limit(subjob)
            gc.collect()  # The traceback held the device's buffers.
        self.plan.store.checkpoints.prune()

    def _find_next_subjob(self, job: Job) -> Job | None:
        """Return the lanes of `job` to train next, with the checkpoint to resume from, or None if it is done."""
        store = self.plan.store
        stored = {run for run in job.runs if store.is_finished(run.name)}
        if len(stored) == len(job.runs):
            return None
        # Runs that this very job stored before it was cut short keep their lanes, so that the rest round the same.
        if all(store.record(run.name)["layout"]["job"] == job.name for run in stored):
            runs = job.runs
        else:
            runs = [run for run in job.runs if run not in stored]
        max_lanes = self._max_lanes_per_device.get(_make_memory_key(job), job.lanes_per_device) * job.mesh.rows
        by_start = form_jobs(runs, continuation.find_starting_points(runs, store))
        subjobs = (subjob for whole in by_start for subjob in whole.split_by_size(max_lanes))
        return next(subjob for subjob in subjobs if not stored.issuperset(subjob.runs)).with_mesh(job.mesh)

    def _lower_lane_limit(self, subjob: Job) -> None:
        """Have the next attempt take a quarter fewer lanes."""
        if subjob.lanes_per_device == 1:
            sharing = "raise --devices-per-run, " if self.plan.devices > subjob.mesh.per_run else ""
            raise LaunchError(
                f"Even one run of {subjob.label} does not fit in the device's memory. Lower train.batch_size, {sharing}"
                "use a smaller model, or stop what else is using the device."
            ) from None
        limit = subjob.lanes_per_device - max(subjob.lanes_per_device // 4, 1)
        self._max_lanes_per_device[_make_memory_key(subjob)] = limit
        self.observer.recovered(
            f"{len(subjob.lanes)} runs did not fit in memory. Going on with {limit * subjob.mesh.rows} at a time."
        )


class JobAttempt:
    """Trains `subjob`, some or all of `job`'s lanes, until their runs are stored, the launch stops, or it fails."""

    def __init__(
        self, supervisor: JobSupervisor, job: Job, subjob: Job, devices: Sequence[int], stack: ExitStack
    ) -> None:
        self._supervisor, self._job, self._devices = supervisor, job, devices
        self._plan, self._progress = supervisor.plan, supervisor.progress
        self._store, self._options = self._plan.store, self._plan.options
        self._subjob = subjob
        """The runs of the subjob that have not finished."""
        self._activity = stack.enter_context(self._progress.track(subjob, devices))
        supervisor.observer.started(self._progress, self._activity)
        self._checkpointer = Checkpointer(self._plan, subjob.start, stack.enter_context(ThreadPoolExecutor(1)))
        self._counted_until = time.monotonic()
        self._lane_seconds = 0.0
        """The time spent up to `_counted_until`, divided among the lanes that were training."""
        self._manifests = [lane[-1].cell.prepared.manifest(lane[-1].seed) for lane in subjob.lanes]
        self._tensorboard = None
        if self._options.tensorboard:
            self._tensorboard = stack.enter_context(closing(TensorBoardWriter(self._store.folder, subjob)))
        self._group = self._make_group(self._load_checkpoint())

    def run(self) -> None:
        try:
            while self._subjob.lanes:
                shortest = self._subjob.lanes[0][0].updates
                self._train(until=shortest)
                if self._group.reached(shortest):
                    self._finish_shortest_runs()
                else:
                    self._drop_ended_lanes()
        finally:
            self._checkpointer.wait()

    def _load_checkpoint(self) -> Snapshot | None:
        checkpoint = self._subjob.checkpoint
        if checkpoint is None:
            return None
        index_of = {run: index for index, lane in enumerate(checkpoint.lanes) for run in lane}
        return self._store.checkpoints.load(checkpoint).take([index_of[lane[0].name] for lane in self._subjob.lanes])

    def _make_group(self, snapshot: Snapshot | None) -> Group:
        subjob, hardware = self._subjob, self._plan.hardware
        workload = subjob.cell.prepared.workload
        lanes = []
        for chain, manifest in zip(subjob.lanes, self._manifests, strict=True):
            longest = chain[-1]
            cell = longest.cell.prepared
            load_params = partial(first_stage.load_params, cell, longest.seed) if cell.first_stage else None
            lanes.append(Lane(longest.seed, workload.items(manifest.rows), cell.recipe, load_params))
        devices = [hardware.devices[index] for index in self._devices[: subjob.mesh.size]]
        return Group(
            self._supervisor.tasks.get(subjob.cell),
            lanes,
            make_mesh(devices, subjob.mesh.per_run),
            chunk=subjob.chunk,
            snapshot=snapshot,
            curve_updates=subjob.curve_updates,
            eval_limit=workload.eval_limit,
            deterministic=self._options.deterministic,
            memory=hardware.memory,
            stop=self._supervisor.stop,
        )

    def _train(self, until: int) -> None:
        """Train to `until`, or until some lanes should leave the program. If the launch stops, save and raise."""
        group = self._group
        if self._should_drop_ended_lanes():
            return
        try:
            for update in group.train(until):
                self._progress.advance(self._activity, self._subjob, update, group.histories)
                if self._tensorboard:
                    self._tensorboard.extend(self._subjob, group.histories)
                if self._checkpointer.is_due(before_scoring=group.reached(until)):
                    self._checkpointer.save(self._subjob, group)
                self._supervisor.stop.check()
                if self._should_drop_ended_lanes():
                    return
        except Stopped:
            self._checkpointer.save(self._subjob, group)
            raise

    def _should_drop_ended_lanes(self) -> bool:
        """Whether recompiling without them would pay. Nothing is timed, so a resumed launch decides the same."""
        group = self._group
        if not group.at_curve_point:
            return False
        ended = [history for history in group.histories if history.ended]
        idle_updates = len(ended) * (group.updates - group.update)
        seconds_saved = idle_updates * reference_seconds(self._subjob.cell.prepared.workload.update)
        return seconds_saved > (ACCELERATOR_RECOMPILE_COST if self._plan.hardware.accelerator else CPU_RECOMPILE_COST)

    def _finish_shortest_runs(self) -> None:
        """Store each lane's shortest run. A lane that has a longer one goes on."""
        lanes = self._subjob.lanes
        self._finish({index: lane[:1] for index, lane in enumerate(lanes)})
        self._subjob = Job(tuple(lane[1:] for lane in lanes if len(lane) > 1), mesh=self._subjob.mesh)

    def _drop_ended_lanes(self) -> None:
        """Store the runs that stopped early or diverged, and go on in a program with fewer lanes."""
        lanes = self._subjob.lanes
        running = [index for index, history in enumerate(self._group.histories) if not history.ended]
        self._finish({index: lane for index, lane in enumerate(lanes) if index not in running})
        self._subjob = Job(tuple(lanes[index] for index in running)).with_mesh(self._job.mesh)
        self._manifests = [self._manifests[index] for index in running]
        snapshot = self._group.snapshot().take(running)
        del self._group  # Its buffers are freed before the next group takes its own.
        self._group = self._make_group(snapshot)

    def _finish(self, ended: Mapping[int, Chain]) -> None:
        """Score and store the runs that have ended, which are given by the index of their lane."""
        group = self._group
        self._activity.doing = "scoring"
        ended = {
            index: runs for index, runs in ended.items() if not all(self._store.is_finished(run.name) for run in runs)
        }
        outcomes, fits = self._score(list(ended))
        if self._tensorboard:
            self._tensorboard.extend(self._subjob, group.histories, flush=True)
        params = group.params() if self._options.keep_weights else None
        now = time.monotonic()
        self._lane_seconds += (now - self._counted_until) / len(self._subjob.lanes)
        self._counted_until = now

        stored = {}
        for (index, runs), outcome in zip(ended.items(), outcomes, strict=True):
            for run in runs:
                earlier = self._store.record(run.name) if self._store.is_stored(run.name) else None
                if params and outcome is not None:
                    records.save_model(self._store, run, params[index])
                details = self._describe_training(run, longest=self._subjob.lanes[index][-1])
                details["fit"] = {} if outcome is None else fits[index]
                # A lane's curves have the points of all its runs.
                history = group.histories[index].select_nearest_points(run.cell.prepared.recipe.curve_updates)
                stored[run] = records.save_run(self._plan, run, self._manifests[index], history, outcome, details)
                if params and earlier:
                    self._compare_with_earlier(run, earlier, stored[run])
        self._progress.pending.difference_update(stored)
        self._supervisor.observer.stored(self._progress, self._activity, stored)

    def _score(self, lanes: list[int]) -> tuple[list[Any | None], list[dict[str, float]]]:
        """Return these lanes' outcomes, and every lane's scores on its own training examples.

        An accelerator frees the optimizer's state to make room. A CPU cannot work while it saves, so it keeps that
        state, and saves a checkpoint only if scoring is cut off.
        """
        group = self._group
        on_cpu = not self._plan.hardware.accelerator
        try:
            self._save_final_state()
            return group.score(lanes, keep_optimizer=on_cpu), group.measure_fit()
        except Exception:
            if on_cpu:
                self._checkpointer.save(self._subjob, group)
            raise

    def _save_final_state(self) -> None:
        """If the lanes are at their last update, save what longer runs would go on from."""
        lanes, group = self._subjob.lanes, self._group
        has_longer_runs = len(lanes[0]) > 1
        if not self._plan.saves_final_states or group.update < group.updates or has_longer_runs:
            return
        indices = [index for index, (run,) in enumerate(lanes) if continuation.can_be_continued(run.cell)]
        if indices:
            self._checkpointer.wait()  # The host has memory for one save.
            described = [continuation.describe_lane(lanes[index][0]) for index in indices]
            self._store.final_states.save(described, group.snapshot().take(indices))

    def _describe_training(self, run: Run, longest: Run) -> dict[str, Any]:
        """Return the fields of a run's record that say how and where it was trained."""
        return {
            "seconds": round(self._lane_seconds, 3),
            "prefix_of": None if run == longest else longest.name,
            "layout": {
                "job": self._job.name,
                "lanes": len(self._group.lanes),
                "chunk": self._group.chunk,
                "hosts": self._options.hosts,
                "host": self._options.host or 0,
                "device": self._devices[0],
                "devices": self._subjob.mesh.size,
                "devices_per_run": self._subjob.mesh.per_run,
                "deterministic": self._options.deterministic,
            },
        }

    def _compare_with_earlier(self, run: Run, earlier: Mapping[str, Any], again: Mapping[str, Any]) -> None:
        """Say where a run that was trained again, for its weights, differs from the one whose scores are stored."""
        if again["failure"]:
            self._store.failed_again.add(run.name)
        changes = [
            f"{name} {_format_value(now)}, not {_format_value(was)}"
            for name, (was, now) in differences(earlier, again).items()
        ]
        if changes:
            self._supervisor.observer.recovered(
                f"Trained again, {run.name} ({run.cell.prepared.label}, seed {run.seed}) has {'; '.join(changes)}. The "
                "stored scores stay, and any saved weights are those of the new training."
            )


class Checkpointer:
    """Saves one attempt's checkpoints, on `thread`, and says when the next is due."""

    def __init__(self, plan: Plan, start: int, thread: ThreadPoolExecutor) -> None:
        self._checkpoints, self._thread = plan.store.checkpoints, thread
        self._interval = 60 * plan.options.checkpoint_minutes
        self._on_accelerator = plan.hardware.accelerator
        self._saved_update, self._saved_time = start, time.monotonic()
        self._save_seconds = 0.0
        self._saving: Future[None] | None = None

    def is_due(self, *, before_scoring: bool) -> bool:
        interval = self._interval
        if before_scoring and self._on_accelerator:
            interval = min(interval, MAX_UNSAVED_SECONDS)
        # A save begins early enough to end on time, so that cutting it off loses only one interval.
        return time.monotonic() - self._saved_time >= max(interval - self._save_seconds, interval / 2)

    def save(self, subjob: Job, group: Group) -> None:
        """Save any new updates. An accelerator trains on meanwhile. A CPU cannot: its snapshot is the state itself."""
        if group.update <= self._saved_update:
            return
        self.wait()
        self._saved_update, self._saved_time = group.update, time.monotonic()
        self._saving = self._thread.submit(self._write, subjob.run_names, group.snapshot())
        if not self._on_accelerator:
            self.wait()
            self._saved_time, self._save_seconds = time.monotonic(), 0.0

    def wait(self) -> None:
        if self._saving:
            self._saving.result()

    def _write(self, lanes: Sequence[Sequence[str]], snapshot: Snapshot) -> None:
        self._checkpoints.save(lanes, snapshot)
        self._save_seconds = time.monotonic() - self._saved_time


def _is_out_of_memory(error: Exception) -> bool:
    if re.search(DISK_FULL_PATTERN, str(error)):  # Tensorstore gives a full disk the code that XLA gives a full device.
        return False
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def _make_memory_key(job: Job) -> tuple[Any, int]:
    """Equal for jobs whose lanes take the same memory on a device."""
    return job.cell.task_key, job.mesh.per_run


def _format_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
