"""The doctor's findings, and their JSON record, which a user can attach to a bug report. JAX is not imported."""

import getpass
import json
import os
import platform
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cgjax.errors import InputError

FORMAT = "cgjax doctor 1"
MAX_RECORD_BYTES = 10**7
SECRET_VARIABLE = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|KEY", re.IGNORECASE)
MIN_SECRET_LENGTH = 6
URL = re.compile(r"\b[a-z][a-z0-9+]*://[^\s'\"]+")
FOLDERS = re.compile(r"(?<![\w.])~?/(?:[^\s/'\":,]+/)+")
"""An absolute path, up to its last part."""


class Finding(NamedTuple):
    """The result of a check. The examination adds its name, its time and its usual remedy."""

    passed: bool
    summary: str
    """What was compared and what was found, for the user to read."""
    measured: Mapping[str, Any] = {}
    """The same figures, for a program to read."""
    remedy: str | None = None
    name: str = ""
    seconds: float = 0
    traceback: str | None = None


def check_destination(path: Path) -> None:
    """Raise `InputError` unless a record can be written here without destroying anything but an earlier record."""
    try:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"--json {path} exists, and is not a record from cgjax doctor. Name another file.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
        if path.exists():
            path.open("a").close()
    except OSError as error:
        raise _unwritable(path, error) from None


def write(path: Path, machine: Mapping[str, Any], findings: Sequence[Finding]) -> None:
    """Write the record, with private details taken out of all the text that comes from outside cgjax."""
    checks = []
    for finding in findings:
        traceback = anonymous(finding.traceback) if finding.traceback else None
        checks.append(finding._replace(summary=anonymous(finding.summary), traceback=traceback)._asdict())
    environment = {name: anonymous(value) for name, value in machine["environment"].items()}
    record = {"format": FORMAT, "passed": all(finding.passed for finding in findings), **machine}
    record |= {"environment": environment, "checks": checks}
    record = json.loads(json.dumps(record), parse_constant=lambda _: None)  # JSON has no NaN and no infinity.
    check_destination(path)  # The checks took a while, and another file may have taken the name.
    try:
        path.write_text(json.dumps(record, indent=2) + "\n")
    except OSError as error:
        raise _unwritable(path, error) from None


def anonymous(text: str) -> str:
    """Return the text without secrets from the environment, addresses, folders, or the user's or the host's name."""
    for name, value in os.environ.items():
        if SECRET_VARIABLE.search(name) and len(value) >= MIN_SECRET_LENGTH:
            text = text.replace(value, "<secret>")
    text = URL.sub("<address>", text)
    home = os.path.expanduser("~").rstrip("/")
    if len(home) > 1:
        text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)  # It may hold a space, which ends other paths.
    text = FOLDERS.sub(".../", text)
    names = {"<host>": platform.node()}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names["<user>"] = getpass.getuser()
    for placeholder, name in names.items():
        if name:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", placeholder, text)
    return text


def _is_replaceable(path: Path) -> bool:
    """Whether this is an earlier record, or an empty file such as `mktemp` makes."""
    if not path.is_file() or path.stat().st_size > MAX_RECORD_BYTES:
        return False
    content = path.read_bytes()
    try:
        return not content or json.loads(content)["format"] == FORMAT
    except (ValueError, KeyError, TypeError):
        return False


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"--json {path} cannot be written: {error.strerror}. Name a file in a folder that you can write.")
