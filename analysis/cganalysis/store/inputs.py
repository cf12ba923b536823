"""The files that a launch read: where they are now, and whether they have been edited since."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

Stamp = str | int
"""A digest of a file as a launch found it. For a launch that kept none, it is the launch's time in nanoseconds."""
DIGESTED_BYTES = 1 << 24
"""A digest is of a file's size and of this much of its start. An edit that it misses only keeps the older runs."""


def digest(path: str) -> str | None:
    """Return a digest of a file, or of the files directly in a folder. Return None if it cannot be read."""
    found, place = hashlib.sha256(), Path(path)
    try:
        for file in filter(Path.is_file, sorted(place.iterdir()) if not place.is_file() else [place]):
            with file.open("rb") as reading:
                found.update(str(file.stat().st_size).encode() + reading.read(DIGESTED_BYTES))
    except OSError:
        return None
    return found.hexdigest()[:16]


def locate(path: str, store_then: str, store_now: str) -> str:
    """Return where a file is now. If it is gone, and the store has moved, it may have moved with the store."""
    if os.path.exists(path) or store_then == store_now or not (os.path.isabs(store_then) and os.path.isabs(store_now)):
        return path
    moved = os.path.normpath(os.path.join(store_now, os.path.relpath(path, store_then)))
    return moved if os.path.exists(moved) else path


class Disk:
    """The files as they are at one moment. Each is read at most once."""

    def __init__(self) -> None:
        self._digests: dict[str, str | None] = {}

    def digest(self, path: str) -> str | None:
        if path not in self._digests:
            self._digests[path] = digest(path)
        return self._digests[path]

    def edited(self, files: Mapping[str, Stamp]) -> list[str]:
        """Return the files that are there, and no longer as their stamps say."""
        return [path for path, stamp in files.items() if os.path.exists(path) and not self._matches(path, stamp)]

    def holds(self, files: Mapping[str, Stamp]) -> bool:
        """Whether every file is there, and as its stamp says."""
        return all(map(os.path.exists, files)) and not self.edited(files)

    def _matches(self, path: str, stamp: Stamp) -> bool:
        return self.digest(path) == stamp if isinstance(stamp, str) else os.stat(path).st_mtime_ns <= stamp
