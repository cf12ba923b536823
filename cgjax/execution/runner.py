"""Carries out a plan: starts each job that no other process has claimed, in order, once it has its devices.

A claim is a note in the store that a process is training some runs (see `store.claims`).
"""

import signal
import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from cgjax.engine import compiling
from cgjax.engine.stopping import Stop
from cgjax.execution.progress import Observer, Progress
from cgjax.execution.records import save_grid
from cgjax.execution.training import JobSupervisor
from cgjax.planning.hardware import Hardware
from cgjax.planning.jobs import Job
from cgjax.planning.plan import Plan
from cgjax.planning.timetable import choose_devices

POLL_SECONDS = 2
"""How often to read other processes' claims, while a device is free and all the jobs left are theirs."""
TICK_SECONDS = 0.2
"""The time between two refreshes of the display."""
SLOW_IMPORTS = ("cgjax.store.saving", "pandas", "scipy.stats", "cganalysis.render.page")
"""They are made while the first programs compile, which leaves a core idle."""


class ClaimedJob(NamedTuple):
    job: Job
    devices: tuple[int, ...]


class Interrupted(KeyboardInterrupt):
    """A signal ended the launch, after its checkpoints were saved."""

    def __init__(self, number: int, stop: Stop) -> None:
        super().__init__()
        self.number, self.stop = number, stop


def run(plan: Plan, observer: Observer) -> None:
    """Train the plan's jobs, and return once all of this process's runs are stored, whoever trained them."""
    queue = _list_jobs(plan)
    stop = Stop()
    supervisor = JobSupervisor(plan, observer, stop)
    # Every task is made first, so that damaged weights are found before anything trains.
    for job in queue:
        supervisor.tasks.get(job.cell)
    if not plan.adds_seeds:
        save_grid(plan)
    plan.save_schedule()
    executor = ThreadPoolExecutor(len(plan.hardware.devices) * plan.hardware.cores)
    try:
        with _stopping_on_signals(stop) as signals:
            _dispatch(supervisor, queue, executor)
    finally:
        stop.set()
        executor.shutdown(wait=False)
    if signals:
        raise Interrupted(signals[0], stop)


def _list_jobs(plan: Plan) -> list[Job]:
    """Return this host's jobs, and then, if the hosts are joined, the others'."""
    host = plan.options.host or 0
    if not plan.options.joined:
        return list(plan.unfinished[host])
    others = [job for other, jobs in enumerate(plan.unfinished) if other != host for job in jobs]
    # The cheapest come first, since their own hosts would reach them last.
    return [*plan.unfinished[host], *sorted(others, key=lambda job: job.cost)]


def _dispatch(supervisor: JobSupervisor, queue: list[Job], executor: ThreadPoolExecutor) -> None:
    """Start the queue's jobs as devices come free, and wait for them all.

    Only this thread touches the claims. The first error stops every device, and is raised once all have saved.
    """
    plan, progress, stop = supervisor.plan, supervisor.progress, supervisor.stop
    running: dict[Future[None], ClaimedJob] = {}
    errors: list[BaseException] = []
    seconds_until_poll = 0.0
    not_imported = list(SLOW_IMPORTS)
    while running or (queue and not stop.is_set()):
        try:
            while queue and seconds_until_poll <= 0 and not stop.is_set():
                claimed = _claim_next(plan, queue, progress, running.values())
                if claimed:
                    running[executor.submit(supervisor.train, claimed.job, claimed.devices)] = claimed
                else:
                    seconds_until_poll = POLL_SECONDS
                    break

            if running and not_imported and compiling.traced.is_set():
                import_module(not_imported.pop(0))
            if queue and not running:
                time.sleep(TICK_SECONDS)
            seconds_until_poll -= TICK_SECONDS
            for future in wait(running, TICK_SECONDS, FIRST_COMPLETED).done:
                job = running.pop(future).job
                future.result()
                seconds_until_poll = 0
                plan.store.worker.release([run.name for run in job.runs])

            status = progress.status(queue)
            supervisor.observer.refresh(progress, status["seconds_left"], queued=bool(queue), stopping=stop.is_set())
            plan.store.worker.show(status)
        except Exception as error:
            errors.append(error)
            stop.set()
    if errors:
        raise errors[0]


def _find_devices(job: Job, running: Collection[ClaimedJob], hardware: Hardware) -> tuple[int, ...] | None:
    """Return the devices on which `job` can start now, or None.

    An accelerator runs one job at a time. A CPU takes more while it has more cores than lanes to train, and the memory.
    """
    devices = range(len(hardware.devices))
    jobs_on = [[other.job for other in running if device in other.devices] for device in devices]
    idle = choose_devices(job.mesh, [device for device in devices if not jobs_on[device]], len(devices))
    if idle:
        return idle
    least_busy = min(devices, key=lambda device: len(jobs_on[device]))
    has_spare_cores = sum(len(other.lanes) for other in jobs_on[least_busy]) < hardware.cores
    together = [*jobs_on[least_busy], job]
    are_single_device = all(each.mesh.size == 1 for each in together)
    fits = sum(each.peak_bytes for each in together) <= hardware.memory
    return (least_busy,) if has_spare_cores and are_single_device and fits else None


def _claim_next(plan: Plan, queue: list[Job], progress: Progress, running: Collection[ClaimedJob]) -> ClaimedJob | None:
    """Take the first job that no other process has, if it can start. Drop any before it that are finished.

    No later job may overtake it, or one that needs several devices might wait for ever.
    """
    store = plan.store
    if not any(_find_devices(job, running, plan.hardware) for job in queue):
        return None  # Without reading the store, which may be a bucket.
    claimed_elsewhere = store.worker.held()
    for job in list(queue):
        names = [run.name for run in job.runs]
        if all(map(store.is_finished, names)):
            queue.remove(job)
            progress.pending.difference_update(job.runs)
        elif claimed_elsewhere.isdisjoint(names):
            devices = _find_devices(job, running, plan.hardware)
            if not devices:
                return None
            if store.worker.claim(names):
                queue.remove(job)
                return ClaimedJob(job, devices)
    return None


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[list[int]]:
    """Have Ctrl-C and SIGTERM set `stop`, and yield the list of the signals received.

    A second Ctrl-C has its usual effect. A second SIGTERM does not, since schedulers may well send it twice.
    """
    # Only the main thread may set handlers.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous: dict[int, Any] = {number: signal.getsignal(number) for number in numbers}
    received: list[int] = []

    def request_stop(number: int, _: object) -> None:
        received.append(number)
        stop.set()
        signal.signal(signal.SIGINT, previous[signal.SIGINT])

    for number in previous:
        signal.signal(number, request_stop)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
