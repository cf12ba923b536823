"""One entry of a store's log of launches, and whether the files that it read have moved or been edited since."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cganalysis.store.paths import is_path

Stamp = str | int
"""A digest of a file as a launch found it. For a launch that kept none, it is the launch's time in nanoseconds."""
DIGESTED_BYTES = 1 << 24
"""A digest is of a file's size and of this much of its start. An edit that it misses only keeps the older runs."""


@dataclass(frozen=True)
class LaunchedCell:
    """A cell as one launch asked for it."""

    cell: str
    seeds: list[int]
    """With any that a sequential rule may add."""
    settings: dict[str, Any]
    """Those that were set, but for the paths."""
    paths: dict[str, list[str]]
    hashes: dict[str, str]
    """Of the content of its data and its model."""
    files: dict[str, Stamp]
    """The paths, and whatever the user's code read."""
    replaces: list[str] = field(default_factory=list)
    """The cells of earlier launches whose place it takes, each as `LAUNCH/INDEX`."""

    @classmethod
    def of(cls, record: Mapping[str, Any], seeds: Iterable[int]) -> "LaunchedCell":
        """Describe the cell of a run's record, or of the fields that such a record will have. It has no `files` yet."""
        written = {key: record["settings"][key] for key in record.get("changed", record["settings"])}
        if record.get("whole_pool"):
            del written["select.n_unique"]  # It follows the file.
        paths = {key: value for key, value in written.items() if is_path(key, value)}
        return cls(
            cell=record["cell"],
            seeds=sorted(set(seeds)),
            settings={key: value for key, value in written.items() if key not in paths},
            paths={key: [value] if isinstance(value, str) else list(value) for key, value in paths.items()},
            hashes={
                f"{part}.{name}": own for part in ("data", "model") for name, own in record["hashes"][part].items()
            },
            files={},
        )

    @property
    def named_files(self) -> list[str]:
        return [path for paths in self.paths.values() for path in paths]

    @property
    def settings_key(self) -> str:
        return json.dumps(self.settings, sort_keys=True)

    def differs_in_content(self, other: "LaunchedCell") -> bool:
        """Whether a hash that both have differs. One that only one has may come from another version of cgjax."""
        return any(self.hashes[name] != other.hashes[name] for name in self.hashes.keys() & other.hashes.keys())


@dataclass(frozen=True)
class Launch:
    grid: str
    """The grid's name and scale, as in the names of its files."""
    record: dict[str, Any]
    """What `grids/` has of the grid while this is its latest launch."""
    command: dict[str, Any]
    store: str
    """The store's folder, for when it moves together with the cells' files."""
    cells: list[LaunchedCell]
    after: list[str]
    """The names of the grid's latest launches when this one began."""

    @classmethod
    def read(cls, path: Path, store: str) -> "Launch":
        """Read an entry, and give its files the paths that they have now that the store is at `store`."""
        content = layout.read_grid(path)

        def locate(file: str) -> str:
            return _relocate(file, content["store"], store)

        cells: list[LaunchedCell] = []
        for cell in content["cells"]:
            paths = {key: [locate(file) for file in files] for key, files in cell["paths"].items()}
            stamps = {locate(file): stamp for file, stamp in cell["files"].items()}
            cells.append(replace(LaunchedCell(**cell), paths=paths, files=stamps))
        return replace(cls(**content), store=store, cells=cells)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"cells": [vars(cell) for cell in self.cells]}

    def repeats(self, other: "Launch") -> bool:
        """Whether both ask for the same runs, from the same files."""
        return self._digest_request() == other._digest_request()

    def _digest_request(self) -> str:
        cells: list[dict[str, Any]] = [vars(cell) | {"replaces": []} for cell in self.cells]
        return digest([self.record, self.command, cells])


class Disk:
    """The files as they are at one moment. Each is read at most once."""

    def __init__(self) -> None:
        self._digests: dict[str, str | None] = {}

    def digest(self, path: str) -> str | None:
        if path not in self._digests:
            self._digests[path] = _digest_file(path)
        return self._digests[path]

    def edited(self, files: Mapping[str, Stamp]) -> list[str]:
        """Return the files that are there, and no longer as their stamps say."""
        return [path for path, stamp in files.items() if os.path.exists(path) and not self._matches(path, stamp)]

    def holds(self, files: Mapping[str, Stamp]) -> bool:
        """Whether every file is there, and as its stamp says."""
        return all(map(os.path.exists, files)) and not self.edited(files)

    def _matches(self, path: str, stamp: Stamp) -> bool:
        if isinstance(stamp, str):
            return self.digest(path) == stamp
        return os.stat(path).st_mtime_ns <= stamp


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def address(folder: Path) -> str:
    """Return the one spelling of a store's folder."""
    return str(folder if layout.in_bucket(folder) else folder.resolve())


def _digest_file(path: str) -> str | None:
    """Return a digest of a file, or of the files directly in a folder. Return None if it cannot be read."""
    found, place = hashlib.sha256(), Path(path)
    try:
        files = [place] if place.is_file() else [file for file in sorted(place.iterdir()) if file.is_file()]
        for file in files:
            with file.open("rb") as reading:
                found.update(str(file.stat().st_size).encode() + reading.read(DIGESTED_BYTES))
    except OSError:
        return None
    return found.hexdigest()[:16]


def _relocate(path: str, store_then: str, store_now: str) -> str:
    """Return where a file is now. If it is gone, and the store has moved, it may have moved with the store."""
    if os.path.exists(path) or store_then == store_now or not (os.path.isabs(store_then) and os.path.isabs(store_now)):
        return path
    moved = os.path.normpath(os.path.join(store_now, os.path.relpath(path, store_then)))
    return moved if os.path.exists(moved) else path
