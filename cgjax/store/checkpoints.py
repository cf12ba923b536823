"""The states of unfinished runs. One checkpoint holds all the lanes of a program, so they resume in step."""

import hashlib
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cganalysis.store import layout
from cgjax.errors import InputError
from cgjax.store import folders

if TYPE_CHECKING:
    from cgjax.engine.group import Snapshot

DAMAGED = "The checkpoint {} is damaged. Falling back to the last good one, if any."
Lanes = Sequence[Sequence[str]]
"""The runs that each lane has yet to finish."""


class Checkpoint(NamedTuple):
    path: Path
    update: int
    lanes: Lanes

    @property
    def runs(self) -> list[str]:
        return [run for lane in self.lanes for run in lane]


class DamagedCheckpoint(Exception):
    """A checkpoint failed to load. It is skipped from now on, but not deleted, as the fault may be temporary."""


def fingerprint(lanes: Lanes) -> str:
    return hashlib.sha256(repr([list(lane) for lane in lanes]).encode()).hexdigest()[:16]


class Checkpoints:
    """A store's checkpoints. `stored` says whether the run of a given name has finished."""

    def __init__(self, folder: Path, scratch: Path, stored: Callable[[str], bool]) -> None:
        self._folder, self._scratch, self._stored = folder, scratch, stored
        self._known: dict[Path, Checkpoint] = {}
        self._damaged: set[Path] = set()

    def usable(self) -> list[Checkpoint]:
        """Return the checkpoints that are not known to be damaged, with the most updates first."""
        return sorted((c for c in self._scan() if c.path not in self._damaged), key=lambda c: -c.update)

    def unreadable(self) -> list[Path]:
        """Return the checkpoints whose record is damaged, so that their runs are unknown."""
        paths = layout.whole_folders(self._folder)
        readable = {checkpoint.path for checkpoint in self._scan()}
        return [path for path in paths if path not in readable and folders.is_whole(path)]

    def save(self, lanes: Lanes, snapshot: "Snapshot") -> None:
        """Save the lanes' state. Their previous checkpoint is kept to fall back on, and older ones are deleted."""
        runs = {run for lane in lanes for run in lane}
        path = self._folder / f"{fingerprint(lanes)}-{snapshot.update}"
        others = (c for c in self.usable() if c.path != path and not runs.isdisjoint(c.runs))
        own = [c for c in others if self._needed_only_by(c, runs)]
        for old in [path, *(checkpoint.path for checkpoint in own[1:])]:
            folders.remove(old, self._scratch)
        histories = snapshot.histories
        arrays = {f"leaf_{index}": leaf for index, leaf in enumerate(snapshot.leaves)}
        arrays["train_loss"] = np.concatenate([np.array(history.losses, np.float32) for history in histories])
        record = {
            "update": snapshot.update,
            "lanes": lanes,
            "histories": [{"updates": len(h.losses), "curves": h.curves, "ended": h.ended} for h in histories],
            "crc32": _checksum(arrays),
        }
        folders.publish(path, folders.orbax_writer(record, arrays, compress=False), self._scratch)
        self._damaged.discard(path)

    def load(self, checkpoint: Checkpoint) -> "Snapshot":
        from cgjax.engine.group import History, Snapshot

        try:
            record, arrays = layout.read_record(checkpoint.path), layout.read_arrays(checkpoint.path)
        except InputError:
            record = {}
        if not record or record["crc32"] != _checksum(arrays):
            self._damaged.add(checkpoint.path)
            raise DamagedCheckpoint(DAMAGED.format(checkpoint.path))
        losses = np.split(arrays.pop("train_loss"), np.cumsum([h["updates"] for h in record["histories"]])[:-1])
        pairs = zip(losses, record["histories"], strict=True)
        histories = [History(values.tolist(), history["curves"], history["ended"]) for values, history in pairs]
        return Snapshot(checkpoint.update, [arrays[f"leaf_{index}"] for index in range(len(arrays))], histories)

    def prune(self) -> None:
        """Delete the checkpoints whose runs are all stored."""
        for checkpoint in self._scan():
            if self._needed_only_by(checkpoint, ()):
                folders.remove(checkpoint.path, self._scratch)

    def sweep(self) -> None:
        """Delete unreadable checkpoints, and uploads that were cut short. No process may be saving one."""
        cut = [path for path in self._folder.glob("*") if path.is_dir() and not folders.is_whole(path)]
        for path in cut + self.unreadable():
            folders.remove(path, self._scratch)

    def _needed_only_by(self, checkpoint: Checkpoint, runs: Collection[str]) -> bool:
        return all(run in runs or self._stored(run) for run in checkpoint.runs)

    def _scan(self) -> list[Checkpoint]:
        known, found = self._known, {}
        for path in layout.whole_folders(self._folder):
            try:
                found[path] = known.get(path) or _describe(path)
            except (InputError, KeyError):
                continue
        self._known = found
        return list(found.values())


def _describe(path: Path) -> Checkpoint:
    record = layout.read_record(path)
    return Checkpoint(path, record["update"], record["lanes"])


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(np.ascontiguousarray(arrays[name]).view(np.uint8).data, value)
    return value
