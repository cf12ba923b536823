"""Caches what was slow to parse or compute, for later launches."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from jaxtyping import UInt8

import cganalysis.io
from cgjax import streams
from cgjax.cache import cache_folder
from cgjax.data.benchmark import Example, Splits
from cgjax.errors import InputError

Arrays = Mapping[str, np.ndarray]
SEPARATOR = "\n"
PARSERS = (Path(__file__).parent, Path(cganalysis.io.__file__).parent)
"""The folders whose code decides what is cached. A parser outside them could be served stale data."""


def cached(key: Any, build: Callable[[], Arrays]) -> Arrays:
    """Return `build()`, from the cache if it is there. `key` and the parsers' code must determine the result."""
    name = hashlib.sha256(json.dumps([_hash_parsers(), key], default=str).encode()).hexdigest()[:32]
    path = cache_folder("parsed") / f"{name}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file, np.load(file) as found:
        return dict(found)
    arrays = build()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            np.savez(Path(folder) / path.name, **arrays)  # type: ignore[arg-type]
            (Path(folder) / path.name).replace(path)
    return arrays


def cached_splits(
    key: Any, build: Callable[[], Splits], wanted: Container[str] | None = None
) -> dict[str, list[Example]]:
    """Cache all the splits that `build` returns, and return those that are `wanted`."""

    def build_columns() -> Arrays:
        """Return an array of text for each field of each split, named `SPLIT.FIELD`."""
        return {
            f"{split}.{field}": pack(str(example[place]) for example in examples)
            for split, examples in build().items()
            for place, field in enumerate(Example._fields)
        }

    arrays = cached(key, build_columns)
    splits = {}
    for split in dict.fromkeys(name.rpartition(".")[0] for name in arrays):
        if wanted is not None and split not in wanted:
            continue
        fields: dict[str, Iterable[Any]] = {field: unpack(arrays[f"{split}.{field}"]) for field in Example._fields}
        fields["line"] = map(int, fields["line"])
        splits[split] = list(map(Example._make, zip(*fields.values(), strict=True)))
    return splits


def stamp_file(path: Path) -> list[Any]:
    """Return a cache key that changes whenever the file does, without reading it."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Paths in a grid file are relative to it.") from None
    return [path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def pack(texts: Iterable[str]) -> UInt8[np.ndarray, " byte"]:
    """Join texts into one array of bytes, which NumPy saves without pickling."""
    packed = bytearray()
    for text in texts:
        packed += (text.replace(SEPARATOR, " ") + SEPARATOR).encode(errors="surrogatepass")
    return np.frombuffer(packed, np.uint8)


def unpack(packed: UInt8[np.ndarray, " byte"]) -> list[str]:
    return str(packed.data, errors="surrogatepass").split(SEPARATOR)[:-1]


@cache
def _hash_parsers() -> str:
    sources = [*(path for folder in PARSERS for path in sorted(folder.rglob("*.py"))), Path(streams.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
