"""Folders that appear and disappear whole, by a rename on a disk, and by a commit file in a bucket."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cganalysis.store import layout
from cgjax.errors import InputError

UPLOADS, CHOSEN = "uploads", "chosen"


def is_whole(folder: Path) -> bool:
    return (folder / layout.COMMIT).exists() if layout.in_bucket(folder) else folder.is_dir()


def orbax_writer(record: Mapping[str, Any], arrays: Mapping[str, Any], *, compress: bool) -> Callable[[Path], None]:
    """Return the `write` with which `publish` makes an Orbax checkpoint."""
    from cgjax.store.saving import save_checkpoint  # It needs JAX, and a store is checked before that loads.

    return partial(save_checkpoint, record=record, arrays=arrays, compress=compress)


def publish(target: Path, write: Callable[[Path], object], scratch: Path) -> None:
    """Make `target` from the new local folder that `write` makes, unless another process gets there first."""
    with _make_temporary(scratch) as temporary:
        staged, witness = Path(temporary, target.name), Path(temporary, "unswept")
        witness.touch()
        write(staged)
        # A process that was silent for long is taken for dead, and its folder deleted. `write` may have made it anew.
        witness.stat()
        (staged / layout.COMMIT).touch()
        if is_whole(target):
            return
        if layout.in_bucket(target):
            _upload(staged, target)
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
            _discard_uploads(folder)
            (folder / layout.COMMIT).unlink(missing_ok=True)
            folder.rmtree()  # type: ignore[attr-defined]
        else:
            with _make_temporary(scratch) as temporary:
                folder.rename(Path(temporary, folder.name))


def _make_temporary(scratch: Path) -> TemporaryDirectory[str]:
    """Return a temporary folder on the store's file system, if it has one, so that a rename can reach the store."""
    if layout.in_bucket(scratch):
        return TemporaryDirectory(ignore_cleanup_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)


def check_bucket(folder: Path) -> None:
    """Refuse a zonal bucket. It cannot copy an object, and shows readers one that is half written.

    gcsfs says so before it looks for the source, so nothing is copied.
    """
    absent = f"{_upload_folder(folder / layout.MARKER)}/{uuid.uuid4().hex}"
    try:
        layout.buckets().cp_file(absent, f"{absent}-copy")
    except NotImplementedError:
        raise InputError(
            f"--out {folder} is in a zonal (Rapid) bucket, which cannot replace or copy an object whole. Use a "
            "regional, dual-region or multi-region bucket."
        ) from None
    except OSError:
        return  # The source is absent. The first real write reports any other fault.


def _upload(folder: Path, target: Path) -> None:
    """Make `target` in a bucket from a local folder, or from the copy of a process that got there first.

    Each process first uploads its copy to a place of its own. One object, which can be created only once, then says
    whose copy counts. Every process copies that one into place, so they all write the same bytes, and any of them can
    finish for a winner that has died. The commit file goes last.
    """
    bucket, place, own = layout.buckets(), _upload_folder(target), uuid.uuid4().hex
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    for name in names:
        bucket.put_file(str(folder / name), f"{place}/{own}/{name}")
    with suppress(FileExistsError):
        bucket.pipe_file(f"{place}/{CHOSEN}", "\n".join([own, *names]).encode(), mode="create")
    try:
        chosen, *names = layout.read_file(place / CHOSEN).decode().split("\n")
        # The choice is deleted only after the commit. So if there is no commit now, this was the first choice.
        if not (target / layout.COMMIT).exists():
            for name in sorted(names, key=lambda name: name == layout.COMMIT):
                bucket.cp_file(f"{place}/{chosen}/{name}", f"{target}/{name}")
    except FileNotFoundError:
        if not (target / layout.COMMIT).exists():  # Otherwise another process has finished, and cleared up.
            raise
    _discard_uploads(target)


def _discard_uploads(target: Path) -> None:
    """Delete the copies that were uploaded for `target`. The choice goes first, so that it never names a part."""
    for path in (_upload_folder(target) / CHOSEN, _upload_folder(target)):
        with suppress(FileNotFoundError):
            layout.buckets().rm(str(path), recursive=True)


def _upload_folder(target: Path) -> Path:
    return target.parent / UPLOADS / target.name
