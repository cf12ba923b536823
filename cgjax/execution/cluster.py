"""Joins hosts through `jax.distributed`. Only `--distributed` ever probes for a cluster."""

import atexit
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import jax

from cgjax.errors import InputError, LaunchError
from cgjax.execution import backend
from cgjax.planning import host
from cgjax.planning.options import Options
from cgjax.store.claims import Worker

LINGER_SECONDS = 300
GRACE_SECONDS = 5
"""How long a failed host stays, so that hosts with the same error can print it before JAX ends them."""
KUBERNETES_JOIN_SECONDS = 1800
"""Pods start as their nodes are made and their images are pulled, which can be many minutes apart."""
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|\[::1\]")
KUBERNETES_NEEDS = (
    "It needs cgjax[k8s], an indexed Job, the right to read pods, jobs and services, and a headless Service. "
    "launch/kubernetes-joined.yaml has them all."
)


@contextmanager
def joined(options: Options, coordinator: str | None, worker: Worker) -> Iterator[Options]:
    """Join the other hosts, and yield the options with this host's place among them.

    Without a `coordinator`, JAX looks for Slurm, Cloud TPU or Kubernetes.
    """
    # Hosts share no computation, so one's death need not end the others. JAX does not support that on TPUs.
    recoverable = not find_spec("libtpu")
    # The preemption service would take SIGTERM for itself, and wait for all hosts to reach one step.
    _configure(jax_enable_preemption_service=False, jax_enable_recoverability=recoverable)
    pod = coordinator or "detected"
    worker.join(pod)
    _initialize(options, coordinator)
    must_leave_last = recoverable  # Without recovery, `shutdown` itself waits for all hosts.
    try:
        backend.require_devices()  # JAX's backends may start only once the hosts have joined.
        # The coordinator is process 0. Only a TPU numbers its hosts in another order, and it has no recovery.
        process = options.host if coordinator else jax.process_index()
        must_leave_last = recoverable and process == 0
        yield replace(options, hosts=jax.process_count(), host=jax.process_index())
    except Exception as error:
        # `shutdown` would wait for hosts that are still training, and abort this one before its error was printed.
        if jax.distributed.is_initialized():
            atexit.register(_exit_without_shutdown, 2 if isinstance(error, InputError) else 1)
        raise
    except BaseException:  # After a signal, the other hosts need time to save their checkpoints.
        _leave(pod, worker, must_leave_last)
        raise
    _leave(pod, worker, must_leave_last)


def _leave(pod: str, worker: Worker, must_leave_last: bool) -> None:
    if must_leave_last:
        _wait_for_others(pod, worker)
    jax.distributed.shutdown()


def _exit_without_shutdown(status: int) -> None:
    """End the process before JAX's own exit handler calls `shutdown`. To the other hosts, this one has died."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(GRACE_SECONDS)
    os._exit(status)


def _configure(**settings: bool) -> None:
    """Set those of JAX's options that this version has."""
    for name in settings.keys() & jax.config.values.keys():
        jax.config.update(name, settings[name])


def _initialize(options: Options, coordinator: str | None) -> None:
    given: dict[str, Any] = {"local_device_ids": host.slurm_gpus()}
    if coordinator:
        given |= {"num_processes": options.hosts, "process_id": options.host, "cluster_detection_method": "deactivate"}
        # JAX would listen on every interface.
        if LOOPBACK.fullmatch(coordinator.rpartition(":")[0]):
            given["coordinator_bind_address"] = coordinator
    on_kubernetes = "KUBERNETES_SERVICE_HOST" in os.environ
    if on_kubernetes:
        given["initialization_timeout"] = KUBERNETES_JOIN_SECONDS
    try:
        _initialize_once_named(coordinator, given)
    except jax.errors.JaxRuntimeError as error:
        raise LaunchError(
            f"The hosts could not join: {_in_one_line(error)} Check that all can reach the first."
        ) from None
    except (ValueError, RuntimeError) as error:
        if on_kubernetes and not coordinator:
            cause = _in_one_line(error) if find_spec("kubernetes") else "The kubernetes package is not installed."
            raise InputError(f"--distributed cannot join this Kubernetes Job. {cause} {KUBERNETES_NEEDS}") from None
        if isinstance(error, RuntimeError):
            raise
        raise InputError(
            "--distributed found no Slurm step, Cloud TPU or Kubernetes Job. Start it with srun, or name the hosts "
            "with --coordinator HOST:PORT --shard I/N."
        ) from None


def _initialize_once_named(coordinator: str | None, given: dict[str, Any]) -> None:
    """Kubernetes's first pod has no name until it starts, and JAX gives up looking for it within about a minute."""
    deadline = time.monotonic() + KUBERNETES_JOIN_SECONDS
    while True:
        try:
            return jax.distributed.initialize(coordinator, **given)
        except RuntimeError as error:
            if not isinstance(error.__cause__, socket.gaierror):
                raise
            if time.monotonic() >= deadline:
                raise LaunchError(
                    "The hosts could not join, as the first pod's name never resolved. Check that it is running, and "
                    "that the headless Service selects the Job's pods."
                ) from None


def _in_one_line(error: Exception) -> str:
    """Return JAX's message, without any example of its own."""
    return " ".join(str(error).partition("```")[0].split()).rstrip(".:") + "."


def _wait_for_others(pod: str, worker: Worker) -> None:
    """JAX aborts a host whose coordinator has gone, so it leaves last. JAX's barrier would wait for dead hosts too."""
    with suppress(OSError):
        worker.join(None)
    deadline = time.monotonic() + LINGER_SECONDS
    while time.monotonic() < deadline and any(other["pod"] == pod for other in worker.others()):
        time.sleep(0.5)
