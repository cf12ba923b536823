"""Tracks how far a launch has got and how long it has left. An `Observer` shows that to the user."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean, median
from typing import Any, NamedTuple, Protocol

from cgjax.engine.group import History
from cgjax.planning.jobs import Job, Run
from cgjax.planning.plan import Plan
from cgjax.planning.timetable import device_seconds

LOSSES_AVERAGED = 25
MIN_TIMED_CALLS = 3


class LaneProgress(NamedTuple):
    """The latest news of one lane."""

    run: Run
    """Its longest."""
    batch_loss: float | None
    """The mean training loss of the last few updates."""
    point: Mapping[str, float]
    """The last point of its curves, with its `update`. It is empty before the first."""
    ended: str | None

    @classmethod
    def of(cls, run: Run, history: History) -> "LaneProgress":
        batch_loss = fmean(history.losses[-LOSSES_AVERAGED:]) if history.losses else None
        return cls(run, batch_loss, {name: values[-1] for name, values in history.curves.items()}, history.ended)


class Activity:
    """What one running job is doing. Its thread replaces each field whole, so another may read them at any time."""

    def __init__(self, job: Job, devices: Sequence[int]) -> None:
        self.job, self.devices, self.device = job, devices, devices[0]
        self.doing, self.update = "starting", job.start
        self.lanes = [LaneProgress.of(lane[-1], History()) for lane in job.lanes]
        self.began = self.advanced = time.monotonic()
        self.lane_update_seconds = job.update_seconds / len(job.lanes)
        self._whole_job = job

    @property
    def seconds_left(self) -> float:
        job = self._whole_job
        return max(job.seconds - (self.update - job.start) * job.update_seconds, 0)

    def describe(self) -> dict[str, Any]:
        """Return the job's entry in `cgjax status`."""
        return {
            "label": self.job.label,
            "runs": len(self.job.lanes),
            "doing": self.doing,
            "device": self.device,
            "devices": list(self.devices),
            "update": self.update,
            "updates": self.job.updates,
            "lanes": [
                {"run": lane.run.name, "batch_loss": lane.batch_loss, "point": lane.point, "ended": lane.ended}
                for lane in self.lanes
            ],
        }


class Progress:
    """The state of this process's part of a launch. The jobs' threads update it, and the main thread reads it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.pending = plan, set(plan.pending)
        self._activities: list[Activity] = []
        self._own_jobs = set(plan.unfinished[plan.options.host or 0])
        self._slowdowns: deque[float] = deque(maxlen=101)
        """The times of recent calls, divided by their estimates. Their median is not swayed by a compilation."""

    @property
    def activities(self) -> list[Activity]:
        return sorted(self._activities.copy(), key=lambda activity: activity.device)

    @contextmanager
    def track(self, job: Job, devices: Sequence[int]) -> Iterator[Activity]:
        activity = Activity(job, devices)
        self._activities.append(activity)
        try:
            yield activity
        finally:
            self._activities.remove(activity)

    def advance(self, activity: Activity, job: Job, update: int, histories: Sequence[History]) -> None:
        """Note that `job`, the part of the activity that has not finished, has trained as far as `update`."""
        now = time.monotonic()
        if activity.doing == "training":
            lanes_on_device = sum(len(other.job.lanes) for other in self.activities if other.device == activity.device)
            estimate = activity.lane_update_seconds * lanes_on_device * (update - activity.update)
            self._slowdowns.append((now - activity.advanced) / estimate)
        activity.lanes = [
            LaneProgress.of(lane[-1], history) for lane, history in zip(job.lanes, histories, strict=True)
        ]
        activity.job, activity.doing = job, "training"
        activity.update, activity.advanced = update, now

    def status(self, queue: Sequence[Job]) -> dict[str, Any]:
        """Return what `cgjax status` shows of this process, given the jobs that it has not started."""
        activities = self.activities
        return {
            "grid": self.plan.grid.slug,
            "seconds_left": round(self._estimate_seconds_left(activities, queue)),
            "jobs": [activity.describe() for activity in activities],
            "labels": {cell.identity: cell.prepared.label for cell in self.plan.cells},
        }

    def _estimate_seconds_left(self, activities: Sequence[Activity], queue: Sequence[Job]) -> float:
        running = sum(activity.seconds_left * len(activity.devices) for activity in activities)
        waiting = device_seconds([job for job in queue if job in self._own_jobs])
        longest = max((activity.seconds_left for activity in activities), default=0)
        slowdowns = list(self._slowdowns)
        slowdown = median(slowdowns) if len(slowdowns) >= MIN_TIMED_CALLS else 1
        return slowdown * max((running + waiting) / self.plan.devices, longest)


class Observer(Protocol):
    """Is told what a launch does, by several threads at once."""

    def started(self, progress: Progress, activity: Activity) -> None: ...

    def stored(self, progress: Progress, activity: Activity, records: Mapping[Run, Mapping[str, Any]]) -> None: ...

    def recovered(self, message: str) -> None:
        """Something went wrong, and the launch goes on as the message says."""

    def refresh(self, progress: Progress, seconds_left: float, *, queued: bool, stopping: bool) -> None:
        """The main thread calls this several times a second. `queued` says whether any job has yet to start."""
