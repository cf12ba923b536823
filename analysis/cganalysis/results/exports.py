"""Other trainers' files as tables with a row a run: delimited text, JSON, JSON Lines, or a file for each run."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cganalysis.io import json_rows
from cganalysis.io.delimited import Row, tidy
from cganalysis.io.errors import InputError
from cganalysis.io.sheet import Sheet, read_sheet
from cganalysis.io.text import read_text
from cganalysis.results import columns

Record = dict[str, str]
SEED_IN_NAME = re.compile(r"(?<![a-z])seed[\s_=-]*(\d+)", re.I)
COUNT_IN_NAME = re.compile(r"(?<![a-z])(?:run|trial|rep|s)[\s_=-]*(\d+)(?!\d)|^(\d+)$", re.I)


def of_frame(frame: pd.DataFrame, name: str) -> Sheet:
    """Return a data frame as the file of that name that it would make, so that one set of rules reads both."""
    table = frame.reset_index(drop=not any(frame.index.names))
    if table.empty or table.columns.duplicated().any():
        raise InputError(f"The {name} needs a row for each run, and each column's name only once.")
    texts = table.astype(object).where(table.notna(), "").map(lambda cell: str(cell).strip()).rename(columns=str)
    records: Any = texts.to_dict("records")
    return _sheet(Path(name), ",", records, [f"{name}, row {row}" for row in range(1, len(table) + 1)])


def read_table(path: Path, encoding: str) -> Sheet:
    text = read_text(path, encoding, option="--encoding")
    if not json_rows.is_json(text, path):
        return read_sheet(path, encoding, totals=True)
    values = list(json_rows.values(text, path))
    found = [(f"{path}, line {line}", value) for line, value in values]
    if len(values) == 1 and isinstance(values[0][1], dict):
        found = [(f"{path}, entry {number}", run) for number, run in enumerate(_runs_in(values[0][1]), start=1)]
    for origin, value in found:
        if not isinstance(value, dict):
            raise InputError(f'{origin}: this is not a run. Give each an object, such as {{"seed": 1, "em": 0.5}}.')
    if not any(value for _, value in found):
        raise InputError(f"{path} holds no runs. Give it an object for each.")
    records = [{key: _text(value) for key, value in json_rows.flattened(run).items()} for _, run in found]
    return _sheet(path, ",", records, [origin for origin, _ in found])


def _runs_in(whole: dict[str, Any]) -> list[Any]:
    """Return the runs in a file's one object. Unless its shape shows several, it is itself one run."""
    values = list(whole.values())
    lists = [value for value in values if isinstance(value, list) and value]
    if len(lists) == 1 and all(isinstance(item, dict) for item in lists[0]):
        return lists[0]
    if values and len(lists) == len(values) and len({*map(len, lists)}) == 1:  # A list for each column.
        return [dict(zip(whole, row, strict=True)) for row in zip(*lists, strict=True)]
    if not (values and all(isinstance(value, dict) and value for value in values)):
        return [whole]
    if all(key.isdecimal() for value in values for key in value) and not all(map(str.isdecimal, whole)):  # By pandas.
        rows = dict.fromkeys(key for value in values for key in value)
        return [{name: value.get(row) for name, value in whole.items()} for row in rows]
    seeded = all("seed" in map(columns.short_name, json_rows.flattened(value)) for value in values)
    if seeded or any(re.search(r"\d", key) and len(whole) > 1 for key in whole):
        described = _from_names([(key,) for key in whole], seeded)
        if seeded or all("seed" in each for each in described):
            return [each | value for each, value in zip(described, values, strict=True)]
    return [whole]


def joined_runs(sheets: Sequence[Sheet]) -> Sheet:
    """Join files of one run each. What their paths say of a run's seed and its cell becomes columns."""
    seeded = all("seed" in map(columns.short_name, sheet.names) for sheet in sheets)
    places = [sheet.path.absolute() for sheet in sheets]
    common = next(folder for folder in places[0].parents if all(place.is_relative_to(folder) for place in places))
    names = [(*place.parent.relative_to(common).parts, Path(place.name.removesuffix(".gz")).stem) for place in places]
    records = [
        described | dict(zip(sheet.names, sheet.rows[0].cells, strict=True))
        for sheet, described in zip(sheets, _from_names(names, seeded), strict=True)
    ]
    return _sheet(common, sheets[0].separator, records, [str(sheet.path) for sheet in sheets])


def _from_names(names: Sequence[Sequence[str]], seeded: bool) -> list[Record]:
    """Return each run's `seed`, unless it has one, and its `group`: what else sets its name apart from the others."""
    pattern = next(
        (each for each in (SEED_IN_NAME, COUNT_IN_NAME) if all(any(map(each.search, n)) for n in names)), None
    )
    if not pattern and all(re.fullmatch(r"\d+[_-].*", name[-1]) for name in names):
        pattern = re.compile(r"^(\d+)(?=[_-])")
    seeds, rests = [], []
    for parts in names:
        found = [match for part in parts if pattern and (match := pattern.search(part))]
        seeds.append({"seed": found[-1][found[-1].lastindex or 0]} if found and not seeded else {})
        rests.append([part.replace(found[-1][0], "") if found and part == found[-1].string else part for part in parts])
    if seeded:  # A name that no two files share is a run's, and not a cell's.
        unnumbered = [[*rest[:-1], re.sub(r"\d+(?=\D*$)", "", rest[-1])] for rest in rests]
        folders = [rest[:-1] for rest in rests]
        rests = next((each for each in (rests, unnumbered) if len({*map(tuple, each)}) < len(each)), folders)
    shared = set.intersection(*map(set, rests))
    groups = ["/".join(filter(None, (part.strip(" _-.") for part in rest if part not in shared))) for rest in rests]
    return [
        seed | ({"group": group or "unnamed"} if any(groups) else {}) for seed, group in zip(seeds, groups, strict=True)
    ]


def _text(value: Any) -> str:
    return "" if value is None else tidy(value) if isinstance(value, str) else json.dumps(value)


def _sheet(path: Path, separator: str, records: Sequence[Mapping[str, str]], origins: list[str]) -> Sheet:
    names = list(dict.fromkeys(name for record in records for name in record))
    rows = [Row(number, [record.get(name, "") for name in names]) for number, record in enumerate(records, start=1)]
    return Sheet(path, separator, names, rows, origins)
