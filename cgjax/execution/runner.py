"""Carries out a plan: gives each device with room the next job that no other process has claimed."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from cgjax.execution.progress import Observer, Progress
from cgjax.execution.records import save_grid
from cgjax.execution.training import JobSupervisor
from cgjax.planning.hardware import Hardware
from cgjax.planning.jobs import Job
from cgjax.planning.plan import Plan

SECONDS_BETWEEN_LOOKS = 2
"""How often to read other processes' claims, while a device is free and all the jobs left are theirs."""
TICK = 0.2
NEEDED_LATER = ("cgjax.store.saving", "pandas", "scipy.stats", "cganalysis.render.page")
"""Slow imports. They are made while the first programs compile, which leaves a core idle."""


class Interrupted(KeyboardInterrupt):
    """A signal ended the launch, after its checkpoints were saved."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def run(plan: Plan, observer: Observer) -> None:
    """Train the plan's jobs, and return once all of this process's runs are stored, whoever trained them."""
    host, stop = plan.options.host or 0, threading.Event()
    queue = list(plan.unfinished[host])
    if plan.options.joined:
        # The others' jobs come from the end of their lists, which they would reach last.
        others = (jobs for other, jobs in enumerate(plan.unfinished) if other != host)
        queue += sorted((job for jobs in others for job in jobs), key=lambda job: job.cost)
    supervisor = JobSupervisor(plan, observer, stop)
    # Every task is made first, so that damaged weights are found before anything trains.
    for job in queue:
        supervisor.tasks.of(job.cell)
    save_grid(plan)
    plan.keep_schedule()
    pool = ThreadPoolExecutor(len(plan.hardware.devices) * plan.hardware.cores)
    try:
        with _stopping_on_signals(stop) as signals:
            _dispatch(supervisor, queue, pool)
    finally:
        stop.set()
        pool.shutdown(wait=False)
    if signals:
        raise Interrupted(signals[0])


def _dispatch(supervisor: JobSupervisor, queue: list[Job], pool: ThreadPoolExecutor) -> None:
    """Start the queue's jobs as devices come free, and wait for them all.

    Only this thread touches the claims. The first error stops every device, and is raised once all have saved.
    """
    plan, progress, stop, worker = supervisor.plan, supervisor.progress, supervisor.stop, supervisor.plan.store.worker
    running: dict[Future[None], tuple[Job, int]] = {}
    errors: list[BaseException] = []
    devices, until_next_look, unloaded = range(len(plan.hardware.devices)), 0.0, list(NEEDED_LATER)
    while running or (queue and not stop.is_set()):
        try:
            while queue and until_next_look <= 0 and not stop.is_set():
                jobs = [[job for job, at in running.values() if at == device] for device in devices]
                device = min(devices, key=lambda device: len(jobs[device]))
                if not _has_room(plan.hardware, jobs[device], queue[0]):
                    break
                if job := _claim_next(plan, queue, progress, jobs[device]):
                    running[pool.submit(supervisor.train, job, device)] = job, device
                else:
                    until_next_look = SECONDS_BETWEEN_LOOKS
            if running and unloaded:
                import_module(unloaded.pop(0))
            if not running and queue:
                time.sleep(TICK)
            until_next_look -= TICK
            for future in wait(running, TICK, FIRST_COMPLETED).done:
                job, _ = running.pop(future)
                future.result()
                worker.release([run.name for run in job.runs])
            status = progress.status(queue)
            supervisor.observer.refresh(progress, status["seconds_left"], queued=bool(queue), stopping=stop.is_set())
            worker.beat(status)
        except Exception as error:
            errors.append(error)
            stop.set()
    if errors:
        raise errors[0]


def _has_room(hardware: Hardware, running: Sequence[Job], job: Job) -> bool:
    """Whether a device should start `job` beside those that it is running.

    A CPU does while it has more cores than lanes to train, and the memory. An accelerator runs one job at a time.
    """
    if not running:
        return True
    if sum(len(each.lanes) for each in running) >= hardware.cores:
        return False
    return sum(each.cell.job_bytes(len(each.lanes)) for each in (*running, job)) <= hardware.memory


def _claim_next(plan: Plan, queue: list[Job], progress: Progress, beside: Sequence[Job]) -> Job | None:
    """Take the first job that is free and fits `beside` these, and drop any before it that are finished."""
    store = plan.store
    held = store.worker.held()
    for job in list(queue):
        names = [run.name for run in job.runs]
        if all(map(store.has, names)):
            queue.remove(job)
            progress.pending.difference_update(job.runs)
        elif held.isdisjoint(names) and _has_room(plan.hardware, beside, job) and store.worker.claim(names):
            queue.remove(job)
            return job
    return None


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM set `stop`. A second Ctrl-C has its usual effect; schedulers may well send SIGTERM twice."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous: dict[int, Any] = {number: signal.getsignal(number) for number in numbers}
    received: list[int] = []

    def defer(number: int, _: object) -> None:
        received.append(number)
        stop.set()
        signal.signal(signal.SIGINT, previous[signal.SIGINT])

    for number in previous:
        signal.signal(number, defer)
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
