"""Folders that appear and disappear whole, on a disk or in a bucket."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cganalysis.store import layout


def is_whole(folder: Path) -> bool:
    return (folder / layout.COMMIT).exists() if layout.in_bucket(folder) else folder.is_dir()


def publish(target: Path, write: Callable[[Path], object], scratch: Path) -> None:
    """Make `target` from the new local folder that `write` makes, unless another process gets there first."""
    with _temporary(scratch) as temporary:
        staged = temporary / target.name
        (witness := temporary / "unswept").touch()
        write(staged)
        # A process that was silent for long is taken for dead, and its folder deleted. `write` may have made it anew.
        witness.stat()
        (staged / layout.COMMIT).touch()
        if is_whole(target):
            return
        if layout.in_bucket(target):
            remove(target, scratch)
            layout.copy_files(staged, target)
            return
        # A host that loses power must not be left with the name and without the content.
        for path in filter(Path.is_file, staged.rglob("*")):
            with path.open("ab") as file:
                os.fsync(file.fileno())
        target.parent.mkdir(exist_ok=True)
        try:
            staged.rename(target)
        except OSError:
            if not target.is_dir():
                raise


def remove(folder: Path, scratch: Path) -> None:
    """A half-deleted folder never looks like a whole one."""
    with suppress(FileNotFoundError):
        if layout.in_bucket(folder):
            (folder / layout.COMMIT).unlink(missing_ok=True)
            folder.rmtree()  # type: ignore[attr-defined]
        else:
            with _temporary(scratch) as temporary:
                folder.rename(temporary / folder.name)


@contextmanager
def _temporary(scratch: Path) -> Iterator[Path]:
    """On the store's file system if it has one, so that a rename can reach the store."""
    if not (remote := layout.in_bucket(scratch)):
        scratch.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(dir=None if remote else scratch)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
