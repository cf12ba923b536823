"""Rows with named or nested values, as JSON, Parquet and Arrow files hold them: plain, instruction or chat data."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from cganalysis.io.delimited import Row
from cganalysis.io.json_rows import flatten
from cganalysis.io.text import MAX_BYTES, trim
from cgjax.data import columns
from cgjax.errors import InputError

COLUMNAR = {b"PAR1": "Parquet", b"ARROW1": "Arrow", b"\xff\xff\xff\xff": "Arrow"}
"""By a file's first bytes. The last is Arrow's stream format, which Hugging Face's datasets saves."""
CHATS = {"messages", "conversations", "conversation"}
ASSISTANTS = ("assistant", "gpt", "model", "bot")
SPEAKER_KEYS = {"role", "from"}
QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{QUOTED.pattern}),?\s*)+\]")
"""A list of texts in a table's cell, as Python, JSON or NumPy writes it."""


def rows(
    values: Iterable[tuple[int, Any]], path: Path, wanted: Sequence[str], roles: int, target_lists: str | None
) -> Iterator[Row]:
    """Yield the source, target and category of each value, which comes with its line. Each reference gets a row."""
    layouts: dict[tuple[str, ...], columns.Places] = {}
    file = str(path)
    for line, value in values:
        where = f"{file}, line {line}"
        if isinstance(value, dict):
            record = flatten(value if wanted or CHATS.isdisjoint(value) else _without_chat(value, where, roles))
            if (names := tuple(record)) not in layouts:
                layouts[names] = columns.require(names, wanted, where, roles)
            cells, places = list(record.values()), layouts[names]
        elif isinstance(value, list):
            cells, places = value, columns.unnamed(len(value), wanted, where)
        else:
            raise InputError(f"{where}: this is a lone value. Give each line an object with a source and a target.")
        source, target, category = ([cells[place] for place in own if place < len(cells)] for own in places)
        for reference in read_targets(target, target_lists, where) if roles == 2 else [""]:
            yield Row(line, [join_values(source, where), reference, join_values(category, where)])


def join_values(values: Iterable[Any], where: str) -> str:
    """Return the text of the columns that make up one role."""
    return " ".join(filter(None, (as_text(value, where) for value in values)))


def read_targets(values: Sequence[Any], target_lists: str | None, where: str) -> list[str]:
    """Return the right answers in the columns that make up a target. `target_lists` says what a list there means."""
    choices = []
    for value in map(_without_answer_objects, values):
        is_list = isinstance(value, list) and bool(value) and not _is_list_of_objects(value)
        if is_list and len(value) > 1 and not target_lists:
            raise _ambiguous_list(value, where)
        if is_list and target_lists == "text":
            choices.append([json.dumps(value, ensure_ascii=False, default=str)])
        else:
            choices.append(value if is_list and target_lists == "references" else [value])
    return [join_values(chosen, where) for chosen in product(*choices)]


def read_written_lists(table: Sequence[Row], path: Path, target_lists: str | None) -> Iterator[Row]:
    """Yield a table's rows. If every target is a written list of texts, `target_lists` says what that means."""
    if target_lists == "text" or not all(WRITTEN_LIST.fullmatch(row.cells[1]) for row in table):
        yield from table
        return
    for line, (source, target, category) in table:
        where = f"{path}, line {line}"
        try:
            items = [*map(_unquote, QUOTED.findall(target))]
        except (SyntaxError, ValueError):
            raise InputError(f"{where}: a backslash in the target's list cannot be read. Correct it.") from None
        if not target_lists:
            raise _ambiguous_list(items, where)
        for reference in read_targets([items], target_lists, where):
            yield Row(line, [source, reference, category])


def _unquote(text: str) -> str:
    """Read a string as Python writes it, or as JSON does, which escapes some characters as two halves."""
    return str(ast.literal_eval(text)).encode("utf-16", "surrogatepass").decode("utf-16")


def _ambiguous_list(items: Sequence[Any], where: str) -> InputError:
    return InputError(
        f"{where}: the target is a list, {json.dumps(items[:3], ensure_ascii=False, default=str)[:80]}. If its items "
        "are the words of one answer, set data.target_lists = 'words'. If each is a right answer, set it to "
        "'references'. If the model is to write the brackets too, set it to 'text'. For cgjax evaluate, the flag is "
        "--target-lists."
    )


def _without_answer_objects(value: Any) -> Any:
    """Return the texts of objects that name no speaker, as SQuAD's answers: they are a list, and no chat."""
    if is_chat(value) and all(map(SPEAKER_KEYS.isdisjoint, value)):
        return [*map(_said, value)]
    return value


def _without_chat(record: dict[str, Any], where: str, roles: int) -> dict[str, Any]:
    """Make a chat's last turn the target, and all the turns before it the source."""
    key = next((key for key in record if key in CHATS and _is_list_of_objects(record[key])), None)
    if key is None or ("source" in record and "target" in record):
        return record
    if not is_chat(turns := record[key]):
        raise InputError(f"{where}: '{key}' is empty, or one of its turns has no content. Add it, or remove the row.")
    *before, last = turns
    if str(last.get("role", last.get("from"))).lower() in ASSISTANTS:
        return record | {"source": before, "target": [last]}
    if roles == 2:
        raise InputError(f"{where}: the chat does not end with the assistant's turn. Add it, or remove the row.")
    return record | {"source": turns}


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Mapping) for item in value)


def is_chat(value: Any) -> bool:
    """Whether a value is a list of turns."""
    return bool(value) and _is_list_of_objects(value) and all(_said(turn) is not None for turn in value)


def _said(turn: Mapping[str, Any]) -> Any:
    return next((turn[key] for key in ("content", "value", "text") if key in turn), None)


def as_text(value: Any, where: str) -> str:
    """Turn a value into a cell. A list of words or of a chat's turns is joined, and null is an empty cell."""
    if not isinstance(value, str):
        if is_chat(value):
            return " ".join(filter(None, (as_text(_said(turn), where) for turn in value)))
        if isinstance(value, list) and all(type(word) in (str, int) for word in value):
            value = " ".join(map(str, value))
        elif value is None or isinstance(value, bool | int | float):
            return "" if value is None else json.dumps(value)
        else:
            raise InputError(f"{where}: a value is neither text nor a list of words. Choose others with data.columns.")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise InputError(f"{where}: a \\u escape is only half of a character. Correct it or remove it.")
    return trim(value.replace("\r\n", "\n").replace("\r", "\n"))


def columnar_format(start: bytes) -> str | None:
    """Return `Parquet` or `Arrow` if a file with these first bytes is one."""
    return next((kind for magic, kind in COLUMNAR.items() if start.startswith(magic)), None)


def read_columnar(content: bytes, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each row of a Parquet or Arrow file, with its number from 1."""
    import pyarrow as pa
    from pyarrow import parquet

    kind, size, number = columnar_format(content), 0, 0
    try:
        if kind == "Parquet":
            batches = parquet.ParquetFile(pa.BufferReader(content)).iter_batches(1024)
        elif content.startswith(b"ARROW1"):
            file = pa.ipc.open_file(content)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(content)
        for batch in batches:
            if (size := size + batch.nbytes) > MAX_BYTES:
                raise InputError(f"{path} holds more than 1 GiB of data, which is the limit. Use a sample of its rows.")
            yield from enumerate(batch.to_pylist(), start=number + 1)
            number += len(batch)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is a damaged {kind} file ({error}). Replace it with a whole copy.") from None
