"""Reads JSON Lines, or one JSON array, with each value's line and each number's spelling."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from cganalysis.io.errors import InputError
from cganalysis.io.text import get_suffix

# Numbers stay as they were written, so that 1.50 is not turned into 1.5.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
GAP = re.compile(r"[\s,]*")


def is_json(text: str, path: Path) -> bool:
    if get_suffix(path) in (".jsonl", ".ndjson", ".json"):
        return True
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"\t\n]*"\s*:', text))


def parse_rows(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the line where each row starts, and its value."""
    text = text.rstrip()
    start = 0
    array_of_rows = re.match(r"\s*\[(?=\s*[\[{\]])", text)
    if array_of_rows and text.endswith("]"):
        text = text[:-1]
        start = array_of_rows.end()
    start = _skip_gap(text, start)
    line = 1 + text.count("\n", 0, start)
    while start < len(text):
        try:
            value, end = DECODER.raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = "it is nested too deeply"
            if isinstance(error, json.JSONDecodeError):
                cause = error.msg if error.lineno == line else f"{error.msg}, in line {error.lineno}"
            raise InputError(
                f"{path}, line {line}: this is not valid JSON ({cause}). Give each line one object, or the file one "
                "list of objects."
            ) from None
        yield line, value
        next_start = _skip_gap(text, end)
        line += text.count("\n", start, next_start)
        start = next_start


def find_member_lines(text: str, keys: Sequence[str]) -> list[int]:
    """Return the line of each member of the list or object to which `keys` lead, from the text's first object."""
    starts = _find_member_starts(text, text.index("{"))
    for key in keys:
        starts = _find_member_starts(text, starts[key])
    lines = accumulate(text.count("\n", *span) for span in pairwise([0, *starts.values()]))
    return [line + 1 for line in lines]


def _find_member_starts(text: str, start: int) -> dict[str | int, int]:
    """Return where each member starts, by its key or index, in the valid list or object at `start`."""
    is_object = text[start] == "{"
    position = _skip_gap(text, start + 1)
    starts: dict[str | int, int] = {}
    while text[position] not in "]}":
        key: str | int = len(starts)
        if is_object:
            key, position = DECODER.raw_decode(text, position)
            position = _skip_gap(text, text.index(":", position) + 1)
        starts[key] = position
        position = _skip_gap(text, DECODER.raw_decode(text, position)[1])
    return starts


def _skip_gap(text: str, position: int) -> int:
    return GAP.match(text, position).end()  # type: ignore[union-attr]


def flatten(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested objects, joining their keys as in `translation.en`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat
