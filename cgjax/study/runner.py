"""Carries out a plan: trains each cell's runs in groups, checkpoints them, and stores their results."""

import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax

from cgjax.engine.group import Group
from cgjax.engine.task import Task
from cgjax.store.writer import run_id
from cgjax.study.hardware import DTYPES, Hardware
from cgjax.study.plan import CellPlan, Plan
from cgjax.study.progress import Progress
from cgjax.study.records import save_grid, save_run
from cgjax.tasks.workload import Workload

UNSAVED_SECONDS = 60


class Tasks:
    """Makes each distinct task once, so that cells share compiled programs and loaded weights."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._made: dict[tuple[Workload, float, str], Task] = {}

    def of(self, cell: CellPlan) -> Task:
        workload, dropout = cell.prepared.workload, cell.prepared.cell.settings.train.dropout
        key, hardware = (workload, dropout, cell.precision), self._hardware
        if key not in self._made:
            self._made[key] = workload.task(dropout, DTYPES[cell.precision], hardware.accelerator, hardware.memory)
        return self._made[key]


def run(plan: Plan, progress: Progress, checkpoint_seconds: float) -> None:
    """Train every pending run. Ctrl-C or SIGTERM saves checkpoints and raises KeyboardInterrupt."""
    tasks = Tasks(plan.hardware)
    # Every task is made first, so that damaged weights are found before anything trains.
    work = [(cell, tasks.of(cell)) for cell in plan.cells if cell.pending]
    save_grid(plan)
    for cell, task in work:
        capacity = cell.capacity
        while seeds := [seed for seed in cell.pending if not plan.store.has(run_id(cell.identity, seed))]:
            update, together = _next_group(cell, seeds)
            together = together[:capacity]
            try:
                _run_group(plan, cell, task, together, update, progress, checkpoint_seconds)
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error) or len(together) == 1:
                    raise
                capacity = len(together) - max(len(together) // 4, 1)
                progress.note(f"{len(together)} runs did not fit in memory. Going on with {capacity} at a time.")


def _next_group(cell: CellPlan, seeds: Sequence[int]) -> tuple[int, list[int]]:
    """The update that most of these seeds have a checkpoint of (0 for those with none), and those seeds."""
    saved = {seed: cell.store.checkpoints(run_id(cell.identity, seed)) or [0] for seed in seeds}
    counts = Counter(update for updates in saved.values() for update in updates)
    update = max(counts, key=lambda update: (update > 0, counts[update], update))
    return update, [seed for seed in seeds if update in saved[seed]]


def _run_group(
    plan: Plan, cell: CellPlan, task: Task, seeds: list[int], update: int, progress: Progress, interval: float
) -> None:
    prepared, store = cell.prepared, plan.store
    runs = [run_id(cell.identity, seed) for seed in seeds]
    manifests = [prepared.manifest(seed) for seed in seeds]
    rows = [manifest.rows for manifest in manifests]
    progress.begin(cell, seeds, update)
    started = saved = time.monotonic()
    snapshots = [store.load_checkpoint(run, update) for run in runs] if update else []
    group = Group(task, prepared.recipe, seeds, rows, plan.hardware.devices, cell.chunk, snapshots)
    del snapshots
    with _deferred_interrupts() as interrupted:
        for update in group.train():
            progress.advance(update, group.histories)
            # Scoring can take long and saves nothing, so little training is left unsaved before it.
            due = min(interval, UNSAVED_SECONDS) if group.finished else interval
            if (stop := interrupted.is_set()) or time.monotonic() - saved >= due:
                store.save_checkpoints(dict(zip(runs, group.snapshots(), strict=True)))
                saved = time.monotonic()
            if stop:
                raise KeyboardInterrupt
    progress.scoring(group.histories)
    scores = group.score()
    seconds = (time.monotonic() - started) / len(seeds)
    results = zip(seeds, manifests, group.histories, scores, strict=True)
    progress.finish([save_run(plan, cell, *result, seconds) for result in results])
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into an event. A second one has its usual effect."""
    event = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def defer(*_: object) -> None:
        event.set()
        restore()

    for number in numbers:
        signal.signal(number, defer)
    try:
        yield event
    finally:
        restore()
