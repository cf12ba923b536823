"""Shortens the paths among a run's settings, so that a table or a report shows none of the user's folders.

A published path is relative to the grid's folder or, if the file is elsewhere, only its name.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

NOT_PATHS = ("data.separator", "data.columns", "data.prefix", "model.tokens")
FIRST_STAGE_KEY = "train.init_from"
ABSOLUTE = re.compile(r"""(?<=["'])(?:~|\.\.)?/[^"']*|(?<=[=\[,])\s*(?:~|\.\.)?/[^"',\]]*""")
"""A path from the root, from home or from above, among the values of a `KEY=VALUE`."""


def is_path(key: str, value: Any) -> bool:
    """Whether a stored setting names a file, a folder, or several files."""
    if isinstance(value, list | tuple):
        return all(is_path(key, item) for item in value)
    may_be_path = key == FIRST_STAGE_KEY or (key.startswith(("data.", "model.")) and key not in NOT_PATHS)
    return may_be_path and PurePath(str(value)).is_absolute()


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


def _name_content(record: Mapping[str, Any], section: str) -> str:
    """Return a short name for the content of a run's `data` or `model` files.

    The model's also names the fixes to cgjax that tell the run from older ones with the same files and settings.
    """
    hashes = record["hashes"][section]
    revisions = record["hashes"].get("revisions", {}) if section == "model" else {}
    fixes = [f"{name}.{number}" for name, number in sorted(revisions.items())]
    return "-".join([*(hashes[name][:6] for name in sorted(hashes)), *fixes])


def describe_runs(records: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return each run's `dataset` and settings, with published paths and a name for the content of its files.

    Files may be moved or renamed between launches, so all runs with the same content get the same names.
    """
    first_of_cell: dict[str, Mapping[str, Any]] = {}
    for record in records.values():
        first_of_cell.setdefault(record["cell"], record)
    defaults = _find_defaults(first_of_cell.values())
    first_names: dict[tuple[Any, ...], Any] = {}
    by_cell = {}
    for record in first_of_cell.values():
        contents = {section: _name_content(record, section) for section in ("data", "model")}
        settings = dict(record["settings"])
        for key, value in defaults[record["dataset"]].items():
            settings.setdefault(key, value)
        for key, value in settings.items():
            if is_path(key, value):
                same_files = key, contents["data" if key.startswith("data.") else "model"]
                settings[key] = first_names.setdefault(same_files, published(value, record.get("folder")))
        # Unless data.name gives a name, a data set is named after its file.
        given_name = None if is_path("data.name", record["settings"].get("data.name")) else settings.get("data.name")
        by_cell[record["cell"]] = settings | {
            "data.content": contents["data"],
            "model.content": contents["model"],
            "dataset": first_names.setdefault(("dataset", given_name, contents["data"]), record["dataset"]),
        }
    return {run: by_cell[record["cell"]] for run, record in records.items()}


def _find_defaults(records: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return, by data set, the defaults that the records show. A run stored before a setting existed had its default.

    A benchmark declares `data` keys of its own, so those of one data set say nothing of another.
    """
    shared: dict[str, Any] = {}
    of_data: dict[str, dict[str, Any]] = {}
    for record in records:
        own = of_data.setdefault(record["dataset"], {})
        for key, value in record["settings"].items():
            if key not in record.get("changed", record["settings"]):
                (own if key.startswith("data.") else shared)[key] = value
    return {dataset: own | shared for dataset, own in of_data.items()}
