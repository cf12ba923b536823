"""Writes each lane's curves as TensorBoard events while it trains."""

import math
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
        self._losses_written = dict.fromkeys(self._writers, 0)
        self._points_written = dict.fromkeys(self._writers, 0)
        self._losses_per_event = max(math.ceil(job.updates / MAX_LOSSES), 1)
        self._last_write = time.monotonic()

    def close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def extend(self, job: Job, histories: Sequence[History], *, flush: bool = False) -> None:
        """Write what is new in the lanes' histories, every few seconds or with `flush`."""
        if not flush and time.monotonic() - self._last_write < SECONDS_BETWEEN_WRITES:
            return
        self._last_write = time.monotonic()
        for lane, history in zip(job.lanes, histories, strict=True):
            self._write_losses(lane[-1], history.losses)
            self._write_points(lane[-1], history)

    def _write_losses(self, run: Run, losses: Sequence[float]) -> None:
        count = self._losses_per_event
        for end in range(self._losses_written[run] + count, len(losses) + 1, count):
            self._writers[run].add_scalar("train/loss", fmean(losses[end - count : end]), end)
            self._losses_written[run] = end

    def _write_points(self, run: Run, history: History) -> None:
        first = self._points_written[run]
        for name in history.curves.keys() - {"update"}:
            tag = TAGS.get(name, name.replace("_", "/", 1))
            for update, value in zip(history.points[first:], history.curves[name][first:], strict=True):
                self._writers[run].add_scalar(tag, value, int(update))
        self._points_written[run] = len(history.points)


def _folder(store: Path, run: Run) -> Path:
    label = re.sub(r"[^\w=.+-]+", "_", run.cell.prepared.label)[:150]
    return layout.tensorboard_folder(store, run.name, label)
