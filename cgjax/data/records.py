"""Rows with named or nested values, as JSON, Parquet and Arrow files hold them: plain, instruction or chat data."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from cganalysis.io import json_rows
from cganalysis.io.tables import Row
from cganalysis.io.text import MAX_BYTES, get_suffix, trim
from cgjax.data import columns
from cgjax.errors import InputError, suggest

COLUMNAR = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow"}
"""By a file's first bytes. The last is Arrow's stream format, which Hugging Face's datasets saves."""
CHATS = {"messages", "conversations", "conversation"}
ASSISTANTS = ("assistant", "gpt", "model", "bot")
SPEAKER_KEYS = {"role", "from"}
QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED.pattern}),?\s*)+\]")
"""A list of texts in a table's cell, as Python, JSON or NumPy writes it."""
Keys = tuple[str, ...]
"""The way to a value through nested objects."""


def read_rows(
    values: Iterable[tuple[int, Any]], path: Path, wanted: Sequence[str], needs_target: bool, target_lists: str | None
) -> Iterator[Row]:
    """Yield the source, target and category of each value, which comes with its line. Each reference gets a row."""
    places_by_names: dict[tuple[str, ...], columns.Places] = {}
    file = str(path)
    for line, value in values:
        where = f"{file}, line {line}"
        if isinstance(value, dict):
            may_be_chat = not wanted and not CHATS.isdisjoint(value)
            record = json_rows.flatten(_split_chat(value, where, needs_target) if may_be_chat else value)
            names = tuple(record)
            if names not in places_by_names:
                places_by_names[names] = columns.require(names, wanted, where, needs_target)
            cells, places = list(record.values()), places_by_names[names]
        elif isinstance(value, list):
            cells, places = value, columns.place_unnamed(len(value), wanted, where)
        else:
            raise InputError(f"{where}: this is a lone value. Give each line an object with a source and a target.")
        source, target, category = ([cells[index] for index in indices if index < len(cells)] for indices in places)
        references = read_targets(target, target_lists, where) if needs_target else [""]
        for reference in references:
            yield Row(line, [join_values(source, where), reference, join_values(category, where)])


def join_values(values: Iterable[Any], where: str) -> str:
    """Return the text of the columns that make up one role."""
    return " ".join(filter(None, (_format_cell(value, where) for value in values)))


def read_targets(values: Sequence[Any], target_lists: str | None, where: str) -> list[str]:
    """Return the right answers in the columns that make up a target. `target_lists` says what a list there means."""
    choices = [_list_choices(_unwrap_answers(value), target_lists, where) for value in values]
    return [join_values(chosen, where) for chosen in product(*choices)]


def _list_choices(value: Any, target_lists: str | None, where: str) -> list[Any]:
    """Return the values that one column of a target may take: several only if it is a list of references."""
    if not isinstance(value, list) or _is_list_of_objects(value):
        return [value]
    if target_lists == "references":
        return value
    if target_lists == "text":
        return [json.dumps(value, ensure_ascii=False, default=str)]
    if len(value) > 1 and not target_lists:
        raise _make_list_error(value, where)
    return [value]


def read_written_lists(table: Sequence[Row], path: Path, target_lists: str | None) -> Iterator[Row]:
    """Yield a table's rows. If every target is a written list of texts, `target_lists` says what that means."""
    if target_lists == "text" or not all(WRITTEN_LIST.fullmatch(row.cells[1]) for row in table):
        yield from table
        return
    for line, (source, target, category) in table:
        where = f"{path}, line {line}"
        try:
            items = [_unquote(quoted) for quoted in QUOTED.findall(target)]
        except (SyntaxError, ValueError):
            raise InputError(f"{where}: a backslash in the target's list cannot be read. Correct it.") from None
        if not target_lists:
            raise _make_list_error(items, where)
        for reference in read_targets([items], target_lists, where):
            yield Row(line, [source, reference, category])


def _unquote(text: str) -> str:
    """Read a string as Python writes it, or as JSON does, which escapes some characters as two halves."""
    return str(ast.literal_eval(text)).encode("utf-16", "surrogatepass").decode("utf-16")


