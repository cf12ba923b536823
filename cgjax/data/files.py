"""The user's own data files: which format each has, and its examples."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cganalysis.io import json_rows
from cganalysis.io.delimited import Row
from cganalysis.io.text import UTF8, open_bytes, read_bytes, read_text, tidy, trim
from cgjax.data import columns, parallel, records, tables, white_space, wrapped
from cgjax.data.benchmark import SPLITS, Example
from cgjax.data.dataset import Dataset
from cgjax.data.settings import Data, listed
from cgjax.data.tables import MAX_TITLES, TITLE
from cgjax.errors import InputError, suggest

SCAN_LINE = re.compile(r"IN:(.*?)(?: OUT:(.*))?")
TABULAR = {".csv", ".tsv", ".json", ".jsonl", ".ndjson"}


class Reading(NamedTuple):
    """How to read a file. But for `keeps_white_space`, these are the keys of `[data]` that have their names."""

    columns: Sequence[str] = ()
    encoding: str = UTF8
    separator: str | None = None
    keeps_white_space: bool = False
    target_lists: str | None = None
    parallel: Sequence[str] = ()
    field: Sequence[str] = ()

    @classmethod
    def of(cls, data: Data, keeps_white_space: bool) -> "Reading":
        return cls(
            columns=tuple(listed(data.columns)),
            encoding=data.encoding or UTF8,
            separator=data.separator,
            keeps_white_space=keeps_white_space,
            target_lists=data.target_lists,
            parallel=tuple(listed(data.parallel)),
            field=tuple(listed(data.field)),
        )

    def for_split(self, split: str) -> "Reading":
        """Return the reading with only this split's `field`. Further evaluation sets have the main one's."""
        if len(self.field) < 2:
            return self
        place = SPLITS.index(split if split in SPLITS else "gen")
        return self._replace(field=self.field[place : place + 1])


def load(name: str, paths: Mapping[str, Path], reading: Reading) -> Dataset:
    splits = read_splits(paths, reading)
    return Dataset(name, splits, np.arange(len(splits["train"])))


def read_splits(paths: Mapping[str, Path], reading: Reading) -> dict[str, list[Example]]:
    """Return the examples of each split's file. A file that several splits share is read once, for the first."""
    by_file: dict[tuple[Path, tuple[str, ...]], list[Example]] = {}
    splits = {}
    for split, path in paths.items():
        own = reading.for_split(split)
        if (key := (path, tuple(own.field))) not in by_file:
            by_file[key] = _examples(path, own, roles=2, is_scored=split != "train")
        splits[split] = by_file[key]
    if not reading.keeps_white_space:
        splits = white_space.collapse(splits)
    if not reading.columns or columns.positions(reading.columns):
        tables.check_first_rows(splits, by_position=bool(reading.columns))
    return splits


def read_sources(path: Path, wanted: Sequence[str] = (), encoding: str = UTF8, field: str = "") -> list[Example]:
    """Read inputs to predict from, which need no targets: a data file, or plain text with a source on each line."""
    return _examples(path, Reading(wanted, encoding, field=[field] if field else []), roles=1, is_scored=False)


def _examples(path: Path, reading: Reading, roles: int, is_scored: bool) -> list[Example]:
    """The first `roles` of source and target must have text in every row."""
    examples, file = [], str(path)
    for line, (source, target, category) in _rows(path, reading, roles, is_scored):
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


def _rows(path: Path, reading: Reading, roles: int, is_scored: bool) -> Iterable[Row]:
    """Tell the file's format, and return its rows."""
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*") if file.suffix in (path.suffix, ".gz")][:1000]
        hint = suggest(path.name, siblings) if siblings else "Paths in a grid file are relative to that file."
        raise InputError(f"The data file {path} does not exist. {hint}")
    with open_bytes(path) as file:
        if records.columnar_format(file.read(8)):
            values = records.read_columnar(read_bytes(path), path)
            return records.rows(values, path, reading.columns, roles, reading.target_lists)
    option = "data.encoding" if roles == 2 else "--encoding"
    text = read_text(path, reading.encoding, option=option)
    has_table_name = not TABULAR.isdisjoint(suffix.lower() for suffix in path.suffixes)
    is_said_to_be_a_table = bool(has_table_name or reading.columns or reading.separator)
    if roles == 2 and (targets := _find_targets(path, text, reading, is_said_to_be_a_table)):
        return parallel.pair_lines(text, read_text(targets, reading.encoding, option=option), path, targets)
    separator = reading.separator
    if not separator and json_rows.is_json(text, path):
        field = reading.field[0] if reading.field else None
        rows = wrapped.unwrap(list(json_rows.values(text, path)), text, path, reading.columns, roles, field)
        return records.rows(rows, path, reading.columns, roles, reading.target_lists)
    if not separator and _is_scan(text):
        return _from_scan(text, path)
    if roles == 1 and not is_said_to_be_a_table:  # Its commas are those of sentences.
        if "\t" not in text:
            return (Row(number, [line, "", ""]) for number, line in _lines(text))
        separator = "\t"
    elif not (is_said_to_be_a_table or tables.shows_its_columns(text)):
        parallel.check_is_table(path, text, reading.encoding)
    table = tables.rows(text, path, reading.columns, roles, separator, is_scored)
    return records.read_written_lists(table, path, reading.target_lists) if roles == 2 else table


def _find_targets(path: Path, text: str, reading: Reading, is_said_to_be_a_table: bool) -> Path | None:
    """Return the file that holds a target for each line of this one, if there is one."""
    if reading.parallel and (targets := parallel.find_named_targets(path, reading.parallel)):
        if targets.is_file():
            return targets
        if not (is_said_to_be_a_table or tables.is_tabbed(text)):
            raise InputError(f"By data.parallel, the targets of {path} are in {targets}, which does not exist. Add it.")
    return None if is_said_to_be_a_table else parallel.find_usual_targets(path, tables.is_tabbed(text))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(map(trim, text.split("\n")), start=1) if line)


def _is_scan(text: str) -> bool:
    lines = islice(filter(str.strip, text[:100_000].split("\n")), MAX_TITLES + 1)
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
