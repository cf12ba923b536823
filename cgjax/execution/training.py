"""Trains one job on its devices: resumes it, checkpoints it, and stores its runs as they end."""

import gc
import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cgjax.engine.block import Lane
from cgjax.engine.group import Group, Snapshot
from cgjax.engine.mesh import mesh_of
from cgjax.engine.stopping import Stop, Stopped
from cgjax.engine.task import Params, Task
from cgjax.errors import LaunchError
from cgjax.execution.progress import Observer, Progress
from cgjax.execution.records import save_run
from cgjax.execution.tensorboard import TensorBoardWriter
from cgjax.inference import saved_model
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.hardware import DTYPES, Hardware
from cgjax.planning.jobs import Chain, Job, Run, form
from cgjax.planning.plan import Plan
from cgjax.planning.time_model import reference_seconds
from cgjax.store import folders
from cgjax.store.checkpoints import DamagedCheckpoint
from cgjax.store.merge import differences
from cgjax.store.writer import NO_ROOM
from cgjax.tasks.registry import make_task

UNSAVED_SECONDS = 60
"""The most training that an accelerator leaves unsaved when it frees the optimizer's state for scoring."""
NARROWING_COST = {False: 0.06, True: 80}
"""The reference seconds that dropping ended lanes must save, to pay for compiling a narrower program."""


