"""The cache of compiled programs on disk, which any number of processes may share."""

import re
import warnings
from contextlib import suppress
from functools import cache
from typing import Any

import jax
from etils import epath

from cgjax.cache import cache_folder

UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")
"""JAX's warning, with the program's name."""


def use() -> None:
    """Keep compiled programs on disk, in cgjax's cache unless JAX has been given a folder already."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    _replace_torn_entries()


@cache
def _replace_torn_entries() -> None:
    """Have an unreadable entry deleted, so that JAX writes it again.

    A process that is killed while it writes an entry leaves a part of it. JAX then warns and compiles, but it never
    overwrites an entry. Its warning names the program and not the entry, so all of that program's entries go.
    """
    show_other = warnings.showwarning

    def show(message: Warning | str, *details: Any, **more_details: Any) -> None:
        unreadable = UNREADABLE.match(str(message))
        if not unreadable:
            show_other(message, *details, **more_details)
            return
        folder = epath.Path(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]
        for entry in folder.glob(f"{unreadable[1]}-*"):
            with suppress(OSError):  # Another process has deleted it, or the cache is read-only.
                entry.unlink()

    warnings.showwarning = show