def _make_list_error(items: Sequence[Any], where: str) -> InputError:
    return InputError(
        f"{where}: the target is a list, {json.dumps(items[:3], ensure_ascii=False, default=str)[:80]}. If its items "
        "are the words of one answer, set data.target_lists = 'words'. If each is a right answer, set it to "
        "'references'. If the model is to write the brackets too, set it to 'text'. For cgjax evaluate, the flag is "
        "--target-lists."
    )


def _unwrap_answers(value: Any) -> Any:
    """Return the texts of objects that name no speaker, as SQuAD's answers: they are a list, and no chat."""
    if _is_chat(value) and all(map(SPEAKER_KEYS.isdisjoint, value)):
        return [_get_content(answer) for answer in value]
    return value


def _split_chat(record: dict[str, Any], where: str, needs_target: bool) -> dict[str, Any]:
    """Make a chat's last turn the target, and all the turns before it the source."""
    key = next((key for key in record if key in CHATS and _is_list_of_objects(record[key])), None)
    if key is None or ("source" in record and "target" in record):
        return record
    turns = record[key]
    if not _is_chat(turns):
        raise InputError(f"{where}: '{key}' is empty, or one of its turns has no content. Add it, or remove the row.")
    *before, last = turns
    if str(last.get("role", last.get("from"))).lower() in ASSISTANTS:
        return record | {"source": before, "target": [last]}
    if needs_target:
        raise InputError(f"{where}: the chat does not end with the assistant's turn. Add it, or remove the row.")
    return record | {"source": turns}


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Mapping) for item in value)


def _is_chat(value: Any) -> bool:
    """Whether a value is a list of turns."""
    return bool(value) and _is_list_of_objects(value) and all(_get_content(turn) is not None for turn in value)


def _get_content(turn: Mapping[str, Any]) -> Any:
    return next((turn[key] for key in ("content", "value", "text") if key in turn), None)


def _format_cell(value: Any, where: str) -> str:
    """Turn a value into a cell. A list of words or of a chat's turns is joined, and null is an empty cell."""
    if not isinstance(value, str):
        if value is None:
            return ""
        if isinstance(value, bool | int | float):
            return json.dumps(value)
        if _is_chat(value):
            return join_values(map(_get_content, value), where)
        if not (isinstance(value, list) and all(type(word) in (str, int) for word in value)):
            raise InputError(f"{where}: a value is neither text nor a list of words. Choose others with data.columns.")
        value = " ".join(map(str, value))
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise InputError(f"{where}: a \\u escape is only half of a character. Correct it or remove it.")
    return trim(value.replace("\r\n", "\n").replace("\r", "\n"))


def find_columnar_format(start: bytes) -> str | None:
    """Return `Parquet` or `Arrow` if a file with these first bytes is one."""
    return next((kind for magic, kind in COLUMNAR.items() if start.startswith(magic)), None)


