"""Finds which of cgjax's dependencies a machine lacks, and lets the engine be imported without those it never calls."""

import re
import sys
import tomllib
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock

CHECKOUT = Path(__file__).parents[2]
FOR_DOWNLOADS = {"pooch"}
NOT_FOR_TRAINING = "ijson", "platformdirs", "pydantic", "webencodings"
"""They read files and settings. The task's modules import them, but an update calls none."""


def find_missing() -> list[str]:
    """Return the dependencies that are not installed, but for those that only download."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needed = {_normalize(re.split(r"[^\w.-]", requirement)[0]) for requirement in project["dependencies"]}
    installed = {_normalize(each.name) for each in distributions() if each.name}
    return sorted(needed - installed - FOR_DOWNLOADS)


def mock_missing() -> None:
    """Let imports of the missing `NOT_FOR_TRAINING` succeed. Only a process that reads no grid may call this."""
    for name in NOT_FOR_TRAINING:
        if name not in sys.modules and not find_spec(name):
            sys.modules[name] = MagicMock(BaseModel=object, __spec__=None)


def _normalize(name: str) -> str:
    return re.sub(r"[_.]", "-", name).lower()
