"""The collective operations in a compiled program's HLO, and the devices that each joins."""

import json
import re

import numpy as np

from cgjax.engine.mesh import MeshShape

EXCHANGE = re.compile("all-gather|all-reduce|reduce-scatter|all-to-all|collective-permute")
COLLECTIVE = re.compile(rf" ({EXCHANGE.pattern})(?:-start)?\(.*")


def collectives(hlo: str, devices: int) -> list[tuple[str, list[list[int]]]]:
    """Return each collective's kind, and the groups of devices that it joins."""
    return [(match[1], _groups(match[0], devices)) for match in COLLECTIVE.finditer(hlo)]


def _groups(instruction: str, devices: int) -> list[list[int]]:
    """XLA lists the groups, or names the mesh's axis along which they lie. Any other form counts as all devices."""
    if listed := re.search(r"(?:replica_groups|source_target_pairs)=(\{\{.*?\}\})", instruction):
        return json.loads(listed[1].replace("{", "[").replace("}", "]"))
    if along := re.search(r"replica_groups=mesh\['\w+'=(\d+),'(\w+)'=(\d+)\] \{'(\w+)'\}", instruction):
        rows = np.arange(devices).reshape(int(along[1]), int(along[3]))
        return (rows if along[4] == along[2] else rows.T).tolist()
    return [list(range(devices))]


def across_lanes(hlo: str, mesh: MeshShape) -> int:
    """Count the collectives that join devices of different rows."""
    return sum(
        any(len({device // mesh.per_run for device in group}) > 1 for group in groups)
        for _, groups in collectives(hlo, mesh.size)
    )
