"""Saved training states: the checkpoints of unfinished jobs, and the final states that longer runs go on from.

Both have one format. It holds all the lanes of a program, so they resume in step.
"""

import hashlib
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cganalysis.store import layout
from cgjax.errors import InputError
from cgjax.store import folders

if TYPE_CHECKING:
    from cgjax.engine.group import Snapshot

DAMAGED = "The checkpoint {} is damaged. Falling back to the last good one, if any."
Lanes = Sequence[Sequence[str]]
"""The names of the runs that each lane has yet to finish."""


class Checkpoint(NamedTuple):
    path: Path
    update: int
    lanes: Lanes

    @property
    def runs(self) -> list[str]:
        return [run for lane in self.lanes for run in lane]


class FinalLane(NamedTuple):
    """What a final state says of the run that ended in one of its lanes."""

    run: str
    lineage: str
    """Equal for runs that differ only in their length and their curves' points."""
    curve_settings: str


class FinalState(NamedTuple):
    path: Path
    update: int
    lanes: Sequence[FinalLane]
    points: Sequence[Collection[int]]
    """For each lane, the updates at which its curves have a point."""


class DamagedCheckpoint(Exception):
    """A checkpoint failed to load. It is skipped from now on, but not deleted, as the fault may be temporary."""


def fingerprint(lanes: Lanes) -> str:
    return hashlib.sha256(repr([list(lane) for lane in lanes]).encode()).hexdigest()[:16]


class Checkpoints:
    """A store's checkpoints. `stored` says whether the run of a given name has finished."""

    def __init__(self, folder: Path, scratch: Path, stored: Callable[[str], bool]) -> None:
        self._folder, self._scratch, self._stored = folder, scratch, stored
        self._known: dict[Path, Checkpoint] = {}
        self.damaged: set[Path] = set()
        """What `load` has failed on."""

    def usable(self) -> list[Checkpoint]:
        """Return the checkpoints that are not known to be damaged, with the most updates first."""
        intact = [checkpoint for checkpoint in self._scan() if checkpoint.path not in self.damaged]
        return sorted(intact, key=lambda checkpoint: -checkpoint.update)

    def unreadable(self) -> list[Path]:
        """Return the checkpoints whose record is damaged, so that their runs are unknown."""
        paths = layout.whole_folders(self._folder)
        readable = {checkpoint.path for checkpoint in self._scan()}
        return [path for path in paths if path not in readable and folders.is_whole(path)]

    def save(self, lanes: Lanes, snapshot: "Snapshot") -> None:
        """Save the lanes' state. Their previous checkpoint stays to fall back on, and older ones are deleted."""
        runs = {run for lane in lanes for run in lane}
        path = self._folder / f"{fingerprint(lanes)}-{snapshot.update}"
        earlier = [
            checkpoint.path
            for checkpoint in self.usable()
            if checkpoint.path != path
            and not runs.isdisjoint(checkpoint.runs)
            and self._needed_only_by(checkpoint, runs)
        ]
        for outdated in [path, *earlier[1:]]:
            folders.remove(outdated, self._scratch)
        _write_snapshot(path, snapshot, {"lanes": lanes}, self._scratch)
        self.damaged.discard(path)

    def load(self, checkpoint: Checkpoint) -> "Snapshot":
        """Read a checkpoint, or a final state that stands in for one."""
        from cgjax.engine.group import History, Snapshot

        try:
            record, arrays = layout.read_record(checkpoint.path), layout.read_arrays(checkpoint.path)
            is_intact = record["crc32"] == _checksum(arrays)
        except InputError:
            is_intact = False
        if not is_intact:
            self.damaged.add(checkpoint.path)
            raise DamagedCheckpoint(DAMAGED.format(checkpoint.path))
        ends = np.cumsum([history["updates"] for history in record["histories"]])
        losses_by_lane = np.split(arrays.pop("train_loss"), ends[:-1])
        histories = [
            History(losses.tolist(), history["curves"], history["ended"])
            for losses, history in zip(losses_by_lane, record["histories"], strict=True)
        ]
        leaves = [arrays[f"leaf_{index}"] for index in range(len(arrays))]
        return Snapshot(checkpoint.update, leaves, histories)

    def prune(self) -> None:
        """Delete the checkpoints whose runs are all stored."""
        for checkpoint in self._scan():
            if self._needed_only_by(checkpoint, ()):
                folders.remove(checkpoint.path, self._scratch)

    def sweep(self) -> None:
        """Delete unreadable checkpoints, and uploads that were cut short. No process may be saving one."""
        partial = [path for path in self._folder.glob("*") if path.is_dir() and not folders.is_whole(path)]
        for path in partial + self.unreadable():
            folders.remove(path, self._scratch)

    def _needed_only_by(self, checkpoint: Checkpoint, runs: Collection[str]) -> bool:
        return all(run in runs or self._stored(run) for run in checkpoint.runs)

    def _scan(self) -> list[Checkpoint]:
        found = {}
        for path in layout.whole_folders(self._folder):
            try:
                found[path] = self._known.get(path) or _read_checkpoint(path)
            except (InputError, KeyError):
                continue
        self._known = found
        return list(found.values())


class FinalStates:
    """The weights and optimizer states with which a store's runs ended. Only a longer run needs one."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._scratch = folder, scratch
        self._known: dict[Path, FinalState] = {}

    def __iter__(self) -> Iterator[FinalState]:
        for path in layout.whole_folders(self._folder):
            try:
                state = self._known.get(path) or _read_final_state(path)
            except (InputError, KeyError):
                continue  # Its runs then start again, and the launch says so.
            self._known[path] = state
            yield state

    def save(self, lanes: Sequence[FinalLane], snapshot: "Snapshot") -> None:
        path = self._folder / f"{fingerprint([[lane.run] for lane in lanes])}-{snapshot.update}"
        if not folders.is_whole(path):
            _write_snapshot(path, snapshot, {"lanes": [lane._asdict() for lane in lanes]}, self._scratch)

    def release(self, run: str, stored: Callable[[str], bool]) -> None:
        """Delete the states of a run that has been removed, unless they also hold a stored run."""
        for state in self:
            runs = [lane.run for lane in state.lanes]
            if run in runs and not any(map(stored, runs)):
                folders.remove(state.path, self._scratch)


def _write_snapshot(path: Path, snapshot: "Snapshot", about: Mapping[str, Any], scratch: Path) -> None:
    arrays = {f"leaf_{index}": leaf for index, leaf in enumerate(snapshot.leaves)}
    arrays["train_loss"] = np.concatenate([np.array(history.losses, np.float32) for history in snapshot.histories])
    histories = [
        {"updates": len(history.losses), "curves": history.curves, "ended": history.ended}
        for history in snapshot.histories
    ]
    record = {"update": snapshot.update, **about, "histories": histories, "crc32": _checksum(arrays)}
    folders.publish(path, folders.orbax_writer(record, arrays, compress=False), scratch)


def _read_checkpoint(path: Path) -> Checkpoint:
    record = layout.read_record(path)
    return Checkpoint(path, record["update"], record["lanes"])


def _read_final_state(path: Path) -> FinalState:
    record = layout.read_record(path)
    points = [set(history["curves"].get("update", ())) for history in record["histories"]]
    return FinalState(path, record["update"], [FinalLane(**lane) for lane in record["lanes"]], points)


def _checksum(arrays: Mapping[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(arrays[name]).view(np.uint8).data, checksum)
    return checksum
