"""Finds the rows of a file that is one JSON object: under one of its keys, or as a list for each column."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cganalysis.io import json_rows
from cgjax.data import columns, records
from cgjax.errors import InputError, suggest

Keys = tuple[str, ...]
"""The way to a value through nested objects."""
Values = list[tuple[int, Any]]
"""Each row's line and value."""


def unwrap(values: Values, text: str, path: Path, wanted: Sequence[str], roles: int, field: str | None) -> Values:
    """Return the rows in a file's only object. Any other file's `values` are its rows already."""
    if len(values) != 1 or not isinstance(whole := values[0][1], dict):
        return values
    members = dict(_walk(whole))
    if field:
        by_name = {".".join(keys): keys for keys, value in members.items() if keys and isinstance(value, list | dict)}
        if field not in by_name:
            raise InputError(f"{path} has no rows under '{field}', which data.field names. {suggest(field, by_name)}")
        return _rows(members, by_name[field], text, wanted, roles)
    is_row = _is_row(whole, wanted, roles)
    if is_row and path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
        return values
    found = dict.fromkeys(keys for keys, value in members.items() if _holds_rows(value, wanted, roles))
    tables = [keys for keys in found if not any(keys[:length] in found for length in range(len(keys)))]
    if is_row and not tables:
        return values
    # Rows whose columns have unusual names, or none.
    tables = tables or [keys for keys, value in members.items() if _is_list_of_rows(value)]
    if len(tables) > 1:
        names = [".".join(keys) for keys in tables]
        raise InputError(
            f"{path} has rows under several keys: {', '.join(names[:20])}. Choose with data.field: one key for all "
            f'your files, as in "{names[0]}", or one each for train, eval, dev and test: "{names[0]}, {names[1]}". '
            "For cgjax evaluate and predict, the flag is --field."
        )
    return _rows(members, tables[0], text, wanted, roles) if tables else values


def _walk(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield a value, and all that is nested in it through objects alone."""
    yield keys, value
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _walk(member, (*keys, key))


def _is_row(value: Any, wanted: Sequence[str], roles: int) -> bool:
    """Whether a value is an object with the columns of an example."""
    if not isinstance(value, dict):
        return False
    if not wanted and any(isinstance(value.get(key), list) for key in records.CHATS):
        return True
    try:
        return all(columns.match(list(json_rows.flatten(value)), wanted, "")[:roles])
    except InputError:  # It has too many of them, which reading it will say.
        return True


def _is_list_of_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict | list) for item in value)


def _holds_rows(value: Any, wanted: Sequence[str], roles: int) -> bool:
    """Whether a value is a list of examples, an object of them by their ids, or an object of their columns."""
    if isinstance(value, list):
        return bool(value) and _is_row(value[0], wanted, roles)
    if not isinstance(value, dict):
        return False
    if len(value) > 1 and all(_is_row(row, wanted, roles) for row in value.values()):
        return not all(_as_columns(row, wanted, roles) for row in value.values())  # Those are a table for each split.
    return bool(_as_columns(value, wanted, roles))


def _as_columns(table: Mapping[str, Any], wanted: Sequence[str], roles: int) -> dict[str, list[Any]]:
    """Return an object's columns if it has the examples', each a list or, as pandas writes, an object by row."""
    found: dict[str, Any] = {name: column for name, column in table.items() if isinstance(column, list | dict)}
    found = {name: column for name, column in found.items() if not records.is_chat(column)}
    if not _is_row(dict.fromkeys(found), wanted, roles):
        return {}
    first = max(found.values(), key=len)
    if isinstance(first, dict):
        by_row = {name: column for name, column in found.items() if isinstance(column, dict)}
        found = {name: [column.get(row) for row in first] for name, column in by_row.items()}
    found = {name: column for name, column in found.items() if isinstance(column, list) and len(column) == len(first)}
    return found if _is_row(dict.fromkeys(found), wanted, roles) else {}


def _rows(members: Mapping[Keys, Any], keys: Keys, text: str, wanted: Sequence[str], roles: int) -> Values:
    """Return the rows under these keys, each with its line."""
    table = members[keys]
    if isinstance(table, list):
        rows = table
        if isinstance(names := members.get((*keys[:-1], "columns")), list):  # As pandas writes with orient="split".
            rows = [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]
    elif by_name := _as_columns(table, wanted, roles):
        rows = [dict(zip(by_name, cells, strict=True)) for cells in zip(*by_name.values(), strict=True)]
        keys = (*keys, next(iter(by_name)))
    else:
        rows = list(table.values())
    return list(zip(json_rows.member_lines(text, keys), rows, strict=True))