def parse_columnar(content: bytes, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each row of a Parquet or Arrow file, with its number from 1."""
    import pyarrow as pa
    from pyarrow import parquet

    kind = find_columnar_format(content)
    size = rows_read = 0
    try:
        if kind == "Parquet":
            batches = parquet.ParquetFile(pa.BufferReader(content)).iter_batches(1024)
        elif content.startswith(b"ARROW1"):
            file = pa.ipc.open_file(content)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(content)
        for batch in batches:
            size += batch.nbytes
            if size > MAX_BYTES:
                raise InputError(f"{path} holds more than 1 GiB of data, which is the limit. Use a sample of its rows.")
            yield from enumerate(batch.to_pylist(), start=rows_read + 1)
            rows_read += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is a damaged {kind} file ({error}). Replace it with a whole copy.") from None


def parse_json(
    text: str, path: Path, wanted: Sequence[str], needs_target: bool, field: str | None
) -> list[tuple[int, Any]]:
    """Return the line and the value of each row. A file that is one object may hold them under one of its keys."""
    values = list(json_rows.parse_rows(text, path))
    if len(values) != 1 or not isinstance(values[0][1], dict):
        return values
    document = _Document(values[0][1], wanted, needs_target)
    keys = document.find_field(field, path) if field else document.find_rows(path)
    return values if keys is None else document.read_rows(keys, text)


class _Document:
    """A file's only JSON object, and the search for the examples in it."""

    def __init__(self, root: dict[str, Any], wanted: Sequence[str], needs_target: bool) -> None:
        self._members = dict(_walk(root))
        self._wanted = wanted
        self._needs_target = needs_target

    def find_field(self, field: str, path: Path) -> Keys:
        named = {
            ".".join(keys): keys for keys, value in self._members.items() if keys and isinstance(value, list | dict)
        }
        if field not in named:
            raise InputError(f"{path} has no rows under '{field}', which data.field names. {suggest(field, named)}")
        return named[field]

    def find_rows(self, path: Path) -> Keys | None:
        """Return the keys under which the rows are, or None if the object is itself the only row."""
        is_row = self._is_row(self._members[()])
        if is_row and get_suffix(path) in (".jsonl", ".ndjson"):
            return None
        holding = dict.fromkeys(keys for keys, value in self._members.items() if self._holds_rows(value))
        tables = [keys for keys in holding if not any(keys[:depth] in holding for depth in range(len(keys)))]
        if not tables and not is_row:  # The rows may have unusual names, or none.
            tables = [keys for keys, value in self._members.items() if _is_list_of_rows(value)]
        if len(tables) > 1:
            names = [".".join(keys) for keys in tables]
            raise InputError(
                f"{path} has rows under several keys: {', '.join(names[:20])}. Choose with data.field: one key for all "
                f'your files, as in "{names[0]}", or one each for train, eval, dev and test: "{names[0]}, {names[1]}". '
                "For cgjax evaluate and predict, the flag is --field."
            )
        return tables[0] if tables else None

    def read_rows(self, keys: Keys, text: str) -> list[tuple[int, Any]]:
        """Return the rows under these keys, each with its line in the file's `text`."""
        table = self._members[keys]
        by_name = self._find_columns(table) if isinstance(table, dict) else {}
        if by_name:
            rows: list[Any] = [dict(zip(by_name, row, strict=True)) for row in zip(*by_name.values(), strict=True)]
            keys = (*keys, next(iter(by_name)))
        elif isinstance(table, dict):
            rows = list(table.values())
        else:
            rows = table
            names = self._members.get((*keys[:-1], "columns"))  # As pandas writes with orient="split".
            if isinstance(names, list):
                rows = [dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows]
        return list(zip(json_rows.find_member_lines(text, keys), rows, strict=True))

    def _is_row(self, value: Any) -> bool:
        """Whether a value is an object with the columns of an example."""
        if not isinstance(value, dict):
            return False
        if not self._wanted and any(isinstance(value.get(key), list) for key in CHATS):
            return True
        return columns.has_roles(list(json_rows.flatten(value)), self._wanted, self._needs_target)

    def _holds_rows(self, value: Any) -> bool:
        """Whether a value is a list of examples, an object of them by their ids, or an object of their columns."""
        if isinstance(value, list):
            return bool(value) and self._is_row(value[0])
        if not isinstance(value, dict):
            return False
        if len(value) > 1 and all(map(self._is_row, value.values())):
            has_a_table_for_each_split = all(map(self._find_columns, value.values()))
            return not has_a_table_for_each_split
        return bool(self._find_columns(value))

    def _find_columns(self, table: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Return an object's columns if it has the examples', each a list or, as pandas writes, an object by row."""
        found: dict[str, Any] = {
            name: column for name, column in table.items() if isinstance(column, list | dict) and not _is_chat(column)
        }
        if not self._is_row(dict.fromkeys(found)):
            return {}
        longest = max(found.values(), key=len)
        if isinstance(longest, dict):
            by_row = {name: column for name, column in found.items() if isinstance(column, dict)}
            found = {name: [column.get(row) for row in longest] for name, column in by_row.items()}
        whole = {name: cells for name, cells in found.items() if isinstance(cells, list) and len(cells) == len(longest)}
        return whole if self._is_row(dict.fromkeys(whole)) else {}


def _walk(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield a value, and all that is nested in it through objects alone."""
    yield keys, value
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _walk(member, (*keys, key))


def _is_list_of_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict | list) for item in value)
