"""The user's own data: delimited text, JSON Lines, or SCAN's `IN: ... OUT: ...` lines."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from cganalysis.io.delimited import SEPARATORS, Row, name_key, split_rows, tidy
from cganalysis.io.text import UTF8, read_text
from cgjax.data import columns, json_rows
from cgjax.data.benchmark import Example
from cgjax.data.columns import ROLES, Places
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError, suggest

SCAN_LINE = re.compile(r"IN:(.*?)(?: OUT:(.*))?")
TITLE = "has no target, so it was taken for a title"
MOST_TITLES = 10
"""Rows that may stand above the header or the first example."""


def load(name: str, paths: Mapping[str, Path], wanted: Sequence[str] = (), encoding: str = UTF8) -> Dataset:
    splits = {split: read_examples(path, wanted, encoding) for split, path in paths.items()}
    if not wanted or columns.positions(wanted):
        _check_first_rows(splits)
    return Dataset(name, splits, np.arange(len(splits["train"])))


def read_examples(path: Path, wanted: Sequence[str] = (), encoding: str = UTF8) -> list[Example]:
    """Read a data file. `wanted` holds the names or positions of the source, the target and perhaps the category."""
    return _examples(_read(path, encoding, "data.encoding"), path, wanted, roles=2)


def read_sources(path: Path, wanted: Sequence[str] = (), encoding: str = UTF8) -> list[Example]:
    """Read inputs to predict from, which need no targets: a data file, or plain text with a source on each line."""
    text = _read(path, encoding, "--encoding")
    tabular = "\t" in text or {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
    if tabular or json_rows.is_json(text, path) or _is_scan(text):
        return _examples(text, path, wanted, roles=1)
    if not (lines := list(_lines(text))):
        raise InputError(f"{path} holds no inputs. Give it one a line.")
    return [Example(source, "", "", str(path), line) for line, source in lines]


def _read(path: Path, encoding: str, option: str) -> str:
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*") if file.suffix in (path.suffix, ".gz")][:1000]
        hint = suggest(path.name, siblings) if siblings else "Paths in a grid file are relative to that file."
        raise InputError(f"The data file {path} does not exist. {hint}")
    return read_text(path, encoding, option=option)


def _examples(text: str, path: Path, wanted: Sequence[str], roles: int) -> list[Example]:
    """The first `roles` of source and target must have text in every row."""
    if json_rows.is_json(text, path):
        rows = _from_json(text, path, wanted, roles)
    else:
        rows = _from_scan(text, path) if _is_scan(text) else _from_table(text, path, wanted, roles)
    examples, file = [], str(path)
    for line, (source, target, category) in rows:
        if not source or (roles == 2 and not target):
            raise InputError(
                f"{path}, line {line}: the row has an empty {'target' if source else 'source'}. Fill it in, or "
                "remove the row."
            )
        examples.append(Example(source, target, category, file, line))
    if not examples:
        raise InputError(f"{path} holds no examples. Give it rows of a source, a tab and a target.")
    return examples


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(map(tidy, text.split("\n")), start=1) if line)


def _is_scan(text: str) -> bool:
    lines = islice(filter(str.strip, text[:100_000].split("\n")), MOST_TITLES + 1)
    return any(line.split()[0] == "IN:" and ("OUT:" in line or "\t" not in line) for line in lines)


def _from_scan(text: str, path: Path) -> Iterator[Row]:
    started = False
    for number, line in _lines(text):
        match = SCAN_LINE.fullmatch(line)
        if not (match or started or "OUT:" in line):
            _note(path, number, line, TITLE)
            continue
        if not match or line.count(" OUT:") > 1 or " IN: " in line:
            raise InputError(f"{path}, line {number}: unlike SCAN's lines, this is not 'IN: ... OUT: ...'. Correct it.")
        started = True
        yield Row(number, [match[1].strip(), (match[2] or "").strip(), ""])


def _from_json(text: str, path: Path, wanted: Sequence[str], roles: int) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], Places] = {}
    for line, value in json_rows.values(text, path):
        where = f"{path}, line {line}"
        if isinstance(value, dict):
            record = json_rows.flattened(value)
            if (names := tuple(record)) not in layouts:
                layouts[names] = columns.require(names, wanted, where, roles)
            cells, places = list(record.values()), layouts[names]
        elif isinstance(value, list):
            cells, places = value, _unnamed(len(value), wanted, where)
        else:
            raise InputError(f"{where}: this is a lone value. Give each line an object with a source and a target.")
        yield Row(line, [json_rows.as_text(cell, where) for cell in _pick(cells, places)])


def _from_table(text: str, path: Path, wanted: Sequence[str], roles: int) -> Iterator[Row]:
    separator, rows = split_rows(text, path)
    between = SEPARATORS.get(separator, f"'{separator}'")
    if found := _header(rows, path, wanted, roles):
        index, places = found
        header = rows[index].cells
        body, width = [row for row in rows[index + 1 :] if row.cells != header], len(header)
    else:
        titles = next((index for index, row in enumerate(rows[: MOST_TITLES + 1]) if any(row.cells[1:])), 0)
        for line, cells in rows[:titles]:
            _note(path, line, cells[0], TITLE)
        body = rows[titles:]
        width = max(Counter(len(row.cells) for row in body).most_common(1), default=(0, 0))[0]
        if width > 2 and not wanted and _is_numbered(body):
            raise InputError(
                f"{path}, line {body[0].line}: the first column counts the rows, and there is no header. Say which "
                'columns are the source and the target, as in data.columns = "2, 3".'
            )
    for line, cells in body:
        where = f"{path}, line {line}"
        if len(cells) < roles:
            raise InputError(
                f"{where}: the row has no {between}. Each row needs a source and a target, with a tab, a comma or a "
                "semicolon between them."
            )
        # With no header to count by, a row that is short of commas may be the only one that was split rightly.
        if any(cells[width:]) or (len(cells) < width and any(cells[1:]) and not found and separator != "\t"):
            raise InputError(
                f"{where}: the row has {len(cells)} cells, but the table has {width} columns. Put quotes round any "
                f"cell that holds a {between}, and give every row the same columns."
            )
        if not found:
            places = _unnamed(4 if any(cells[3:]) else 3, wanted, where)
        yield Row(line, _pick(cells, places))


def _header(rows: Sequence[Row], path: Path, wanted: Sequence[str], roles: int) -> tuple[int, Places] | None:
    """The row that names the columns, and their places. A title may stand above it."""
    by_position = columns.positions(wanted)
    named = () if by_position else wanted
    first = next((row for row in rows if row.filled >= roles and not row.is_comment), None)
    fullest = 0
    for index, row in enumerate(rows[: MOST_TITLES + 1]):
        where = f"{path}, line {row.line}"
        if None not in (places := columns.match(row.cells, named, where))[:roles]:
            if row.filled <= fullest:
                if not named and {name_key(cell) for cell in _pick(row.cells, places[:roles])} != set(ROLES[:roles]):
                    raise InputError(
                        f"{where}: this row looks like a header, but a row above it is as full. If it is one, name "
                        "its columns source and target; if not, move it further down."
                    )
                for line, cells in rows[:index]:
                    _note(path, line, " ".join(cells), "stands above the header, so it was taken for a title")
            return index, by_position or columns.require(row.cells, named, where, roles)
        fullest = max(fullest, 0 if row.is_comment or row.filled == 1 else row.filled)
    if first and not by_position and (named or {name_key(cell) for cell in first.cells} & set(ROLES[:2])):
        places = columns.require(first.cells, named, f"{path}, line {first.line}", roles)
        if (index := rows.index(first)) > MOST_TITLES:
            raise InputError(f"{path}, line {first.line}: {index} rows stand above this header. Remove them.")
        return index, places
    return None


def _is_numbered(rows: Sequence[Row]) -> bool:
    return len(rows) > 1 and any(
        all(row.cells[0] == str(number) for number, row in enumerate(rows, start)) for start in (0, 1)
    )


def _unnamed(width: int, wanted: Sequence[str], where: str) -> Places:
    if places := columns.positions(wanted):
        return places
    if wanted:
        raise InputError(f'{where}: the row has no names. Give data.columns as positions, such as "1, 2".')
    if width > 3:
        raise InputError(
            f"{where}: there are more than three columns. Add a header row that names the source and the target, or "
            'choose them with data.columns, such as "2, 3".'
        )
    return [0, 1, 2]


def _pick(cells: Sequence[str], places: Places) -> list[str]:
    return [cells[place] if place is not None and place < len(cells) else "" for place in places]


def _note(path: Path | str, line: int, text: str, finding: str) -> None:
    logging.getLogger(__name__).warning(f"{path}, line {line}: '{text[:60]}' {finding}.")


def _check_first_rows(splits: Mapping[str, Sequence[Example]]) -> None:
    """A header with unfamiliar names shows as a first row in words that no other example uses."""
    files = {rows[0].file: rows for rows in splits.values()}
    for first, *rest in files.values():
        words = {*first.source.split(), *first.target.split()}
        if first.line > MOST_TITLES or not all(words.isdisjoint(f"{row.source} {row.target}".split()) for row in rest):
            continue
        others = [rows for file, rows in files.items() if file != first.file]
        shared = any(
            rows[0][:2] == first[:2] and [r[:2] for r in rows[1:2]] != [r[:2] for r in rest[:1]] for rows in others
        )
        if shared or (len(rest) >= MOST_TITLES and columns.match(first[:2], (), first.file) != [None] * 3):
            raise InputError(
                f"{first.file}, line {first.line}: the row '{first.source[:40]}', '{first.target[:40]}' looks like a "
                "header. If it is one, set data.columns to the names of its columns; if not, move it down."
            )
        if len(rest) >= MOST_TITLES:
            finding = (
                "is read as an example, though no other shares a word with it. If it is a header, set data.columns"
            )
            _note(first.file, first.line, f"{first.source} {first.target}", finding)
