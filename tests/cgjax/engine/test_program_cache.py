from pathlib import Path

import jax
import pytest
from jax._src import compilation_cache

from cgjax.engine import program_cache

WHOLE = compilation_cache.compress_executable(bytes(range(256)) * 50)


@pytest.fixture
def cache(tmp_path):
    """The cache that JAX makes for a launch."""
    program_cache.use()
    assert jax.config.jax_compilation_cache_dir
    return compilation_cache.get_file_cache(str(tmp_path))[0]


@pytest.mark.parametrize("torn", [WHOLE[:-9], b""], ids=["cut", "empty"])
def test_a_torn_entry_is_a_miss_and_is_replaced(cache, tmp_path, torn):
    (tmp_path / "key-cache").write_bytes(torn)
    assert cache.get("key") is None
    cache.put("key", WHOLE)
    assert cache.get("key") == WHOLE


def test_another_process_never_sees_an_entry_half_written(cache, tmp_path, monkeypatch):
    seen = []

    def in_two_halves(path, content):
        with path.open("wb") as file:
            file.write(content[:20])
            file.flush()
            seen.append(list(tmp_path.glob("*-cache")))
            file.write(content[20:])

    for kind in (Path, type(cache.path)):
        monkeypatch.setattr(kind, "write_bytes", in_two_halves)
    cache.put("key", WHOLE)
    assert (seen, cache.get("key")) == ([[]], WHOLE)
