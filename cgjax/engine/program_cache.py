"""The cache of compiled programs on disk, which any number of processes may share."""

import jax
from jax._src import compilation_cache
from jax._src.lru_cache import LRUCache

from cganalysis.store import layout
from cgjax.cache import cache_folder


def use() -> None:
    """Keep compiled programs on disk, in cgjax's cache unless JAX has been given a folder already."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    vars(compilation_cache)["LRUCache"] = WholeEntries  # JAX has no setting for how entries are written.


class WholeEntries(LRUCache):
    """JAX writes an entry in place, where another process may read half of it, and never replaces a torn one."""

    def get(self, key: str) -> bytes | None:
        if (content := super().get(key)) is None or _is_whole(content):
            return content
        (self.path / f"{key}-cache").unlink(missing_ok=True)
        return None

    def put(self, key: str, value: bytes) -> None:
        if self.eviction_enabled:  # Then JAX holds a lock.
            super().put(key, value)
        else:
            layout.write_file(self.path / f"{key}-cache", value)


def _is_whole(content: bytes) -> bool:
    try:
        return bool(compilation_cache.decompress_executable(content))
    except Exception:  # Of zlib or of Zstandard, whichever JAX uses.
        return False
