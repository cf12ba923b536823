"""Uploads a folder to a bucket, whole and once, although a bucket cannot rename and others may upload it too.

Each process first uploads its copy to a place of its own. One object, which can be created only once, then says whose
copy counts. Every process copies that one into place, so they all write the same bytes, and any of them can finish
for a winner that has died. The commit file goes last.
"""

import uuid
from contextlib import suppress
from pathlib import Path

from cganalysis.store import layout
from cgjax.errors import InputError

UPLOADS, CHOSEN = "uploads", "chosen"


def check_bucket(folder: Path) -> None:
    """Refuse a zonal bucket. It cannot copy an object, and shows readers one that is half written.

    gcsfs says so before it looks for the source, so nothing is copied.
    """
    absent = f"{_place(folder / layout.MARKER)}/{uuid.uuid4().hex}"
    try:
        layout.buckets().cp_file(absent, f"{absent}-copy")
    except NotImplementedError:
        raise InputError(
            f"--out {folder} is in a zonal (Rapid) bucket, which cannot replace or copy an object whole. Use a "
            "regional, dual-region or multi-region bucket."
        ) from None
    except OSError:
        return  # The source is absent. The first real write reports any other fault.


def upload(folder: Path, target: Path) -> None:
    """Make `target` from a local folder, or from the copy of a process that got there first."""
    bucket, place, own = layout.buckets(), _place(target), uuid.uuid4().hex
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
    discard(target)


def discard(target: Path) -> None:
    """Delete the copies that were uploaded for `target`. The choice goes first, so that it never names a part."""
    for path in (_place(target) / CHOSEN, _place(target)):
        with suppress(FileNotFoundError):
            layout.buckets().rm(str(path), recursive=True)


def _place(target: Path) -> Path:
    return target.parent / UPLOADS / target.name
