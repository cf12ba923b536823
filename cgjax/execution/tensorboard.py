"""Writes each lane's curves as TensorBoard events while it trains."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from cganalysis.store import layout
from cgjax.engine.group import History
from cgjax.planning.jobs import Job, Run

MAX_LOSSES = 1000
"""A longer run's training loss is averaged over stretches of updates."""
SECONDS_BETWEEN_WRITES = 5
TAGS = {"train_loss": "train/loss_without_dropout", "weight_norm": "train/weight_norm"}
"""Any other curve's tag is `SET/SCORE`. `train/loss` is taken by the batches' loss."""


class TensorBoardWriter:
    def __init__(self, store: Path, job: Job) -> None:
        from tensorboardX import SummaryWriter  # An optional dependency.

        # A resumed run writes its history again, and `purge_step` has TensorBoard forget the earlier events.
        self._writers = {
            lane[-1]: SummaryWriter(str(_folder(store, lane[-1])), purge_step=0, flush_secs=30, max_queue=1000)
            for lane in job.lanes
        }
        self._written = dict.fromkeys(self._writers, (0, 0))
        """For each run, the numbers of losses and of curve points that are written."""
        self._stretch = max(-(-job.updates // MAX_LOSSES), 1)
        self._last = time.monotonic()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def extend(self, job: Job, histories: Sequence[History], *, flush: bool = False) -> None:
        if not flush and time.monotonic() - self._last < SECONDS_BETWEEN_WRITES:
            return
        self._last, stretch = time.monotonic(), self._stretch
        for (*_, run), history in zip(job.lanes, histories, strict=True):
            writer, (losses, points) = self._writers[run], self._written[run]
            whole = len(history.losses) // stretch * stretch
            for start in range(losses, whole, stretch):
                writer.add_scalar("train/loss", fmean(history.losses[start : start + stretch]), start + stretch)
            updates = history.curves.get("update", [])
            for name in history.curves.keys() - {"update"}:
                for update, value in zip(updates[points:], history.curves[name][points:], strict=True):
                    writer.add_scalar(TAGS.get(name, name.replace("_", "/", 1)), value, int(update))
            self._written[run] = whole, len(updates)


def _folder(store: Path, run: Run) -> Path:
    label = re.sub(r"[^\w=.+-]+", "_", run.cell.prepared.label)[:150]
    return store / layout.TENSORBOARD / f"{label}_{run.cell.identity[:6]}" / f"seed={run.seed}"
