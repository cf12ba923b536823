"""Folders that appear and disappear whole, on a disk or in a bucket."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cganalysis.store import layout
from cgjax.store import uploads


def is_whole(folder: Path) -> bool:
    return (folder / layout.COMMIT).exists() if layout.in_bucket(folder) else folder.is_dir()


def orbax_writer(record: Mapping[str, Any], arrays: Mapping[str, Any], *, compress: bool) -> Callable[[Path], None]:
    """Return the `write` with which `publish` makes an Orbax checkpoint."""
    from cgjax.store.saving import save_checkpoint  # It needs JAX, and a store is checked before that loads.

    return partial(save_checkpoint, record=record, arrays=arrays, compress=compress)


def publish(target: Path, write: Callable[[Path], object], scratch: Path) -> None:
    """Make `target` from the new local folder that `write` makes, unless another process gets there first."""
    with _temporary(scratch) as temporary:
        staged, witness = Path(temporary, target.name), Path(temporary, "unswept")
        witness.touch()
        write(staged)
        # A process that was silent for long is taken for dead, and its folder deleted. `write` may have made it anew.
        witness.stat()
        (staged / layout.COMMIT).touch()
        if is_whole(target):
            return
        if layout.in_bucket(target):
            uploads.upload(staged, target)
            return
        # A host that loses power must not be left with the name and without the content.
        for path in filter(Path.is_file, staged.rglob("*")):
            with path.open("ab") as file:
                os.fsync(file.fileno())
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.rename(target)
        except OSError:
            if not target.is_dir():
                raise


def remove(folder: Path, scratch: Path) -> None:
    """Delete a folder, in such a way that a half-deleted one never looks whole."""
    with suppress(FileNotFoundError):
        if layout.in_bucket(folder):
            uploads.discard(folder)
            (folder / layout.COMMIT).unlink(missing_ok=True)
            folder.rmtree()  # type: ignore[attr-defined]
        else:
            with _temporary(scratch) as temporary:
                folder.rename(Path(temporary, folder.name))


def _temporary(scratch: Path) -> TemporaryDirectory[str]:
    """Return a temporary folder on the store's file system, if it has one, so that a rename can reach the store."""
    if layout.in_bucket(scratch):
        return TemporaryDirectory(ignore_cleanup_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
