"""The cache of compiled programs on disk."""

from contextlib import suppress
from pathlib import Path

import jax
from jax._src.compilation_cache import decompress_executable

from cgjax.cache import cache_folder

CHECKED = "checked"
"""A file whose time is that of the last check."""


def use() -> None:
    """Keep compiled programs on disk, in cgjax's cache unless JAX has been given a folder already."""
    if not (folder := jax.config.jax_compilation_cache_dir):  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", folder := str(cache_folder("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with suppress(OSError):
        drop_torn_entries(Path(folder))


def drop_torn_entries(folder: Path) -> None:
    """Delete the entries that do not decompress, which JAX would never replace. Each is read once after it changes."""
    stamp = folder / CHECKED
    since = stamp.stat().st_mtime_ns if stamp.exists() else 0
    stamp.touch()
    for entry in folder.glob("*-cache"):
        if entry.stat().st_ctime_ns >= since and not _is_whole(entry.read_bytes()):
            entry.unlink(missing_ok=True)


def _is_whole(content: bytes) -> bool:
    try:
        return bool(decompress_executable(content))
    except Exception:  # Of zlib or of Zstandard, whichever JAX uses.
        return False
