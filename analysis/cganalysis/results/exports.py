"""Other trainers' files as tables: delimited text, JSON, JSON Lines, data frames, or a file for each run."""

import ast
import json
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from cganalysis.io import json_rows
from cganalysis.io.delimited import Row
from cganalysis.io.errors import InputError
from cganalysis.io.sheet import Sheet, read_sheet
from cganalysis.io.text import read_text, tidy
from cganalysis.results import columns, run_names

Record = dict[str, str]


def of_frame(frame: pd.DataFrame, name: str) -> Sheet:
    """Return a data frame as the file of that name that it would make, so that one set of rules reads both."""
    table = frame.reset_index(drop=not any(frame.index.names))
    if table.empty or table.columns.duplicated().any():
        raise InputError(f"The {name} needs a row for each run, and each column's name only once.")
    texts = table.astype(object).where(table.notna(), "").map(lambda cell: str(cell).strip()).rename(columns=str)
    records: Any = texts.to_dict("records")
    origins = [f"{name}, row {row}" for row in range(1, len(table) + 1)]
    return _unpack_objects(make_sheet(Path(name), ",", records, origins))


def read_table(path: Path, encoding: str, *, replicates: bool) -> Sheet:
    text = read_text(path, encoding, option="--encoding")
    if not json_rows.is_json(text, path):
        return _unpack_objects(read_sheet(path, encoding, totals=True))
    values = list(json_rows.values(text, path))
    found = [(f"{path}, line {line}", value) for line, value in values]
    if len(values) == 1 and isinstance(values[0][1], dict):
        runs = _runs_in(values[0][1], replicates)
        found = [(f"{path}, entry {number}", run) for number, run in enumerate(runs, start=1)]
    for origin, value in found:
        if not isinstance(value, dict):
            raise InputError(f'{origin}: this is not a run. Give each an object, such as {{"seed": 1, "em": 0.5}}.')
    if not any(value for _, value in found):
        raise InputError(f"{path} holds no runs. Give it an object for each.")
    return make_sheet(path, ",", [_record(run) for _, run in found], [origin for origin, _ in found])


def join_parts(sheets: Sequence[Sheet], *, replicates: bool) -> list[Sheet]:
    """Join the files that are parts of one table: each holds one run, or each holds the seed that its path names."""
    if len(sheets) > 1 and run_names.all_have(run_names.SEED, _relative_names(sheets)[1]):
        return [_join(sheets, replicates)]
    if len(lone := [sheet for sheet in sheets if len(sheet.rows) == 1]) > 1:
        return [*(sheet for sheet in sheets if len(sheet.rows) > 1), _join(lone, replicates)]
    return list(sheets)


def _relative_names(sheets: Sequence[Sheet]) -> tuple[Path, list[tuple[str, ...]]]:
    """Return the folder that holds all the files, and each one's folders and stem within it."""
    places = [sheet.path.absolute() for sheet in sheets]
    common = next(folder for folder in places[0].parents if all(place.is_relative_to(folder) for place in places))
    return common, [(*at.parent.relative_to(common).parts, Path(at.name.removesuffix(".gz")).stem) for at in places]


def _join(sheets: Sequence[Sheet], replicates: bool) -> Sheet:
    """Return the files as one table. What their paths say of the runs becomes columns."""
    common, names = _relative_names(sheets)
    tables = [records_of(sheet) for sheet in sheets]
    described = run_names.describe_runs(names, _stated_seeds([table[0] for table in tables]), replicates=replicates)
    records = [each | record for each, table in zip(described, tables, strict=True) for record in table]
    origins = [
        sheet.origin(row) if len(sheet.rows) > 1 else str(sheet.path)
        for sheet in sheets
        for row in range(len(sheet.rows))
    ]
    return make_sheet(common, sheets[0].separator, records, origins)


def make_sheet(path: Path, separator: str, records: Sequence[Mapping[str, str]], origins: list[str]) -> Sheet:
    names = list(dict.fromkeys(name for record in records for name in record))
    rows = [Row(number, [record.get(name, "") for name in names]) for number, record in enumerate(records, start=1)]
    return Sheet(path, separator, names, rows, origins)


def records_of(sheet: Sheet) -> list[Record]:
    return [dict(zip(sheet.names, row.cells, strict=True)) for row in sheet.rows]


