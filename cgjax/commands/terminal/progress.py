"""Shows a launch's progress: a live display on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from statistics import fmean
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from cganalysis.store.metrics import Metric
from cgjax.commands.terminal.console import counted, duration, first_few, make_console, metric_heading, metric_value
from cgjax.execution.progress import Activity, Progress
from cgjax.planning.jobs import Run

SECONDS_BETWEEN_LINES = 20
SEEDS_SHOWN = 10
LOSSES_AVERAGED = 25


class ProgressDisplay:
    """The `Observer` that prints. Enter `live` for as long as the launch trains."""

    def __init__(self) -> None:
        self._console = console = make_console()
        self.live = Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else nullcontext()
        self._last_lines, self._last_notice = time.monotonic(), ""

    def started(self, progress: Progress, activity: Activity) -> None:
        job = activity.job
        heading, runs = _heading(progress, activity), counted(len(job.lanes), "run")
        if job.checkpoint:
            self._print(f"{heading}: resuming {runs} in one program, from update {job.start:,}")
        elif not isinstance(self.live, Live):
            self._print(f"{heading}: starting {runs} in one program, for {counted(job.updates, 'update')}")

    def stored(self, progress: Progress, activity: Activity, records: Mapping[Run, Mapping[str, Any]]) -> None:
        took = duration(time.monotonic() - activity.began)
        for cell in dict.fromkeys(run.cell for run in records):
            own, main = [records[run] for run in records if run.cell is cell], cell.prepared.workload.metrics[0]
            scores = _by_seed([f"{record['seed']}: {_score(record, main)}" for record in own])
            heading = _heading(progress, activity, cell.prepared.label)
            self._print(f"{heading}: done in {took}; {metric_heading(main)} {scores}")
            for record in own:
                if failure := record["failure"]:
                    self._print(f"Seed {record['seed']} failed: {failure}. Try a lower train.learning_rate.")

    def recovered(self, message: str) -> None:
        self._print(message)

    def refresh(self, progress: Progress, seconds_left: float, *, queued: bool, stopping: bool) -> None:
        activities, left = progress.activities, f"{duration(seconds_left)} left in all"
        if due := time.monotonic() - self._last_lines >= SECONDS_BETWEEN_LINES:
            self._last_lines = time.monotonic()
        if stopping:
            self._notice("Stopping once the checkpoints are saved. Ctrl-C again stops at once.")
        elif due and queued and not activities:
            self._notice("Waiting for the runs that other processes have claimed: see `cgjax status`.")
        if isinstance(self.live, Live):
            parts: list[RenderableType] = []
            for activity in activities:
                bar = ProgressBar(max(activity.job.updates, 1), activity.update, width=min(self._console.width, 60))
                parts += [Text(_heading(progress, activity), "bold"), bar, Text(f"\n{describe(activity)}")]
            self.live.update(Group(*parts, Text(left)), refresh=True)
        elif due:
            for activity in activities:
                self._print(f"{_heading(progress, activity)}: {describe(activity)}; {left}")

    def _notice(self, message: str) -> None:
        if message != self._last_notice:
            self._print(message)
            self._last_notice = message

    def _print(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)


def _heading(progress: Progress, activity: Activity, label: str | None = None) -> str:
    place = f" (device{'s' * (len(activity.devices) > 1)} {', '.join(map(str, activity.devices))})"
    runs, device = len(progress.plan.runs), place * (progress.plan.devices > 1)
    return f"[{runs - len(progress.pending)}/{runs} runs] {label or activity.job.label}{device}"


def describe(activity: Activity) -> str:
    losses = [
        f"{seed}: " + (history.ended or f"{fmean(history.losses[-LOSSES_AVERAGED:]):.3f}")
        for seed, history in activity.histories
        if history.losses
    ]
    state = f"{activity.doing}, update {activity.update:,}/{activity.job.updates:,}"
    return f"{state}; loss {_by_seed(losses)}" if losses else state


def _score(record: Mapping[str, Any], metric: Metric) -> str:
    scores = record["scores"].get("gen", {}) | record["probes"]
    return "failed" if record["failure"] else metric_value(metric, scores[metric.name])


def _by_seed(values: list[str]) -> str:
    return "  ".join(first_few(values, SEEDS_SHOWN, "and {} more"))
