"""The user's own data files: which format each has, and its examples."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cganalysis.io import json_rows
from cganalysis.io.tables import MAX_TITLES, Row, most_lines_have, note_title, sample_lines
from cganalysis.io.text import UTF8, open_bytes, read_bytes, read_text, tidy, trim
from cgjax.data import columns, parallel, records, tables, white_space
from cgjax.data.benchmark import SPLITS, Example
from cgjax.data.dataset import Dataset
from cgjax.data.settings import Data, listed
from cgjax.errors import InputError, suggest

SCAN_LINE = re.compile(r"IN:(.*?)(?: OUT:(.*))?")
TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson"}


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
        key = (path, tuple(own.field))
        if key not in by_file:
            by_file[key] = _read_examples(path, own, needs_target=True, is_scored=split != "train")
        splits[split] = by_file[key]
    if not reading.keeps_white_space:
        splits = white_space.collapse(splits)
    by_position = bool(columns.parse_positions(reading.columns))
    if by_position or not reading.columns:
        tables.check_no_unknown_header(splits, by_position=by_position)
    return splits


def read_sources(path: Path, wanted: Sequence[str] = (), encoding: str = UTF8, field: str = "") -> list[Example]:
    """Read inputs to predict from, which need no targets: a data file, or plain text with a source on each line."""
    reading = Reading(wanted, encoding, field=[field] if field else [])
    return _read_examples(path, reading, needs_target=False, is_scored=False)


def _read_examples(path: Path, reading: Reading, *, needs_target: bool, is_scored: bool) -> list[Example]:
    examples = []
    file = str(path)
    for line, (source, target, category) in _read_rows(path, reading, needs_target, is_scored):
        if not source or (needs_target and not target):
            raise InputError(
                f"{path}, line {line}: the row has an empty {'target' if source else 'source'}. Fill it in, or "
                "remove the row."
            )
        examples.append(Example(source, target, tidy(category) if category else "", file, line))
    if not examples and needs_target:
        raise InputError(f"{path} holds no examples. Give it rows of a source, a tab and a target.")
    if not examples:
        raise InputError(f"{path} holds no inputs. Give it one a line.")
    return examples


def _read_rows(path: Path, reading: Reading, needs_target: bool, is_scored: bool) -> Iterable[Row]:
    """Tell the file's format, and return each row's source, target and category."""
    _check_exists(path)
    with open_bytes(path) as file:
        is_columnar = bool(records.find_columnar_format(file.read(8)))
    if is_columnar:
        values = records.parse_columnar(read_bytes(path), path)
        return records.read_rows(values, path, reading.columns, needs_target, reading.target_lists)

    option = "data.encoding" if needs_target else "--encoding"
    text = read_text(path, reading.encoding, option=option)
    has_table_suffix = any(suffix.lower() in TABLE_SUFFIXES for suffix in path.suffixes)
    is_declared_table = bool(has_table_suffix or reading.columns or reading.separator)
    target_path = _find_targets(path, text, reading, is_declared_table) if needs_target else None
    if target_path:
        return parallel.pair_lines(text, read_text(target_path, reading.encoding, option=option), path, target_path)

    separator = reading.separator
    if not separator and json_rows.is_json(text, path):
        field = reading.field[0] if reading.field else None
        json_values = records.parse_json(text, path, reading.columns, needs_target, field)
        return records.read_rows(json_values, path, reading.columns, needs_target, reading.target_lists)
    if not separator and _is_scan(text):
        return _read_scan(text, path)

    if not is_declared_table and not needs_target:  # Its commas are those of sentences.
        if "\t" not in text:
            return (Row(number, [line, "", ""]) for number, line in _number_lines(text))
        separator = "\t"
    elif not is_declared_table and text.strip() and not tables.is_plainly_a_table(text):
        parallel.check_not_parallel(path, text, reading.encoding)
    rows = tables.read_rows(text, path, reading.columns, separator, needs_target=needs_target, is_scored=is_scored)
    return records.read_written_lists(rows, path, reading.target_lists) if needs_target else rows


def _check_exists(path: Path) -> None:
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*") if file.suffix in (path.suffix, ".gz")][:1000]
        hint = suggest(path.name, siblings) if siblings else "Paths in a grid file are relative to that file."
        raise InputError(f"The data file {path} does not exist. {hint}")


def _find_targets(path: Path, text: str, reading: Reading, is_declared_table: bool) -> Path | None:
    """Return the file that holds a target for each line of this one, if there is one."""
    has_tabs = most_lines_have(text, "\t")
    named = parallel.find_named_targets(path, reading.parallel) if reading.parallel else None
    if named and named.is_file():
        return named
    if is_declared_table:
        return None
    if named and not has_tabs:
        raise InputError(f"By data.parallel, the targets of {path} are in {named}, which does not exist. Add it.")
    return parallel.find_usual_targets(path, has_tabs)


def _number_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line that is not blank."""
    for number, line in enumerate(map(trim, text.split("\n")), start=1):
        if line:
            yield number, line


def _is_scan(text: str) -> bool:
    top = sample_lines(text)[: MAX_TITLES + 1]
    return any(line.split()[0] == "IN:" and ("OUT:" in line or "\t" not in line) for line in top)


def _read_scan(text: str, path: Path) -> Iterator[Row]:
    has_started = False
    for number, untidy_line in _number_lines(text):
        line = tidy(untidy_line)
        match = SCAN_LINE.fullmatch(line)
        if not (match or has_started or "OUT:" in line):
            note_title(path, number, line)
            continue
        if not match or line.count(" OUT:") > 1 or " IN: " in line:
            raise InputError(f"{path}, line {number}: unlike SCAN's lines, this is not 'IN: ... OUT: ...'. Correct it.")
        has_started = True
        yield Row(number, [match[1].strip(), (match[2] or "").strip(), ""])
