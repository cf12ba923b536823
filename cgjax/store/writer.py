"""Writes to a store, beside any number of other writers. Each thing in it is either complete or absent."""

import gzip
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis.store import layout
from cganalysis.store.history import History
from cgjax.errors import InputError, LaunchError
from cgjax.store import folders
from cgjax.store.checkpoints import Checkpoints, FinalStates
from cgjax.store.claims import Worker

DISK_FULL_PATTERN = "No space left on device|Disk quota exceeded|File too large"
"""It is matched against an error's text, since Tensorstore's errors have no `errno`."""


def run_id(cell: str, seed: int) -> str:
    return f"{cell}-{seed}"


def set_name(examples: Sequence[Sequence[str]]) -> str:
    return hashlib.sha256(json.dumps(examples).encode()).hexdigest()[:16]


class StoreWriter:
    """A store's folder, as one process writes to it. `cganalysis.store.layout` names the files in it."""

    def __init__(self, folder: str | Path) -> None:
        """Check that the folder is a store or can become one. Nothing is written yet."""
        self.folder = layout.locate(folder)
        self._new_folders: list[Path] = []
        if not layout.in_bucket(self.folder):
            self.folder = self.folder.absolute()
            self._new_folders = [path for path in (self.folder, *self.folder.parents) if not path.exists()]
            nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(f"--out {folder}: {nearest} is a file. Name a folder.")
        # The marker file says that a folder is a store. A launch that starts beside this one writes it first, so it is
        # looked for last: otherwise that launch's files could be mistaken for a stranger's.
        existing = [name for name in layout.CONTENTS if (self.folder / name).exists()]
        self._is_new = not (self.folder / layout.MARKER).exists()
        if not self._is_new:
            layout.check_version(self.folder)
        elif existing:
            raise InputError(
                f"--out {folder} is not a cgjax store, and a launch would write over its {existing[0]}. Name another."
            )
        self.needing_weights: set[str] = set()
        """The cells whose runs count as finished only once their weights are stored too."""
        self.failed_again: set[str] = set()
        """The stored runs that failed when they were trained again, and so will have no weights."""
        self.worker = Worker(self.folder)
        self.checkpoints = Checkpoints(self.folder / layout.CHECKPOINTS, self.worker.scratch, self.is_finished)
        self.final_states = FinalStates(self.folder / layout.STATES, self.worker.scratch)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the store if need be, and register with its other writers. A full disk raises `LaunchError`.

        If an error comes before anything is stored, a store that this process was to create is not left behind.
        """
        try:
            with self._deleting_new_store_on_error(), ExitStack() as stack:
                self._register(stack)
                yield
        except (OSError, ValueError) as error:  # Tensorstore raises ValueError.
            cause = re.search(DISK_FULL_PATTERN, str(error))
            if not cause:
                raise
            raise LaunchError(
                f"Cannot write to {self.folder}: {cause[0]}. Its finished runs and last good checkpoints are intact. "
                "Make room, and the same command resumes from them."
            ) from None

    def _register(self, stack: ExitStack) -> None:
        try:
            if self._is_new and layout.in_bucket(self.folder):
                folders.check_bucket(self.folder)
            self._write_marker()
            self.worker.sweep()
            stack.enter_context(self.worker.present())
            self._write_marker()  # A launch that was refused meanwhile may have taken the marker with it.
        except OSError as error:
            if re.search(DISK_FULL_PATTERN, str(error)):
                raise
            raise InputError(f"Cannot write to {self.folder}: {error.strerror or error}. Use another --out.") from None

    def _write_marker(self) -> None:
        if not (self.folder / layout.MARKER).exists():
            self.save_json(layout.MARKER, {"format_version": layout.FORMAT_VERSION})

    @contextmanager
    def _deleting_new_store_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(OSError):
                if self._is_new and self._is_unused():
                    self._delete_unused()
            raise

    def _is_unused(self) -> bool:
        """Whether the store holds nothing, and no other process is in it."""
        stored = (name for name in layout.CONTENTS if name != layout.WORKERS and (self.folder / name).exists())
        return not any(stored) and not any((self.folder / layout.WORKERS).glob("*"))

    def _delete_unused(self) -> None:
        (self.folder / layout.MARKER).unlink(missing_ok=True)
        if not self._is_unused():
            self._write_marker()  # Another process has just come.
            return
        if layout.in_bucket(self.folder):
            return
        for folder in (self.folder / layout.WORKERS, *self._new_folders):
            with suppress(FileNotFoundError):
                folder.rmdir()

    def runs(self) -> set[str]:
        """Return the names of the stored runs."""
        return {path.name for path in layout.run_folders(self.folder)}

    def is_finished(self, run: str) -> bool:
        """Whether nothing is left to do for this run."""
        return self.is_stored(run) and not self.lacks_weights(run)

    def is_stored(self, run: str) -> bool:
        return folders.is_whole(self.folder / layout.RUNS / run)

    def lacks_weights(self, run: str) -> bool:
        """Whether a stored run must be trained again, for the weights that its launch did not save."""
        wanted = layout.cell_of(run) in self.needing_weights and run not in self.failed_again
        return wanted and not folders.is_whole(self.folder / layout.WEIGHTS / run) and not self.record(run)["failure"]

    def record(self, run: str) -> dict[str, Any]:
        return layout.read_record(self.folder / layout.RUNS / run)

    def history(self) -> History:
        return History.read(self.folder, self.runs(), self.record)

    def save_json(self, name: str, content: Any) -> None:
        layout.write_file(self.folder / name, json.dumps(content, indent=1).encode())

    def save_grid(self, name: str, record: Mapping[str, Any]) -> None:
        self.save_json(f"{layout.GRIDS}/{name}.json", record)

    def save_set(self, examples: Sequence[Sequence[str]]) -> str:
        """Store an evaluation set's text, and return its name, which is a hash of that text."""
        content = json.dumps(examples).encode()
        name = set_name(examples)
        layout.write_file(layout.set_file(self.folder, name), gzip.compress(content, 6, mtime=0))
        return name

    def save_run(self, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self.publish(layout.RUNS, record["run"], folders.orbax_writer(record, arrays, compress=True))

    def remove_run(self, run: str) -> None:
        """Delete a run, with its saved weights and state, its later scores and its TensorBoard curves."""
        for path in (self.folder / layout.USER_METRICS).glob(f"*/{run}.npz"):
            path.unlink(missing_ok=True)
        for name in layout.evaluations(self.folder):
            folders.remove(layout.evaluation(self.folder, name) / run, self.worker.scratch)
        under_any_label = layout.tensorboard_folder(Path(), run, label="*")
        curves = list(self.folder.glob(under_any_label.as_posix()))
        for folder in (*curves, self.folder / layout.WEIGHTS / run, self.folder / layout.RUNS / run):
            folders.remove(folder, self.worker.scratch)
        self.final_states.release(run, self.is_stored)

    def publish(self, section: str, name: str, write: Callable[[Path], object]) -> None:
        """Add the folder that `write` makes. One that is there already is never replaced."""
        folders.publish(self.folder / section / name, write, self.worker.scratch)
