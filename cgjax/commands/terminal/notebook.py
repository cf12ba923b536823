"""Shows a launch's progress in Jupyter, as one output that is updated in place. It needs no widgets."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from importlib import import_module
from typing import Any

from cgjax.commands.terminal.console import duration
from cgjax.commands.terminal.progress import ProgressDisplay, describe
from cgjax.execution.progress import Activity, Progress
from cgjax.planning.jobs import Run

SECONDS_BETWEEN_UPDATES = 1


class NotebookDisplay(ProgressDisplay):
    def __init__(self) -> None:
        super().__init__()
        self.live, self._updated = self._shown(), 0.0  # type: ignore[assignment]
        self._output = import_module("IPython.display").DisplayHandle()

    @contextmanager
    def _shown(self) -> Iterator[None]:
        self._output.display({"text/plain": ""}, raw=True)
        try:
            yield
        finally:
            self._output.update({"text/plain": ""}, raw=True)

    def started(self, progress: Progress, activity: Activity) -> None:
        """The bars show it."""

    def stored(self, progress: Progress, activity: Activity, records: Mapping[Run, Mapping[str, Any]]) -> None:
        if any(record["failure"] for record in records.values()):
            super().stored(progress, activity, records)

    def refresh(self, progress: Progress, seconds_left: float, *, queued: bool, stopping: bool) -> None:
        if time.monotonic() - self._updated < SECONDS_BETWEEN_UPDATES:
            return
        self._updated, runs = time.monotonic(), len(progress.plan.runs)
        done, state = runs - len(progress.pending), "stopping" if stopping else f"{duration(seconds_left)} left"
        bars = [(done, runs, f"{done:,} of {runs:,} runs; {state}")]
        bars += [(each.update, each.job.updates, f"{each.job.label}: {describe(each)}") for each in progress.activities]
        html = "".join(
            f'<div><progress value="{at}" max="{end}"></progress> {escape(text)}</div>' for at, end, text in bars
        )
        self._output.update({"text/html": html, "text/plain": bars[0][2]}, raw=True)
