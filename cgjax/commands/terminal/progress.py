"""Shows a launch's progress: a live display on a terminal or in a notebook, and plain lines elsewhere."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape
from importlib import import_module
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
SECONDS_BETWEEN_NOTEBOOK_UPDATES = 1
SEEDS_SHOWN = 10


class ProgressDisplay:
    """The `Observer` that prints. Enter `live` for as long as the launch trains."""

    def __init__(self) -> None:
        self._console = make_console()
        self.live: AbstractContextManager[Any] = nullcontext()
        if self._console.is_terminal:
            self.live = Live(console=self._console, transient=True, auto_refresh=False)
        self._last_shown, self._last_notice = time.monotonic(), ""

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
            of_cell = [record for run, record in records.items() if run.cell is cell]
            main = cell.prepared.workload.metrics[0]
            scores = _join_seeds([f"{record['seed']}: {_format_score(record, main)}" for record in of_cell])
            heading = _heading(progress, activity, cell.prepared.label)
            self._print(f"{heading}: done in {took}; {metric_heading(main)} {scores}")
            for record in of_cell:
                if record["failure"]:
                    self._print(f"Seed {record['seed']} failed: {record['failure']}. Try a lower train.learning_rate.")

    def recovered(self, message: str) -> None:
        self._print(message)

    def refresh(self, progress: Progress, seconds_left: float, *, queued: bool, stopping: bool) -> None:
        activities, left = progress.activities, f"{duration(seconds_left)} left in all"
        lines_are_due = self._is_due(SECONDS_BETWEEN_LINES)
        if stopping:
            self._notify_once("Stopping once the checkpoints are saved. Ctrl-C again stops at once.")
        elif lines_are_due and queued and not activities:
            self._notify_once("Waiting for the runs that other processes have claimed: see `cgjax status`.")
        if isinstance(self.live, Live):
            parts: list[RenderableType] = []
            for activity in activities:
                bar = ProgressBar(max(activity.job.updates, 1), activity.update, width=min(self._console.width, 60))
                parts += [Text(_heading(progress, activity), "bold"), bar, Text(f"\n{_describe(activity)}")]
            self.live.update(Group(*parts, Text(left)), refresh=True)
        elif lines_are_due:
            for activity in activities:
                self._print(f"{_heading(progress, activity)}: {_describe(activity)}; {left}")

    def _is_due(self, interval: float) -> bool:
        """Return True once in each interval of this many seconds."""
        if time.monotonic() - self._last_shown < interval:
            return False
        self._last_shown = time.monotonic()
        return True

    def _notify_once(self, message: str) -> None:
        if message != self._last_notice:
            self._print(message)
            self._last_notice = message

    def _print(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)


class NotebookDisplay(ProgressDisplay):
    """In Jupyter: one output that is updated in place. It needs no widgets."""

    def __init__(self) -> None:
        super().__init__()
        self.live, self._last_shown = self._show_output(), 0.0
        self._output = import_module("IPython.display").DisplayHandle()

    def started(self, progress: Progress, activity: Activity) -> None:
        """The bars show it."""

    def stored(self, progress: Progress, activity: Activity, records: Mapping[Run, Mapping[str, Any]]) -> None:
        if any(record["failure"] for record in records.values()):
            super().stored(progress, activity, records)

    def refresh(self, progress: Progress, seconds_left: float, *, queued: bool, stopping: bool) -> None:
        if not self._is_due(SECONDS_BETWEEN_NOTEBOOK_UPDATES):
            return
        runs = len(progress.plan.runs)
        done = runs - len(progress.pending)
        outlook = "stopping" if stopping else f"{duration(seconds_left)} left"
        overall = f"{done:,} of {runs:,} runs; {outlook}"
        html = _html_bar(done, runs, overall)
        for activity in progress.activities:
            html += _html_bar(activity.update, activity.job.updates, f"{activity.job.label}: {_describe(activity)}")
        self._output.update({"text/html": html, "text/plain": overall}, raw=True)

    @contextmanager
    def _show_output(self) -> Iterator[None]:
        self._output.display({"text/plain": ""}, raw=True)
        try:
            yield
        finally:
            self._output.update({"text/plain": ""}, raw=True)


def _html_bar(done: int, total: int, text: str) -> str:
    return f'<div><progress value="{done}" max="{total}"></progress> {escape(text)}</div>'


def _heading(progress: Progress, activity: Activity, label: str | None = None) -> str:
    runs = len(progress.plan.runs)
    heading = f"[{runs - len(progress.pending)}/{runs} runs] {label or activity.job.label}"
    if progress.plan.devices == 1:
        return heading
    noun = "device" if len(activity.devices) == 1 else "devices"
    return f"{heading} ({noun} {', '.join(map(str, activity.devices))})"


def _describe(activity: Activity) -> str:
    losses = [
        f"{lane.run.seed}: {lane.ended or format(lane.batch_loss, '.3f')}"
        for lane in activity.lanes
        if lane.batch_loss is not None
    ]
    state = f"{activity.doing}, update {activity.update:,}/{activity.job.updates:,}"
    return f"{state}; loss {_join_seeds(losses)}" if losses else state


def _format_score(record: Mapping[str, Any], metric: Metric) -> str:
    if record["failure"]:
        return "failed"
    scores = record["scores"].get("gen", {}) | record["probes"]
    return metric_value(metric, scores[metric.name])


def _join_seeds(values: list[str]) -> str:
    return "  ".join(first_few(values, SEEDS_SHOWN, "and {} more"))
