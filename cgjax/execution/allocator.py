"""Keeps glibc from handing a program's working memory back to the system between calls.

XLA on a CPU allocates that memory afresh for every call, and faulting its pages in again is up to a sixth of an update.
"""

import ctypes
import platform
from importlib.util import find_spec

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8
LARGEST_IN_THREAD_HEAP = 32 * 2**20
"""The highest threshold that glibc accepts. It maps larger blocks one by one, unless they come from the main heap."""


def keep_freed_memory(largest_block: int) -> None:
    """Tune glibc for calls that each need a block of this many bytes. Call it before any thread has started.

    Small blocks are kept in each thread's own heap. Large ones fit only the main heap, so then all threads must share
    it. That would slow a small model, whose threads would wait for the heap's lock.
    """
    if platform.libc_ver()[0] != "glibc" or find_spec("jax_plugins") or find_spec("libtpu"):
        return
    options = {M_TRIM_THRESHOLD: -1, M_MMAP_THRESHOLD: LARGEST_IN_THREAD_HEAP}
    if largest_block > LARGEST_IN_THREAD_HEAP:
        options |= {M_ARENA_MAX: 1, M_MMAP_MAX: 0}
    for option, value in options.items():
        ctypes.CDLL(None).mallopt(option, value)
