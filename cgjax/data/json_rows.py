"""Reads JSON Lines, or one JSON array, as rows of text."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cganalysis.io.delimited import tidy
from cgjax.errors import InputError

# Numbers stay as they were written, so that 1.50 is not turned into 1.5.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
GAP = re.compile(r"[\s,]*")


def is_json(text: str, path: Path) -> bool:
    if Path(path.name.lower().removesuffix(".gz")).suffix in (".jsonl", ".ndjson", ".json"):
        return True
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\t\n]*"\s*:', text))


def values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each row's value, and the line where it starts."""
    text, start = text.rstrip(), 0
    if (opening := re.match(r"\s*\[(?=\s*[\[{\]])", text)) and text.endswith("]"):
        text, start = text[:-1], opening.end()
    line, counted = 1, 0
    while (start := GAP.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, start = DECODER.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(
                f"{path}, line {line}: this is not valid JSON ({getattr(error, 'msg', 'it is nested too deeply')}). "
                'Give each line one object, such as {"source": "jump", "target": "JUMP"}.'
            ) from None
        yield line, value


def flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested objects, joining their keys as in `translation.en`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def as_text(value: Any, where: str) -> str:
    """Turn a JSON value into a cell. A list is taken for words, and null for an empty cell."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = " ".join(value)
    if value is None or isinstance(value, bool):
        return "" if value is None else json.dumps(value)
    if not isinstance(value, str):
        raise InputError(f"{where}: a value is neither text nor a list of words. Choose others with data.columns.")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise InputError(f"{where}: a \\u escape is only half of a character. Correct it or remove it.")
    return tidy(value)
