"""Folders that appear and disappear whole, on a disk or in a bucket, and Orbax checkpoints to put in them."""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis import layout

# Orbax numbers its saves with one counter for the whole process.
_ONE_SAVE = threading.Lock()


def is_whole(folder: Path) -> bool:
    return (folder / layout.COMMIT).exists() if layout.in_bucket(folder) else folder.is_dir()


def publish(target: Path, write: Callable[[Path], object], scratch: Path) -> None:
    """Make `target` from the new local folder that `write` makes, unless another process gets there first."""
    with _temporary(scratch) as temporary:
        staged = temporary / target.name
        write(staged)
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


def save_checkpoint(
    folder: Path, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray], *, compress: bool = True
) -> None:
    """Through Orbax's first API, which alone lets one of several joined hosts save without the others."""
    import jax
    import orbax.checkpoint as ocp

    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )
    registry = ocp.handlers.DefaultCheckpointHandlerRegistry()
    tree = ocp.PyTreeCheckpointHandler(use_zarr3=True, use_compression=compress, multiprocessing_options=alone)
    registry.add(layout.ARRAYS, ocp.args.PyTreeSave, tree)
    options = ocp.CompositeOptions(multiprocessing_options=alone)
    handler = ocp.CompositeCheckpointHandler(handler_registry=registry, composite_options=options)
    # Orbax refuses empty arrays; a reader takes a missing one as empty.
    items = {layout.ARRAYS: ocp.args.PyTreeSave({name: array for name, array in arrays.items() if array.size})}
    stamped = {"format_version": layout.FORMAT_VERSION, **record}
    with _ONE_SAVE:
        checkpointer = ocp.Checkpointer(handler, multiprocessing_options=alone)
        checkpointer.save(folder, ocp.args.Composite(**items), custom_metadata=stamped)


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
