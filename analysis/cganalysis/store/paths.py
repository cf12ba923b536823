"""Paths as they are published: relative to the grid's folder, and never above it."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

NOT_PATHS = ("data.separator", "data.columns", "data.prefix", "model.tokens")
ABSOLUTE = re.compile(r"""(?<=["'])(?:~|\.\.)?/[^"']*|(?<=[=\[,])\s*(?:~|\.\.)?/[^"',\]]*""")
"""A path from the root, from home or from above, among the values of a `KEY=VALUE`."""


def is_path(key: str, value: Any) -> bool:
    """Whether a stored setting names a file, a folder, or several files."""
    if isinstance(value, list | tuple):
        return all(is_path(key, item) for item in value)
    return key.startswith(("data.", "model.")) and key not in NOT_PATHS and PurePath(str(value)).is_absolute()


def published(path: str | list[str], folder: str | None) -> str:
    """Return a path relative to the grid's `folder`, or only its last part if it is elsewhere."""
    if not isinstance(path, str):
        return ", ".join(published(item, folder) for item in path)
    pure = PurePath(path)
    inside = folder and pure.is_relative_to(folder) and pure != PurePath(folder)
    return pure.relative_to(str(folder)).as_posix() if inside else pure.name


def published_override(assignment: str, folder: str | None) -> str:
    """Return a `--set` argument with its paths as `published` gives them."""
    if assignment.partition("=")[0].strip() in NOT_PATHS:
        return assignment
    return ABSOLUTE.sub(lambda found: published(found[0].strip(), folder), assignment)


def content(record: Mapping[str, Any], section: str) -> str:
    """Return a short name for the content of a run's `data` or `model` files.

    The model's also names the fixes to cgjax that tell the run from older ones with the same files and settings.
    """
    hashes = record["hashes"][section]
    revisions = record["hashes"].get("revisions", {}) if section == "model" else {}
    fixes = [f"{name}.{number}" for name, number in sorted(revisions.items())]
    return "-".join([*(hashes[name][:6] for name in sorted(hashes)), *fixes])


def described(records: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return each run's `dataset` and settings, with published paths and the `content` of its files.

    Files may be moved or renamed between launches, so all runs with the same content get the same names.
    """
    names: dict[tuple[Any, ...], Any] = {}
    found = {}
    # A run that was stored before a setting existed had that setting's default.
    defaults = {
        key: value
        for record in records.values()
        for key, value in record["settings"].items()
        if key not in record.get("changed", record["settings"])
    }
    for run, record in records.items():
        own = {f"{section}.content": content(record, section) for section in ("data", "model")}
        settings = record["settings"] | {key: value for key, value in defaults.items() if key not in record["settings"]}
        for key, value in settings.items():
            if is_path(key, value):
                same = key, own[f"{key.partition('.')[0]}.content"]
                settings[key] = names.setdefault(same, published(value, record.get("folder")))
        # Unless data.name gives a name, a data set is named after its file.
        given = None if is_path("data.name", record["settings"].get("data.name")) else settings.get("data.name")
        named = {"dataset": names.setdefault(("dataset", given, own["data.content"]), record["dataset"])}
        found[run] = names.setdefault(("cell", record["cell"]), settings | own | named)
    return found
