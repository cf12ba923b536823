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


def format_json_lines(manifest: "Manifest") -> Iterator[str]:
    train = manifest.request.dataset.splits["train"]
    for row in manifest.rows.tolist():
        source, target, category = train[row][:3]
        yield json.dumps({"source": source, "target": target, "category": category, "row": row}) + "\n"


def format_tab_separated(manifest: "Manifest") -> Iterator[str]:
    """Yield lines as COGS writes them, with no header or quoting."""
    train = manifest.request.dataset.splits["train"]
    examples = [train[row] for row in manifest.distinct.tolist()]
    for example in examples:
        if any(separator in example.source + example.target for separator in "\t\n"):
            raise InputError(
                f"{example.file}, line {example.line}: it holds a tab or a line break. Write a .jsonl file."
            )
    columns = 3 if any(example.category for example in examples) else 2
    return ("\t".join(train[row][:columns]) + "\n" for row in manifest.rows.tolist())


FORMATS: Mapping[str, Callable[["Manifest"], Iterator[str]]] = {
    ".jsonl": format_json_lines,
    ".tsv": format_tab_separated,
}


def write(path: Path, content: bytes) -> None:
    """Write a manifest, over no file but an earlier manifest.

    Nothing in a manifest's text shows who wrote it, so the cache keeps a hash of each.
    """
    try:
        old = path.read_bytes() if path.is_file() else b""
        if old not in (b"", content) and not _locate_receipt(old).exists():
            raise InputError(f"--out {path} exists, and is not a manifest that cgjax wrote here. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
    with suppress(OSError):
        receipt = _locate_receipt(content)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()


def _locate_receipt(content: bytes) -> Path:
    return cache_folder("manifests") / hashlib.sha256(content).hexdigest()
