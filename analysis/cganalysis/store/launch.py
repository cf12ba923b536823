"""One entry of a store's log of launches."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cganalysis.store import inputs, layout
from cganalysis.store.paths import is_path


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
    files: dict[str, inputs.Stamp]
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
            return inputs.locate(file, content["store"], store)

        cells = [LaunchedCell(**cell) for cell in content["cells"]]
        cells = [
            replace(
                cell,
                paths={key: list(map(locate, paths)) for key, paths in cell.paths.items()},
                files={locate(file): stamp for file, stamp in cell.files.items()},
            )
            for cell in cells
        ]
        return replace(cls(**content), store=store, cells=cells)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"cells": [vars(cell) for cell in self.cells]}

    def repeats(self, other: "Launch") -> bool:
        """Whether both ask for the same runs, from the same files."""
        first, second = (
            digest([launch.record, launch.command, [vars(cell) | {"replaces": []} for cell in launch.cells]])
            for launch in (self, other)
        )
        return first == second


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def address(folder: Path) -> str:
    """Return the one spelling of a store's folder."""
    return str(folder if layout.in_bucket(folder) else folder.resolve())
