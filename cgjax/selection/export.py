"""A manifest as a file that any trainer can read."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cgjax.selection.manifest import Manifest


def json_lines(manifest: "Manifest") -> Iterator[str]:
    train = manifest.request.dataset.splits["train"]
    for row in manifest.rows.tolist():
        source, target, category = train[row][:3]
        yield json.dumps({"source": source, "target": target, "category": category, "row": row}) + "\n"


def tab_separated(manifest: "Manifest") -> Iterator[str]:
    """Yield lines as COGS writes them, with no header or quoting. No example holds a tab or a line break."""
    train = manifest.request.dataset.splits["train"]
    columns = 3 if any(train[row].category for row in manifest.distinct.tolist()) else 2
    return ("\t".join(train[row][:columns]) + "\n" for row in manifest.rows.tolist())


FORMATS: Mapping[str, Callable[["Manifest"], Iterator[str]]] = {".jsonl": json_lines, ".tsv": tab_separated}
