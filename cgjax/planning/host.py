"""What this process may use of its machine: its memory, and under Slurm its share of the node's GPUs."""

import os
import re
from pathlib import Path

import psutil

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory() -> int:
    """Return the bytes that this process may use. The tasks of a Slurm step share their limit on a node."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()]) // slurm_tasks_here()


def slurm_tasks_here() -> int:
    """Return the number of this Slurm step's tasks on this node, or 1 outside a step."""
    # "2(x3),1" is three nodes of two tasks, and then one node of one.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    return by_node[int(os.environ.get("SLURM_NODEID", 0))] if by_node else 1


def slurm_gpus() -> list[int] | None:
    """Return which of the GPUs that it can see this Slurm task should use: [] for all, or None to let JAX choose.

    JAX would give each task one, even if it is the only task on its node.
    """
    env = os.environ
    if "SLURM_LOCALID" not in env or "JAX_LOCAL_DEVICE_IDS" in env:
        return None
    visible = len(re.findall(r"[^,]+", env.get("CUDA_VISIBLE_DEVICES", env.get("ROCR_VISIBLE_DEVICES", ""))))
    has_its_own = "SLURM_GPUS_PER_TASK" in env or 0 < visible < int(env.get("SLURM_GPUS_ON_NODE", 0))
    tasks, task = slurm_tasks_here(), int(env["SLURM_LOCALID"])
    if tasks == 1 or has_its_own:
        return []
    if not visible:
        return None
    first, end = task * visible // tasks, (task + 1) * visible // tasks
    return list(range(first, max(end, first + 1)))


def _cgroup_limits() -> list[int]:
    """Return the limits of this process's cgroup and of those above it, in version 2 or 1 of cgroups."""
    if not OWN_CGROUPS.exists():
        return []
    files = []
    for line in OWN_CGROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "" or "memory" in controllers.split(","):
            own = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            files += [CGROUPS / controllers / group / name for group in (own, *own.parents)]
    texts = [file.read_text().strip() for file in files if file.is_file()]
    return [int(text) for text in texts if text.isdecimal()]
