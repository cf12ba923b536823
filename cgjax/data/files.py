"""The user's own data files: which format each has, and its examples."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cganalysis.io import json_rows
from cganalysis.io.delimited import Row, tidy, verbatim
from cganalysis.io.text import UTF8, open_bytes, read_bytes, read_text
from cgjax.data import columns, records, tables, white_space
from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.data.settings import Data, listed
from cgjax.data.tables import MOST_TITLES, TITLE
from cgjax.errors import InputError, suggest

SCAN_LINE = re.compile(r"IN:(.*?)(?: OUT:(.*))?")
PARALLEL = {"src": ("tgt", "trg"), "source": ("target",), "in": ("out",), "input": ("output",), "encode": ("decode",)}
"""For a word in the name of a file of sources, the words that stand in its place in the targets' file."""
TABULAR = {".csv", ".tsv", ".json", ".jsonl", ".ndjson"}


class Reading(NamedTuple):
    """How to read a file."""

    columns: Sequence[str] = ()
    """The names or positions of the source, the target and perhaps the category."""
    encoding: str = UTF8
    separator: str | None = None
    keeps_white_space: bool = False
    target_lists: str | None = None

    @classmethod
    def of(cls, data: Data, keeps_white_space: bool) -> "Reading":
        columns = tuple(listed(data.columns))
        return cls(columns, data.encoding or UTF8, data.separator, keeps_white_space, data.target_lists)


def load(name: str, paths: Mapping[str, Path], reading: Reading) -> Dataset:
    by_path = {path: _examples(path, reading, roles=2) for path in dict.fromkeys(paths.values())}
    splits = {split: by_path[path] for split, path in paths.items()}
    if not reading.keeps_white_space:
        splits = white_space.reduced(splits)
    if not reading.columns or columns.positions(reading.columns):
        tables.check_first_rows(splits, by_position=bool(reading.columns))
    return Dataset(name, splits, np.arange(len(splits["train"])))


def read_sources(path: Path, wanted: Sequence[str] = (), encoding: str = UTF8) -> list[Example]:
    """Read inputs to predict from, which need no targets: a data file, or plain text with a source on each line."""
    return _examples(path, Reading(wanted, encoding), roles=1)


def _examples(path: Path, reading: Reading, roles: int) -> list[Example]:
    """The first `roles` of source and target must have text in every row."""
    examples, file = [], str(path)
    for line, (source, target, category) in _rows(path, reading, roles):
        if not source or (roles == 2 and not target):
            raise InputError(
                f"{path}, line {line}: the row has an empty {'target' if source else 'source'}. Fill it in, or "
                "remove the row."
            )
        examples.append(Example(source, target, category and tidy(category), file, line))
    if not examples and roles == 1:
        raise InputError(f"{path} holds no inputs. Give it one a line.")
    if not examples:
        raise InputError(f"{path} holds no examples. Give it rows of a source, a tab and a target.")
    return examples


def _rows(path: Path, reading: Reading, roles: int) -> Iterable[Row]:
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*") if file.suffix in (path.suffix, ".gz")][:1000]
        hint = suggest(path.name, siblings) if siblings else "Paths in a grid file are relative to that file."
        raise InputError(f"The data file {path} does not exist. {hint}")
    with open_bytes(path) as file:
        if records.columnar_format(file.read(8)):
            values = records.read_columnar(read_bytes(path), path)
            return records.rows(values, path, reading.columns, roles, reading.target_lists)
    option = "data.encoding" if roles == 2 else "--encoding"
    text, suffixes = read_text(path, reading.encoding, option=option), {suffix.lower() for suffix in path.suffixes}
    if reading.separator:
        return tables.rows(text, path, reading.columns, roles, reading.separator)
    if roles == 2 and not (reading.columns or suffixes & TABULAR) and (targets := _parallel_file(path, text)):
        return _from_parallel(text, read_text(targets, reading.encoding, option=option), path, targets)
    if json_rows.is_json(text, path):
        return records.rows(json_rows.values(text, path), path, reading.columns, roles, reading.target_lists)
    if _is_scan(text):
        return _from_scan(text, path)
    if roles == 1 and "\t" not in text and not suffixes & TABULAR:
        return (Row(number, [line, "", ""]) for number, line in _lines(text))
    return tables.rows(text, path, reading.columns, roles, None)


def _parallel_file(path: Path, text: str) -> Path | None:
    """Return the file that holds a target for each line of this one, if the names say that there is one."""
    words = re.split(r"([._-])", path.name)

    def renamed(place: int, word: str) -> Path:
        cased = word.upper() if words[place].isupper() else word
        return path.with_name("".join([*words[:place], cased, *words[place + 1 :]]))

    for place, word in reversed(list(enumerate(map(str.lower, words)))):
        for other in (renamed(place, target) for target in PARALLEL.get(word, ())):
            # `in.txt` and `out.txt` may as well be two tables.
            if other.is_file() and (word in ("src", "source") or "\t" not in text):
                return other
        for other in (renamed(place, source) for source, targets in PARALLEL.items() if word in targets):
            if other.is_file() and "\t" not in text:
                raise InputError(f"{path} holds the targets for the lines of {other.name}. Name that file instead.")
        if word in ("src", "source") and words[place - 1] == "." and place and "\t" not in text:
            wanted = renamed(place, PARALLEL[word][0]).name
            raise InputError(f"{path} is named as a file of sources, but there is no {wanted} beside it. Add that.")
    return None


def _from_parallel(sources: str, targets: str, path: Path, other: Path) -> Iterator[Row]:
    lines = [[*map(verbatim, text.rstrip().split("\n"))] for text in (sources, targets)]
    if len(lines[0]) != len(lines[1]):
        raise InputError(
            f"{path} has {len(lines[0]):,} lines, but {other.name} has {len(lines[1]):,}. Make the lines pair up."
        )
    return (Row(number, [*pair, ""]) for number, pair in enumerate(zip(*lines, strict=True), start=1) if any(pair))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(map(verbatim, text.split("\n")), start=1) if line)


def _is_scan(text: str) -> bool:
    lines = islice(filter(str.strip, text[:100_000].split("\n")), MOST_TITLES + 1)
    return any(line.split()[0] == "IN:" and ("OUT:" in line or "\t" not in line) for line in lines)


def _from_scan(text: str, path: Path) -> Iterator[Row]:
    started = False
    for number, line in _lines(text):
        match = SCAN_LINE.fullmatch(line := tidy(line))
        if not (match or started or "OUT:" in line):
            tables.note(path, number, line, TITLE)
            continue
        if not match or line.count(" OUT:") > 1 or " IN: " in line:
            raise InputError(f"{path}, line {number}: unlike SCAN's lines, this is not 'IN: ... OUT: ...'. Correct it.")
        started = True
        yield Row(number, [match[1].strip(), (match[2] or "").strip(), ""])
