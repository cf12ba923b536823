"""Tracks how far a launch has got and how long it has left. An `Observer` shows that to the user."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any, Protocol

from cgjax.engine.group import History
from cgjax.planning.jobs import Job, Run
from cgjax.planning.plan import Plan
from cgjax.planning.timetable import device_seconds


class Activity:
    """What one running job is doing."""

    def __init__(self, job: Job, devices: Sequence[int]) -> None:
        self.job, self.devices, self.device = job, devices, devices[0]
        self.doing, self.update = "starting", job.start
        self.histories: Sequence[tuple[int, History]] = ()
        """Each lane's seed and history."""
        self.began = self.advanced = time.monotonic()
        self._at_start, self.lane_update_seconds = job, job.update_seconds / len(job.lanes)

    @property
    def seconds_left(self) -> float:
        job = self._at_start
        return max(job.seconds - (self.update - job.start) * job.update_seconds, 0)

    @property
    def status(self) -> dict[str, Any]:
        described = {"label": self.job.label, "runs": len(self.job.lanes), "doing": self.doing}
        described |= {"device": self.device, "devices": list(self.devices)}
        return {**described, "update": self.update, "updates": self.job.updates}


class Progress:
    """The state of this process's part of a launch. The jobs' threads update it, and the main thread reads it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.pending = plan, set(plan.pending)
        self._activities: list[Activity] = []
        self._own = set(plan.unfinished[plan.options.host or 0])
        self._pace: deque[float] = deque(maxlen=101)
        """The times of recent chunks, divided by their estimates. Their median is not swayed by a compilation."""

    @property
    def activities(self) -> list[Activity]:
        return sorted(self._activities.copy(), key=lambda activity: activity.device)

    @contextmanager
    def track(self, job: Job, devices: Sequence[int]) -> Iterator[Activity]:
        self._activities.append(activity := Activity(job, devices))
        try:
            yield activity
        finally:
            self._activities.remove(activity)

    def advance(self, activity: Activity, job: Job, update: int, histories: Sequence[History]) -> None:
        """Note that `job`, the part of the activity that has not finished, has trained as far as `update`."""
        now = time.monotonic()
        if activity.doing == "training":
            lanes = sum(len(each.job.lanes) for each in self.activities if each.device == activity.device)
            estimate = activity.lane_update_seconds * lanes * (update - activity.update)
            self._pace.append((now - activity.advanced) / estimate)
        activity.histories = [(lane[-1].seed, history) for lane, history in zip(job.lanes, histories, strict=True)]
        activity.job, activity.doing, activity.update, activity.advanced = job, "training", update, now

    def status(self, queue: Sequence[Job]) -> dict[str, Any]:
        """Return what `cgjax status` shows of this process, given the jobs that it has not started."""
        activities, pace = self.activities, list(self._pace)
        running = [activity.seconds_left for activity in activities]
        total = sum(activity.seconds_left * len(activity.devices) for activity in activities)
        total += device_seconds([job for job in queue if job in self._own])
        left = max(total / self.plan.devices, *running, 0) * (median(pace) if len(pace) > 2 else 1)
        return {"grid": self.plan.grid.slug, "seconds_left": round(left), "jobs": [a.status for a in activities]}


class Observer(Protocol):
    """Is told what a launch does, by several threads at once."""

    def started(self, progress: Progress, activity: Activity) -> None: ...

    def stored(self, progress: Progress, activity: Activity, records: Mapping[Run, Mapping[str, Any]]) -> None: ...

    def recovered(self, message: str) -> None:
        """Something went wrong, and the launch goes on as the message says."""

    def refresh(self, progress: Progress, seconds_left: float, *, queued: bool, stopping: bool) -> None:
        """The main thread calls this several times a second. `queued` says whether any job has yet to start."""