class Tasks:
    """Makes each distinct task once, so that cells share compiled programs and loaded weights."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._made: dict[Any, Task] = {}

    def of(self, cell: CellPlan) -> Task:
        if cell.task_key not in self._made:
            (workload, dropout, precision), hardware = cell.task_key, self._hardware
            task = make_task(workload, dropout, DTYPES[precision], hardware.accelerator, hardware.memory)
            self._made[cell.task_key] = task
        return self._made[cell.task_key]


class JobSupervisor:
    """Sees jobs through: it makes another attempt after a damaged checkpoint or a lack of memory.

    The threads of a host's jobs share it. Once `stop` is set, each saves what it has trained and returns.
    """

    def __init__(self, plan: Plan, observer: Observer, stop: Stop) -> None:
        self.plan, self.observer, self.stop = plan, observer, stop
        self.progress, self.tasks = Progress(plan), Tasks(plan.hardware)
        self._widest: dict[Any, int] = {}
        """For each task that has run out of memory, the number of lanes on a device to try next."""

    def train(self, job: Job, devices: Sequence[int]) -> None:
        while not self.stop.is_set() and (part := self._next_part(job)):
            try:
                with ExitStack() as stack:
                    JobAttempt(self, job, part, devices, stack).run()
            except Stopped:
                return
            except DamagedCheckpoint as damaged:
                self.observer.recovered(str(damaged))
            except Exception as error:
                # Tensorstore gives a full disk the code that XLA gives a full device.
                exhausted = "RESOURCE_EXHAUSTED" in str(error) and not re.search(NO_ROOM, str(error))
                if not (exhausted or isinstance(error, MemoryError)):
                    raise
                self._narrow(part)
            else:
                continue
            gc.collect()  # The traceback held the device's buffers.
        self.plan.store.checkpoints.prune()

    def _next_part(self, job: Job) -> Job | None:
        """Return the lanes of `job` to train next, with the checkpoint to resume from, or None if it is done."""
        store = self.plan.store
        stored = {run for run in job.runs if store.has(run.name)}
        if len(stored) == len(job.runs):
            return None
        # Runs that this very job stored before it was cut short keep their lanes, so that the rest get the same bits.
        own = all(store.record(run.name)["layout"]["job"] == job.name for run in stored)
        formed = form([run for run in job.runs if own or run not in stored], store.checkpoints.usable())
        width = self._widest.get((job.cell.task_key, job.mesh.per_run), job.width) * job.mesh.rows
        part = next(part for each in formed for part in each.cut(width) if not stored.issuperset(part.runs))
        return part.on(job.mesh)

    def _narrow(self, part: Job) -> None:
        if part.width == 1:
            sharing = "raise --devices-per-run, " * (self.plan.devices > part.mesh.per_run)
            raise LaunchError(
                f"Even one run of {part.label} does not fit in the device's memory. Lower train.batch_size, {sharing}"
                "use a smaller model, or stop what else is using the device."
            ) from None
        self._widest[part.cell.task_key, part.mesh.per_run] = fewer = part.width - max(part.width // 4, 1)
        self.observer.recovered(
            f"{len(part.lanes)} runs did not fit in memory. Going on with {fewer * part.mesh.rows} at a time."
        )


class JobAttempt:
    """Trains `part`, some or all of the lanes of `job`, until their runs are stored, the launch stops, or it fails."""

    def __init__(
        self, supervisor: JobSupervisor, job: Job, part: Job, devices: Sequence[int], stack: ExitStack
    ) -> None:
        self._supervisor, self._plan, self._job, self._devices = supervisor, supervisor.plan, job, devices
        self._store, self._options, self._progress = self._plan.store, self._plan.options, supervisor.progress
        self._activity = stack.enter_context(self._progress.track(part, devices))
        supervisor.observer.started(self._progress, self._activity)
        self._saver = stack.enter_context(ThreadPoolExecutor(1))
        self._saving: Future[None] | None = None
        self._began = self._saved = time.monotonic()
        self._saved_update, self._save_seconds = part.start, 0.0
        self._lane_seconds = 0.0
        """Each lane's share of the time that had been spent by `_began`."""
        self._part = part
        """The part of the job that has not finished."""
        self._manifests = [lane[-1].cell.prepared.manifest(lane[-1].seed) for lane in part.lanes]
        self._curves = None
        if self._options.tensorboard:
            self._curves = stack.enter_context(closing(TensorBoardWriter(self._store.folder, part)))
        snapshot = None
        if checkpoint := part.checkpoint:
            places = {run: place for place, lane in enumerate(checkpoint.lanes) for run in lane}
            snapshot = self._store.checkpoints.load(checkpoint).take([places[lane[0].name] for lane in part.lanes])
        self._group = self._new_group(snapshot)

    def run(self) -> None:
        try:
            self._finish_every_run()
        finally:
            self._wait_for_save()

    def _finish_every_run(self) -> None:
        while self._part.lanes:
            until, lanes = self._part.lanes[0][0].updates, self._part.lanes
            self._train(until)
            if self._group.reached(until):
                self._finish({place: lane[:1] for place, lane in enumerate(lanes)})
                self._part = Job(tuple(lane[1:] for lane in lanes if lane[1:]), mesh=self._part.mesh)
                continue
            running = [place for place, history in enumerate(self._group.histories) if not history.ended]
            self._finish({place: lane for place, lane in enumerate(lanes) if place not in running})
            self._part = Job(tuple(lanes[place] for place in running)).on(self._job.mesh)
            self._manifests = [self._manifests[place] for place in running]
            snapshot = self._group.snapshot().take(running)
            del self._group
            self._group = self._new_group(snapshot)

    def _new_group(self, snapshot: Snapshot | None) -> Group:
        plan, part = self._plan, self._part
        longest = zip((lane[-1] for lane in part.lanes), self._manifests, strict=True)
        items = part.cell.prepared.workload.items
        lanes = [Lane(run.seed, items(manifest.rows), run.cell.prepared.recipe) for run, manifest in longest]
        mesh = mesh_of([plan.hardware.devices[at] for at in self._devices[: part.mesh.size]], part.mesh.per_run)
        options: dict[str, Any] = {"points": part.points, "deterministic": self._options.deterministic}
        options |= {"memory": plan.hardware.memory, "stop": self._supervisor.stop}
        options["eval_limit"] = part.cell.prepared.workload.eval_limit
        return Group(self._supervisor.tasks.of(part.cell), lanes, mesh, part.chunk, snapshot, **options)

    def _train(self, until: int) -> None:
        """Train to `until`, or until some lanes should leave the program. If the launch stops, save and raise."""
        group, interval = self._group, 60 * self._options.checkpoint_minutes
        try:
            for update in () if self._should_narrow() else group.train(until):
                self._progress.advance(self._activity, self._part, update, group.histories)
                if self._curves:
                    self._curves.extend(self._part, group.histories)
                frees_optimizer = self._plan.hardware.accelerator and group.reached(until)
                due = min(interval, UNSAVED_SECONDS) if frees_optimizer else interval
                # A save begins early enough to end on time, so that cutting it off loses only one interval.
                if time.monotonic() - self._saved >= max(due - self._save_seconds, due / 2):
                    self._checkpoint()
                self._supervisor.stop.check()
                if self._should_narrow():
                    break
        except Stopped:
            if group.update > self._saved_update:
                self._checkpoint()
            raise

    def _should_narrow(self) -> bool:
        """Whether to drop the lanes that have ended. No timing counts, so a resumed launch decides the same."""
        group = self._group
        if not group.at_point or not (ended := sum(bool(history.ended) for history in group.histories)):
            return False
        saved = ended * (group.updates - group.update) * reference_seconds(self._part.cell.prepared.workload.update)
        return saved > NARROWING_COST[self._plan.hardware.accelerator]

    def _checkpoint(self) -> None:
        """Save the state. An accelerator trains on meanwhile. A CPU cannot, as its snapshot is the state itself."""
        self._wait_for_save()
        self._saved, self._saved_update = time.monotonic(), self._group.update
        self._saving = self._saver.submit(self._save, self._part.names, self._group.snapshot())
        if not self._plan.hardware.accelerator:
            self._wait_for_save()
            self._saved, self._save_seconds = time.monotonic(), 0

    def _save(self, lanes: Sequence[Sequence[str]], snapshot: Snapshot) -> None:
        self._store.checkpoints.save(lanes, snapshot)
        self._save_seconds = time.monotonic() - self._saved

    def _wait_for_save(self) -> None:
        if self._saving:
            self._saving.result()

    def _finish(self, ended: dict[int, Chain]) -> None:
        """Score and store the runs that have ended, which are given by the index of their lane."""
        plan, group = self._plan, self._group
        self._activity.doing = "scoring"
        ended = {place: runs for place, runs in ended.items() if not all(self._store.has(run.name) for run in runs)}
        results, fits = self._score(list(ended))
        if self._curves:
            self._curves.extend(self._part, group.histories, flush=True)
        saving_models = self._options.keep_weights
        weights: Sequence[Params] = group.params() if saving_models else ()
        now = time.monotonic()
        self._lane_seconds += (now - self._began) / len(self._part.lanes)
        self._began, records = now, {}
        for (place, runs), result in zip(ended.items(), results, strict=True):
            longest = self._part.lanes[place][-1]
            for run in runs:
                stored = self._store.record(run.name) if self._store.is_stored(run.name) else None
                if saving_models and result is not None:
                    if not stored:  # Any weights are those of a launch that died before storing it.
                        folders.remove(self._store.folder / layout.WEIGHTS / run.name, self._store.worker.scratch)
                    self._store.publish(layout.WEIGHTS, run.name, partial(_write_model, run, weights[place]))
                history = group.histories[place].select_points(run.cell.prepared.recipe.curve_updates)
                training = self._training_record(run, longest) | {"fit": {} if result is None else fits[place]}
                records[run] = save_run(plan, run, self._manifests[place], history, result, training)
                if stored and saving_models:
                    self._compare(run, stored, records[run])
        self._progress.pending.difference_update(records)
        self._supervisor.observer.stored(self._progress, self._activity, records)

    def _score(self, places: list[int]) -> tuple[list[Any | None], list[dict[str, float]]]:
        """A CPU cannot work while it saves. So it keeps the optimizer's state, and saves only if scoring is cut off."""
        group, on_cpu = self._group, not self._plan.hardware.accelerator
        try:
            return group.score(places, keep_optimizer=on_cpu), group.measure_fit()
        except Exception:
            if on_cpu and group.update > self._saved_update:
                self._checkpoint()
            raise

    def _compare(self, run: Run, stored: Mapping[str, Any], again: Mapping[str, Any]) -> None:
        """Say where a run that was trained again, for its weights, differs from the one whose scores are stored."""
        if again["failure"]:
            self._store.lost.add(run.name)
        if found := differences(stored, again):
            changes = "; ".join(f"{name} {_short(now)}, not {_short(was)}" for name, (was, now) in found.items())
            self._supervisor.observer.recovered(
                f"Trained again, {run.name} ({run.cell.prepared.label}, seed {run.seed}) has {changes}. The stored "
                "scores stay, and any kept weights are those of the new training."
            )

    def _training_record(self, run: Run, longest: Run) -> dict[str, Any]:
        """Return the fields of a run's record that say how and where it was trained."""
        options, group = self._options, self._group
        program = {"job": self._job.name, "lanes": len(group.lanes), "chunk": group.chunk}
        place = {"hosts": options.hosts, "host": options.host or 0, "device": self._devices[0]}
        place |= {"devices": self._part.mesh.size, "devices_per_run": self._part.mesh.per_run}
        return {
            "seconds": round(self._lane_seconds, 3),
            "prefix_of": None if run == longest else longest.name,
            "layout": program | place | {"deterministic": options.deterministic},
        }


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _write_model(run: Run, params: Params, folder: Path) -> None:
    folder.mkdir()
    saved_model.write(folder, run.cell.prepared.workload, params)
