"""Shows a launch's progress: a live display on a terminal, and plain lines elsewhere."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean, median
from typing import Any, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from cgjax.commands.terminal.console import counted, duration
from cgjax.engine.group import History
from cgjax.planning.jobs import Job, Run
from cgjax.planning.plan import Plan

SECONDS_BETWEEN_LINES = 20
SEEDS_SHOWN = 10
LOSSES_AVERAGED = 25


class Progress:
    """The jobs' threads report to their `Activity`, and the main thread draws."""

    def __init__(self, plan: Plan, console: Console) -> None:
        self._plan, self._console = plan, console
        self._live = Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else None
        self._activities: list[Activity] = []
        self._own = set(plan.unfinished[plan.options.host or 0])
        self._printed, self._said = time.monotonic(), ""
        self.pending = set(plan.pending)
        self.pace: deque[float] = deque(maxlen=101)
        """Recent chunks' times, over their estimates. The median is not swayed by a compilation."""

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def note(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def heading(self, label: str, device: int) -> str:
        runs = len(self._plan.runs)
        return f"[{runs - len(self.pending)}/{runs} runs] {label}" + f" (device {device})" * (self._plan.devices > 1)

    @contextmanager
    def activity(self, job: Job, device: int) -> Iterator["Activity"]:
        self._activities.append(activity := Activity(self, job, device))
        start = f"resuming {counted(len(job.lanes), 'run')} in one program, from update {job.start:,}"
        if not job.checkpoint:
            start = f"starting {counted(len(job.lanes), 'run')} in one program, for {counted(job.updates, 'update')}"
        if job.checkpoint or not self._live:
            self.note(f"{activity.heading}: {start}")
        try:
            yield activity
        finally:
            self._activities.remove(activity)

    def lanes_on(self, device: int) -> int:
        """Return the number of lanes that share a device, in all the jobs that it is running."""
        return sum(activity.lanes for activity in self._activities.copy() if activity.device == device)

    def stored_elsewhere(self, job: Job) -> None:
        self.pending.difference_update(job.runs)

    def refresh(self, queue: Sequence[Job], *, stopping: bool) -> dict[str, Any]:
        """Draw if it is time to, and return what `cgjax status` shows of this process."""
        activities = sorted(self._activities.copy(), key=lambda activity: activity.device)
        rests, pace = [activity.seconds_left for activity in activities], list(self.pace)
        total = sum(rests) + sum(job.seconds for job in queue if job in self._own)
        left = max(total / self._plan.devices, *rests, 0) * (median(pace) if len(pace) > 2 else 1)
        due = time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES
        if stopping:
            self._say_once("Stopping once the checkpoints are saved and any scoring ends. Ctrl-C again stops at once.")
        elif due and queue and not activities:
            self._say_once("Waiting for the runs that other processes have claimed: see `cgjax status`.")
        if self._live:
            parts = [part for activity in activities for part in activity.drawn(self._console.width)]
            self._live.update(Group(*parts, Text(f"{duration(left)} left in all")), refresh=True)
        elif due:
            for activity in activities:
                self.note(f"{activity.heading}: {activity.status}; {duration(left)} left in all")
        if due:
            self._printed = time.monotonic()
        return {"grid": self._plan.grid.slug, "seconds_left": round(left), "jobs": [a.summary for a in activities]}

    def _say_once(self, message: str) -> None:
        if message != self._said:
            self.note(message)
            self._said = message


class Activity:
    """What one job is doing."""

    def __init__(self, progress: Progress, job: Job, device: int) -> None:
        self._progress, self._first, self._job, self.device = progress, job, job, device
        self._doing, self._update, self._losses = "starting", job.start, ""
        self._began = self._advanced = time.monotonic()
        cell, lanes = job.cell, len(job.lanes)
        self._per_update = cell.seconds(cell.prepared.workload.update) + cell.idle_seconds(lanes) / lanes

    def advance(self, job: Job, update: int, histories: Sequence[History]) -> None:
        now = time.monotonic()
        if self._doing == "training":
            estimate = self._per_update * self._progress.lanes_on(self.device) * (update - self._update)
            self._progress.pace.append((now - self._advanced) / estimate)
        self._job, self._doing, self._update, self._advanced = job, "training", update, now
        self._show_losses(histories)

    def scoring(self) -> None:
        self._doing = "scoring"

    def stored(self, runs: Sequence[Run], records: Sequence[Mapping[str, Any]]) -> None:
        self._progress.pending.difference_update(runs)
        took = duration(time.monotonic() - self._began)
        for cell in dict.fromkeys(run.cell for run in runs):
            own = [record for run, record in zip(runs, records, strict=True) if run.cell is cell]
            metric, name = ("em", "EM") if cell.prepared.dataset.is_text else ("success", "success")
            outcomes = {r["seed"]: f"{100 * r['scores']['gen'][metric]:.1f}" if r["scores"] else "failed" for r in own}
            heading = self._progress.heading(cell.prepared.label, self.device)
            self._progress.note(f"{heading}: done in {took}; {name} % {_by_seed(list(outcomes.items()))}")
            for record in own:
                if failure := record["failure"]:
                    self._progress.note(f"Seed {record['seed']} failed: {failure}. Try a lower train.learning_rate.")

    @property
    def lanes(self) -> int:
        return len(self._job.lanes)

    @property
    def heading(self) -> str:
        return self._progress.heading(self._job.label, self.device)

    @property
    def status(self) -> str:
        return f"{self._doing}, update {self._update:,}/{self._job.updates:,}" + self._losses

    @property
    def seconds_left(self) -> float:
        first = self._first
        return max(first.seconds - (self._update - first.start) * self._per_update * len(first.lanes), 0)

    @property
    def summary(self) -> dict[str, Any]:
        job = self._job
        described = {"label": job.label, "runs": len(job.lanes), "doing": self._doing}
        return {"device": self.device, **described, "update": self._update, "updates": job.updates}

    def drawn(self, width: int) -> list[RenderableType]:
        bar = ProgressBar(max(self._job.updates, 1), self._update, width=min(width, 60))
        return [Text(self.heading, "bold"), bar, Text(f"\n{self.status}")]

    def _show_losses(self, histories: Sequence[History]) -> None:
        recent = [
            (lane[-1].seed, history.ended or f"{fmean(history.losses[-LOSSES_AVERAGED:]):.3f}")
            for lane, history in zip(self._job.lanes, histories, strict=True)
            if history.losses
        ]
        self._losses = f"; loss {_by_seed(recent)}" if recent else ""


def _by_seed(values: Sequence[tuple[int, str]]) -> str:
    shown = "  ".join(f"{seed}: {value}" for seed, value in values[:SEEDS_SHOWN])
    return shown + (f"  and {len(values) - SEEDS_SHOWN} more" if len(values) > SEEDS_SHOWN else "")
