"""The output folder, for writing. Everything appears by a rename, so it is either whole or absent."""

import gzip
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock, Timeout

from cganalysis import layout
from cgjax.errors import InputError

if TYPE_CHECKING:
    from cgjax.engine.group import Snapshot


def run_id(cell: str, seed: int) -> str:
    return f"{cell}-{seed}"


class Store:
    def __init__(self, folder: Path) -> None:
        """Check the folder, and leave it as it is."""
        self.folder = Path(os.path.expanduser(folder)).absolute()
        self._sets: dict[int, tuple[Any, str]] = {}
        nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"--out {folder}: {nearest} is a file. Name a folder.")
        if (self.folder / layout.MARKER).exists():
            layout.check_version(self.folder)
        elif taken := [name for name in layout.CONTENTS if (self.folder / name).exists()]:
            raise InputError(
                f"--out {folder} is not a cgjax store, and a launch would write over its {taken[0]}. Name another."
            )
        self.empty = not layout.run_folders(self.folder)
        """Whether it held no run when it was opened."""

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the store if need be, and keep other launches out of it."""
        lock = FileLock(self.folder / ".lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another launch is writing to {self.folder}. Wait for it, or use another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.folder}: {error.strerror}. Use another --out.") from None
        try:
            _write(self.folder / layout.MARKER, json.dumps({"format_version": layout.FORMAT_VERSION}).encode())
            yield
        finally:
            lock.release()

    def has(self, run: str) -> bool:
        return (self.folder / layout.RUNS / run).is_dir()

    def save_grid(self, name: str, record: Mapping[str, Any]) -> None:
        _write(self.folder / layout.GRIDS / f"{name}.json", json.dumps(record, indent=1).encode())

    def save_set(self, examples: tuple[tuple[str, ...], ...]) -> str:
        """Keep an evaluation set's text, once for all the runs scored on it, and return its name."""
        if id(examples) not in self._sets:
            content = json.dumps(examples).encode()
            name = hashlib.sha256(content).hexdigest()[:16]
            _write(layout.set_file(self.folder, name), gzip.compress(content, 6, mtime=0))
            self._sets[id(examples)] = examples, name
        return self._sets[id(examples)][1]

    def save_run(self, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        _save(self.folder / layout.RUNS / record["run"], arrays, record)
        shutil.rmtree(self._checkpoint_folder(record["run"]), ignore_errors=True)

    def checkpoints(self, run: str) -> list[int]:
        """The updates at which a run has a whole checkpoint."""
        return sorted(int(path.name) for path in self._checkpoint_folder(run).glob("*") if path.name.isdecimal())

    def save_checkpoints(self, snapshots: Mapping[str, "Snapshot"]) -> None:
        """The old ones go only once all are saved, so that a group always has an update in common."""
        for run, snapshot in snapshots.items():
            history = snapshot.history
            arrays = {f"leaf_{index}": leaf for index, leaf in enumerate(snapshot.leaves)}
            arrays["train_loss"] = np.array(history.losses, np.float32)
            arrays |= {f"curve_{name}": np.array(values) for name, values in history.curves.items()}
            if snapshot.update not in self.checkpoints(run):
                _save(self._checkpoint_folder(run) / str(snapshot.update), arrays, {"ended": history.ended})
        for run, snapshot in snapshots.items():
            for path in self._checkpoint_folder(run).iterdir():
                if path.name != str(snapshot.update):
                    # Renamed first, as a half-deleted checkpoint must not look like a whole one.
                    shutil.rmtree(path.rename(path.with_name(f"{path.name}.old")))

    def load_checkpoint(self, run: str, update: int) -> "Snapshot":
        from cgjax.engine.group import History, Snapshot

        path = self._checkpoint_folder(run) / str(update)
        record, arrays = layout.read_record(path), layout.read_arrays(path)
        leaves = [arrays[f"leaf_{index}"] for index in range(sum(name.startswith("leaf_") for name in arrays))]
        curves = {name[6:]: values.tolist() for name, values in arrays.items() if name.startswith("curve_")}
        return Snapshot(update, leaves, History(arrays["train_loss"].tolist(), curves, record["ended"]))

    def _checkpoint_folder(self, run: str) -> Path:
        return self.folder / layout.CHECKPOINTS / run


def _save(path: Path, arrays: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> None:
    from orbax.checkpoint import v1 as ocp

    path.parent.mkdir(parents=True, exist_ok=True)
    for torn in path.parent.glob(f"{path.name}.*"):
        shutil.rmtree(torn)
    # Orbax refuses empty arrays; a reader takes a missing one as empty.
    filled = {name: array for name, array in arrays.items() if array.size}
    stamped = {"format_version": layout.FORMAT_VERSION, **record}
    ocp.save_checkpointables(path, {layout.ARRAYS: filled}, custom_metadata=stamped)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    temporary = path.with_name(f"{path.name}.tmp")
    temporary.write_bytes(content)
    os.replace(temporary, path)
