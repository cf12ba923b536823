from jax._src.compilation_cache import compress_executable

from cgjax.execution.program_cache import drop_torn_entries


def test_torn_entries_are_dropped_whenever_they_were_torn(tmp_path):
    whole = compress_executable(bytes(range(256)) * 50)
    for name, content in {"whole": whole, "later": whole, "cut": whole[:-9], "empty": b""}.items():
        (tmp_path / f"{name}-cache").write_bytes(content)
    drop_torn_entries(tmp_path)
    assert {path.name for path in tmp_path.glob("*-cache")} == {"whole-cache", "later-cache"}
    (tmp_path / "later-cache").write_bytes(whole[:20])
    drop_torn_entries(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["whole-cache"]
