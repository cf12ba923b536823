"""Keeps glibc from handing a program's working memory back to the system between updates."""

import ctypes
import platform
from importlib.util import find_spec

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """XLA on a CPU allocates gigabytes afresh for every call, and faulting those pages in is a sixth of an update.

    Only glibc's main heap can grow that large, so call this before any thread has started one of its own.
    """
    if platform.libc_ver()[0] != "glibc" or find_spec("jax_plugins") or find_spec("libtpu"):
        return
    for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1)):
        ctypes.CDLL(None).mallopt(option, value)
