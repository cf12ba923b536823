"""Checks that JAX has started the accelerator whose software is installed."""

import os

from cgjax.doctor.findings import Verdict
from cgjax.execution import backend
from cgjax.planning.hardware import Hardware

REMEDY = backend.OTHER_REMEDY


def check(hardware: Hardware) -> Verdict:
    if failure := backend.start_jax():
        summary = f"{failure.summary} A launch would stop. The other checks run on the CPU."
        return Verdict(False, summary, {"accelerator": failure.accelerator}, failure.remedy)
    summary = f"JAX runs on {hardware.name}."
    if not hardware.accelerator and any(map(os.path.exists, backend.NVIDIA_DEVICE_FILES)):
        summary += " There may be an NVIDIA GPU here: to use it, install 'cgjax[cuda]' and unset JAX_PLATFORMS."
    return Verdict(True, summary, {})
