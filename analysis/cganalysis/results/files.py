"""Reads results as tables of text: from delimited text, JSON, JSON Lines, data frames, or a file for each run."""

import ast
import json
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from cganalysis.io import json_rows
from cganalysis.io.errors import InputError
from cganalysis.io.tables import Table, parse_table
from cganalysis.io.text import read_text, tidy
from cganalysis.results import columns, run_names

Record = dict[str, str]


def read_file(path: Path, encoding: str, *, replicates: bool) -> Table:
    text = read_text(path, encoding, option="--encoding")
    if not json_rows.is_json(text, path):
        return _unpack_objects(parse_table(text, path, is_usual_name=columns.is_usual_name))
    rows = list(json_rows.parse_rows(text, path))
    runs = [value for _, value in rows]
    origins = [f"{path}, line {line}" for line, _ in rows]
    if len(runs) == 1 and isinstance(runs[0], dict):
        runs = _find_runs(runs[0], replicates)
        origins = [f"{path}, entry {number}" for number in range(1, len(runs) + 1)]
    for origin, run in zip(origins, runs, strict=True):
        if not isinstance(run, dict):
            raise InputError(f'{origin}: this is not a run. Give each an object, such as {{"seed": 1, "em": 0.5}}.')
    if not any(runs):
        raise InputError(f"{path} holds no runs. Give it an object for each.")
    return Table.from_records(path, [_flatten_to_text(run) for run in runs], origins)


def read_frame(frame: pd.DataFrame, name: str) -> Table:
    """Return a data frame as the file of that name that it would make, so that one set of rules reads both."""
    frame = frame.reset_index(drop=not any(frame.index.names))
    if frame.empty or frame.columns.duplicated().any():
        raise InputError(f"The {name} needs a row for each run, and each column's name only once.")
    cells = frame.astype(object).where(frame.notna(), "").to_numpy()
    rows = [[str(cell).strip() for cell in row] for row in cells]
    origins = [f"{name}, row {row}" for row in range(1, len(rows) + 1)]
    return _unpack_objects(Table(Path(name), ",", [str(column) for column in frame.columns], rows, origins))


def join_parts(tables: Sequence[Table], *, replicates: bool) -> list[Table]:
    """Join the files that are parts of one table: each holds one run, or each holds the seed that its path names."""
    if len(tables) > 1 and run_names.all_have(run_names.SEED, _split_paths(tables)[1]):
        return [_join(tables, replicates)]
    single_runs = [table for table in tables if len(table.rows) == 1]
    if len(single_runs) > 1:
        return [*(table for table in tables if len(table.rows) > 1), _join(single_runs, replicates)]
    return list(tables)


def parse_literal(cell: str) -> Any:
    """Read an object or a list as Python or JSON writes it, with its numbers as text. Return None for other text."""
    try:
        return _evaluate(ast.parse(cell, mode="eval").body) if cell.startswith(("{", "[")) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _split_paths(tables: Sequence[Table]) -> tuple[Path, list[tuple[str, ...]]]:
    """Return the folder that holds all the files, and each one's folders and stem within it."""
    paths = [table.path.absolute() for table in tables]
    common = next(folder for folder in paths[0].parents if all(path.is_relative_to(folder) for path in paths))
    names = [(*path.parent.relative_to(common).parts, Path(path.name.removesuffix(".gz")).stem) for path in paths]
    return common, names


def _join(tables: Sequence[Table], replicates: bool) -> Table:
    """Return the files as one table. What their paths say of the runs becomes columns."""
    common, names = _split_paths(tables)
    seeds = _find_stated_seeds([table.to_records()[0] for table in tables])
    records, origins = [], []
    for table, from_path in zip(tables, run_names.describe_runs(names, seeds, replicates=replicates), strict=True):
        records += [from_path | record for record in table.to_records()]
        origins += table.origins if len(table.rows) > 1 else [str(table.path)]
    return Table.from_records(common, records, origins, tables[0].separator)


