"""A manifest as a file that any trainer can read."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cgjax.cache import cache_folder
from cgjax.errors import InputError

if TYPE_CHECKING:
    from cgjax.selection.manifest import Manifest


def json_lines(manifest: "Manifest") -> Iterator[str]:
    train = manifest.request.dataset.splits["train"]
    for row in manifest.rows.tolist():
        source, target, category = train[row][:3]
        yield json.dumps({"source": source, "target": target, "category": category, "row": row}) + "\n"


def tab_separated(manifest: "Manifest") -> Iterator[str]:
    """Yield lines as COGS writes them, with no header or quoting."""
    train = manifest.request.dataset.splits["train"]
    for example in map(train.__getitem__, manifest.distinct.tolist()):
        if {"\t", "\n"} & {*example.source, *example.target}:
            raise InputError(
                f"{example.file}, line {example.line}: it holds a tab or a line break. Write a .jsonl file."
            )
    columns = 3 if any(train[row].category for row in manifest.distinct.tolist()) else 2
    return ("\t".join(train[row][:columns]) + "\n" for row in manifest.rows.tolist())


FORMATS: Mapping[str, Callable[["Manifest"], Iterator[str]]] = {".jsonl": json_lines, ".tsv": tab_separated}


def write(path: Path, content: bytes) -> None:
    """Write a manifest, over no file but an earlier manifest.

    Nothing in a manifest's text shows who wrote it, so the cache keeps a hash of each.
    """
    try:
        if path.is_file() and (old := path.read_bytes()) not in (b"", content) and not _receipt(old).exists():
            raise InputError(f"--out {path} exists, and is not a manifest that cgjax wrote here. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
    with suppress(OSError):
        (receipt := _receipt(content)).parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _receipt(content: bytes) -> Path:
    return cache_folder("manifests") / hashlib.sha256(content).hexdigest()
