"""Joins hosts through `jax.distributed`. Only `--distributed` ever probes for a cluster."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import jax

from cgjax.errors import InputError
from cgjax.execution import backend
from cgjax.planning.options import Options
from cgjax.store.claims import Worker

LINGER_SECONDS = 300
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")
JAX_SETTINGS = {
    # It would take SIGTERM for itself, and wait for all hosts to reach one step.
    "jax_enable_preemption_service": False,
    # Hosts share no computation, so one's death need not end the others.
    "jax_enable_recoverability": True,
}


@contextmanager
def joined(options: Options, coordinator: str | None, worker: Worker) -> Iterator[Options]:
    """Join the other hosts, and yield the options with this host's place among them.

    Without a `coordinator`, JAX looks for Slurm, Cloud TPU or Kubernetes.
    """
    for name, value in JAX_SETTINGS.items():
        if name in jax.config.values:
            jax.config.update(name, value)
    given: dict[str, Any] = {}
    if coordinator:
        given = {"num_processes": options.hosts, "process_id": options.host, "cluster_detection_method": "deactivate"}
        # JAX would listen on every interface.
        if LOOPBACK.fullmatch(coordinator.rpartition(":")[0]):
            given["coordinator_bind_address"] = coordinator
    worker.join(pod := coordinator or "detected")
    try:
        jax.distributed.initialize(coordinator, **given)
    except ValueError:
        raise InputError(
            "--distributed found no Slurm step, Cloud TPU or Kubernetes Job. Start it with srun, or name the hosts "
            "with --coordinator HOST:PORT --shard I/N."
        ) from None
    try:
        worker.join(pod)  # The wait for the other hosts may have outlasted the lease.
        backend.require_devices()  # JAX's backends may start only once the hosts have joined.
        yield replace(options, hosts=jax.process_count(), host=jax.process_index())
    finally:
        if jax.process_index() == 0:
            _wait_for_others(pod, worker)
        jax.distributed.shutdown()


def _wait_for_others(pod: str, worker: Worker) -> None:
    """JAX aborts a host whose coordinator has gone, so it leaves last. JAX's barrier would wait for dead hosts too."""
    with suppress(OSError):
        worker.join(None)
    deadline = time.monotonic() + LINGER_SECONDS
    while time.monotonic() < deadline and any(other["pod"] == pod for other in worker.others()):
        time.sleep(0.5)