def _evaluate(node: ast.expr) -> Any:
    """Unlike `ast.literal_eval`, this takes the `nan` of a diverged run, and JSON's `true`."""
    match node:
        case ast.Dict(keys=keys, values=values):
            return {str(_evaluate(key)): _evaluate(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_evaluate(item) for item in items]
        case ast.Constant(value=str() | None as value):
            return value
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np")), args=[number]):  # As in np.float64(0.5).
            return _evaluate(number)
    return ast.unparse(node)


def _unpack_objects(table: Table) -> Table:
    """Give a column to each key of the cells that hold objects, as `summary` and `config` from W&B's API do."""
    if any(name.startswith("{") for name in table.names):
        raise InputError(f"{table.path}: a run was taken for the header. Give every column but the first a name.")
    packed = [name for index, name in enumerate(table.names) if all_start_with([row[index] for row in table.rows], "{")]
    if not packed or columns.is_from_cgjax(table.names):
        return table
    records = []
    for record in table.to_records():
        parsed = {name: parse_literal(record[name] or "{}") for name in packed}
        objects = {name: value for name, value in parsed.items() if isinstance(value, dict)}
        records.append(_flatten_to_text(record | objects))
    return Table.from_records(table.path, records, table.origins, table.separator)


def all_start_with(cells: Sequence[str], bracket: str) -> bool:
    """Whether some cell is filled, and each filled one starts with the bracket."""
    return {cell[0] for cell in cells if cell} == {bracket}


def _find_runs(document: dict[str, Any], replicates: bool) -> list[Any]:
    """Return the runs in a file's one object. Unless its shape shows several, it is itself one run."""
    values = list(document.values())
    scalars = {key: _format_cell(value) for key, value in document.items() if not isinstance(value, dict | list)}
    has_seed_and_score = _find_stated_seeds([scalars]) and any(map(columns.names_a_score, scalars))
    if not values or has_seed_and_score:  # Any lists are then that run's logs.
        return [document]
    lists = [value for value in values if isinstance(value, list) and value]
    lists_of_runs = [items for items in lists if all(isinstance(item, dict) for item in items)]
    if len(lists) == len(lists_of_runs) == 1:
        return lists_of_runs[0]
    if len(lists) == len(values) and not lists_of_runs:  # A list for each column.
        return [dict(zip(document, row, strict=True)) for row in zip_longest(*lists)]
    if len(lists_of_runs) == len(values):
        return _label_groups(document)
    if all(isinstance(value, dict) and value for value in values):
        return _find_runs_by_key(document, replicates)
    return [document]


def _find_runs_by_key(document: dict[str, dict[str, Any]], replicates: bool) -> list[Any]:
    """Return the runs of an object of objects. Its keys may name columns, groups of runs, runs, or one run's parts."""
    members = list(document.values())
    has_numbered_members = all(key.isdecimal() for member in members for key in member)
    if has_numbered_members and not all(map(str.isdecimal, document)):
        holds_objects = all(isinstance(value, dict) for member in members for value in member.values())
        if holds_objects and not {"summary", "config"} & document.keys():
            return _label_groups({key: _find_runs(member, replicates) for key, member in document.items()})
        rows = dict.fromkeys(row for column in members for row in column)  # As pandas writes by default.
        return [{name: column.get(row) for name, column in document.items()} for row in rows]

    seeds = _find_stated_seeds([_flatten_to_text(member) for member in members])
    groups = {key: _find_runs(member, replicates) for key, member in document.items()}
    have_same_keys = len(members) > 1 and all(member.keys() == members[0].keys() for member in members)
    has_lists = any(isinstance(value, list) for value in members[0].values())
    if all(len(runs) > 1 for runs in groups.values()) or (have_same_keys and has_lists and not seeds):
        return _label_groups(groups)

    names = [(key,) for key in document]
    patterns = (run_names.SEED, run_names.RUN, *run_names.NUMBERS)
    keys_number_runs = len(names) > 1 and any(run_names.all_have(pattern, names) for pattern in patterns)
    if seeds or keys_number_runs:
        from_keys = run_names.describe_runs(names, seeds, replicates=replicates)
        return [from_key | member for from_key, member in zip(from_keys, members, strict=True)]
    return [document]


def _label_groups(groups: Mapping[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Return the runs of every group, each with its group's name."""
    return [
        run | {"group": f"{name}/{run['group']}" if run.get("group") else name}
        for name, runs in groups.items()
        for run in runs
    ]


def _find_stated_seeds(records: Sequence[Record]) -> list[str] | None:
    """Return each record's seed, or None unless every one has a single seed."""
    seeds = [
        next((cell for name, cell in record.items() if columns.shorten_name(name) == "seed"), "") for record in records
    ]
    return seeds if all(seed and not seed.startswith("[") for seed in seeds) else None


def _flatten_to_text(run: Mapping[str, Any]) -> Record:
    return {key: _format_cell(value) for key, value in json_rows.flatten(run).items()}


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    return tidy(value) if isinstance(value, str) else json.dumps(value)