def parse_literal(cell: str) -> Any:
    """Read an object or a list as Python or JSON writes it, with its numbers as text. Return None for other text."""
    try:
        return _literal(ast.parse(cell, mode="eval").body) if cell.startswith(("{", "[")) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _literal(node: ast.expr) -> Any:
    """Unlike `ast.literal_eval`, this takes the `nan` of a diverged run, and JSON's `true`."""
    match node:
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Constant(value=str() | None as value):
            return value
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")), args=[number]):  # As in np.float64(0.5).
            return _literal(number)
    return ast.unparse(node)


def _unpack_objects(sheet: Sheet) -> Sheet:
    """Give a column to each key of the cells that hold objects, as `summary` and `config` from W&B's API do."""
    packed = [
        name
        for place, name in enumerate(sheet.names)
        if {row.cells[place][:1] for row in sheet.rows} - {""} == {"{"} and not columns.is_ours(sheet.names)
    ]
    if any(name.startswith("{") for name in sheet.names):
        raise InputError(f"{sheet.path}: a run was taken for the header. Give every column but the first a name.")
    if not packed:
        return sheet
    records = []
    for record in records_of(sheet):
        objects = {name: parse_literal(record[name] or "{}") for name in packed}
        records.append(_record(record | {name: found for name, found in objects.items() if isinstance(found, dict)}))
    return make_sheet(sheet.path, sheet.separator, records, [*map(sheet.origin, range(len(records)))])


def _runs_in(whole: dict[str, Any], replicates: bool) -> list[Any]:
    """Return the runs in a file's one object. Unless its shape shows several, it is itself one run."""
    values = list(whole.values())
    lists = [value for value in values if isinstance(value, list) and value]
    tables = [value for value in lists if all(isinstance(item, dict) for item in value)]
    single = {key: _text(value) for key, value in whole.items() if not isinstance(value, dict | list)}
    if not values or (_stated_seeds([single]) and any(map(columns.names_a_score, single))):  # Its lists are its logs.
        return [whole]
    if len(lists) == len(tables) == 1:
        return tables[0]
    if len(lists) == len(values) and not tables:  # A list for each column.
        return [dict(zip(whole, row, strict=True)) for row in zip_longest(*lists)]
    if len(tables) == len(values):
        return _grouped(whole)
    if not all(isinstance(value, dict) and value for value in values):
        return [whole]
    if all(key.isdecimal() for value in values for key in value) and not all(map(str.isdecimal, whole)):
        return _by_number(whole, replicates)
    seeds = _stated_seeds([_record(value) for value in values])
    groups = {key: _runs_in(value, replicates) for key, value in whole.items()}
    alike = len({frozenset(value) for value in values}) == 1 < len(values)
    has_lists = any(isinstance(each, list) for each in values[0].values())
    if all(len(runs) > 1 for runs in groups.values()) or (alike and has_lists and not seeds):
        return _grouped(groups)
    names = [(key,) for key in whole]
    numbered = any(run_names.all_have(each, names) for each in (run_names.SEED, run_names.RUN, *run_names.NUMBERS))
    if seeds or (numbered and len(names) > 1):
        described = run_names.describe_runs(names, seeds, replicates=replicates)
        return [each | value for each, value in zip(described, values, strict=True)]
    return [whole]


def _by_number(whole: dict[str, dict[str, Any]], replicates: bool) -> list[Any]:
    """Return the runs of an object whose inner keys are numbers: those of a method's runs, or of pandas's rows."""
    if all(isinstance(run, dict) for runs in whole.values() for run in runs.values()) and not (
        {"summary", "config"} & whole.keys()
    ):
        return _grouped({key: _runs_in(runs, replicates) for key, runs in whole.items()})
    rows = dict.fromkeys(row for column in whole.values() for row in column)
    return [{name: column.get(row) for name, column in whole.items()} for row in rows]


def _grouped(groups: Mapping[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Return the runs of every group, each with its group's name."""
    return [
        run | {"group": f"{name}/{run['group']}" if run.get("group") else name}
        for name, runs in groups.items()
        for run in runs
    ]


def _stated_seeds(records: Sequence[Record]) -> list[str] | None:
    """Return each record's seed, or None unless every one has a single seed."""
    seeds = [next((cell for name, cell in each.items() if columns.short_name(name) == "seed"), "") for each in records]
    return seeds if all(seed and not seed.startswith("[") for seed in seeds) else None


def _record(run: Mapping[str, Any]) -> Record:
    return {key: _text(value) for key, value in json_rows.flatten(run).items()}


def _text(value: Any) -> str:
    return "" if value is None else tidy(value) if isinstance(value, str) else json.dumps(value)
