import inspect
from pathlib import Path

import numpy as np
import pytest

from cganalysis.io import text
from cgjax.data import cogs, parse_cache
from cgjax.data.parse_cache import cached


def test_the_cache_survives_damage_and_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setenv("CGJAX_CACHE", str(tmp_path))

    def value(built):
        return cached("key", lambda: {"a": np.full(100, built)})["a"][0]

    assert [value(1), value(2)] == [1, 1]
    (path,) = (tmp_path / "parsed").iterdir()
    for built, content in enumerate([b"", path.read_bytes()[:500], path.read_bytes().replace(b"\1\0\0", b"\7\0\0")], 3):
        path.write_bytes(content)
        assert [value(built), value(0)] == [built, built]
    monkeypatch.setenv("CGJAX_CACHE", str(path))
    assert [value(8), value(9)] == [8, 9]


@pytest.mark.parametrize("module", [text, cogs, parse_cache.streams])
def test_the_cache_key_changes_with_any_parser(monkeypatch, module):
    before, read = parse_cache._hash_parsers.__wrapped__(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (str(path) == inspect.getfile(module)))
    assert parse_cache._hash_parsers.__wrapped__() != before
