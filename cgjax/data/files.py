"""The user's own data: tab-separated source, target and optional category, with or without a header."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cgjax.data.dataset import Dataset, Example
from cgjax.errors import InputError, suggest
from cgjax.text import MAX_BYTES, read_text

ROLES = ("source", "target", "category")
SYNONYMS = (
    {"src", "input", "in", "sentence", "command", "commands", "question", "text", "utterance"},
    {"tgt", "output", "out", "logical form", "lf", "action", "actions", "query", "answer", "parse"},
    {"type", "group"},
)
QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')
Row = tuple[int, list[str]]


def load(name: str, paths: Mapping[str, Path]) -> Dataset:
    splits = {split: read_examples(path) for split, path in paths.items()}
    return Dataset(name, splits, np.arange(len(splits["train"])))


def read_examples(path: Path) -> list[Example]:
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*") if file.suffix in (path.suffix, ".gz")][:1000]
        hint = suggest(path.name, siblings) if siblings else "Paths in a grid file are relative to that file."
        raise InputError(f"The data file {path} does not exist. {hint}")
    rows = [(line, cells) for line, cells in _rows(read_text(path)) if any(cells)]
    # Empty columns on the left are a spreadsheet's margin.
    margin = min((next(place for place, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    rows = [(line, cells[margin:]) for line, cells in rows]
    columns, body = _header(rows, path)
    examples = []
    for line, cells in body:
        if columns is None and any(cells[3:]):
            raise InputError(
                f"{path}, line {line}: there are more than three columns. Keep source, target and category, or "
                "add a header row with those names."
            )
        source, target, category = (cells[i] if 0 <= i < len(cells) else "" for i in columns or (0, 1, 2))
        if not source or not target:
            fault = "has no tab" if len(cells) == 1 else f"has an empty {'target' if source else 'source'}"
            raise InputError(
                f"{path}, line {line}: the row {fault}. Each row needs a source and a target, separated by a "
                "tab; a spreadsheet saves that as tab-delimited or Unicode text."
            )
        examples.append(Example(source, target, category, str(path), line))
    if not examples:
        raise InputError(f"{path} holds no examples. Give it rows of a source, a tab and a target.")
    return examples


def _header(rows: list[Row], path: Path) -> tuple[list[int] | None, list[Row]]:
    """The columns of source, target and category (-1 if absent), and the rows below the header, if any."""
    for index, (line, cells) in enumerate(rows):
        names = [cell.lower().replace("_", " ") for cell in cells]
        candidates = [
            [place for place, name in enumerate(names) if (name == role if role in names else name in synonyms)]
            for role, synonyms in zip(ROLES, SYNONYMS, strict=True)
        ]
        if all(candidates[:2]):
            for role, places in zip(ROLES, candidates, strict=True):
                if len(places) > 1:
                    raise InputError(
                        f"{path}, line {line}: the columns '{cells[places[0]]}' and '{cells[places[1]]}' could each "
                        f"be the {role}. Name just one column '{role}'."
                    )
            body = [row for row in rows[index + 1 :] if row[1] != cells]
            return [places[0] if places else -1 for places in candidates], body
        if len(named := set(names) & set(ROLES)) > 1 or (named - {"category"} and index == 0 and len(cells) > 1):
            missing = ROLES[bool(candidates[0])]
            raise InputError(f"{path}, line {line}: this header has no {missing} column. Name one '{missing}'.")
        if sum(map(bool, cells)) > 1:  # Only a title, with its single cell, may stand above a header.
            break
    return None, rows


def _rows(text: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    quoting: Any = csv.QUOTE_MINIMAL if _quotes_are_syntax(text) else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(unicodedata.normalize("NFC", text)), delimiter="\t", quoting=quoting)
    line = 1
    for cells in reader:
        yield line, [" ".join(cell.split()) for cell in cells]
        line = reader.line_num + 1


def _quotes_are_syntax(text: str) -> bool:
    """Whether a CSV writer put the quotes there. Otherwise they are part of the examples.

    A writer leaves no quote outside a quoted cell, and quotes either all text or only the cells that need it.
    """
    rest, quoted = QUOTED_CELL.sub("", text), QUOTED_CELL.findall(text)
    # A "cell" with both a tab and a line break is several rows, between two quotes that happen to pair up.
    if '"' in rest or any("\t" in cell and "\n" in cell for cell in quoted):
        return False
    all_text_quoted = not any(character.isalpha() for character in rest)
    return all_text_quoted or all(re.search(r'["\t\n,;]', cell) for cell in quoted)
