"""Shows a launch's progress: a live display on a terminal, and plain lines elsewhere."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from cgjax.engine.group import History
from cgjax.study.display import duration
from cgjax.study.plan import CellPlan, Plan

SECONDS_BETWEEN_LINES = 20
SECONDS_BETWEEN_FRAMES = 0.2
SEEDS_SHOWN = 10
LOSSES_AVERAGED = 25


class Progress:
    def __init__(self, plan: Plan, console: Console) -> None:
        self._plan, self._console = plan, console
        self._live = Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else None
        self._runs_done = plan.totals["runs_done"]
        self._planned = sum(cell.seconds for cell in plan.cells)
        """The plan's estimate for the groups that have not finished."""
        self._pace: deque[float] = deque(maxlen=101)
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

    def begin(self, cell: CellPlan, seeds: Sequence[int], update: int) -> None:
        self._cell, self._seeds, self._first, self._update = cell, seeds, update, update
        self._began = self._advanced = time.monotonic()
        self._per_update = cell.group_seconds(len(seeds), cell.prepared.workload.update)
        self._show(f"{'resuming' if update else 'starting'} {len(seeds)} runs in one program", [])

    def advance(self, update: int, histories: Sequence[History]) -> None:
        now = time.monotonic()
        if self._update > self._first:
            self._pace.append((now - self._advanced) / (self._per_update * (update - self._update)))
        self._update, self._advanced = update, now
        if now - self._shown >= (SECONDS_BETWEEN_FRAMES if self._live else SECONDS_BETWEEN_LINES):
            self._show("training", histories)

    def scoring(self, histories: Sequence[History]) -> None:
        self._show("scoring", histories)

    def finish(self, records: Sequence[Mapping[str, Any]]) -> None:
        self._runs_done += len(records)
        self._planned -= self._cell.group_seconds(len(records), self._cell.run_work)
        outcomes = [f"{100 * r['scores']['gen']['em']:.1f}" if r["scores"] else "failed" for r in records]
        took = duration(time.monotonic() - self._began)
        self.note(f"{self._heading()}: done in {took}; EM % {self._by_seed(outcomes)}")
        for record in records:
            if record["failure"]:
                self.note(f"Seed {record['seed']} failed: {record['failure']}. Try a lower train.learning_rate.")

    def _heading(self) -> str:
        return f"[{self._runs_done}/{self._plan.totals['runs']} runs] {self._cell.prepared.label}"

    def _by_seed(self, values: Sequence[str]) -> str:
        shown = "  ".join(f"{seed}: {value}" for seed, value in zip(self._seeds[:SEEDS_SHOWN], values, strict=False))
        return shown + (f"  and {len(values) - SEEDS_SHOWN} more" if len(values) > SEEDS_SHOWN else "")

    def _show(self, activity: str, histories: Sequence[History]) -> None:
        self._shown = time.monotonic()
        total = self._cell.prepared.recipe.updates
        left = (self._planned - self._update * self._per_update) * (median(self._pace) if len(self._pace) > 2 else 1)
        status = f"{activity}, update {self._update:,}/{total:,}, {duration(max(left, 0))} left in all"
        recent = [h.ended or f"{fmean(h.losses[-LOSSES_AVERAGED:]):.3f}" for h in histories if h.losses]
        losses = f"loss {self._by_seed(recent)}" if recent else ""
        if not self._live:
            self.note(f"{self._heading()}: {status}" + (losses and f"; {losses}"))
            return
        bar = ProgressBar(max(total, 1), self._update, width=min(self._console.width, 60))
        self._live.update(Group(Text(self._heading(), "bold"), bar, Text(f"\n{status}\n{losses}")), refresh=True)
