"""`cgjax doctor`."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from cgjax.doctor import record

LABEL_WIDTH = 14


def doctor(
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Also write a record to attach to a bug report.")
    ] = None,
) -> None:
    """Check and time this machine's devices. It needs no data and no network, and takes a minute or two.

    Exit status: 0 if every check passed, 1 if one failed, 2 for bad input.
    """
    if json_file:
        record.check_destination(json_file)

    from cgjax.doctor import examination, machine

    hardware = examination.find_hardware()
    described = machine.describe(hardware)
    _show_machine(described)
    findings = []
    try:
        for finding in examination.examine(hardware):
            _show_finding(finding)
            findings.append(finding)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(128 + signal.SIGINT)  # Python would wait for the compilation in the background.
    failed = [finding.name for finding in findings if not finding.passed]
    print(f"\nFailed: {', '.join(failed)}." if failed else f"\nAll {len(findings)} checks passed.")
    if json_file:
        record.write(json_file, described, findings)
        print(f"Record: {json_file}")
    raise typer.Exit(1 if failed else 0)


def _show_machine(machine: Mapping[str, Any]) -> None:
    kinds = Counter(device["kind"] for device in machine["devices"])
    lines = {
        "versions": ", ".join(f"{name} {version}" for name, version in machine["versions"].items()),
        "host": f"{machine['system']}; cores: {machine['cores']}; memory: {machine['host_memory_bytes'] / 1e9:.1f} GB",
        "devices": ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
        + f", with {machine['usable_memory_bytes'] / 1e9:.1f} GB for runs on each",
        "precision": f'{machine["precision"]}, for train.precision = "auto"',
    }
    if machine["environment"]:
        lines["environment"] = " ".join(f"{name}={value}" for name, value in machine["environment"].items())
    print(*(f"{label:<{LABEL_WIDTH}}{text}" for label, text in lines.items()), "", sep="\n", flush=True)


def _show_finding(finding: record.Finding) -> None:
    print(f"{finding.name:<{LABEL_WIDTH}}{'ok' if finding.passed else 'FAILED':<8}{finding.summary}", flush=True)
    if finding.remedy:
        print(f"{'':<{LABEL_WIDTH}}{'remedy':<8}{finding.remedy}", flush=True)
