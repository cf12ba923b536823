"""How a launch is carried out. None of it is part of a run's identity."""

from dataclasses import dataclass

from cgjax.planning.device_kinds import DeviceKind


@dataclass(frozen=True)
class Options:
    runs_per_program: int | None = None
    devices_per_run: int | None = None
    """The number of devices that share each run. None lets the plan choose."""
    checkpoint_minutes: float = 10
    keep_weights: bool = False
    tensorboard: bool = False
    deterministic: bool = False
    hosts: int = 1
    host: int | None = None
    """This process's number among `hosts`. None plans for them all."""
    joined: bool = False
    """Whether the hosts are sure to share the store, so that each may go on to the others' work."""
    devices: int | None = None
    """Each host's number of devices, to plan for. None takes this machine's, or one of `device_kind`."""
    device_kind: DeviceKind | None = None
    """The kind of device to plan for. None takes this machine's."""
